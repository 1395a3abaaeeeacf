"""Draws of the `raw` parameters, on the first axis, and new people for each draw of a group's."""

from collections.abc import Iterator

import numpy as np

from tva_bayes.model import pooling
from tva_bayes.model.capacities import cutpoints_of
from tva_bayes.model.design import Design
from tva_bayes.model.maths import Arrays
from tva_bayes.model.variables import effect_prior
from tva_bayes.race.rows import Floats

_NUMBERS_AT_ONCE = 2_000_000


def count_draws(raw: Arrays) -> int:
    return len(next(iter(raw.values())))


def batches(raw: Arrays, size: int) -> Iterator[Arrays]:
    """The draws, a few at a time, when each makes about `size` numbers."""
    step = max(1, _NUMBERS_AT_ONCE // size)
    for start in range(0, count_draws(raw), step):
        yield {name: value[start : start + step] for name, value in raw.items()}


def only_subject(raw: Arrays, subject: int) -> Arrays:
    """The same draws, with this subject as the first and only one."""
    return raw | {"deviation": raw["deviation"][:, subject, None]} if "deviation" in raw else raw


def prior_raw(design: Design, count: int, rng: np.random.Generator) -> Arrays:
    """Draws of the parameters and their fixed effects from their priors."""
    raw = {}
    for name, parameter in design.parameters.items():
        predictor = design.predictors[name]
        if not parameter.is_offset:
            raw[name] = parameter.draw_prior(rng, count)
        if predictor.names:
            mean, sd = effect_prior(design, name).arguments
            means = mean * predictor.unit_effects[:, None]
            steps = rng.normal(means, sd, (count, len(predictor.names), parameter.size))
            raw[f"{name}_effect"] = steps / predictor.step[:, None]
    if design.group and "m" in raw:
        raw["cutpoints"] = cutpoints_of(raw["m"])
    return raw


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


def new_subjects(design: Design, raw: Arrays, people: int, rng: np.random.Generator) -> Arrays:
    """The draws, with fresh people as their `deviation`."""
    factor = deviation_factor(design, raw)
    scores = rng.standard_normal((len(factor), people, factor.shape[1]))
    return raw | {"deviation": scores @ factor.mT}
