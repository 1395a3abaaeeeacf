"""Displays and responses as strings of letters, and scoring one against the other."""

import re
import string

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tva_bayes.data.values import MISSING, Flags, Places, Texts, count, map_distinct, texts

MAX_LOCATIONS = 64
MAX_RESPONSE_LENGTH = 64

_EMPTY_POSITIONS = ["0", "-", "_"]
_NOT_LETTERS = f"0{string.punctuation}{string.whitespace}\u00a0–—−‘’“”"
_WITHOUT_PUNCTUATION = str.maketrans("", "", _NOT_LETTERS)
_SEPARATED = r"""[\[(]?['"]?[^ ,;|]['"]?(?:[ ,;|]+['"]?[^ ,;|]['"]?)+[\])]?"""
_CLOSING_KEYS = re.compile(r"""(['"])(?:space|return|enter)\1""", re.IGNORECASE)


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


def check_letters(letters: Texts, places: Places) -> None:
    unfit = np.isin(letters, list(_NOT_LETTERS))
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
    targets, distractors = _compact(targets), _compact(distractors)
    width, other_width = targets.str.len().to_numpy(), distractors.str.len().to_numpy()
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
    target_letters = _positions(targets, int(width.max()))
    distractor_letters = _positions(distractors.where(~absent, ""), int(width.max()))
    target, distractor = target_letters != "", distractor_letters != ""
    letters = np.where(target, target_letters, distractor_letters)
    check_letters(letters, places)
    return letters, target, distractor


def _compact(displays: pd.Series) -> pd.Series:
    """Displays such as "b k t" and "['B', 'K', 'T']" as BKT."""
    separated = displays.str.fullmatch(_SEPARATED)
    if separated.any():
        displays = displays.mask(
            separated, displays.str.replace(r"""[][()'" ,;|]""", "", regex=True)
        )
    return displays.str.upper()


def _positions(displays: pd.Series, width: int) -> Texts:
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


def read_responses(cells: pd.Series, letters: Texts, places: Places, notes: list[str]) -> Texts:
    """The symbols of each response in upper case, without separators."""
    lists = cells.str.startswith("[")
    if lists.any():
        cells = cells.mask(lists, cells[lists].str.replace(_CLOSING_KEYS, "", regex=True))
    places.refuse(
        cells.str.contains(r"""^\[.*['"]\w\w+['"].*,|^\[.*,.*['"]\w\w+['"]|\n|^#[A-Z]{3}"""),
        lambda row: f"the response {cells.iloc[row][:80]!r} holds more than the reported letters.",
    )
    response = map_distinct(cells, lambda cell: cell.translate(_WITHOUT_PUNCTUATION)).str.upper()
    places.refuse(
        response.str.len() > MAX_RESPONSE_LENGTH,
        f"the response is longer than {MAX_RESPONSE_LENGTH} characters.",
    )
    nothing = _means_nothing(cells, response, letters, places)
    for word, times in cells[nothing].value_counts().items():
        notes.append(f"Read {word!r} as an empty response on {count(times, 'trial')}.")
    return texts(response.mask(nothing, ""))


def _means_nothing(cells: pd.Series, response: pd.Series, letters: Texts, places: Places) -> Flags:
    """Where a program logged its word for "nothing", as against letters that spell the word."""
    wordlike = response.isin(["NONE", "NULL", "NAN", "NA"]).to_numpy()
    if not wordlike.any():
        return wordlike
    unseen = np.zeros(len(cells), dtype=bool)
    unseen[wordlike] = [
        not set(word) <= set(shown)
        for word, shown in zip(response[wordlike], letters[wordlike].tolist(), strict=True)
    ]
    certain = cells.isin(["None", "NaN", "N/A", "n/a", "#N/A", "<NA>"]).to_numpy()
    nothing = certain | (unseen & (response != "NA").to_numpy())
    # NA is two letters, unless a file has no other empty response and keeps giving NA for
    # displays without them: R writes missing values so.
    is_na = (cells == "NA").to_numpy()
    marks = {"na": is_na, "unseen": is_na & unseen, "empty": nothing | (response == "").to_numpy()}
    in_file = pd.DataFrame(marks).groupby(places.file).transform("sum")
    from_r = (in_file["empty"] == 0) & (in_file["unseen"] >= np.maximum(3, 0.7 * in_file["na"]))
    return np.asarray(nothing | (is_na & from_r.to_numpy()))
