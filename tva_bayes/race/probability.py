"""Report, encoding and score probabilities, NumPy in and out.

Items lie on the last axis and leading axes broadcast. A rate (Hz) of 0 is an empty location, and
m[k] = P(K = k) from k = 0. The threshold (ms) is Gaussian with mean `mu0` and standard deviation
`sigma0`, so `sigma0 = 0` makes it constant. With `threshold="exponential"` it is `mu0` plus an
exponential delay whose mean is `sigma0`.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tva_bayes.race.displays import ROWS_AT_ONCE, Displays, check_displays
from tva_bayes.race.likelihood import log_likelihood
from tva_bayes.race.rows import Floats, Integers, batch_rows, roles_of
from tva_bayes.race.scores import encoding_probabilities, score_probabilities
from tva_bayes.race.thresholds import family_code


def _logp(family: Integers, displays: Displays, roles: NDArray[np.int8]) -> Floats:
    """The log-probability of each row of `roles`, which has a flat display of its own."""
    count, capacities = displays.m.shape
    index = np.column_stack([np.arange(count)] * 3)
    rows = batch_rows(roles, index, displays.exposure, np.array([count, count, count, capacities]))
    tables = displays.rates, displays.m, displays.mu0, displays.sigma0, np.empty(0)
    logp: Floats = log_likelihood(family, *tables, *rows)[0]
    return np.minimum(logp, 0)  # Rounding can pass 0.


def report_logp(
    *,
    rates: ArrayLike,
    distractor: ArrayLike = False,
    reported: ArrayLike,
    exposure: ArrayLike,
    m: ArrayLike,
    mu0: ArrayLike,
    sigma0: ArrayLike = 0.0,
    threshold: str = "gaussian",
) -> Floats:
    """The log-probability that exactly the `reported` targets are stored (Appendices D and E).

    Any distractors may be stored too. An impossible report gives −∞.
    """
    family = family_code(threshold)
    displays = check_displays(rates, distractor, reported, m, exposure, mu0, sigma0)
    parts = [np.empty(0)]
    for chunk in displays.chunks(ROWS_AT_ONCE):
        shown = chunk.rates > 0
        roles = roles_of(shown, chunk.distractor, chunk.reported & shown)
        logp = _logp(family, chunk, roles)
        parts.append(np.where((chunk.reported & ~shown).any(axis=1), -np.inf, logp))
    return np.concatenate(parts).reshape(displays.exposure.shape)[()]


def encoding_probability(
    *,
    rates: ArrayLike,
    exposure: ArrayLike,
    m: ArrayLike,
    mu0: ArrayLike,
    sigma0: ArrayLike = 0.0,
    threshold: str = "gaussian",
) -> Floats:
    """p_E, the probability that each item is stored (eqs. 3, 4, 8, 11 and 12)."""
    (family,) = family_code(threshold)
    displays = check_displays(rates, False, False, m, exposure, mu0, sigma0)
    parts = [np.empty((0, displays.rates.shape[-1]))]
    for chunk in displays.chunks(ROWS_AT_ONCE):
        lead = chunk.exposure - chunk.mu0
        parts.append(encoding_probabilities(family, chunk.rates, chunk.m, lead, chunk.sigma0))
    return np.concatenate(parts).reshape(displays.rates.shape)


def score_distribution(
    *,
    rates: ArrayLike,
    distractor: ArrayLike = False,
    exposure: ArrayLike,
    m: ArrayLike,
    mu0: ArrayLike,
    sigma0: ArrayLike = 0.0,
    threshold: str = "gaussian",
) -> Floats:
    """The probability of reporting 0, 1, …, n targets, on the last axis, for n locations."""
    (family,) = family_code(threshold)
    displays = check_displays(rates, distractor, False, m, exposure, mu0, sigma0)
    scores = displays.rates.shape[-1] + 1
    parts = [np.empty((0, scores))]
    for chunk in displays.chunks(ROWS_AT_ONCE):
        lead = chunk.exposure - chunk.mu0
        parts.append(
            score_probabilities(family, chunk.rates, chunk.distractor, chunk.m, lead, chunk.sigma0)
        )
    return np.concatenate(parts).reshape((*displays.exposure.shape, scores))
