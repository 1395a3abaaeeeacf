"""Whole and partial report: letters are flashed, and people name the targets that they saw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from tva_bayes.common.arrays import Integers
from tva_bayes.common.errors import InputError
from tva_bayes.tasks.report import defaults, displays, likelihood
from tva_bayes.tasks.report import scores as predictions
from tva_bayes.tasks.report.parameters import ReportParameters
from tva_bayes.tasks.task import Task


class ReportTask(ReportParameters):
    shown_columns = ("exposure", "masked", "target", "distractor")

    resolve = staticmethod(defaults.resolve)
    arrange = displays.arrange
    kinds = displays.kinds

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
    summary = predictions.summary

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
        raise InputError("This is only for whole and partial report.")
    return task
