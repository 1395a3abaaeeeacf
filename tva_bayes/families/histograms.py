"""A Dirichlet prior on K's histogram, in forms that NUTS can explore when a capacity is rare."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, log_softmax

from tva_bayes.common.arrays import Floats
from tva_bayes.families.capacities import between_cutpoints, cutpoints_of
from tva_bayes.families.maths import NUMPY, Array, Maths
from tva_bayes.families.priors import dirichlet_log_density

_SHAPE = 64.0  # Of the total's gamma distribution.
_WIDTH = 0.07
_EMPTY = -0.5
_EXPONENTIAL = -30.0  # Below this, softplus is exp to within rounding.


class LatentMasses(NamedTuple):
    """One subject's histogram, under the concentrations `a`.

    Each cell has a mass, which is m times a total that means nothing and has a narrow gamma
    distribution of its own. The sampler moves z:

        mass = 0.07·softplus(y)        y = z − softplus(−z − 0.5)² / (8a)

    Trials measure every m about equally well, so the mass is linear in z where a cell holds any. An
    empty cell has a tail in log m of length 1/a, which in z has a fixed length.
    """

    a: Floats

    @property
    def start(self) -> Floats:
        return np.full(len(self.a), 1 / _WIDTH / len(self.a))

    def log_mass(self, z: Array, maths: Maths) -> tuple[Array, Array]:
        """The log of the mass, and of its slope in y."""
        y = z - maths.softplus(_EMPTY - z) ** 2 / (8 * self.a)
        bounded = maths.maximum(y, _EXPONENTIAL)
        log_softplus = maths.log(softplus := maths.softplus(bounded))
        return math.log(_WIDTH) + log_softplus + y - bounded, bounded - softplus - log_softplus

    def histogram(self, z: Array, maths: Maths) -> Array:
        mass = maths.exp(self.log_mass(z, maths)[0])
        return mass / mass.sum(axis=-1, keepdims=True)

    def log_density(self, z: Array, maths: Maths) -> Array:
        a, (x, log_slope) = self.a, self.log_mass(z, maths)
        total = maths.exp(x).sum(axis=-1)
        # The Jacobian's 1/a goes with Γ(a), so that neither overflows.
        stretch = maths.log(a + maths.softplus(_EMPTY - z) * maths.sigmoid(_EMPTY - z) / 4)
        constant = gammaln(a.sum()) - gammaln(a + 1).sum() - math.lgamma(_SHAPE)
        dirichlet = (a * x + log_slope + stretch).sum(axis=-1) - a.sum() * maths.log(total)
        return constant + dirichlet + _SHAPE * (maths.log(total) - total + math.log(_SHAPE))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        a = np.broadcast_to(self.a, (count, len(self.a)))
        # In logs, since a gamma variate of tiny shape underflows.
        log_m = log_softmax(np.log(rng.gamma(a + 1)) - rng.exponential(size=a.shape) / a, axis=-1)
        x = log_m + np.log(rng.gamma(_SHAPE, 1 / _SHAPE, (count, 1)))
        z, step = np.zeros(a.shape), 64.0
        while (step := step / 2) > 1e-12:
            z += step * np.sign(x - self.log_mass(z, NUMPY)[0])
        return z


class Cutpoints(NamedTuple):
    """A group's typical histogram as its cutpoints, under the concentrations `a`."""

    a: Floats

    @property
    def start(self) -> Floats:
        return cutpoints_of(self.a / self.a.sum())

    def histogram(self, cutpoints: Array, maths: Maths) -> Array:
        return between_cutpoints(cutpoints, len(self.a), maths)

    def log_density(self, cutpoints: Array, maths: Maths) -> Array:
        """The Dirichlet's density of m, times the normal densities that are m's Jacobian."""
        jacobian = -(cutpoints**2 + math.log(2 * math.pi)).sum(axis=-1) / 2
        return dirichlet_log_density(self.histogram(cutpoints, maths), self.a, maths) + jacobian

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return cutpoints_of(rng.dirichlet(self.a, count))
