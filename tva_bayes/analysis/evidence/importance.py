"""Importance weights, and how far they can be trusted."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from tva_bayes.analysis.evidence.bridge import array_stats, effective_size, log_mean
from tva_bayes.common.arrays import Floats
from tva_bayes.common.evidence import Evidence

LARGEST_PARETO_K = 0.7
_FEWEST_EFFECTIVE = 40
# Pareto k sees only the tail's shape, and can be large for weights that are all but equal.
_HARMLESS_LOG_WEIGHT = math.log(2)


class Smoothed(NamedTuple):
    log_weights: Floats
    """Pareto-smoothed, and normalised to a sum of 1."""
    pareto_k: float
    trusted: bool


def smooth(log_weights: Floats, relative_ess: float = 1.0) -> Smoothed:
    """ArviZ's PSIS of a vector of log weights. Pareto k is NaN if the largest are tied."""
    relative = log_weights - log_mean(log_weights)
    try:
        # ArviZ warns of equal weights, such as those of a trial too brief to report anything.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            smoothed, k = array_stats().psislw(-relative, r_eff=relative_ess)
    except ValueError:  # ArviZ refuses a tail of equal weights.
        smoothed, k = relative - math.log(relative.size), math.nan
    trusted = k <= LARGEST_PARETO_K or relative.max() < _HARMLESS_LOG_WEIGHT
    return Smoothed(smoothed, float(k), bool(trusted))


def mean_of(log_values: Floats) -> Evidence:
    """The log of a mean over (chain, draw), with its Monte Carlo error."""
    if not np.isfinite(log_values.max()):
        return Evidence.unavailable("the weights are all zero, or undefined")
    estimate = log_mean(log_values)
    weights = np.exp(log_values - estimate)
    return Evidence(estimate, float(weights.std(ddof=1)) / math.sqrt(effective_size(weights)))


def importance_estimate(log_weights: Floats, *, bounded: bool = False) -> Evidence:
    """`mean_of` importance weights, flagged if a few of them decide it.

    The tail's shape is not judged for weights that are known to be `bounded`.
    """
    found = mean_of(log_weights)
    if not found.reliable:
        return found
    effective = log_weights.size / np.exp(2 * (log_weights - found.log_evidence)).mean()
    if effective < _FEWEST_EFFECTIVE:
        return found.flagged(f"the weights rest on {effective:.0f} effective draws")
    if not bounded and not (tail := smooth(log_weights.ravel())).trusted:
        return found.flagged(f"the weights have a heavy tail (Pareto k {tail.pareto_k:.2f})")
    return found
