"""Whole and partial report: letters are flashed, and people name the targets that they saw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data import display_types, exposure_levels
from tva_bayes.data.reports import REPORTS
from tva_bayes.tasks.racing import displays
from tva_bayes.tasks.racing.parameters import RACE_OPTIONS
from tva_bayes.tasks.report import defaults, likelihood
from tva_bayes.tasks.report import scores as predictions
from tva_bayes.tasks.report.parameters import ReportParameters
from tva_bayes.tasks.task import Task


class ReportTask(ReportParameters):
    form = REPORTS
    shown_columns = ("exposure", "masked", "target", "distractor")
    response_column, observed_name = "reported", "report"
    own_options = (*RACE_OPTIONS, "guessing", "alphabet", "variation")
    rivals = tuple(
        {"capacity": capacity, "threshold": threshold}
        for capacity in ("traditional", "free")
        for threshold in ("constant", "gaussian")
    )
    score_label = "Targets reported"
    legend = "A display such as 2T4D has 2 targets and 4 distractors. Exposures are in ms."

    resolve = staticmethod(defaults.resolve)
    arrange = displays.arrange
    kinds = displays.kinds
    refuse_to_predict = displays.refuse_other_exposures

    observe = likelihood.observe
    log_likelihood = likelihood.log_likelihood
    observe_in_pymc = likelihood.observe_in_pymc
    limits = likelihood.limits
    blur = likelihood.blur
    lone_trials = likelihood.lone_trials
    starts = likelihood.starts

    expected_scores = predictions.expected_scores
    simulate = predictions.simulate
    features = predictions.features
    headroom = predictions.headroom

    @staticmethod
    def cells(trials: xr.Dataset) -> pd.DataFrame:
        columns = {"display": display_types(trials), "masked": trials["masked"].values}
        return pd.DataFrame(columns | {"exposure": exposure_levels(trials["exposure"].values)})

    def summary(self, trials: xr.Dataset, predicted: Floats, unit: Integers) -> pd.DataFrame:
        found = super().summary(trials, predicted, unit)
        return found.assign(error_rate=predictions.error_rates(trials, unit))

    def responses(self, trials: xr.Dataset) -> xr.Dataset:
        return trials[["reported", "errors"] if self.has("guess") else ["reported"]]

    @staticmethod
    def scores(responses: Mapping[Any, Any]) -> Integers:
        return np.asarray(np.asarray(responses["reported"]).sum(axis=-1))

    def refuse_uninformative(self, trials: xr.Dataset) -> None:
        if not trials["reported"].values.any():
            raise InputError("No target was reported on any trial, so nothing can be estimated.")


def as_report(task: Task[Any, Any]) -> ReportTask:
    """For analyses that only whole and partial report have."""
    if not isinstance(task, ReportTask):
        raise InputError(f"This is only for whole and partial report, not for {task.form.title}.")
    return task
