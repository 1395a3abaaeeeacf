"""Displays and responses as strings of letters, and scoring one against the other."""

import string

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tva_bayes.common.arrays import Flags, Texts
from tva_bayes.data.values import MISSING, UNSAVED_FORMULA, Places

MAX_LOCATIONS = 64
FIRST_IDEOGRAPH = 0x4E00  # Thousands of symbols that have no case.

_EMPTY_POSITIONS = ["0", "-", "_"]
NOT_LETTERS = f"0{string.punctuation}{string.whitespace}\u00a0–—−‘’“”"
_ITEM = r"""['"]?[^][() ,;|]['"]?"""
_SEPARATED = rf"[\[(]? ?{_ITEM}(?:[ ,;|]+{_ITEM})*,? ?[\])]?"


def joined(letters: Texts) -> Texts:
    """Each row of letters as one string."""
    result = np.full(len(letters), "")
    for column in letters.T:
        result = np.strings.add(result, column)
    return result


def invented_letters(shown: Flags) -> Texts:
    """Distinct letters for displays whose real ones are unknown."""
    alphabet = np.array(list(string.ascii_uppercase))
    return np.where(shown, alphabet[(shown.cumsum(axis=1) - 1) % len(alphabet)], "")


def invented_response(letters: Texts, named: Flags, wrong: NDArray[np.int64]) -> Texts:
    """The `named` ones of some `invented_letters`, and a number of symbols that are not shown."""
    others = "".join(chr(FIRST_IDEOGRAPH + i) for i in range(int(wrong.max(initial=0))))
    spare = np.array([*"ZYXWVU", *others])  # No display has as many items as to need these letters.
    extra = np.where(np.arange(len(spare)) < wrong[:, None], spare, "")
    return joined(np.hstack([np.where(named, letters, ""), extra]))


def check_letters(letters: Texts, places: Places) -> None:
    unfit = np.isin(letters, list(NOT_LETTERS))
    places.refuse(
        np.asarray(unfit.any(axis=1)),
        lambda row: (
            f"the display holds {str(letters[row][unfit[row]][0])!r}. Write one letter or digit "
            "a position, and 0 for an empty one."
        ),
    )
    codes = np.sort(np.ascontiguousarray(letters).view(np.uint32), axis=1)
    twice = (codes[:, 1:] == codes[:, :-1]) & (codes[:, 1:] > 0)
    places.refuse(
        twice.any(axis=1),
        lambda row: (
            f"{chr(codes[row, 1:][twice[row]][0])} is shown twice in one display, so a report of "
            "it cannot be given a position."
        ),
    )


def score(
    letters: Texts, target: Flags, distractor: Flags, response: Texts
) -> tuple[Flags, NDArray[np.int64], NDArray[np.int64]]:
    """The reported targets, and the numbers of errors and intrusions. Repeats count once."""
    named = (np.strings.find(response[:, None], letters) >= 0) & (letters != "")
    codes, distinct = pd.factorize(response)
    lengths = np.array([len(set(text)) for text in distinct])[codes]
    reported = named & target
    return reported, lengths - reported.sum(axis=1), (named & distractor).sum(axis=1)


def read_displays(
    targets: pd.Series, distractors: pd.Series, places: Places
) -> tuple[Texts, Flags, Flags]:
    """The letters, targets and distractors at each location."""
    letters, target, distractor = read_items(targets, distractors, places)
    check_letters(letters, places)
    return letters, target, distractor


def read_items(
    targets: pd.Series, distractors: pd.Series, places: Places
) -> tuple[Texts, Flags, Flags]:
    """As `read_displays`, where any character stands for an item."""
    targets, distractors = compact(targets), compact(distractors)
    width, other_width = targets.str.len().to_numpy(), distractors.str.len().to_numpy()
    for cells in targets, distractors:
        places.refuse(
            cells == UNSAVED_FORMULA,
            "the display is a formula with no saved value. Open the workbook in Excel and save it.",
        )
    places.refuse(width == 0, "the targets are missing. If this is no trial, delete the row.")
    places.refuse(
        width > MAX_LOCATIONS, f"the display has more than the {MAX_LOCATIONS} positions supported."
    )
    absent = distractors.str.fullmatch(r"[0_-]*|\[\]").to_numpy() | (
        distractors.str.lower().isin(MISSING).to_numpy() & ((width != other_width) | (width > 2))
    )
    _refuse_lost_zeros(targets, places)
    places.refuse(
        ~absent & (width != other_width),
        lambda row: (
            f"the targets {targets.iloc[row]} and distractors {distractors.iloc[row]} differ in "
            "length. Both need one character a position, with 0 for an empty one."
        ),
    )
    target_letters = by_position(targets, int(width.max()))
    distractor_letters = by_position(distractors.where(~absent, ""), int(width.max()))
    target, distractor = target_letters != "", distractor_letters != ""
    return np.where(target, target_letters, distractor_letters), target, distractor


def compact(displays: pd.Series) -> pd.Series:
    """Displays such as "b k t" and "['B', 'K', 'T']" as BKT."""
    separated = displays.str.fullmatch(_SEPARATED)
    if separated.any():
        displays = displays.mask(
            separated, displays.str.replace(r"""[][()'" ,;|]""", "", regex=True)
        )
    return displays.str.upper()


def by_position(displays: pd.Series, width: int) -> Texts:
    letters = displays.to_numpy(dtype=f"U{width}").view("U1").reshape(-1, width)
    return np.where(np.isin(letters, _EMPTY_POSITIONS), "", letters)


def _refuse_lost_zeros(targets: pd.Series, places: Places) -> None:
    """A spreadsheet turns 003700 into 3700, which would move every item."""
    digits = targets.str.fullmatch("[0-9]+") & (targets != "0")
    if not digits.any():
        return
    width = targets.str.len()
    shorter = width < width.groupby(places.file).transform("max")
    has_gaps = targets.str.contains("0").groupby(places.file).transform("any")
    kept_zeros = (digits & targets.str.startswith("0")).groupby(places.file).transform("any")
    places.refuse(
        digits & shorter & has_gaps & ~kept_zeros,
        lambda row: (
            f"the targets {targets.iloc[row]} seem to have lost their leading zeros. Use the "
            "original file, or have the spreadsheet or pandas read that column as text."
        ),
    )
