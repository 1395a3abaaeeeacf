"""Prior distributions, written as people would say them: `normal(20, 30)`."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tva_bayes.common.errors import InputError, unknown
from tva_bayes.families.maths import Array, Maths


class _Family(NamedTuple):
    """Each function ends with the arguments. scipy.stats would take a second to import."""

    arguments: tuple[str, ...]
    positive: tuple[bool, ...]
    pymc: Callable[..., tuple[str, dict[str, float]]]
    log_density: Callable[..., Array]
    """From a value within the support, and `Maths`."""
    cdf: Callable[..., Array]
    quantile: Callable[..., Array]


def _normal_log_density(x: Array, _: Maths, mean: float, sd: float) -> Array:
    return -(((x - mean) / sd) ** 2) / 2 - math.log(sd * math.sqrt(2 * math.pi))


def _gamma_log_density(x: Array, maths: Maths, mean: float, sd: float) -> Array:
    shape, rate = (mean / sd) ** 2, mean / sd**2
    return (shape - 1) * maths.log(x) - rate * x + (shape * math.log(rate) - math.lgamma(shape))


def _beta_log_density(x: Array, maths: Maths, a: float, b: float) -> Array:
    return (a - 1) * maths.log(x) + (b - 1) * maths.log1p(-x) - float(special.betaln(a, b))


_FAMILIES = {
    "normal": _Family(
        ("mean", "sd"),
        (False, True),
        lambda mean, sd: ("Normal", {"mu": mean, "sigma": sd}),
        _normal_log_density,
        lambda x, mean, sd: special.ndtr((x - mean) / sd),
        lambda p, mean, sd: mean + sd * special.ndtri(p),
    ),
    "lognormal": _Family(
        ("median", "sd of the log"),
        (True, True),
        lambda median, sd: ("LogNormal", {"mu": math.log(median), "sigma": sd}),
        lambda x, m, median, sd: _normal_log_density(m.log(x), m, math.log(median), sd) - m.log(x),
        lambda x, median, sd: special.ndtr(np.log(x / median) / sd),
        lambda p, median, sd: median * np.exp(sd * special.ndtri(p)),
    ),
    "gamma": _Family(
        ("mean", "sd"),
        (True, True),
        lambda mean, sd: ("Gamma", {"mu": mean, "sigma": sd}),
        _gamma_log_density,
        lambda x, mean, sd: special.gammainc((mean / sd) ** 2, x * mean / sd**2),
        lambda p, mean, sd: special.gammaincinv((mean / sd) ** 2, p) * sd**2 / mean,
    ),
    "beta": _Family(
        ("a", "b"),
        (True, True),
        lambda a, b: ("Beta", {"alpha": a, "beta": b}),
        _beta_log_density,
        lambda x, a, b: special.betainc(a, b, x),
        lambda p, a, b: special.betaincinv(a, b, p),
    ),
    "uniform": _Family(
        ("lower", "upper"),
        (False, False),
        lambda lower, upper: ("Uniform", {"lower": lower, "upper": upper}),
        lambda x, _, lower, upper: 0 * x - math.log(upper - lower),
        lambda x, lower, upper: (x - lower) / (upper - lower),
        lambda p, lower, upper: lower + p * (upper - lower),
    ),
}

# The share of the Dirichlet prior's total for K = 1, 2, ...: even over the capacities that
# people commonly have, and halved for each item beyond.
_USUAL_CAPACITY = 4
_FALL_OFF = 0.5
_SMALLEST_SHARE = 0.01


@dataclass(frozen=True)
class Prior:
    """A distribution by name. It is cut, and renormalised, to its parameter's bounds.

    `dirichlet` takes the total concentration, or one concentration for each K from 1.
    """

    family: str
    arguments: tuple[float, ...]

    def __post_init__(self) -> None:
        if self.family == "dirichlet":
            if not self.arguments or not all(0 < a < math.inf for a in self.arguments):
                raise InputError(f"The concentrations in {self} must be above 0.")
            return
        if self.family not in _FAMILIES:
            raise unknown("prior distribution", self.family, [*_FAMILIES, "dirichlet"])
        family = _FAMILIES[self.family]
        if len(self.arguments) != len(family.arguments):
            raise InputError(f"{self} should be {self.family}({', '.join(family.arguments)}).")
        for name, positive, value in zip(*family[:2], self.arguments, strict=True):
            if not math.isfinite(value) or (positive and value <= 0):
                wanted = "finite and above 0" if positive else "finite"
                raise InputError(f"In {self}, the {name} must be {wanted}.")
        if self.support[0] >= self.support[1]:
            raise InputError(f"In {self}, the lower end must come first.")

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text)
        try:
            arguments = tuple(float(part) for part in match[2].split(",")) if match else ()
        except ValueError:
            match = None
        if match is None:
            raise InputError(f"The prior {text!r} should look like 'normal(20, 30)'.")
        return cls(match[1].lower(), arguments)

    def __str__(self) -> str:
        numbers = (repr(float(value)).removesuffix(".0") for value in self.arguments)
        return f"{self.family}({', '.join(numbers)})"

    @property
    def support(self) -> tuple[float, float]:
        if self.family == "uniform":
            return self.arguments[0], self.arguments[1]
        return {"normal": (-math.inf, math.inf), "beta": (0, 1)}.get(self.family, (0, math.inf))

    def cdf(self, value: float) -> float:
        """This and the next two are of the uncut distribution."""
        with np.errstate(divide="ignore"):
            return float(_FAMILIES[self.family].cdf(np.clip(value, *self.support), *self.arguments))

    def quantile(self, probability: Array) -> Array:
        return _FAMILIES[self.family].quantile(probability, *self.arguments)

    def log_density(self, value: Array, maths: Maths) -> Array:
        return _FAMILIES[self.family].log_density(value, maths, *self.arguments)

    def pymc(self) -> tuple[str, dict[str, float]]:
        """The name and arguments of the uncut distribution in PyMC."""
        return _FAMILIES[self.family].pymc(*self.arguments)

    def concentrations(self, max_k: int) -> NDArray[np.float64]:
        """A Dirichlet's concentration for each K from 1 to `max_k`."""
        if len(self.arguments) == 1:
            beyond = np.maximum(np.arange(1, max_k + 1) - _USUAL_CAPACITY, 0)
            share = np.maximum(_FALL_OFF**beyond, _SMALLEST_SHARE)
            return np.asarray(self.arguments[0] * share / share.sum())
        if len(self.arguments) != max_k:
            raise InputError(
                f"The prior {self} has {len(self.arguments)} concentrations, but K runs from 1 to "
                f"{max_k}. Give one for each K, or only their total."
            )
        return np.array(self.arguments)


