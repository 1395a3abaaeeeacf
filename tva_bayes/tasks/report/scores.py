"""Predicted and simulated reports, for any displays and any number of draws."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.data import exposure_levels
from tva_bayes.data.dataset import errors_known
from tva_bayes.families.maths import NUMPY, Arrays
from tva_bayes.families.variation import NODES
from tva_bayes.race.probability import encoding_probability, score_distribution
from tva_bayes.race.rows import distinct_rows
from tva_bayes.race.simulator import simulate_reports
from tva_bayes.tasks.racing.displays import (
    CEILING,
    ENDLESS,
    RATES,
    Shown,
    kinds,
    race,
    varied_rates,
)
from tva_bayes.tasks.report import guessing
from tva_bayes.tasks.report.parameters import ReportParameters
from tva_bayes.tasks.task import Headroom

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
    nodes: list[tuple[Floats, Floats]]
    """If the rates vary between trials: at each node of the mixture, them and its weight."""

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
        nodes = []
        if task.variation:
            spread = _spreads(task, values, shown, rate_row)
            amounts, weights = task.variation.nodes(spread, NUMPY)
            for amount, weight in zip(
                *(np.split(x, NODES, -1) for x in (amounts, weights)), strict=True
            ):
                rates = varied_rates(values, shown.tables, tables.rates, rate_row, amount, NUMPY)
                nodes.append((rates, weight))
        return cls(arguments, target, shown.distractor[first], guess, of_trial, nodes)

    def _mean(self, function: Callable[..., Floats], **more: Flags) -> Floats:
        if not self.nodes:
            return function(**self.race, **more)
        parts = (w * function(**self.race | {"rates": rates}, **more) for rates, w in self.nodes)
        return np.asarray(sum(parts))

    def encoding_probability(self) -> Floats:
        return self._mean(encoding_probability)

    def stored_distribution(self) -> Floats:
        return self._mean(score_distribution, distractor=self.distractor)

    def score_distribution(self) -> Floats:
        """Each target that was not stored may yet be guessed."""
        stored = self.stored_distribution()
        if self.guess is None:
            return stored
        scores, found = np.arange(stored.shape[-1]), 0 * stored[..., :1]
        for count in scores:
            left, chance = self.target.sum(axis=1)[:, None] - count, self.guess[..., count, None]
            ways, lucky = special.comb(left, scores - count), np.maximum(scores - count, 0)
            binomial = ways * chance**lucky * (1 - chance) ** np.maximum(left - lucky, 0)
            found = found + stored[..., count, None] * binomial
        return np.asarray(found)


def _spreads(task: ReportParameters, values: Arrays, shown: Shown, rate_row: Integers) -> Floats:
    """(…, row, 1): the spread of the task's variation, for some rows of the table of rates."""
    assert task.variation is not None
    name = task.variation.parameter.name
    cell = shown.tables.cell_of_row.get(name, np.zeros(shown.lengths[RATES], np.int64))
    return np.asarray(values[name][..., cell[rate_row], :])


def expected_scores(task: ReportParameters, values: Arrays, shown: Shown) -> Floats:
    """The mean number of targets reported on each trial, lucky guesses included."""
    found = Displays.of(task, values, shown)
    if found.guess is None:
        scores = (found.encoding_probability() * found.target).sum(axis=-1)
    else:
        stored = np.arange(found.guess.shape[-1])
        reported = stored + (found.target.sum(axis=1)[:, None] - stored) * found.guess
        scores = (found.stored_distribution() * reported).sum(-1)
    return np.asarray(scores[..., found.of_trial])


def simulate(
    task: ReportParameters, values: Arrays, shown: Shown, draws: int, rng: np.random.Generator
) -> Arrays:
    found = Displays.of(task, values, shown)
    arguments, trial = found.race, found.of_trial
    rates = arguments["rates"][..., trial, :]
    if task.variation:
        row, table = shown.row[:, RATES], race(task, values, shown.tables, NUMPY).rates
        spread = np.broadcast_to(_spreads(task, values, shown, row), (draws, len(row), 1))
        rates = varied_rates(
            values, shown.tables, table, row, task.variation.draw(spread, rng), NUMPY
        )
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
    if task.variation:
        found.append(_spreads(task, values, shown, rate_row))
    if "guess" in values:
        found.append(values["guess"] * guessing.possible_guesses(task, shown.target))
    return found


def headroom(task: ReportParameters, values: Arrays, shown: Shown, trials: xr.Dataset) -> Headroom:
    endless = shown._replace(exposure=np.full_like(shown.exposure, ENDLESS))
    (expected,), (most,) = (expected_scores(task, values, each) for each in (shown, endless))
    lucky = guessing.lucky_hits(task, trials)
    return Headroom(task.scores(trials) - lucky, lucky, expected < CEILING * most)


def error_rates(trials: xr.Dataset, unit: Integers) -> Floats:
    score, errors = trials["reported"].values.sum(axis=1), trials["errors"].values
    known = np.where(errors_known(trials), 1.0, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.bincount(unit, errors * known) / np.bincount(unit, errors + score))
