"""People who were not in a group fit: the typical one, new ones, and a sample to average over.

Each function gives `raw` draws in which `deviation` and `m_subject` are those people's.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from tva_bayes.errors import InputError
from tva_bayes.inference.fits import FitView, posterior_draws
from tva_bayes.model import pooling
from tva_bayes.model.design import Design
from tva_bayes.model.draws import (
    count_draws,
    deviation_factor,
    new_histograms,
    new_subjects,
    only_subject,
)
from tva_bayes.model.maths import Arrays
from tva_bayes.race.rows import Floats


def group_view(fit: xr.DataTree) -> FitView:
    view = FitView(fit)
    if not view.is_group:
        raise InputError("This takes a fit from fit_group, not one subject's fit.")
    return view


def with_correlations(design: Design, posterior: xr.Dataset, count: int | None = None) -> Arrays:
    """As `posterior_draws`, with the correlations. At most `count`, and none twice."""
    raw = posterior_draws(design, posterior)
    total = count_draws(raw)
    for number in range(1, len(pooling.correlated_blocks(design)) + 1):
        values = posterior[f"correlation{number}"].values
        raw[f"correlation{number}"] = values.reshape(total, *values.shape[2:])
    if count is None or count >= total:
        return raw
    chosen = np.linspace(0, total - 1, count).round().astype(int)
    return {name: value[chosen] for name, value in raw.items()}


def population_draws(view: FitView, count: int | None = None) -> Arrays:
    return with_correlations(view.design, view.tree["posterior"].to_dataset(), count)


def typical_subject(raw: Arrays) -> Arrays:
    """One person at the centre of the population."""
    own = {"deviation": np.zeros_like(raw["deviation"][:, :1])}
    return raw | own | ({"m_subject": raw["m"][:, None]} if "m_subject" in raw else {})


def new_subject_draws(design: Design, raw: Arrays, count: int, rng: np.random.Generator) -> Arrays:
    """`count` draws of one new person, who is subject 0, with the population's uncertainty."""
    chosen = rng.choice(count_draws(raw), count, replace=count > count_draws(raw))
    shared = {name: value[chosen] for name, value in only_subject(raw, 0).items()}
    return new_subjects(design, shared, 1, rng)


class Sample(NamedTuple):
    """People who stand for each draw's population far better than as many random ones would."""

    raw: Arrays
    weights: Floats
    """(draw, person), with a sum of 1."""

    def mean(self, values: Floats) -> Floats:
        """From (draw, person, row) to (draw, row)."""
        return np.asarray(np.einsum("dp,dpr->dr", self.weights, values))

    def sd(self, values: Floats) -> Floats:
        return np.sqrt(np.maximum(self.mean((values - self.mean(values)[:, None]) ** 2), 0))


def balanced_scores(width: int, pairs: int) -> Floats:
    """Evenly spread normal scores in mirrored pairs, with exactly unit covariance."""
    power = (max(pairs, 2 * width) - 1).bit_length()
    half = stats.norm.ppf(stats.qmc.Sobol(width, rng=0).random_base2(power))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([half, -half])


def representative(design: Design, raw: Arrays, scores: Floats, rng: np.random.Generator) -> Sample:
    """A person for each of `balanced_scores`.

    Noise in an average over people would pass for uncertainty about the population. So all draws
    share the scores, and the random histograms are weighted to have their known moments.
    """
    own = {"deviation": scores @ deviation_factor(design, raw).mT}
    if "m_subject" not in raw:
        return Sample(raw | own, np.full((count_draws(raw), len(scores)), 1 / len(scores)))
    m = new_histograms(raw, len(scores) // 2, rng)
    own["m_subject"] = np.tile(m, (1, 2, 1))
    return Sample(raw | own, np.tile(_control_weights(raw, m) / 2, 2))


def _control_weights(raw: Arrays, m: Floats) -> Floats:
    """Regression on three control variates: a histogram's mean, its square and the mean square.

    The Dirichlet gives their expectations, and they settle a tilt's effect to first order.
    """
    k = np.arange(m.shape[-1]) - (raw["m"] @ np.arange(m.shape[-1]))[:, None]
    variance = (raw["m"] * k**2).sum(axis=-1, keepdims=True)
    mean, square = ((m @ (k**power)[..., None])[..., 0] for power in (1, 2))
    between = variance / (raw["kappa"][:, None] + 1)
    errors = np.stack([mean, mean**2 - between, square - variance], axis=-1)
    excess = errors.mean(axis=1, keepdims=True)
    return np.asarray(1 / m.shape[1] - (excess @ np.linalg.pinv(errors - excess, 1e-6))[:, 0])
