"""Each person's change between sessions, and whether it is more than controls change."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.comparing import (
    Scale,
    Tally,
    control_values,
    interval_columns,
    rows_of,
)
from tva_bayes.analysis.clinic.norms import MOST_DRAWS, Norms
from tva_bayes.analysis.clinic.patients import Patient, as_fits, patient_rows, record
from tva_bayes.analysis.clinic.standing import compared_quantities
from tva_bayes.common.advice import option
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.data.names import match_column
from tva_bayes.data.values import label
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.view import FitView, sampled_view
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.conditions import describe
from tva_bayes.model.extending import in_order_of_time, reference_of

ORDINARY = (2.5, 97.5)
"""The percentiles between which a change is ordinary."""


class _Occasion(NamedTuple):
    """One person in one session and condition."""

    patient: Patient
    row: int
    session: str
    condition: dict[str, str]
    """The subject, and all else that tells this row from their others."""


def change(
    fits: xr.DataTree | Iterable[xr.DataTree],
    by: str,
    norms: xr.DataTree | Norms | None = None,
    controls: Mapping[str, Any] | None = None,
    *,
    first: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Each person's difference between the first level of `by` and each later one.

    `fits` are from `fit_subjects` with `by`, or from `fit_group` with `change`. With `norms` from
    such a group fit, `controls` is the change that practice alone would give, `percentile` is the
    share of controls who rise less or fall more, and `exceeds_retest` says whether that is outside
    2.5 to 97.5. `first` names the first session, where the order of the names does not.
    """
    check_seed(seed)
    named = first = None if first is None else label(first)
    population = None if norms is None else Norms.of(norms)
    if population:
        refuse_norms_without_retest(population, by)
        first = first or reference_of(population.bound.model, by)
    chosen = population.controls(controls) if population else {}
    chosen = {name: level for name, level in chosen.items() if not match_column(by, [name])}
    draws = population.drawn.count if population else MOST_DRAWS
    table: list[dict[str, Any]] = []
    sessions: dict[str, None] = {}
    for occasions in _people(as_fits(fits), by, draws, np.random.default_rng(seed)):
        sessions |= dict.fromkeys(own.session for own in occasions)
        start = first or reference_of(occasions[0].patient.bound.model, by)
        for before, after in _pairs(occasions, start):
            table += _rows(before, after, by, population, chosen)
    in_order_of_time(sessions, named)  # It refuses a first session that nobody has.
    if not table:
        raise InputError(f"No subject has more than one {by} under like conditions.")
    # Conditions that differ in nothing that matters to a quantity are one.
    alike = ["subject", "parameter", "within", "second"]
    return pd.DataFrame(table).drop_duplicates(alike, ignore_index=True)


def has_own_change(bound: BoundModel, name: str, by: str) -> bool:
    """Whether each person has an effect of their own of `by` on a quantity."""
    for predictor in (bound.predictors[source] for source in bound.sources(name)):
        terms = [coding.terms for coding in predictor.random] if bound.is_group else predictor.terms
        if any(match_column(by, own.factors) for own in terms):
            return True
    return False


def has_retest(norms: Norms, by: str) -> bool:
    return any(has_own_change(norms.bound, name, by) for name in norms.bound.parameters)


def refuse_norms_without_retest(norms: Norms, by: str) -> None:
    if not has_retest(norms, by):
        raise InputError(
            f"These norms do not say how much people change from one {by} to the next. Make them "
            f"from controls who were tested twice, with {option('change', by)}."
        )


def _people(
    fits: Iterable[xr.DataTree], by: str, draws: int, rng: np.random.Generator
) -> Iterator[list[_Occasion]]:
    """Each person's occasions. Only the draws of their quantities are kept."""
    alone: dict[str, list[_Occasion]] = {}
    for view in map(sampled_view, fits):
        for subject in view.bound.subjects:
            yield list(_occasions(view, Patient.in_group(view, subject, draws), by))
        if not view.is_group:
            patient = Patient.alone(view, draws, rng)
            main = {k: v for k, v in patient.values.items() if Column.of(k).about.is_main}
            found = _occasions(view, patient._replace(values=main), by)
            alone.setdefault(view.key["subject"], []).extend(found)
    yield from alone.values()


