"""What the likelihood needs to know about a distribution of t0.

Each is a location-scale family, t0 = mu0 + spread·Z, so the race runs for τ = lead − spread·Z
with lead = exposure − mu0. A spread of 0 is a constant threshold.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.common.errors import unknown
from tva_bayes.race.compiling import kernel
from tva_bayes.race.lanes import (
    Lanes,
    LaneTable,
    at_least,
    at_most,
    everywhere,
    lane,
    magnitude,
    polynomial,
    splat,
    where,
)
from tva_bayes.race.special import exp, exp_and_expm1, scaled_normal_tail

GAUSSIAN, EXPONENTIAL = 0, 1
"""The distributions of Z: standard normal, or exponential with mean 1."""

FAMILIES = {"gaussian": GAUSSIAN, "exponential": EXPONENTIAL}

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
_NEGLIGIBLE_Z = 8.5  # Φ(−8.5) is below the rounding error of 1.
_FAR = 1e100

# ∫₀¹ exp(yu) du and ∫₀¹ u·exp(yu) du, for |y| ≤ ½.
_mean_growth = polynomial([1 / math.factorial(k + 1) for k in range(15)])
_tilted_growth = polynomial([1 / (math.factorial(k) * (k + 2)) for k in range(15)])


def family_code(name: str) -> NDArray[np.int64]:
    """A distribution's name as `log_likelihood` takes it."""
    if name not in FAMILIES:
        raise unknown("threshold distribution", name, FAMILIES)
    return np.array([FAMILIES[name]])


class Onset(NamedTuple):
    """The part of `decay` that does not depend on the rate."""

    lead: Lanes
    spread: Lanes
    z: Lanes  # The value of Z at which τ = 0.
    height: Lanes  # Z's density there, up to its constant.
    started: Lanes  # P(τ > 0)
    never: Lanes  # P(τ ≤ 0)
    family: int
    early: bool  # The threshold is so far ahead of the mask that its tail cannot matter.


@kernel
def onset(family: int, lead: Lanes, spread: Lanes, fastest: Lanes) -> Onset:
    """Prepare `decay` for summed rates up to `fastest` (per ms)."""
    z = where(spread > 0.0, lead / spread, where(lead > 0.0, _FAR, -_FAR))
    z = at_most(at_least(z, -_FAR), _FAR)
    if family == EXPONENTIAL:
        z = at_least(z, 0.0)
        never, unstarted = exp_and_expm1(-z)
        return Onset(lead, spread, z, never, -unstarted, never, family, False)
    if everywhere(z - fastest * spread > _NEGLIGIBLE_Z):
        return Onset(lead, spread, z, splat(0.0), splat(1.0), splat(0.0), family, True)
    height = exp(-0.5 * z * z)
    tail = height * scaled_normal_tail(magnitude(z))
    started, never = where(z > 0.0, 1.0 - tail, tail), where(z > 0.0, tail, 1.0 - tail)
    return Onset(lead, spread, z, height, started, never, family, False)


@kernel
def decay_exponent(start: Onset, rate: Lanes) -> Lanes:
    """The log of the plain exponential factor in G."""
    if start.family == EXPONENTIAL:
        return where(start.z > 0.0, -rate * start.lead, 0.0)
    return rate * (0.5 * start.spread * start.spread * rate - start.lead)


@kernel
def _exponential_decay(start: Onset, reach: Lanes, plain: Lanes) -> tuple[Lanes, Lanes]:
    value = (plain - start.height) / (1.0 - reach)
    moment = (value - start.z * start.height) / (1.0 - reach)
    growth = (reach - 1.0) * start.z
    level = magnitude(growth) < 0.5  # Here those quotients approach 0/0.
    return (
        where(level, plain * start.z * _mean_growth(growth), value),
        where(level, plain * start.z * start.z * _tilted_growth(growth), moment),
    )


@kernel
def _gaussian_decay(start: Onset, reach: Lanes, plain: Lanes) -> tuple[Lanes, Lanes]:
    tail = start.height * scaled_normal_tail(magnitude(reach - start.z))
    value = where(reach > start.z, tail, plain - tail)
    return value, reach * value - _NORMAL_PEAK * start.height


@kernel
def decay(start: Onset, count: int, g: LaneTable, w: LaneTable) -> None:
    """G = E[exp(−rate·τ); τ > 0] (Appendix I) and W = E[Z·exp(−rate·τ); τ > 0], in place.

    `g` comes with each term's `decay_exponent`, and `w` with its rate times the spread. In short
    loops of their own, successive terms overlap in the processor.
    """
    for i in range(count):
        g[i] = exp(g[i])
    if start.family == EXPONENTIAL:
        for i in range(count):
            g[i], w[i] = _exponential_decay(start, w[i], g[i])
    elif start.early:
        for i in range(count):
            w[i] *= g[i]
    else:
        for i in range(count):
            g[i], w[i] = _gaussian_decay(start, w[i], g[i])


@kernel
def density_and_survival(family: int, anchor: float, step: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Z's log density at z = anchor + step, and P(Z < z) as a factor and an exponent.

    Both leave out exp(−anchor²/2), whose rounding would swamp the rest far out in the tail.
    """
    z = anchor + step
    if family == EXPONENTIAL:
        return -z, -exp_and_expm1(-z)[1], splat(0.0)
    exponent = -step * (anchor + 0.5 * step)
    tail = scaled_normal_tail(magnitude(z))
    return (
        exponent + math.log(_NORMAL_PEAK),
        where(z > 0.0, 1.0 - tail * exp(exponent), tail),
        where(z > 0.0, 0.0, exponent),
    )


@kernel
def landmarks(family: int, lead: float, spread: float, hits: int) -> Any:
    """Where τ's density rises, where it peaks, and where it ends for a report of `hits` items."""
    if family == EXPONENTIAL:
        return lead - 36 * spread, lead - 12 * spread, lead
    # Each hit multiplies the integrand by up to τ, which pushes its mass outwards.
    width = spread * math.sqrt(64 + 5 * hits)
    end = lead + width if lead > 0 else width * width / (math.hypot(lead, width) - lead)
    return lead - _NEGLIGIBLE_Z * spread, lead, end


@kernel
def log_never_started(family: int, lead: float, spread: float) -> float:
    """log P(τ ≤ 0)."""
    if spread == 0:
        return -math.inf if lead > 0 else 0.0
    if family == EXPONENTIAL:
        return -max(lead, 0.0) / spread
    _, factor, exponent = density_and_survival(family, 0.0, splat(-lead / spread))
    return float(math.log(lane(factor, 0)) + lane(exponent, 0))
