"""How well a group's other subjects predict one, whose own parameters are integrated out.

For each draw φ of the population, p(trials | φ) is estimated by importance sampling from an
approximation to the subject's posterior. One of the particles is the subject's own posterior draw,
which makes the reciprocal unbiased for 1 / p(trials | other subjects), however few particles there
are. Those reciprocals are then the weights of PSIS. Where PSIS fails, the same estimates at the
draws of a refit without the subject make a bridge between the two posteriors.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from tva_bayes.evidence.bridge import effective_size, log_mean
from tva_bayes.evidence.importance import mean_of, smooth
from tva_bayes.evidence.pointwise import pointwise
from tva_bayes.model import pooling
from tva_bayes.model.design import Design
from tva_bayes.model.draws import batches, count_draws, deviation_factor
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.race.rows import Floats

PARTICLES = 16
_LARGEST_REFIT_ERROR = 0.3


class Guide(NamedTuple):
    """A subject's part of the sampler's coordinates. It affects the efficiency only."""

    absorbed: Floats
    precision: Floats
    pull: Floats


def with_coefficients(design: Design, raw: Arrays, data: Arrays) -> Arrays:
    """The draws, with the vector that `Guide.absorbed` multiplies."""
    draws = ({name: value[i] for name, value in raw.items()} for i in range(count_draws(raw)))
    pieces = (pooling.population_coefficients(design, draw, data, NUMPY) for draw in draws)
    vectors = [np.concatenate(each) for each in pieces]
    return raw | {"coefficients": np.stack(vectors)}


class HeldOut(NamedTuple):
    elpd: float
    mcse: float
    pareto_k: float
    trusted: bool


class _Deviations:
    """Scores that are about standard normal in the posterior, whatever the spreads."""

    def __init__(self, design: Design, raw: Arrays, guide: Guide) -> None:
        self.whiten = np.linalg.inv(deviation_factor(design, raw))
        precision = self.whiten.mT @ self.whiten + np.diag(guide.precision)
        self.root = np.linalg.cholesky(np.linalg.inv(precision))
        pull = guide.pull - guide.precision * (raw["coefficients"] @ guide.absorbed.T)
        self.centre = np.linalg.solve(precision, pull[..., None])[..., 0]

    def scores(self, raw: Arrays) -> Floats:
        return np.linalg.solve(self.root, raw["deviation"].mT - self.centre[..., None])[..., 0]

    def at(self, scores: Floats) -> tuple[Floats, Floats]:
        """The deviations, and the population's log density of the scores, less 2π's term."""
        deviation = self.centre + np.matvec(self.root, scores)
        log_scale = np.log(np.einsum("dii,dii->di", self.root, self.whiten)).sum(axis=-1)
        return deviation, log_scale - (np.matvec(self.whiten, deviation) ** 2).sum(axis=-1) / 2


def _features(design: Design, raw: Arrays) -> Floats:
    """What a subject's scores may move with."""
    columns = [raw[name] for name in pooling.spread_names(design)]
    columns += [raw[f"{name}_effect"] for name, p in design.predictors.items() if p.names]
    columns += [
        parameter.link(raw[name], NUMPY)
        for name, parameter in design.parameters.items()
        if not (parameter.is_offset or parameter.is_histogram)
    ]
    columns += [raw["cutpoints"]] if "cutpoints" in raw else []
    return np.hstack([column.reshape(len(column), -1) for column in columns])


def _proposal(scores: Floats, features: Floats, at: Floats) -> tuple[Floats, Floats]:
    """A regression's means at other features, and the Cholesky factor of what it leaves."""
    x, at = ((f - features.mean(axis=0)) / (features.std(axis=0) + 1e-12) for f in (features, at))
    count, width, centred = x.shape[1], scores.shape[1], scores - scores.mean(axis=0)
    slopes = np.linalg.solve(x.T @ x + count * np.eye(count), x.T @ centred)
    rest = centred - x @ slopes
    covariance = (rest.T @ rest + np.eye(width)) / max(1, len(x) - count)
    factor = np.broadcast_to(np.linalg.cholesky(covariance), (len(at), width, width))
    return scores.mean(axis=0) + at @ slopes, factor