def normal(mean: float, sd: float) -> Prior:
    return Prior("normal", (mean, sd))


def lognormal(median: float, sd: float) -> Prior:
    return Prior("lognormal", (median, sd))


def dirichlet_log_density(m: Array, concentrations: NDArray[np.float64], maths: Maths) -> Array:
    """Of the histograms on the last axis."""
    constant = math.lgamma(concentrations.sum()) - sum(map(math.lgamma, concentrations))
    return constant + ((concentrations - 1) * maths.log(m)).sum(axis=-1)


@functools.cache
def matching_capacity_prior(histogram: Prior, max_k: int) -> Prior:
    """The normal prior that, cut to [1, max_k], has the mean and sd of a Dirichlet's E[K]."""
    from scipy.optimize import least_squares

    concentration, k = histogram.concentrations(max_k), np.arange(1, max_k + 1)
    mean = np.average(k, weights=concentration)
    sd = np.sqrt(np.average((k - mean) ** 2, weights=concentration) / (concentration.sum() + 1))
    grid = 1 + (max_k - 1) * (np.arange(2000) + 0.5) / 2000

    def mismatch(guess: NDArray[np.float64]) -> list[float]:
        density = np.exp(-0.5 * ((grid - guess[0]) / guess[1]) ** 2)
        centre = np.average(grid, weights=density)
        return [centre - mean, np.sqrt(np.average((grid - centre) ** 2, weights=density)) - sd]

    found = least_squares(mismatch, [mean, sd], bounds=([-max_k, sd / 2], [2 * max_k, 4 * max_k]))
    return Prior("normal", (round(float(found.x[0]), 3), round(float(found.x[1]), 3)))
