"""Estimates with their uncertainty, as the `estimates` and `effects` groups of a fit."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit, ndtri

from tva_bayes.common.arrays import Floats
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import Arrays
from tva_bayes.inference.maximum.curvature import Curvature
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.results import result_columns

STATISTICS = ("estimate", "sd", "lower", "upper")
INTERVAL = (0.025, 0.975)

_STEP = 1e-6


def summarise_draws(draws: Floats) -> Floats:
    """The `STATISTICS`, on the last axis, of draws that lie along the first."""
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    constant = lower == upper
    sd = np.where(constant & (np.ptp(draws, axis=0) == 0), 0.0, draws.std(axis=0, ddof=1))
    return np.stack([draws.mean(axis=0), sd, lower, upper], axis=-1)


def summarise_maximum(
    bound: BoundModel, x: Floats, found: Curvature
) -> tuple[Arrays, Arrays, list[str]]:
    """Delta-method `STATISTICS` for each column, its error, and the columns that have run off.

    A quantity that lies on a bound or a kink has no standard error. Where the likelihood is flat
    the statistics lack one too, and the error is infinite.
    """
    steps = _STEP * np.eye(len(x))
    drawn = Coordinates(bound).draws(np.vstack([x, x + steps, x - steps]))
    summaries, errors, runaway = {}, {}, []
    for name, values in result_columns(bound, drawn).items():
        values = np.broadcast_to(values, (2 * len(x) + 1, values.shape[-1]))
        value, slope = values[0], (values[1 : len(x) + 1] - values[len(x) + 1 :]) / (2 * _STEP)
        sd = np.sqrt(np.maximum(0, (slope * (found.covariance @ slope)).sum(axis=0)))
        moves = abs(slope) > 1e-7 * (1 + abs(value))
        column = Column.of(name)
        limit = np.inf if column.term else column.about.most_plausible
        can_run = np.isfinite(limit) or column.term
        if can_run and (moves[found.flat].any() or (abs(value) > limit).any()):
            runaway.append(name)
        sd[
            moves[found.on_kink | found.flat].any(axis=0) | ~moves.any(axis=0) | (name in runaway)
        ] = np.nan
        summaries[name] = np.stack([value, sd, *_wald(column, value, sd)], axis=-1)
        errors[name] = np.where(moves[found.flat].any(axis=0) | (name in runaway), np.inf, sd)
    return summaries, errors, runaway


def _wald(column: Column, value: Floats, sd: Floats) -> Iterable[Floats]:
    """A 95% interval that is symmetric on a scale on which the quantity is unbounded."""
    reach = ndtri(np.array(INTERVAL))[:, None] * sd
    with np.errstate(all="ignore"):
        if column.term or column.about.kind == "signed":
            return list(value + reach)
        if column.about.kind == "share":
            return list(expit(logit(value) + reach / (value * (1 - value))))
        return list(value * np.exp(reach / value))
