"""Column names: the standard ones, safe ones for the rest, and finding what a user typed."""

import re
from collections.abc import Collection, Iterable

from tva_bayes.common.errors import unknown

ROLES = (
    "exposure",
    "targets",
    "response",
    "subject",
    "condition",
    "distractors",
    "masked",
    "is_target",
)
PER_TRIAL = (
    "subject",
    "exposure",
    "masked",
    "condition",
    "response",
    "errors",
    "intrusions",
    "file",
    "line",
)
PER_LOCATION = ("target", "distractor", "reported", "letters")
RESERVED = frozenset(
    {*ROLES, *PER_TRIAL, *PER_LOCATION, "letters_known", "trial", "location"} - {"is_target"}
)

PLANNED_EXPOSURE = "planned_exposure"
INDICATOR_ALPHABET = "indicator_alphabet"
"""A covariate of indicator data whose wrong letters were counted: how many letters there were."""
POSITIONS_IN_FILE = "positions_in_file"
"""A covariate of trials whose files differ in their number of positions, and have no map."""


def safe_name(name: str) -> str:
    """A name that netCDF and formulas accept."""
    word = re.sub(r"\W+", "_", name).strip("_") or "column"
    return f"x{word}" if word[0].isdigit() else word


def covariate_name(name: str, taken: Collection[str] = ()) -> str:
    """A safe name that is neither a standard one nor taken."""
    word = safe_name(name)
    stem = candidate = f"{word}_column" if word in RESERVED else word
    copies = 1
    while candidate in taken:
        copies += 1
        candidate = f"{stem}_{copies}"
    return candidate


def apart(name: str, taken: Collection[str]) -> str:
    """What a user's column is called in a table whose own columns are `taken`."""
    return f"{name}_column" if name in taken else name


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """The column that a user means by a name, as in the file or as made safe, in any case."""
    names = list(columns)
    spellings = (name, safe_name(name), covariate_name(name))
    exact = (spelling for spelling in spellings if spelling in names)
    loose = (
        column
        for spelling in spellings
        for column in names
        if column.casefold() == spelling.casefold()
    )
    return next(exact, None) or next(loose, None)


def find_column(name: str, columns: Iterable[str]) -> str:
    """As `match_column`, but a name that matches nothing is an error."""
    names = [column for column in columns if not column.startswith("@")]
    found = match_column(name.strip(), names)
    if found is None:
        raise unknown("column", name, names)
    return found


def as_list(given: str | Iterable[object] | None) -> list[str]:
    """An option that may be one value or several."""
    if given is None:
        return []
    return [given] if isinstance(given, str) else [str(item) for item in given]
