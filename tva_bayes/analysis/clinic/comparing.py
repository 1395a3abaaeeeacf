"""A person's values against those of controls like them, draw by draw."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.effects.values import NUMBERS_A_ROW
from tva_bayes.common.arrays import Floats
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import NUMPY
from tva_bayes.inference.estimates import summarise_draws
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.people import balanced_scores, for_each, representative
from tva_bayes.model.results import Columns, row_columns

_CONTROL_PAIRS = 128
_LEAST_SPREAD = 0.5
"""Of the controls' typical SD. Where they may not differ at all, z would else have no limit."""


class Scale(NamedTuple):
    """That on which a quantity is compared with the controls'."""

    of: Callable[[Floats], Floats]
    is_normal: bool

    @classmethod
    def for_quantity(cls, bound: BoundModel, name: str) -> Scale:
        found = bound.sources(name)
        if len(found) != 1 or found[0] in ("w", "m") or name.startswith("K"):
            return cls(np.asarray, False)
        parameter = bound.parameters[found[0]]
        quantity, factor = bound.task.reported_as.get(parameter.name, (parameter.name, 1))
        if Column.of(name).quantity != quantity:
            return cls(np.asarray, False)
        ends = np.nextafter(parameter.lower, 1e9), np.nextafter(parameter.upper, 0)
        return cls(lambda values: parameter.link(np.clip(values / factor, *ends), NUMPY), True)


def control_values(norms: Norms, rows: pd.DataFrame) -> Iterator[tuple[slice, Columns]]:
    """For a few of the draws at a time, each quantity as (draw, control, row)."""
    bound, start = norms.bound, 0
    scores = balanced_scores(bound, _CONTROL_PAIRS)
    frame, whose = for_each(rows, len(scores))
    for batch in norms.drawn.batches(NUMBERS_A_ROW * len(frame) // 4):
        columns = row_columns(bound, representative(bound, batch, scores), frame, whose)
        shaped = {k: v.reshape(-1, len(scores), len(rows)) for k, v in columns.items()}
        yield slice(start, start := start + batch.count), shaped


class Tally:
    """Gathers one quantity's comparison, a few draws at a time."""

    def __init__(self, scale: Scale) -> None:
        self.scale, self._parts = scale, list[Floats]()

    def add(self, own: Floats, others: Floats, expected: Floats) -> None:
        """`own` is (draw, row) and `others` (draw, control, row), both on the scale. `expected` is
        the controls' mean in the quantity's own units."""
        below = (others < own[:, None]).mean(axis=1)
        self._parts.append(
            np.stack([expected, own - others.mean(axis=1), others.std(axis=1), below])
        )

    def columns(self, *, is_placed: Floats) -> list[dict[str, float]]:
        """For each row: `controls`, `z` and `percentile`, with the ends of their intervals."""
        expected, distance, spread, below = np.concatenate(self._parts, axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            z = distance / np.maximum(spread, _LEAST_SPREAD * np.sqrt((spread**2).mean(axis=0)))
        found = {"controls": expected, "z": z}
        found["percentile"] = 100 * (ndtr(z) if self.scale.is_normal else below)
        table: dict[str, Floats] = {}
        for title, draws in found.items():
            table |= interval_columns(title, np.where(is_placed, draws, np.nan))
        table["z"] = np.where(is_placed, np.median(z, axis=0), np.nan)
        return rows_of(table)


def interval_columns(title: str, draws: Floats) -> dict[str, Floats]:
    mean, _, lower, upper = summarise_draws(draws).T
    return {title: mean, f"{title}_lower": lower, f"{title}_upper": upper}


def rows_of(table: Mapping[str, Floats]) -> list[dict[str, float]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
