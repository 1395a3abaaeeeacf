"""The race on some displays, as three tables: of rates, of K's histograms and of thresholds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.families.maths import Array, Arrays, Maths
from tva_bayes.families.rates import SPEED
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.racing.parameters import ONE_EXPOSURE, RaceTask
from tva_bayes.tasks.task import by_row

RATES, HISTOGRAMS, THRESHOLDS = range(3)
ENDLESS = 1e5
"""An exposure, in ms, within which every race finishes."""
CEILING = 0.95
"""Beyond this share of what an endless exposure gives, scores say little of C and t0."""


class Tables(NamedTuple):
    """What each row of the three tables is made from."""

    cell_of_row: Arrays
    target: Array  # (row of rates, location), as 0 and 1
    distractor: Array
    unmasked: Array  # (row of thresholds,)
    place: Arrays
    """For C and alpha, if they have several values: which of them each location has."""
    weight_basis: Array | None  # (contrast, location)
    side: Array | None
    """If attention drifts, each location's region as 1 or −1."""


class Shown(NamedTuple):
    """Apart from the `tables`, each has a row for each trial."""

    tables: Tables
    row: Integers
    """(trial, 3): its row in each table."""
    lengths: tuple[int, ...]
    """Of the three tables."""
    guess_cell: Integers
    exposure: Floats
    target: Flags
    distractor: Flags


class Race(NamedTuple):
    rates: Array  # (row, location)
    m: Array  # (row, K from 0)
    mu0: Array  # (row,)
    spread: Array  # (row,)


def arrange(task: RaceTask, trials: xr.Dataset, cell_of_trial: Mapping[str, Integers]) -> Shown:
    target, distractor = trials["target"].values, trials["distractor"].values
    unmasked, zeros = ~trials["masked"].values, np.zeros(len(target), np.int64)
    if distractor.any() and not task.has("alpha"):
        raise InputError("The fit saw no distractors, so it cannot predict displays with them.")
    if unmasked.any() and not task.saw_unmasked:
        raise InputError("The fit saw no unmasked displays, so it cannot predict them.")

    timing = [*(parameter.name for parameter in task.threshold.parameters), "persistence"]
    inputs = [
        (("C", "alpha", "w", "sigmaC", "sigmaw"), [target, distractor]),
        ((*task.capacity.names, "lapse"), []),
        (timing, [unmasked] if task.has("persistence") else []),
    ]
    cell_of_row: dict[str, Integers] = {}
    firsts, rows, lengths = [], [], []
    for names, displays in inputs:
        cells = {name: cell_of_trial[name] for name in names if name in cell_of_trial}
        first, row = distinct_rows(np.column_stack([zeros, *cells.values(), *displays]))
        cell_of_row |= {name: cell[first] for name, cell in cells.items()}
        firsts.append(first)
        rows.append(row)
        lengths.append(len(first) if cells or displays else 1)
    place, shown = {}, (target | distractor).any(axis=0)
    for name, used in ("C", shown), ("alpha", distractor.any(axis=0)), ("w", shown):
        if task.has(name) and task.sharing[name].labels:
            place[name] = task.sharing[name].groups_of(used, name)
    basis = task.sharing["w"].contrasts()[:, place.pop("w")] if "w" in place else None
    side = None
    if "drift" in task.sharing:
        side = 1.0 - 2 * task.sharing["drift"].groups_of(shown, "region")
    flags = target[firsts[RATES]], distractor[firsts[RATES]], unmasked[firsts[THRESHOLDS]]
    target_rows, distractor_rows, unmasked_rows = (part.astype(float) for part in flags)
    tables = Tables(cell_of_row, target_rows, distractor_rows, unmasked_rows, place, basis, side)
    by_trial = cell_of_trial.get("guess", zeros), _exposure(task, trials), target, distractor
    return Shown(tables, np.column_stack(rows), tuple(lengths), *by_trial)


def _exposure(task: RaceTask, trials: xr.Dataset) -> Floats:
    exposure: Floats = np.minimum(trials["exposure"].values, ENDLESS)
    if not task.is_timed:
        return np.full(len(exposure), ENDLESS)
    if not task.own_exposure:
        return exposure
    usual = pd.Series(trials["subject"].values).map(task.own_exposure)
    ratio = exposure / usual.fillna(np.median(list(task.own_exposure.values()))).to_numpy(float)
    return np.asarray(ONE_EXPOSURE * ratio)


def refuse_other_exposures(task: RaceTask, trials: xr.Dataset) -> None:
    if task.own_exposure and abs(np.median(_exposure(task, trials)) / ONE_EXPOSURE - 1) > 0.1:
        raise InputError("The fit saw one exposure, so it cannot predict others.")


def kinds(_task: RaceTask, shown: Shown) -> Floats:
    return np.column_stack([shown.row, shown.exposure, shown.guess_cell])


def _by_location(values: Arrays, tables: Tables, maths: Maths) -> Arrays:
    values = by_row(values, tables.cell_of_row)
    return values | {k: maths.array(values[k])[..., place] for k, place in tables.place.items()}


def _weights(values: Arrays, tables: Tables, maths: Maths) -> Array:
    weight = tables.target
    if "alpha" in values:
        weight = weight + values["alpha"] * tables.distractor
    if tables.weight_basis is not None:
        weight = weight * maths.exp((values["w"][..., None] * tables.weight_basis).sum(axis=-2))
    return weight


def varied_rates(
    values: Arrays, tables: Tables, rates: Array, row: Any, amount: Array, maths: Maths
) -> Array:
    """Some rows of the table of rates, on trials that have a `Variation`'s amounts.

    `row` indexes the table's axis of rows, and `amount` broadcasts against the result.
    """
    if tables.side is None:
        return rates[..., row, :] * amount
    weight = _weights(_by_location(values, tables, maths), tables, maths)
    lean = (weight * tables.side).sum(axis=-1, keepdims=True) / weight.sum(axis=-1, keepdims=True)
    return rates[..., row, :] * (1 + amount * tables.side) / (1 + amount * lean[..., row, :])


def race(task: RaceTask, values: Arrays, tables: Tables, maths: Maths) -> Race:
    """Rates follow eq. 6."""
    values = _by_location(values, tables, maths)
    weight = _weights(values, tables, maths)
    rates = weight * (values.get("C", SPEED.typical) / weight.sum(axis=-1, keepdims=True))

    mu0, spread = task.threshold_parts(values)
    if "persistence" in values:
        mu0 = mu0 - values["persistence"] * tables.unmasked[:, None]
    mu0, spread = mu0 + 0 * spread, spread + 0 * mu0  # The kernel wants them equally long.
    return Race(rates, task.histogram(values, maths), mu0[..., 0], spread[..., 0])
