"""The checks on a group's chains, with any fault put in the words of the study."""

import re
from collections.abc import Sequence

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
from tva_bayes.race.rows import Floats

STRAY_DIVERGENCES = 0.001
"""Below this share of the draws, divergences are reported but accepted."""

_COORDINATES = re.compile(r".*_standardized|cholesky\d+|cutpoints")
# A histogram is judged by its mean, and guesses by the two values that have deviations.
_REDUNDANT = re.compile(r"m\d+|guess(?![01]$).*|K_attentive")


def _plain(name: str) -> str:
    variable, _, place = name.partition("[")
    place = place.removesuffix("]")
    if variable.endswith("_effect"):
        return f"the effect of {place} on {variable.removesuffix('_effect')}"
    if variable.endswith("_spread"):
        slope = "" if place == "Intercept" else f"the effect of {place} on "
        return f"how much people differ in {slope}{variable.removesuffix('_spread')}"
    if variable.startswith("correlation"):
        return f"the correlation of {place}"
    return f"the typical {name}"


def judge_population(design: Design, posterior: xr.Dataset, diverging: Floats) -> Verdict:
    shared = posterior.drop_dims("subject")
    shared = shared.drop_vars([name for name in shared if _COORDINATES.fullmatch(str(name))])
    table, divergences = diagnose_variables(shared).rename(index=_plain), int(diverging.sum())
    table = table[~table.index.duplicated()]
    verdict = judge(table, divergences, tolerated=STRAY_DIVERGENCES * diverging.size)
    if verdict.problems:
        verdict.problems.extend(_blame(design, posterior, diverging))
    return verdict


def _blame(design: Design, posterior: xr.Dataset, diverging: Floats) -> list[str]:
    """The subject whose values differ most between the chains, or where the sampler diverged."""
    draws = posterior["deviation"].values
    draws = (draws - draws.mean(axis=(0, 1))) / (draws.std(axis=(0, 1)) + 1e-30)
    between_chains = draws.mean(axis=1).std(axis=0)
    suspects = [("The chains differ most over", between_chains, 0.2)]
    if count := int(diverging.sum()):
        shift = abs(draws[diverging.astype(bool)].mean(axis=0))
        suspects.append(("The divergences go with extreme values of", shift, 1 + 3 / count**0.5))
    sentences = []
    for lead, distance, enough in suspects:
        subject, column = np.unravel_index(np.nan_to_num(distance).argmax(), distance.shape)
        if distance[subject, column] > enough:
            name = design.effects[pooling.effect_of_column(design)[column]].parameter
            sentences.append(
                f"{lead} the {name} of subject {design.subjects[subject]}. Look at those trials, "
                "or leave the subject out with --where."
            )
    return sentences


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
