"""Leaving out each trial by importance weights, for one subject alone or in a group."""

import math
from typing import NamedTuple

import numpy as np

from tva_bayes.analysis.evidence.bridge import effective_size, log_mean
from tva_bayes.analysis.evidence.importance import smooth
from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues
from tva_bayes.model.results import distinct_trials, trial_log_likelihoods

_VALUES_AT_ONCE = 4_000_000


class Weighted(NamedTuple):
    """The first five have a value for each set of `distinct_trials`."""

    elpd: Floats
    fitted: Floats
    """The log predictive density with no trial left out."""
    pareto_k: Floats
    sets_edge: Flags
    is_doubtful: Flags
    first: Integers
    kind: Integers
    variance: float
    """The Monte Carlo variance of the sum over the trials that are not doubtful."""


def weigh_trials(own: BoundModel, drawn: Draws, chains: int) -> Weighted:
    """`own` has one subject's trials, and `drawn` nobody else."""
    first, kind = distinct_trials(own)
    sets_edge, repeats = np.isin(first, edge_trials(own, drawn)), np.bincount(kind)
    elpd, fitted, pareto_k = np.empty((3, len(first)))
    is_doubtful, influence = sets_edge.copy(), np.zeros(drawn.count)
    batches = min(len(first), math.ceil(len(first) * drawn.count / _VALUES_AT_ONCE))
    for batch in np.array_split(np.arange(len(first)), batches):
        values = np.ascontiguousarray(trial_log_likelihoods(own.subset(first[batch]), drawn).T)
        relative_ess = effective_size(values.sum(axis=0).reshape(chains, -1)) / drawn.count
        for i, logp in zip(batch, values, strict=True):
            log_weights, pareto_k[i], trusted = smooth(-logp, relative_ess)
            elpd[i], fitted[i] = log_mean(log_weights + logp) + math.log(len(logp)), log_mean(logp)
            is_doubtful[i] |= not trusted
            if not is_doubtful[i]:
                influence += repeats[i] * len(logp) * np.exp(log_weights)
    variance = influence.var() / effective_size(influence.reshape(chains, -1))
    return Weighted(elpd, fitted, pareto_k, sets_edge, is_doubtful, first, kind, float(variance))


def edge_trials(own: BoundModel, drawn: Draws) -> Integers:
    """The trials that alone set an edge. Without one, the posterior spreads where no draw has been.

    A blurred edge counts, since the blur can be small. With formulas each condition has an edge,
    and those far beyond all of the draws do not count.
    """
    task, found = own.task, list[int]()
    values = CellValues(own, drawn, own.arranged.cells, NUMPY)
    for name, edge in {**task.edges, **task.blurred_edges}.items():
        alone, row = task.lone_trials(edge, own.observed, own.arranged.shown, own.trials)
        limit, cell = values.limits(edge, own.observed)
        slack = edge.side * (limit - values(name)[..., slice(None) if cell is None else cell, 0])
        near = slack.min(axis=0) < 2 * slack.std(axis=0)
        near[slack.argmin(axis=1)] = True
        found += alone[near[row]].tolist()
    return np.unique(np.array(found, dtype=np.int64))
