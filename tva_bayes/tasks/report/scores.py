"""Predicted and simulated reports, for any displays and any number of draws."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.data import display_types, exposure_levels
from tva_bayes.data.dataset import errors_known
from tva_bayes.families.maths import NUMPY, Arrays
from tva_bayes.race.probability import encoding_probability, score_distribution
from tva_bayes.race.rows import distinct_rows
from tva_bayes.race.simulator import simulate_reports
from tva_bayes.tasks.report import guessing
from tva_bayes.tasks.report.displays import Shown, kinds, race
from tva_bayes.tasks.report.parameters import ReportParameters
from tva_bayes.tasks.task import Headroom

_CEILING = 0.95  # Of the score that an endless exposure would give.
_ENDLESS = 1e5  # ms
_MOST_FEATURES = 3000


class Displays(NamedTuple):
    """The distinct displays among some trials, with any axes of draws in front."""

    race: Arrays
    """Keyword arguments for `encoding_probability` and its like."""
    target: Flags
    distractor: Flags
    guess: Floats | None
    """(…, display, stored targets from 0): the chance of guessing any one other letter."""
    of_trial: Integers

    @classmethod
    def of(cls, task: ReportParameters, values: Arrays, shown: Shown) -> Displays:
        tables = race(task, values, shown.tables, NUMPY)
        first, of_trial = distinct_rows(kinds(task, shown))
        rate_row, m_row, threshold_row = shown.row[first].T
        arguments = {
            "rates": tables.rates[..., rate_row, :],
            "exposure": shown.exposure[first],
            "m": tables.m[..., m_row, :],
            "mu0": tables.mu0[..., threshold_row],
            "sigma0": tables.spread[..., threshold_row],
            "threshold": task.threshold.distribution,
        }
        target, guess = shown.target[first], None
        if "guess" in values:
            guess = guessing.guess_chances(task, values["guess"], shown.guess_cell[first], target)
        return cls(arguments, target, shown.distractor[first], guess, of_trial)

    def score_distribution(self) -> Floats:
        """Each target that was not stored may yet be guessed."""
        stored = score_distribution(**self.race, distractor=self.distractor)
        if self.guess is None:
            return stored
        scores, found = np.arange(stored.shape[-1]), 0 * stored[..., :1]
        for count in scores:
            left, chance = self.target.sum(axis=1)[:, None] - count, self.guess[..., count, None]
            ways, lucky = special.comb(left, scores - count), np.maximum(scores - count, 0)
            binomial = ways * chance**lucky * (1 - chance) ** np.maximum(left - lucky, 0)
            found = found + stored[..., count, None] * binomial
        return np.asarray(found)


def expected_scores(task: ReportParameters, values: Arrays, shown: Shown) -> Floats:
    """The mean number of targets reported on each trial, lucky guesses included."""
    found = Displays.of(task, values, shown)
    if found.guess is None:
        scores = (encoding_probability(**found.race) * found.target).sum(axis=-1)
    else:
        stored = np.arange(found.guess.shape[-1])
        reported = stored + (found.target.sum(axis=1)[:, None] - stored) * found.guess
        scores = (score_distribution(**found.race, distractor=found.distractor) * reported).sum(-1)
    return np.asarray(scores[..., found.of_trial])


def simulate(
    task: ReportParameters, values: Arrays, shown: Shown, draws: int, rng: np.random.Generator
) -> Arrays:
    found = Displays.of(task, values, shown)
    arguments, trial = found.race, found.of_trial
    rates = arguments["rates"][..., trial, :]
    stored = simulate_reports(
        rates=np.broadcast_to(rates, (draws, *rates.shape[-2:])),
        distractor=shown.distractor,
        m=arguments["m"][..., trial, :],
        threshold=arguments["threshold"],
        seed=rng,
        **{name: arguments[name][..., trial] for name in ("exposure", "mu0", "sigma0")},
    )
    if found.guess is None:
        return {"reported": stored}
    chances = np.broadcast_to(found.guess, (draws, *found.guess.shape[-2:]))
    chance = chances[np.arange(draws)[:, None], trial, stored.sum(axis=-1)]
    return {
        "reported": stored | (shown.target & (rng.random(stored.shape) < chance[..., None])),
        "errors": rng.binomial(guessing.other_letters(task, shown.target), chance),
    }


def features(task: ReportParameters, values: Arrays, shown: Shown) -> list[Floats]:
    """Each rate times the effective exposure, the threshold's spread relative to that, and the
    chance of room for each item shown."""
    level = exposure_levels(shown.exposure)
    trial, _ = distinct_rows(np.column_stack([shown.row, level]))
    trial = np.random.default_rng(0).permutation(trial)[:_MOST_FEATURES]
    rates, m, mu0, spread = race(task, values, shown.tables, NUMPY)
    rate_row, m_row, threshold_row = shown.row[trial].T
    lead = (level[trial] - mu0[..., threshold_row])[..., None]
    items = (shown.target | shown.distractor)[trial].sum(axis=1, keepdims=True)
    found = [
        rates[..., rate_row, :] * lead / np.maximum(level[trial, None], 20) / 10,
        spread[..., threshold_row, None] / lead * np.minimum(abs(lead.mean(axis=0)), 20) / 20,
        m[..., m_row, :].cumsum(axis=-1) * (np.arange(task.max_k + 1) < items),
    ]
    if "guess" in values:
        found.append(values["guess"] * guessing.possible_guesses(task, shown.target))
    return found


def headroom(task: ReportParameters, values: Arrays, shown: Shown, trials: xr.Dataset) -> Headroom:
    endless = shown._replace(exposure=np.full_like(shown.exposure, _ENDLESS))
    (expected,), (most,) = (expected_scores(task, values, each) for each in (shown, endless))
    return Headroom(guessing.lucky_hits(task, trials), expected < _CEILING * most)


def summary(
    _task: ReportParameters, trials: xr.Dataset, predicted: Floats, unit: Integers
) -> pd.DataFrame:
    """Each unit's trials, error rate, and R² of observed on predicted scores.

    R² is the squared correlation of mean scores over display types, exposures and masking, each
    weighted by its trials.
    """
    score, errors = trials["reported"].values.sum(axis=1), trials["errors"].values
    known = np.where(errors_known(trials), 1.0, np.nan)
    level = np.zeros(len(score))
    for rows in pd.Series(level).groupby(trials["subject"].values).indices.values():
        level[rows] = exposure_levels(trials["exposure"].values[rows])
    kind = np.unique(display_types(trials), return_inverse=True)[1]
    first, cell = distinct_rows(np.column_stack([unit, kind, level, trials["masked"].values]))
    count = np.bincount(cell)

    def centred(values: Floats) -> Floats:
        overall = np.bincount(unit, values) / np.bincount(unit)
        return np.asarray(
            np.sqrt(count) * (np.bincount(cell, values) / count - overall[unit[first]])
        )

    x, y = centred(score), centred(predicted)
    xy, xx, yy = (np.bincount(unit[first], product) for product in (x * y, x * x, y * y))
    with np.errstate(invalid="ignore", divide="ignore"):
        quality = {
            "trials": np.bincount(unit),
            "error_rate": np.bincount(unit, errors * known) / np.bincount(unit, errors + score),
            "r_squared": np.where(np.bincount(unit[first]) > 2, xy**2 / (xx * yy), np.nan),
        }
    return pd.DataFrame(quality)
