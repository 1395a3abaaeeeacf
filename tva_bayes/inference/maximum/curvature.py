"""Standard errors from the Hessian at a maximum (Appendix F), and when there are none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.backend.machine_code import BoundFunction
from tva_bayes.common.arrays import Floats
from tva_bayes.model.coordinates.for_maximum import Coordinates

_STEP = 1e-5
_FLAT = 1e-3  # Coordinates have unit scale, and this curvature means an error of 30.


class Curvature(NamedTuple):
    """In `Coordinates`. The covariance is 0 for those that are marked."""

    covariance: Floats
    on_bound: NDArray[np.bool_]
    on_kink: NDArray[np.bool_]
    flat: NDArray[np.bool_]
    """The likelihood has stopped changing, as when an estimate runs off to infinity."""


def information(objective: BoundFunction, x: Floats, step: float = _STEP) -> Floats:
    """Minus the Hessian, by differencing the analytic gradient."""
    steps = step * np.eye(len(x))
    behind, ahead = objective(np.stack([x - steps, x + steps]))[1]
    return np.asarray((behind - ahead + (behind - ahead).T) / (4 * step))


def curvature(
    objective: BoundFunction, coordinates: Coordinates, x: Floats, rank: int
) -> Curvature:
    """`rank` is the number of identified parameters; other directions are flat by design."""
    narrow, wide = information(objective, x), information(objective, x, 4 * _STEP)
    on_bound = x == coordinates.nearest_bound(x)
    # Across a kink the gradient jumps, so the apparent curvature depends on the step.
    on_kink = ~on_bound & ~np.isclose(np.diag(narrow), np.diag(wide), rtol=0.1, atol=0.01)
    smooth = np.flatnonzero(~on_bound & ~on_kink)
    strength, directions = np.linalg.eigh(np.nan_to_num(narrow[np.ix_(smooth, smooth)]))
    weak = strength < _FLAT
    flat = np.zeros(len(x), bool)
    if weak.sum() > len(x) - rank - ("m" in coordinates.blocks):
        flat[smooth] = (directions[:, weak] ** 2).sum(axis=1) > 0.02
    covariance = np.zeros((len(x), len(x)))
    covariance[np.ix_(smooth, smooth)] = (
        directions[:, ~weak] / strength[~weak] @ directions[:, ~weak].T
    )
    return Curvature(covariance, on_bound, on_kink, flat)
