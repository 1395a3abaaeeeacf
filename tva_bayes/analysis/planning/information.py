"""How much a design tells about each person, from the Fisher information of simulated trials."""

import numpy as np
import xarray as xr

from tva_bayes.common.arrays import Floats
from tva_bayes.data.names import INDICATOR_ALPHABET
from tva_bayes.model.bound import bind
from tva_bayes.model.draws import Draws
from tva_bayes.model.results import simulated, trial_log_likelihoods
from tva_bayes.model.structure import Structure

_STEP = 0.05
"""In SDs between people. It is wide enough to smooth a kink."""


def information(
    structure: Structure,
    typical: Draws,
    deviations: Floats,
    scales: Floats,
    design: xr.Dataset,
    rng: np.random.Generator,
) -> Floats:
    """(person, ·, ·): what the average trial tells about each of their `deviations`.

    `scales` are the deviations' rough sizes.
    """
    steps, found = _STEP * np.diag(scales), []
    arranged, shifts = structure.arrange(design), np.vstack([steps, -steps])
    many = typical[np.zeros(len(shifts), int)]
    alphabet = np.full(design.sizes["trial"], float(structure.model.alphabet or 0))
    for own in deviations:
        responses = simulated(structure, typical.with_people(own[None, None]), arranged, rng)
        trials = design.assign({k: (design[k].dims, v[0]) for k, v in responses.items()})
        trials[INDICATOR_ALPHABET] = "trial", alphabet
        bound = bind(structure, trials)
        ahead, behind = np.split(
            trial_log_likelihoods(bound, many.with_people((own + shifts)[:, None])), 2
        )
        with np.errstate(invalid="ignore"):  # A step past an edge makes a trial impossible.
            slopes = (ahead - behind) / (2 * _STEP * scales[:, None])
        slopes[~np.isfinite(slopes)] = 0
        found.append(slopes @ slopes.T / slopes.shape[1])
    return np.stack(found)
