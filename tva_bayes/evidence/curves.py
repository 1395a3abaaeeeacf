"""Observed and fitted mean scores against exposure (Fig. J.5), for one kind of display."""

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.data import display_types, exposure_levels
from tva_bayes.evidence.subsets import with_trials
from tva_bayes.inference.fits import FitView
from tva_bayes.model.scores import expected_scores
from tva_bayes.race.rows import Integers

_POINTS = 25
_DRAWS = 40
_MOST_DISPLAYS = 40


def curve_trials(trials: xr.Dataset) -> tuple[str, Integers]:
    """The kind of display that has the most exposures, and then the most trials."""
    kinds = np.char.add(display_types(trials), np.where(trials["masked"].values, "", " unmasked"))
    levels = pd.Series(exposure_levels(trials["exposure"].values))
    counts = levels.groupby(kinds).agg(["nunique", "size"])
    kind = str(counts.sort_values(["nunique", "size"], kind="stable").index[-1])
    return kind, np.flatnonzero(kinds == kind)


def observed_curve(trials: xr.Dataset) -> pd.DataFrame:
    kind, rows = curve_trials(trials)
    scores = pd.Series(trials["reported"].values[rows].sum(axis=1))
    found = scores.groupby(exposure_levels(trials["exposure"].values[rows])).agg(["mean", "sem"])
    found = found.rename(columns={"mean": "score", "sem": "score_se"})
    return found.reset_index(names="exposure").assign(display=kind)


def fitted_curve(view: FitView) -> pd.DataFrame:
    """The posterior mean, averaged over the displays and conditions of `curve_trials`."""
    design, (_, rows) = view.design, curve_trials(view.trials)
    exposure = view.trials["exposure"].values[rows]
    rows = rows[np.lexsort(design.own_tables.index[rows].T)]
    count = min(len(rows), _MOST_DISPLAYS)
    rows = rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]
    if design.own_exposure:  # It knows of no other.
        grid, tables = np.median(exposure)[None], with_trials(design, rows).own_tables
    else:
        grid = exposure.max() * np.linspace(0.05, 1, _POINTS) ** 2
        tables = with_trials(design, np.tile(rows, _POINTS)).own_tables
        tables = tables._replace(exposure=np.repeat(grid, count))
    scores = expected_scores(design, view.draws(_DRAWS), tables).reshape(-1, len(grid), count)
    return pd.DataFrame({"exposure": grid, "score": scores.mean(axis=(0, 2))})
