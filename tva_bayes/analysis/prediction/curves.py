"""Observed and predicted mean scores, and K's histogram: the numbers behind a subject's figure."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.values import labels
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.results import values_in

DRAWS = 120
SET_SIZE = "set_size"
_CURVE_POINTS = 14
# A prediction averages over this many of a series' trials, which differ in where items are.
_TRIALS_FOR_A_CURVE, _TRIALS_FOR_A_POINT = 8, 32


class Series(NamedTuple):
    """Trials that differ only along the figure's `axis` and in where their items are."""

    display: str
    condition: str
    axis: str
    levels: Floats
    trials: Floats
    observed: Floats
    standard_error: Floats
    grid: Floats
    """Where the prediction is: at one level, if only one was observed."""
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


def _predicted(
    bound: BoundModel, drawn: Draws, table: pd.DataFrame, grid: Floats, most: int
) -> dict[str, Floats]:
    """Each measure as (draw, grid): its mean over some trials, had they been shown at each value.

    A set size cannot be changed as a time can, so each takes its own trials.
    """
    axis, kinds, parts = _axis(table), bound.task.kinds(bound.arranged.shown), []
    count = min(most, len(table))
    for value in grid if axis == SET_SIZE else grid[:1]:
        rows = table.index[(table[axis] == value) | (axis != SET_SIZE)].to_numpy()
        evenly = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
        parts.append(rows[np.lexsort(kinds[rows].T[::-1])][evenly])
    chosen = np.resize(np.concatenate(parts), count * len(grid))
    trials = bound.trials.isel(trial=chosen).assign({axis: ("trial", np.repeat(grid, count))})
    arranged = bound.arrange(trials, bound.subject_index(bound.frame.iloc[chosen]))
    found = bound.task.expected_measures(values_in(bound, drawn, arranged), arranged.shown)
    return {name: own.reshape(-1, len(grid), count).mean(axis=-1) for name, own in found.items()}


def _axis(table: pd.DataFrame) -> str:
    return str(table.columns[-1])


def _trial_table(bound: BoundModel, rows: Integers) -> pd.DataFrame:
    """Each trial's `display`, and last the column that scores are drawn against."""
    cells = bound.task.cells(trials := bound.trials.isel(trial=rows)).set_axis(rows)
    if "masked" in cells:
        cells["display"] += np.where(cells.pop("masked"), "", " unmasked")
    if bound.task.reported_as and "exposure" in cells:
        cells["exposure"] = np.median(trials["exposure"])
    return cells


def _smooth(levels: Floats, axis: str, points: int) -> Floats:
    if axis == SET_SIZE or len(levels) == 1:
        return levels
    if axis == "exposure":  # Scores bend most at short exposures, so the steps are finest there.
        return np.linspace(levels[0] ** 0.5, levels[-1] ** 0.5, points) ** 2
    return np.linspace(levels[0], levels[-1], 3 * points)


def score_series(view: FitView, subject: str, drawn: Draws) -> list[Series]:
    """One for each display type, masking, measure and formula condition of a subject."""
    bound, found = view.bound, []
    table = _trial_table(bound, own := np.flatnonzero(bound.frame["subject"] == subject))
    conditions = np.array(condition_names(bound.frame.iloc[own], bound.factors))
    axis, measures = _axis(table), bound.task.measures(bound.trials)
    for (condition, display), rows in table.groupby([conditions, "display"]):
        levels, level = np.unique(rows[axis].to_numpy(float), return_inverse=True)
        grid = _smooth(levels, axis, _CURVE_POINTS)
        most = _TRIALS_FOR_A_POINT if grid is levels else _TRIALS_FOR_A_CURVE
        for name, scores in _predicted(bound, drawn, rows, grid, most).items():
            seen = pd.Series(measures[name][rows.index]).groupby(level).agg(["size", "mean", "sem"])
            predicted = scores[0] if view.method == "ml" else scores.mean(axis=0)
            band = np.quantile(scores, INTERVAL, axis=0) if len(scores) > 1 else None
            names = str(display or name), str(condition), axis
            size, mean, error = seen.to_numpy(float).T
            found.append(Series(*names, levels, size, mean, error, grid, predicted, band))
    return found


def _main_display(bound: BoundModel) -> pd.DataFrame:
    """The trials of the kind of display that has the most levels, and then the most trials."""
    table = _trial_table(bound, np.arange(len(bound.frame)))
    counts = table.groupby("display")[_axis(table)].agg(["nunique", "size"])
    main = str(counts.sort_values(["nunique", "size"], kind="stable").index[-1])
    return table[table["display"] == main]


def observed_curve(bound: BoundModel) -> pd.DataFrame:
    """Mean scores for one kind of display, as in Fig. J.5."""
    rows = _main_display(bound)
    scores = rows.assign(score=bound.task.scores(bound.trials)[rows.index])
    found = scores.groupby(list(rows.columns))["score"].agg(["mean", "sem"])
    return found.rename(columns={"mean": "score", "sem": "score_se"}).reset_index()


def fitted_curve(view: FitView) -> pd.DataFrame:
    """The posterior mean for the trials of `observed_curve`."""
    rows = _main_display(view.bound)
    axis = _axis(rows)
    grid = _smooth(np.unique(rows[axis].to_numpy(float)), axis, _CURVE_POINTS)
    if axis == "exposure" and not view.bound.task.reported_as:
        grid = grid[-1] * np.linspace(0.05, 1, 25) ** 2
    scores, *_ = _predicted(view.bound, view.draws(40), rows, grid, _TRIALS_FOR_A_POINT).values()
    return pd.DataFrame({axis: grid, "score": scores.mean(axis=0)})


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
