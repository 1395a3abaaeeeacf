"""A group's typical histogram, sampled as its ordered cutpoints under a Dirichlet prior."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy.special import gammaln

from tva_bayes.model.capacities import between_cutpoints, cutpoints_of
from tva_bayes.model.maths import Array, tensor_maths
from tva_bayes.model.parameters import Parameter
from tva_bayes.model.random_variables import label_dims

_GAP = 0.3


class _Gaps(Transform):  # type: ignore[misc]
    """A weighted mean of the cutpoints, then the gaps between them.

    Moving or stretching all cutpoints together with everyone's place changes nothing, and in these
    coordinates both ridges are straight. The variable's last input is the weights.
    """

    name = "gaps"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        self.running_sum = np.tri(size, size - 1, -1)

    def backward(self, value: Array, *inputs: Array) -> Array:
        places = (self.running_sum * (_GAP * pt.softplus(value[..., None, 1:]))).sum(axis=-1)
        return places + value[..., :1] - (places * inputs[-1]).sum(axis=-1, keepdims=True)

    def forward(self, value: Array, *inputs: Array) -> Array:
        gaps = pt.diff(value) / _GAP
        mean = (value * inputs[-1]).sum(axis=-1, keepdims=True)
        return pt.concatenate([mean, gaps + pt.log1mexp(-gaps)], axis=-1)

    def log_jac_det(self, value: Array, *_: Array) -> Array:
        return (math.log(_GAP) - pt.softplus(-value[..., 1:])).sum(axis=-1)


def add_cutpoints(histogram: Parameter, weights: Array) -> None:
    """Add `cutpoints`, and the histogram that they make, to the current model."""
    size, maths = histogram.size, tensor_maths()
    a = histogram.prior.concentrations(size)
    constant = gammaln(a.sum()) - gammaln(a).sum() - (size - 1) * math.log(2 * math.pi) / 2

    def logp(cutpoints: Array, _weights: Array) -> Array:
        """The Dirichlet's density of m, times the normal densities that are m's Jacobian."""
        log_m = pt.log(between_cutpoints(cutpoints, size, maths))
        return constant + ((a - 1) * log_m).sum(axis=-1) - (cutpoints**2).sum(axis=-1) / 2

    def draw(_weights: Any, rng: np.random.Generator, size: Any) -> Any:
        return cutpoints_of(rng.dirichlet(a, size))

    cutpoints = pm.CustomDist(
        "cutpoints",
        pt.specify_shape(weights, size - 1),
        logp=logp,
        random=draw,
        support_point=lambda *_: pt.as_tensor(cutpoints_of(a / a.sum())),
        default_transform=_Gaps(size - 1),
        signature="(k)->(k)",
        class_name="Cutpoints",
        dims=label_dims("cutpoints", histogram.labels[:-1]),
    )
    m = between_cutpoints(cutpoints, size, maths)
    pm.Deterministic(histogram.key, m, dims=label_dims(histogram.key, histogram.labels))
