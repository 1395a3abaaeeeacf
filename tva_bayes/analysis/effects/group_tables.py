"""All that the report on a group fit shows, apart from its figures."""

import math
from typing import NamedTuple, Self

import pandas as pd

from tva_bayes.analysis.effects.contrasts import contrasts
from tva_bayes.analysis.effects.individuals import new_subject
from tva_bayes.analysis.effects.population import population
from tva_bayes.analysis.prediction.checks import PredictiveCheck, posterior_check
from tva_bayes.inference.many_subjects import fit_subjects
from tva_bayes.inference.view import FitView

_MOST_CHECKED_CONDITIONS = 12
_REPLICATIONS = 200


class Results(NamedTuple):
    """Each is written as a CSV file of its name."""

    estimates: pd.DataFrame
    population: pd.DataFrame
    contrasts: pd.DataFrame
    new_subject: pd.DataFrame

    @classmethod
    def of(cls, view: FitView) -> Self:
        return cls(
            view.table(), population(view.tree), contrasts(view.tree), new_subject(view.tree)
        )


def separate_estimates(view: FitView) -> pd.DataFrame:
    """Each subject alone, by maximum likelihood, with their conditions pooled."""
    model = view.model.replace(formulas=(), reference={})
    table = fit_subjects(view.trials, model, method="ml", cores=1, progress=False).estimates
    return table[table["converged"]]


def group_check(view: FitView) -> PredictiveCheck:
    """Split by as many of the factors as make a readable figure."""
    by: list[str] = []
    for name in (name for name in view.bound.factors if name not in ("masked", "exposure")):
        levels = math.prod(view.bound.units[column].nunique() for column in (*by, name))
        if levels <= _MOST_CHECKED_CONDITIONS:
            by.append(name)
    return posterior_check(view.tree, by=by, draws=_REPLICATIONS)
