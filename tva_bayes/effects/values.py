"""Each quantity in the population, by draw and condition.

K is the mean over people. The rest are the typical person's.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tva_bayes.model.conditions import sources
from tva_bayes.model.design import Design
from tva_bayes.model.draws import batches
from tva_bayes.model.maths import Arrays
from tva_bayes.model.people import capacities, typical_subject
from tva_bayes.model.results import unit_columns
from tva_bayes.race.rows import Floats

CAPACITIES = ("K", "K_attentive")
NUMBERS_A_ROW = 40  # About how many quantities `unit_columns` makes.


def quantity_names(design: Design, raw: Arrays) -> list[str]:
    """The columns of the estimates that are estimated, other than K's histogram."""
    first = {name: value[:1] for name, value in raw.items()}
    names = unit_columns(design, first, design.units[:1])
    return [name for name in names if sources(design, name) not in ([], ["m"])]


def population_values(
    design: Design, raw: Arrays, rows: pd.DataFrame, names: Sequence[str]
) -> Arrays:
    """Some quantities as (draw, row)."""
    found: dict[str, list[Floats]] = {name: [] for name in names}
    for name in set(names) & set(CAPACITIES):
        parts = capacities(design, raw, rows, lapses=name == "K")
        found[name] = [k.mean(axis=1) for k in parts]
    if others := [name for name in names if name not in CAPACITIES]:
        for batch in batches(typical_subject(design, raw), NUMBERS_A_ROW * len(rows)):
            columns = unit_columns(design, batch, rows, np.zeros(len(rows), np.int64))
            for name in others:
                found[name].append(columns[name])
    return {name: np.concatenate(parts) for name, parts in found.items()}
