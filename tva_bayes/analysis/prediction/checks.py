"""Predictive checks: what was observed, beside the same experiment run again by the model."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from tva_bayes.analysis.prediction.observers import Observer, observers
from tva_bayes.analysis.prediction.paradigms import DesignLike, as_trials
from tva_bayes.analysis.prediction.predictions import MOST_DRAWS
from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.data import display_types, exposure_levels, split_trials
from tva_bayes.data.dataset import group_keys
from tva_bayes.data.names import apart, as_list
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.model.bound import bound_model
from tva_bayes.model.priors import draw_from_prior
from tva_bayes.model.results import simulated
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import MOST_TRIALS

type By = str | Iterable[str] | None

_RARE = 0.4  # Of the trials that the typical trial's exposure has.
_TAKEN = {"display", "position", "score", "trials", "converged"}
_TAKEN |= {"observed", "predicted", "lower", "upper", "outside"}


class PredictiveCheck(NamedTuple):
    """Each table has `trials`, `observed`, `predicted`, and `lower` and `upper`, between which 95%
    of the model's replications lie. `outside` marks observations beyond them.
    """

    scores: pd.DataFrame
    """Mean scores by display type, masking and exposure, or set size or SOA, over all subjects."""
    positions: pd.DataFrame
    """The share of targets reported, by display type and position. Only reports have rows."""
    distribution: pd.DataFrame
    """The share of trials with each score, by display type. Only reports have rows."""
    subjects: pd.DataFrame
    """`scores` for each subject."""


class _Totals(NamedTuple):
    cells: pd.DataFrame
    """It ends with the number of `trials` in each, and once pooled with `converged`."""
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
    if trials[found.task.response_column].values.any():
        return check
    return PredictiveCheck(*(table.assign(observed=np.nan, outside=False) for table in check))


class OwnCheck(NamedTuple):
    """One observer's part of a check."""

    scores: pd.DataFrame
    totals: list[_Totals]
    label: str


def own_checks(people: Iterable[Observer], by: By, seed: int) -> Iterator[OwnCheck]:
    for number, of_one_fit in itertools.groupby(people, lambda observer: observer.fit_number):
        rng = np.random.default_rng([seed, 1, number])
        yield from (_own_check(observer, by, rng) for observer in of_one_fit)


def _own_check(observer: Observer, by: By, rng: np.random.Generator) -> OwnCheck:
    by, task = as_list(by), observer.structure.task
    keys = group_keys(observer.trials, by)
    if not any(name.lower() == "subject" for name in by):
        keys = keys.drop(columns="subject")
    taken = {*_TAKEN, *task.cells(observer.trials).columns}
    totals = _replicate(
        observer, keys.set_axis([apart(n, taken) for n in keys.columns], axis=1), rng
    )
    own = _summarise(totals[0]).assign(converged=observer.converged)
    return OwnCheck(
        pd.DataFrame(observer.labels(taken) | dict(own.items())),
        [part._replace(cells=part.cells.assign(converged=observer.converged)) for part in totals],
        task.score_label,
    )


def _check(
    people: Iterable[Observer], by: By, seed: int, *, join_rare: bool = False
) -> PredictiveCheck:
    return joined_check(list(own_checks(people, as_list(by), seed)), join_rare=join_rare)


def joined_check(parts: Sequence[OwnCheck], *, join_rare: bool = False) -> PredictiveCheck:
    pooled = zip(*(part.totals for part in parts), strict=False)
    own_scores = [part.scores for part in parts]
    totals = list(map(_pool, pooled))
    if join_rare and totals[0].cells.columns[-3] == "exposure":
        totals[0] = _with_rare_joined(totals[0])
    scores, *more = map(_summarise, totals)
    scores.attrs["label"] = parts[0].label
    positions, distribution = more or (scores[:0], scores[:0])
    return PredictiveCheck(
        scores, positions, distribution, pd.concat(own_scores, ignore_index=True)
    )


def _adder(cell: Integers) -> scipy.sparse.csr_array:
    """Adds up the rows of a matrix by cell."""
    return scipy.sparse.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell)))))


