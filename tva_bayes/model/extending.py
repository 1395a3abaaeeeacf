"""Formulas that users need not write: for change between sessions, and for correlations."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data import covariate_frame
from tva_bayes.data.dataset import find_trial_column
from tva_bayes.data.values import labels
from tva_bayes.families.catalogue import DESCRIPTIONS
from tva_bayes.model.formulas.formula import Formula, RandomTerm, expand
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Structure

_CORRELATED = "all"
_MIDDLE = "second|^two$|during|^mid"
_STAGES = ("(?<![a-z])pre|before|^base|^test$|first|^one$", _MIDDLE, "post|after", "follow")
_UNCLEAR_DATE = re.compile(r"\d\d?[-./]\d\d?[-./]\d{2,4}")


def measured_parameters(structure: Structure) -> list[str]:
    """The parameters behind K, C, t0, alpha and laterality, by their names in formulas."""
    model, task = structure.model, structure.task
    wanted = [name for name, about in DESCRIPTIONS.items() if about.is_marked]
    if not {"left", "right"} <= {name.lower() for name in model.regions}:
        wanted.remove("laterality")
    aliases = task.aliases(model)
    found = (aliases.get(q) or next(iter(task.sources(q)), "") for q in wanted)
    return [name for name in dict.fromkeys(found) if name in task.parameters]


def in_order_of_time(levels: Iterable[object], first: str | None = None) -> list[str]:
    """Sessions, from the `first` if it is given. Else pre comes before post, and 2 before 10."""
    names = list(labels(pd.Series(list(levels))).unique())
    if first is not None and first not in names:
        raise unknown("session", first, names)
    for name in filter(_UNCLEAR_DATE.fullmatch, names if len(names) > 1 else ()):
        raise InputError(
            f"The order of sessions such as {name} is not clear. Number them, or write each date "
            "with its year first, as in 2026-03-01."
        )

    def place(name: str) -> tuple[bool, int, list[float | str]]:
        stages = (i for i, stage in enumerate(_STAGES) if re.search(stage, name, re.IGNORECASE))
        parts = re.split(r"(\d+(?:\.\d+)?)", name.lower())
        by_number = [float(part) if i % 2 else part for i, part in enumerate(parts)]
        return name != first, next(stages, _STAGES.index(_MIDDLE)), by_number

    return sorted(names, key=place)


def reference_of(model: Model, column: str) -> str | None:
    named = {name.lower(): level for name, level in model.reference.items()}
    return named.get(column.lower())


def session_column(trials: xr.Dataset, name: str) -> str:
    column = find_trial_column(name, trials)
    if covariate_frame(trials).groupby("subject")[column].nunique().max() < 2:
        raise InputError(f"No subject has more than one {column}, so no change can be measured.")
    return column


def extended(
    model: Model, trials: xr.Dataset, change: str | None, correlate: Sequence[str] | None
) -> Model:
    """A group's model, in which each measured parameter also has these terms.

    For `change`, a mean effect of that column and each person's own. For `correlate`, a slope on
    each of its measures, and a correlation with the other parameters.
    """
    if change is None and correlate is None:
        return model
    structure = Structure.of(model, trials, group=True)
    formulas = model.formula_by_parameter()
    measures = [_measure(trials, name) for name in correlate or ()]
    if change is not None:
        change = session_column(trials, change)
        if reference_of(model, change) is None:
            first = in_order_of_time(trials[change].values)[0]
            model = model.replace(reference={**model.reference, change: first})
    names = measured_parameters(structure)
    can_correlate = [name for name in names if structure.parameters[name].size == 1]
    for name in names:
        formula = formulas.get(name) or Formula.parse(f"{name} ~ 1")
        for column in measures:
            formula = _with_effect(formula, column)
        if change is not None:
            formula = _with_slope(_with_effect(formula, change), change)
        if correlate is not None and name in can_correlate and len(can_correlate) > 1:
            formula = _correlated(formula)
        formulas[name] = formula
    return model.replace(formulas=_written(formulas))


def has_change(structure: Structure, column: str) -> bool:
    """Whether each person has a change of their own in every measured parameter."""
    predictors = (structure.predictors[name] for name in measured_parameters(structure))
    return all(any(column in coding.terms.factors for coding in p.random) for p in predictors)


def _measure(trials: xr.Dataset, name: str) -> str:
    column = find_trial_column(name, trials)
    values = covariate_frame(trials).groupby("subject")[column]
    if trials[column].dtype.kind not in "iuf" or values.nunique().max() > 1:
        raise InputError(
            f"{option('correlate', [column])} needs one number for each subject. For groups or "
            "conditions, use a formula."
        )
    return column


def _names(terms: str, column: str) -> bool:
    return column.lower() in (name.lower() for name in expand(terms).columns)


def quoted(column: str) -> str:
    return column if column.isidentifier() else f"`{column}`"


def _with_effect(formula: Formula, column: str) -> Formula:
    if _names(formula.fixed, column):
        return formula
    return formula.replace(fixed=f"{formula.fixed} + {quoted(column)}")


def _with_slope(formula: Formula, column: str) -> Formula:
    if any(_names(term.terms, column) for term in formula.random):
        return formula
    # Those who are best on average need not be those who change most.
    return formula.replace(random=(*formula.random, RandomTerm(f"1 + {quoted(column)}", "")))


def _correlated(formula: Formula) -> Formula:
    """With its intercept in the shared block. Of a parameter's terms, the last one decides that."""
    last = formula.random[-1] if formula.random else RandomTerm("1", "")
    if last.block and expand(last.terms).has_intercept:
        return formula.replace(random=(*formula.random[:-1], last._replace(block=_CORRELATED)))
    return formula.replace(random=(*formula.random, RandomTerm("1", _CORRELATED)))


def _written(formulas: Mapping[str, Formula]) -> list[str]:
    """Parameters with the same right side share a formula."""
    sides: dict[str, list[str]] = {}
    for name, formula in formulas.items():
        sides.setdefault(formula.right_side, []).append(name)
    return [f"{' + '.join(names)} ~ {side}" for side, names in sides.items()]
