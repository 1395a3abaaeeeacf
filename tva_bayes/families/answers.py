"""The parameters of change detection and temporal-order judgement."""

from tva_bayes.families.parameter import Description, Parameter
from tva_bayes.families.priors import Prior, lognormal, normal

BIAS = Parameter(
    "bias",
    Prior("beta", (2, 2)),
    meaning="the chance of answering “change” without knowing",
    typical=0.5,
    population=(0.45, 0.1),
    effect_size=1.5,
    attainable=True,
    is_main=True,
)
PROBE_WEIGHT = Parameter(
    "w_probe",
    Prior("beta", (3, 3)),
    meaning="the probe's share of attention: 0.5 is as much as the reference has",
    typical=0.5,
    population=(0.5, 0.05),
    effect_size=0.5,
    is_main=True,
    is_marked=True,
)
PROBE_RATE, REFERENCE_RATE = (
    Description(
        f"v_{item}",
        meaning=f"the rate at which the {item} is processed",
        unit="Hz",
        kind="positive",
        most_plausible=3000,
        is_main=True,
    )
    for item in ("probe", "reference")
)
THRESHOLD_DIFFERENCE = Parameter(
    "tau",
    normal(0, 20),
    meaning="the probe's threshold less the reference's: below 0, the probe has a head start",
    unit="ms",
    typical=0,
    population=(0, 5),
    most_plausible=1000,
    effect_size=15,
    magnitude=20,
    is_main=True,
)
WINDOW = Parameter(
    "window",
    lognormal(20, 1),
    meaning="how far apart two arrivals must be for their order to be told",
    unit="ms",
    typical=20,
    population=(25, 10),
    most_plausible=1000,
    magnitude=20,
    attainable=True,
    is_main=True,
)
