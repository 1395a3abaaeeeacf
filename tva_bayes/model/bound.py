"""A model's structure, bound to the trials whose responses it explains."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Integers
from tva_bayes.common.errors import unknown
from tva_bayes.data import covariate_frame
from tva_bayes.model.structure import Arranged, Structure
from tva_bayes.race.rows import distinct_rows

if TYPE_CHECKING:
    from tva_bayes.model.specification import Model


@dataclass(frozen=True, eq=False)
class BoundModel(Structure):
    trials: xr.Dataset
    subjects: Sequence[str]
    """Those who have deviations, in their order. There are none outside a group."""

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        return covariate_frame(self.trials)

    def subject_index(self, frame: pd.DataFrame) -> Integers:
        if not self.is_group:
            return np.zeros(len(frame), np.int64)
        index = pd.Index(self.subjects).get_indexer(pd.Index(frame["subject"]))
        for row in np.flatnonzero(index < 0):
            raise unknown("fitted subject", frame["subject"].iloc[row], self.subjects)
        return np.asarray(index, np.int64)

    @functools.cached_property
    def arranged(self) -> Arranged:
        return self.arrange(self.trials, self.subject_index(self.frame) if self.is_group else None)

    @functools.cached_property
    def observed(self) -> Any:
        """The task's arrays for the likelihood. Trials that are impossible are refused here."""
        return self.task.observe(self.arranged.shown, self.trials)

    @functools.cached_property
    def unit_of_trial(self) -> Integers:
        codes = [pd.factorize(self.frame[name], sort=True)[0] for name in self.factors]
        return distinct_rows(np.column_stack([pd.factorize(self.frame["subject"])[0], *codes]))[1]

    @functools.cached_property
    def units(self) -> pd.DataFrame:
        """A row for each subject and combination of factors, with covariates at their mean."""
        unit = self.unit_of_trial
        table = self.frame[["subject", *self.factors]].iloc[np.unique(unit, return_index=True)[1]]
        means = {n: np.bincount(unit, self.frame[n]) / np.bincount(unit) for n in self.covariates}
        return table.reset_index(drop=True).assign(**means)

    def subset(self, rows: Integers) -> BoundModel:
        """The same model and people with only these trials, which may be none."""
        return bind(self, self.trials.isel(trial=rows), self.subjects)


def bind(
    structure: Structure, trials: xr.Dataset, subjects: Sequence[str] | None = None
) -> BoundModel:
    """By default a group's subjects are those of the trials."""
    if subjects is None:
        subjects = pd.unique(trials["subject"].values).tolist() if structure.is_group else []
    parts = {part.name: getattr(structure, part.name) for part in fields(Structure)}
    return BoundModel(**parts, trials=trials, subjects=subjects)


def bound_model(model: Model, trials: xr.Dataset, *, group: bool = False) -> BoundModel:
    return bind(Structure.of(model, trials, group=group), trials)
