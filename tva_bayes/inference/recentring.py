"""Coordinates and a starting point for a group fit, from a quick look at each subject.

With the population's spreads held at a typical value, the rest is maximised, and the curvature
there says how much each subject's trials tell about each coefficient. See `model.population`.
"""

import numpy as np
from scipy.optimize import minimize

from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.fits import posterior_draws
from tva_bayes.inference.native import BoundFunction
from tva_bayes.inference.whitening import Curvature, inverse_root, mean_curvature
from tva_bayes.model import pooling
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.race.rows import Floats, Integers

_ROUNDS = 3
_POORLY_MEASURED = 1.0  # The precision of a person's trials, over the population's.
WIDE_STEP = 0.15  # Wide enough to average over the traditional model's kinks.


def _maximise(density: BoundFunction, x: Floats, free: Integers) -> Floats:
    x = x.copy()

    def loss(values: Floats) -> tuple[float, Floats]:
        x[free] = values
        value, gradient = density(x)
        if not np.isfinite(value + gradient.sum()):
            return 1e300, np.zeros(len(free))
        return -float(value), -gradient[free]

    x[free] = minimize(loss, x[free], jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
    return x


def first_point(compiled: Compiled) -> Floats:
    """Set the coordinates in `compiled.data`, and give a point to start from."""
    facts, subjects = compiled.density().facts, len(compiled.design.subjects)
    x, is_free = np.array(facts["start"]), np.ones(facts["dim"], bool)
    for name, block in facts["blocks"].items():
        is_free[slice(*block)] = not (name.endswith("_spread") or name.startswith("cholesky"))
    for _ in range(_ROUNDS):
        density = compiled.density()
        x = _maximise(density, x, np.flatnonzero(is_free))
        (x,) = recentre(compiled, x[None], mean_curvature(density, x[None], subjects, WIDE_STEP))
    return x


def recentre(compiled: Compiled, points: Floats, curvature: Curvature) -> Floats:
    """Set `precision`, `pull` and `trade_off` to suit the posterior around some points.

    Gives the points in the new coordinates, as nearly as a normal posterior would have them.
    """
    design, data = compiled.design, compiled.data
    draws = posterior_draws(design, compiled.variables(points[None]))
    raw = {name: np.median(value, axis=0) for name, value in draws.items()}
    mean = data["absorbed"] @ np.concatenate(
        pooling.population_coefficients(design, raw, data, NUMPY)
    )
    sd = pooling.column_sd(design, np.concatenate([raw[n] for n in pooling.spread_names(design)]))
    shared = len(curvature.population)
    scores = points[:, shared:].reshape(len(points), *mean.shape)

    # The mean of a few draws is too noisy for a spread near 0. Their mean gradient corrects it,
    # and would do so exactly in a normal posterior.
    root, slopes = inverse_root(curvature.subjects), compiled.density()(points)[1][:, shared:]
    slope = np.nan_to_num(slopes).mean(axis=0).reshape(mean.shape)
    origin, stretch = _deviation_from_scores(data, mean, sd)
    deviation = origin + np.matvec(stretch, scores.mean(axis=0) + np.matvec(root @ root, slope))
    covariance = stretch @ root @ root @ stretch.mT

    variance = np.diagonal(covariance, axis1=1, axis2=2)
    is_poor = np.median(sd**2 / variance - 1, axis=0) < _POORLY_MEASURED
    correlated = [effect for block in pooling.correlated_blocks(design) for effect in block]
    is_poor &= ~np.isin(pooling.effect_of_column(design), correlated)
    poor = np.flatnonzero(is_poor)
    regression = np.zeros_like(covariance)
    regression[..., poor] = np.linalg.solve(covariance[:, poor][..., poor], covariance[:, poor]).mT
    regression[:, poor] = 0
    variance = variance - (regression * covariance).sum(axis=-1)

    data["precision"] = np.maximum(1 / variance - sd**-2, 0)
    trade_off = regression * (data["precision"] + sd**-2)[..., None]
    pull = data["precision"] * (mean + deviation) + deviation / sd**2
    pull -= np.matvec(trade_off, mean + deviation)
    # Their last digits depend on the reference levels, and would send the chains on other paths.
    data["pull"], data["trade_off"] = (
        x.astype(np.float32).astype(float) for x in (pull, trade_off)
    )
    change = np.linalg.solve(_deviation_from_scores(data, mean, sd)[1], stretch)
    scores = np.matvec(change, scores - scores.mean(axis=0))
    return np.hstack([points[:, :shared], scores.reshape(len(points), -1)])


def _deviation_from_scores(data: Arrays, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """Each subject's deviations where their scores are 0, and the matrix that adds the scores."""
    variance = 1 / (sd**-2 + data["precision"])
    alone = variance * (data["pull"] - data["precision"] * mean)
    following = variance[..., None] * data["trade_off"]
    stretch = (np.eye(len(sd)) + following) * np.sqrt(variance)[:, None]
    return alone + np.matvec(following, mean + alone), stretch
