"""The table of `correlations.csv`: of people's true values, so free of measurement error.

The joint model of a measure and a parameter is the measure's own distribution times the parameter's
given the measure. The second is the group model with the measure in its formula, and the first is
normal, with a spread that is as uncertain as the number of people leaves it.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from tva_bayes.analysis.effects.summaries import as_table, summary
from tva_bayes.analysis.effects.values import NUMBERS_A_ROW, quantity_names
from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.view import group_view
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.conditions import Conditions
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import balanced_scores, representative
from tva_bayes.model.results import row_columns

_DRAWS = 2000
_LEAST_PAIRS = 128
_MOST_CONDITIONS = 12


def correlations(fit: xr.DataTree) -> pd.DataFrame:
    """Each quantity's correlation with each measure in its formula, and with each other quantity
    that the model lets it correlate with. `fit_group` with `correlate` gives both.

    C and alpha are on the log scale, and a person's conditions are averaged. `estimate` is over
    people like the whole sample. `partial` holds the formulas' other measures and groups constant.
    """
    view = group_view(fit)
    bound, drawn = view.bound, view.some_draws(_DRAWS)
    names = [n for n in quantity_names(bound, drawn) if Column.of(n).about.is_main]
    if not (pairs := list(correlated_pairs(bound, names))):
        raise InputError(f"This model has no correlations. Fit it with {option('correlate')}.")
    names = [name for name in names if any(name in pair for pair in pairs)]
    people = _people(bound)
    described = pd.get_dummies(people, columns=_groups(bound, people), drop_first=True)
    covariance = _covariance(bound, drawn, people, described.to_numpy(float), names)
    columns = [*names, *described.columns]

    rows = []
    for name, other in pairs:
        pair = [columns.index(name), columns.index(other)]
        held = [i for i in range(len(names), len(columns)) if i not in pair]
        known = not {name, other} & set(view.unidentified)
        row = {"parameter": name, "with": other, "people": len(people)}
        row |= summary(view, _partial(covariance, pair, []), signed=True, known=known)
        partial = summary(view, _partial(covariance, pair, held), signed=False, known=known)
        row |= {"partial": partial["estimate"]}
        row |= {f"partial_{end}": partial[end] for end in ("lower", "upper")}
        row["held_constant"] = ", ".join(name for name in people.columns if name != other)
        marks = (view.population_marks.get(each, "") for each in (name, other))
        rows.append(row | {"mark": next(filter(None, marks), "")})
    return as_table(view, rows)


def correlated_pairs(bound: BoundModel, names: list[str]) -> Iterator[tuple[str, str]]:
    conditions = Conditions(bound)
    between = conditions.between_subjects()
    for name in names:
        measures = [c for c in conditions.covariates_of(name) if c in between]
        yield from ((name, measure) for measure in measures)
    blocks = [{bound.varying[i].parameter for i in block} for block in bound.correlated_blocks]
    for pair in itertools.combinations(names, 2):
        first, second = (_leading(bound, name) for name in pair)
        is_one_built_on_the_other = bool(
            {*bound.sources(pair[0])} & {*bound.sources(pair[1])} - {"lapse"}
        )
        if (
            first != second
            and not is_one_built_on_the_other
            and any({first, second} <= block for block in blocks)
        ):
            yield pair


def _leading(bound: BoundModel, name: str) -> str:
    return bound.task.aliases(bound.model).get(name) or bound.sources(name)[0]


def _people(bound: BoundModel) -> pd.DataFrame:
    """The formulas' columns that describe people, with a row a person."""
    between = Conditions(bound).between_subjects()
    return bound.frame.drop_duplicates("subject")[between].reset_index(drop=True)


def _groups(bound: BoundModel, people: pd.DataFrame) -> list[str]:
    return [name for name in people.columns if name in bound.factors]


def _covariance(
    bound: BoundModel, drawn: Draws, people: pd.DataFrame, described: Floats, names: list[str]
) -> Floats:
    """(draw, ·, ·), of the quantities and then the columns of `described`."""
    centred = described - described.mean(axis=0)
    size = centred.shape[1]
    if np.linalg.matrix_rank(centred) < size or len(people) < size + 3:
        raise InputError(
            "Correlations need more people, or measures that do not repeat each other."
        )
    means, within = _moments(bound, drawn, people, names)
    means -= means.mean(axis=1, keepdims=True)
    slopes = np.linalg.pinv(centred) @ means
    curved = means - centred @ slopes
    covariance = np.zeros((drawn.count, len(names) + size, len(names) + size))
    covariance[:, : len(names), : len(names)] = within + curved.mT @ curved / len(people)
    if size:
        # With these degrees of freedom, each measure's variance has its usual χ² interval.
        law = scipy.stats.invwishart(len(people) + size - 2, centred.T @ centred)
        spread = law.rvs(drawn.count, np.random.default_rng(0)).reshape(-1, size, size)
        both = np.concatenate([slopes, np.broadcast_to(np.eye(size), spread.shape)], axis=-1)
        covariance += both.mT @ spread @ both
    return covariance


def _moments(
    bound: BoundModel, drawn: Draws, people: pd.DataFrame, names: list[str]
) -> tuple[Floats, Floats]:
    """The quantities' means among those like each person, as (draw, person, quantity), and their
    covariance around those means."""
    conditions = Conditions(bound)
    grid = conditions.grid(name for name in bound.factors if name not in people)
    grid = grid.iloc[np.random.default_rng(0).permutation(len(grid))[:_MOST_CONDITIONS]]
    scores = balanced_scores(bound, max(_LEAST_PAIRS, len(people)))
    # A score and its mirror image stand for the same person, so that they average to that person.
    person = np.tile(np.arange(len(scores) // 2) % len(people), 2)
    whose = np.repeat(np.arange(len(scores)), len(grid))
    rows = grid.iloc[np.tile(np.arange(len(grid)), len(scores))].reset_index(drop=True)
    rows = rows.assign(**{name: people[name].to_numpy()[person[whose]] for name in people.columns})
    averager = np.eye(len(people))[:, person] / np.bincount(person)[:, None]
    means, covariances = [], []
    for batch in drawn.batches(NUMBERS_A_ROW * len(rows) // 4):
        columns = row_columns(bound, representative(bound, batch, scores), rows, whose)
        values = np.stack([_scaled(name, columns[name]) for name in names], axis=-1)
        values = values.reshape(batch.count, len(scores), len(grid), -1).mean(axis=2)
        means.append(averager @ values)
        around = values - means[-1][:, person]
        covariances.append(around.mT @ around / len(scores))
    return np.concatenate(means), np.concatenate(covariances)


def _scaled(name: str, values: Floats) -> Floats:
    return np.log(values) if Column.of(name).about.kind == "positive" else values


def _partial(covariance: Floats, pair: list[int], held: list[int]) -> Floats:
    """The correlation of a pair, with some others held constant."""
    own, links = covariance[:, pair][..., pair], covariance[:, held][..., pair]
    own = own - links.mT @ np.linalg.solve(covariance[:, held][..., held], links)
    return np.asarray(own[:, 0, 1] / np.sqrt(own[:, 0, 0] * own[:, 1, 1]))
