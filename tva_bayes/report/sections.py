"""Parts that every report has: what was read, and which model was fitted."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
import xarray as xr

from tva_bayes.data import check_trials
from tva_bayes.data.telling import anonymous_notes
from tva_bayes.model import pooling
from tva_bayes.model.design import Design
from tva_bayes.model.parameters import Parameter
from tva_bayes.model.variables import effect_prior
from tva_bayes.report.formats import interval
from tva_bayes.report.glossary import label
from tva_bayes.report.page import Page

_MOST_DESIGN_ROWS = 100
_CAPACITY = {
    "free": "varies from trial to trial, with a free histogram",
    "traditional": "is a mixture of two neighbouring whole numbers, as in traditional TVA",
}
_THRESHOLD = {
    "gaussian": "varies normally from trial to trial",
    "constant": "is the same on every trial",
    "exponential": "varies exponentially from trial to trial",
    "shifted_exponential": "varies exponentially, above a shift, from trial to trial",
}
_SHARING = {"location": "by position", "region": "by region"}


def add_trials(page: Page, trials: xr.Dataset, by: str | Iterable[str] | None = ()) -> None:
    """What was read, what was left out, what looks wrong, and the design. It adds no heading."""
    check = check_trials(trials, by)
    page.bullets(anonymous_notes(trials))
    if check.problems:
        page.caution("Some things in the trials deserve a look", check.problems)
    else:
        page.text("The checks of timing, scores and error rates found nothing suspicious.")
    caption = "A display such as 2T4D has 2 targets and 4 distractors. Exposures are in ms."
    if (more := len(check.design) - _MOST_DESIGN_ROWS) > 0:
        caption += f" Another {more:,} rows are not shown."
    with page.details("The design", opened=len(check.design) <= 12):
        page.table(check.design.head(_MOST_DESIGN_ROWS), caption)


class ModelDescription(NamedTuple):
    """A model as it applies to some trials. Subjects with like designs have equal descriptions."""

    sentences: tuple[str, ...]
    priors: tuple[tuple[str, str, str, str], ...]


def describe_model(design: Design, *, priors: bool = True) -> ModelDescription:
    """Without `priors`, as for maximum likelihood, it gives only the sentences."""
    model = design.model
    capacity = _CAPACITY.get(model.capacity, f"follows a {model.capacity} distribution")
    lapses = " On some trials (lapses) it is 0." * bool(model.lapses)
    sentences = [
        f"The capacity K {capacity}, and is at most {design.max_k}.{lapses}",
        f"The threshold t0 {_THRESHOLD[model.threshold]}.",
    ]
    for name, what, choice, otherwise in (
        ("w", "Attentional weights", model.weights, "are equal"),
        ("C", "The speed C", model.speed, "is shared by all positions"),
        ("alpha", "The distractors' weight alpha", model.selectivity, "is shared by all positions"),
    ):
        if design.has(name) or choice == "equal":
            differ = f"differ{'s' * (name != 'w')} {_SHARING.get(choice)}"
            sentences.append(f"{what} {differ if choice in _SHARING else otherwise}.")
    sentences += [
        f"The region {name} is positions {', '.join(map(str, positions))}."
        for name, positions in model.regions.items()
    ]
    if design.has("persistence"):
        sentences.append("Unmasked displays last longer in effect, by the persistence.")
    sentences.append(
        f"Letters may be guessed, from an alphabet of {model.alphabet}."
        if model.guessing
        else "Guessing is not modelled: wrong letters are ignored, and lucky ones count as seen."
    )
    sentences += [f"Formula: {formula}" for formula in model.formulas]
    for name, parameter in design.parameters.items():
        if design.predictors[name].names:
            sentences.append(f"Effects on {name} {_effect_scale(parameter)}.")
        bounded = name in model.bounds
        sentences += [f"{name} is kept within {_range(parameter)}."] * bounded
    for name, value in model.fixed.items():
        if name in design.fixed:
            values = value if isinstance(value, tuple) else (value,)
            sentences.append(f"{name} is fixed at {', '.join(f'{v:g}' for v in values)}.")
    return ModelDescription(tuple(sentences), tuple(_prior_rows(design)) if priors else ())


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


def _prior_rows(design: Design) -> Iterable[tuple[str, str, str, str]]:
    def row(name: str, parameter: Parameter) -> tuple[str, str, str, str]:
        lower, median, upper = (float(parameter.prior_quantile(p)) for p in (0.025, 0.5, 0.975))
        bounded = math.isfinite(parameter.lower) or math.isfinite(parameter.upper)
        within = _range(parameter) if bounded else "any"
        return name, str(parameter.prior), within, interval(median, lower, upper)

    for name, parameter in reversed(design.parameters.items()):
        if parameter.is_histogram:
            each = ", ".join(f"{a:.2g}" for a in parameter.prior.concentrations(parameter.size))
            whose = "the typical person's" if design.group else "K's"
            yield f"m ({whose} histogram)", f"dirichlet({each})", "sums to 1", ""
        elif not parameter.is_offset:
            yield row("w (contrasts of log weights)" if name == "w" else label(name), parameter)
        if design.predictors[name].names:
            yield row(f"effects on {name}", Parameter(name, effect_prior(design, name)))
        if design.predictors[name].effects:
            yield row(f"SD of {name} between subjects", pooling.spread_parameter(design, name))


def add_description(page: Page, description: ModelDescription) -> None:
    page.bullets(description.sentences)
    if description.priors:
        columns = ["parameter", "prior", "range", "prior median [95% interval]"]
        page.table(
            pd.DataFrame(description.priors, columns=columns),
            "Priors are cut to their range. normal takes a mean and an SD; lognormal a median and "
            "the SD of the log.",
        )


def add_model(page: Page, design: Design, *, priors: bool = True) -> None:
    """The model in words, and its priors. It adds no heading."""
    add_description(page, describe_model(design, priors=priors))
