"""Estimates that have converged, and yet say little about the person."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.data.values import listing
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import Arrays
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import new_subjects, typical_subject
from tva_bayes.model.priors import draw_from_prior
from tva_bayes.model.results import row_columns, unit_columns, values_in
from tva_bayes.race.rows import distinct_rows

type Marks = dict[str, NDArray[np.str_]]
"""By quantity, a word of `MEANINGS` or nothing for each of a model's units."""

type _Finding = tuple[str, str, ArrayLike]
"""A quantity, a mark, and whether each unit has earned it."""

MEANINGS = {
    "fixed": "the model fixes it, so it is no estimate",
    "floor": "next to nothing was seen, so the trials cannot measure it",
    "ceiling": "scores are at their ceiling, so the trials give only a limit for it",
    "unusual": "the person's own trials disagree with this pooled estimate; fit them alone too",
    "pooled": "the person's own trials say little, so it is mostly the group's value",
    "weak": "the trials say little about it, so its range is about as wide as the prior's",
}
"""Where several apply, the first is given."""

MOST_OF_PRIOR_SD = 0.8
_FLOOR = 0.05  # Hits a trial, beyond luck.
_FEWEST_BELOW_CEILING = 0.05  # The share of trials.
_UNUSUAL_Z = 2.5
_DRAWS = 1000


def _is_marked(quantity: str) -> bool:
    return (column := Column.of(quantity)).about.is_marked and not column.term


def _is_logged(quantity: str) -> bool:
    return Column.of(quantity).about.kind == "positive"


def _scaled(quantity: str, values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300)) if _is_logged(quantity) else values


def _prior_sd(bound: BoundModel, rows: pd.DataFrame, names: list[str]) -> Arrays:
    """For one subject, or a group's typical one."""
    drawn = typical_subject(bound, draw_from_prior(bound, _DRAWS, np.random.default_rng(0)))
    columns = row_columns(bound, drawn, rows)
    return {name: _scaled(name, columns[name]).std(axis=0) for name in names}


def _sharing_a_value(bound: BoundModel, quantity: str) -> Integers:
    """A number for each unit, which is the same for those that have one value of a quantity."""
    factors = sorted({"subject", *bound.factors_of(quantity)})
    codes = [pd.factorize(bound.units[name])[0] for name in factors]
    return distinct_rows(np.column_stack(codes))[1]


def _limits(bound: BoundModel, point: Draws, names: list[str]) -> Iterator[_Finding]:
    """Floors and ceilings."""
    task, arranged = bound.task, bound.arranged
    headroom = task.headroom(values_in(bound, point, arranged), arranged.shown, bound.trials)
    columns = unit_columns(bound, point)
    for name in names:
        # Conditions that share a value also share what their trials say about it.
        sharing = _sharing_a_value(bound, name)
        trials, beyond_luck, variance, rising = (
            np.bincount(sharing[bound.unit_of_trial], values)[sharing]
            for values in (None, *headroom)
        )
        needed = np.maximum(_FLOOR * trials, 3 * np.sqrt(variance))
        yield name, "floor", beyond_luck < needed
        if Column.of(name).about.needs_rising_scores:
            yield name, "ceiling", rising < _FEWEST_BELOW_CEILING * trials
        if name == "K":
            yield name, "ceiling", task.is_at_capacity_limit(columns)[0]


def _against_the_group(bound: BoundModel, drawn: Draws, names: list[str]) -> Iterator[_Finding]:
    """Compare each person's posterior with what the group alone would expect of them.

    Taking the one out of the other, as if both were normal, leaves what their own trials say. In
    the group's SDs, a posterior with the SD `kept` and the mean `shift` has the reliability
    1 − kept², and comes from an own estimate of shift / reliability.
    """
    typical = row_columns(bound, typical_subject(bound, drawn), bound.units)
    stranger = new_subjects(bound, drawn, 1, np.random.default_rng(0))
    new, fitted = row_columns(bound, stranger, bound.units), unit_columns(bound, drawn)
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


def _marks(bound: BoundModel, drawn: Draws, names: list[str], more: list[_Finding]) -> Marks:
    # A fixed capacity is no estimate, even if lapses take a little off it.
    fixed = [n for n in names if not bound.sources("K_attentive" if n == "K" else n)]
    found = [*_limits(bound, drawn.mean(), names), *more]
    found += [(name, "fixed", np.ones(len(bound.units))) for name in fixed]
    marks = {name: np.full(len(bound.units), "", "U7") for name in names}
    for name, word, units in sorted(found, key=lambda each: -list(MEANINGS).index(each[1])):
        marks[name][np.asarray(units, bool)] = word
    return marks


def mark_posterior(bound: BoundModel, drawn: Draws, quantities: Iterable[str]) -> Marks:
    """`quantities` are the columns of the estimates that the design can inform."""
    names = [name for name in quantities if _is_marked(name)]
    if bound.is_group:
        return _marks(bound, drawn, names, list(_against_the_group(bound, drawn, names)))
    columns, prior = unit_columns(bound, drawn), _prior_sd(bound, bound.units, names)
    weak: list[_Finding] = [
        (name, "weak", _scaled(name, columns[name]).std(axis=0) > MOST_OF_PRIOR_SD * prior[name])
        for name in names
    ]
    return _marks(bound, drawn, names, weak)


def mark_maximum(bound: BoundModel, point: Draws, errors: Arrays) -> Marks:
    """`errors` are standard errors by unit, and infinite where the likelihood is flat."""
    names, weak = [name for name in errors if _is_marked(name)], list[_Finding]()
    columns, prior = unit_columns(bound, point), _prior_sd(bound, bound.units, names)
    for name in names:
        scale = columns[name][0] if _is_logged(name) else 1
        weak.append((name, "weak", errors[name] > MOST_OF_PRIOR_SD * prior[name] * scale))
    return _marks(bound, point, names, weak)


def mark_population(bound: BoundModel, drawn: Draws, marks: Marks) -> dict[str, str]:
    """A mark that most people have, or "weak" if the typical person's value repeats its prior."""
    typical = row_columns(bound, typical_subject(bound, drawn), rows := bound.units[:1])
    prior, found = _prior_sd(bound, rows, list(marks)), {}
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
