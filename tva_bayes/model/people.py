"""People who were not in a group fit: the typical one, and a sample to average over.

Each function gives `raw` draws in which `deviation` is those people's.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from tva_bayes.model import equations
from tva_bayes.model.conditions import Conditions
from tva_bayes.model.design import Design
from tva_bayes.model.draws import batches, deviation_factor
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.race.rows import Floats, Integers

_PAIRS = 64


def typical_subject(design: Design, raw: Arrays) -> Arrays:
    """One person at the centre of the population."""
    width = max(columns.stop for columns in design.deviation_columns.values())
    return raw | {"deviation": np.zeros((len(next(iter(raw.values()))), 1, width))}


def balanced_scores(width: int, pairs: int) -> Floats:
    """Evenly spread normal scores in mirrored pairs, with exactly unit covariance."""
    power = (max(pairs, 2 * width) - 1).bit_length()
    half = stats.norm.ppf(stats.qmc.Sobol(width, rng=0).random_base2(power))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([half, -half])


def representative(design: Design, raw: Arrays, scores: Floats) -> Arrays:
    """A person for each of `balanced_scores`.

    All draws share the scores, since noise in an average over people would pass for uncertainty
    about the population.
    """
    return raw | {"deviation": scores @ deviation_factor(design, raw).mT}


def for_each(rows: pd.DataFrame, people: int) -> tuple[pd.DataFrame, Integers]:
    """The rows once for each person, and whose each is."""
    repeated = rows.iloc[np.tile(np.arange(len(rows)), people)].reset_index(drop=True)
    return repeated, np.repeat(np.arange(people), len(rows))


def capacities(
    design: Design, raw: Arrays, rows: pd.DataFrame, *, lapses: bool = True
) -> Iterator[Floats]:
    """For a few draws at a time, representative people's E[K] as (draw, person, row)."""
    scores = balanced_scores(raw["deviation"].shape[-1], _PAIRS)
    data, names = design.cells(*for_each(rows, len(scores))), (*design.capacity.names, "lapse")
    size = len(scores) * max(len(rows) * (design.max_k + 1), scores.shape[1])
    for batch in batches(raw, size):
        people = representative(design, batch, scores)
        values = equations.parameter_values(design, people, data, NUMPY, names)
        k = equations.histogram(design, values, NUMPY, lapses=lapses) @ np.arange(design.max_k + 1)
        k = np.broadcast_to(k, (len(people["deviation"]), len(scores) * len(rows)))
        yield k.reshape(-1, len(scores), len(rows))


def capacity_in_items(design: Design, raw: Arrays) -> tuple[Floats, Floats]:
    """(draw, term): the mean and the SD over people of K at the reference, then of each effect."""
    predictor = design.predictors.get(design.capacity.names[0])
    rows, to_effects = Conditions(design).basis(predictor.fixed if predictor else None)
    means, spreads = [], []
    for k in capacities(design, raw, rows):
        own = k @ to_effects.T
        means.append(own.mean(axis=1))
        spreads.append(own.std(axis=1))
    return np.concatenate(means), np.concatenate(spreads)
