"""From files or a DataFrame to validated trials, for any task's columns."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError
from tva_bayes.data.checks import TrialCheck
from tva_bayes.data.dataset import assemble
from tva_bayes.data.files.header import Columns, Roles, check_roles, expand, is_denial
from tva_bayes.data.files.pattern import NamePattern
from tva_bayes.data.files.sources import Collector, PathName, collect_files, collect_frame
from tva_bayes.data.files.subjects import (
    read_subject_table,
    refuse_double_claims,
    refuse_pooled_people,
)
from tva_bayes.data.names import RESERVED, as_list, safe_name
from tva_bayes.data.parsing import overlooked
from tva_bayes.data.parsing.choosing import Selection, choose_again, choose_rows
from tva_bayes.data.parsing.exposures import ms_per_unit
from tva_bayes.data.parsing.recoding import Recoding, one_a_column
from tva_bayes.data.parsing.screen import Screen
from tva_bayes.data.telling import Notes, with_notes
from tva_bayes.data.values import Places, count, covariate, flag_word, map_distinct, without_missing

type Source = PathName | Iterable[PathName] | pd.DataFrame | xr.Dataset

_FOR_EVERY_TASK = (
    *("columns", "where", "pattern", "recode", "subjects", "encoding"),
    *("exposure_unit", "refresh_rate"),
)
_ONLY_FOR_FILES = ("columns", "pattern", "exposure_unit", "positions", "screen", "reverse_soa")


class Reading(NamedTuple):
    """The options of `read_trials`."""

    columns: Columns
    where: str | Iterable[str] | None
    unmasked: list[str]
    pattern: str | Iterable[str] | None
    recode: Recoding | None
    exposure_offset: float
    exposure_unit: str | None
    refresh_rate: float | None
    reverse_soa: bool
    positions: str | Sequence[str] | None
    screen: Screen | None
    subjects: PathName | pd.DataFrame | None
    encoding: str | None

    def is_given(self, name: str) -> bool:
        value = getattr(self, name)
        return isinstance(value, pd.DataFrame) or bool(value)


class Parsed(NamedTuple):
    rows: pd.DataFrame
    """A row for each trial. Its columns other than the standard ones become covariates."""
    variables: dict[str, Any]


class Form(NamedTuple):
    """How one task's trials are read, checked and written."""

    title: str
    roles: Roles
    options: tuple[str, ...]
    """The fields of `Reading` that it uses, beyond those that every task does."""
    variables: tuple[str, ...]
    """Of its trials, other than covariates."""
    parse: Callable[[pd.DataFrame, Reading, Collector], Parsed]
    """From rows of text, in which each role has its standard name."""
    check: Callable[[xr.Dataset, pd.DataFrame], TrialCheck]
    """From trials and their `group_keys`."""
    as_table: Callable[[xr.Dataset], pd.DataFrame]
    """A table that reads back equal."""


def read(source: Source, form: Form, reading: Reading) -> xr.Dataset:
    for name in filter(reading.is_given, Reading._fields):
        if name not in (*_FOR_EVERY_TASK, *form.options):
            raise InputError(f"{form.title.capitalize()} has no use for {option(name)}.")
    ms_per_unit(reading.exposure_unit, reading.refresh_rate)
    reading = reading._replace(columns=check_roles(reading.columns, form.roles))
    told, summary, table = Notes(), Notes(), None
    if reading.subjects is not None:
        key = reading.columns.get("subject")
        table = read_subject_table(reading.subjects, key, reading.encoding)
    recode = one_a_column(reading.recode or {})
    selection = Selection(as_list(reading.where), reading.unmasked, table, recode)

    if isinstance(source, xr.Dataset):
        for name in filter(reading.is_given, _ONLY_FOR_FILES):
            raise InputError(f"The trials are read already, and {name} can apply only to files.")
        trials = choose_again(source, form.variables, selection, reading.exposure_offset, told)
    else:
        collector = Collector(told, form.roles)
        rows = _chosen_rows(source, reading, selection, collector)
        rows, variables = form.parse(rows, reading, collector)
        _refuse_overlooked(rows, form, reading.columns, selection)
        trials = assemble(variables | _labels(rows, form, told), Places.of(rows))
        files = f" from {count(rows['@source'].nunique(), 'file')}" if rows["file"].iloc[0] else ""
        people = count(rows["subject"].nunique(), "subject")
        summary.add(f"Read {count(len(rows), 'trial')} of {people}{files}.")
        del rows
        pyarrow.default_memory_pool().release_unused()  # It would keep what the text took.
        # As in xarray, `encoding` says where the data came from, and is never saved with them.
        trials.encoding["files"] = collector.files
        if reading.subjects is not None and not isinstance(reading.subjects, pd.DataFrame):
            collector.files.append(Path(reading.subjects))
    if reading.exposure_offset:
        told.add(f"Added {reading.exposure_offset:g} ms to every exposure.")
    return with_notes(trials, summary, told) if summary.full or told.full else trials


