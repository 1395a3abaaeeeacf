"""A patient's own fit, and the rows of the norms' formulas that go with it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.norms import Norms, Outside
from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError
from tva_bayes.data import covariate_frame, split_trials
from tva_bayes.data.dataset import refuse_dropped
from tva_bayes.data.names import match_column
from tva_bayes.data.values import label, listing
from tva_bayes.inference.many_subjects import describe_key
from tva_bayes.inference.marks import Marks
from tva_bayes.inference.one_subject import prepare, trials_digest
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.extending import quoted
from tva_bayes.model.results import Columns, row_columns
from tva_bayes.model.specification import Model
from tva_bayes.tasks.report.defaults import letters_shown

_SAME_OPTIONS = (
    *("capacity", "threshold", "lapses", "guessing"),
    *("weights", "speed", "selectivity", "regions", "fixed"),
)


class Plan(NamedTuple):
    """How to fit people so that they can be compared with some norms."""

    model: Model
    by: list[str]
    keep: list[str]
    """The columns that placing their saved fits needs."""


def plan_for(norms: Norms, trials: xr.Dataset, by: Sequence[str] = ()) -> Plan:
    """A column of the norms' formulas gets an effect if it varies within everyone. If it varies
    within only some people, its levels are fitted apart, like those of `by`."""
    bound, frame = norms.bound, covariate_frame(trials)
    if "reported" not in trials or "reported" not in bound.trials:
        raise InputError("Norms are only for whole and partial report.")
    names = {
        n: c for n in (*bound.factors, *bound.covariates) if (c := match_column(n, frame.columns))
    }
    by = [match_column(name, frame.columns) or name for name in by]
    people = frame.groupby(["subject", *(name for name in by if name in frame)])
    varies = {name: people[column].nunique() > 1 for name, column in names.items()}
    by += [names[n] for n, own in varies.items() if n in bound.factors and own.nunique() > 1]
    formulas = []
    for parameter, predictor in bound.predictors.items():
        used = dict.fromkeys(c for terms in predictor.terms for c in terms.columns.values())
        varying = [name for name in used if name in names and varies[name].all()]
        factors = [
            f"C({quoted(name)})" if frame[names[name]].dtype.kind in "iuf" else quoted(name)
            for name in varying
            if name in bound.factors
        ]
        terms = [" * ".join(factors), *(quoted(n) for n in varying if n in bound.covariates)]
        if varying:
            formulas.append(f"{parameter} ~ {' + '.join(filter(None, terms))}")
    # A patient may have been shown letters that no control was.
    alphabet = bound.model.guessing and max(bound.model.alphabet or 0, letters_shown(trials))
    model = bound.model.replace(
        formulas=formulas, reference={}, method="nuts", alphabet=alphabet or None
    )
    ranged = (match_column(name, frame.columns) for name in (*norms.samples[""].ranges, "age"))
    return Plan(model, by, list(dict.fromkeys([*names.values(), *filter(None, ranged)])))


def checked_plan(
    norms: Norms, trials: xr.Dataset, by: Sequence[str], controls: Mapping[str, Any]
) -> Plan:
    """`plan_for`, once it is clear that everyone can be placed. Nothing is fitted."""
    plan = plan_for(norms, trials, by)
    for key, part in split_trials(trials, plan.by):
        try:
            patient_rows(norms, prepare(plan.model, part).bound, controls)
        except InputError as error:
            raise InputError(f"For {describe_key(key)}: {error}") from error
    return plan


def patient_rows(norms: Norms, own: BoundModel, controls: Mapping[str, Any]) -> pd.DataFrame:
    """An outsider's conditions, with the columns that the norms' formulas need."""
    if own.is_group:
        raise InputError("The patient's fit must be of one person, not of a group.")
    bound, name = norms.bound, own.frame["subject"].iloc[0]
    advice = "Give the patient's trials instead of a fit, and they are fitted to match."
    if differ := [n for n in _SAME_OPTIONS if getattr(bound.model, n) != getattr(own.model, n)]:
        raise InputError(f"The two models differ in {listing(differ)}. {advice}")
    norms.refuse_other_design(own)
    inside = bound.trials.isel(trial=bound.frame["subject"].to_numpy() == name)
    seen = ["exposure", "reported"]
    if trials_digest(inside, seen) == trials_digest(own.trials, seen):
        raise InputError(f"{name} is among the controls. Fit them again without that subject.")

    rows = own.units[["subject"]].copy()
    for needed in (n for n in (*bound.factors, *bound.covariates) if n not in controls):
        refuse_dropped(own.trials, [needed])
        column = match_column(needed, own.frame.columns)
        if column is None or own.frame[column].isna().any() or (own.frame[column] == "").any():
            raise InputError(_lacking(norms, name, needed))
        values = own.frame[column].groupby(own.unit_of_trial)
        if needed in bound.factors and values.nunique().max() > 1:
            raise InputError(f"The patient's fit does not tell {needed} apart. {advice}")
        is_number = needed in bound.covariates and own.frame[column].dtype.kind in "iuf"
        found = values.mean() if is_number else values.first()
        rows[needed] = [norms.conditions.checked({needed: value})[needed] for value in found]
    return rows.assign(**controls)


def _lacking(norms: Norms, subject: str, column: str) -> str:
    advice = f"Add it to the trials, or to a table for {option('subjects')}"
    if column in norms.bound.factors:
        level = label(norms.conditions.levels[column][0])
        advice += f", or say who the controls are, as in {option('controls', {column: level})}"
    return f"The trials of {subject} lack {column}, which the norms allow for. {advice}."


class Patient(NamedTuple):
    """One person's draws, with a row for each of their conditions."""

    key: dict[str, str]
    bound: BoundModel
    units: pd.DataFrame
    values: Columns
    """(draw, row), of the quantities that the design can tell."""
    marks: Marks
    converged: bool
    frame: pd.DataFrame
    """Their trials' columns."""

    @classmethod
    def alone(cls, view: FitView, draws: int, rng: np.random.Generator) -> Patient:
        # Draws get paired with others, in an order that owes nothing to either chain.
        drawn = view.draws(draws, int(rng.integers(2**63)))[rng.permutation(draws)]
        bound = view.bound
        values = _known(view, row_columns(bound, drawn, bound.units))
        return cls(view.key, bound, bound.units, values, view.marks, view.converged, bound.frame)

    @classmethod
    def in_group(cls, view: FitView, subject: str, draws: int) -> Patient:
        bound = view.bound
        is_own = (bound.units["subject"] == subject).to_numpy()
        rows = bound.units[is_own].reset_index(drop=True)
        columns = row_columns(bound, view.some_draws(draws), rows, bound.subject_index(rows))
        marks = {name: found[is_own] for name, found in view.marks.items()}
        problems = view.group("estimates")["problems"].values[is_own]
        converged = view.converged and not any(problems)
        frame = bound.frame[bound.frame["subject"] == subject]
        key = view.key | {"subject": subject}
        return cls(key, bound, rows, _known(view, columns), marks, converged, frame)

    def mark(self, name: str, row: int) -> str:
        return str(self.marks[name][row]) if name in self.marks else ""

    def outside(self, norms: Norms, row: Mapping[str, Any], controls: Mapping[str, Any]) -> Outside:
        found = norms.outside({**record(self.frame, 0), **row}, controls)
        if self.bound.is_group:
            return found
        return found._replace(reasons=[*found.reasons, *norms.other_displays(self.bound.trials)])


def record(frame: pd.DataFrame, row: int) -> dict[str, Any]:
    return {str(name): column.iloc[row] for name, column in frame.items()}


def _known(view: FitView, columns: Columns) -> Columns:
    names = (n for n in columns if view.bound.sources(n) and n not in view.unidentified)
    return {name: columns[name] for name in names}


def as_fits(source: xr.DataTree | Iterable[xr.DataTree]) -> Iterable[xr.DataTree]:
    return [source] if isinstance(source, xr.DataTree) else source
