"""`read_trials`: from files or a DataFrame to validated trials."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.errors import InputError
from tva_bayes.data.dataset import assemble, has_letters
from tva_bayes.data.files.header import Columns, check_roles, expand, is_denial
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
from tva_bayes.data.parsing.exposures import ms_per_unit, read_exposures, refuse_other_units
from tva_bayes.data.parsing.positions import from_indicators, from_letter_columns
from tva_bayes.data.parsing.recoding import Recoding, one_a_column
from tva_bayes.data.parsing.responses import read_responses
from tva_bayes.data.parsing.screen import Screen, moved, on_one_screen
from tva_bayes.data.symbols import read_displays, score
from tva_bayes.data.telling import Notes, with_notes
from tva_bayes.data.values import (
    Places,
    count,
    covariate,
    flag_word,
    flags,
    listing,
    map_distinct,
    without_missing,
)

type Source = PathName | Iterable[PathName] | pd.DataFrame | xr.Dataset


class _Timing(NamedTuple):
    unit: str | None
    ms_per_unit: float
    offset: float
    title: str
    """What the user's files call the exposure."""


def read_trials(
    source: Source,
    *,
    columns: Columns | None = None,
    where: str | Iterable[str] | None = None,
    unmasked: str | Iterable[object] | None = None,
    pattern: str | Iterable[str] | None = None,
    recode: Recoding | None = None,
    exposure_offset: float = 0.0,
    exposure_unit: str | None = None,
    refresh_rate: float | None = None,
    positions: str | Sequence[str] | None = None,
    screen: Screen | None = None,
    subjects: PathName | pd.DataFrame | None = None,
    encoding: str | None = None,
) -> xr.Dataset:
    """Read trials from libTVA .dat files, text tables, Excel workbooks or a DataFrame.

    Parameters
    ----------
    source
        A file, a folder, a list of those, a DataFrame, or trials that were read before.
    columns
        Your names for the standard columns, such as ``{"exposure": "Duration"}``.
    where
        Conditions that a trial must meet, such as ``["block != practice", "trial > 10"]``.
    unmasked
        The conditions in which no mask followed the display, or a test such as ``"Mask == 0"``.
    pattern
        Columns to take from file names, such as ``"{subject}_{session}.dat"``, or several such.
    recode
        Values to replace, such as ``{"session": {"Pre": "pre"}}``.
    exposure_offset
        Milliseconds to add to every exposure.
    exposure_unit
        ``"ms"``, ``"s"``, ``"us"``, or ``"frames"`` with a `refresh_rate` in Hz. By default
        milliseconds, with an error if they look like anything else.
    positions
        With one column a letter: ``"as-listed"``, or the columns that hold the positions.
    screen
        Where smaller displays lie among the locations, such as ``{4: [1, 3, 4, 6]}``. A key is a
        number of positions, or the names of files, such as ``"wr_*.dat"``.
    subjects
        A table with one row a subject, whose other columns become covariates.
    encoding
        Needed only for text other than UTF-8, UTF-16 and Western Windows text.

    `notes(trials)` tells what was read and what was left out. Bad input raises `InputError`.
    """
    columns, told, summary = check_roles(columns or {}), Notes(), Notes()
    title = str(columns.get("exposure", ""))
    timing = _Timing(
        exposure_unit, ms_per_unit(exposure_unit, refresh_rate), exposure_offset, title
    )
    table = None
    if subjects is not None:
        table = read_subject_table(subjects, columns.get("subject"), encoding)
    unmasked = as_list([unmasked] if isinstance(unmasked, int) else unmasked)
    selection = Selection(as_list(where), unmasked, table, one_a_column(recode or {}))

    if isinstance(source, xr.Dataset):
        if columns or pattern or exposure_unit or positions or screen:
            raise InputError(
                "columns, pattern, exposure_unit, positions and screen apply only to files."
            )
        trials = choose_again(source, selection, exposure_offset, told)
    else:
        collector, patterns = Collector(told), [NamePattern(text) for text in as_list(pattern)]
        if isinstance(source, pd.DataFrame):
            if patterns:
                raise InputError("A pattern applies to file names, and a DataFrame has none.")
            collect_frame(source, columns, collector)
        else:
            collect_files(source, columns, patterns, encoding, collector)
        rows = _chosen_rows(collector, columns, patterns, selection)
        rows = _with_targets(
            from_letter_columns(from_indicators(rows, told), positions, told), told
        )
        _refuse_overlooked(rows, columns, selection)
        trials = _parse(rows, timing, screen or {}, collector)
        summary = _summary(trials, rows)
        # As in xarray, `encoding` says where the data came from, and is never saved with them.
        tables = [] if subjects is None or isinstance(subjects, pd.DataFrame) else [Path(subjects)]
        trials.encoding["files"] = [*collector.files, *tables]
    if exposure_offset:
        told.add(f"Added {exposure_offset:g} ms to every exposure.")
    return with_notes(trials, summary, told) if summary.full or told.full else trials


