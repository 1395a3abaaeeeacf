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

from tva_bayes.analysis.evidence.bridge import effective_size, log_mean
from tva_bayes.analysis.evidence.importance import mean_of, smooth
from tva_bayes.common.arrays import Floats
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.deviations import Pooling, population_coefficients
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import deviation_factor
from tva_bayes.model.results import trial_log_likelihoods
from tva_bayes.model.structure import Structure

PARTICLES = 16
_LARGEST_REFIT_ERROR = 0.3


class OwnCentring(NamedTuple):
    """A subject's part of the sampler's coordinates. It affects the efficiency only."""

    pooling: Pooling
    subject: int

    def normal_posterior(self, structure: Structure, drawn: Draws) -> tuple[Floats, Floats]:
        """What their trials say of their deviations: a precision, and its product with the mean."""
        precision, evidence, trade_off = (part[self.subject] for part in self.pooling.centring)
        coefficients = population_coefficients(structure, drawn, self.pooling, NUMPY)
        mean = coefficients @ self.pooling.shared[self.subject].T
        return np.diag(precision), evidence + mean @ trade_off.T - precision * mean


class HeldOut(NamedTuple):
    elpd: float
    mcse: float
    pareto_k: float
    trusted: bool


class _Deviations:
    """Scores that are about standard normal in the posterior, whatever the spreads."""

    def __init__(self, bound: BoundModel, drawn: Draws, centring: OwnCentring) -> None:
        self.whiten = np.linalg.inv(deviation_factor(bound, drawn))
        own_precision, evidence = centring.normal_posterior(bound, drawn)
        precision = self.whiten.mT @ self.whiten + own_precision
        self.root = np.linalg.cholesky(np.linalg.inv(precision))
        self.centre = np.linalg.solve(precision, evidence[..., None])[..., 0]

    def scores(self, drawn: Draws) -> Floats:
        assert drawn.deviation is not None
        return np.linalg.solve(self.root, drawn.deviation.mT - self.centre[..., None])[..., 0]

    def at(self, scores: Floats) -> tuple[Floats, Floats]:
        """The deviations, and the population's log density of the scores, less 2π's term."""
        deviation = self.centre + np.matvec(self.root, scores)
        log_scale = np.log(np.einsum("dii,dii->di", self.root, self.whiten)).sum(axis=-1)
        return deviation, log_scale - (np.matvec(self.whiten, deviation) ** 2).sum(axis=-1) / 2


def _features(bound: BoundModel, drawn: Draws) -> Floats:
    """What a subject's scores may move with."""
    links = [
        bound.parameters[name].link(value, NUMPY) if name in bound.parameters else value
        for name, value in drawn.base.items()
        if name != "m"
    ]
    return np.asarray(NUMPY.join([*drawn.spreads.values(), drawn.effects, *links]))


def _proposal(scores: Floats, features: Floats, at: Floats) -> tuple[Floats, Floats]:
    """A regression's means at other features, and the Cholesky factor of what it leaves."""
    x, at = ((f - features.mean(axis=0)) / (features.std(axis=0) + 1e-12) for f in (features, at))
    count, width, centred = x.shape[1], scores.shape[1], scores - scores.mean(axis=0)
    slopes = np.linalg.solve(x.T @ x + count * np.eye(count), x.T @ centred)
    rest = centred - x @ slopes
    covariance = (rest.T @ rest + np.eye(width)) / max(1, len(x) - count)
    factor = np.broadcast_to(np.linalg.cholesky(covariance), (len(at), width, width))
    return scores.mean(axis=0) + at @ slopes, factor


class Marginal:
    """`own` has one subject's trials, and `drawn` nobody else."""

    def __init__(
        self,
        own: BoundModel,
        drawn: Draws,
        centring: OwnCentring,
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        self.own, self.centring, self.rng = own, centring, rng
        self.scores = _Deviations(own, drawn, centring).scores(drawn)
        self.features = _features(own, drawn)
        # Each half's proposal comes from the other, so that it owes nothing to its own draws.
        halves = np.array_split(np.arange(drawn.count), 2)
        fitted = (
            _proposal(self.scores[other], self.features[other], self.features[half])
            for half, other in zip(halves, halves[::-1], strict=True)
        )
        mean, factor = map(np.concatenate, zip(*fitted, strict=True))
        own_normal = np.linalg.solve(factor, (self.scores - mean)[..., None])[..., 0]
        self.at_draws = self._log_marginal(drawn, mean, factor, own_normal).reshape(chains, -1)

    def _log_marginal(self, drawn: Draws, mean: Floats, factor: Floats, first: Floats) -> Floats:
        normals = [first, *self.rng.standard_normal((PARTICLES - 1, *mean.shape))]
        log_volume = np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        deviations = _Deviations(self.own, drawn, self.centring)
        log_weights = np.empty((PARTICLES, len(mean)))
        for log_weight, normal in zip(log_weights, normals, strict=True):
            deviation, log_density = deviations.at(mean + np.matvec(factor, normal))
            log_weight[:] = log_volume + (normal**2).sum(axis=1) / 2 + log_density
            log_weight += trial_log_likelihoods(
                self.own, drawn.with_people(deviation[:, None])
            ).sum(axis=1)
        log_weights[np.isnan(log_weights)] = -np.inf
        return np.asarray(special.logsumexp(log_weights, axis=0) - math.log(PARTICLES))

    def by_weighting(self) -> HeldOut:
        logs = self.at_draws
        if not np.isfinite(logs).all():
            return HeldOut(math.nan, math.nan, math.nan, False)
        smoothed, pareto_k, trusted = smooth(-logs.ravel(), effective_size(logs) / logs.size)
        elpd = float(special.logsumexp(smoothed + logs.ravel()))
        return HeldOut(elpd, mean_of(smoothed.reshape(logs.shape)).se, pareto_k, trusted)

    def by_refit(self, drawn: Draws, chains: int) -> HeldOut:
        """`drawn` are draws of the posterior without this subject's trials."""
        mean, factor = _proposal(self.scores, self.features, _features(self.own, drawn))
        fresh = self.rng.standard_normal(mean.shape)
        without = self._log_marginal(drawn, mean, factor, fresh).reshape(chains, -1)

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
