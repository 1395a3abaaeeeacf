"""Predictive checks: what was observed, beside the same experiment run again by the model."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from tva_bayes.analysis.prediction.observers import Observer, observers
from tva_bayes.analysis.prediction.paradigms import DesignLike, as_trials
from tva_bayes.analysis.prediction.predictions import MOST_DRAWS
from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.data import display_types, exposure_levels, split_trials
from tva_bayes.data.dataset import group_keys
from tva_bayes.data.names import apart
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.model.bound import bound_model
from tva_bayes.model.priors import draw_from_prior
from tva_bayes.model.results import simulated
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import MOST_TRIALS

type By = str | Iterable[str] | None

_RARE = 0.4  # Of the trials that the typical trial's exposure has.
CELL = ["display", "masked", "exposure"]
_TAKEN = {*CELL, "position", "score", "trials", "converged"}
_TAKEN |= {"observed", "predicted", "lower", "upper", "outside"}


class PredictiveCheck(NamedTuple):
    """Each table has `trials`, `observed`, `predicted`, and `lower` and `upper`, between which 95%
    of the model's replications lie. `outside` marks observations beyond them.
    """

    scores: pd.DataFrame
    """Mean scores by display type, masking and exposure, over all subjects."""
    positions: pd.DataFrame
    """The share of targets reported, by display type and position."""
    distribution: pd.DataFrame
    """The share of trials with each score, by display type."""
    subjects: pd.DataFrame
    """`scores` for each subject."""


class _Totals(NamedTuple):
    cells: pd.DataFrame
    """With the number of `trials` in each."""
    sums: Floats
    """(cell, 1 + draw): the observed sum, then each replication's."""


def posterior_check(
    fits: xr.DataTree | Iterable[xr.DataTree], *, by: By = (), draws: int = 400, seed: int = 0
) -> PredictiveCheck:
    """Compare the trials of fits with `draws` replications, for each level of the `by` columns.

    A maximum-likelihood fit's parameters are drawn from its normal approximation.
    """
    check_seed(seed)
    check_count("draws", draws, 2, MOST_DRAWS)
    return _check(observers(fits, None, None, draws, seed), by, seed)


def check_for_figure(fit: xr.DataTree, by: By, draws: int) -> PredictiveCheck:
    """With each rare exposure joined to its nearest neighbour, since a few people's trials at it
    would show who they are, not what the exposure does."""
    return _check(observers(fit, None, None, draws), by, 0, join_rare=True)


def prior_check(
    design: DesignLike, model: Model | None = None, *, by: By = (), draws: int = 400, seed: int = 0
) -> PredictiveCheck:
    """What one person drawn from the priors could do in a design, beside any reports it has."""
    check_seed(seed)
    check_count("draws", draws, 2, MOST_DRAWS)
    trials, rng = as_trials(design), np.random.default_rng(seed)
    some = np.sort(rng.permutation(trials.sizes["trial"])[:MOST_TRIALS])
    found = bound_model(model or Model(), trials.isel(trial=some))
    drawn = draw_from_prior(found, draws, rng)
    check = _check(
        (Observer(key, own, found, drawn) for key, own in split_trials(trials)), by, seed
    )
    if trials["reported"].values.any():
        return check
    return PredictiveCheck(*(table.assign(observed=np.nan, outside=False) for table in check))


def _check(
    people: Iterable[Observer], by: By, seed: int, *, join_rare: bool = False
) -> PredictiveCheck:
    rng, own_scores, names = np.random.default_rng([seed, 1]), [], []
    by = [by] if isinstance(by, str) else list(by or ())
    pooled: list[list[_Totals]] = [[], [], []]
    for observer in people:
        keys = group_keys(observer.trials, by)
        if not any(name.lower() == "subject" for name in by):
            keys = keys.drop(columns="subject")
        keys = keys.rename(columns=lambda name: apart(name, _TAKEN))
        names = list(keys.columns)
        totals = _replicate(observer, keys, rng)
        own = _summarise(totals[0]).assign(converged=observer.converged)
        own_scores.append(pd.DataFrame(observer.labels(_TAKEN) | dict(own.items())))
        for parts, part in zip(pooled, totals, strict=True):
            parts.append(part._replace(cells=part.cells.assign(converged=observer.converged)))
    cells = CELL, ["display", "position"], ["display", "score"]
    totals = [_pool(parts, [*names, *cell]) for parts, cell in zip(pooled, cells, strict=True)]
    if join_rare:
        totals[0] = _with_rare_joined(totals[0], [*names, *CELL])
    scores, positions, distribution = map(_summarise, totals)
    return PredictiveCheck(
        scores, positions, distribution, pd.concat(own_scores, ignore_index=True)
    )


