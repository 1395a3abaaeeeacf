"""People who were not in a group fit: the typical one, new ones, and a sample to average over.

Each function gives draws whose `deviation` is those people's.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.conditions import Conditions
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues
from tva_bayes.model.structure import Structure
from tva_bayes.tasks.task import by_row

_PAIRS = 64


def column_sd(structure: Structure, drawn: Draws) -> Floats:
    """The SD of each of a subject's deviations."""
    steps = np.array([effect.step for effect in structure.varying])
    return np.asarray(
        (NUMPY.join(list(drawn.spreads.values())) / steps)[..., structure.varying_of_column]
    )


def deviation_factor(structure: Structure, drawn: Draws) -> Floats:
    """(draw, ·, ·): the Cholesky factor of the covariance of a subject's deviations."""
    sd = column_sd(structure, drawn)
    factor = np.tile(np.eye(sd.shape[1]), (len(sd), 1, 1))
    for block, correlation in zip(structure.correlated_blocks, drawn.correlations, strict=True):
        columns = np.searchsorted(structure.varying_of_column, block)
        factor[:, columns[:, None], columns] = np.linalg.cholesky(correlation)
    return np.asarray(sd[:, :, None] * factor)


def typical_subject(structure: Structure, drawn: Draws) -> Draws:
    """One person at the centre of the population. Outside a group, that is the subject."""
    if not structure.is_group:
        return drawn
    return drawn.with_people(np.zeros((drawn.count, 1, len(structure.varying_of_column))))


def new_subjects(
    structure: Structure, drawn: Draws, people: int, rng: np.random.Generator
) -> Draws:
    factor = deviation_factor(structure, drawn)
    return drawn.with_people(
        rng.standard_normal((len(factor), people, factor.shape[1])) @ factor.mT
    )


def balanced_scores(structure: Structure, pairs: int) -> Floats:
    """Evenly spread normal scores in mirrored pairs, with exactly unit covariance."""
    from scipy import stats

    width = len(structure.varying_of_column)
    power = (max(pairs, 2 * width) - 1).bit_length()
    half = stats.norm.ppf(stats.qmc.Sobol(width, rng=0).random_base2(power))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([half, -half])


def representative(structure: Structure, drawn: Draws, scores: Floats) -> Draws:
    """A person for each of `balanced_scores`.

    All draws share the scores, since noise in an average over people would pass for uncertainty
    about the population.
    """
    return drawn.with_people(scores @ deviation_factor(structure, drawn).mT)


def for_each(rows: pd.DataFrame, people: int) -> tuple[pd.DataFrame, Integers]:
    """The rows once for each person, and whose each is."""
    repeated = rows.iloc[np.tile(np.arange(len(rows)), people)].reset_index(drop=True)
    return repeated, np.repeat(np.arange(people), len(rows))


def capacities(
    structure: Structure, drawn: Draws, rows: pd.DataFrame, *, lapses: bool = True
) -> Iterator[Floats]:
    """For a few draws at a time, representative people's E[K] as (draw, person, row)."""
    task, scores = structure.task, balanced_scores(structure, _PAIRS)
    placed, names = structure.place(*for_each(rows, len(scores))), (*task.capacity.names, "lapse")
    for batch in drawn.batches(len(scores) * max(len(rows) * (task.max_k + 1), scores.shape[1])):
        values = CellValues(
            structure, representative(structure, batch, scores), placed.cells, NUMPY
        )
        m = task.histogram(by_row(values.all(names), placed.cell_of_row), NUMPY, lapses=lapses)
        k = np.broadcast_to(m @ np.arange(task.max_k + 1), (batch.count, len(scores) * len(rows)))
        yield k.reshape(-1, len(scores), len(rows))


def capacity_in_items(bound: BoundModel, drawn: Draws) -> tuple[Floats, Floats]:
    """(draw, term): the mean and the SD over people of K at the reference, then of each effect."""
    predictor = bound.predictors.get(bound.task.capacity.names[0])
    rows, to_effects = Conditions(bound).basis(predictor.fixed if predictor else None)
    means, spreads = [], []
    for k in capacities(bound, drawn, rows):
        own = k @ to_effects.T
        means.append(own.mean(axis=1))
        spreads.append(own.std(axis=1))
    return np.concatenate(means), np.concatenate(spreads)
