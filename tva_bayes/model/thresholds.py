"""The families of distributions for t0, in terms of the race's location and spread."""

from typing import NamedTuple

from tva_bayes.model.parameters import Parameter, lognormal, normal

_T0 = Parameter("t0", normal(20, 30), scale=15)
_SIGMA0 = Parameter("sigma0", normal(5, 10), 0, scale=0.5, attainable=True)


class Threshold(NamedTuple):
    distribution: str
    """As `report_logp` names it."""
    location: Parameter | None
    spread: Parameter | None

    @property
    def parameters(self) -> list[Parameter]:
        return [parameter for parameter in (self.location, self.spread) if parameter]


THRESHOLDS = {
    "gaussian": Threshold("gaussian", _T0, _SIGMA0),
    "constant": Threshold("gaussian", _T0, None),
    "exponential": Threshold("exponential", None, Parameter("t0", lognormal(20, 1), 0)),
    "shifted_exponential": Threshold(
        "exponential", Parameter("shift", normal(10, 30), scale=15), _SIGMA0
    ),
}
