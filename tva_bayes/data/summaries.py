"""Descriptions of trials that checks and reports share."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tva_bayes.common.arrays import Floats, Texts
from tva_bayes.data.dataset import MAX_ITEMS, has_letters

MAX_LEVELS = 12


def error_rate(trials: xr.Dataset) -> float:
    """Wrong letters and reported distractors over all letters reported, as in libTVA.

    NaN if wrong letters are unknown, or nothing was reported.
    """
    errors = int(trials["errors"].values.sum())
    letters = errors + int(trials["reported"].values.sum())
    return errors / letters if letters and has_letters(trials) else float("nan")


def display_types(trials: xr.Dataset) -> Texts:
    """Each trial's numbers of targets and distractors, such as "6T" or "2T4D"."""
    sizes = range(MAX_ITEMS + 1)
    names = np.array([[f"{t}T" + (f"{d}D" if d > 0 else "") for d in sizes] for t in sizes])
    return np.asarray(
        names[trials["target"].values.sum(axis=1), trials["distractor"].values.sum(axis=1)]
    )


def exposure_levels(exposure: ArrayLike, max_levels: int = MAX_LEVELS) -> Floats:
    """Each trial's representative exposure, for tables and figures; fits use the exact ones.

    Measured exposures that jitter around one value are pooled, and then neighbouring levels until
    at most `max_levels` remain. A level is the median of its trials.
    """
    values = np.asarray(exposure, dtype=float)
    if not values.size:
        return values
    ordered = np.sort(values, axis=None)
    # Steps of half a percent keep the merging below cheap however many trials there are.
    steps = np.floor(np.log1p(ordered) / 0.005)
    edges = np.flatnonzero(np.diff(steps, prepend=-np.inf, append=np.inf))
    edges = _limit_levels(ordered, _pool_jitter(ordered, edges), max_levels)
    medians = ordered[(edges[:-1] + edges[1:] - 1) // 2]
    return np.asarray(medians[np.searchsorted(ordered[edges[:-1]], values, side="right") - 1])


type Edges = np.typing.NDArray[np.intp]


def _pool_jitter(ordered: Floats, edges: Edges) -> Edges:
    """Remove the narrowest gaps first, while a level stays narrower than a screen's frame."""
    while len(edges) > 2:
        inner, sizes = edges[1:-1], np.diff(edges)
        gap = (ordered[inner] - ordered[inner - 1]) / np.maximum(1.2, 0.02 * ordered[inner])
        # A few stragglers beside a large level belong to it from further away.
        lopsided = np.minimum(sizes[:-1], sizes[1:]) < 0.1 * np.maximum(sizes[:-1], sizes[1:])
        gap = np.where(lopsided, gap / 2, gap)
        width = ordered[edges[2:] - 1] - ordered[edges[:-2]]
        gap[width > np.maximum(8.0, 0.08 * ordered[inner])] = np.inf
        if gap.min() > 1:
            break
        edges = np.delete(edges, gap.argmin() + 1)
    return edges


def _limit_levels(ordered: Floats, edges: Edges, max_levels: int) -> Edges:
    """Ward's merging of neighbours, on the log scale, where scores change evenly."""
    totals = np.concatenate([[0.0], np.cumsum(np.log1p(ordered))])
    while len(edges) - 1 > max_levels:
        sizes = np.diff(edges)
        means = np.diff(totals[edges]) / sizes
        cost = np.diff(means) ** 2 / (1 / sizes[:-1] + 1 / sizes[1:])
        edges = np.delete(edges, cost.argmin() + 1)
    return edges
