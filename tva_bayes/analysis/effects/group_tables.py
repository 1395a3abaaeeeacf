"""All that the report on a group fit shows, apart from its figures."""

import contextlib
import math
import warnings
from typing import NamedTuple, Self

import pandas as pd

from tva_bayes.analysis.clinic.change import change
from tva_bayes.analysis.effects.contrasts import contrasts
from tva_bayes.analysis.effects.correlations import correlations
from tva_bayes.analysis.effects.individuals import new_subject
from tva_bayes.analysis.effects.population import population
from tva_bayes.analysis.prediction.checks import PredictiveCheck, check_for_figure
from tva_bayes.common.errors import InputError
from tva_bayes.inference.many_subjects import fit_subjects
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.extending import measured_parameters

_MOST_CHECKED_CONDITIONS = 12
_REPLICATIONS = 200


class Results(NamedTuple):
    """Each is written as a CSV file of its name. The last two need formulas that give them."""

    estimates: pd.DataFrame
    population: pd.DataFrame
    contrasts: pd.DataFrame
    new_subject: pd.DataFrame
    changes: pd.DataFrame | None
    correlations: pd.DataFrame | None

    @classmethod
    def of(cls, view: FitView, sessions: str | None = None) -> Self:
        fit, sessions = view.tree, sessions or changing_factor(view.bound)
        correlated = changes = None
        with contextlib.suppress(InputError):
            correlated = correlations(fit)
        try:
            changes = change(fit, sessions) if sessions else None
        except InputError as error:
            warnings.warn(f"There is no table of each person's change. {error}", stacklevel=2)
        return cls(
            view.table(), population(fit), contrasts(fit), new_subject(fit), changes, correlated
        )


def changing_factor(bound: BoundModel) -> str | None:
    """The last factor whose effect on a measured parameter differs between people."""
    predictors = (bound.predictors[name] for name in measured_parameters(bound))
    factors = [name for p in predictors for coding in p.random for name in coding.terms.factors]
    return factors[-1] if factors else None


def separate_estimates(view: FitView) -> pd.DataFrame:
    """Each subject alone, by maximum likelihood, with their conditions pooled."""
    model = view.model.replace(formulas=(), reference={})
    table = fit_subjects(view.trials, model, method="ml", cores=1, progress=False).estimates
    return table[table["converged"]]


def group_check(view: FitView) -> PredictiveCheck:
    return check_for_figure(view.tree, readable_split(view), _REPLICATIONS)


def readable_split(view: FitView) -> list[str]:
    """As many of the factors as make a readable figure."""
    by, shown = list[str](), (*view.bound.task.shown_columns, "set_size")
    for name in (name for name in view.bound.factors if name not in shown):
        levels = math.prod(view.bound.units[column].nunique() for column in (*by, name))
        if levels <= _MOST_CHECKED_CONDITIONS:
            by.append(name)
    return by
