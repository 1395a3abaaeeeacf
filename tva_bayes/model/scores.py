"""Predicted scores, for any trials and any number of draws."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tva_bayes.data import display_types, exposure_levels
from tva_bayes.data.dataset import errors_known
from tva_bayes.model import equations
from tva_bayes.model.design import Design, Tables
from tva_bayes.model.draws import batches
from tva_bayes.model.guessing import guess_chance, guess_label
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.race.probability import encoding_probability, score_distribution
from tva_bayes.race.rows import Floats, Integers, distinct_rows


class Displays(NamedTuple):
    """The distinct displays among some trials, with any axes of draws in front."""

    race: Arrays
    """Keyword arguments for `encoding_probability` and its like."""
    target: NDArray[np.bool_]
    distractor: NDArray[np.bool_]
    guess: Floats | None
    """(…, display, stored targets from 0): the chance of guessing any one other letter."""
    of_trial: Integers


def displays(design: Design, raw: Arrays, tables: Tables) -> Displays:
    values = equations.parameter_values(design, raw, tables.data, NUMPY)
    race = equations.race(design, values, tables.data, NUMPY)
    guess_row = np.arange(len(tables.exposure)) * ("guess_cell" in tables.data)
    guess_cell = tables.data.get("guess_cell", guess_row)
    first, of_trial = distinct_rows(np.column_stack([tables.index, tables.exposure, guess_cell]))
    rate_row, m_row, threshold_row = tables.index[first].T
    arguments = {
        "rates": race.rates[..., rate_row, :],
        "exposure": tables.exposure[first],
        "m": race.m[..., m_row, :],
        "mu0": race.mu0[..., threshold_row],
        "sigma0": race.spread[..., threshold_row],
        "threshold": design.threshold.distribution,
    }
    target, guess = tables.target[first], None
    if "guess" in values:
        label = guess_label(design, np.arange(target.shape[1] + 1), target.sum(axis=1)[:, None])
        guess = guess_chance(design, values["guess"][..., guess_row[first, None], label])
    return Displays(arguments, target, tables.distractor[first], guess, of_trial)


def expected_scores(design: Design, raw: Arrays, tables: Tables) -> Floats:
    """The mean number of targets reported on each trial, lucky guesses included."""
    found = displays(design, raw, tables)
    if found.guess is None:
        scores = (encoding_probability(**found.race) * found.target).sum(axis=-1)
    else:
        stored = np.arange(found.guess.shape[-1])
        reported = stored + (found.target.sum(axis=1)[:, None] - stored) * found.guess
        scores = (score_distribution(**found.race, distractor=found.distractor) * reported).sum(-1)
    return np.asarray(scores[..., found.of_trial])


def fit_quality(design: Design, raw: Arrays) -> pd.DataFrame:
    """For each of `design.units`: its trials, error rate, and R² of observed on predicted scores.

    R² is the squared correlation of mean scores over display types, exposures and masking, each
    weighted by its trials. `raw` has one leading axis of draws, which are averaged over.
    """
    trials = design.trials
    parts = batches(raw, 4 * trials.sizes["trial"])
    predicted = sum(expected_scores(design, part, design.own_tables).sum(axis=0) for part in parts)
    score, errors = trials["reported"].values.sum(axis=1), trials["errors"].values
    known = np.where(errors_known(trials), 1.0, np.nan)
    level = np.zeros(len(score))
    for rows in pd.Series(level).groupby(design.frame["subject"]).indices.values():
        level[rows] = exposure_levels(trials["exposure"].values[rows])
    kind = np.unique(display_types(trials), return_inverse=True)[1]
    unit = design.unit_of_trial
    first, cell = distinct_rows(np.column_stack([unit, kind, level, trials["masked"].values]))

    count = np.bincount(cell)

    def centred(values: Floats) -> Floats:
        overall = np.bincount(unit, values) / np.bincount(unit)
        return np.asarray(
            np.sqrt(count) * (np.bincount(cell, values) / count - overall[unit[first]])
        )

    x, y = centred(score), centred(np.asarray(predicted))
    xy, xx, yy = (np.bincount(unit[first], product) for product in (x * y, x * x, y * y))
    with np.errstate(invalid="ignore", divide="ignore"):
        quality = {
            "trials": np.bincount(unit),
            "error_rate": np.bincount(unit, errors * known) / np.bincount(unit, errors + score),
            "r_squared": np.where(np.bincount(unit[first]) > 2, xy**2 / (xx * yy), np.nan),
        }
    return pd.DataFrame(quality)
