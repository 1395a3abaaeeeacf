"""The few functions that differ between NumPy arrays and PyTensor tensors.

The model's equations are written once against `Maths`. With tensors they build the graph that is
sampled or maximised; with arrays, whose leading axes may be draws, they predict and summarise.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

type Array = Any
type Arrays = dict[str, Array]
type Elementwise = Callable[[Array], Array]


class Maths(NamedTuple):
    array: Elementwise
    exp: Elementwise
    log: Elementwise
    log1p: Elementwise
    log1mexp: Elementwise
    softplus: Elementwise
    sigmoid: Elementwise
    tanh: Elementwise
    sin: Elementwise
    normal_cdf: Elementwise
    maximum: Callable[[Array, Array], Array]
    where: Callable[[Array, Array, Array], Array]
    softmax: Elementwise
    """Over the last axis."""
    join: Callable[[Sequence[Array]], Array]
    """End to end, along the last axis."""
    matvec: Callable[[Array, Array], Array]
    weighted_sums: Callable[[Array, Array, Array, int], Array]
    """From a vector, places in it as (row, term, label), weights as (row, term) and the number of
    labels: each row's and label's sum over the terms."""
    substitute: Callable[[Array, Array, Array], Array]
    """From a, c and a strictly lower triangle L: the s for which s = a − c × (L s), by row."""


def _join(parts: Sequence[Array]) -> Array:
    leading = np.broadcast_shapes(*(np.shape(part)[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(p, (*leading, np.shape(p)[-1])) for p in parts], axis=-1)


def _weighted_sums(vector: Array, places: Array, weights: Array, labels: int) -> Array:
    total = np.zeros((*vector.shape[:-1], len(places), labels))
    for term in range(weights.shape[1]):
        total += weights[:, term, None] * vector[..., places[:, term]]
    return total


def _substitute(a: Array, c: Array, lower: Array) -> Array:
    s, c = (np.array(part) for part in np.broadcast_arrays(a, c))
    for j in np.flatnonzero(lower.reshape(-1, *lower.shape[-2:]).any(axis=(0, 2))):
        s[..., j] -= c[..., j] * np.vecdot(s, lower[..., None, j, :])
    return s


NUMPY = Maths(
    array=np.asarray,
    exp=np.exp,
    log=np.log,
    log1p=np.log1p,
    log1mexp=lambda x: np.log(-np.expm1(x)),
    softplus=lambda x: np.logaddexp(0, x),
    sigmoid=special.expit,
    tanh=np.tanh,
    sin=np.sin,
    normal_cdf=special.ndtr,
    maximum=np.maximum,
    where=np.where,
    softmax=lambda x: special.softmax(x, axis=-1),
    join=_join,
    matvec=np.matvec,
    weighted_sums=_weighted_sums,
    substitute=_substitute,
)


@functools.cache
def tensor_maths() -> Maths:
    import pytensor.tensor as pt

    from tva_bayes.ops.substitution import Substitution

    def weighted_sums(vector: Array, places: Array, weights: Array, labels: int) -> Array:
        terms = pt.specify_shape(pt.as_tensor(vector)[places], (None, None, labels))
        return (terms * weights[:, :, None]).sum(axis=1)

    return Maths(
        array=pt.as_tensor,
        exp=pt.exp,
        log=pt.log,
        log1p=pt.log1p,
        log1mexp=pt.log1mexp,
        softplus=pt.softplus,
        sigmoid=pt.sigmoid,
        tanh=pt.tanh,
        sin=pt.sin,
        normal_cdf=lambda x: 0.5 * pt.erfc(-x / np.sqrt(2)),
        maximum=pt.maximum,
        where=pt.where,
        softmax=lambda x: pt.special.softmax(x, axis=-1),
        join=lambda parts: pt.concatenate(list(parts), axis=-1),
        matvec=lambda matrix, vector: (pt.as_tensor(matrix) * vector[..., None, :]).sum(axis=-1),
        weighted_sums=weighted_sums,
        substitute=lambda a, c, lower: Substitution()(a, c, lower)[0],
    )
