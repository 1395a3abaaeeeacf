"""Lapses, guessing and the alphabet, where a model leaves them to the trials."""

import numpy as np
import xarray as xr

from tva_bayes.data import has_letters
from tva_bayes.data.names import INDICATOR_ALPHABET
from tva_bayes.tasks.options import Options
from tva_bayes.tasks.racing.parameters import lapses_by_default

MOST_HITS = 12


def letters_shown(trials: xr.Dataset) -> int:
    return int(np.count_nonzero(np.unique(trials["letters"].values.astype("U1").view(np.uint32))))


def _counted_alphabet(trials: xr.Dataset) -> int:
    if INDICATOR_ALPHABET not in trials:
        return 0
    return int(np.nan_to_num(trials[INDICATOR_ALPHABET].values).max())


def resolve[T: Options](options: T, trials: xr.Dataset, *, group: bool) -> tuple[T, list[str]]:
    """The choice rests on the displays and on how responses were recorded, not on what was said.

    The one exception is a report too long for the sum over its lucky hits.
    """
    is_traditional = options.capacity == "traditional"
    most_targets = int(trials["target"].values.sum(axis=1).max(initial=0))
    if (lapses := options.wants("lapse")) is None:
        lapses = lapses_by_default(options, trials, group=group)

    guessing, alphabet, notes = options.wants("guess"), options.alphabet, []
    if guessing is None and is_traditional:
        guessing = False
    if guessing is not False:
        alphabet = alphabet or max(letters_shown(trials), _counted_alphabet(trials))
    if guessing is None:
        obstacle = _obstacle_to_guessing(trials, alphabet or 0, most_targets)
        guessing = not obstacle
        if obstacle:
            notes.append(f"Guessing is left out of the model, because {obstacle}.")
    if guessing and alphabet and not options.alphabet:
        which = "were shown" if alphabet == letters_shown(trials) else "could be shown"
        notes.append(f"Guesses are taken to come from the {alphabet} letters that {which}.")
    # Guessing that was asked for on trials without letters is refused later, with its reason.
    alphabet = max(alphabet or 0, 2) if guessing else None
    return options.replace(lapses=lapses, guessing=guessing, alphabet=alphabet), notes


def _obstacle_to_guessing(trials: xr.Dataset, alphabet: int, most_targets: int) -> str:
    if not has_letters(trials):
        return "the trials do not record wrong letters"
    if letters_shown(trials) <= alphabet <= most_targets:
        return "a display holds every letter of the alphabet, so no guess can be seen to be wrong"
    if trials["reported"].values.sum(axis=1).max(initial=0) > MOST_HITS:
        return f"a trial has more than {MOST_HITS} hits"
    return ""
