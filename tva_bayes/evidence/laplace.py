"""The Laplace approximation of the evidence (eq. 14), where it is valid."""

import math

import numpy as np

from tva_bayes.evidence.bridge import log_mean
from tva_bayes.evidence.estimate import Evidence
from tva_bayes.evidence.priors import log_prior
from tva_bayes.inference.curvature import information
from tva_bayes.inference.fits import FitView
from tva_bayes.model.coordinates import RADIUS_SD, Coordinates
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.race.rows import Floats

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
    maximum, data = view.tree["maximum"].dataset, view.compiled.data
    for mark, obstacle in _OBSTACLES.items():
        if maximum[mark].values.any():
            return Evidence.unavailable(obstacle)
    coordinates, objective = Coordinates(view.design), view.compiled.likelihood()
    if view.tree.attrs["parameters"] < coordinates.size - ("m" in coordinates.blocks):
        return Evidence.unavailable("the design cannot inform every parameter")
    x = coordinates.point(view.point())
    precisions, axes = np.linalg.eigh(information(objective, x))
    if not precisions.min() > 0:
        return Evidence.unavailable(_OBSTACLES["flat"])

    # Eq. 14 is the importance weight of the Gaussian's centre.
    normals = np.vstack([0 * x, rng.standard_normal((_CHECKING_DRAWS, len(x)))])
    points = x + normals / np.sqrt(precisions) @ axes.T
    gaussian = 0.5 * (np.log(precisions / (2 * math.pi)) - normals**2).sum(axis=1)
    with np.errstate(all="ignore"):
        weights = objective.numbers(points) + _prior_in(coordinates, points, data) - gaussian
    found = Evidence(float(weights[0]), 0.0)
    discrepancy = log_mean(np.where(np.isnan(weights), -np.inf, weights)[1:]) - weights[0]
    if abs(discrepancy) <= LARGEST_DISCREPANCY:
        return found
    return found.flagged("the peak is not Gaussian, or the prior is not flat across it")


def _prior_in(coordinates: Coordinates, points: Floats, data: Arrays) -> Floats:
    """The prior as a density of the coordinates, on the one branch that `point` gives."""
    raw, ahead, behind = (coordinates.raw(points + s, data, NUMPY) for s in (0, _STEP, -_STEP))
    total, principal = log_prior(coordinates.design, raw), coordinates.point(raw)
    for key, block in coordinates.blocks.items():
        if key == "m":  # x ↦ (m, Σx²). The objective holds Σx²'s density, less its constant.
            x = points[:, block]
            radius = (x**2).sum(axis=1)
            total = total + np.log(2 * x).sum(axis=1) - (x.shape[1] - 1) * np.log(radius)
            total -= math.log(math.sqrt(2 * math.pi) * RADIUS_SD)
            principal[:, block] *= np.sqrt(radius)[:, None]
        else:
            slopes = abs(ahead[key] - behind[key]).reshape(len(points), -1) / (2 * _STEP)
            total = total + np.log(slopes).sum(axis=1)
    return np.where(np.isclose(principal, points).all(axis=1), total, -np.inf)
