"""Estimates with their uncertainty, as the `estimates` and `effects` groups of a fit."""

import re
from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit, ndtri

from tva_bayes.inference.curvature import Curvature
from tva_bayes.model.coordinates import Coordinates
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.results import result_columns
from tva_bayes.race.rows import Floats

STATISTICS = ("estimate", "sd", "lower", "upper")
INTERVAL = (0.025, 0.975)

_PROBABILITY = re.compile(r"(m\d+|w\d+|w_.*|laterality|lapse|pK)")
_SIGNED = re.compile(r"(.* ~ .*|K|K_attentive|t0|shift|mK)")
_STEP = 1e-6
# Nobody has these. An estimate beyond them is on its way to infinity.
_LIMITS = {"C": 3000, "effectiveness": 300, "alpha": 100, "t0": 1000, "shift": 1000, "sigma0": 500}
_LIMITS |= {"persistence": 10_000, "aK": 1000, "bK": 1000, "gK": 1000, "mK": 100, "sK": 100}


def summarise_draws(draws: Floats) -> Floats:
    """The `STATISTICS`, on the last axis, of draws that lie along the first."""
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    constant = lower == upper
    sd = np.where(constant & (np.ptp(draws, axis=0) == 0), 0.0, draws.std(axis=0, ddof=1))
    return np.stack([draws.mean(axis=0), sd, lower, upper], axis=-1)


def summarise_maximum(
    coordinates: Coordinates, data: Arrays, x: Floats, found: Curvature
) -> tuple[Arrays, Arrays, list[str]]:
    """Delta-method `STATISTICS` for each column, its error, and the columns that have run off.

    A quantity that lies on a bound or a kink has no standard error. Where the likelihood is flat
    the statistics lack one too, and the error is infinite.
    """
    steps = _STEP * np.eye(len(x))
    raw = coordinates.raw(np.vstack([x, x + steps, x - steps]), data, NUMPY)
    summaries, errors, runaway = {}, {}, []
    for name, values in result_columns(coordinates.design, raw).items():
        values = np.broadcast_to(values, (2 * len(x) + 1, values.shape[-1]))
        value, slope = values[0], (values[1 : len(x) + 1] - values[len(x) + 1 :]) / (2 * _STEP)
        sd = np.sqrt(np.maximum(0, (slope * (found.covariance @ slope)).sum(axis=0)))
        moves = abs(slope) > 1e-7 * (1 + abs(value))
        limit = _LIMITS.get(name.split("_")[0], np.inf)
        can_run = np.isfinite(limit) or " ~ " in name
        if can_run and (moves[found.flat].any() or (abs(value) > limit).any()):
            runaway.append(name)
        sd[
            moves[found.on_kink | found.flat].any(axis=0) | ~moves.any(axis=0) | (name in runaway)
        ] = np.nan
        summaries[name] = np.stack([value, sd, *_wald(name, value, sd)], axis=-1)
        errors[name] = np.where(moves[found.flat].any(axis=0) | (name in runaway), np.inf, sd)
    return summaries, errors, runaway


def _wald(name: str, value: Floats, sd: Floats) -> Iterable[Floats]:
    """A 95% interval that is symmetric on a scale on which the quantity is unbounded."""
    reach = ndtri(np.array(INTERVAL))[:, None] * sd
    with np.errstate(all="ignore"):
        if _SIGNED.fullmatch(name):
            return list(value + reach)
        if _PROBABILITY.fullmatch(name):
            return list(expit(logit(value) + reach / (value * (1 - value))))
        return list(value * np.exp(reach / value))
