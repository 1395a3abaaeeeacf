"""A display, and the checks on what an experiment program says came of it."""

import numbers
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tva_bayes.common.arrays import Texts
from tva_bayes.common.errors import InputError
from tva_bayes.data.parsing.keys import NoReportError, typed_letters
from tva_bayes.data.parsing.responses import MAX_RESPONSE_LENGTH, is_known_word

_LONGEST_DELAY = 500  # ms
_LONGEST_TEXT = 2000


class Display(NamedTuple):
    """`targets` and `distractors` have a letter or 0 for each position, as in a .dat file."""

    trial: int
    """Counted from 1."""
    exposure: float
    """In ms."""
    frames: int
    targets: str
    distractors: str

    @property
    def letters(self) -> Texts:
        pairs = zip(self.targets, self.distractors, strict=True)
        return np.array([(target + distractor).strip("0") for target, distractor in pairs])


class Answer(NamedTuple):
    display: Display
    response: str | None
    """The letters, or None for a display that was skipped."""
    exposure: float
    """As it was measured, or else planned."""


def checked_response(response: object, display: Display) -> str:
    """The letters of some text or of a list of keys, as they would be read from a file."""
    if isinstance(response, Sequence) and not isinstance(response, str):
        response = str(list(response)) if all(isinstance(key, str) for key in response) else None
    if not isinstance(response, str) or len(response) > _LONGEST_TEXT:
        raise InputError('The response must be the letters that were typed, or "" for none.')
    text, shown = response.strip(), set(display.letters)
    if text.isalpha() and set(text.upper()) <= shown:
        return text.upper()
    try:
        letters = typed_letters(text)
    except NoReportError as error:
        raise InputError(f"The response {text[:80]!r} {error}.") from None
    is_mostly_right = 2 * len(set(letters) & shown) > len(letters)
    is_word = text.upper() == letters and is_known_word(letters) and not is_mostly_right
    if is_word or len(letters) > MAX_RESPONSE_LENGTH:
        raise InputError(
            f'The response {text[:80]!r} is no report. Give the letters, or "" for none.'
        )
    return "".join(letter for letter in letters if letter.isalpha())


def checked_exposure(exposure: object, display: Display) -> float:
    if exposure is None:
        return display.exposure
    # Seconds and numbers of frames are far too small.
    least, most = display.exposure / 3, display.exposure + _LONGEST_DELAY
    if isinstance(exposure, numbers.Real) and least <= exposure <= most:  # type: ignore[operator]
        return float(exposure)
    raise InputError(
        f"The display was to last {display.exposure:g} ms, so it cannot have lasted {exposure!r}. "
        "Give the measured exposure in ms, or skip the trial."
    )
