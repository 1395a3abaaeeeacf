"""What some draws imply: the reported quantities, the scores, and each trial's likelihood."""

import numpy as np
import pandas as pd

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import NUMPY, Array, Arrays
from tva_bayes.families.parameter import Parameter
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues
from tva_bayes.model.structure import Arranged, Structure
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.task import by_row

type Columns = dict[str, Array]
"""Its keys are `Column`s."""


def values_in(structure: Structure, drawn: Draws, arranged: Arranged) -> Arrays:
    """The `values` that the task needs for some trials."""
    return CellValues(structure, drawn, arranged.cells, NUMPY).all()


def row_values(
    structure: Structure,
    drawn: Draws,
    frame: pd.DataFrame,
    subject: Integers | None = None,
    names: tuple[str, ...] = (),
) -> Arrays:
    """The parameters for each row of `frame`, by default as the first person's."""
    placed = structure.place(frame, np.zeros(len(frame), np.int64) if subject is None else subject)
    return by_row(CellValues(structure, drawn, placed.cells, NUMPY).all(names), placed.cell_of_row)


def row_columns(
    structure: Structure, drawn: Draws, frame: pd.DataFrame, subject: Integers | None = None
) -> Columns:
    """Each quantity for each row of `frame`, on the last axis."""
    quantities = structure.task.quantities(row_values(structure, drawn, frame, subject), NUMPY)
    found = {
        Column(name, label): value[..., position]
        for name, (value, labels) in quantities.items()
        for position, label in enumerate(labels or [""])
    }
    shape = np.broadcast_shapes((len(frame),), *(value.shape for value in found.values()))
    return {name: np.broadcast_to(value, shape) for name, value in found.items()}


def unit_columns(bound: BoundModel, drawn: Draws) -> Columns:
    """Each quantity for each subject and condition."""
    return row_columns(bound, drawn, bound.units, bound.subject_index(bound.units))


def label_columns(parameter: Parameter, term: str = "") -> list[Column]:
    """A column for each of a parameter's values, or for a term's effect on each."""
    name = parameter.key if parameter.name == "w" else parameter.name
    return [Column(name, label, term) for label in parameter.labels or [""]]


def reported_effects(structure: Structure, name: str, drawn: Draws) -> Array:
    """(term, label): a parameter's effects as differences from the reference."""
    return structure.predictors[name].to_reference @ structure.effects_on(name, drawn)


def effect_columns(structure: Structure, drawn: Draws) -> Columns:
    """Each fixed effect on its link scale, named like `C ~ group[patient]`. The last axis is 1."""
    found: Columns = {}
    for name, predictor in structure.with_effects.items():
        effects = reported_effects(structure, name, drawn)
        for row, term in enumerate(predictor.names):
            for position, column in enumerate(label_columns(predictor.parameter, term)):
                found[column] = effects[..., row, position, None]
    return found


def result_columns(bound: BoundModel, drawn: Draws) -> Columns:
    return unit_columns(bound, drawn) | effect_columns(bound, drawn)


def expected_scores(structure: Structure, drawn: Draws, arranged: Arranged) -> Floats:
    return structure.task.expected_scores(values_in(structure, drawn, arranged), arranged.shown)


def simulated(
    structure: Structure, drawn: Draws, arranged: Arranged, rng: np.random.Generator
) -> Arrays:
    """Responses to some trials, once for each draw."""
    values = values_in(structure, drawn, arranged)
    return structure.task.simulate(values, arranged.shown, drawn.count, rng)


def trial_log_likelihoods(bound: BoundModel, drawn: Draws) -> Floats:
    """(draw, trial)."""
    parts = (
        bound.task.log_likelihood(values_in(bound, some, bound.arranged), bound.observed, NUMPY)
        for some in drawn.batches(bound.trials.sizes["trial"])
    )
    return np.concatenate(list(parts))


def distinct_trials(bound: BoundModel) -> tuple[Integers, Integers]:
    """One of each set of trials that always have the same likelihood, and each trial's set."""
    responses = (own.values for own in bound.task.responses(bound.trials).data_vars.values())
    return distinct_rows(np.column_stack([bound.task.kinds(bound.arranged.shown), *responses]))


def fit_quality(bound: BoundModel, drawn: Draws) -> pd.DataFrame:
    """The task's summary for each subject and condition, of predictions averaged over the draws."""
    parts = drawn.batches(4 * bound.trials.sizes["trial"])
    total = sum(expected_scores(bound, part, bound.arranged).sum(axis=0) for part in parts)
    return bound.task.summary(bound.trials, np.asarray(total) / drawn.count, bound.unit_of_trial)
