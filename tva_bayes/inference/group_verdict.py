"""The checks on a group's chains, with any fault put in the words of the study."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.inference.diagnostics import (
    DIAGNOSTICS,
    Verdict,
    diagnose,
    diagnose_variables,
    judge,
)
from tva_bayes.inference.fits import posterior_draws
from tva_bayes.model import pooling
from tva_bayes.model.design import Design
from tva_bayes.model.results import unit_columns
from tva_bayes.race.rows import Floats, Integers

STRAY_DIVERGENCES = 0.001
"""Below this share of the draws, divergences are reported but accepted."""

_DISPUTED = 0.2  # The SD of the chains' means, in posterior SDs.
_COORDINATES = re.compile(r".*_standardized|cholesky\d+|cutpoints")
# A histogram is judged by its mean, and guesses by the two values that have deviations.
_REDUNDANT = re.compile(r"m\d+|guess(?![01]$).*|K_attentive")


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
    design: Design, posterior: xr.Dataset, statistics: xr.Dataset, blocks: Mapping[str, list[int]]
) -> Verdict:
    """`blocks` say where each of the model's variables lies among the sampler's coordinates."""
    shared = posterior.drop_dims("subject")
    shared = shared.drop_vars([name for name in shared if _COORDINATES.fullmatch(str(name))])
    table, diverging = diagnose_variables(shared).rename(index=_plain), statistics["diverging"]
    tolerated = STRAY_DIVERGENCES * diverging.size
    verdict = judge(table, int(diverging.sum()), tolerated)
    if verdict.divergences >= tolerated:
        jumps = statistics["diverging_coordinate"].values
        verdict.problems.extend(_where_it_diverges(design, jumps[jumps >= 0], blocks))
    if not verdict.mixed:
        verdict.problems.extend(_whom_chains_dispute(design, posterior["deviation"].values))
    return verdict


def _own(design: Design, place: int) -> str:
    """One of all the subjects' deviations, with advice."""
    subject, column = divmod(place, len(columns := pooling.effect_of_column(design)))
    return (
        f"the {design.effects[columns[column]].parameter} of subject {design.subjects[subject]}. "
        "Look at those trials, or leave the subject out with --where."
    )


def _where_it_diverges(
    design: Design, coordinates: Integers, blocks: Mapping[str, list[int]]
) -> Iterator[str]:
    if not len(coordinates):
        return
    commonest = int(np.bincount(coordinates).argmax())
    name, start = next(
        (k, start) for k, (start, stop) in blocks.items() if start <= commonest < stop
    )
    if name == "deviation_latent":
        yield f"It diverged most often on {_own(design, commonest - start)}"
    elif name.startswith("cholesky"):
        yield "It diverged most often on a correlation. Try || in place of | in the formula."
    elif name.endswith("_standardized"):
        yield f"It diverged most often on an effect on {name.removesuffix('_standardized')}."
    else:
        yield f"It diverged most often on {_plain(name.replace('cutpoints', 'm'))}."


def _whom_chains_dispute(design: Design, deviations: Floats) -> Iterator[str]:
    between_chains = deviations.mean(axis=1).std(axis=0) / (deviations.std(axis=(0, 1)) + 1e-30)
    if between_chains.max() > _DISPUTED:
        yield f"The chains differ most over {_own(design, int(between_chains.argmax()))}"


def judge_subjects(design: Design, posterior: xr.Dataset) -> list[Verdict]:
    """The checks on each unit's quantities."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    subject, found = design.subject_index(design.units), {}
    for name, draws in unit_columns(design, posterior_draws(design, posterior)).items():
        if not _REDUNDANT.fullmatch(name):
            # A subject's conditions often share a value, which is then checked once.
            _, first, unit = np.unique(np.column_stack([subject, draws[0]]), True, True, axis=0)
            found[name] = diagnose(draws[:, first].reshape(shape))[unit]
    tables = np.stack(list(found.values()), axis=1)
    return [judge(pd.DataFrame(table, list(found), list(DIAGNOSTICS))) for table in tables]


def verdict_columns(verdicts: Sequence[Verdict]) -> xr.Dataset:
    columns = {name: [getattr(verdict, name) for verdict in verdicts] for name in DIAGNOSTICS}
    columns["problems"] = [" ".join(verdict.problems) for verdict in verdicts]
    return xr.Dataset({name: ("unit", values) for name, values in columns.items()})