def _log_likelihood(own: Design, raw: Arrays) -> Floats:
    parts = batches(raw, own.trials.sizes["trial"])
    return np.concatenate([pointwise(own, part).sum(axis=1) for part in parts])


class Marginal:
    """`own` has one subject's trials, and `raw` draws `with_coefficients` and nobody else."""

    def __init__(
        self, own: Design, raw: Arrays, guide: Guide, chains: int, rng: np.random.Generator
    ) -> None:
        self.own, self.guide, self.rng = own, guide, rng
        self.scores = _Deviations(own, raw, guide).scores(raw)
        self.features = _features(own, raw)
        # Each half's proposal comes from the other, so that it owes nothing to its own draws.
        halves = np.array_split(np.arange(count_draws(raw)), 2)
        fitted = (
            _proposal(self.scores[other], self.features[other], self.features[half])
            for half, other in zip(halves, halves[::-1], strict=True)
        )
        mean, factor = map(np.concatenate, zip(*fitted, strict=True))
        drawn = np.linalg.solve(factor, (self.scores - mean)[..., None])[..., 0]
        self.at_draws = self._log_marginal(raw, mean, factor, drawn).reshape(chains, -1)

    def _log_marginal(self, raw: Arrays, mean: Floats, factor: Floats, first: Floats) -> Floats:
        normals = [first, *self.rng.standard_normal((PARTICLES - 1, *mean.shape))]
        log_volume = np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        deviations = _Deviations(self.own, raw, self.guide)
        log_weights = np.empty((PARTICLES, len(mean)))
        for log_weight, normal in zip(log_weights, normals, strict=True):
            deviation, log_density = deviations.at(mean + np.matvec(factor, normal))
            log_weight[:] = log_volume + (normal**2).sum(axis=1) / 2 + log_density
            log_weight += _log_likelihood(self.own, raw | {"deviation": deviation[:, None]})
        log_weights[np.isnan(log_weights)] = -np.inf
        return np.asarray(special.logsumexp(log_weights, axis=0) - math.log(PARTICLES))

    def by_weighting(self) -> HeldOut:
        logs = self.at_draws
        if not np.isfinite(logs).all():
            return HeldOut(math.nan, math.nan, math.nan, False)
        smoothed, pareto_k, trusted = smooth(-logs.ravel(), effective_size(logs) / logs.size)
        elpd = float(special.logsumexp(smoothed + logs.ravel()))
        return HeldOut(elpd, mean_of(smoothed.reshape(logs.shape)).se, pareto_k, trusted)

    def by_refit(self, raw: Arrays, chains: int) -> HeldOut:
        """`raw` are draws of the posterior without this subject's trials."""
        mean, factor = _proposal(self.scores, self.features, _features(self.own, raw))
        fresh = self.rng.standard_normal(mean.shape)
        without = self._log_marginal(raw, mean, factor, fresh).reshape(chains, -1)

        def sides(elpd: float) -> tuple[Floats, Floats]:
            return special.log_expit(without - elpd), special.log_expit(elpd - self.at_draws)

        def imbalance(elpd: float) -> float:
            one, other = sides(elpd)
            return log_mean(one) - log_mean(other)

        if not np.isfinite([self.at_draws.sum(), without.max()]).all():
            return HeldOut(math.nan, math.nan, math.nan, False)
        ends = self.at_draws.min(), self.at_draws.max(), without.max()
        elpd = optimize.brentq(imbalance, min(ends) - 50, max(ends) + 50)
        mcse = math.hypot(*(mean_of(side).se for side in sides(elpd)))
        return HeldOut(elpd, mcse, math.nan, mcse <= _LARGEST_REFIT_ERROR)
