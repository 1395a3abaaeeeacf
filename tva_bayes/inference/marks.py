"""Estimates that have converged, and yet say little about the person."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tva_bayes.data.values import listing
from tva_bayes.model.conditions import sources
from tva_bayes.model.design import Design
from tva_bayes.model.draws import new_subjects, prior_raw
from tva_bayes.model.guessing import lucky_hits
from tva_bayes.model.maths import Arrays
from tva_bayes.model.people import typical_subject
from tva_bayes.model.results import unit_columns
from tva_bayes.model.scores import expected_scores
from tva_bayes.race.rows import Floats, Integers, distinct_rows

type Marks = dict[str, NDArray[np.str_]]
"""By quantity, a word of `MEANINGS` or nothing for each of a design's units."""

type _Finding = tuple[str, str, ArrayLike]
"""A quantity, a mark, and whether each unit has earned it."""

MEANINGS = {
    "fixed": "the model fixes it, so it is no estimate",
    "floor": "next to nothing was reported, so the trials cannot measure it",
    "ceiling": "scores are at their ceiling, so the trials give only a limit for it",
    "unusual": "the person's own trials disagree with this pooled estimate; fit them alone too",
    "pooled": "the person's own trials say little, so it is mostly the group's value",
    "weak": "the trials say little about it, so its range is about as wide as the prior's",
}
"""Where several apply, the first is given."""

MOST_OF_PRIOR_SD = 0.8
_LOGGED = ("C", "effectiveness", "alpha")
_NEED_RISING_SCORES = ("C", "effectiveness", "t0")
_MARKED = ("K", "t0", "laterality", *_LOGGED)
_FLOOR = 0.05  # Hits a trial, beyond luck.
_CEILING = 0.95  # Of the score that an endless exposure would give.
_FEWEST_BELOW_CEILING = 0.05  # The share of trials.
_ENDLESS = 1e5  # ms
_UNUSUAL_Z = 2.5
_DRAWS = 1000


def _stem(quantity: str) -> str:
    """C for C1 and C_left, and so on."""
    match = re.fullmatch(r"(C|effectiveness|alpha)(\d+|_\w+)", quantity)
    return match[1] if match else quantity


def _scaled(quantity: str, values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300)) if _stem(quantity) in _LOGGED else values


def _prior_sd(design: Design, rows: pd.DataFrame, names: list[str]) -> Arrays:
    """For one subject, or a group's typical one."""
    raw = typical_subject(design, prior_raw(design, _DRAWS, np.random.default_rng(0)))
    columns = unit_columns(design, raw, rows, np.zeros(len(rows), np.int64))
    return {name: _scaled(name, columns[name]).std(axis=0) for name in names}


def _sharing_a_value(design: Design, quantity: str) -> Integers:
    """A number for each unit, which is the same for those that have one value of a quantity."""
    predictors = (design.predictors[name] for name in sources(design, quantity))
    factors = {column for p in predictors for terms in p.terms for column in terms.factors}
    codes = [pd.factorize(design.units[name])[0] for name in sorted({"subject", *factors})]
    return distinct_rows(np.column_stack(codes))[1]


def _limits(design: Design, point: Arrays, names: list[str]) -> Iterator[_Finding]:
    """Floors and ceilings."""
    tables = design.own_tables
    endless = tables._replace(exposure=np.full_like(tables.exposure, _ENDLESS))
    (expected,), (most,) = (expected_scores(design, point, each) for each in (tables, endless))
    hits = design.trials["reported"].values.sum(axis=1)
    lucky = lucky_hits(design) if design.model.guessing else np.zeros(len(hits))
    columns = unit_columns(design, point)
    for name in names:
        # Conditions that share a value also share what their trials say about it.
        sharing = _sharing_a_value(design, name)
        trials, all_hits, all_lucky, rising = (
            np.bincount(sharing[design.unit_of_trial], values)[sharing]
            for values in (None, hits, lucky, expected < _CEILING * most)
        )
        needed = np.maximum(_FLOOR * trials, 3 * np.sqrt(all_lucky))
        yield name, "floor", all_hits - all_lucky < needed
        if _stem(name) in _NEED_RISING_SCORES:
            yield name, "ceiling", rising < _FEWEST_BELOW_CEILING * trials
        if name == "K":
            attentive = 1 - columns["lapse"][0] if "lapse" in columns else 1
            yield name, "ceiling", columns[f"m{design.max_k}"][0] > attentive / 2


