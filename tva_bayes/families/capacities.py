"""The families of distributions for K. To add one, add an entry to `CAPACITIES`."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from tva_bayes.common.arrays import Floats
from tva_bayes.families.maths import Array, Arrays, Maths
from tva_bayes.families.parameter import Description, Parameter
from tva_bayes.families.priors import Prior, lognormal, matching_capacity_prior, normal

HISTOGRAM_PRIOR = Prior("dirichlet", (2.0,))
_FAR = 1e4
# A person's least width, as a share of the typical one. Without a floor, someone whose K hardly
# varies pins their place ever more tightly as their width shrinks, and the sampler diverges.
_NARROWEST = 0.4

CAPACITY = Parameter(
    "K",
    normal(0, 1),  # Each family that has a K of its own gives it a prior and a range.
    meaning="the capacity of visual short-term memory, averaged over trials",
    unit="items",
    typical=3.3,
    is_main=True,
    is_marked=True,
)
ATTENTIVE = Description(
    "K_attentive",
    meaning="the mean capacity on trials without a lapse",
    unit="items",
    kind="signed",
)
HISTOGRAM = Parameter(
    "m",
    HISTOGRAM_PRIOR,
    meaning="the share of trials with each capacity",
    kind="share",
    label_kind="numbers",
)
# A slow person's empty reports look like lapses, so the prior leans toward none.
LAPSE = Parameter(
    "lapse",
    Prior("beta", (0.5, 12)),
    meaning="the share of trials on which attention lapses, so that nothing is stored",
    typical=0.05,
    population=(0.05, 0),
    effect_size=1.5,
    attainable=True,
    is_main=True,
)
TYPICAL_LAPSE = replace(LAPSE, prior=Prior("beta", (1, 15)))
"""That of a group's typical person."""


@dataclass(frozen=True)
class Capacity:
    """A family of distributions for K.

    Parameters
    ----------
    parameters
        A list of `Parameter`, or a function that makes it from the largest K and the prior on a
        free histogram. A formula for K acts on the first that is not a histogram.
    histogram
        A function of the parameters' values by name, the largest K and a `Maths`. It gives
        P(K = k) for k from 0 to the largest, on the last axis. Each value has a last axis of 1.
    summary
        It completes the sentence "The capacity K ...".
    lowest
        The least K that it gives. Families that start from 1 get lapses by default.
    matching
        A function of people's mean K, their SD between trials and the largest K, which gives
        parameters for `draw_population`. By default the first parameter is set to match the mean.
    """

    parameters: Sequence[Parameter] | Callable[[int, Prior], Sequence[Parameter]]
    histogram: Callable[[Arrays, int, Maths], Array]
    summary: str = "varies from trial to trial"
    lowest: int = 0
    matching: Callable[[Floats, float, int], Arrays] | None = None
    fingerprint: str = field(default="", repr=False)
    """`register_capacity` sets it, so that a changed family is compiled and fitted anew."""

    def parameters_for(self, max_k: int = 6, prior: Prior = HISTOGRAM_PRIOR) -> list[Parameter]:
        return list(self.parameters(max_k, prior) if callable(self.parameters) else self.parameters)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """Of its parameters, beginning with the one that a formula for K acts on."""
        return tuple(p.name for p in sorted(self.parameters_for(), key=lambda p: p.is_histogram))


def _free_parameters(max_k: int, prior: Prior) -> list[Parameter]:
    labels = tuple(str(k) for k in range(1, max_k + 1))
    # K is a tilt of the histogram, m_k·exp(k·K), which is 0 unless a formula moves it.
    tilt = replace(CAPACITY, effect_size=1.5, variable="K_tilt", offset_scale="tilt")
    return [replace(HISTOGRAM, prior=prior, labels=labels), tilt]


def _bell_shaped(mean: Floats, sd: float, max_k: int) -> Arrays:
    """Histograms on 1..max_k with exactly these means."""
    k = np.arange(1, max_k + 1)
    if sd < 0.1:
        return {"K": mean, "m": np.maximum(1 - abs(mean[:, None] - k), 0)}
    centre, step = mean[:, None].copy(), 64.0 * max(1, sd**2)
    while (step := step / 2) > 1e-12:
        m = special.softmax(-0.5 * ((k - centre) / sd) ** 2, axis=1)
        centre += step * np.sign(mean - m @ k)[:, None]
    return {"K": mean, "m": m}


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
    low = cutpoints[..., np.maximum(k - 1, 0)] - np.where(k == 0, _FAR, 0)
    high = cutpoints[..., np.minimum(k, max_k - 2)] + np.where(k == max_k - 1, _FAR, 0)
    return _normal_between(low, high, maths)


