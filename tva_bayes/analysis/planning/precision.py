"""The precision that a number of trials buys, measured by simulating people and fitting them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.given import as_table, describes_person, is_parameter
from tva_bayes.analysis.prediction.observers import observers
from tva_bayes.analysis.prediction.paradigms import DesignLike, as_trials, first_subject, resized
from tva_bayes.analysis.prediction.people import MOST_SUBJECTS, people_for, subject_names
from tva_bayes.analysis.prediction.simulation import simulate
from tva_bayes.common.checking import check_count
from tva_bayes.common.errors import InputError, WorkerError
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.many_subjects import fit_subjects, is_worth_retrying
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import MOST_TRIALS

USUAL_SUBJECTS = 50


def precision(
    design: DesignLike,
    trials: int | Iterable[int] | None = None,
    parameters: Mapping[str, Any] | pd.DataFrame | None = None,
    model: Model | None = None,
    *,
    subjects: int | None = None,
    true_model: Model | None = None,
    seed: int = 0,
    folder: str | PathLike[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """How close one person's estimates come to the truth: a row a number of trials and parameter.

    Parameters
    ----------
    trials
        The numbers of trials to try. By default the design's own.
    parameters
        A table of people, or one person who is tested `subjects` times. By default `subjects`
        people (50) from `draw_population`.
    model, true_model
        The model that is fitted, and the one that makes the data, if that is another.
    folder
        The fits are saved there, and the same call goes on where it stopped.
    options
        For `fit_subjects`, such as ``method="ml"`` or ``cores=4``.

    `bias`, `rmse`, `interval_width` (its median), `coverage` and `reliability` (the squared
    correlation with the truth) are over the fits that converged, which `converged` counts.
    """
    template, true_model = first_subject(as_trials(design)), true_model or as_truth(model)
    counts = trial_counts(template, trials)
    people = _people(parameters, subjects, true_model, template, seed)
    truth, rows = true_values(template, people, true_model), []
    for count in counts:
        simulated = simulate(resized(template, count), people, true_model, seed=seed + count)
        own = None if folder is None else Path(folder, str(count))
        fits = fit_subjects(simulated, model, seed=seed, folder=own, **options)
        for error in filter(is_worth_retrying, fits.failures.values()):
            raise WorkerError(f"A simulated person could not be fitted. {error}")
        found = fits.estimates
        keys = [name for name in found if describes_person(str(name)) and name in truth]
        sound = found[found["converged"]].astype(dict.fromkeys(keys, str))
        paired = sound.merge(
            truth.astype(dict.fromkeys(keys, str)), on=keys, suffixes=("", "_true")
        )
        about = {"subjects": found["subject"].nunique(), "converged": sound["subject"].nunique()}
        rows += [
            {"trials": count, "parameter": name} | _accuracy(paired, name) | about
            for name in truth.columns
            if is_parameter(name) and f"{name}_true" in paired
        ] or [{"trials": count, "parameter": ""} | about]
    return pd.DataFrame(rows)


def as_truth(fitted: Model | None) -> Model | None:
    """People may lapse or guess where the model that is fitted to them does not."""
    if fitted is None:
        return None
    return fitted.replace(lapses=fitted.lapses or None, guessing=fitted.guessing or None)


def trial_counts(design: xr.Dataset, trials: int | Iterable[int] | None) -> list[int]:
    if trials is None:
        return [first_subject(design).sizes["trial"]]
    counts = trials if isinstance(trials, Iterable) else [trials]
    return [check_count("trials", count, 1, MOST_TRIALS) for count in dict.fromkeys(counts)]


def _people(
    parameters: Mapping[str, Any] | pd.DataFrame | None,
    subjects: int | None,
    model: Model | None,
    trials: xr.Dataset,
    seed: int,
) -> pd.DataFrame:
    if isinstance(parameters, pd.DataFrame):
        if subjects is not None:
            raise InputError("A table of parameters sets the number of subjects itself.")
        if "subject" in parameters:
            return parameters
        return parameters.assign(subject=subject_names(len(parameters)))
    count = check_count(
        "subjects", USUAL_SUBJECTS if subjects is None else subjects, 1, MOST_SUBJECTS
    )
    if parameters is None:
        return people_for(trials, count, model, seed, {})
    return (
        as_table(parameters, model or Model())
        .iloc[[0] * count]
        .assign(subject=subject_names(count))
    )


def true_values(trials: xr.Dataset, people: pd.DataFrame, model: Model | None) -> pd.DataFrame:
    """What a perfect fit of this design would report for each of these people."""
    rows = []
    for observer in observers(people, first_subject(trials), model, draws=1):
        row = {name: value[0] for name, value in observer.quantities(observer.drawn).items()}
        if "t0" in row:
            seconds = max(np.median(observer.trials["exposure"]) - row["t0"], 0) / 1000
            speeds = [column for column in map(Column.of, row) if column.quantity == "C"]
            row |= {Column("effectiveness", speed.label): row[speed] * seconds for speed in speeds}
            row.setdefault("sigma0", 0.0)
        rows.append(observer.key | row)
    return pd.DataFrame(rows)


def _accuracy(paired: pd.DataFrame, name: str) -> dict[str, float]:
    estimate, truth, lower, upper = (
        paired[f"{name}{end}"] for end in ("", "_true", "_lower", "_upper")
    )
    varies = min(estimate.std(), truth.std()) > 1e-9
    return {
        "bias": (estimate - truth).mean(),
        "rmse": np.sqrt(((estimate - truth) ** 2).mean()),
        "interval_width": (upper - lower).dropna().median(),
        "coverage": truth.between(lower, upper)[lower.notna()].mean(),
        "reliability": estimate.corr(truth) ** 2 if varies else np.nan,
    }
