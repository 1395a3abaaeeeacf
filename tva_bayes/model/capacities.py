"""The families of distributions for K. To add one, add an entry to `CAPACITIES`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tva_bayes.model.maths import Array, Arrays, Maths
from tva_bayes.model.parameters import Parameter, lognormal, normal
from tva_bayes.model.priors import Prior, matching_capacity_prior
from tva_bayes.race.rows import Floats

HISTOGRAM_PRIOR = Prior("dirichlet", (2.0,))
_FAR = 1e4
# A person's least width, as a share of the typical one. Without a floor, someone whose K hardly
# varies pins their place ever more tightly as their width shrinks, and the sampler diverges.
_NARROWEST = 0.4


class Capacity(NamedTuple):
    parameters: Callable[[int, Prior], list[Parameter]]
    """From the largest K and the prior on a free histogram."""
    histogram: Callable[[Arrays, int, Maths], Array]
    """P(K = k) for k from 0 to the largest, on the last axis."""
    names: tuple[str, ...]
    """Its parameters. A formula for K acts on the first."""
    lowest: int = 0


def _free_parameters(max_k: int, prior: Prior) -> list[Parameter]:
    labels = tuple(str(k) for k in range(1, max_k + 1))
    # K is a tilt of the histogram, m_k·exp(k·K), which is 0 unless a formula moves it.
    return [
        Parameter("m", prior, labels=labels),
        Parameter("K", normal(0, 1), scale=1.5, variable="K_tilt", is_offset=True),
    ]


def _free(values: Arrays, max_k: int, maths: Maths) -> Array:
    m = values["m"]
    if "K" in values:
        m = m * maths.exp(values["K"] * (np.arange(max_k) - max_k / 2))
        m = m / m.sum(axis=-1, keepdims=True)
    return _from_zero(m, max_k)


def _from_zero(m: Array, max_k: int) -> Array:
    k = np.arange(max_k + 1)
    return m[..., np.maximum(k - 1, 0)] * np.sign(k).astype(float)


def _normal_between(low: Array, high: Array, maths: Maths) -> Array:
    # Mirrored into the lower tail, where small probabilities keep their digits.
    side = maths.where(low + high > 0, -1.0, 1.0)
    return side * (maths.normal_cdf(side * high) - maths.normal_cdf(side * low))


def between_cutpoints(cutpoints: Array, max_k: int, maths: Maths) -> Array:
    """The share of a standard normal in each of the `max_k` cells that the cutpoints make."""
    k = np.arange(max_k)
    low = cutpoints[..., np.maximum(k - 1, 0)] - _FAR * (k == 0)
    high = cutpoints[..., np.minimum(k, max_k - 2)] + _FAR * (k == max_k - 1)
    return _normal_between(low, high, maths)


def cutpoints_of(m: Floats) -> Floats:
    """The inverse of `between_cutpoints`."""
    below, above = m.cumsum(axis=-1)[..., :-1], m[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    smaller = ndtri(np.maximum(np.minimum(below, above), 1e-300))
    return np.where(below < above, smaller, -smaller)


def _ordinal_parameters(max_k: int, prior: Prior) -> list[Parameter]:
    histogram, _ = _free_parameters(max_k, prior)
    place = Parameter("K", normal(0, 1), scale=1.5, variable="K_place", is_offset=True)
    width = Parameter("K_width", normal(0, 1), scale=0.7, is_offset=True)
    return [histogram, place, width] if max_k > 2 else [histogram, place]


def _ordinal(values: Arrays, max_k: int, maths: Maths) -> Array:
    """P(K ≤ k) = Φ((c_k − u) / width), where u is `K`, and the width is 1 if `K_width` is 0."""
    cutpoints = values["cutpoints"]
    if "K" in values:
        cutpoints = cutpoints - values["K"]
    if "K_width" in values:
        cutpoints = cutpoints / (_NARROWEST + (1 - _NARROWEST) * maths.exp(values["K_width"]))
    return _from_zero(between_cutpoints(cutpoints, max_k, maths), max_k)


def _traditional_parameters(max_k: int, histogram: Prior) -> list[Parameter]:
    prior = matching_capacity_prior(histogram, max_k)
    return [Parameter("K", prior, 1, max_k, scale=1.0, attainable=True)]


def _traditional(values: Arrays, max_k: int, maths: Maths) -> Array:
    return maths.maximum(1 - abs(values["K"] - np.arange(max_k + 1.0)), 0.0)


def _urn(good: Array, bad: Array, step: int, draws: int, maths: Maths) -> Array:
    """The number of good balls drawn, when each draw adds `step` of its colour to the urn."""
    k, taken = np.arange(draws + 1), np.arange(draws)[:, None]
    ways = np.log([float(math.comb(draws, count)) for count in k])
    good, bad = (maths.log(balls + step * np.arange(float(draws))) for balls in (good, bad))
    return maths.softmax(
        ways + good @ (taken < k).astype(float) + bad @ (taken < draws - k).astype(float)
    )


def _binomial(values: Arrays, max_k: int, maths: Maths) -> Array:
    return _urn(values["pK"], 1 - values["pK"], 0, max_k, maths)


def _betabinomial(values: Arrays, max_k: int, maths: Maths) -> Array:
    return _urn(values["aK"], values["bK"], 1, max_k, maths)


def _hypergeometric_parameters(max_k: int, _: Prior) -> list[Parameter]:
    # With fewer balls of a colour than this, fractional counts give negative probabilities.
    return [Parameter(name, lognormal(max_k, 1.5), max_k - 1) for name in ("gK", "bK")]


def _hypergeometric(values: Arrays, max_k: int, maths: Maths) -> Array:
    return _urn(values["gK"], values["bK"], -1, max_k, maths)


def _probit(values: Arrays, max_k: int, maths: Maths) -> Array:
    cuts = np.array([-_FAR, *range(1, max_k + 1), _FAR])
    low, high = ((cut - values["mK"]) / values["sK"] for cut in (cuts[:-1], cuts[1:]))
    return _normal_between(low, high, maths)


CAPACITIES = {
    "free": Capacity(_free_parameters, _free, ("K", "m"), lowest=1),
    "traditional": Capacity(_traditional_parameters, _traditional, ("K",), lowest=1),
    "binomial": Capacity(
        lambda *_: [Parameter("pK", Prior("beta", (2, 2)), 0, 1)], _binomial, ("pK",)
    ),
    "betabinomial": Capacity(
        lambda *_: [Parameter(name, lognormal(5, 1.5), 0) for name in ("aK", "bK")],
        _betabinomial,
        ("aK", "bK"),
    ),
    "hypergeometric": Capacity(_hypergeometric_parameters, _hypergeometric, ("gK", "bK")),
    "probit": Capacity(
        lambda *_: [
            Parameter("mK", normal(3.5, 1.2), scale=1.0),
            Parameter("sK", lognormal(0.7, 0.6), 0, scale=0.5),
        ],
        _probit,
        ("mK", "sK"),
    ),
}

ORDINAL = Capacity(_ordinal_parameters, _ordinal, ("K", "m", "K_width"), lowest=1)
"""Free capacity in a group: people differ in where the typical histogram lies, and in its width."""
