"""What is asked of people who are fitted one by one: their place in norms, and their change."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.change import change, has_retest
from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.clinic.patients import Plan, checked_plan
from tva_bayes.analysis.clinic.standing import place_patient
from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError
from tva_bayes.data import covariate_frame
from tva_bayes.data.names import match_column
from tva_bayes.inference.many_subjects import Fits
from tva_bayes.model.extending import has_change, in_order_of_time, reference_of, session_column
from tva_bayes.model.specification import Model


class Questions(NamedTuple):
    norms: Norms | None
    controls: Mapping[str, Any]
    shrink: bool
    sessions: str | None
    """The column whose levels are compared."""
    first: str | None

    def plan(self, trials: xr.Dataset, model: Model, by: Sequence[str]) -> Plan:
        """How to fit everyone. With norms, their model takes the place of `model`."""
        if self.sessions and not match_column(self.sessions, by):
            by = [*by, self.sessions]
        if self.norms:
            return checked_plan(self.norms, trials, by, self.controls)
        if self.sessions and model.method != "nuts":
            raise InputError(f"{option('change')} needs posteriors, not maximum likelihood.")
        return Plan(model, list(by), [])

    def answer(self, fits: Fits, seed: int) -> Cases:
        norms, patients, changes = self.norms, None, None
        if norms and len(fits):
            patients = place_patient(norms, fits, self.controls, shrink=self.shrink, seed=seed)
        fitted = pd.DataFrame(result.key for result in fits.results if not result.error)
        if self.sessions and len(fitted) and _is_repeated(fitted, self.sessions):
            retested = norms if norms and has_retest(norms, self.sessions) else None
            try:
                changes = change(
                    fits, self.sessions, retested, self.controls, first=self.first, seed=seed
                )
            except InputError as error:
                warnings.warn(f"There is no table of changes. {error}", stacklevel=2)
        return Cases(self, patients, changes)


class Cases(NamedTuple):
    asked: Questions
    patients: pd.DataFrame | None
    changes: pd.DataFrame | None


def _is_repeated(frame: pd.DataFrame, name: str) -> bool:
    column = match_column(name, frame.columns)
    return bool(column and frame.groupby("subject")[column].nunique().max() > 1)


def questions(
    trials: xr.Dataset,
    model: Model,
    norms: Norms | None,
    controls: Mapping[str, Any],
    *,
    shrink: bool,
    sessions: str | None,
) -> Questions:
    """If the norms have a retest, and so has anyone here, their change is asked about too."""
    if norms is None and (controls or shrink):
        raise InputError(f"{option('controls' if controls else 'shrink')} needs {option('norms')}.")
    for name in norms.bound.factors if norms and sessions is None else ():
        if norms and has_change(norms.bound, name) and _is_repeated(covariate_frame(trials), name):
            sessions = name
    first = None
    if sessions:
        sessions = session_column(trials, sessions)
        first = reference_of(model, sessions)
        in_order_of_time(trials[sessions].values, first)
    return Questions(norms, norms.controls(controls) if norms else {}, shrink, sessions, first)
