"""People drawn from a model's priors, for prior checks and simulation-based calibration."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.paradigms import DesignLike, as_trials, first_subject
from tva_bayes.analysis.prediction.people import MOST_SUBJECTS, subject_names
from tva_bayes.common.arrays import Floats
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.families.maths import NUMPY, Arrays
from tva_bayes.model.bound import BoundModel, bound_model
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import new_subjects
from tva_bayes.model.priors import draw_from_prior, log_priors, with_population
from tva_bayes.model.results import effect_columns, row_values, unit_columns
from tva_bayes.model.specification import Model
from tva_bayes.model.variables import variables_of


class GroupDraw(NamedTuple):
    people: pd.DataFrame
    """For `simulate`."""
    population: dict[str, Floats]
    """Named and shaped as one draw of a group fit's posterior: `C`, `C_spread`, `C_effect`, …"""


def _generator(seed: int) -> np.random.Generator:
    check_seed(seed)
    return np.random.default_rng([seed, 1])  # Apart from that of `simulate` with the same seed.


def _table(bound: BoundModel, drawn: Draws, more: Arrays) -> pd.DataFrame:
    """A row for each draw and each subject and condition."""
    for name in bound.covariates:
        if bound.frame[name].groupby(bound.unit_of_trial).nunique().max() > 1:
            raise InputError(
                f"A table cannot hold parameters that change with {name} from trial to trial. "
                "Use prior_check."
            )
    columns, units = unit_columns(bound, drawn) | more, bound.units
    if "sigma0" in drawn.base and "sigma0" not in columns:  # With one exposure it is not reported.
        columns["sigma0"] = row_values(bound, drawn, units, bound.subject_index(units))["sigma0"][
            ..., 0
        ]
    if bound.model.alphabet:
        columns["alphabet_size"] = bound.model.alphabet
    table = units.drop(columns=bound.covariates).iloc[np.tile(np.arange(len(units)), drawn.count)]
    values = {k: np.broadcast_to(v, (drawn.count, len(units))).ravel() for k, v in columns.items()}
    return table.reset_index(drop=True).assign(**values)


def draw_prior(
    design: DesignLike, subjects: int, model: Model | None = None, *, seed: int
) -> pd.DataFrame:
    """People drawn from a single-subject model's priors, for `simulate`.

    The columns are those that fitting `design` would estimate, with a row for each condition
    that a formula tells apart.
    """
    count = check_count("subjects", subjects, 1, MOST_SUBJECTS)
    bound = bound_model(model or Model(), first_subject(as_trials(design)))
    drawn = draw_from_prior(bound, count, _generator(seed))
    table = _table(bound, drawn, effect_columns(bound, drawn))
    return table.assign(subject=np.repeat(subject_names(count), len(bound.units)))


def draw_group_prior(trials: xr.Dataset, model: Model | None = None, *, seed: int) -> GroupDraw:
    """One population from a group model's priors, and the subjects of `trials` drawn from it."""
    bound, rng = bound_model(model or Model(), trials, group=True), _generator(seed)
    drawn = with_population(bound, draw_from_prior(bound, 1, rng), rng)
    variables = variables_of(bound, drawn, NUMPY)
    population = {name: variables[name].value[0] for name in log_priors(bound, drawn)}
    return GroupDraw(
        _table(bound, new_subjects(bound, drawn, len(bound.subjects), rng), {}), population
    )
