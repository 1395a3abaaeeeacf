"""BFGS with a weak Wolfe line search (Lewis & Overton, 2013), on a compiled function.

Unlike SciPy's optimisers it converges onto kinks and steps back from −∞, and the traditional
model has both.
"""

import math
from typing import Any

import numba
import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.race.calling import call
from tva_bayes.race.compiling import array, entry_point, kernel

_MOST_STEPS = 2000
_LONGEST_STEP = 0.5  # So that a search stays near its start, in coordinates of unit scale.


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _line_search(
    handle: Any,
    x: Floats,
    value: float,
    slope: float,
    direction: Floats,
    ahead: Floats,
    gradient: Floats,
) -> float:
    """Move `ahead` to where the function has risen and its slope has fallen. NaN if nowhere."""
    longest = 0.0
    for component in direction:
        longest = max(longest, abs(component))
    low, high = 0.0, math.inf
    step = min(1.0, _LONGEST_STEP / longest)
    for attempt in range(40):
        step = low if attempt == 39 else step
        for i in range(len(x)):
            ahead[i] = x[i] + step * direction[i]
        reached = call(handle, ahead, gradient)
        if not reached > value + 1e-4 * step * slope:
            high = step
        elif (
            _dot(gradient, direction) > 0.7 * slope
            and step * longest < _LONGEST_STEP
            and attempt < 39
        ):
            low = step
        else:
            return reached
        step = 2 * step if high == math.inf else (low + high) / 2
    return math.nan


@kernel
def _update(inverse: Floats, step: Floats, change: Floats, product: Floats) -> None:
    """The BFGS update of the inverse of minus the Hessian, for a fall in gradient of `change`."""
    curvature = _dot(step, change)
    if curvature > 0:
        for i in range(len(step)):
            product[i] = _dot(inverse[i], change)
        factor = 1 + _dot(change, product) / curvature
        for i in range(len(step)):
            for j in range(len(step)):
                mixed = product[i] * step[j] + step[i] * product[j]
                inverse[i, j] += (factor * step[i] * step[j] - mixed) / curvature


@entry_point(array(numba.int64, 1), array(numba.float64, 1), numba.float64, numba.float64)
def ascend(
    handle: Any, start: Floats, variance: float, tolerance: float
) -> tuple[Floats, float, bool]:
    """A local maximum, its value, and whether the search ended of its own accord.

    `variance` is a first guess at the inverse curvature. The search ends when several steps in a
    row gain less than `tolerance`.
    """
    size = len(start)
    work, inverse = np.zeros((6, size)), np.zeros((size, size))
    x, gradient, ahead, new_gradient = work[0], work[1], work[2], work[3]
    direction, product = work[4], work[5]
    for i in range(size):
        x[i], inverse[i, i] = start[i], variance
    value, idle = call(handle, x, gradient), 0
    if not value > -math.inf:
        return x, -math.inf, True
    for _ in range(_MOST_STEPS):
        for i in range(size):
            direction[i] = _dot(inverse[i], gradient)
        slope = _dot(direction, gradient)
        if not slope > 1e-3 * tolerance or idle == 3:
            return x, value, True
        reached = _line_search(handle, x, value, slope, direction, ahead, new_gradient)
        if math.isnan(reached):
            return x, value, True
        for i in range(size):
            direction[i], gradient[i] = ahead[i] - x[i], gradient[i] - new_gradient[i]
        _update(inverse, direction, gradient, product)
        idle = idle + 1 if reached - value < tolerance else 0
        x, ahead, gradient, new_gradient, value = ahead, x, new_gradient, gradient, reached
    return x, value, False