def _adder(cell: Integers) -> sparse.csr_array:
    """Adds up the rows of a matrix by cell."""
    return sparse.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))


def _cells(frame: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
    """The distinct rows in order, and each row's place among them."""
    cell = np.asarray(frame.groupby(list(frame.columns), dropna=False).ngroup(), np.int64)
    return frame.iloc[np.unique(cell, return_index=True)[1]].reset_index(drop=True), cell


def _replicate(observer: Observer, keys: pd.DataFrame, rng: np.random.Generator) -> list[_Totals]:
    trials, arranged = observer.trials, observer.arranged()
    target, kinds = trials["target"].values, keys.assign(display=display_types(trials))
    exposure = exposure_levels(trials["exposure"].values)
    cells, cell = _cells(kinds.assign(masked=trials["masked"].values, exposure=exposure))
    kinds, kind = _cells(kinds)
    by_cell, by_kind, scores = _adder(cell), _adder(kind), np.arange(target.shape[1] + 1)

    def sums(reported: Flags) -> list[Any]:
        """From (draw, trial, location) to (cell, …, draw)."""
        score, count = reported.sum(axis=-1).T, len(reported)
        places = by_kind @ reported.transpose(1, 2, 0).reshape(len(kind), -1)
        index = (kind[:, None] * len(scores) + score) * count + np.arange(count)
        counts = np.bincount(index.ravel(), minlength=len(kinds) * len(scores) * count)
        return [by_cell @ score, *(x.reshape(len(kinds), -1, count) for x in (places, counts))]

    parts = [sums(trials["reported"].values[None])]
    for some in observer.drawn.batches(target.size):
        parts.append(sums(simulated(observer.structure, some, arranged, rng)["reported"]))
    score, place, counts = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))

    shown, of_kind = by_kind @ target, np.bincount(kind)
    row, position = np.nonzero(shown)
    other, value = np.nonzero(scores <= (shown.sum(axis=1) / of_kind)[:, None])
    return [
        _Totals(cells.assign(trials=np.bincount(cell)), score),
        _Totals(
            kinds.take(row).assign(position=position + 1, trials=shown[row, position].astype(int)),
            place[row, position],
        ),
        _Totals(kinds.take(other).assign(score=value, trials=of_kind[other]), counts[other, value]),
    ]


def _pool(parts: list[_Totals], names: list[str]) -> _Totals:
    frame = pd.concat([part.cells for part in parts], ignore_index=True)
    if "exposure" in names:  # Each subject's levels are their own.
        level = exposure_levels(np.repeat(frame["exposure"], frame["trials"]))
        frame["exposure"] = level[frame["trials"].cumsum() - 1]
    return _added_up(frame, np.concatenate([part.sums for part in parts]), names)


def _added_up(frame: pd.DataFrame, sums: Floats, names: list[str]) -> _Totals:
    cells, cell = _cells(frame[names])
    cells["trials"] = np.bincount(cell, frame["trials"]).astype(int)
    cells["converged"] = np.bincount(cell, ~frame["converged"]) == 0
    return _Totals(cells, _adder(cell) @ sums)


def _with_rare_joined(totals: _Totals, names: list[str]) -> _Totals:
    frame = totals.cells.copy()
    for _, series in frame.groupby([name for name in names if name != "exposure"], dropna=False):
        exposure, trials = series["exposure"].to_numpy(float, True), series["trials"].to_numpy()
        while True:
            levels, level = np.unique(exposure, return_inverse=True)
            counts = np.bincount(level, trials)
            if counts.min() >= _RARE * np.average(counts, weights=counts):
                break
            distance = abs(np.log(levels / levels[counts.argmin()]))
            joined = np.isin(level, distance.argsort()[:2])
            exposure[joined] = np.average(exposure[joined], weights=trials[joined])
        frame.loc[series.index, "exposure"] = exposure
    return _added_up(frame, totals.sums, names)


def _summarise(totals: _Totals) -> pd.DataFrame:
    means = totals.sums / totals.cells["trials"].to_numpy()[:, None]
    observed, replicated = means[:, 0], means[:, 1:]
    lower, upper = np.quantile(replicated, INTERVAL, axis=1, method="inverted_cdf")
    return totals.cells.assign(
        observed=observed,
        predicted=replicated.mean(axis=1),
        lower=lower,
        upper=upper,
        outside=(observed < lower) | (observed > upper),
    )
