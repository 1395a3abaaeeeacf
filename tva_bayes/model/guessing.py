"""Guessing: each letter of the alphabet that is not a stored target may also be reported.

With N letters, s stored targets and a chance p for each of the others, a response with hits R and
e other letters has probability

    Σ_{Q ⊆ R} P(Q) · C(N − targets, e) · p^g · (1 − p)^(N − |Q| − g),    g = |R| − |Q| + e.

`guess` = N·p/(1 − p) is about the mean number of guesses. It has one value for each s, and a last
one for trials on which every target was stored. The factor after P(Q) is the kernel's `luck`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from tva_bayes.data import has_letters
from tva_bayes.data.values import Places
from tva_bayes.errors import InputError
from tva_bayes.model.defaults import MOST_HITS, letters_shown
from tva_bayes.model.design import Design
from tva_bayes.model.maths import Array, Arrays, Maths
from tva_bayes.race.rows import Floats, Integers, distinct_rows


def guess_label(design: Design, stored: Integers, targets: Integers) -> Integers:
    """Which of the `guess` values applies."""
    last = design.most_targets
    return np.where(stored >= targets, last, np.minimum(stored, last - 1))


def possible_guesses(design: Design) -> NDArray[np.bool_]:
    """Which of the `guess` values can apply, given the displays and the largest K."""
    targets = np.unique(design.trials["target"].values.sum(axis=1))[:, None]
    stored = np.minimum(np.arange(design.max_k + 1), targets)
    return np.isin(np.arange(design.most_targets + 1), guess_label(design, stored, targets))


def guess_chance(design: Design, guess: Array) -> Array:
    return guess / (guess + design.model.alphabet)


def wrong_letters(design: Design) -> Integers:
    """Each trial's. Any beyond what the alphabet holds are slips of the hand, and do not count."""
    others = (design.model.alphabet or 0) - design.trials["target"].values.sum(axis=1)
    return np.asarray(np.minimum(design.trials["errors"].values, others), np.int64)


def lucky_hits(design: Design) -> Floats:
    """About how many hits each trial owes to chance, going by its wrong letters."""
    targets = design.trials["target"].values.sum(axis=1)
    others = np.maximum((design.model.alphabet or 0) - targets, 1)
    return np.asarray(wrong_letters(design) * targets / others)


def log_ways(letters: Integers, chosen: Integers) -> Floats:
    return np.asarray(gammaln(letters + 1) - gammaln(chosen + 1) - gammaln(letters - chosen + 1))


def _refuse_unsuitable(design: Design) -> None:
    trials, alphabet = design.trials, design.model.alphabet or 0
    if not has_letters(trials):
        raise InputError(
            "Guessing needs the wrong letters, which indicators record only in a column E."
        )
    Places.of(design.frame).refuse(
        trials["reported"].values.sum(axis=1) > MOST_HITS,
        f"with guessing, a trial can have at most {MOST_HITS} hits.",
    )
    if (shown := letters_shown(trials)) > alphabet:
        raise InputError(
            f"The displays use {shown} letters, but the alphabet is given as {alphabet}."
        )


def luck_data(design: Design, data: Arrays) -> tuple[Integers, Arrays]:
    """Where each trial's values start in the table of luck, and the data that `luck` needs.

    Trials share values if they have as many targets, hits and wrong letters, in the same cell.
    """
    _refuse_unsuitable(design)
    alphabet = design.model.alphabet or 0
    targets, hits = (design.trials[name].values.sum(axis=1) for name in ("target", "reported"))
    cell = data.get("guess_cell", np.zeros_like(hits))
    kinds = np.column_stack([cell, targets, hits, wrong_letters(design)])
    first, kind = distinct_rows(kinds)
    lengths = hits[first] + 1
    starts = np.cumsum(lengths) - lengths
    stored = np.arange(lengths.sum()) - np.repeat(starts, lengths)
    cell, targets, hits, wrong = np.repeat(kinds[first], lengths, axis=0).T
    return starts[kind], {
        "alphabet": np.array([float(alphabet)]),
        "luck_cell": np.ascontiguousarray(cell),
        "luck_label": guess_label(design, stored, targets),
        "luck_guesses": (hits + wrong - stored).astype(float),
        "luck_unstored": (alphabet - stored).astype(float),
        "luck_log_ways": log_ways(alphabet - targets, wrong),
    }


def luck(values: Arrays, data: Arrays, maths: Maths) -> Array:
    """The chance of the rest of a response, for each number of its hits that were stored."""
    if "guess" not in values:
        return np.empty(0)
    odds = values["guess"] / data["alphabet"][0] + 1e-300  # So that 0⁰ is 1.
    place = ..., data["luck_cell"], data["luck_label"]
    log_guesses = data["luck_guesses"] * maths.log(odds)[place]
    log_silence = -data["luck_unstored"] * maths.log(1 + odds)[place]
    return maths.exp(data["luck_log_ways"] + log_guesses + log_silence)
