"""Coordinates and a starting point for a group fit, from a quick look at each subject.

With the population's spreads held at a typical value, the rest is maximised, and the curvature
there says how much each subject's trials tell about each coefficient. See `model.population`.
"""

import numpy as np
from scipy.optimize import minimize

from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.fits import posterior_draws
from tva_bayes.inference.native import BoundFunction
from tva_bayes.model import pooling
from tva_bayes.model.maths import NUMPY
from tva_bayes.race.rows import Floats, Integers

_ROUNDS = 3
_STEP = 0.1  # Wide enough to average over the traditional model's kinks.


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


def _own_variances(density: BoundFunction, x: Floats, own: Integers) -> Floats:
    """The variance of each coordinate in `own` (subject, ·), given the population.

    Subjects are then independent, so one difference serves them all.
    """
    steps = np.zeros((own.shape[1], len(x)))
    np.put_along_axis(steps, own.T, _STEP, axis=1)
    behind, ahead = density(np.stack([x - steps, x + steps]))[1]
    curvature = np.nan_to_num((behind - ahead)[:, own].swapaxes(0, 1) / (2 * _STEP))
    strength, directions = np.linalg.eigh((curvature + curvature.swapaxes(1, 2)) / 2)
    return np.asarray((directions**2 / np.maximum(strength, 0.1)[:, None, :]).sum(axis=-1))


def recentre(compiled: Compiled) -> Floats:
    """Set `precision` and `pull` in `compiled.data`, and give a point to start from."""
    design, data, facts = compiled.design, compiled.data, compiled.density().facts
    x, blocks = np.array(facts["start"]), {k: np.arange(*v) for k, v in facts["blocks"].items()}
    held = [k for k in blocks if k.endswith("_spread") or k.startswith(("kappa", "cholesky"))]
    free = np.concatenate([block for name, block in blocks.items() if name not in held])
    by_subject = [blocks[k] for k in ("deviation_latent", "m_subject_latent") if k in blocks]
    own = np.hstack([block.reshape(len(design.subjects), -1) for block in by_subject])
    latent = own[:, : data["precision"].shape[1]]

    for _ in range(_ROUNDS):
        density = compiled.density()
        x = _maximise(density, x, free)
        variables = compiled.variables(x[None, None])
        raw = {name: value[0] for name, value in posterior_draws(design, variables).items()}
        mean = data["absorbed"] @ np.concatenate(
            pooling.population_coefficients(design, raw, NUMPY)
        )
        sd = pooling.column_sd(
            design, np.concatenate([raw[n] for n in pooling.spread_names(design)])
        )

        variance = 1 / (sd**-2 + data["precision"])
        deviation = (
            variance * (data["pull"] - data["precision"] * mean) + np.sqrt(variance) * x[latent]
        )
        variance *= _own_variances(density, x, own)[:, : latent.shape[1]]
        data["precision"] = np.maximum(1 / variance - sd**-2, 0)
        data["pull"] = data["precision"] * (mean + deviation) + deviation / sd**2
        x[latent] = 0  # The same deviations, in the new coordinates.
    return x
