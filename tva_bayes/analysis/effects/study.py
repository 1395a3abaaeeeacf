"""A study's group fits, one for each level of some columns, with patients placed among the rest."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.clinic.patients import patient_rows, plan_for
from tva_bayes.analysis.clinic.standing import place_patient
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data import covariate_frame
from tva_bayes.data.dataset import group_keys, refuse_unclear_levels
from tva_bayes.inference.group.fit import fit_group, prepare_group
from tva_bayes.inference.many_subjects import describe_key, file_stem
from tva_bayes.inference.mistakes import refuse_split_subjects
from tva_bayes.inference.one_subject import fingerprint, fit, prepare
from tva_bayes.inference.saved.storage import is_saved, load_fit, save_fit
from tva_bayes.inference.view import FitView
from tva_bayes.model.specification import Model
from tva_bayes.tasks.report import as_report


class Part(NamedTuple):
    """One group fit."""

    key: dict[str, str]
    trials: xr.Dataset
    controls: Mapping[str, str]
    inside: list[str]
    """Patients who are among its subjects."""
    outside: dict[str, tuple[xr.Dataset, Model]]
    """Patients who are fitted alone."""

    @property
    def norms_file(self) -> str:
        return f"{file_stem({'': 'norms'} | self.key)}.nc"

    def file(self, patient: str | None = None) -> str:
        if patient is None:
            return f"{file_stem({'': 'group'} | self.key)}.nc"
        return f"patients/{file_stem({'': patient} | self.key)}.nc"

    def fit(
        self, model: Model, sampler: Sampler, seed: int, cores: int, keep: list[str], folder: Path
    ) -> tuple[FitView, pd.DataFrame | None]:
        """The group's fit and its patients' standing. Fits saved in `folder` are used again."""
        run: dict[str, Any] = {"sampler": sampler, "seed": seed, "cores": cores}
        tree = fit_group(
            self.trials, model, path=folder / self.file(), key=self.key, keep=keep, **run
        )
        placed = [place_patient(tree, name, self.controls, seed=seed) for name in self.inside]
        for name, (trials, own_model) in self.outside.items():
            path = folder / self.file(name)
            if not is_saved(path, fingerprint(trials, own_model, "nuts", sampler, seed), False):
                # Placing them again needs the covariates of the controls' model.
                needed = plan_for(Norms.planned(FitView(tree).bound), trials).keep
                save_fit(fit(trials, own_model, **run), path, keep=[*keep, *needed])
            placed.append(place_patient(tree, load_fit(path), seed=seed))
        return FitView(tree), pd.concat(placed, ignore_index=True) if placed else None


def plan_parts(
    trials: xr.Dataset,
    model: Model,
    by: list[str],
    patients: Sequence[str],
    controls: Mapping[str, str],
) -> list[Part]:
    """Everything is checked here, before anything is compiled."""
    keys = group_keys(trials, by)
    for name in set(patients) - set(keys["subject"]):
        raise unknown("subject", name, keys["subject"].unique())
    refuse_unclear_levels(trials, by)
    for column in by:
        advice = f"If it is none, fit each level in a run of its own, with {option('where')}."
        refuse_split_subjects(covariate_frame(trials), column, advice)
    parts = []
    for levels, rows in keys.groupby(by, sort=False) if by else [((), keys)]:
        key = dict(zip(by, map(str, levels), strict=True))
        own = [name for name in dict.fromkeys(patients) if name in rows["subject"].values]
        try:
            parts.append(_part(key, trials.isel(trial=rows.index.to_numpy()), model, own, controls))
        except InputError as error:
            raise InputError(f"For {describe_key(key)}: {error}" if key else error) from error
    return parts


def _part(
    key: dict[str, str],
    trials: xr.Dataset,
    model: Model,
    patients: list[str],
    controls: Mapping[str, str],
) -> Part:
    subject = trials["subject"].values
    inside, alone = (patients, []) if controls else ([], patients)
    if (is_alone := np.isin(subject, alone)).all():
        raise InputError("Everyone is a patient, so there are no controls.")
    bound = prepare_group(model, trials.isel(trial=~is_alone)).bound
    if patients:
        as_report(bound.task)
    norms = Norms.planned(bound)
    conditions = norms.conditions
    conditions.checked(controls)
    for name in (*bound.parameters, "K", "t0"):
        conditions.factors_of(name)
    outside = {}
    for name in alone:
        own = trials.isel(trial=subject == name)
        if not own["reported"].values.any():
            raise InputError(f"{name} reported no target on any trial, so cannot be fitted alone.")
        outside[name] = own, plan_for(norms, own).model
        patient_rows(norms, prepare(outside[name][1], own).bound, norms.controls({}))
    return Part(key, bound.trials, controls, inside, outside)