def _chosen_rows(
    collector: Collector, columns: Columns, patterns: list[NamePattern], selection: Selection
) -> pd.DataFrame:
    """The rows that the user wants, once it is clear whose they are."""
    rows = collector.frame()
    rows["masked"] = map_distinct(rows["masked"], flag_word)
    rows = rows[choose_rows(rows, selection, columns, collector.notes)].reset_index(drop=True)
    Places.of(rows).refuse(rows["@fault"] != "", lambda row: rows["@fault"].iloc[row])
    refuse_pooled_people(rows)
    names = [name for pattern in patterns for name in pattern.names]
    refuse_double_claims(rows, collector.sources, names, collector.notes)
    return rows


def _refuse_overlooked(rows: pd.DataFrame, columns: Columns, selection: Selection) -> None:
    denied = {role for role, name in columns.items() if is_denial(role, name)}
    given = (expand(names) for role, names in columns.items() if role != "condition")
    ignored = {safe_name(name).casefold() for names in given for name in names}
    if selection.subjects is not None:
        ignored |= set(selection.subjects.columns.str.casefold())
    if not (selection.unmasked or "masked" in denied):
        overlooked.refuse_overlooked_masking(rows, ignored)
    if not denied & {"distractors", "is_target"}:
        overlooked.refuse_overlooked_distractors(rows, ignored)


def _with_targets(rows: pd.DataFrame, told: Notes) -> pd.DataFrame:
    """Leave out catch trials, which say nothing about the parameters."""
    catch = rows["targets"].str.fullmatch("0+").to_numpy()
    if catch.all():
        Places.of(rows).refuse(catch, "the display has no target.")
    if not catch.any():
        return rows
    first = Places.of(rows).name(int(catch.argmax()))
    statement = f"Left out {count(catch.sum(), 'trial')} without targets"
    told.add(f"{statement} (first: {first}).", anonymous=f"{statement}.")
    return rows[~catch].reset_index(drop=True)


def _parse(rows: pd.DataFrame, timing: _Timing, screen: Screen, collector: Collector) -> xr.Dataset:
    places, told = Places.of(rows), collector.notes
    exposure = read_exposures(rows["exposure"], timing.unit, places)
    letters, target, distractor = read_displays(rows["targets"], rows["distractors"], places)
    position = on_one_screen(rows, letters, screen, collector.sources, told)
    letters, target, distractor = (
        moved(letters, position),
        moved(target, position),
        moved(distractor, position),
    )
    made_up = ~flags(rows["letters_known"], "letters_known", places)
    response = read_responses(rows["response"], letters, made_up, places, told)
    reported, errors, intrusions = score(letters, target, distractor, response)
    letters[made_up], response[made_up] = "", ""
    masked = flags(rows["masked"], "masked", places)
    if timing.unit is None:
        masked_score = np.where(masked, reported.sum(axis=1), np.nan)
        refuse_other_units(rows, exposure, masked_score, timing.title)
    elif timing.unit != "ms":
        # Rounding takes off what binary fractions add: 0.0167 s is 16.7 ms.
        exposure = np.round(exposure * timing.ms_per_unit, 9)
        told.add(f"Multiplied the exposures by {timing.ms_per_unit:.4g}, to have them in ms.")
    variables = {
        "subject": rows["subject"].mask(rows["subject"].isin(["#N/A", "<NA>", "NaN"]), ""),
        "exposure": exposure + timing.offset,
        "masked": masked,
        # Spreadsheets and pandas write the code 1 as 1.0.
        "condition": without_missing(rows["condition"]).replace(
            r"^([0-9]+)\.0$", r"\1", regex=True
        ),
        "response": response,
        "errors": errors,
        "intrusions": intrusions,
        "target": target,
        "distractor": distractor,
        "reported": reported,
        "letters": letters,
    }
    for name in rows.columns:
        nameless_and_empty = name.removeprefix("column").isdecimal() and (rows[name] == "").all()
        if name not in RESERVED and not name.startswith("@") and not nameless_and_empty:
            variables[name] = covariate(name, rows[name], told)
    return assemble(variables, places)


def _summary(trials: xr.Dataset, rows: pd.DataFrame) -> Notes:
    reports = (
        pd.Series(trials["reported"].values.any(axis=1)).groupby(trials["subject"].values).any()
    )
    files = f" from {count(rows['@source'].nunique(), 'file')}" if rows["file"].iloc[0] else ""
    summary, people = Notes(), count(len(reports), "subject")
    summary.add(f"Read {count(trials.sizes['trial'], 'trial')} of {people}{files}.")
    if not has_letters(trials):
        summary.add("The indicators have no column E of wrong letters, so error rates are unknown.")
    if not reports.all():
        summary.add(
            f"No target was ever reported by {listing(reports.index[~reports])}, so their "
            "trials say little about the parameters. Check the response column.",
            anonymous="",
        )
    return summary
