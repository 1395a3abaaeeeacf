"""A linear change of coordinates that makes a group's posterior about standard normal.

Given the population, subjects are independent. So the posterior's curvature has a block for the
population, a small one for each subject, and one that links each subject with the population.
Undoing it costs little beside the likelihood, and takes out the correlations that the sampler's
own diagonal adaptation cannot.
"""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np

from tva_bayes.backend.machine_code import BoundFunction
from tva_bayes.common.arrays import Floats
from tva_bayes.race.calling import DENSITY, NOT_FINITE, array_at, call
from tva_bayes.race.compiling import c_function

_LEAST_CURVATURE = 0.2  # As a share of what the coordinates' own scales lead one to expect.


class Whitening(NamedTuple):
    """The population's x is y @ `population`, and a subject's is [its own y, the population's y] @
    its part of `subjects`. Both are added to `centre`."""

    centre: Floats
    population: Floats
    subjects: Floats

    def unwhiten(self, y: Floats) -> Floats:
        """For points on the first axis."""
        shared, width = len(self.population), self.subjects.shape[-1]
        own = y[:, shared:].reshape(len(y), -1, width).swapaxes(0, 1) @ self.subjects[:, :width]
        own += y[:, :shared] @ self.subjects[:, width:]
        parts = y[:, :shared] @ self.population, own.swapaxes(0, 1).reshape(len(y), -1)
        return np.asarray(np.hstack(parts) + self.centre)

    def whiten(self, x: Floats) -> Floats:
        shared, width, x = len(self.population), self.subjects.shape[-1], x - self.centre
        population = np.linalg.solve(self.population.T, x[:, :shared].T).T
        own = x[:, shared:].reshape(len(x), -1, width).swapaxes(0, 1)
        own = (own - population @ self.subjects[:, width:]) @ np.linalg.inv(
            self.subjects[:, :width]
        )
        return np.hstack([population, own.swapaxes(0, 1).reshape(len(x), -1)])

    def bind(self, density: BoundFunction) -> BoundFunction:
        """The density as a function of y. Its value leaves out the constant Jacobian."""
        arrays = [np.ascontiguousarray(part, float) for part in self]
        addresses = [part.ctypes.data for part in (density.handle, *arrays)]
        count, rows, width = self.subjects.shape
        table = np.array([*addresses, count, rows - width, width])
        handle = np.array([_whitened_density().address, table.ctypes.data, len(self.centre)])
        return BoundFunction(handle, table, (density, arrays))


def _density(dim: int, y_pointer: Any, gradient_pointer: Any, number: Any, table: Any) -> int:
    count, shared, width = table[4], table[5], table[6]
    handle, centre = array_at(table[0], np.int64, 3), array_at(table[1], np.float64, dim)
    population = array_at(table[2], np.float64, (shared, shared))
    subjects = array_at(table[3], np.float64, (count, width + shared, width))
    y, gradient = numba.carray(y_pointer, dim), numba.carray(gradient_pointer, dim)

    x, slopes = centre.copy(), np.empty(dim)
    _add_product(y[:shared], population, x[:shared])
    for subject in range(count):
        own = slice(shared + subject * width, shared + (subject + 1) * width)
        _add_product(y[own], subjects[subject, :width], x[own])
        _add_product(y[:shared], subjects[subject, width:], x[own])
    number[0] = call(handle, x, slopes)

    gradient[:] = 0.0
    _add_transposed_product(slopes[:shared], population, gradient[:shared])
    for subject in range(count):
        own = slice(shared + subject * width, shared + (subject + 1) * width)
        _add_transposed_product(slopes[own], subjects[subject, :width], gradient[own])
        _add_transposed_product(slopes[own], subjects[subject, width:], gradient[:shared])
    return 0 if np.isfinite(number[0] + gradient.sum()) else NOT_FINITE


@numba.njit(fastmath={"reassoc", "contract"})  # type: ignore[untyped-decorator]
def _add_product(vector: Floats, matrix: Floats, result: Floats) -> None:
    for column in range(len(result)):
        total = 0.0
        for row in range(len(vector)):
            total += vector[row] * matrix[row, column]
        result[column] += total


@numba.njit(fastmath={"reassoc", "contract"})  # type: ignore[untyped-decorator]
def _add_transposed_product(vector: Floats, matrix: Floats, result: Floats) -> None:
    for row in range(len(result)):
        total = 0.0
        for column in range(len(vector)):
            total += vector[column] * matrix[row, column]
        result[row] += total


@functools.cache
def _whitened_density() -> Any:
    return c_function(DENSITY, _density)


class Curvature(NamedTuple):
    """The blocks of minus the Hessian of a group's log density."""

    population: Floats
    subjects: Floats  # (subject, own, own)
    links: Floats  # (subject, own, population)


def mean_curvature(
    density: BoundFunction, points: Floats, shape: tuple[int, ...], step: float
) -> Curvature:
    """One difference of the gradient serves the same coordinate of every subject.

    `shape` is the number of subjects, and of each one's own coordinates.
    """
    subjects, width = shape
    shared = points.shape[1] - subjects * width
    steps = np.zeros((1 + shared + width, points.shape[1]))
    steps[1 : 1 + shared, :shared] = step * np.eye(shared)
    steps[1 + shared :, shared:] = step * np.tile(np.eye(width), subjects)
    total, count = np.zeros(steps[1:].shape), 0
    for point in points:
        gradients = density(point + steps)[1]
        if np.isfinite(gradients).all():
            total, count = total + (gradients[0] - gradients[1:]) / step, count + 1
    mean = total / max(count, 1)
    own = mean[:, shared:].reshape(len(mean), subjects, width).transpose(1, 2, 0)
    return Curvature(mean[:shared, :shared], own[..., shared:], own[..., :shared])


def inverse_root(curvature: Floats) -> Floats:
    """The symmetric square root of the inverse, with no direction taken as all but flat."""
    strength, directions = np.linalg.eigh((curvature + curvature.mT) / 2)
    spreads = np.maximum(abs(strength), _LEAST_CURVATURE) ** -0.5
    return np.asarray(directions * spreads[..., None, :] @ directions.mT)


def whitening(curvature: Curvature, centre: Floats, scales: Floats) -> Whitening:
    """`scales` are rough posterior standard deviations of the population's coordinates."""
    own = inverse_root(curvature.subjects)
    response = -own @ own @ curvature.links
    marginal = curvature.population + (curvature.links.mT @ response).sum(axis=0)
    population = inverse_root(marginal * np.outer(scales, scales)) * scales
    return Whitening(centre, population, np.concatenate([own, population @ response.mT], axis=1))
