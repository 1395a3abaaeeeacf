"""Safe file names, and files that are written whole or not at all."""

import hashlib
import os
import re
import uuid
from os import PathLike
from pathlib import Path

import pandas as pd

from tva_bayes.common.errors import InputError

_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9]", re.IGNORECASE)
_MAX_NAME_LENGTH = 80
# Apostrophes already there get one more, so that reading can take exactly one away.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
PROTECTED_FORMULA = f"^'({_FORMULA.pattern})"


def is_plain_name(text: str) -> bool:
    """Whether every system accepts this text, as it is, as the stem of a file name."""
    plain = re.fullmatch(rf"[A-Za-z0-9_][A-Za-z0-9_-]{{0,{_MAX_NAME_LENGTH - 1}}}", text)
    return plain is not None and not _WINDOWS_DEVICES.fullmatch(text)


def safe_file_name(text: str) -> str:
    """A file stem that no other text gets, even where file names ignore case.

    Odd characters become + and their bytes in hex. After ~ comes a bit mask of the capitals, so
    that P01 (`P01~1`) and p01 (`p01`) differ. Long names end in a hash instead.
    """
    if is_plain_name(text) and text == text.lower():
        return text
    encoded = text.encode(errors="surrogatepass")
    name = re.sub(rb"^-|[^A-Za-z0-9_-]", lambda odd: b"+%02x" % odd[0][0], encoded).decode()
    if len(name) > _MAX_NAME_LENGTH:
        return f"{name[:40]}~~{hashlib.sha256(encoded).hexdigest()[:32]}"
    capitals = sum(1 << index for index, character in enumerate(name) if character.isupper())
    return f"{name or '+'}~{capitals:x}"


def refuse_existing(path: str | PathLike[str]) -> None:
    if Path(path).exists():
        raise InputError(f"{path} already exists. Choose another name, or pass overwrite=True.")


def write_bytes(content: bytes | memoryview, path: str | PathLike[str]) -> None:
    """Write so that an interruption, even a power cut, leaves the earlier file as it was."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(text: str, path: str | PathLike[str]) -> None:
    """Write UTF-8, whole or not at all."""
    write_bytes(text.encode(), path)


def write_table(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a CSV file, without the index, that Excel opens with text as text."""
    safe = frame.rename(columns=never_a_formula)
    for index, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(index, frame.iloc[:, index].astype(object).map(never_a_formula).array)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    # Excel needs the byte-order mark to read accents; other programs are happier without.
    write_text(text if text.isascii() else f"\ufeff{text}", path)


def never_a_formula[T](cell: T) -> T | str:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
