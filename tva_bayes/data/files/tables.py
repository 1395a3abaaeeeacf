"""Tables of subjects, parameters and displays, read from the same kinds of file as trials."""

import itertools
import re
import statistics
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.common.errors import InputError
from tva_bayes.common.files import PROTECTED_FORMULA
from tva_bayes.data.files.cells import Row, Sheet, open_sheets
from tva_bayes.data.files.layout import COMMENT_MARKS, is_summary
from tva_bayes.data.files.sources import PathName
from tva_bayes.data.values import NOT_GIVEN, Places, labels, listing, numbers

_ROW_NUMBERS = re.compile(r"|Unnamed: 0|X|\.\.\.1|index")  # What R and pandas call that column.
_FRAME = "The table"
_STATISTIC = re.compile(r"M|SD|SEM?|[Nn]|[Mm]in(imum)?|[Mm]ax(imum)?").fullmatch


class RaggedRowError(InputError):
    def __init__(self, message: str, header: list[str]) -> None:
        super().__init__(message)
        self.header = header


class TextTable(NamedTuple):
    name: str
    cells: pd.DataFrame
    """Text under the header's names, with each row's line as its index."""

    @property
    def places(self) -> Places:
        return Places(
            np.full(len(self.cells), self.name.removesuffix(_FRAME)), self.cells.index.to_numpy()
        )


def read_text_table(
    source: PathName | pd.DataFrame, encoding: str | None, is_known: Callable[[str], object]
) -> TextTable:
    """The header is the first row with a name that `is_known`, or else the first full row.

    Titles, comments, repeated headers and row numbers are left out.
    """
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(drop=source.index.name is None)
        cells = zip(*(labels(column) for _, column in frame.items()), strict=True)
        name, rows = _FRAME, list(enumerate([list(map(str, frame)), *map(list, cells)]))
    else:
        name, rows = Path(source).name, _from_header(Path(source), encoding, is_known)
    if not rows:
        raise InputError(f"{name} needs a header, and at least two columns.")
    (_, header), *rows = rows
    rows = [(n, row) for n, row in rows if row != header and not _is_comment(row, len(header))]
    if not rows:
        raise InputError(f"{name} needs a header and at least one row.")
    if all(len(row) == len(header) + 1 and row[0].isdecimal() and row[-1] for _, row in rows):
        header = ["", *header]  # R's write.table gives the row numbers no heading.
    for line, row in rows:
        if any(row[len(header) :]):
            raise RaggedRowError(
                f"{name}, line {line}: the row has more cells than the header.", header
            )
    for title in header:
        if title and header.count(title) > 1:
            raise InputError(f"{name}: two columns are named {title!r}.")
    filled = [(row + [""] * len(header))[: len(header)] for _, row in rows]
    titles = [title or f"column{number}" for number, title in enumerate(header, 1)]
    table = pd.DataFrame(filled, [line for line, _ in rows], titles, dtype="str")
    if _ROW_NUMBERS.fullmatch(header[0]) and table.iloc[:, 0].str.isdecimal().all():
        table = table.iloc[:, 1:] if _has_row_numbers(name, table, is_known) else table
    unused = [t for t in table if t not in header and (table[t] == "").all()]
    return TextTable(name, table.drop(columns=unused).replace(PROTECTED_FORMULA, r"\1", regex=True))


def _from_header(path: Path, encoding: str | None, is_known: Callable[[str], object]) -> list[Row]:
    ways = itertools.chain.from_iterable(open_sheets(path, encoding).values())
    sheets = [(sheet, _possible_headers(sheet)) for way in ways if not (sheet := way()).is_hidden]
    known = [(s, line) for s, rows in sheets for line, row in rows if any(map(is_known, row))]
    for sheet, start in known or [(sheet, rows[-1][0]) for sheet, rows in sheets if rows]:
        return [row for row in sheet.rows() if row[0] >= start]
    return []


def _possible_headers(sheet: Sheet) -> list[Row]:
    """The first full row, after any that lack a cell, such as a name for the row numbers."""
    rows = [(line, row) for line, row in sheet.head if not _is_comment(row, 0)]
    filled = [sum(map(bool, row)) for _, row in rows]
    if not filled or (usual := statistics.median_high(filled)) < 2:
        return []
    for position, (_, row) in enumerate(rows):
        if filled[position] + (not row[0]) >= usual:
            break
    return [row for i, row in enumerate(rows[: position + 1]) if filled[i] >= max(2, usual - 1)]


def _is_comment(row: list[str], width: int) -> bool:
    """A name such as #12 at the start of a full row is no comment."""
    is_full = sum(map(bool, row)) == width and not row[0].startswith("# ")
    return row[0].startswith(COMMENT_MARKS) and not is_full and row[0] != "#"


def _has_row_numbers(name: str, table: pd.DataFrame, is_known: Callable[[str], object]) -> bool:
    """Whether the numbers in a first column without a name count rows, or else name the people."""
    if any(map(is_known, table.columns[1:])):
        return True
    second = table.iloc[:, min(1, table.shape[1] - 1)]
    if not second.is_unique or len(table) < 3:
        return False
    if not np.isnan(numbers(second)).all():
        raise InputError(
            f"{name}: the subjects could be in the first column, which has no name, or in "
            f"{second.name}. Name the right one subject."
        )
    return True


def without_totals(table: TextTable, column: str) -> TextTable:
    """Leave out the last rows, if their `column` calls them totals, means and SDs."""
    names = table.cells[column].str.replace(r" *\(.*\)$", "", regex=True).tolist()
    last = list(itertools.takewhile(lambda n: is_summary(n) or _STATISTIC(n), reversed(names)))
    if len(last) == len(names) or not (any(map(is_summary, last)) or {"M", "SD"} <= set(last)):
        return table
    warnings.warn(f"{table.name}: left out the rows {listing(reversed(last))}.", stacklevel=2)
    return table._replace(cells=table.cells[: -len(last)])


def as_numbers(table: TextTable, column: str) -> pd.Series[float]:
    """A column that must hold numbers, with NaN where a cell is empty."""
    cells = table.cells[column]
    values = pd.Series(numbers(cells), cells.index)
    table.places.refuse(
        values.isna() & ~cells.isin(["", *NOT_GIVEN]),
        lambda row: f"{column} must be a number, not {cells.iloc[row]!r}.",
    )
    return values
