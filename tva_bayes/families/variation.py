"""Variation in C or in the weights from trial to trial: a mixture over one `amount` a trial.

The mixture is a Gaussian quadrature. Its nodes are placed for polynomials in a bounded function
of the amount, in which a report's probability is much smoother than in the amount itself. That
makes eleven nodes enough. As functions of the spread, the nodes and their weights are fitted by
polynomials, so that they have gradients.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import eigh_tridiagonal
from scipy.special import softmax

from tva_bayes.common.arrays import Floats
from tva_bayes.families.maths import Array, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.priors import normal

NODES = 11
LARGEST_SPREAD = 0.8
_DEGREE = 28
_GRID = 1500
_MIDDLE_GAIN = 1.5  # The quadrature is in g / (g + this).


class Variation(NamedTuple):
    parameter: Parameter
    summary: str
    rule: Callable[[float], tuple[Floats, Floats]]
    """From the spread, the amounts at the nodes and their weights."""
    draw: Callable[[Floats, np.random.Generator], Floats]
    """From some spreads, a random amount for each."""

    def nodes(self, spread: Array, maths: Maths) -> tuple[Array, Array]:
        """From (…, 1), the amounts and their weights as (…, node)."""
        powers = (2 * spread / LARGEST_SPREAD - 1) ** np.arange(1.0, _DEGREE + 1)
        amounts, log_weights = (
            coefficients[:, 0] + maths.matvec(coefficients[:, 1:], powers)
            for coefficients in _polynomials(self.rule)
        )
        return amounts, maths.softmax(log_weights)


@functools.cache
def _polynomials(rule: Callable[[float], tuple[Floats, Floats]]) -> list[Floats]:
    """For the amounts and for their log weights, coefficients as (node, power)."""
    points = chebyshev.chebpts1(_DEGREE + 1)
    amounts, weights = zip(*(rule(LARGEST_SPREAD * (x + 1) / 2) for x in points), strict=True)
    powers = np.vander(points, increasing=True)
    return [np.linalg.solve(powers, values).T for values in (np.array(amounts), np.log(weights))]


def _gaussian_rule(points: Floats, log_mass: Floats) -> tuple[Floats, Floats]:
    """The nodes and weights for a distribution on a fine grid, by Lanczos's recurrence."""
    mass = softmax(log_mass)
    centre, basis, diagonal, beside = mass @ points, [np.sqrt(mass)], [], []
    for _ in range(NODES):
        rest = (points - centre) * basis[-1]
        diagonal.append(rest @ basis[-1])
        for earlier in basis:
            rest -= earlier * (earlier @ rest)
        beside.append(np.linalg.norm(rest))
        basis.append(rest / beside[-1])
    nodes, vectors = eigh_tridiagonal(diagonal, beside[:-1])
    return centre + nodes, vectors[0] ** 2


def _gain_rule(spread: float) -> tuple[Floats, Floats]:
    log_gain = np.linspace(-13 * spread - 50 * spread**2, 13 * spread, _GRID)
    gain = np.exp(log_gain)
    log_mass = (log_gain - np.expm1(log_gain)) / spread**2
    nodes, weights = _gaussian_rule(gain / (gain + _MIDDLE_GAIN), log_mass)
    return _MIDDLE_GAIN * nodes / (1 - nodes), weights


def _random_gain(spread: Floats, rng: np.random.Generator) -> Floats:
    shape = np.maximum(spread, 1e-6) ** -2.0
    return np.asarray(rng.gamma(shape) / shape)


def _drift_rule(spread: float) -> tuple[Floats, Floats]:
    z = np.linspace(-13, 13, _GRID)
    return _gaussian_rule(np.tanh(spread * z), -z * z / 2)


def _random_drift(spread: Floats, rng: np.random.Generator) -> Floats:
    return np.asarray(np.tanh(rng.normal(0, spread)))


def _spread(name: str, meaning: str) -> Parameter:
    return Parameter(
        name,
        normal(0, 0.4),
        0,
        LARGEST_SPREAD,
        meaning=meaning,
        kind="positive",
        typical=0.3,
        population=(0.3, 0),
        effect_size=1.0,
        attainable=True,
        is_main=True,
    )


VARIATIONS = {
    "C": Variation(
        _spread("sigmaC", "how much C varies between trials: its SD as a share of its mean"),
        "The speed C varies from trial to trial, with a gamma distribution.",
        _gain_rule,
        _random_gain,
    ),
    "w": Variation(
        _spread("sigmaw", "how much attention drifts between two regions: the SD of a log weight"),
        "Attention drifts between the two regions from trial to trial, normally in log weight.",
        _drift_rule,
        _random_drift,
    ),
}
"""For C the amount is a gain g, which multiplies every rate. For the weights it is tanh(s·z):
those of the two regions are multiplied by 1 ± that, which is in proportion to exp(±s·z)."""
