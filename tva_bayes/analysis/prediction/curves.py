"""Observed and predicted mean scores, and K's histogram: the numbers behind a subject's figure."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data import display_types, exposure_levels
from tva_bayes.data.values import labels
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.results import expected_scores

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
    subjects = list(view.bound.units["subject"].unique())
    if subject is None and len(subjects) > 1:
        raise InputError("This is a fit of several people. Say which, with subject=.")
    if subject is not None and str(subject) not in subjects:
        raise unknown("fitted subject", subject, subjects)
    return str(subjects[0] if subject is None else subject)


def condition_names(frame: pd.DataFrame, factors: list[str]) -> list[str]:
    """Each row's levels of the formulas' factors, as one label."""
    columns = [[f"{name} {level}" for level in labels(frame[name])] for name in factors]
    return [", ".join(levels) for levels in zip(*columns, strict=True)] or [""] * len(frame)


def figure_draws(view: FitView) -> Draws:
    """Draws for a band. A maximum comes first, and alone if its errors cannot be trusted."""
    if view.method != "ml":
        return view.draws(DRAWS)
    return Draws.joined([view.point(), view.draws(DRAWS)]) if view.converged else view.point()


def _scores_at(
    bound: BoundModel, drawn: Draws, rows: Integers, exposures: Floats, most: int
) -> Floats:
    """(draw, exposure): the mean score of some trials, had they lasted that long."""
    kinds = bound.task.kinds(bound.arranged.shown)[rows]
    count = min(most, len(rows))
    evenly = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    chosen = np.tile(rows[np.lexsort(kinds.T[::-1])][evenly], len(exposures))
    trials = bound.trials.isel(trial=chosen).assign(exposure=("trial", np.repeat(exposures, count)))
    arranged = bound.arrange(trials, bound.subject_index(bound.frame.iloc[chosen]))
    scores = expected_scores(bound, drawn, arranged)
    return np.asarray(scores.reshape(-1, len(exposures), count).mean(axis=-1))


def _trial_table(bound: BoundModel, rows: Integers) -> pd.DataFrame:
    trials = bound.trials.isel(trial=rows)
    exposure, masked = trials["exposure"].values, trials["masked"].values
    columns = {
        "display": np.strings.add(display_types(trials), np.where(masked, "", " unmasked")),
        "exposure": np.median(exposure) if bound.task.reported_as else exposure_levels(exposure),
        "score": bound.task.scores(trials),
    }
    return pd.DataFrame(columns, rows)


def score_series(view: FitView, subject: str, drawn: Draws) -> list[Series]:
    """One for each display type, masking and formula condition of a subject."""
    bound, found = view.bound, []
    table = _trial_table(bound, own := np.flatnonzero(bound.frame["subject"] == subject))
    table["condition"] = condition_names(bound.frame.iloc[own], bound.factors)
    for (condition, display), rows in table.groupby(["condition", "display"]):
        seen = rows.groupby("exposure")["score"].agg(["size", "mean", "sem"])
        levels, size, mean, error = seen.reset_index().to_numpy(float).T
        grid, most = levels, _TRIALS_FOR_A_POINT
        if len(grid) > 1:  # Scores bend most at short exposures, so the steps are finest there.
            grid = np.linspace(grid[0] ** 0.5, grid[-1] ** 0.5, _CURVE_POINTS) ** 2
            most = _TRIALS_FOR_A_CURVE
        scores = _scores_at(bound, drawn, rows.index.to_numpy(), grid, most)
        predicted = scores[0] if view.method == "ml" else scores.mean(axis=0)
        band = np.quantile(scores, INTERVAL, axis=0) if len(scores) > 1 else None
        names = str(display), str(condition)
        found.append(Series(*names, levels, size, mean, error, grid, predicted, band))
    return found


def _main_display(bound: BoundModel) -> pd.DataFrame:
    """The trials of the kind of display that has the most exposures, and then the most trials."""
    table = _trial_table(bound, np.arange(len(bound.frame)))
    counts = table.groupby("display")["exposure"].agg(["nunique", "size"])
    main = str(counts.sort_values(["nunique", "size"], kind="stable").index[-1])
    return table[table["display"] == main]


def observed_curve(bound: BoundModel) -> pd.DataFrame:
    """Mean scores against exposure for one kind of display, as in Fig. J.5."""
    found = _main_display(bound).groupby(["display", "exposure"])["score"].agg(["mean", "sem"])
    return found.rename(columns={"mean": "score", "sem": "score_se"}).reset_index()


def fitted_curve(view: FitView) -> pd.DataFrame:
    """The posterior mean for the trials of `observed_curve`."""
    rows = _main_display(view.bound)
    grid = rows["exposure"].to_numpy()[:1]
    if not view.bound.task.reported_as:  # Otherwise it knows of no other exposure.
        grid = rows["exposure"].max() * np.linspace(0.05, 1, 25) ** 2
    scores = _scores_at(
        view.bound, view.draws(40), rows.index.to_numpy(), grid, _TRIALS_FOR_A_POINT
    )
    return pd.DataFrame({"exposure": grid, "score": scores.mean(axis=0)})


def capacity_histograms(view: FitView, subject: str) -> tuple[list[int], dict[str, Floats]]:
    """The values of K, and by condition their (K, statistic) shares. One, if all are alike."""
    values, units = view.tree["estimates"].to_dataset()["value"], view.bound.units
    names = [c for c in map(Column.of, values["quantity"].values.tolist()) if c.quantity == "m"]
    own = np.flatnonzero(units["subject"] == subject)
    shares = values.sel(quantity=names).values[:, own].swapaxes(0, 1)
    capacities = [int(name.label) for name in names]
    if np.allclose(shares, shares[0], equal_nan=True):
        return capacities, {"": shares[0]}
    conditions = condition_names(units.iloc[own], view.bound.factors)
    return capacities, dict(zip(conditions, shares, strict=True))
