"""The same model on other observations."""

import copy

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tva_bayes.model.design import Design


def with_trials(design: Design, kept: ArrayLike) -> Design:
    """The design with only the trials at these positions, which may be none.

    A new `Design` could be another model: the largest K, the weights and the centring of formulas
    all follow from the trials. Here they stay, and only the likelihood and its edges change.
    """
    kept, tables = np.asarray(kept, dtype=np.int64), design.own_tables
    data = dict(tables.data)
    if "guess_cell" in data:  # The only entry with a value for each trial.
        data["guess_cell"] = data["guess_cell"][kept]
    part = with_responses(design, design.trials.isel(trial=kept))
    part.frame = design.frame.iloc[kept].reset_index(drop=True)
    part.own_tables = tables._replace(
        data=data,
        index=tables.index[kept],
        exposure=tables.exposure[kept],
        target=tables.target[kept],
        distractor=tables.distractor[kept],
    )
    return part


def with_responses(design: Design, trials: xr.Dataset) -> Design:
    """The design with other responses to the same displays."""
    _ = design.signature, design.own_tables  # Cached now, so that every copy shares them.
    other = copy.copy(design)
    other.trials = trials
    return other
