"""People drawn from a model's priors, for prior checks and simulation-based calibration."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.errors import InputError
from tva_bayes.inference.fitting import check_seed
from tva_bayes.model import pooling
from tva_bayes.model.design import Design
from tva_bayes.model.draws import new_subjects, prior_raw
from tva_bayes.model.equations import parameter_value
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.results import effect_columns, unit_columns
from tva_bayes.model.specification import Model
from tva_bayes.prediction.paradigms import DesignLike, as_trials, check_count, first_subject
from tva_bayes.prediction.people import MOST_SUBJECTS, subject_names
from tva_bayes.race.rows import Floats


class GroupDraw(NamedTuple):
    people: pd.DataFrame
    """For `simulate`."""
    population: dict[str, Floats]
    """Named and shaped as one draw of a group fit's posterior: `C`, `C_spread`, `C_effect`, …"""


def _generator(seed: int) -> np.random.Generator:
    check_seed(seed)
    return np.random.default_rng([seed, 1])  # Apart from that of `simulate` with the same seed.


def _table(design: Design, raw: Arrays, count: int, more: Arrays) -> pd.DataFrame:
    """A row for each draw and each of the design's units."""
    for name in design.covariates:
        if design.frame[name].groupby(design.unit_of_trial).nunique().max() > 1:
            raise InputError(
                f"A table cannot hold parameters that change with {name} from trial to trial. "
                "Use prior_check."
            )
    columns, units = unit_columns(design, raw) | more, design.units
    if design.own_exposure and "sigma0" in raw:  # It is estimated, though not reported.
        columns["sigma0"] = parameter_value(design, "sigma0", raw, design.cells(units), NUMPY)[
            ..., 0
        ]
    if design.model.guessing:
        columns["alphabet_size"] = design.model.alphabet
    table = units.drop(columns=design.covariates).iloc[np.tile(np.arange(len(units)), count)]
    shape = count, len(units)
    values = {name: np.broadcast_to(column, shape).ravel() for name, column in columns.items()}
    return table.reset_index(drop=True).assign(**values)


def draw_prior(
    design: DesignLike, subjects: int, model: Model | None = None, *, seed: int
) -> pd.DataFrame:
    """People drawn from a single-subject model's priors, for `simulate`.

    The columns are those that fitting `design` would estimate, with a row for each condition
    that a formula tells apart.
    """
    count = check_count("subjects", subjects, 1, MOST_SUBJECTS)
    found = Design(model or Model(), first_subject(as_trials(design)))
    raw = prior_raw(found, count, _generator(seed))
    table = _table(found, raw, count, effect_columns(found, raw))
    return table.assign(subject=np.repeat(subject_names(count), len(found.units)))


def draw_group_prior(trials: xr.Dataset, model: Model | None = None, *, seed: int) -> GroupDraw:
    """One population from a group model's priors, and the subjects of `trials` drawn from it."""
    design, rng = Design(model or Model(), trials, group=True), _generator(seed)
    raw, population = prior_raw(design, 1, rng), dict[str, Floats]()
    for name, parameter in design.parameters.items():
        drawn = {parameter.key: raw[name][0]} if name in raw else {}
        if (key := f"{name}_effect") in raw:
            drawn[key] = design.predictors[name].to_reference @ raw[key][0]
        population |= {k: v if parameter.labels else v[..., 0] for k, v in drawn.items()}
    pooled = {
        variable: pooling.spread_parameter(design, name).draw_prior(rng, 1)
        for variable, name in pooling.spread_names(design).items()
    }
    for number, block in enumerate(pooling.correlated_blocks(design), 1):
        pooled[f"correlation{number}"] = _lkj(len(block), rng)[None]
    people = _table(design, new_subjects(design, raw | pooled, len(design.subjects), rng), 1, {})
    return GroupDraw(people, population | {name: value[0] for name, value in pooled.items()})


def _lkj(size: int, rng: np.random.Generator) -> Floats:
    """The correlations of a standard Wishart matrix with 2η + size − 1 degrees of freedom."""
    freedom = 2 * pooling.CORRELATION_ETA + size - 1
    root = np.tril(rng.standard_normal((size, size)), -1)
    root += np.diag(np.sqrt(rng.chisquare(freedom - np.arange(size))))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T)
