"""Rates, p_E and scores for any displays, with intervals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.analysis.prediction.observers import Observer, Source, observers
from tva_bayes.analysis.prediction.paradigms import DesignLike, as_trials
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.data import display_types, exposure_levels
from tva_bayes.data.names import apart
from tva_bayes.data.symbols import joined
from tva_bayes.families.maths import Arrays
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.model.draws import Draws
from tva_bayes.model.results import values_in
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Arranged
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.report import as_report
from tva_bayes.tasks.report.scores import Displays

type OwnPrediction = list[dict[str, Any]]
"""One observer's columns of the three tables."""

MOST_DRAWS = 10_000
MOST_ROWS = 5_000_000
_NUMBERS_AT_ONCE = 500_000
_TAKEN = {"display", "layout", "exposure", "masked", "score", "position", "role", "converged"}
_TAKEN |= {"mean_score", "probability", "rate", "p_encoded"}


class Prediction(NamedTuple):
    """Each table names the person and the display: `layout` is such as TT00DD.

    Each quantity has `_lower` and `_upper`, which are blank for given parameters. In change
    detection and temporal order, `mean_score` is an answer's chance, and only `scores` has rows.
    """

    scores: pd.DataFrame
    """`mean_score`, a row a display."""
    distribution: pd.DataFrame
    """`probability`, a row a display and `score`."""
    items: pd.DataFrame
    """`rate` (Hz) and `p_encoded`, a row a display and occupied `position`."""


def predict(
    source: Source,
    design: DesignLike | None = None,
    model: Model | None = None,
    *,
    draws: int = 200,
    seed: int = 0,
) -> Prediction:
    """What each person is expected to do with each distinct display of a design.

    Parameters
    ----------
    source
        A fit, several fits, or parameters as `simulate` takes them.
    design
        As in `simulate`. By default each fit's own displays, with jittered exposures pooled.
    draws
        How many draws make the 95% intervals. These are for the expected values, not for a new
        experiment's. The estimate is the posterior mean, or the value at the maximum.
    """
    check_seed(seed)
    check_count("draws", draws, 2, MOST_DRAWS)
    trials = None if design is None else as_trials(design)
    people = observers(source, trials, model, draws, seed)
    return joined_prediction(own_prediction(each, pool=trials is None) for each in people)


def own_prediction(observer: Observer, *, pool: bool) -> OwnPrediction:
    """With `pool`, jittered exposures count as one."""
    if "reported" not in observer.trials:
        return _predict_answers(observer)
    if pool:
        pooled = "trial", exposure_levels(observer.trials["exposure"].values)
        observer = observer._replace(trials=observer.trials.assign(exposure=pooled))
    return _predict(observer)


def joined_prediction(people: Iterable[OwnPrediction]) -> Prediction:
    parts, rows = [], 0
    for part in people:
        parts.append(part)
        if (rows := rows + len(part[-1].get("position", ()))) > MOST_ROWS:
            raise InputError(f"A prediction has at most {MOST_ROWS:,} rows. Use fewer displays.")
    return Prediction(*(_joined(tables) for tables in zip(*parts, strict=True)))


def _joined(parts: Sequence[dict[str, Any]]) -> pd.DataFrame:
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def _predict(observer: Observer) -> OwnPrediction:
    structure, trials = observer.structure, observer.trials
    first, _ = distinct_rows(structure.task.kinds(observer.arranged().shown))
    target, distractor = (trials[name].values[first] for name in ("target", "distractor"))
    about = {
        "display": display_types(trials)[first],
        "layout": joined(np.where(target, "T", np.where(distractor, "D", "0"))),
        "exposure": trials["exposure"].values[first],
        "masked": trials["masked"].values[first],
    } | {apart(name, _TAKEN): trials[name].values[first] for name in structure.covariates}

    step = max(1, _NUMBERS_AT_ONCE // (observer.drawn.count * target.shape[1]))
    blocks = [
        _summarise(observer._replace(trials=trials.isel(trial=first[start : start + step])))
        for start in range(0, len(first), step)
    ]
    found = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def table(quantities: list[str], cell: tuple[Any, ...], **extra: Any) -> dict[str, Any]:
        columns = observer.labels(_TAKEN) | {k: v[cell[0]] for k, v in about.items()} | extra
        for name in quantities:
            names = name, f"{name}_lower", f"{name}_upper"
            columns |= dict(zip(names, found[name][cell].T, strict=True))
        return columns | {"converged": observer.converged}

    order = np.lexsort([about[name] for name in ("layout", "exposure", "masked", "display")])
    row, score = np.nonzero(np.arange(target.shape[1] + 1) <= target.sum(axis=1)[order, None])
    shown, place = np.nonzero((target | distractor)[order])
    role = np.where(target[order[shown], place], "target", "distractor")
    return [
        table(["mean_score"], (order,)),
        table(["probability"], (order[row], score), score=score),
        table(["rate", "p_encoded"], (order[shown], place), position=place + 1, role=role),
    ]


def _displays(observer: Observer, drawn: Draws, arranged: Arranged) -> Displays:
    values = values_in(observer.structure, drawn, arranged)
    return Displays.of(as_report(observer.structure.task), values, arranged.shown)


def _summarise(observer: Observer) -> Arrays:
    """Each quantity by trial, with the estimate and its interval on the last axis."""
    arranged = observer.arranged()

    def evaluate(drawn: Draws) -> Arrays:
        found = _displays(observer, drawn, arranged)
        probability, stored = found.score_distribution(), found.encoding_probability()
        # With one exposure, only a rate's product with it is known.
        rates = np.nan if observer.structure.task.reported_as else found.race["rates"]
        values = {
            "mean_score": probability @ np.arange(probability.shape[-1]),
            "probability": probability,
            "rate": np.broadcast_to(rates, stored.shape),
            "p_encoded": stored,
        }
        return {name: value[:, found.of_trial] for name, value in values.items()}

    return _with_intervals(observer, evaluate)


def _predict_answers(observer: Observer) -> OwnPrediction:
    """For a task with a few answers, their chances in each of its cells."""
    structure, arranged = observer.structure, observer.arranged()
    cells = structure.task.cells(observer.trials)
    cell = cells.groupby(list(cells.columns)).ngroup().to_numpy()
    shares = (cell[:, None] == np.arange(cell.max() + 1)) / np.bincount(cell)
    cells = cells.iloc[np.unique(cell, return_index=True)[1]]

    def evaluate(drawn: Draws) -> Arrays:
        values = values_in(structure, drawn, arranged)
        found = structure.task.expected_measures(values, arranged.shown)
        return {name: chances @ shares for name, chances in found.items()}

    found = _with_intervals(observer, evaluate)
    table = pd.concat(cells.assign(display=name or cells["display"]) for name in found)
    columns = observer.labels({*_TAKEN, *cells}) | {k: table[k].to_numpy() for k in table.columns}
    names = "mean_score", "mean_score_lower", "mean_score_upper"
    columns |= dict(zip(names, np.concatenate(list(found.values())).T, strict=True))
    return [columns | {"converged": observer.converged}, {}, {}]


def _with_intervals(observer: Observer, evaluate: Callable[[Draws], Arrays]) -> Arrays:
    by_draw, summaries = evaluate(observer.drawn), {}
    is_given = observer.point is observer.drawn
    centre = by_draw if is_given or observer.point is None else evaluate(observer.point)
    for name, values in by_draw.items():
        ends = np.quantile(values, INTERVAL, axis=0) * (np.nan if is_given else 1)
        summaries[name] = np.stack([centre[name].mean(axis=0), *ends], axis=-1)
    return summaries
