"""Draws of the `raw` parameters, on the first axis, and new people for each draw of a group's."""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_softmax

from tva_bayes.model import pooling
from tva_bayes.model.design import Design
from tva_bayes.model.maths import Array, Arrays
from tva_bayes.race.rows import Floats

_OWN = ("deviation", "m_subject")
_NUMBERS_AT_ONCE = 2_000_000
_SMALLEST_CONCENTRATION = 1e-30  # Its inverse must stay finite.


def count_draws(raw: Arrays) -> int:
    return len(next(iter(raw.values())))


def batches(raw: Arrays, size: int) -> Iterator[Arrays]:
    """The draws, a few at a time, when each makes about `size` numbers."""
    step = max(1, _NUMBERS_AT_ONCE // size)
    for start in range(0, count_draws(raw), step):
        yield {name: value[start : start + step] for name, value in raw.items()}


def only_subject(raw: Arrays, subject: int) -> Arrays:
    """The same draws, with this subject as the first and only one."""
    return {name: value[:, subject, None] if name in _OWN else value for name, value in raw.items()}


def deviation_factor(design: Design, raw: Arrays) -> Floats:
    """(draw, ·, ·): the Cholesky factor of the covariance of a subject's deviations."""
    spreads = [raw[name] for name in pooling.spread_names(design)]
    sd = pooling.column_sd(design, np.hstack([np.empty((count_draws(raw), 0)), *spreads]))
    effect = pooling.effect_of_column(design)
    factor = np.tile(np.eye(len(effect)), (len(sd), 1, 1))
    for number, block in enumerate(pooling.correlated_blocks(design), 1):
        columns = np.searchsorted(effect, block)
        factor[:, columns[:, None], columns] = np.linalg.cholesky(raw[f"correlation{number}"])
    return np.asarray(sd[:, :, None] * factor)


def concentration(raw: Arrays) -> Array:
    """The parameters of the Dirichlet that subjects' histograms come from."""
    return raw["kappa"][..., None] * raw["m"] + _SMALLEST_CONCENTRATION


def draw_log_dirichlet(a: Floats, rng: np.random.Generator) -> Floats:
    """In logs, since a gamma variate of tiny shape underflows."""
    log_gamma = np.log(rng.gamma(a + 1)) - rng.exponential(size=a.shape) / a
    return np.asarray(log_softmax(log_gamma, axis=-1))


def new_histograms(raw: Arrays, people: int, rng: np.random.Generator) -> Floats:
    return np.exp(draw_log_dirichlet(np.repeat(concentration(raw)[:, None], people, axis=1), rng))


def new_subjects(design: Design, raw: Arrays, people: int, rng: np.random.Generator) -> Arrays:
    """The draws, with fresh people as their `deviation` and `m_subject`."""
    factor = deviation_factor(design, raw)
    own = {"deviation": rng.standard_normal((len(factor), people, factor.shape[1])) @ factor.mT}
    return raw | own | ({"m_subject": new_histograms(raw, people, rng)} if "kappa" in raw else {})
