"""Text files and Excel workbooks as grids of text cells, indexed by line number."""

import csv
import itertools
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError
from tva_bayes.data.values import UNSAVED_FORMULA, label

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
FOREIGN_SUFFIXES = (".xls", ".ods", ".numbers", ".mat", ".sav", ".rds", ".rda", ".zip")
MAX_FILE_BYTES = 500_000_000
MAX_COLUMNS = 2_000
HEAD_LINES = 200
_MOST_ROWS = 2**20
SPACES = " "

type Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """One way to see a file, or a sheet of a workbook, as rows of cells."""

    head: list[Row]
    rows: Callable[[], Iterable[Row]]
    separator: str = ""
    ends_with_newline: bool = True
    is_hidden: bool = False


def open_sheets(path: Path, encoding: str | None) -> dict[str, list[Callable[[], Sheet]]]:
    """Each sheet by name, with the ways to split it into cells. A text file has one, named ""."""
    suffix = path.suffix.lower()
    if suffix in FOREIGN_SUFFIXES:
        raise InputError(f"{path.name}: {suffix} files cannot be read. Save it as .xlsx or .csv.")
    try:
        _check_size(path, path.stat().st_size)
        if suffix in WORKBOOK_SUFFIXES:
            return {name: [lambda s=sheet: s] for name, sheet in _workbook(path).items()}  # type: ignore[misc]
        text = _decode(path, encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return {"": [_separated(text, separator, path.name) for separator in "\t;,|" + SPACES]}


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path.name} holds more than {MAX_FILE_BYTES // 10**6} MB. Split it up.")


def _decode(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    if not data:
        return ""
    try:
        text = (
            data.decode(encoding)
            if encoding
            else UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
        )
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path.name} cannot be read as {encoding}: {error}.") from error
    if text is None or "\0" in text or "\ufffd" in text:
        raise InputError(
            f"{path.name} is not text in a usual encoding. Save it as UTF-8, or name its encoding "
            f"with {option('encoding')} (such as utf-16-le or cp1250)."
        )
    # Appended files leave byte-order marks inside, and DOS programs an end-of-file mark.
    text = text.replace("\ufeff", "").replace("\x1a", "").replace("\u00a0", " ")
    text = re.sub("\r+\n", "\n", text)
    return unicodedata.normalize("NFC", text if "\n" in text else text.replace("\r", "\n"))


def _at_returns(line: str, separator: str) -> list[str]:
    """A carriage return within a line ends a row only if whole rows lie on both sides.

    Otherwise it is the Enter key, which a program has logged as it came.
    """
    pieces = [piece for piece in line.split("\r") if piece.strip()]
    counts = {piece.count(separator) for piece in pieces}
    if min(counts, default=0) >= 2 and not any(p.startswith(separator) for p in pieces[1:]):
        return pieces
    return [line.replace("\r", "")]


def _separated(text: str, separator: str, name: str) -> Callable[[], Sheet]:
    def lines(part: str) -> Iterator[str]:
        # StringIO would copy the whole text, at four bytes a character.
        for line in map(re.Match.group, re.finditer(".*\n|.+", part)):
            line = line.replace("\t", " ").strip() if separator == SPACES else line
            yield from _at_returns(line, separator) if "\r" in line else [line]

    def rows(part: str, strict: bool) -> Iterator[Row]:
        reader = csv.reader(lines(part), delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                stripped = list(map(str.strip, cells))
                if any(stripped):
                    yield line, stripped
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{name}, line {line}: a quotation mark does not close its cell ({error})."
            ) from error

    def sheet() -> Sheet:
        head = itertools.islice(rows(text[: csv.field_size_limit()], strict=False), HEAD_LINES)
        return Sheet(list(head), lambda: rows(text, strict=True), separator, text[-1:] == "\n")

    return sheet


def _workbook(path: Path) -> dict[str, Sheet]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()))
        # openpyxl gives a cell's formula or its saved value, but not both.
        sheets, formulas = _worksheets(path, {})
        return _worksheets(path, formulas)[0] if formulas else sheets
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"{path.name} cannot be read as an Excel workbook: {error}.") from error


type _Formulas = dict[str, set[str]]


def _worksheets(path: Path, known: _Formulas) -> tuple[dict[str, Sheet], _Formulas]:
    """The sheets and their cells that hold formulas. Once those are `known`, it reads values."""
    import openpyxl  # Slow to import, and seldom needed.

    sheets, formulas = {}, dict[str, set[str]]()
    with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=bool(known))
        for sheet in book.worksheets:
            rows: list[Row] = []
            own = known.get(sheet.title, ())
            for line, cells in _filled_rows(sheet, f"{path.name} [{sheet.title}]"):
                texts = {}
                for cell in cells:
                    if cell.data_type == "f":
                        formulas.setdefault(sheet.title, set()).add(cell.coordinate)
                    elif cell.value is not None:
                        texts[cell.column] = _shown(cell)
                    elif own and cell.data_type == "n" and cell.coordinate in own:
                        texts[cell.column] = UNSAVED_FORMULA
                if last := max((column for column, text in texts.items() if text), default=0):
                    rows.append((line, [texts.get(i, "") for i in range(1, last + 1)]))
            is_hidden = sheet.sheet_state != "visible"
            sheets[sheet.title] = Sheet(rows[:HEAD_LINES], rows.copy, is_hidden=is_hidden)
    return sheets, formulas


def _filled_rows(sheet: Any, name: str) -> Iterator[tuple[int, list[Any]]]:
    """openpyxl makes up every cell and row before a stray one, however far away that lies."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # Some programs record a wrong size.
    for line, row in enumerate(sheet.iter_rows(), 1):
        if line > _MOST_ROWS:
            raise InputError(f"{name} has more rows than Excel allows, so it is damaged.")
        if row:
            if row[-1].value is not None and len(row) > MAX_COLUMNS:
                raise InputError(f"{name}, line {line}: more than {MAX_COLUMNS:,} columns.")
            yield line, [cell for cell in row[:MAX_COLUMNS] if cell is not EMPTY_CELL]


def _shown(cell: Any) -> str:
    """A cell as Excel shows it, where a format such as 000 keeps the zeros of 007."""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return label(cell.value)
