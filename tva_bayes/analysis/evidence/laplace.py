"""The Laplace approximation of the evidence (eq. 14), where it is valid."""

import math

import numpy as np

from tva_bayes.analysis.evidence.bridge import log_mean
from tva_bayes.common.arrays import Floats
from tva_bayes.common.evidence import Evidence
from tva_bayes.inference.maximum.curvature import information
from tva_bayes.inference.view import FitView
from tva_bayes.model.coordinates.for_maximum import RADIUS_SD, Coordinates
from tva_bayes.model.priors import log_priors

LARGEST_DISCREPANCY = 0.5
_CHECKING_DRAWS = 1000
_STEP = 1e-6
_OBSTACLES = {
    "on_bound": "the maximum lies on a bound",
    "on_kink": "the maximum lies on a kink",
    "flat": "the likelihood is flat at its maximum",
}


def laplace(view: FitView, rng: np.random.Generator) -> Evidence:
    """Eq. 14 at a maximum of the likelihood. It has no Monte Carlo error.

    It assumes a Gaussian peak under a prior that is flat by comparison. Importance sampling from
    that Gaussian checks the assumption.
    """
    for mark, obstacle in _OBSTACLES.items():
        if view.maximum[mark].values.any():
            return Evidence.unavailable(obstacle)
    coordinates, objective = Coordinates(view.bound), view.densities.likelihood()
    if view.tree.attrs["parameters"] < coordinates.size - ("m" in coordinates.blocks):
        return Evidence.unavailable("the design cannot inform every parameter")
    x = coordinates.point(view.point()[0])
    precisions, axes = np.linalg.eigh(information(objective, x))
    if not precisions.min() > 0:
        return Evidence.unavailable(_OBSTACLES["flat"])

    # Eq. 14 is the importance weight of the Gaussian's centre.
    normals = np.vstack([0 * x, rng.standard_normal((_CHECKING_DRAWS, len(x)))])
    points = x + normals / np.sqrt(precisions) @ axes.T
    gaussian = 0.5 * (np.log(precisions / (2 * math.pi)) - normals**2).sum(axis=1)
    with np.errstate(all="ignore"):
        weights = objective.values(points) + _prior_in(coordinates, points) - gaussian
    found = Evidence(float(weights[0]), 0.0)
    discrepancy = log_mean(np.where(np.isnan(weights), -np.inf, weights)[1:]) - weights[0]
    if abs(discrepancy) <= LARGEST_DISCREPANCY:
        return found
    return found.flagged("the peak is not Gaussian, or the prior is not flat across it")


def _prior_in(coordinates: Coordinates, points: Floats) -> Floats:
    """The prior as a density of the coordinates, on the one branch that `point` gives."""
    drawn, ahead, behind = (coordinates.draws(points + step) for step in (0, _STEP, -_STEP))
    total = sum(log_priors(coordinates.structure, drawn).values())
    total += np.log(coordinates.scales.effect).sum()
    principal = coordinates.point(drawn)
    for name, block in coordinates.blocks.items():
        if name == "m":  # x ↦ (m, Σx²). The objective holds Σx²'s density, less its constant.
            x = points[:, block]
            radius = (x**2).sum(axis=1)
            total += np.log(2 * x).sum(axis=1) - (x.shape[1] - 1) * np.log(radius)
            total -= math.log(math.sqrt(2 * math.pi) * RADIUS_SD)
            principal[:, block] *= np.sqrt(radius)[:, None]
        else:
            total += np.log(abs(ahead.base[name] - behind.base[name]) / (2 * _STEP)).sum(axis=1)
    return np.where(np.isclose(principal, points).all(axis=1), total, -np.inf)
