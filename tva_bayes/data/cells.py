"""Text files and Excel workbooks as grids of text cells, indexed by line number."""

import csv
import io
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

from tva_bayes.data.values import label
from tva_bayes.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
FOREIGN_SUFFIXES = (".xls", ".ods", ".numbers", ".mat", ".sav", ".rds", ".rda", ".zip")
MAX_FILE_BYTES = 500_000_000
MAX_COLUMNS = 2_000
HEAD_LINES = 200
SPACES = " "

type Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """One way to see a file, or a sheet of a workbook, as rows of cells."""

    head: list[Row]
    rows: Callable[[], Iterable[Row]]
    separator: str = ""


def open_sheets(path: Path, encoding: str | None) -> dict[str, list[Callable[[], Sheet]]]:
    """Each sheet by name, with the ways to split it into cells. A text file has one, named ""."""
    suffix = path.suffix.lower()
    if suffix in FOREIGN_SUFFIXES:
        raise InputError(f"{path.name}: {suffix} files cannot be read. Save it as .xlsx or .csv.")
    try:
        _check_size(path, path.stat().st_size)
        if suffix in WORKBOOK_SUFFIXES:
            return {name: [_listed(rows)] for name, rows in _workbook(path).items()}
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
            "with --encoding (such as utf-16-le or cp1250)."
        )
    # Appended files leave byte-order marks inside, and DOS programs an end-of-file mark.
    text = text.replace("\ufeff", "").replace("\x1a", "").replace("\u00a0", " ")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def _listed(rows: list[Row]) -> Callable[[], Sheet]:
    return lambda: Sheet(rows[:HEAD_LINES], lambda: rows)


def _separated(text: str, separator: str, name: str) -> Callable[[], Sheet]:
    def lines(part: str) -> Iterator[str]:
        for line in io.StringIO(part):
            yield line.replace("\t", " ").strip() if separator == SPACES else line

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
        return Sheet(list(head), lambda: rows(text, strict=True), separator)

    return sheet


def _workbook(path: Path) -> dict[str, list[Row]]:
    import openpyxl  # Slow to import, and seldom needed.

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
                rows = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
                sheets[sheet.title] = [(line, cells) for line, cells in rows if any(cells)]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"{path.name} cannot be read as an Excel workbook: {error}.") from error
    return sheets


def _shown(cell: Any) -> str:
    """A cell as Excel shows it, where a format such as 000 keeps the zeros of 007."""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return label(cell.value)
