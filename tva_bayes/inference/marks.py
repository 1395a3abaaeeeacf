"""Estimates that have converged, and yet say little about the person."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tva_bayes.data.values import listing
from tva_bayes.model.conditions import Conditions, sources
from tva_bayes.model.design import Design
from tva_bayes.model.draws import new_subjects, prior_raw
from tva_bayes.model.guessing import lucky_hits
from tva_bayes.model.maths import Arrays
from tva_bayes.model.people import typical_subject
from tva_bayes.model.results import unit_columns
from tva_bayes.model.scores import expected_scores
from tva_bayes.race.rows import Floats

type Marks = dict[str, NDArray[np.str_]]
"""By quantity, a word of `MEANINGS` or nothing for each of a design's units."""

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
    return (
        quantity
        if quantity in ("t0", "K_attentive")
        else quantity.split("_")[0].rstrip("0123456789")
    )


def marked_quantities(design: Design, raw: Arrays) -> list[str]:
    first = {name: value[:1] for name, value in raw.items()}
    return [q for q in unit_columns(design, first, design.units[:1]) if _stem(q) in _MARKED]


def _scaled(quantity: str, values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300)) if _stem(quantity) in _LOGGED else values


def _prior_sd(design: Design, rows: pd.DataFrame, names: list[str]) -> Arrays:
    """For one subject, or a group's typical one."""
    raw = typical_subject(design, prior_raw(design, _DRAWS, np.random.default_rng(0)))
    columns = unit_columns(design, raw, rows, np.zeros(len(rows), np.int64))
    return {name: _scaled(name, columns[name]).std(axis=0) for name in names}


def _limits(design: Design, point: Arrays, names: list[str]) -> Iterator[tuple[str, str, Floats]]:
    """Each quantity, a mark that it earns from the scores, and for which units."""
    tables, unit = design.own_tables, design.unit_of_trial
    endless = tables._replace(exposure=np.full_like(tables.exposure, _ENDLESS))
    (expected,), (most,) = (expected_scores(design, point, each) for each in (tables, endless))
    counts = {
        "trials": np.ones(len(unit)),
        "hits": design.trials["reported"].values.sum(axis=1),
        "lucky": lucky_hits(design) if design.model.guessing else np.zeros(len(unit)),
        "rising": expected < _CEILING * most,
    }
    by_unit = pd.DataFrame({name: np.bincount(unit, values) for name, values in counts.items()})
    columns = unit_columns(design, point)
    for name in names:
        # Conditions that share a value also share what their trials say about it.
        factors = Conditions(design).factors_of(name) if design.factors else ()
        own = by_unit.groupby([design.units[k] for k in ("subject", *factors)]).transform("sum")
        needed = np.maximum(_FLOOR * own["trials"], 3 * np.sqrt(own["lucky"]))
        yield name, "floor", (own["hits"] - own["lucky"] < needed).to_numpy()
        if _stem(name) in _NEED_RISING_SCORES:
            yield (
                name,
                "ceiling",
                (own["rising"] < _FEWEST_BELOW_CEILING * own["trials"]).to_numpy(),
            )
        if name == "K":
            attentive = 1 - columns["lapse"][0] if "lapse" in columns else 1
            yield name, "ceiling", columns[f"m{design.max_k}"][0] > attentive / 2


def _against_the_group(
    design: Design, raw: Arrays, names: list[str]
) -> Iterator[tuple[str, str, Floats]]:
    """Compare each person's posterior with what the group alone would expect of them.

    Taking the one out of the other, as if both were normal, leaves what their own trials say.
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


def _marks(design: Design, raw: Arrays, more: list[tuple[str, str, Floats]]) -> Marks:
    names = marked_quantities(design, raw)
    point = {name: value.mean(axis=0, keepdims=True) for name, value in raw.items()}
    fixed = [name for name in names if not sources(design, name.replace("K", "K_attentive"))]
    found = [*_limits(design, point, names), *more]
    found += [(name, "fixed", np.ones(len(design.units))) for name in fixed]
    marks = {name: np.full(len(design.units), "", "U7") for name in names}
    for name, word, units in sorted(found, key=lambda each: -list(MEANINGS).index(each[1])):
        marks[name][np.asarray(units, bool)] = word
    return marks


def mark_posterior(design: Design, raw: Arrays) -> Marks:
    names = marked_quantities(design, raw)
    if design.group:
        return _marks(design, raw, list(_against_the_group(design, raw, names)))
    columns, prior = unit_columns(design, raw), _prior_sd(design, design.units, names)
    sd = {name: _scaled(name, columns[name]).std(axis=0) for name in names}
    return _marks(design, raw, [(n, "weak", sd[n] > MOST_OF_PRIOR_SD * prior[n]) for n in names])


def mark_maximum(design: Design, point: Arrays, errors: Arrays) -> Marks:
    """`errors` are standard errors by unit, and infinite where the likelihood is flat."""
    names, weak = marked_quantities(design, point), []
    columns, prior = unit_columns(design, point), _prior_sd(design, design.units, names)
    for name in names:
        scale = columns[name][0] if _stem(name) in _LOGGED else 1
        weak.append((name, "weak", errors[name] > MOST_OF_PRIOR_SD * prior[name] * scale))
    return _marks(design, point, weak)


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
