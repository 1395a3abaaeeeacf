"""Each quantity in the population, by draw and condition.

K is the mean over people, as a typical histogram is nobody's. The rest are the typical person's.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tva_bayes.effects.conditions import sources
from tva_bayes.effects.people import (
    Sample,
    balanced_scores,
    representative,
    typical_subject,
)
from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.draws import batches
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.results import unit_columns
from tva_bayes.race.rows import Floats

CAPACITIES = ("K", "K_attentive")
NUMBERS_A_ROW = 40  # About how many quantities `unit_columns` makes.
_PAIRS = 64


def quantity_names(design: Design, raw: Arrays) -> list[str]:
    """The columns of the estimates that are estimated, other than K's histogram."""
    first = {name: value[:1] for name, value in raw.items()}
    names = unit_columns(design, first, design.units[:1])
    return [name for name in names if sources(design, name) not in ([], ["m"])]


def for_each(rows: pd.DataFrame, people: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows once for each person, and whose each is."""
    repeated = rows.iloc[np.tile(np.arange(len(rows)), people)].reset_index(drop=True)
    return repeated, np.repeat(np.arange(people), len(rows))


def capacities(
    design: Design, raw: Arrays, rows: pd.DataFrame, *, lapses: bool = True
) -> Iterator[tuple[Sample, Floats]]:
    """For a few draws at a time, a sample of people and their E[K] as (draw, person, row)."""
    scores, rng = balanced_scores(raw["deviation"].shape[-1], _PAIRS), np.random.default_rng(0)
    data = design.cells(*for_each(rows, len(scores)))
    names = [name for name in (*design.capacity.names, "lapse") if design.has(name)]
    size = len(scores) * max(len(rows) * (design.max_k + 1), scores.shape[1])
    for batch in batches(raw, size):
        sample = representative(design, batch, scores, rng)
        values = {n: equations.parameter_value(design, n, sample.raw, data, NUMPY) for n in names}
        k = equations.histogram(design, values, NUMPY, lapses=lapses) @ np.arange(design.max_k + 1)
        k = np.broadcast_to(k, (len(sample.weights), len(scores) * len(rows)))
        yield sample, k.reshape(-1, len(scores), len(rows))


def population_values(
    design: Design, raw: Arrays, rows: pd.DataFrame, names: Sequence[str]
) -> Arrays:
    """Some quantities as (draw, row)."""
    found: dict[str, list[Floats]] = {name: [] for name in names}
    for name in set(names) & set(CAPACITIES):
        parts = capacities(design, raw, rows, lapses=name == "K")
        found[name] = [sample.mean(k) for sample, k in parts]
    if others := [name for name in names if name not in CAPACITIES]:
        for batch in batches(typical_subject(raw), NUMBERS_A_ROW * len(rows)):
            columns = unit_columns(design, batch, rows, np.zeros(len(rows), np.int64))
            for name in others:
                found[name].append(columns[name])
    return {name: np.concatenate(parts) for name, parts in found.items()}
