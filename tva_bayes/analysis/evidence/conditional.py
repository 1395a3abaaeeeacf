"""Laplace's method over some coordinates of a density, at many values of the others at once."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from tva_bayes.backend.machine_code import BoundFunction
from tva_bayes.common.arrays import Floats

_ASCENT_STEPS = 4
_LONGEST_STEP = 3.0
# A step this wide gives a kink a finite curvature. A wider one would misjudge a skewed peak.
_STEP = 0.4
_LEAST_PRECISION = 0.05
_NARROWEST_PROPOSAL = 0.8
_CORRECTING_PAIRS = 1
_DEGREES = 6.0


def student_draws(rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Draws of a standard multivariate t, a proposal with safe tails, and their log density."""
    dim, half = shape[-1], _DEGREES / 2
    draws = rng.standard_normal(shape) / np.sqrt(rng.gamma(half, 1 / half, (*shape[:-1], 1)))
    constant = gammaln(half + dim / 2) - gammaln(half) - dim / 2 * math.log(_DEGREES * math.pi)
    return draws, constant - (half + dim / 2) * np.log1p((draws**2).sum(axis=-1) / _DEGREES)


class Slices(NamedTuple):
    """The density at `origins[i] + u @ axes`. The axes are about a standard deviation long."""

    density: BoundFunction
    origins: Floats
    axes: Floats

    def __call__(self, u: Floats) -> tuple[Floats, Floats]:
        """Values and gradients in `u`, which is (..., slice, axis)."""
        values, gradients = self.density(self.origins + u @ self.axes)
        defined = np.isfinite(values) & np.isfinite(gradients).all(axis=-1)
        gradients[~defined] = 0
        return np.where(defined, values, -np.inf), gradients @ self.axes.T


class Integrals(NamedTuple):
    """The log of each slice's integral over `u`."""

    laplace: Floats
    corrected: Floats
    """By importance sampling around the Laplace approximation: noisy, but unbiased."""


def integrate(slices: Slices, rough: int, rng: np.random.Generator) -> Integrals:
    """The first `rough` slices make do with the curvature that the search for the mode learnt."""
    count, dim = len(slices.origins), len(slices.axes)
    if dim == 0:
        values = slices(np.zeros((count, 0)))[0]
        return Integrals(values, values)
    mode, height, inverse = _modes(slices)
    steps, rest = _STEP * np.eye(dim)[:, None, :], slices._replace(origins=slices.origins[rough:])
    differences = rest(mode[rough:] - steps)[1] - rest(mode[rough:] + steps)[1]
    measured = np.moveaxis(differences, 0, 1) / (2 * _STEP)
    hessian = np.concatenate([np.linalg.inv(inverse[:rough]), measured])
    precisions, directions = np.linalg.eigh((hessian + hessian.mT) / 2)
    spreads = np.maximum(precisions, _LEAST_PRECISION) ** -0.5
    laplace = height + np.log(math.sqrt(2 * math.pi) * spreads).sum(axis=1)

    spreads = np.maximum(spreads, _NARROWEST_PROPOSAL)
    draws, log_proposal = student_draws(rng, (_CORRECTING_PAIRS, count, dim))
    offsets = np.matvec(directions, draws * spreads)
    weights = slices(np.stack([mode + offsets, mode - offsets]))[0] - log_proposal
    corrected = logsumexp(weights, axis=(0, 1)) - math.log(2 * _CORRECTING_PAIRS)
    return Integrals(laplace, corrected + np.log(spreads).sum(axis=1))


def _modes(slices: Slices) -> tuple[Floats, Floats, Floats]:
    """BFGS on every slice at once. A step that fails still teaches the curvature."""
    count, dim = len(slices.origins), len(slices.axes)
    u, inverse, reach = np.zeros((count, dim)), np.tile(np.eye(dim), (count, 1, 1)), np.ones(count)
    height, gradient = slices(u)
    for _ in range(_ASCENT_STEPS):
        step = np.matvec(inverse, gradient)
        step *= (reach / np.maximum(1, np.linalg.norm(step, axis=1) / _LONGEST_STEP))[:, None]
        reached, new_gradient = slices(u + step)
        change = gradient - new_gradient
        curvature = np.vecdot(step, change)
        known = (curvature > 1e-9) & np.isfinite(reached)
        scaled = step * (known / np.where(known, curvature, 1))[:, None]
        projection = np.eye(dim) - scaled[:, :, None] * change[:, None, :]
        inverse = projection @ inverse @ projection.mT + scaled[:, :, None] * step[:, None, :]
        better = reached > height
        u[better] += step[better]
        height[better], gradient[better] = reached[better], new_gradient[better]
        reach = np.where(better, 1, reach / 2)
    return u, height, inverse
