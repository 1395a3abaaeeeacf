"""Guessing: each letter of the alphabet that is not a stored target may also be reported.

With N letters, s stored targets and a chance p for each of the others, a response with hits R and
e other letters has probability

    Σ_{Q ⊆ R} P(Q) · C(N − targets, e) · p^g · (1 − p)^(N − |Q| − g),    g = |R| − |Q| + e.

`guess` = N·p/(1 − p) is about the mean number of guesses. It has one value for each s, and a last
one for trials on which every target was stored.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from tva_bayes.data import has_letters
from tva_bayes.data.values import Places
from tva_bayes.errors import InputError
from tva_bayes.model.design import Design
from tva_bayes.model.maths import Array, Arrays, Maths
from tva_bayes.race.rows import Integers

MOST_HITS = 12


def guess_label(design: Design, stored: Integers, targets: Integers) -> Integers:
    """Which of the `guess` values applies."""
    last = design.most_targets
    return np.where(stored >= targets, last, np.minimum(stored, last - 1))


def guess_chance(design: Design, guess: Array) -> Array:
    return guess / (guess + design.model.alphabet)


def stored_subsets(design: Design, data: Arrays) -> tuple[Integers, NDArray[np.bool_], Arrays]:
    """One term for each trial and subset Q: its trial, Q itself, and data for `with_guesses`."""
    trials, alphabet = design.trials, design.model.alphabet or 0
    if not has_letters(trials):
        raise InputError("Guessing needs the wrong letters, which indicator columns do not record.")
    reported, errors = trials["reported"].values, trials["errors"].values
    hits, targets = reported.sum(axis=1), trials["target"].values.sum(axis=1)
    places = Places.of(design.frame)
    places.refuse(hits > MOST_HITS, f"with guessing, a trial can have at most {MOST_HITS} hits.")
    places.refuse(
        targets + errors > alphabet, f"more letters occur than an alphabet of {alphabet} has."
    )
    shown = len(set(np.unique(trials["letters"].values)) - {""})
    if shown > alphabet:
        raise InputError(
            f"The displays use {shown} letters, but the alphabet is given as {alphabet}."
        )

    trial = np.repeat(np.arange(len(hits)), 2**hits)
    subset = np.arange(len(trial)) - (np.cumsum(2**hits) - 2**hits)[trial]
    rank = np.maximum(reported.cumsum(axis=1) - 1, 0)[trial]
    kept = reported[trial] & (subset[:, None] >> rank & 1).astype(bool)
    stored = kept.sum(axis=1)
    guesses = (hits + errors)[trial] - stored
    cell = data["guess_cell"][trial] if "guess_cell" in data else 0
    others = alphabet - targets
    terms = {
        "term_trial": trial,
        "term_value": cell * (design.most_targets + 1)
        + guess_label(design, stored, targets[trial]),
        "term_guesses": guesses.astype(float),
        "term_unstored": (alphabet - stored).astype(float),
        "log_ways": gammaln(others + 1) - gammaln(errors + 1) - gammaln(others - errors + 1),
    }
    return trial, kept, terms


def with_guesses(
    design: Design, stored_logp: Array, guess: Array, data: Arrays, maths: Maths
) -> Array:
    """Each trial's log-probability, from those of its subsets. `guess` is (cell, label)."""
    odds = guess.ravel() / design.model.alphabet + 1e-300  # So that 0⁰ is 1.
    value = data["term_value"]
    log_guess = data["term_guesses"] * maths.log(odds)[value]
    log_guess = log_guess - data["term_unstored"] * maths.log(1 + odds)[value]
    terms, log_ways = maths.exp(stored_logp + log_guess), data["log_ways"]
    return maths.log(maths.sum_by(terms, data["term_trial"], log_ways.shape[0])) + log_ways
