"""The race on some displays, as three tables: of rates, of K's histograms and of thresholds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.families.maths import Array, Arrays, Maths
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.report.parameters import ONE_EXPOSURE, ReportParameters
from tva_bayes.tasks.task import by_row

RATES, HISTOGRAMS, THRESHOLDS = range(3)


class Tables(NamedTuple):
    """What each row of the three tables is made from."""

    cell_of_row: Arrays
    target: Array  # (row of rates, location), as 0 and 1
    distractor: Array
    unmasked: Array  # (row of thresholds,)
    place: Arrays
    """For C and alpha, if they have several values: which of them each location has."""
    weight_basis: Array | None  # (contrast, location)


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


def arrange(
    task: ReportParameters, trials: xr.Dataset, cell_of_trial: Mapping[str, Integers]
) -> Shown:
    target, distractor = trials["target"].values, trials["distractor"].values
    unmasked, zeros = ~trials["masked"].values, np.zeros(len(target), np.int64)
    if distractor.any() and not task.has("alpha"):
        raise InputError("The fit saw no distractors, so it cannot predict displays with them.")
    if unmasked.any() and not task.saw_unmasked:
        raise InputError("The fit saw no unmasked displays, so it cannot predict them.")

    timing = [*(parameter.name for parameter in task.threshold.parameters), "persistence"]
    inputs = [
        (("C", "alpha", "w"), [target, distractor]),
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
    flags = target[firsts[RATES]], distractor[firsts[RATES]], unmasked[firsts[THRESHOLDS]]
    target_rows, distractor_rows, unmasked_rows = (part.astype(float) for part in flags)
    tables = Tables(cell_of_row, target_rows, distractor_rows, unmasked_rows, place, basis)
    by_trial = cell_of_trial.get("guess", zeros), _exposure(task, trials), target, distractor
    return Shown(tables, np.column_stack(rows), tuple(lengths), *by_trial)


def _exposure(task: ReportParameters, trials: xr.Dataset) -> Floats:
    exposure = trials["exposure"].values.astype(float)
    if not task.own_exposure:
        return exposure
    usual = pd.Series(trials["subject"].values).map(task.own_exposure)
    ratio = exposure / usual.fillna(np.median(list(task.own_exposure.values()))).to_numpy(float)
    return np.asarray(ONE_EXPOSURE * ratio)


def refuse_other_exposures(task: ReportParameters, shown: Shown) -> None:
    if task.own_exposure and abs(np.median(shown.exposure) / ONE_EXPOSURE - 1) > 0.1:
        raise InputError("The fit saw one exposure, so it cannot predict others.")


def kinds(_task: ReportParameters, shown: Shown) -> Floats:
    return np.column_stack([shown.row, shown.exposure, shown.guess_cell])


def race(task: ReportParameters, values: Arrays, tables: Tables, maths: Maths) -> Race:
    """Rates follow eq. 6."""
    values = by_row(values, tables.cell_of_row)
    values |= {name: maths.array(values[name])[..., place] for name, place in tables.place.items()}
    weight = tables.target
    if "alpha" in values:
        weight = weight + values["alpha"] * tables.distractor
    if tables.weight_basis is not None:
        weight = weight * maths.exp((values["w"][..., None] * tables.weight_basis).sum(axis=-2))
    rates = weight * (values["C"] / weight.sum(axis=-1, keepdims=True))

    mu0, spread = task.threshold_parts(values)
    if "persistence" in values:
        mu0 = mu0 - values["persistence"] * tables.unmasked[:, None]
    mu0, spread = mu0 + 0 * spread, spread + 0 * mu0  # The kernel wants them equally long.
    return Race(rates, task.histogram(values, maths), mu0[..., 0], spread[..., 0])
