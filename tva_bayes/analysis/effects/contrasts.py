"""The table of `contrasts.csv`: condition means and their differences, in Hz, items and ms."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.effects.summaries import as_table, summary
from tva_bayes.analysis.effects.values import population_values, quantity_names, statistic_of
from tva_bayes.common.arrays import Floats
from tva_bayes.data.values import label
from tva_bayes.inference.view import sampled_view
from tva_bayes.model.conditions import Conditions, describe

MOST_LEVELS_IN_PAIRS = 6
"""With more, each level is compared with the reference only."""


class Contrast(NamedTuple):
    kind: str
    factor: str
    contrast: str
    within: str
    draws: Floats


def contrasts(fit: xr.DataTree) -> pd.DataFrame:
    """Each quantity in each condition, the differences between conditions, and covariates' slopes.

    `kind` is "mean", "difference", "interaction" (a difference of differences), "slope" or "slope
    difference". Factors that a row does not name under `within` are averaged over with equal
    weights, and covariates are at their mean. `statistic` says whether a group's values are means
    or medians over people. It takes a group's fit or one subject's.
    """
    view = sampled_view(fit)
    bound, drawn, conditions = view.bound, view.draws(), Conditions(view.bound)
    names, alike = quantity_names(bound, drawn), defaultdict(list)
    for name in names:
        alike[conditions.factors_of(name), conditions.covariates_of(name)].append(name)

    rows: dict[str, list[dict[str, Any]]] = {}
    for (factors, covariates), members in alike.items():
        grid, step = conditions.grid(factors), conditions.step
        moved = (grid.assign(**{c: grid[c] + s * step[c]}) for c in covariates for s in (1, -1))
        found = population_values(bound, drawn, pd.concat([grid, *moved]), members)
        levels = {name: conditions.levels[name] for name in factors}
        for name, values in found.items():
            values = values.reshape(len(values), -1, *map(len, levels.values())).swapaxes(0, 1)
            slopes = {
                covariate: (values[2 * i + 1] - values[2 * i + 2]) / (2 * step[covariate])
                for i, covariate in enumerate(covariates)
            }
            known = name not in view.unidentified
            rows[name] = [
                {"parameter": name}
                | dict(zip(Contrast._fields, texts, strict=False))
                | summary(view, draws, signed=texts[0] != "mean", known=known)
                | {"statistic": statistic_of(bound, name)}
                for *texts, draws in compare(values[0], slopes, levels, conditions.terms_of(name))
            ]
    return as_table(view, [row for name in names for row in rows[name]])


def compare(
    values: Floats,
    slopes: Mapping[str, Floats],
    levels: Mapping[str, Sequence[Any]],
    terms: Sequence[frozenset[str]],
) -> Iterator[Contrast]:
    """`values` and `slopes` have an axis of draws, then one for each factor.

    Interactions are given only where the model has a term for them. Effects that add up on the log
    scale would otherwise show one in Hz.
    """

    def interact(*columns: str) -> bool:
        return any(term >= set(columns) for term in terms)

    for within, draws in _strata(values, levels, ()):
        yield Contrast("mean", "", "", within, draws)
    for factor in levels:
        for within, draws in _strata(values, levels, (factor,)):
            for text, a, b in _pairs(levels[factor]):
                yield Contrast("difference", factor, text, within, draws[:, a] - draws[:, b])
    for first, second in itertools.combinations(levels, 2):
        for within, draws in _strata(values, levels, (first, second)):
            pairs = itertools.product(_pairs(levels[first]), _pairs(levels[second]))
            for (one, a, b), (two, c, d) in pairs if interact(first, second) else ():
                gap = draws[:, a] - draws[:, b]
                texts = f"{first}:{second}", f"({one}) x ({two})", within
                yield Contrast("interaction", *texts, gap[:, c] - gap[:, d])
    for covariate, slope in slopes.items():
        yield Contrast("slope", covariate, "", "", slope.reshape(len(slope), -1).mean(axis=1))
        for factor in (name for name in levels if interact(name, covariate)):
            _, draws = next(_strata(slope, levels, (factor,)))
            for level, own in zip(levels[factor], draws.T, strict=True):
                yield Contrast("slope", covariate, "", describe({factor: level}), own)
            for text, a, b in _pairs(levels[factor]):
                both = f"{covariate}:{factor}"
                yield Contrast("slope difference", both, text, "", draws[:, a] - draws[:, b])


def _pairs(levels: Sequence[Any]) -> Iterator[tuple[str, int, int]]:
    for b, a in itertools.combinations(range(len(levels)), 2):
        if b == 0 or len(levels) <= MOST_LEVELS_IN_PAIRS:
            yield f"{label(levels[a])} - {label(levels[b])}", a, b


def _strata(
    values: Floats, levels: Mapping[str, Sequence[Any]], kept: tuple[str, ...]
) -> Iterator[tuple[str, Floats]]:
    """The values by draw and the `kept` factors: overall, at each level of each other factor, and
    in each combination of all the others."""
    others = tuple(name for name in levels if name not in kept)
    for held in dict.fromkeys([(), *((name,) for name in others), others]):
        axes = [1 + list(levels).index(name) for name in (*held, *kept)]
        ordered = np.moveaxis(values, axes, range(1, len(axes) + 1))
        means = ordered.mean(axis=tuple(range(len(axes) + 1, values.ndim)))
        for index in np.ndindex(means.shape[1 : len(held) + 1]):
            at = {name: levels[name][i] for name, i in zip(held, index, strict=True)}
            yield describe(at), means[:, *index]
