"""The Dirichlet distribution in coordinates that NUTS can explore when a capacity is rare.

The sampler's x is log m plus the log of a total that means nothing, and that has a narrow gamma
distribution of its own. A cell that the data leave empty has a tail in x of length 1/a, for a
concentration a, so the sampler moves z instead:

    x = z − softplus(−z − 4.5)² / (8a)

That is x itself where a cell holds mass, and has a tail of fixed length where it does not.
"""

import functools
import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import log_softmax

from tva_bayes.model.maths import Array

_EMPTY = -4.5


def _log_mass(z: Array, a: Array, softplus: Any) -> Array:
    return z - softplus(_EMPTY - z) ** 2 / (8 * a)


def _logp(shape: float, z: Array, a: Array) -> Array:
    x, concentration = _log_mass(z, a, pt.softplus), a.sum(axis=-1)
    total = pt.exp(x).sum(axis=-1)
    # The Jacobian's 1/a goes with Γ(a), so that neither overflows.
    stretch = pt.log(a + pt.softplus(_EMPTY - z) * pt.sigmoid(_EMPTY - z) / 4) - pt.gammaln(a + 1)
    dirichlet = (a * x + stretch).sum(axis=-1) + pt.gammaln(concentration)
    gamma = shape * (pt.log(total) - total + math.log(shape)) - math.lgamma(shape)
    return dirichlet - concentration * pt.log(total) + gamma


def _draw(shape: float, a: Any, rng: np.random.Generator, size: Any) -> Any:
    a = a if size is None else np.broadcast_to(a, (*size, a.shape[-1]))
    log_gamma = np.log(rng.gamma(a + 1)) - rng.exponential(size=a.shape) / a
    total = rng.gamma(shape, 1 / shape, (*a.shape[:-1], 1))
    x = log_softmax(log_gamma, axis=-1) + np.log(total)
    z, step = np.zeros(a.shape), 64.0
    while (step := step / 2) > 1e-12:
        z += step * np.sign(x - _log_mass(z, a, lambda y: np.logaddexp(0, y)))
    return z


def _start(rv: Array, *_: Any) -> Array:
    return pt.full_like(rv, -2.0)


def dirichlet(name: str, concentration: Array, dims: tuple[str, ...], subjects: int = 1) -> Array:
    """Add a Dirichlet histogram to the current model, by way of a free `name_latent`.

    The more `subjects` inform it, the narrower it gets, and the total must keep pace.
    """
    shape = max(10.0, 2.0 * subjects)
    z = pm.CustomDist(
        f"{name}_latent",
        concentration,
        logp=functools.partial(_logp, shape),
        random=functools.partial(_draw, shape),
        support_point=_start,
        signature="(k)->(k)",
        class_name="DirichletLatent",
        dims=dims,
    )
    mass = pt.exp(_log_mass(z, concentration, pt.softplus))
    return pm.Deterministic(name, mass / mass.sum(axis=-1, keepdims=True), dims=dims)
