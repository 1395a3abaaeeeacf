"""What a model needs to know about each of its parameters."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tva_bayes.model.maths import Array, Maths
from tva_bayes.model.priors import Prior


@dataclass(frozen=True)
class Parameter:
    """A number, or one number for each of `labels`.

    Formulas and populations act on the *link scale*: the value itself, its log above one bound,
    or its logit between two.
    """

    name: str
    prior: Prior
    lower: float = -math.inf
    upper: float = math.inf
    labels: tuple[str, ...] = ()
    scale: float = 0.7
    """The size of a large effect on the link scale, which sets the priors of effects."""
    attainable: bool = False
    """Whether a maximum-likelihood estimate can lie on a bound, as sigma0 = 0 does."""
    variable: str = ""
    """Its name in the PyMC model, where `name` is taken by a quantity that follows from it."""
    is_offset: bool = False
    """Whether it is nothing but effects and deviations, with no value of its own."""
    deviation_of: tuple[int, ...] = ()
    """Which of a subject's deviations each label has, if they do not have one each."""

    @property
    def key(self) -> str:
        return self.variable or self.name

    @property
    def size(self) -> int:
        return max(1, len(self.labels))

    @property
    def deviations(self) -> int:
        """How many a subject has, for each effect that differs between subjects."""
        return max(self.deviation_of) + 1 if self.deviation_of else self.size

    @property
    def is_histogram(self) -> bool:
        return self.prior.family == "dirichlet"

    @property
    def is_tilt(self) -> bool:
        """Whether it is the offset that formulas give one subject's histogram, or a fixed one."""
        return self.variable == "K_tilt"

    @property
    def link_name(self) -> str:
        return ("identity", "log", "logit")[math.isfinite(self.lower) + math.isfinite(self.upper)]

    def link(self, value: Array, maths: Maths) -> Array:
        if self.link_name == "identity":
            return value
        above = maths.log(value - self.lower) if math.isfinite(self.lower) else 0.0
        return above - maths.log(self.upper - value) if math.isfinite(self.upper) else above

    def unlink(self, eta: Array, maths: Maths) -> Array:
        if self.link_name == "logit":
            return self.lower + (self.upper - self.lower) * maths.sigmoid(eta)
        if math.isfinite(self.upper):
            return self.upper - maths.exp(-eta)
        return self.lower + maths.exp(eta) if math.isfinite(self.lower) else eta

    def prior_mass(self) -> float:
        """The share of the uncut prior that lies within the bounds."""
        return float(np.diff(self.prior.scipy.cdf([self.lower, self.upper]))[0])

    def prior_quantile(self, probability: Array) -> Array:
        below = self.prior.scipy.cdf(self.lower)
        return self.prior.scipy.ppf(below + probability * self.prior_mass())

    def log_prior(self, value: Array) -> NDArray[np.float64]:
        """The normalised log density of values whose last axis is the labels."""
        if self.is_histogram:
            from scipy.special import gammaln, xlogy

            a = self.prior.concentrations(self.size)
            return np.asarray(xlogy(a - 1, value).sum(-1) + gammaln(a.sum()) - gammaln(a).sum())
        inside = (value >= self.lower) & (value <= self.upper)
        density = self.prior.scipy.logpdf(value) - math.log(self.prior_mass())
        return np.asarray(np.where(inside, density, -np.inf).sum(axis=-1))

    def draw_prior(self, rng: np.random.Generator, count: int) -> NDArray[np.float64]:
        """Draws of shape (count, size)."""
        if self.is_histogram:
            return rng.dirichlet(self.prior.concentrations(self.size), count)
        return np.asarray(self.prior_quantile(rng.random((count, self.size))))


def normal(mean: float, sd: float) -> Prior:
    return Prior("normal", (mean, sd))


def lognormal(median: float, sd: float) -> Prior:
    return Prior("lognormal", (median, sd))
