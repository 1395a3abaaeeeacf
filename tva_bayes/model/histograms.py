"""The Dirichlet distribution in coordinates that NUTS can explore when a capacity is rare.

A Dirichlet(a) histogram is softmax(x) for independent log-gamma x. A cell that the data leave
empty has a tail in x of length 1/a, so the sampler moves z instead:

    x = log Σa + z − softplus(−z − 4.5)² / (8a)

That is x itself where a cell holds mass, and has a tail of fixed length where it does not.
"""

import os
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from tva_bayes.model.maths import Array

_EMPTY = -4.5


def _relative_log_gamma(z: Array, a: Array, softplus: Any) -> Array:
    return z - softplus(_EMPTY - z) ** 2 / (8 * a)


def _logp(z: Array, a: Array) -> Array:
    total, x = a.sum(axis=-1, keepdims=True), _relative_log_gamma(z, a, pt.softplus)
    # The Jacobian's 1/a goes with Γ(a), so that neither overflows.
    stretch = pt.log(a + pt.softplus(_EMPTY - z) * pt.sigmoid(_EMPTY - z) / 4)
    log_gamma = a * (x + pt.log(total)) - total * pt.exp(x) - pt.gammaln(a + 1)
    result = (log_gamma + stretch).sum(axis=-1)
    if b := float(os.environ.get("TIGHT", 0)):
        S = pt.exp(x).sum(axis=-1)
        A = total[..., 0]
        result += (b - A) * (pt.log(S) - S)
    return result


def _draw(a: Any, rng: np.random.Generator, size: Any) -> Any:
    a = a if size is None else np.broadcast_to(a, (*size, a.shape[-1]))
    x = np.log(rng.gamma(a + 1) / a.sum(axis=-1, keepdims=True)) - rng.exponential(size=a.shape) / a
    z, step = np.zeros(a.shape), 64.0
    while (step := step / 2) > 1e-12:
        z += step * np.sign(x - _relative_log_gamma(z, a, lambda y: np.logaddexp(0, y)))
    return z


def _start(rv: Array, *_: Any) -> Array:
    return pt.full_like(rv, -2.0)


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
    m = pt.special.softmax(_relative_log_gamma(z, concentration, pt.softplus), axis=-1)
    return pm.Deterministic(name, m, dims=dims)