def cutpoints_of(m: Floats) -> Floats:
    """The inverse of `between_cutpoints`."""
    below, above = m.cumsum(axis=-1)[..., :-1], m[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    smaller = special.ndtri(np.maximum(np.minimum(below, above), 1e-300))
    return np.where(below < above, smaller, -smaller)


def _ordinal_parameters(max_k: int, prior: Prior) -> list[Parameter]:
    histogram, tilt = _free_parameters(max_k, prior)
    place = replace(tilt, variable="K_place", offset_scale="probit")
    width = Parameter("K_width", normal(0, 1), offset_scale="log")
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
    return [replace(CAPACITY, prior=prior, lower=1, upper=max_k, effect_size=1.0, attainable=True)]


def _traditional(values: Arrays, max_k: int, maths: Maths) -> Array:
    return maths.maximum(1 - abs(values["K"] - np.arange(max_k + 1.0)), 0.0)


def _urn(good: Array, bad: Array, step: int, draws: int, maths: Maths) -> Array:
    """The number of good balls drawn, when each draw adds `step` of its colour to the urn."""
    k, taken = np.arange(draws + 1), np.arange(draws)
    ways = np.log([float(math.comb(draws, count)) for count in k])
    good, bad = (maths.log(balls + step * np.arange(float(draws))) for balls in (good, bad))
    is_good, is_bad = ((taken < count[:, None]).astype(float) for count in (k, draws - k))
    return maths.softmax(ways + maths.matvec(is_good, good) + maths.matvec(is_bad, bad))


def _balls(name: str, median: float, fewest: float = 0) -> Parameter:
    about = "a shape of K's histogram"
    return Parameter(name, lognormal(median, 1.5), fewest, meaning=about, most_plausible=1000)


def _share(mean: Floats, max_k: int) -> Floats:
    return np.minimum(mean / max_k, 0.99)


def _binomial(values: Arrays, max_k: int, maths: Maths) -> Array:
    return _urn(values["pK"], 1 - values["pK"], 0, max_k, maths)


def _betabinomial(values: Arrays, max_k: int, maths: Maths) -> Array:
    return _urn(values["aK"], values["bK"], 1, max_k, maths)


def _hypergeometric_parameters(max_k: int, _: Prior) -> list[Parameter]:
    # With fewer balls of a colour than this, fractional counts give negative probabilities.
    return [_balls(name, max_k, max_k - 1) for name in ("gK", "bK")]


def _hypergeometric_urn(mean: Floats, _sd: float, max_k: int) -> Arrays:
    share = _share(mean, max_k)
    balls = max_k / np.minimum(share, 1 - share)
    return {"gK": balls * share, "bK": balls * (1 - share)}


def _hypergeometric(values: Arrays, max_k: int, maths: Maths) -> Array:
    return _urn(values["gK"], values["bK"], -1, max_k, maths)


def _probit(values: Arrays, max_k: int, maths: Maths) -> Array:
    cuts = np.array([-_FAR, *range(1, max_k + 1), _FAR])
    low, high = ((cut - values["mK"]) / values["sK"] for cut in (cuts[:-1], cuts[1:]))
    return _normal_between(low, high, maths)


_SLOT = Parameter(
    "pK", Prior("beta", (2, 2)), meaning="the chance that each slot of memory is available"
)
_NORMAL_MEAN = Parameter(
    "mK",
    normal(3.5, 1.2),
    meaning="the mean of the normal variable behind K",
    unit="items",
    most_plausible=100,
    effect_size=1.0,
)
_NORMAL_SD = Parameter(
    "sK",
    lognormal(0.7, 0.6),
    meaning="the SD of the normal variable behind K",
    unit="items",
    most_plausible=100,
    effect_size=0.5,
)

CAPACITIES = {
    "free": Capacity(
        _free_parameters,
        _free,
        "varies from trial to trial, with a free histogram",
        lowest=1,
        matching=_bell_shaped,
    ),
    "traditional": Capacity(
        _traditional_parameters,
        _traditional,
        "is a mixture of two neighbouring whole numbers, as in traditional TVA",
        lowest=1,
        matching=lambda mean, *_: {"K": mean},
    ),
    "binomial": Capacity(
        [_SLOT],
        _binomial,
        "follows a binomial distribution",
        matching=lambda mean, _, max_k: {"pK": _share(mean, max_k)},
    ),
    "betabinomial": Capacity(
        [_balls("aK", 5), _balls("bK", 5)],
        _betabinomial,
        "follows a betabinomial distribution",
        matching=lambda mean, _, n: {"aK": 20 * _share(mean, n), "bK": 20 * (1 - _share(mean, n))},
    ),
    "hypergeometric": Capacity(
        _hypergeometric_parameters,
        _hypergeometric,
        "follows a hypergeometric distribution",
        matching=_hypergeometric_urn,
    ),
    "probit": Capacity(
        [_NORMAL_MEAN, _NORMAL_SD],
        _probit,
        "follows a probit distribution",
        matching=lambda mean, sd, _: {"mK": mean + 0.5, "sK": np.full(len(mean), max(sd, 0.1))},
    ),
}

ORDINAL = replace(CAPACITIES["free"], parameters=_ordinal_parameters, histogram=_ordinal)
"""Free capacity in a group: people differ in where the typical histogram lies, and in its width."""
