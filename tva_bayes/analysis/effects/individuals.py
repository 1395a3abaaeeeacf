"""What to expect of someone new from a population."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.effects.summaries import as_table
from tva_bayes.analysis.effects.values import NUMBERS_A_ROW, quantity_names
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.inference.estimates import STATISTICS, summarise_draws
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.conditions import describe
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import new_subjects
from tva_bayes.model.results import row_columns

_NEW_DRAWS = 8000


def new_subject(
    fit: xr.DataTree | Norms, at: Mapping[str, Any] | None = None, *, seed: int = 0
) -> pd.DataFrame:
    """What to expect of someone new from the population of a group fit or norms, in each condition.

    95% of such people lie between `lower` and `upper`. `at` says what is known of them, as in
    ``{"group": "control", "age": 70}``. Other covariates are at their mean.
    """
    check_seed(seed)
    norms = Norms.of(fit)
    bound, conditions = norms.bound, norms.conditions
    given = conditions.checked(at or {})
    if (outside := norms.outside(given, {})).is_too_far:
        raise InputError(f"The fit cannot answer for someone so unlike its people: {outside.text}.")
    drawn = new_subject_draws(bound, norms.drawn, _NEW_DRAWS, np.random.default_rng(seed))
    rows = []
    for name in quantity_names(bound, drawn):
        factors = conditions.factors_of(name)
        grid = conditions.grid(f for f in factors if f not in given).assign(**given)
        named = [*factors, *(c for c in conditions.covariates_of(name) if c in given)]
        parts = drawn.batches(NUMBERS_A_ROW * len(grid))
        draws = np.concatenate([row_columns(bound, part, grid)[name] for part in parts])
        found = summarise_draws(draws) * (math.nan if name in norms.unidentified else 1)
        for (_, row), values in zip(grid.iterrows(), found, strict=True):
            about = {"parameter": name, "within": describe({c: row[c] for c in named})}
            rows.append(about | dict(zip(STATISTICS, values, strict=True)))
    return as_table(norms, rows).assign(outside_norms=outside.text)


def new_subject_draws(
    bound: BoundModel, drawn: Draws, count: int, rng: np.random.Generator
) -> Draws:
    """`count` draws of one new person, who is subject 0, with the population's uncertainty."""
    chosen = rng.choice(drawn.count, count, replace=count > drawn.count)
    return new_subjects(bound, drawn.only_subject(0)[chosen], 1, rng)
