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
from tva_bayes.model.maths import NUMPY
from tva_bayes.race.rows import Floats, Integers

_ROUNDS = 3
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
    """Set `precision` and `pull` in `compiled.data`, and give a point to start from."""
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
    """Set `precision` and `pull` to suit the posterior around some points.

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

    variance = 1 / (sd**-2 + data["precision"])
    deviation = variance * (data["pull"] - data["precision"] * mean)
    # The mean of a few draws is too noisy for a spread near 0. Their mean gradient corrects it,
    # and would do so exactly in a normal posterior.
    root, slopes = inverse_root(curvature.subjects), compiled.density()(points)[1][:, shared:]
    slope = np.nan_to_num(slopes).mean(axis=0).reshape(mean.shape)
    deviation += np.sqrt(variance) * (scores.mean(axis=0) + np.matvec(root @ root, slope))
    own_variance = variance * (root**2).sum(axis=-1)
    data["precision"] = np.maximum(1 / own_variance - sd**-2, 0)
    pull = data["precision"] * (mean + deviation) + deviation / sd**2
    # Its last digits depend on the reference levels, and would send the chains on other paths.
    data["pull"] = pull.astype(np.float32).astype(float)
    scores = (scores - scores.mean(axis=0)) * np.sqrt(variance * (sd**-2 + data["precision"]))
    return np.hstack([points[:, :shared], scores.reshape(len(points), -1)])
