"""Guessing: each letter of the alphabet that is not a stored target may also be reported.

With N letters, s stored targets and a chance p for each of the others, a response with hits R and
e other letters has probability

    Σ_{Q ⊆ R} P(Q) · C(N − targets, e) · p^g · (1 − p)^(N − |Q| − g),    g = |R| − |Q| + e.

`guess` = N·p/(1 − p) is about the mean number of guesses. It has one value for each s, and a last
one for trials on which every target was stored. The factor after P(Q) is the kernel's `luck`.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import gammaln

from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data import has_letters
from tva_bayes.data.values import Places
from tva_bayes.families.maths import Array, Maths
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.racing.displays import Shown
from tva_bayes.tasks.report.defaults import MOST_HITS, letters_shown
from tva_bayes.tasks.report.parameters import ReportParameters


def guess_label(task: ReportParameters, stored: Integers, targets: Integers) -> Integers:
    """Which of the `guess` values applies."""
    last = task.most_targets
    return np.where(stored >= targets, last, np.minimum(stored, last - 1))


def possible_guesses(task: ReportParameters, target: Flags) -> Flags:
    """Which of the `guess` values can apply, given the displays and the largest K."""
    targets = np.unique(target.sum(axis=1))[:, None]
    stored = np.minimum(np.arange(task.max_k + 1), targets)
    return np.isin(np.arange(task.most_targets + 1), guess_label(task, stored, targets))


def guess_chances(task: ReportParameters, guess: Array, cell: Integers, target: Flags) -> Array:
    """(display, stored targets from 0): the chance of guessing any one other letter."""
    label = guess_label(task, np.arange(target.shape[1] + 1), target.sum(axis=1, keepdims=True))
    own = guess[..., cell[:, None], label]
    return own / (own + task.options.alphabet)


def other_letters(task: ReportParameters, target: Flags) -> Integers:
    """For each display, how many letters of the alphabet are no targets."""
    return np.maximum((task.options.alphabet or 0) - target.sum(axis=1), 0)


def wrong_letters(task: ReportParameters, trials: xr.Dataset) -> Integers:
    """Each trial's. Any beyond what the alphabet holds are slips of the hand, and do not count."""
    most = other_letters(task, trials["target"].values)
    return np.asarray(np.minimum(trials["errors"].values, most))


def lucky_hits(task: ReportParameters, trials: xr.Dataset) -> Floats:
    """About how many hits each trial owes to chance, going by its wrong letters."""
    target = trials["target"].values
    others = np.maximum(other_letters(task, target), 1)
    return np.asarray(wrong_letters(task, trials) * target.sum(axis=1) / others)


def log_ways(letters: Integers, chosen: Integers) -> Floats:
    return np.asarray(gammaln(letters + 1) - gammaln(chosen + 1) - gammaln(letters - chosen + 1))


class Luck(NamedTuple):
    """A row for each kind of response and each number of its hits that may have been stored."""

    alphabet: Array
    cell: Array
    label: Array
    guesses: Array
    unstored: Array
    log_ways: Array

    def chances(self, guess: Array, maths: Maths) -> Array:
        """Of the rest of each response."""
        odds = guess / self.alphabet[0] + 1e-300  # So that 0⁰ is 1.
        place = ..., self.cell, self.label
        log_guesses = self.guesses * maths.log(odds)[place]
        return maths.exp(self.log_ways + log_guesses - self.unstored * maths.log1p(odds)[place])


def luck_of(task: ReportParameters, shown: Shown, trials: xr.Dataset) -> tuple[Integers, Luck]:
    """Where each trial's rows start in the table of luck, and that table."""
    alphabet = task.options.alphabet or 0
    targets, hits = shown.target.sum(axis=1), trials["reported"].values.sum(axis=1)
    if not has_letters(trials):
        raise InputError("Guessing needs the wrong letters. Indicators need a column E for that.")
    Places.of(trials).refuse(
        hits > MOST_HITS, f"with guessing, a trial can have at most {MOST_HITS} hits."
    )
    if (count := letters_shown(trials)) > alphabet:
        raise InputError(
            f"The displays use {count} letters, but the alphabet is given as {alphabet}."
        )

    kinds = np.column_stack([shown.guess_cell, targets, hits, wrong_letters(task, trials)])
    first, kind = distinct_rows(kinds)
    lengths = hits[first] + 1
    starts = np.cumsum(lengths) - lengths
    stored = np.arange(lengths.sum()) - np.repeat(starts, lengths)
    cell, targets, hits, wrong = np.repeat(kinds[first], lengths, axis=0).T
    return starts[kind], Luck(
        alphabet=np.array([float(alphabet)]),
        cell=np.ascontiguousarray(cell),
        label=guess_label(task, stored, targets),
        guesses=(hits + wrong - stored).astype(float),
        unstored=(alphabet - stored).astype(float),
        log_ways=log_ways(alphabet - targets, wrong),
    )
