"""Telling reports from everything else that turns up in a column of responses."""

import re

import numpy as np
import pandas as pd

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags, Texts
from tva_bayes.data.parsing.keys import NoReportError, typed_letters
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import Places, count, map_distinct, texts

MAX_RESPONSE_LENGTH = 64
_LONGEST_CELL = 2000
_FAULT = "!"  # No response can start with it, since signs are no letters.
_FOR_NOTHING = ("NONE", "NULL", "NAN", "NA", "UNDEFINED", "NOTHING", "EMPTY", "BLANK", "NORESPONSE")
# Such a trial may have had no report, or may never have been run.
_STATUS = (
    "TIME(D)?OUT|TOO(SLOW|LATE)|MISS(ED|ING)?|SKIP(PED)?|ABORT(ED)?|CANCEL(L?ED)?|ERROR|INVALID"
    "|NORESP|NOANSWER|PASS|TRUE|FALSE|(IN)?CORRECT|LEFT|RIGHT|DOWN|HOME"
)
_FEWEST_RECURRENCES = 3


def read_responses(
    cells: pd.Series, letters: Texts, made_up: Flags, places: Places, notes: Notes
) -> Texts:
    """The symbols of each response in upper case, without separators.

    Those that were `made_up` to stand for indicators are no words, whatever they spell.
    """
    places.refuse(cells.str.len() > _LONGEST_CELL, "the response is far too long to be a report.")
    response = map_distinct(cells, _letters_or_fault)
    is_word = cells.str.isalpha().to_numpy()
    # The letters S, P, A, C and E are a report if they were shown.
    named = is_word & (response != cells.str.upper()).to_numpy()
    spelt = _is_shown(cells.str.upper(), letters, named, once_each=True)
    response = response.mask(spelt, cells.str.upper())

    def refuse(bad: Flags | pd.Series, cause: str = "") -> None:
        def message(row: int) -> str:
            cell, why = cells.iloc[row][:80], cause or response.iloc[row].removeprefix(_FAULT)
            if ". " in why:  # It has advice of its own.
                return f"the response {cell!r} {why}."
            return (
                f"the response {cell!r} {why}. Say what was reported, as in "
                f"{option('recode', {'response': {cell: '-'}})} for nothing, or leave such rows "
                f"out with {option('where')}."
            )

        places.refuse(bad, message)

    refuse(response.str.startswith(_FAULT))
    refuse(response.str.len() > MAX_RESPONSE_LENGTH, f"has over {MAX_RESPONSE_LENGTH} letters")
    # Letters that are set apart, as in "p a s s", are meant as letters.
    is_text = ~cells.str.contains(r"(?:^|\W)\w\W+\w(?:\W|$)").to_numpy() & ~made_up
    nothing = _means_nothing(
        cells, response.mask(cells.str.fullmatch(r"\w( \w)+"), cells), letters, places
    )
    for word, times in cells[nothing].value_counts().items():
        notes.add(f"Read {word!r} as an empty response on {count(times, 'trial')}.")
    response = response.mask(nothing, "")

    is_status = is_text & response.str.fullmatch(_STATUS).to_numpy()
    refuse(is_status & ~_is_shown(response, letters, is_status), "is a word, not a report")
    if not np.strings.isdigit(letters).any():
        is_code = cells.str.fullmatch(r"-[0-9.,]+|[0-9][0-9.,]+") & (response != "")
        refuse(is_code, "is a number, but no digits were shown")
    refuse(_is_recurring_word(response, letters, is_text), "keeps coming, whatever is shown")
    return texts(response)


def is_known_word(letters: str) -> bool:
    """Whether it is what a program logs in place of a report. NA is as likely two letters."""
    return letters != "NA" and bool(letters in _FOR_NOTHING or re.fullmatch(_STATUS, letters))


def as_letters(response: str) -> str:
    """A report that happens to spell a word, such as LEFT, is set apart, so as to read back."""
    is_plain = _letters_or_fault(response) == response and not is_known_word(response)
    return response if is_plain and response != "NA" else " ".join(response)


def _letters_or_fault(cell: str) -> str:
    try:
        return typed_letters(cell)
    except NoReportError as error:
        return f"{_FAULT}{error}"


def _is_shown(words: pd.Series, letters: Texts, among: Flags, *, once_each: bool = False) -> Flags:
    """For the rows `among`, whether every letter of the word was on display."""
    found = np.zeros(len(words), dtype=bool)
    found[among] = [
        set(word) <= set(shown) and not (once_each and len(set(word)) < len(word))
        for word, shown in zip(words[among], letters[among].tolist(), strict=True)
    ]
    return found


def _means_nothing(cells: pd.Series, response: pd.Series, letters: Texts, places: Places) -> Flags:
    """Where a program logged its word for "nothing", as against letters that spell the word."""
    wordlike = response.isin(_FOR_NOTHING).to_numpy()
    if not wordlike.any():
        return wordlike
    unseen = wordlike & ~_is_shown(response, letters, wordlike)
    certain = cells.isin(["None", "NaN", "N/A", "n/a", "#N/A", "<NA>"]).to_numpy()
    # A word that stands for nothing on one trial of a file does so on all.
    is_marker = (
        pd.Series(unseen).groupby([places.file, cells.to_numpy()]).transform("any").to_numpy()
    )
    nothing = certain | (wordlike & is_marker & (response != "NA").to_numpy())
    # NA is two letters, unless a file has no other empty response and keeps giving NA for
    # displays without them: R writes missing values so.
    is_na = (cells == "NA").to_numpy()
    marks = {"na": is_na, "unseen": is_na & unseen, "empty": nothing | (response == "").to_numpy()}
    in_file = pd.DataFrame(marks).groupby(places.file).transform("sum")
    from_r = (in_file["empty"] == 0) & (in_file["unseen"] >= np.maximum(3, 0.7 * in_file["na"]))
    return np.asarray(nothing | (is_na & from_r.to_numpy()))


def _is_recurring_word(response: pd.Series, letters: Texts, is_text: Flags) -> Flags:
    """A word in any language: too long for the display or with a letter twice, mostly wrong, and
    the same on several displays."""
    length = response.str.len().to_numpy()
    distinct = map_distinct(response, lambda word: "".join(set(word))).str.len().to_numpy()
    is_odd = (
        is_text & (length >= 4) & ((distinct < length) | (length > (letters != "").sum(axis=1)))
    )
    rows = np.flatnonzero(is_odd)
    words, shown = response.iloc[rows].tolist(), letters[rows].tolist()
    right = [len(set(word) & set(own)) for word, own in zip(words, shown, strict=True)]
    table = pd.DataFrame({"right": right / distinct[rows], "display": map("".join, shown)})
    by_word = table.groupby(np.array(words, object))
    recurs = by_word["display"].transform("nunique") >= _FEWEST_RECURRENCES
    is_odd[rows] = recurs & (by_word["right"].transform("mean") < 0.5)
    return np.asarray(is_odd)
