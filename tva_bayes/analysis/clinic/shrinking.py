"""A patient's posterior with the norms as its prior, for those who ask for it.

On the log scale for C and alpha, the patient's posterior, their prior and the norms are all about
normal. So the draws are moved and narrowed as exchanging the one prior for the other would do.
"""

import numpy as np
import pandas as pd

from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.clinic.patients import Patient
from tva_bayes.common.arrays import Floats
from tva_bayes.families.catalogue import Column
from tva_bayes.model.people import new_subjects
from tva_bayes.model.priors import draw_from_prior
from tva_bayes.model.results import Columns, row_columns


def shrunk(norms: Norms, patient: Patient, rows: pd.DataFrame, rng: np.random.Generator) -> Patient:
    """With only the quantities that are pulled: K, C, t0, alpha and laterality."""
    controls = row_columns(norms.bound, new_subjects(norms.bound, norms.drawn, 1, rng), rows)
    anyone = draw_from_prior(patient.bound, norms.drawn.count, rng)
    prior = row_columns(patient.bound, anyone, patient.units)
    names = [n for n in patient.values if Column.of(n).about.is_marked and n in controls]
    is_logged = np.array([Column.of(name).about.kind == "positive" for name in names])

    def scaled(columns: Columns) -> Floats:
        """(row, draw, quantity)."""
        values = np.stack([columns[name] for name in names], axis=-1).swapaxes(0, 1)
        values[..., is_logged] = np.log(np.maximum(values[..., is_logged], 1e-300))
        return values

    parts = zip(scaled(patient.values), scaled(prior), scaled(controls), strict=True)
    moved = np.stack([with_other_prior(*own) for own in parts], axis=1)
    moved[..., is_logged] = np.exp(moved[..., is_logged])
    return patient._replace(values={name: moved[..., i] for i, name in enumerate(names)})


def with_other_prior(posterior: Floats, old: Floats, new: Floats) -> Floats:
    """All three are draws, as (draw, quantity)."""
    mean = posterior.mean(axis=0)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(posterior.T)))
    # In these coordinates the posterior is standard normal.
    scores, old, new = (np.linalg.solve(root, (each - mean).T) for each in (posterior, old, new))
    old_precision, new_precision = (np.linalg.inv(np.atleast_2d(np.cov(x))) for x in (old, new))
    strength, directions = np.linalg.eigh(np.eye(len(mean)) - old_precision)
    from_trials = directions * np.maximum(strength, 0) @ directions.T
    variances, directions = np.linalg.eigh(np.linalg.inv(from_trials + new_precision))
    pull = new_precision @ new.mean(axis=1) - old_precision @ old.mean(axis=1)
    centre = directions * variances @ directions.T @ pull
    narrowed = directions * np.sqrt(variances) @ directions.T @ scores
    return np.asarray(mean + (centre + narrowed.T) @ root.T)