def _against_the_group(design: Design, raw: Arrays, names: list[str]) -> Iterator[_Finding]:
    """Compare each person's posterior with what the group alone would expect of them.

    Taking the one out of the other, as if both were normal, leaves what their own trials say. In
    the group's SDs, a posterior with the SD `kept` and the mean `shift` has the reliability
    1 − kept², and comes from an own estimate of shift / reliability.
    """
    nobody = np.zeros(len(design.units), np.int64)
    typical = unit_columns(design, typical_subject(design, raw), design.units, nobody)
    stranger = new_subjects(design, raw, 1, np.random.default_rng(0))
    new, fitted = unit_columns(design, stranger, design.units, nobody), unit_columns(design, raw)
    for name in names:
        expected, found = (
            _scaled(name, c[name]) - _scaled(name, typical[name]) for c in (new, fitted)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            kept = found.std(axis=0) / expected.std(axis=0)
            shift = abs(found.mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)
        reliability = np.maximum(1 - kept**2, 0.2)  # Below this, it is mostly Monte Carlo error.
        own_shift = shift / reliability
        is_surprising = own_shift * np.sqrt(reliability) > _UNUSUAL_Z
        yield name, "unusual", is_surprising & (own_shift - shift > 1.96 * kept)
        yield name, "pooled", kept > MOST_OF_PRIOR_SD


def _marks(design: Design, raw: Arrays, names: list[str], more: list[_Finding]) -> Marks:
    point = {name: value.mean(axis=0, keepdims=True) for name, value in raw.items()}
    # A fixed capacity is no estimate, even if lapses take a little off it.
    fixed = [n for n in names if not sources(design, "K_attentive" if n == "K" else n)]
    found = [*_limits(design, point, names), *more]
    found += [(name, "fixed", np.ones(len(design.units))) for name in fixed]
    marks = {name: np.full(len(design.units), "", "U7") for name in names}
    for name, word, units in sorted(found, key=lambda each: -list(MEANINGS).index(each[1])):
        marks[name][np.asarray(units, bool)] = word
    return marks


def mark_posterior(design: Design, raw: Arrays, quantities: Iterable[str]) -> Marks:
    """`quantities` are the columns of the estimates that the design can inform."""
    names = [name for name in quantities if _stem(name) in _MARKED]
    if design.group:
        return _marks(design, raw, names, list(_against_the_group(design, raw, names)))
    columns, prior = unit_columns(design, raw), _prior_sd(design, design.units, names)
    weak: list[_Finding] = [
        (name, "weak", _scaled(name, columns[name]).std(axis=0) > MOST_OF_PRIOR_SD * prior[name])
        for name in names
    ]
    return _marks(design, raw, names, weak)


def mark_maximum(design: Design, point: Arrays, errors: Arrays) -> Marks:
    """`errors` are standard errors by unit, and infinite where the likelihood is flat."""
    names, weak = [name for name in errors if _stem(name) in _MARKED], list[_Finding]()
    columns, prior = unit_columns(design, point), _prior_sd(design, design.units, names)
    for name in names:
        scale = columns[name][0] if _stem(name) in _LOGGED else 1
        weak.append((name, "weak", errors[name] > MOST_OF_PRIOR_SD * prior[name] * scale))
    return _marks(design, point, names, weak)


def mark_population(design: Design, raw: Arrays, marks: Marks) -> dict[str, str]:
    """A mark that most people have, or "weak" if the typical person's value repeats its prior."""
    rows, nobody = design.units[:1], np.zeros(1, np.int64)
    typical = unit_columns(design, typical_subject(design, raw), rows, nobody)
    prior, found = _prior_sd(design, rows, list(marks)), {}
    for name, own in marks.items():
        shared = [word for word in ("fixed", "floor", "ceiling") if (own == word).mean() > 0.5]
        if shared:
            found[name] = shared[0]
        elif _scaled(name, typical[name]).std() > MOST_OF_PRIOR_SD * prior[name][0]:
            found[name] = "weak"
    return found


def mark_sentences(marks: Mapping[str, NDArray[np.str_] | str]) -> list[str]:
    """One for each mark that is given, with the quantities that have it."""
    sentences = []
    for word, meaning in MEANINGS.items():
        names = [name for name, own in marks.items() if np.any(own == word)]
        if names and word != "fixed":
            sentences.append(f"Marked {word}, since {meaning}: {listing(names)}.")
    return sentences


def is_on_marks(note: str) -> bool:
    return note.startswith("Marked ")
