"""Parts that every report has: what was read, and which model was fitted."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
import xarray as xr

from tva_bayes.data.telling import anonymous_notes
from tva_bayes.families.parameter import Parameter
from tva_bayes.model.priors import CORRELATION_ETA
from tva_bayes.model.structure import Structure
from tva_bayes.report.formats import interval
from tva_bayes.report.glossary import label
from tva_bayes.report.page import Page
from tva_bayes.tasks.catalogue import task_of
from tva_bayes.tasks.files import check_trials

_MOST_DESIGN_ROWS = 100


def add_trials(page: Page, trials: xr.Dataset, by: str | Iterable[str] | None = ()) -> None:
    """What was read, what was left out, what looks wrong, and the design. It adds no heading."""
    check = check_trials(trials, by)
    page.bullets(anonymous_notes(trials))
    if check.problems:
        page.caution("Some things in the trials deserve a look", check.problems)
    else:
        page.text("The checks of the design and the responses found nothing suspicious.")
    caption = task_of(trials).legend
    if (more := len(check.design) - _MOST_DESIGN_ROWS) > 0:
        caption += f" Another {more:,} rows are not shown."
    with page.details("The design", opened=len(check.design) <= 12):
        page.table(check.design.head(_MOST_DESIGN_ROWS), caption)


class ModelDescription(NamedTuple):
    """A model as it applies to some trials. Subjects with like designs have equal descriptions."""

    sentences: tuple[str, ...]
    priors: tuple[tuple[str, str, str, str], ...]


def describe_model(structure: Structure, *, priors: bool = True) -> ModelDescription:
    """Without `priors`, as for maximum likelihood, it gives only the sentences."""
    model = structure.model
    sentences = [
        *structure.task.sentences(),
        *(f"Formula: {formula}" for formula in model.formulas),
    ]
    for name, parameter in structure.parameters.items():
        if name in structure.with_effects:
            sentences.append(f"Effects on {name} {_effect_scale(parameter)}.")
        if name in model.bounds:
            sentences.append(f"{name} is kept within {_range(parameter)}.")
    for name, value in model.fixed.items():
        if name in structure.task.fixed:
            values = value if isinstance(value, tuple) else (value,)
            sentences.append(f"{name} is fixed at {', '.join(f'{v:g}' for v in values)}.")
    return ModelDescription(tuple(sentences), tuple(_prior_rows(structure)) if priors else ())


def _effect_scale(parameter: Parameter) -> str:
    if parameter.is_offset and not parameter.is_tilt:
        return "move its histogram along the normal scale behind it; the tables give them in items"
    if parameter.is_tilt:
        return "tilt its histogram: an effect b multiplies the share of each k by exp(b × k)"
    if parameter.name == "w":
        return "are on contrasts of the log weights"
    if parameter.link_name == "identity":
        return "are in its own units"
    if parameter.link_name == "log" and parameter.lower == 0:
        return "are on the log scale, so 0.1 is about 10% more"
    return f"are on the {parameter.link_name} scale of its range, {_range(parameter)}"


def _range(parameter: Parameter) -> str:
    return f"{parameter.lower:g} to {parameter.upper:g}".replace("inf", "∞").replace("-", "−")


def _prior_rows(structure: Structure) -> Iterable[tuple[str, str, str, str]]:
    def row(name: str, parameter: Parameter) -> tuple[str, str, str, str]:
        lower, median, upper = (float(parameter.prior_quantile(p)) for p in (0.025, 0.5, 0.975))
        bounded = math.isfinite(parameter.lower) or math.isfinite(parameter.upper)
        within = _range(parameter) if bounded else "any"
        return name, str(parameter.prior), within, interval(median, lower, upper)

    for name, parameter in reversed(list(structure.parameters.items())):
        if parameter.is_histogram:
            each = ", ".join(f"{a:.2g}" for a in parameter.prior.concentrations(parameter.size))
            whose = "the typical person's" if structure.is_group else "K's"
            yield f"m ({whose} histogram)", f"dirichlet({each})", "sums to 1", ""
        elif not parameter.is_offset:
            yield row("w (contrasts of log weights)" if name == "w" else label(name), parameter)
        if structure.predictors[name].names:
            yield row(f"effects on {name}", Parameter(name, structure.effect_prior(name)))
        if structure.predictors[name].varying:
            yield row(f"SD of {name} between subjects", structure.spread_of(name))
    if structure.correlated_blocks:
        yield (
            "correlations between subjects' deviations",
            f"LKJ({CORRELATION_ETA:g})",
            "−1 to 1",
            "",
        )


def add_description(page: Page, description: ModelDescription) -> None:
    page.bullets(description.sentences)
    if description.priors:
        columns = ["parameter", "prior", "range", "prior median [95% interval]"]
        page.table(
            pd.DataFrame(description.priors, columns=columns),
            "Priors are cut to their range. normal takes a mean and an SD; lognormal a median and "
            "the SD of the log.",
        )


def add_model(page: Page, structure: Structure, *, priors: bool = True) -> None:
    """The model in words, and its priors. It adds no heading."""
    add_description(page, describe_model(structure, priors=priors))
