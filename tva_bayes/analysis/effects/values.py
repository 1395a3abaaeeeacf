"""Each quantity in the population, by draw and condition.

K is the mean over people. The rest are the typical person's.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tva_bayes.common.arrays import Floats
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import Arrays
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import capacities, typical_subject
from tva_bayes.model.results import row_columns

CAPACITIES = ("K", "K_attentive")
NUMBERS_A_ROW = 40  # About how many quantities `unit_columns` makes.


def quantity_names(bound: BoundModel, drawn: Draws) -> list[str]:
    """The columns of the estimates that are estimated, other than K's histogram."""
    names = row_columns(bound, typical_subject(bound, drawn[:1]), bound.units[:1])
    return [name for name in names if bound.sources(name) and Column.of(name).quantity != "m"]


def population_values(
    bound: BoundModel, drawn: Draws, rows: pd.DataFrame, names: Sequence[str]
) -> Arrays:
    """Some quantities as (draw, row). Outside a group they are the subject's own."""
    found: dict[str, list[Floats]] = {name: [] for name in names}
    averaged = [name for name in names if name in CAPACITIES and bound.is_group]
    for name in averaged:
        found[name] = [k.mean(axis=1) for k in capacities(bound, drawn, rows, lapses=name == "K")]
    if others := [name for name in names if name not in averaged]:
        for batch in typical_subject(bound, drawn).batches(NUMBERS_A_ROW * len(rows)):
            columns = row_columns(bound, batch, rows)
            for name in others:
                found[name].append(columns[name])
    return {name: np.concatenate(parts) for name, parts in found.items()}


def statistic_of(bound: BoundModel, name: str) -> str:
    """What `population_values` gives of people's values. A normal one's median is its mean."""
    if not bound.is_group:
        return ""
    is_normal = name in bound.parameters and bound.parameters[name].link_name == "identity"
    return "mean" if name in CAPACITIES or is_normal else "median"
