"""Cells of text as numbers, flags and labels, and errors that say where a bad cell is."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError
from tva_bayes.data.telling import Notes

type Flags = NDArray[np.bool_]
type Floats = NDArray[np.float64]
type Texts = NDArray[np.str_]

NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
MISSING = ("", "na", "n/a", "#n/a", "#div/0!", "#value!", "nan", "none", "null", ".", "-")
# In a column of words, "none" and "-" can be levels, such as no cue. These cannot.
NOT_GIVEN = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", ".", "#DIV/0!", "#VALUE!")
UNSAVED_FORMULA = "#FORMULA WITHOUT A SAVED VALUE"
FLAG_WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "masked", "wahr", "sand"), "true"),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n", "unmasked", "falsch", "falsk"), "false"),
}
MAX_LABEL_LENGTH = 255
_MAX_FACTOR_LEVELS = 30


@dataclass(frozen=True)
class Places:
    """The file and line of each row."""

    file: NDArray[Any]
    line: NDArray[np.int64]

    @classmethod
    def of(cls, rows: pd.DataFrame | xr.Dataset) -> Places:
        file = objects(rows["file"]) if isinstance(rows, pd.DataFrame) else rows["file"].values
        return cls(file, np.asarray(rows["line"]))

    def name(self, row: int) -> str:
        file, line = self.file[row], self.line[row]
        return f"{file}, line {line}" if file else f"Row {line}"

    def refuse(self, bad: Flags | pd.Series, cause: str | Callable[[int], str]) -> None:
        """Raise for the first bad row, if there is one. A callable cause is given its index."""
        rows = np.flatnonzero(bad)
        if rows.size:
            row = int(rows[0])
            others = (
                f" The same goes for {count(rows.size - 1, 'more row')}." if rows.size > 1 else ""
            )
            text = cause if isinstance(cause, str) else cause(row)
            raise InputError(f"{self.name(row)}: {text}{others}")


def count(number: int | np.integer, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object], limit: int = 8, separator: str = ", ") -> str:
    names = [str(item) for item in items]
    shown, more = separator.join(names[:limit]), len(names) - limit
    return f"{shown} and {more:,} more" if more > 0 else shown


def label(value: object) -> str:
    """A value as people write it: 2.0 is "2", and a missing value is ""."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, list | tuple | np.ndarray):
        return str([label(item) for item in value])
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value).strip()


def map_distinct(cells: pd.Series, convert: Callable[[Any], str]) -> pd.Series:
    """Convert each distinct value once: most columns have few."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    converted = pd.array([convert(value) for value in distinct.tolist()], dtype="str")
    return pd.Series(converted.take(codes), index=cells.index)


def labels(cells: pd.Series) -> pd.Series:
    # Mixed objects can be lists, which cannot be hashed.
    return cells.map(label).astype("str") if cells.dtype == object else map_distinct(cells, label)


def objects(cells: pd.Series) -> NDArray[np.object_]:
    """Equal cells share one Python string, where pandas would make one for each."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return np.asarray(distinct.to_numpy(dtype=object)[codes])


def texts(cells: pd.Series) -> Texts:
    codes, distinct = pd.factorize(cells)
    return np.array(distinct.tolist(), dtype=str)[codes]


def numbers(cells: pd.Series) -> Floats:
    """Numbers with a decimal point or comma; NaN for anything else."""
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct, dtype="str").str.replace("−", "-")
    text = text.where(text.str.fullmatch(NUMBER), "nan").str.replace(",", ".")
    return text.to_numpy(dtype=object).astype(np.float64)[codes]


def flag_word(cell: str) -> str:
    """Any spelling of yes or no as "true" or "false"; other text as it is."""
    return FLAG_WORDS.get(cell.lower(), cell)


def flags(cells: pd.Series, name: str, places: Places) -> Flags:
    words = map_distinct(cells, flag_word)
    places.refuse(
        ~words.isin(["true", "false"]),
        lambda row: f"{name} is {cells.iloc[row]!r}, but must be 1 or 0 (or true or false).",
    )
    return (words == "true").to_numpy()


def without_missing(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.isin([*NOT_GIVEN, UNSAVED_FORMULA]), "")


def covariate(name: str, cells: pd.Series, notes: Notes) -> NDArray[Any]:
    """A column as numbers if that loses nothing, and otherwise as text."""
    cells = without_missing(cells)
    distinct = pd.Series(cells.unique(), dtype="str")
    given = distinct[~distinct.str.lower().isin(MISSING)]
    words = given[~np.isfinite(numbers(given))]
    numeric = len(given) > 0 and words.empty
    if 0 < len(words) <= min(3, len(given) / 2):
        word = words.iloc[0][:40]
        notes.add(f"Kept {name} as text, since {word!r} is not a number.", anonymous="")
    # Codes such as 007, and those too long for a float, are names.
    if numeric and not given.str.fullmatch(r"0[0-9]+|[0-9]{16,}").any():
        commas = given[given.str.contains(",")]
        if commas.empty or not commas.str.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}").all():
            return numbers(cells)
        notes.add(
            f"Kept {name} as text, since the comma in {commas.iloc[0]} may mark decimals or "
            "thousands. To use it as a number, write it without commas.",
            anonymous="",
        )
    return objects(cells)


def case_twins(levels: pd.Series) -> list[str]:
    """Some levels that differ only in case or spaces, such as Control and control."""
    if len(levels) > _MAX_FACTOR_LEVELS:
        return []
    spelling = levels.str.casefold().str.replace(" ", "")
    repeated = spelling[spelling.duplicated()]
    return levels[spelling == repeated.iloc[0]].tolist() if len(repeated) else []


def merging(name: str, twins: list[str]) -> str:
    return (
        f"These values of {name} differ only in case or spaces: {listing(twins)}. Merge them with "
        f"{option('recode', {name: dict.fromkeys(twins[1:], twins[0])})}, or give one a clearer "
        "name."
    )


def natural(name: object) -> str:
    """A key that sorts s2 before s10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(name)).casefold() + str(name)
