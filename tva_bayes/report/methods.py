"""What a journal needs: a methods paragraph for this very analysis, and a table of its results."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from tva_bayes.data.values import count
from tva_bayes.inference.diagnostics import LARGEST_R_HAT, SMALLEST_ESS
from tva_bayes.inference.one_subject import library_versions
from tva_bayes.inference.view import FitView
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Structure
from tva_bayes.report.formats import number
from tva_bayes.report.page import Page
from tva_bayes.report.references import REFERENCES
from tva_bayes.report.sections import ModelDescription, describe_model

_MOST_ROWS = 40


class Procedure(NamedTuple):
    """How one fit was made."""

    description: ModelDescription
    attrs: dict[Any, Any]
    subjects: Sequence[str]
    trials: int


def procedure(view: FitView) -> Procedure:
    description = describe_model(view.bound, priors=view.method != "ml")
    subjects = pd.unique(view.trials["subject"].values).tolist()
    return Procedure(description, dict(view.tree.attrs), subjects, view.trials.sizes["trial"])


def joined(parts: Iterable[object]) -> str:
    *others, last = dict.fromkeys(map(str, parts))
    return f"{', '.join(others)} and {last}" if others else last


def _span(values: Iterable[int]) -> str:
    lowest, *_, highest = sorted([*values] * 2)
    return f"{lowest:,}" if lowest == highest else f"{lowest:,} to {highest:,}"


def software(fits: Sequence[Mapping[str, Any]] = ()) -> str:
    """What made the fits with these attributes, or else what is running now."""
    own = joined([fit["tva_bayes_version"] for fit in fits] or [version("tva-bayes")])
    used = [json.loads(fit.get("libraries", "{}")) for fit in fits] or [library_versions()]
    libraries = [f"{name} {release}" for each in used for name, release in each.items()]
    built_on = f", on {joined(libraries)}" if libraries else ""
    return (
        "The analysis rests on the Theory of Visual Attention (TVA; Bundesen, 1990). It was done "
        f"in tva-bayes {own}{built_on} (for PyMC, see Abril-Pla et al., 2023)."
    )


def model_sentences(description: ModelDescription) -> Iterator[str]:
    yield from (text.rstrip(".") + "." for text in description.sentences)
    if description.priors:
        priors = "; ".join(f"{name}, {prior}" for name, prior, *_ in description.priors)
        yield (
            f"The priors were: {priors}. Each is cut to its parameter's range; normal takes a mean "
            "and an SD, and lognormal a median and the SD of the log."
        )


def compared_sentences(models: Mapping[str, ModelDescription]) -> Iterator[str]:
    """What the models share, and then what each has of its own."""
    first, *others = models.values()
    sentences = tuple(s for s in first.sentences if all(s in own.sentences for own in others))
    priors = tuple(p for p in first.priors if all(p in own.priors for own in others))
    yield "This holds for all the models."
    yield from model_sentences(ModelDescription(sentences, priors))
    for name, own in models.items():
        yield f"This holds for “{name}”."
        yield from (text.rstrip(".") + "." for text in own.sentences if text not in sentences)
        if more := [f"{row[0]}, {row[1]}" for row in own.priors if row not in priors]:
            yield f"Its further priors were: {'; '.join(more)}."


def planning_sentences(model: Model, design: xr.Dataset, *, priors: bool) -> Iterator[str]:
    """For an analysis that has a model and a design, but no fits."""
    yield software()
    yield from model_sentences(describe_model(Structure.of(model, design), priors=priors))


def fitting_sentences(fits: Sequence[Procedure]) -> Iterator[str]:
    """For separate fits of one model, or for one group fit."""
    attrs, people = [fit.attrs for fit in fits], {name for fit in fits for name in fit.subjects}
    yield software(attrs)
    who, trials = count(len(people), "participant"), _span(fit.trials for fit in fits)
    if attrs[0]["kind"] == "group":
        yield (
            f"The {trials} trials of {who} were fitted in one hierarchical model, in which people "
            "vary normally around the population, on each parameter's link scale."
        )
    elif len(fits) == 1:
        yield f"The model was fitted to {trials} trials of one participant."
    else:
        yield f"There were {len(fits):,} separate fits for {who}, of {trials} trials each."
    descriptions = [fit.description for fit in fits]
    usual = max(dict.fromkeys(descriptions), key=descriptions.count)
    yield from model_sentences(usual)
    if others := len(fits) - descriptions.count(usual):
        yield f"For {count(others, 'fit')} with other displays, the model differed accordingly."
    yield from estimation_sentences(attrs)


def estimation_sentences(attrs: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if attrs[0]["method"] == "ml":
        yield (
            "The likelihood was maximised from several starting points, and 95% intervals come "
            "from its curvature."
        )
    else:
        yield from _sampling(pd.DataFrame(attrs))
    if failed := sum(not fit["converged"] for fit in attrs):
        yield f"{failed} of {count(len(attrs), 'fit')} did NOT CONVERGE."
    else:
        yield "The fit converged." if len(attrs) == 1 else "All fits converged."


def _sampling(attrs: pd.DataFrame) -> Iterator[str]:
    sampler = pd.DataFrame(map(json.loads, attrs["sampler"]))
    yield (
        "Posteriors were sampled with the No-U-Turn Sampler (Hoffman & Gelman, 2014), in "
        f"{_span(sampler['chains'])} chains of {_span(sampler['draws'])} draws after warm-up "
        f"(seed {joined(attrs['seed'])}). Estimates are posterior means with central 95% intervals."
    )
    least = min(attrs["ess_bulk"].min(), attrs["ess_tail"].min())
    yield (
        f"Convergence needed an R-hat of at most {LARGEST_R_HAT} and effective sample sizes of at "
        f"least {SMALLEST_ESS} (Vehtari et al., 2021). The worst were "
        f"{number(attrs['r_hat'].max(), 3)} and {number(least, 0)}, with "
        f"{count(int(attrs['divergences'].sum()), 'divergent transition')}."
    )


def add_for_paper(
    page: Page, sentences: Iterable[str], tables: Mapping[str, pd.DataFrame], whose: str = ""
) -> None:
    """`tables` are by caption."""
    page.section(f"For a paper{whose}")
    page.text(
        "To paste a table into Word, select it and copy. The figures are also saved as PDF, in the",
        "folder figures beside this report.",
    )
    for caption, table in tables.items():
        more = f" These are the first {_MOST_ROWS} rows." if len(table) > _MOST_ROWS else ""
        if len(table):
            page.table_for_paper(table.head(_MOST_ROWS), caption + more)
    add_methods(page, sentences)


def add_methods(page: Page, sentences: Iterable[str]) -> None:
    paragraph = " ".join(sentences)
    page.heading("Methods")
    page.text(paragraph)
    page.heading("References")
    page.bullets(work for citation, work in REFERENCES.items() if citation in paragraph)


def side_by_side(rows: Iterable[str], columns: Iterable[str], cells: Iterable[str]) -> pd.DataFrame:
    """A table with each cell in its row and column, which keep the order in which they come."""
    table: dict[str, dict[str, str]] = {}
    for row, column, text in zip(rows, columns, cells, strict=True):
        table.setdefault(row, {"": row})[column] = text
    return pd.DataFrame(table.values()).fillna("")
