"""All that is known of a parameter, or of a quantity that follows from parameters."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.families.maths import NUMPY, Array, Maths
from tva_bayes.families.priors import Prior, dirichlet_log_density


@dataclass(frozen=True)
class Description:
    """What tables and reports need to know of a number."""

    name: str
    meaning: str = field(default="", kw_only=True)
    unit: str = field(default="", kw_only=True)
    kind: str = field(default="", kw_only=True)
    """One of "signed", "positive" or "share". Intervals keep within what that allows."""
    most_plausible: float = field(default=math.inf, kw_only=True)
    """Nobody has a larger size. An estimate beyond it is on its way to infinity."""
    is_main: bool = field(default=False, kw_only=True)
    """Whether a paper would report it."""
    is_marked: bool = field(default=False, kw_only=True)
    """Whether an estimate that says little is marked as such."""
    needs_rising_scores: bool = field(default=False, kw_only=True)
    """Whether scores at their ceiling leave it unmeasured."""
    label_kind: str = field(default="", kw_only=True)
    """If it can have several values: "numbers" as in m3, or "any" as in w3 and w_left."""


@dataclass(frozen=True)
class Parameter(Description):
    """A number that is estimated, or one for each of `labels`.

    Formulas and populations act on the *link scale*: the value itself, its log above one bound,
    or its logit between two.

    Parameters
    ----------
    prior
        Such as ``"normal(0, 1)"``. It is cut to the range from `lower` to `upper`.
    typical
        An unremarkable value, from which fits start. By default the prior's median.
    population
        The mean and SD between the people that `draw_population` makes. The first
        parameter of a capacity family needs none, since it is set to match people's K.
    effect_size
        The size of a large effect on the link scale, which sets the priors of effects.
    magnitude
        The size of a large change in its own units, for the search for a maximum.
    attainable
        Whether a maximum-likelihood estimate can lie on a bound, as sigma0 = 0 does.
    """

    prior: Prior
    lower: float = -math.inf
    upper: float = math.inf
    typical: float | None = None
    population: tuple[float, float] | None = None
    effect_size: float = 0.7
    magnitude: float = 1.0
    attainable: bool = False
    is_upper_remote: bool = False
    """Whether the upper bound is one that it seldom comes near."""
    linear_beyond: float = 0.0
    """If given, NUTS moves it on its own scale once it is this far above its lower bound."""
    labels: tuple[str, ...] = ()
    variable: str = ""
    """Its name in the posterior, where `name` is taken by a quantity that follows from it."""
    offset_scale: str = ""
    """For one that is nothing but effects and deviations, with no value of its own: their scale."""
    deviation_of: tuple[int, ...] = ()
    """Which of a subject's deviations each label has, if they do not have one each."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", prior := Prior.parse(str(self.prior)))
        if not self.is_histogram:
            object.__setattr__(self, "lower", max(self.lower, prior.support[0]))
            object.__setattr__(self, "upper", min(self.upper, prior.support[1]))
        if not self.kind:
            kinds = {(0.0, 1.0): "share", (max(self.lower, 0), math.inf): "positive"}
            object.__setattr__(self, "kind", kinds.get((self.lower, self.upper), "signed"))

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
    def is_offset(self) -> bool:
        return bool(self.offset_scale)

    @property
    def is_tilt(self) -> bool:
        """Whether it is the offset that formulas give one subject's histogram, or a fixed one."""
        return self.offset_scale == "tilt"

    @property
    def link_name(self) -> str:
        if math.isfinite(self.lower) and math.isfinite(self.upper):
            return "logit"
        return "log" if math.isfinite(self.lower) or math.isfinite(self.upper) else "identity"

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

    def moved(self, value: Array, offset: Array, maths: Maths) -> Array:
        """With an offset added on the link scale. A value may lie on a bound."""
        if self.link_name == "logit":
            above = (value - self.lower) * maths.sigmoid(offset)
            below = (self.upper - value) * maths.sigmoid(-offset)
            return self.lower + (self.upper - self.lower) * above / (above + below)
        if math.isfinite(self.upper):
            return self.upper - (self.upper - value) * maths.exp(-offset)
        if math.isfinite(self.lower):
            return self.lower + (value - self.lower) * maths.exp(offset)
        return value + offset

    @property
    def start(self) -> Floats:
        """The `typical` value, or else one well inside the bounds."""
        if self.is_histogram:
            return np.full(self.size, 1 / self.size)
        value = float(self.prior_quantile(0.5)) if self.typical is None else self.typical
        width = min(self.upper - self.lower, 0.6 * max(self.magnitude, 10))
        if value >= self.upper:
            value = self.upper - 0.45 * width
        elif value <= self.lower:
            value = self.lower + 0.55 * width
        return np.full(self.size, value)

    def admits(self, value: Floats) -> bool:
        on_bound = np.isin(value, (self.lower, self.upper)) & np.isfinite(value) & self.attainable
        return bool((((value > self.lower) & (value < self.upper)) | on_bound).all())

    @functools.cached_property
    def prior_mass(self) -> float:
        """The share of the uncut prior that lies within the bounds."""
        return self.prior.cdf(self.upper) - self.prior.cdf(self.lower)

    def prior_quantile(self, probability: Array) -> Array:
        return self.prior.quantile(self.prior.cdf(self.lower) + probability * self.prior_mass)

    def log_density(self, value: Array, maths: Maths) -> Array:
        """The normalised prior's, of values within the bounds whose last axis is the labels."""
        if self.is_histogram:
            return dirichlet_log_density(value, self.prior.concentrations(self.size), maths)
        return (self.prior.log_density(value, maths) - math.log(self.prior_mass)).sum(axis=-1)

    def log_prior(self, value: Floats) -> Floats:
        """As `log_density`, for any values."""
        inside = ((value >= self.lower) & (value <= self.upper)).all(axis=-1)
        with np.errstate(all="ignore"):
            return np.where(inside, self.log_density(value, NUMPY), -np.inf)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """From the prior, as (count, size)."""
        if self.is_histogram:
            return rng.dirichlet(self.prior.concentrations(self.size), count)
        return np.asarray(self.prior_quantile(rng.random((count, self.size))))

    def customised(self, prior: str | None, bounds: tuple[float, ...] | None) -> Self:
        """With a user's prior and bounds."""
        if self.is_histogram:
            self.prior.concentrations(self.size)  # Refuses a prior of another length.
        if self.is_histogram or not (prior or bounds):
            return self
        lower, upper = bounds or (-math.inf, math.inf)
        custom = replace(
            self,
            prior=Prior.parse(prior) if prior else self.prior,
            lower=max(self.lower, lower),
            upper=min(self.upper, upper),
        )
        if custom.lower >= custom.upper or custom.prior_mass < 1e-6:
            raise InputError(
                f"{self.name} has nowhere to lie: its range is {self.lower:g} to {self.upper:g}, "
                f"its bounds are {lower:g} to {upper:g} and its prior is {custom.prior}."
            )
        return replace(
            custom,
            effect_size=self.effect_size if custom.link_name == self.link_name else 1.0,
            attainable=self.attainable or custom.lower > self.lower or custom.upper < self.upper,
        )
