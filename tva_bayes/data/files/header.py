"""Which column of a table holds what."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.names import RESERVED, ROLES, covariate_name, safe_name

type Columns = Mapping[str, str | Sequence[str]]


class Roles(NamedTuple):
    """What the columns of one task's tables hold."""

    spellings: Mapping[str, tuple[str, ...]]
    """Each role, with the other names that it goes by."""
    needed: tuple[tuple[str, ...], ...]
    """A table needs one role from each of these. The first holds numbers."""


_SPELLINGS = {
    "exposure": ("exposure_ms", "exposures"),
    "targets": ("target",),
    "distractors": ("distractor", "distracters"),
    "response": ("responses",),
    "subject": ("subject_id", "participant", "participant_id"),
}
REPORT_ROLES = Roles(
    {role: _SPELLINGS.get(role, ()) for role in ROLES},
    (("exposure",), ("targets",), ("response",)),
)
_MAY_SPAN_COLUMNS = ("targets", "distractors", "response", "is_target")
_MAY_BE_ABSENT = ("masked", "distractors", "is_target", "exposure", "targets", "probe")
_INDICATOR = re.compile(r"([SDR])[._]?([1-9][0-9]?)", re.IGNORECASE)


def expand(names: str | Sequence[str]) -> list[str]:
    """Several columns, given as a list, as "L1,L2,L3" or as "L1..L3"."""
    expanded = []
    for name in names.split(",") if isinstance(names, str) else map(str, names):
        span = re.fullmatch(r"(.*?)([0-9]{1,2})\.\.(?:\1)?([0-9]{1,2})", name.strip())
        if span:
            first, last = int(span[2]), int(span[3])
            step = 1 if first <= last else -1
            numbers = range(first, last + step, step)
            expanded += [
                f"{span[1]}{number:0{len(span[2]) * (span[2][0] == '0')}}" for number in numbers
            ]
        else:
            expanded.append(name.strip())
    return expanded


def standard_role(title: str, roles: Roles = REPORT_ROLES) -> str | None:
    """The role that a column has by its name alone."""
    for role, spellings in roles.spellings.items():
        if any(_find(name, [title]) for name in (role, *spellings)):
            return role
    return None


def is_denial(role: str, name: object) -> bool:
    """Whether the user says that no column has this role."""
    return role in _MAY_BE_ABSENT and str(name).lower() == "none"


def _find(name: str, header: Sequence[str]) -> list[int]:
    exact = [index for index, cell in enumerate(header) if cell == name]
    key = safe_name(name).casefold()
    return exact or [
        i for i, cell in enumerate(header) if cell and safe_name(cell).casefold() == key
    ]


def _indicators(header: Sequence[str]) -> dict[int, str]:
    """RStanTVA's columns S1.., D1.. and R1.., by their index."""
    matches = {index: _INDICATOR.fullmatch(cell) for index, cell in enumerate(header)}
    found = {index: f"@{match[1].upper()}{match[2]}" for index, match in matches.items() if match}
    return found if {"@S1", "@R1"} <= set(found.values()) else {}


class HeaderError(InputError):
    """A table that lacks a column."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


class NoTrialsError(HeaderError):
    """A file or sheet that holds something else, and so may be passed over among others."""


class Header:
    """The names that a table's columns get, given the user's mapping of roles to columns.

    Roles take their standard names, and mapped columns keep their own as well. Names that start
    with @ are for the reader's use alone.
    """

    def __init__(self, cells: Sequence[str], columns: Columns, roles: Roles = REPORT_ROLES) -> None:
        self.cells, self.roles = list(cells), roles
        self.denied = {role for role, name in columns.items() if is_denial(role, name)}
        self.columns = columns = {k: v for k, v in columns.items() if k not in self.denied}
        self.sources = {role: self._locate(role) for role in roles.spellings}
        self.indicators: dict[int, str] = {}
        if roles is REPORT_ROLES:
            self.sources["letters_known"] = self._locate("letters_known")
            has_letters = self.sources["targets"] and self.sources["response"]
            self.indicators = {} if has_letters or "targets" in columns else _indicators(cells)
        if self.indicators:
            self.sources |= {role: [] for role in _MAY_SPAN_COLUMNS}
            if counted := _find("E", cells):
                self.sources |= {"@wrong": counted, "@alphabet": _find("I", cells)}
            if "exposure" not in columns:
                self.sources["exposure"] = self.sources["exposure"] or _find("T", cells)
        needed = [next(filter(self.sources.get, either), either[0]) for either in roles.needed]
        self.needed = needed = ["exposure"] if self.indicators else needed
        self.missing = [
            role for role in dict.fromkeys((*columns, *needed)) if not self.sources[role]
        ]
        # How much this row looks like the header of a table of trials.
        self.likeness = sum(1 for role in needed if self.sources[role]) + (
            2 if self.indicators else 0
        )

    def _wanted(self, role: str) -> list[str]:
        given = self.columns[role]
        may_span = self.roles is REPORT_ROLES and role in _MAY_SPAN_COLUMNS
        whole = isinstance(given, str) and (not may_span or given in self.cells)
        return [str(given)] if whole else expand(given)

    def _locate(self, role: str) -> list[int]:
        if role in self.denied:
            return []
        if role in self.columns:
            found = [_find(name, self.cells) for name in self._wanted(role)]
            return [index for indices in found for index in indices] if all(found) else []
        if role == "is_target":  # In a table with a row a display, it could mean anything.
            return []
        names = role, *self.roles.spellings.get(role, ())
        return next(filter(None, (_find(name, self.cells) for name in names)), [])

    def complaint(self, place: str) -> InputError:
        role = self.missing[0]
        wanted = self._wanted(role) if role in self.columns else [role]
        name = next((name for name in wanted if not _find(name, self.cells)), role)
        error = unknown("column", name, [cell[:40] for cell in self.cells[:60] if cell])
        advice = f" Say which holds the {role} with {option('columns', {role: 'NAME'})}."
        if role == "targets":
            letters = option("columns", {"targets": "L1..L6"})
            advice += f" For one column a letter, use {letters} and {option('positions')}."
        kind = HeaderError if self.likeness else NoTrialsError
        return kind(f"{place}: {error}{advice}", self.cells)

    def names(self, place: str) -> dict[str, int]:
        """The index of the column behind each name."""
        names = {name: index for index, name in self.indicators.items()}
        used = set(self.indicators)
        for role, indices in self.sources.items():
            expected = len(self._wanted(role)) if role in self.columns else 1
            if len(indices) > expected:
                raise InputError(f"{place}: two columns are named {self.cells[indices[0]]!r}.")
            if len(indices) == 1 and role != "is_target":
                names[role] = indices[0]
            else:
                names |= {f"@{role}{order}": index for order, index in enumerate(indices, 1)}
            if not role.startswith("@"):
                used |= {
                    i
                    for i in indices
                    if role not in self.columns or self.cells[i] in RESERVED & {role}
                }
        for index, cell in enumerate(self.cells):
            if index not in used:
                names[covariate_name(cell or f"column{index + 1}", names)] = index
        return names


def check_roles(columns: Columns, roles: Roles) -> Columns:
    """The user's mapping with its roles in lower case."""
    for role, names in columns.items():
        if role.lower() not in roles.spellings:
            raise unknown("kind of column", role, roles.spellings)
        may_span = roles is REPORT_ROLES and role.lower() in _MAY_SPAN_COLUMNS
        if not isinstance(names, str) and not may_span:
            raise InputError(f"The {role} must come from one column, given by its name.")
    return {role.lower(): names for role, names in columns.items()}
