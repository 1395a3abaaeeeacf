"""The Dirichlet distribution in coordinates that NUTS can explore when a capacity is rare.

Each cell has a mass, which is m times a total that means nothing and has a narrow gamma
distribution of its own. For a concentration a, the sampler moves z:

    mass = 0.07·softplus(y)        y = z − softplus(−z − 0.5)² / (8a)

Trials measure every m about equally well, so the mass is linear in z where a cell holds any. An
empty cell has a tail in log m of length 1/a, which in z has a fixed length.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import log_softmax

from tva_bayes.model.maths import NUMPY, Array, Maths, tensor_maths

_SHAPE = 64.0  # Of the total's gamma distribution.
_WIDTH = 0.07
_EMPTY = -0.5
_EXPONENTIAL = -30.0  # Below this, softplus is exp to within rounding.


def _log_mass(z: Array, a: Array, softplus: Any, maths: Maths) -> tuple[Array, Array]:
    """The log of the mass, and of its slope in y."""
    y = z - softplus(_EMPTY - z) ** 2 / (8 * a)
    bounded = maths.maximum(y, _EXPONENTIAL)
    log_softplus = maths.log(softplus(bounded))
    return math.log(_WIDTH) + log_softplus + y - bounded, bounded - softplus(bounded) - log_softplus


def _logp(z: Array, a: Array) -> Array:
    x, log_slope = _log_mass(z, a, pt.softplus, tensor_maths())
    concentration, total = a.sum(axis=-1), pt.exp(x).sum(axis=-1)
    # The Jacobian's 1/a goes with Γ(a), so that neither overflows.
    stretch = pt.log(a + pt.softplus(_EMPTY - z) * pt.sigmoid(_EMPTY - z) / 4) - pt.gammaln(a + 1)
    dirichlet = (a * x + log_slope + stretch).sum(axis=-1) + pt.gammaln(concentration)
    gamma = _SHAPE * (pt.log(total) - total + math.log(_SHAPE)) - math.lgamma(_SHAPE)
    return dirichlet - concentration * pt.log(total) + gamma


def _draw(a: Any, rng: np.random.Generator, size: Any) -> Any:
    a = a if size is None else np.broadcast_to(a, (*size, a.shape[-1]))
    # In logs, since a gamma variate of tiny shape underflows.
    log_m = log_softmax(np.log(rng.gamma(a + 1)) - rng.exponential(size=a.shape) / a, axis=-1)
    x = log_m + np.log(rng.gamma(_SHAPE, 1 / _SHAPE, (*a.shape[:-1], 1)))
    z, step = np.zeros(a.shape), 64.0
    while (step := step / 2) > 1e-12:
        z += step * np.sign(x - _log_mass(z, a, lambda y: np.logaddexp(0, y), NUMPY)[0])
    return z


def _start(rv: Array, *_: Any) -> Array:
    return pt.full_like(rv, 1 / _WIDTH) / rv.shape[-1]


def dirichlet(name: str, concentration: Array, dims: tuple[str, ...]) -> Array:
    """Add a Dirichlet histogram to the current model, by way of a free `name_latent`."""
    z = pm.CustomDist(
        f"{name}_latent",
        concentration,
        logp=_logp,
        random=_draw,
        support_point=_start,
        signature="(k)->(k)",
        class_name="DirichletLatent",
        dims=dims,
    )
    mass = pt.exp(_log_mass(z, concentration, pt.softplus, tensor_maths())[0])
    return pm.Deterministic(name, mass / mass.sum(axis=-1, keepdims=True), dims=dims)
