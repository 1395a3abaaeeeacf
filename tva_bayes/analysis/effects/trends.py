"""A quantity along a covariate: the population's curve, and each person beside it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.analysis.effects.values import population_values, quantity_names
from tva_bayes.common.arrays import Floats
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.estimates import STATISTICS, summarise_draws
from tva_bayes.inference.view import FitView
from tva_bayes.model.conditions import Conditions, describe
from tva_bayes.model.results import unit_columns

_POINTS, _DRAWS, _MOST_CURVES = 15, 400, 8


class Trend(NamedTuple):
    """Both tables have `x`, `group`, `estimate`, `lower` and `upper`."""

    quantity: str
    covariate: str
    curves: pd.DataFrame
    people: pd.DataFrame


def trends(view: FitView) -> Iterator[Trend]:
    """For each main quantity, and each covariate of it that has one value a person."""
    bound, drawn, conditions = view.bound, view.some_draws(_DRAWS), Conditions(view.bound)
    between, own = conditions.between_subjects(), unit_columns(bound, drawn)
    for name in quantity_names(bound, drawn):
        if not Column.of(name).about.is_main or name in view.unidentified:
            continue
        factors = list(conditions.factors_of(name))
        grid = conditions.grid(factors)[:_MOST_CURVES]
        for covariate in (c for c in conditions.covariates_of(name) if c in between):
            people = _summarised(bound.units, own[name], covariate, factors)
            x = np.linspace(people["x"].min(), people["x"].max(), _POINTS)
            rows = pd.concat([grid.assign(**{covariate: each}) for each in x], ignore_index=True)
            values = population_values(bound, drawn, rows, [name])[name]
            people = people[~bound.units.duplicated(["subject", *factors])]
            yield Trend(name, covariate, _summarised(rows, values, covariate, factors), people)


def _summarised(
    rows: pd.DataFrame, draws: Floats, covariate: str, factors: list[str]
) -> pd.DataFrame:
    groups = [describe({name: row[name] for name in factors}) for _, row in rows.iterrows()]
    table = pd.DataFrame(summarise_draws(draws), columns=list(STATISTICS))
    return table.assign(x=rows[covariate].to_numpy(), group=groups)
