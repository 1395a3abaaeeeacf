"""The simulated people, and their maximum-likelihood fits."""

from typing import Any

import pandas as pd
import xarray as xr

import tva_bayes as tva
from case_studies.paper import summaries
from case_studies.shared import MODELS

POPULATION_SEED, TRIAL_SEED = 1, 2
# (mean, sd) between people. K and t0 are the paper's. C, alpha and K's spread between trials are
# those of the 246 libTVA fits of Wang et al. (2021).
POPULATION: dict[str, Any] = {
    "K": (2.97, 0.9),
    "t0": (16.4, 15.0),
    "sigma0": summaries.MAIN_SIGMA0,
    "C": (66.0, 28.0),
    "alpha": (0.59, 0.56),
    "K_within": 0.75,
    "weight_spread": 0.3,
}


def simulate(subjects: int, **changes: float) -> tuple[pd.DataFrame, xr.Dataset]:
    """True parameters and trials. But for the `changes`, the people are always the same."""
    truth = tva.draw_population(subjects, seed=POPULATION_SEED, **POPULATION | changes)
    return truth, tva.simulate("combitva", truth, seed=TRIAL_SEED)


def with_truth(estimates: pd.DataFrame, truth: pd.DataFrame, estimator: str) -> pd.DataFrame:
    known = truth.set_index("subject").add_prefix("true_")
    return estimates.join(known, on="subject").assign(estimator=estimator)


def maxima(truth: pd.DataFrame, trials: xr.Dataset, cores: int | None) -> pd.DataFrame:
    """A row for each model and subject."""
    parts = [
        tva.fit_subjects(trials, model, method="ml", cores=cores).estimates.assign(model=name)
        for name, model in MODELS.items()
    ]
    return with_truth(pd.concat(parts, ignore_index=True), truth, summaries.ML)