def _occasions(view: FitView, patient: Patient, by: str) -> Iterator[_Occasion]:
    if not (column := match_column(by, [*patient.key, *view.bound.factors])):
        how = option("change", by) if view.is_group else option("by", [by])
        raise InputError(f"This fit does not tell one {by} from another. Fit again with {how}.")
    for row in range(len(patient.units)):
        levels = {name: label(patient.units[name].iloc[row]) for name in view.bound.factors}
        condition = patient.key | levels
        yield _Occasion(patient, row, condition.pop(column), condition)


def _pairs(
    occasions: Sequence[_Occasion], first: str | None
) -> Iterator[tuple[_Occasion, _Occasion]]:
    """A column that goes with the session, as in a crossover, need not be the same in both."""
    sessions = [occasion.session for occasion in occasions]
    order = in_order_of_time(sessions, first if first in sessions else None)
    levels = pd.DataFrame(own.condition for own in occasions).groupby(np.array(sessions)).nunique()
    crossed = levels.columns[levels.max() > 1]
    for later, before, after in itertools.product(order[1:], occasions, occasions):
        is_alike = all(before.condition.get(name) == after.condition.get(name) for name in crossed)
        if is_alike and (before.session, after.session) == (order[0], later):
            yield before, after


def _rows(
    before: _Occasion, after: _Occasion, by: str, norms: Norms | None, controls: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    names = [n for n in before.patient.values if n in after.patient.values]
    names = [name for name in names if Column.of(name).about.is_main]
    if before.patient is after.patient:
        names = [name for name in names if has_own_change(before.patient.bound, name, by)]
    values = {n: [own.patient.values[n][:, own.row] for own in (before, after)] for n in names}
    compared = _against_norms(before, after, by, norms, controls) if norms else {}
    for name, (earlier, later) in values.items():
        used = {*before.patient.key, *before.patient.bound.factors_of(name)} - {"subject"}
        shared = before.condition.items() & after.condition.items()
        within = {k: v for k, v in before.condition.items() if k in used and (k, v) in shared}
        row: dict[str, Any] = {"subject": before.condition["subject"], "parameter": name}
        row |= {"within": describe(within), "first": before.session, "second": after.session}
        row |= {"before": earlier.mean(), "after": later.mean()}
        row |= rows_of(interval_columns("change", (later - earlier)[:, None]))[0]
        row["p_direction"] = max((later > earlier).mean(), (later < earlier).mean())
        marks = (own.patient.mark(name, own.row) for own in (before, after))
        row["mark"] = next(filter(None, marks), "")
        converged = before.patient.converged and after.patient.converged
        yield (
            row
            | compared.get(name, {})
            | {"converged": converged and (not norms or norms.converged)}
        )


def _against_norms(
    before: _Occasion, after: _Occasion, by: str, norms: Norms, controls: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """C and alpha are compared by their ratios, so that a slow person is expected to gain less."""
    both = before, after
    rows = pd.concat(patient_rows(norms, o.patient.bound, controls).iloc[[o.row]] for o in both)
    names = [n for n in compared_quantities(norms, before.patient) if n in after.patient.values]
    names = [name for name in names if has_own_change(norms.bound, name, by)]
    tallies = {name: Tally(Scale.for_quantity(norms.bound, name)) for name in names}
    for draws, others in control_values(norms, rows):
        for name, tally in tallies.items():
            own = np.stack([o.patient.values[name][draws, o.row] for o in both], axis=-1)
            gains = (np.diff(tally.scale.of(each)) for each in (own, others[name]))
            mean = others[name].mean(axis=1)
            expected = np.diff(mean)
            if Column.of(name).about.kind == "positive":
                expected = expected * own[:, :1] / mean[:, :1]
            tally.add(next(gains), next(gains), expected)

    outside = [own.patient.outside(norms, record(rows, i), controls) for i, own in enumerate(both)]
    reasons = dict.fromkeys(reason for own in outside for reason in own.reasons)
    is_placed, found = not any(own.is_too_far for own in outside), {}
    for name, tally in tallies.items():
        (standing,) = tally.columns(is_placed=np.array([is_placed]))
        exceeds = not ORDINARY[0] <= standing["percentile"] <= ORDINARY[1]
        verdict = {"exceeds_retest": exceeds if is_placed else None}
        found[name] = standing | verdict | {"outside_norms": "; ".join(reasons)}
    return found
