"""The race itself, run with random numbers. It shares no mathematics with the likelihood."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tva_bayes.errors import unknown
from tva_bayes.race.displays import check_displays


def simulate_reports(
    *,
    rates: ArrayLike,
    distractor: ArrayLike = False,
    exposure: ArrayLike,
    m: ArrayLike,
    mu0: ArrayLike,
    sigma0: ArrayLike = 0.0,
    threshold: str = "gaussian",
    seed: int | np.random.Generator | None = None,
) -> NDArray[np.bool_]:
    """Which targets are reported, in one trial of each display. Arguments as in `report_logp`."""
    rng = np.random.default_rng(seed)
    delays = {"gaussian": rng.standard_normal, "exponential": rng.standard_exponential}
    if threshold not in delays:
        raise unknown("threshold distribution", threshold, delays)
    displays = check_displays(rates, distractor, False, m, exposure, mu0, sigma0)
    shape = displays.exposure.shape

    t0 = displays.mu0 + displays.sigma0 * delays[threshold](shape)
    capacity = (rng.random((*shape, 1)) >= displays.m.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
    with np.errstate(divide="ignore"):
        finish = 1000 * rng.standard_exponential(displays.rates.shape) / displays.rates
    place = finish.argsort(axis=-1).argsort(axis=-1)
    stored = (finish < (displays.exposure - t0)[..., None]) & (place < capacity[..., None])
    return np.asarray(stored & ~displays.distractor)
