"""The race itself, run with random numbers. It shares no mathematics with the likelihood."""

import math

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tva_bayes.race.compiling import array, entry_point, kernel
from tva_bayes.race.displays import ROWS_AT_ONCE, check_displays
from tva_bayes.race.rows import Floats
from tva_bayes.race.thresholds import EXPONENTIAL, family_code

type Flags = NDArray[np.bool_]


@kernel
def run_trial(
    rng: np.random.Generator,
    rates: Floats,
    distractor: Flags,
    exposure: float,
    m: Floats,
    mu0: float,
    sigma0: float,
    family: int,
    reported: NDArray[np.bool_ | np.int64],
) -> None:
    """Race one display, and fill `reported`."""
    delay = rng.standard_exponential() if family == EXPONENTIAL else rng.standard_normal()
    duration = exposure - (mu0 + sigma0 * delay)
    capacity, chance = 0, rng.random() * m.sum()
    while capacity < len(m) - 1 and chance >= m[capacity]:
        capacity, chance = capacity + 1, chance - m[capacity]
    finish = np.empty(len(rates))
    for item in range(len(rates)):
        wait = 1000 * rng.standard_exponential()
        finish[item] = wait / rates[item] if rates[item] > 0 else math.inf
    for item in range(len(rates)):
        ahead = 0
        for rival in finish:
            ahead += rival < finish[item]
        reported[item] = finish[item] < duration and ahead < capacity and not distractor[item]


_TABLE, _COLUMN = array(numba.float64, 2), array(numba.float64, 1)


@entry_point(
    numba.typeof(np.random.default_rng(0)),
    *(_TABLE, array(numba.boolean, 2), _COLUMN, _TABLE, _COLUMN, _COLUMN, numba.int64),
)
def _run_trials(
    rng: np.random.Generator,
    rates: Floats,
    distractor: Flags,
    exposure: Floats,
    m: Floats,
    mu0: Floats,
    sigma0: Floats,
    family: int,
) -> Flags:
    reported = np.empty(rates.shape, np.bool_)
    for i in range(len(rates)):
        run_trial(
            rng, rates[i], distractor[i], exposure[i], m[i], mu0[i], sigma0[i], family, reported[i]
        )
    return reported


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
) -> Flags:
    """Which targets are reported, in one trial of each display. Arguments as in `report_logp`."""
    rng, (family,) = np.random.default_rng(seed), family_code(threshold)
    displays = check_displays(rates, distractor, False, m, exposure, mu0, sigma0)
    parts = [np.empty((0, displays.rates.shape[-1]), bool)]
    for c in displays.chunks(ROWS_AT_ONCE):
        parts.append(
            _run_trials(rng, c.rates, c.distractor, c.exposure, c.m, c.mu0, c.sigma0, family)
        )
    return np.concatenate(parts).reshape(displays.rates.shape)
