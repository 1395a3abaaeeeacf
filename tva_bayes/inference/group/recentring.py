"""Coordinates and a starting point for a group fit, from a quick look at each subject.

With the population's spreads held at a typical value, the rest is maximised, and the curvature
there says how much each subject's trials tell about each coefficient. See `deviations`.
"""

import numpy as np
import scipy

from tva_bayes.backend.densities import Densities
from tva_bayes.backend.machine_code import BoundFunction
from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.families.maths import NUMPY
from tva_bayes.inference.group.whitening import Curvature, inverse_root, mean_curvature
from tva_bayes.model.coordinates.deviations import Centring, population_coefficients
from tva_bayes.model.coordinates.for_sampler import CORRELATIONS, SUBJECTS
from tva_bayes.model.people import column_sd

_ROUNDS = 3
_POORLY_MEASURED = 1.0  # The precision of a person's trials, over the population's.
WIDE_STEP = 0.15  # Wide enough to average over the traditional model's kinks.


def _maximise(density: BoundFunction, x: Floats, free: Integers) -> Floats:
    x = x.copy()
    # A step to an impossible point must only count as a loss. An enormous one would end the search.
    worse_than_start = min(1 - float(density.values(x)), 1e300)

    def loss(values: Floats) -> tuple[float, Floats]:
        x[free] = values
        value, gradient = density(x)
        if not np.isfinite(value + gradient.sum()):
            return worse_than_start, np.zeros(len(free))
        return -float(value), -gradient[free]

    x[free] = scipy.optimize.minimize(
        loss, x[free], jac=True, method="L-BFGS-B", options={"maxiter": 80}
    ).x
    return x


def first_point(densities: Densities) -> Floats:
    """Choose the coordinates of `densities`, and give a point to start from."""
    layout, bound = densities.layout, densities.bound
    held = [layout.places[name] for name in (*(f"{n}_spread" for n in bound.pooled), CORRELATIONS)]
    x, free = layout.start, np.delete(np.arange(len(layout.start)), np.concatenate(held))
    for _ in range(_ROUNDS):
        density = densities.posterior()
        x = _maximise(density, x, free)
        curvature = mean_curvature(density, x[None], layout.places[SUBJECTS].shape, WIDE_STEP)
        (x,) = recentre(densities, x[None], curvature)
    return x


def recentre(densities: Densities, points: Floats, curvature: Curvature) -> Floats:
    """Choose the `Centring` to suit the posterior around some points.

    Gives the points in the new coordinates, as nearly as a normal posterior would have them.
    """
    bound, pooling = densities.bound, densities.pooling
    middle = densities.draws(points).each(lambda value: np.median(value, axis=0))
    mean = pooling.shared @ population_coefficients(bound, middle, pooling, NUMPY)
    sd = column_sd(bound, middle)
    shared = len(curvature.population)
    scores = points[:, shared:].reshape(len(points), *mean.shape)

    # The mean of a few draws is too noisy for a spread near 0. Their mean gradient corrects it,
    # and would do so exactly in a normal posterior.
    root, slopes = inverse_root(curvature.subjects), densities.posterior()(points)[1][:, shared:]
    slope = np.nan_to_num(slopes).mean(axis=0).reshape(mean.shape)
    origin, stretch = _deviation_from_scores(pooling.centring, mean, sd)
    deviation = origin + np.matvec(stretch, scores.mean(axis=0) + np.matvec(root @ root, slope))
    covariance = stretch @ root @ root @ stretch.mT

    variance = np.diagonal(covariance, axis1=1, axis2=2)
    is_poor = np.median(sd**2 / variance - 1, axis=0) < _POORLY_MEASURED
    correlated = [effect for block in bound.correlated_blocks for effect in block]
    is_poor &= ~np.isin(bound.varying_of_column, correlated)
    poor = np.flatnonzero(is_poor)
    regression = np.zeros_like(covariance)
    regression[..., poor] = np.linalg.solve(covariance[:, poor][..., poor], covariance[:, poor]).mT
    regression[:, poor] = 0
    variance = variance - (regression * covariance).sum(axis=-1)

    precision = np.maximum(1 / variance - sd**-2, 0)
    trade_off = regression * (precision + sd**-2)[..., None]
    evidence = precision * (mean + deviation) + deviation / sd**2
    evidence -= np.matvec(trade_off, mean + deviation)
    # Their last digits depend on the reference levels, and would send the chains on other paths.
    rounded = (part.astype(np.float32).astype(float) for part in (precision, evidence, trade_off))
    densities.recentre(centring := Centring(*rounded))
    change = np.linalg.solve(_deviation_from_scores(centring, mean, sd)[1], stretch)
    scores = np.matvec(change, scores - scores.mean(axis=0))
    return np.hstack([points[:, :shared], scores.reshape(len(points), -1)])


def _deviation_from_scores(centring: Centring, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """Each subject's deviations where their scores are 0, and the matrix that adds the scores."""
    variance = 1 / (sd**-2 + centring.precision)
    alone = variance * (centring.evidence - centring.precision * mean)
    following = variance[..., None] * centring.trade_off
    stretch = (np.eye(len(sd)) + following) * np.sqrt(variance)[:, None]
    return alone + np.matvec(following, mean + alone), stretch
