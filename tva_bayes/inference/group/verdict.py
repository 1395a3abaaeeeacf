"""The checks on a group's chains, with any fault put in the words of the study."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.diagnostics import (
    DIAGNOSTICS,
    Verdict,
    diagnose,
    diagnose_variables,
    judge,
)
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.for_sampler import CORRELATIONS, EFFECTS, SUBJECTS
from tva_bayes.model.results import unit_columns
from tva_bayes.model.variables import posterior_draws

STRAY_DIVERGENCES = 0.001
"""Below this share of the draws, divergences are reported but accepted."""

_DISPUTED = 0.2  # The SD of the chains' means, in posterior SDs.


def _is_redundant(column: Column) -> bool:
    """A histogram is judged by its mean, and guesses by the two values that have deviations."""
    is_later_guess = column.quantity == "guess" and column.label not in ("0", "1")
    return column.quantity in ("m", "K_attentive") or is_later_guess


def _plain(name: str) -> str:
    variable, _, place = name.partition("[")
    place = place.removesuffix("]")
    if variable.endswith("_effect"):
        return f"the effect of {place} on {variable.removesuffix('_effect')}"
    if variable.endswith("_spread"):
        slope = "" if place in ("", "Intercept") else f"the effect of {place} on "
        return f"how much people differ in {slope}{variable.removesuffix('_spread')}"
    if variable.startswith("correlation"):
        return f"the correlation of {place}"
    return f"the typical {name}"


def judge_population(
    bound: BoundModel, posterior: xr.Dataset, statistics: xr.Dataset, places: Mapping[str, Integers]
) -> Verdict:
    """`places` say where each of the model's variables lies among the sampler's coordinates."""
    shared = posterior.drop_dims("subject")
    shared = shared.drop_vars("cutpoints", errors="ignore")
    table, diverging = diagnose_variables(shared).rename(index=_plain), statistics["diverging"]
    tolerated = STRAY_DIVERGENCES * diverging.size
    verdict = judge(table, int(diverging.sum()), tolerated)
    if verdict.divergences >= tolerated:
        jumps = statistics["diverging_coordinate"].values
        verdict.problems.extend(_where_it_diverges(bound, jumps[jumps >= 0], places))
    if not verdict.mixed:
        verdict.problems.extend(_whom_chains_dispute(bound, posterior["deviation"].values))
    return verdict


def _own(bound: BoundModel, place: int) -> str:
    """One of all the subjects' deviations, with advice."""
    subject, column = divmod(place, len(columns := bound.varying_of_column))
    return (
        f"the {bound.varying[columns[column]].parameter} of subject {bound.subjects[subject]}. "
        "Look at those trials, or leave the subject out."
    )


def _where_it_diverges(
    bound: BoundModel, coordinates: Integers, places: Mapping[str, Integers]
) -> Iterator[str]:
    if not len(coordinates):
        return
    commonest = int(np.bincount(coordinates).argmax())
    name = next(name for name, own in places.items() if commonest in own)
    position = commonest - int(places[name].min())
    if name == SUBJECTS:
        yield f"It diverged most often on {_own(bound, position)}"
    elif name == CORRELATIONS:
        yield "It diverged most often on a correlation. Try || in place of | in the formula."
    elif name == EFFECTS:
        name = next(name for name, own in bound.effect_places.items() if position < own.stop)
        yield f"It diverged most often on an effect on {name}."
    else:
        yield f"It diverged most often on {_plain(name.replace('cutpoints', 'm'))}."


def _whom_chains_dispute(bound: BoundModel, deviations: Floats) -> Iterator[str]:
    between_chains = deviations.mean(axis=1).std(axis=0) / (deviations.std(axis=(0, 1)) + 1e-30)
    if between_chains.max() > _DISPUTED:
        yield f"The chains differ most over {_own(bound, int(between_chains.argmax()))}"


def judge_subjects(bound: BoundModel, posterior: xr.Dataset) -> list[Verdict]:
    """The checks on each unit's quantities."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    subject, found = bound.subject_index(bound.units), {}
    for name, draws in unit_columns(bound, posterior_draws(bound, posterior)).items():
        if not _is_redundant(Column.of(name)):
            # A subject's conditions often share a value, which is then checked once.
            _, first, unit = np.unique(np.column_stack([subject, draws[0]]), True, True, axis=0)
            found[name] = diagnose(draws[:, first].reshape(shape))[unit]
    tables = np.stack(list(found.values()), axis=1)
    return [judge(pd.DataFrame(table, list(found), list(DIAGNOSTICS))) for table in tables]


def verdict_columns(verdicts: Sequence[Verdict]) -> xr.Dataset:
    columns = {name: [getattr(verdict, name) for verdict in verdicts] for name in DIAGNOSTICS}
    columns["problems"] = [" ".join(verdict.problems) for verdict in verdicts]
    return xr.Dataset({name: ("unit", values) for name, values in columns.items()})
