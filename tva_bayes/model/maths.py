"""The few functions that differ between NumPy arrays and PyTensor tensors.

The model's equations are written once against `Maths`. With tensors they build the graph that is
sampled or maximised; with arrays, whose leading axes may be draws, they predict and summarise.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

type Array = Any
type Arrays = dict[str, Array]


class Maths(NamedTuple):
    exp: Callable[[Array], Array]
    log: Callable[[Array], Array]
    sin: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    normal_cdf: Callable[[Array], Array]
    maximum: Callable[[Array, Array], Array]
    where: Callable[[Array, Array, Array], Array]
    softmax: Callable[[Array], Array]
    """Over the last axis."""


NUMPY = Maths(
    np.exp,
    np.log,
    np.sin,
    special.expit,
    special.ndtr,
    np.maximum,
    np.where,
    lambda x: special.softmax(x, axis=-1),
)


def tensor_maths() -> Maths:
    import pytensor.tensor as pt

    return Maths(
        pt.exp,
        pt.log,
        pt.sin,
        pt.sigmoid,
        lambda x: 0.5 * pt.erfc(-x / np.sqrt(2)),
        pt.maximum,
        pt.where,
        lambda x: pt.special.softmax(x, axis=-1),
    )
