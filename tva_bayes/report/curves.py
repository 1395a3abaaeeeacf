"""Observed and predicted mean scores, and K's histogram: the numbers behind a subject's figure."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.data import display_types, exposure_levels
from tva_bayes.data.values import labels
from tva_bayes.errors import InputError, unknown
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.inference.fits import FitView
from tva_bayes.model.maths import Arrays
from tva_bayes.model.scores import expected_scores
from tva_bayes.race.rows import Floats, Integers

DRAWS = 120
_CURVE_POINTS = 14
# A prediction averages over this many of a series' trials, which differ in where items are.
_TRIALS_FOR_A_CURVE, _TRIALS_FOR_A_POINT = 8, 32


class Series(NamedTuple):
    """Trials that differ only in exposure and in where their items are."""

    display: str
    condition: str
    exposure: Floats
    trials: Floats
    observed: Floats
    standard_error: Floats
    grid: Floats
    """The exposures of the prediction: one, if only one was observed."""
    predicted: Floats
    band: Floats | None
    """(2, grid): the 95% interval of the predicted mean."""


def choose_subject(view: FitView, subject: str | None) -> str:
    subjects = list(view.design.units["subject"].unique())
    if subject is None and len(subjects) > 1:
        raise InputError("This is a fit of several people. Say which, with subject=.")
    if subject is not None and str(subject) not in subjects:
        raise unknown("fitted subject", subject, subjects)
    return str(subjects[0] if subject is None else subject)


def condition_names(frame: pd.DataFrame, factors: list[str]) -> list[str]:
    """Each row's levels of the formulas' factors, as one label."""
    columns = [[f"{name} {level}" for level in labels(frame[name])] for name in factors]
    return [", ".join(levels) for levels in zip(*columns, strict=True)] or [""] * len(frame)


def figure_draws(view: FitView) -> Arrays:
    """Draws for a band. A maximum comes first, and alone if its errors cannot be trusted."""
    if view.method != "ml":
        return view.draws(DRAWS)
    point = {name: value[None] for name, value in view.point().items()}
    if not view.converged:
        return point
    return {name: np.concatenate([point[name], rest]) for name, rest in view.draws(DRAWS).items()}


def _spread_evenly(rows: Integers, arrangement: Integers, count: int) -> Integers:
    ordered = rows[np.argsort(arrangement[rows], kind="stable")]
    count = min(count, len(rows))
    return np.asarray(ordered[((np.arange(count) + 0.5) * len(rows) / count).astype(int)])


def score_series(view: FitView, subject: str, draws: Arrays) -> list[Series]:
    """One for each display type, masking and formula condition of a subject."""
    design = view.design
    own = np.flatnonzero(design.frame["subject"] == subject)
    trials = view.trials.isel(trial=own)
    exposure, masked = trials["exposure"].values, trials["masked"].values
    places = trials["target"].values + 2 * trials["distractor"].values
    arrangement = np.unique(places, axis=0, return_inverse=True)[1]
    frame = pd.DataFrame(
        {
            "condition": condition_names(design.frame.iloc[own], design.factors),
            "display": np.strings.add(display_types(trials), np.where(masked, "", " unmasked")),
            "level": np.median(exposure) if design.own_exposure else exposure_levels(exposure),
            "score": trials["reported"].values.sum(axis=1),
        }
    )
    found = []
    for (condition, display), rows in frame.groupby(["condition", "display"]):
        seen = rows.groupby("level")["score"].agg(["size", "mean", "sem"])
        levels, size, mean, error = seen.reset_index().to_numpy(float).T
        grid, count = levels, _TRIALS_FOR_A_POINT
        if len(grid) > 1:  # Scores bend most at short exposures, so the steps are finest there.
            grid = np.linspace(grid[0] ** 0.5, grid[-1] ** 0.5, _CURVE_POINTS) ** 2
            count = _TRIALS_FOR_A_CURVE
        chosen = _spread_evenly(rows.index.to_numpy(), arrangement, count)
        shown = trials.isel(trial=np.tile(chosen, len(grid)))
        shown = shown.assign(exposure=("trial", np.repeat(grid, len(chosen))))
        scores = expected_scores(design, draws, design.tables(shown))
        scores = scores.reshape(-1, len(grid), len(chosen)).mean(axis=-1)
        predicted = scores[0] if view.method == "ml" else scores.mean(axis=0)
        band = np.quantile(scores, INTERVAL, axis=0) if len(scores) > 1 else None
        names = str(display), str(condition)
        found.append(Series(*names, levels, size, mean, error, grid, predicted, band))
    return found


def capacity_histograms(view: FitView, subject: str) -> tuple[list[int], dict[str, Floats]]:
    """The values of K, and by condition their (K, statistic) shares. One, if all are alike."""
    values, units = view.tree["estimates"].to_dataset()["value"], view.design.units
    names = [n for n in values["quantity"].values if n[0] == "m" and n[1:].isdecimal()]
    own = np.flatnonzero(units["subject"] == subject)
    shares = values.sel(quantity=names).values[:, own].swapaxes(0, 1)
    capacities = [int(name[1:]) for name in names]
    if np.allclose(shares, shares[0], equal_nan=True):
        return capacities, {"": shares[0]}
    conditions = condition_names(units.iloc[own], view.design.factors)
    return capacities, dict(zip(conditions, shares, strict=True))
