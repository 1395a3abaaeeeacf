"""The families of distributions for t0, in terms of the race's location and spread."""

from dataclasses import replace
from typing import NamedTuple

from tva_bayes.families.parameter import Parameter
from tva_bayes.families.priors import lognormal, normal

T0 = Parameter(
    "t0",
    normal(20, 30),
    meaning="the threshold: the longest exposure at which nothing is seen, on average",
    unit="ms",
    typical=10,
    population=(16, 8),
    most_plausible=1000,
    effect_size=15,
    magnitude=20,
    is_main=True,
    is_marked=True,
    needs_rising_scores=True,
)
SHIFT = Parameter(
    "shift",
    normal(10, 30),
    meaning="the lowest that the threshold can be",
    unit="ms",
    typical=5,
    most_plausible=1000,
    effect_size=15,
    magnitude=20,
)
SIGMA0 = Parameter(
    "sigma0",
    normal(5, 10),
    0,
    meaning="how much the threshold varies between trials (its SD)",
    unit="ms",
    typical=8,
    population=(8, 0),
    most_plausible=500,
    effect_size=0.5,
    magnitude=10,
    attainable=True,
    is_main=True,
)
_DELAY = replace(T0, prior=lognormal(20, 1), effect_size=0.7)


class Threshold(NamedTuple):
    distribution: str
    """As `report_logp` names it."""
    location: Parameter | None
    spread: Parameter | None
    summary: str
    """It completes the sentence "The threshold t0 ..."."""

    @property
    def parameters(self) -> list[Parameter]:
        return [parameter for parameter in (self.location, self.spread) if parameter]


THRESHOLDS = {
    "gaussian": Threshold("gaussian", T0, SIGMA0, "varies normally from trial to trial"),
    "constant": Threshold("gaussian", T0, None, "is the same on every trial"),
    "exponential": Threshold("exponential", None, _DELAY, "varies exponentially between trials"),
    "shifted_exponential": Threshold(
        "exponential", SHIFT, SIGMA0, "varies exponentially, above a shift, from trial to trial"
    ),
}
