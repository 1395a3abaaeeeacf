"""Predictions and checks for many saved fits, each of which is opened once, by a worker."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from tva_bayes.analysis.prediction.checks import OwnCheck, PredictiveCheck, joined_check, own_checks
from tva_bayes.analysis.prediction.observers import Matcher, of_fit
from tva_bayes.analysis.prediction.predictions import (
    MOST_DRAWS,
    OwnPrediction,
    Prediction,
    joined_prediction,
    own_prediction,
)
from tva_bayes.common.arrays import Flags
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.common.workers import map_quick_tasks
from tva_bayes.inference.saved.storage import load_fit
from tva_bayes.inference.view import FitView


class _Found(NamedTuple):
    predictions: list[OwnPrediction]
    checks: list[OwnCheck]
    digest: Any
    used: Flags | None
    """Which of the design's trials were this fit's, and next by which columns."""
    matched_by: list[str]
    warned: list[str]


class _Job(NamedTuple):
    design: xr.Dataset | None
    by: list[str]
    draws: int
    seed: int
    digest: Callable[[FitView], Any]

    def run(self, numbered: tuple[int, Path]) -> _Found:
        number, path = numbered
        view = FitView(load_fit(path))
        matcher = None if self.design is None else Matcher(self.design)
        with warnings.catch_warnings(record=True) as warned:
            designed = list(of_fit(view, number, matcher, self.draws, self.seed))
        own = of_fit(view, number, None, self.draws, self.seed) if matcher else designed
        return _Found(
            [own_prediction(observer, pool=matcher is None) for observer in designed],
            list(own_checks(own, self.by, self.seed)),
            self.digest(view),
            matcher.used if matcher else None,
            matcher.matched_by if matcher else [],
            [str(warning.message) for warning in warned],
        )


def predict_and_check(
    paths: Sequence[Path],
    design: xr.Dataset | None,
    by: list[str],
    *,
    draws: int,
    seed: int,
    cores: int | None,
    digest: Callable[[FitView], Any],
) -> tuple[Prediction, PredictiveCheck, list[Any]]:
    """What `predict` and `posterior_check` give, and each fit's `digest`."""
    check_seed(seed)
    check_count("draws", draws, 2, MOST_DRAWS)
    matcher, checks, digests = None if design is None else Matcher(design), list[OwnCheck](), []

    def predictions() -> Iterator[OwnPrediction]:
        job = _Job(design, by, draws, seed, digest)
        for found in map_quick_tasks(job.run, list(enumerate(paths)), cores):
            checks.extend(found.checks)
            digests.append(found.digest)
            if matcher and found.used is not None:
                matcher.used |= found.used
                matcher.matched_by = found.matched_by
            for message in found.warned:
                warnings.warn(message, stacklevel=2)
            yield from found.predictions
        if matcher:
            matcher.refuse_unused()

    return joined_prediction(predictions()), joined_check(checks), digests