def _cells(frame: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
    """The distinct rows in order, and each row's place among them."""
    cell = np.asarray(frame.groupby(list(frame.columns), dropna=False).ngroup(), np.int64)
    return frame.iloc[np.unique(cell, return_index=True)[1]].reset_index(drop=True), cell


def _replicate(observer: Observer, keys: pd.DataFrame, rng: np.random.Generator) -> list[_Totals]:
    """The scores, and for reports also the positions and the distribution."""
    trials, task, arranged = observer.trials, observer.structure.task, observer.arranged()
    cells, cell = _cells(keys.join(task.cells(trials)))
    by_cell, cells = _adder(cell), cells.assign(trials=np.bincount(cell))
    reports = _ReportSums(trials, keys) if "reported" in trials else None

    def sums(responses: Mapping[Any, Any]) -> list[Any]:
        """From (draw, trial, …) to (cell, …, draw)."""
        scores = np.vstack([by_cell @ own.T for own in task.measures(responses).values()])
        return [scores, *(reports.sums(responses["reported"]) if reports else ())]

    parts = [sums({task.response_column: trials[task.response_column].values[None]})]
    for some in observer.drawn.batches(math.prod(trials.sizes.values())):
        parts.append(sums(simulated(observer.structure, some, arranged, rng)))
    score, *more = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    named = [cells.assign(display=name or cells["display"]) for name in task.measures(trials)]
    return [_Totals(pd.concat(named), score), *(reports.totals(*more) if reports else ())]


class _ReportSums:
    """How often each position is reported, and how often each score occurs."""

    def __init__(self, trials: xr.Dataset, keys: pd.DataFrame) -> None:
        self.kinds, self.kind = _cells(keys.assign(display=display_types(trials)))
        self.target, self.by_kind = trials["target"].values, _adder(self.kind)
        self.scores = np.arange(self.target.shape[1] + 1)

    def sums(self, reported: Flags) -> list[Any]:
        kinds, kind, scores = len(self.kinds), self.kind, len(self.scores)
        score, count = reported.sum(axis=-1).T, len(reported)
        places = self.by_kind @ reported.transpose(1, 2, 0).reshape(len(kind), -1)
        index = (kind[:, None] * scores + score) * count + np.arange(count)
        counts = np.bincount(index.ravel(), minlength=kinds * scores * count)
        return [part.reshape(kinds, -1, count) for part in (places, counts)]

    def totals(self, place: Floats, counts: Floats) -> list[_Totals]:
        shown, of_kind = self.by_kind @ self.target, np.bincount(self.kind)
        row, position = np.nonzero(shown)
        other, value = np.nonzero(self.scores <= (shown.sum(axis=1) / of_kind)[:, None])
        trials = shown[row, position].astype(int)
        positions = self.kinds.take(row).assign(position=position + 1, trials=trials)
        scores = self.kinds.take(other).assign(score=value, trials=of_kind[other])
        return [_Totals(positions, place[row, position]), _Totals(scores, counts[other, value])]


def _pool(parts: Sequence[_Totals]) -> _Totals:
    frame = pd.concat([part.cells for part in parts], ignore_index=True)
    if (axis := frame.columns[-3]) in ("exposure", "soa"):  # Each subject's levels are their own.
        level = exposure_levels(np.repeat(frame[axis].abs(), frame["trials"]))
        frame[axis] = np.sign(frame[axis]) * level[frame["trials"].cumsum() - 1]
    return _added_up(frame, np.concatenate([part.sums for part in parts]))


def _added_up(frame: pd.DataFrame, sums: Floats) -> _Totals:
    cells, cell = _cells(frame.drop(columns=["trials", "converged"]))
    cells["trials"] = np.bincount(cell, frame["trials"]).astype(int)
    cells["converged"] = np.bincount(cell, ~frame["converged"]) == 0
    return _Totals(cells, _adder(cell) @ sums)


def _with_rare_joined(totals: _Totals) -> _Totals:
    frame = totals.cells.copy()
    for _, series in frame.groupby(list(frame.columns[:-3]), dropna=False):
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
    return _added_up(frame, totals.sums)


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
