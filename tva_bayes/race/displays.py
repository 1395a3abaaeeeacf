"""Checking and broadcasting the arguments that the NumPy functions share."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tva_bayes.common.errors import InputError

MOST_ITEMS = 20
M_TOLERANCE = 1e-4  # Published histograms are rounded.
ROWS_AT_ONCE = 2048


class Displays(NamedTuple):
    """Arrays whose leading axes are alike. The first four have a last axis of their own."""

    rates: NDArray[np.float64]
    distractor: NDArray[np.bool_]
    reported: NDArray[np.bool_]
    m: NDArray[np.float64]
    exposure: NDArray[np.float64]
    mu0: NDArray[np.float64]
    sigma0: NDArray[np.float64]

    def chunks(self, size: int) -> Iterator[Displays]:
        """The displays as flat lists of at most `size`, so that memory stays bounded."""
        shape = self.exposure.shape
        for start in range(0, math.prod(shape), size):
            flat = np.arange(start, min(start + size, math.prod(shape)))
            index = np.unravel_index(flat, shape) if shape else np.newaxis
            parts: list[Any] = [np.ascontiguousarray(values[index]) for values in self]
            yield Displays(*parts)


def _numbers(name: str, values: ArrayLike, signed: bool = False) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if not np.isfinite(numbers).all() or (not signed and (numbers < 0).any()):
        raise InputError(f"{name} must be finite{'' if signed else ' and not negative'}.")
    return numbers


def _flags(name: str, values: ArrayLike) -> NDArray[np.bool_]:
    flags = np.asarray(values)
    if flags.dtype != bool and not np.isin(flags, (0, 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    return flags.astype(bool, copy=False)


def check_displays(
    rates: ArrayLike,
    distractor: ArrayLike,
    reported: ArrayLike,
    m: ArrayLike,
    exposure: ArrayLike,
    mu0: ArrayLike,
    sigma0: ArrayLike,
) -> Displays:
    rates, m = _numbers("rates", rates), _numbers("m", m)
    if rates.ndim == 0 or m.ndim == 0:
        raise InputError("rates needs a last axis of items, and m one of capacities from K = 0.")
    if (np.count_nonzero(rates, axis=-1) > MOST_ITEMS).any():
        raise InputError(f"A display can have at most {MOST_ITEMS} items.")
    if (abs(m.sum(axis=-1) - 1) > M_TOLERANCE).any():
        raise InputError("m must sum to 1, with m[k] = P(K = k) from k = 0.")
    by_item: list[Any] = [rates, _flags("distractor", distractor), _flags("reported", reported)]
    scalars = [
        _numbers("exposure", exposure),
        _numbers("mu0", mu0, signed=True),
        _numbers("sigma0", sigma0),
    ]
    try:
        by_item = [*np.broadcast_arrays(*by_item), m]
        shape = np.broadcast_shapes(*(a.shape[:-1] for a in by_item), *(a.shape for a in scalars))
    except ValueError as error:
        raise InputError(f"The arguments do not broadcast against each other: {error}") from error
    if by_item[0].shape[-1] != rates.shape[-1]:
        raise InputError("rates needs one value for each item.")
    if (by_item[1] & by_item[2]).any():
        raise InputError("A distractor is marked as reported; mark only targets.")
    return Displays(
        *(np.broadcast_to(a, (*shape, a.shape[-1])) for a in by_item),
        *(np.broadcast_to(a, shape) for a in scalars),
    )
