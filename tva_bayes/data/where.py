"""Conditions such as `block != practice` that choose trials. They are parsed, never run."""

import csv
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tva_bayes.common.arrays import Flags
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.names import find_column
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import count, flag_word, labels, listing, numbers

_ORDERINGS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_SYNTAX = re.compile(r"([^=!<>~]+)(==|!=|<>|~=|<=|>=|=|<|>)(?![=<>])(.+)")
_VALUES_LISTED = 40


@dataclass(frozen=True)
class Choice:
    """A condition, the column it is about, and the rows that meet it."""

    text: str
    column: str
    keeps: Flags
    without_number: int = 0


def column_in(text: str) -> str:
    return re.split("[=!<>~]", text)[0].strip()


def is_condition(text: str) -> bool:
    return _SYNTAX.fullmatch(text.strip()) is not None


def choose(text: str, rows: pd.DataFrame) -> Choice:
    parts = _SYNTAX.fullmatch(text.strip())
    if parts is None or re.search(r"(\s(and|or)\s|[&|]).*[=<>]", parts[3]):
        raise InputError(
            f"Cannot understand the condition {text!r}. Write a column, one of == != < <= > >=, "
            'and a value, as in "block != practice" or "subject == 1,2,5". Give each condition '
            "by itself."
        )
    column, sign, value = find_column(parts[1], rows.columns), parts[2], parts[3].strip()
    cells = labels(rows[column])
    if sign in _ORDERINGS:
        bound, values = numbers(pd.Series([value]))[0], numbers(cells)
        if np.isnan(bound) or np.isnan(values).all():
            culprit = repr(value) if np.isnan(bound) else column
            raise InputError(f"The condition {text!r} compares numbers, and {culprit} is not one.")
        return Choice(text, column, _ORDERINGS[sign](values, bound), int(np.isnan(values).sum()))
    listed = is_among(cells, split_values(value), column)
    return Choice(text, column, listed if sign in ("=", "==") else ~listed)


def split_values(text: str) -> list[str]:
    """Values between commas; quotation marks keep a value with a comma whole."""
    quote = "'" if text.startswith("'") else '"'
    cells = next(csv.reader([text], quotechar=quote, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_among(cells: pd.Series, values: Iterable[str], column: str) -> Flags:
    """Which cells hold one of the values, each of which must occur."""
    codes, found = pd.factorize(cells)
    distinct = pd.Series(found, dtype="str")
    as_numbers, folded = numbers(distinct), distinct.str.casefold()
    among = np.zeros(len(distinct), dtype=bool)
    for value in values:
        if column == "subject":  # 007 and 7 may be two people.
            equal = (distinct == value).to_numpy()
        else:
            word = flag_word(value) if column == "masked" else value
            equal = (folded == word.casefold()).to_numpy()
            equal = equal | (as_numbers == numbers(pd.Series([value]))[0])
        if not equal.any():
            if len(distinct) > _VALUES_LISTED:
                raise InputError(f"There is no {column} {value!r}. There are {listing(distinct)}.")
            raise unknown(column, value, distinct)
        among |= equal
    return among[codes]


def kept_rows(choices: Iterable[Choice], rows: pd.DataFrame, notes: Notes) -> Flags:
    """The rows that meet every condition, with a note on what each leaves out."""
    kept = np.ones(len(rows), dtype=bool)
    for choice in choices:
        lost = kept & ~choice.keeps
        kept &= choice.keeps
        if not kept.any():
            raise InputError(f"No trials are left after the condition {choice.text!r}.")
        left = set(rows["subject"][kept].unique())
        gone = [name for name in rows["subject"][lost].unique() if name and name not in left]
        condition, effect = (
            f"The condition {choice.text!r}",
            f"left out {count(lost.sum(), 'trial')}",
        )
        if gone:
            effect += f", including all of {count(len(gone), 'subject')}"
        names = f" ({listing(gone)})" if gone else ""
        # Its values may be the names or birth dates of those who are left out.
        anonymous = f"A condition on {choice.column}" if gone else condition
        notes.add(f"{condition} {effect}{names}.", anonymous=f"{anonymous} {effect}.")
        if choice.without_number:
            notes.add(
                f"{choice.column} is not a number on {count(choice.without_number, 'trial')}, "
                "which therefore did not meet that condition."
            )
    return kept