def _chosen_rows(
    source: PathName | Iterable[PathName] | pd.DataFrame,
    reading: Reading,
    selection: Selection,
    collector: Collector,
) -> pd.DataFrame:
    """The rows that the user wants, once it is clear whose they are."""
    columns, patterns = reading.columns, [NamePattern(text) for text in as_list(reading.pattern)]
    if isinstance(source, pd.DataFrame):
        if patterns:
            raise InputError("A pattern applies to file names, and a DataFrame has none.")
        collect_frame(source, columns, collector)
    else:
        collect_files(source, columns, patterns, reading.encoding, collector)
    rows = collector.frame()
    rows["masked"] = map_distinct(rows["masked"], flag_word)
    rows = rows[choose_rows(rows, selection, columns, collector.notes)].reset_index(drop=True)
    Places.of(rows).refuse(rows["@fault"] != "", lambda row: rows["@fault"].iloc[row])
    refuse_pooled_people(rows)
    names = [name for pattern in patterns for name in pattern.names]
    refuse_double_claims(rows, collector.sources, names, collector.notes)
    return rows


def _refuse_overlooked(
    rows: pd.DataFrame, form: Form, columns: Columns, selection: Selection
) -> None:
    denied = {role for role, name in columns.items() if is_denial(role, name)}
    given = (expand(names) for role, names in columns.items() if role != "condition")
    ignored = {safe_name(name).casefold() for names in given for name in names}
    if selection.subjects is not None:
        ignored |= set(selection.subjects.columns.str.casefold())
    if "exposure" in rows and not (selection.unmasked or "masked" in denied):
        overlooked.refuse_overlooked_masking(rows, ignored)
    if "distractors" in form.roles.spellings and not denied & {"distractors", "is_target"}:
        overlooked.refuse_overlooked_distractors(rows, ignored)


def _labels(rows: pd.DataFrame, form: Form, told: Notes) -> dict[str, Any]:
    """The subject, the condition and the covariates."""
    found: dict[str, Any] = {
        "subject": rows["subject"].mask(rows["subject"].isin(["#N/A", "<NA>", "NaN"]), ""),
        # Spreadsheets and pandas write the code 1 as 1.0.
        "condition": without_missing(rows["condition"]).replace(
            r"^([0-9]+)\.0$", r"\1", regex=True
        ),
    }
    for name in rows.columns.difference([*RESERVED, *form.variables], sort=False):
        nameless_and_empty = name.removeprefix("column").isdecimal() and (rows[name] == "").all()
        if not name.startswith("@") and not nameless_and_empty:
            found[name] = covariate(name, rows[name], told)
    return found


def without(rows: pd.DataFrame, unwanted: pd.Series, lack: str, told: Notes) -> pd.DataFrame:
    """The rows less those that `lack` something, such as targets. Some must remain."""
    if unwanted.all():
        Places.of(rows).refuse(unwanted, f"every trial is without {lack}.")
    if not unwanted.any():
        return rows
    first = Places.of(rows).name(int(unwanted.to_numpy().argmax()))
    statement = f"Left out {count(unwanted.sum(), 'trial')} without {lack}"
    told.add(f"{statement} (first: {first}).", anonymous=f"{statement}.")
    return rows[~unwanted].reset_index(drop=True)
