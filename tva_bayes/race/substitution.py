"""Forward substitution for many small systems, such as each subject's correlated deviations."""

import numba
import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.race.compiling import array, entry_point

_MATRIX = array(numba.float64, 2)


@entry_point(_MATRIX, _MATRIX, _MATRIX)
def substitute(a: Floats, c: Floats, lower: Floats) -> tuple[Floats, Floats]:
    """Each row's s = a − c × (L s), and its L s."""
    s, earlier = np.empty(a.shape), np.zeros(a.shape)
    for row in range(len(a)):
        for j in range(a.shape[1]):
            for k in range(j):
                earlier[row, j] += lower[j, k] * s[row, k]
            s[row, j] = a[row, j] - c[row, j] * earlier[row, j]
    return s, earlier


@entry_point(_MATRIX, _MATRIX, _MATRIX, _MATRIX)
def substitute_back(slope: Floats, c: Floats, lower: Floats, s: Floats) -> tuple[Floats, Floats]:
    """From the slopes in s, those in a and in L."""
    by_a, by_lower = slope.copy(), np.zeros(lower.shape)
    for row in range(len(s)):
        for j in range(s.shape[1] - 1, 0, -1):
            passed = c[row, j] * by_a[row, j]
            for k in range(j):
                by_a[row, k] -= passed * lower[j, k]
                by_lower[j, k] -= passed * s[row, k]
    return by_a, by_lower
