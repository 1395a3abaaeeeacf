"""`read_trials`: from files or a DataFrame to validated trials."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.data.dataset import (
    assemble,
    check_exposure,
    covariate_frame,
    has_letters,
    with_notes,
)
from tva_bayes.data.header import Columns, check_roles
from tva_bayes.data.names import PER_LOCATION, PER_TRIAL, RESERVED, as_list
from tva_bayes.data.pattern import NamePattern
from tva_bayes.data.positions import from_indicators, from_letter_columns
from tva_bayes.data.sources import Collector, PathName, collect_files, collect_frame
from tva_bayes.data.subjects import (
    read_subject_table,
    refuse_double_claims,
    refuse_pooled_people,
    refuse_unlisted,
    subject_columns,
)
from tva_bayes.data.symbols import read_displays, read_responses, score
from tva_bayes.data.values import (
    Flags,
    Floats,
    Places,
    count,
    covariate,
    flag_word,
    flags,
    labels,
    listing,
    map_distinct,
    note_case_twins,
    numbers,
)
from tva_bayes.data.where import choose, is_among, kept_rows
from tva_bayes.errors import InputError, unknown

type Source = PathName | Iterable[PathName] | pd.DataFrame | xr.Dataset

_MS_PER_UNIT = {"ms": 1, "s": 1000}
# No screen shows a display for less, so a subject whose longest exposure is shorter is in seconds.
_SHORTEST_PLAUSIBLE_MS = 4


def read_trials(
    source: Source,
    *,
    columns: Columns | None = None,
    where: str | Iterable[str] | None = None,
    unmasked: str | Iterable[object] | None = None,
    pattern: str | None = None,
    exposure_offset: float = 0.0,
    exposure_unit: str | None = None,
    positions: str | Sequence[str] | None = None,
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
        The conditions in which no mask followed the display.
    pattern
        Columns to take from file names, such as ``"{subject}_{session}.dat"``.
    exposure_offset
        Milliseconds to add to every exposure.
    exposure_unit
        ``"ms"`` or ``"s"``. By default milliseconds, with an error if they look like seconds.
    positions
        With one column a letter: ``"as-listed"``, or the columns that hold the positions.
    subjects
        A table with one row a subject, whose other columns become covariates.
    encoding
        Needed only for text other than UTF-8, UTF-16 and Western Windows text.

    `notes(trials)` tells what was read and what was left out. Bad input raises `InputError`.
    """
    if exposure_unit is not None and exposure_unit not in _MS_PER_UNIT:
        raise unknown("unit of exposure", exposure_unit, _MS_PER_UNIT)
    columns = check_roles(columns or {})
    told: list[str] = []
    table = None
    if subjects is not None:
        table = read_subject_table(subjects, columns.get("subject"), encoding)

    if isinstance(source, xr.Dataset):
        if columns or pattern or exposure_unit or positions:
            raise InputError("columns, pattern, exposure_unit and positions apply only to files.")
        trials = _choose_again(source, where, unmasked, table, exposure_offset, told)
    else:
        collector = Collector(told)
        name_pattern = NamePattern(pattern) if pattern else None
        if isinstance(source, pd.DataFrame):
            if pattern:
                raise InputError("A pattern applies to file names, and a DataFrame has none.")
            collect_frame(source, columns, collector)
        else:
            collect_files(source, columns, name_pattern, encoding, collector)
        rows = collector.frame()
        rows["masked"] = map_distinct(rows["masked"], flag_word)
        rows = rows[_choose(rows, where, unmasked, table, told)].reset_index(drop=True)
        Places.of(rows).refuse(rows["@fault"] != "", lambda row: rows["@fault"].iloc[row])
        refuse_pooled_people(rows)
        refuse_double_claims(
            rows, collector.sources, name_pattern.names if name_pattern else (), told
        )
        rows = from_letter_columns(from_indicators(rows), positions, told)
        trials = _parse(_with_targets(rows, told), exposure_unit, exposure_offset, told)
        told[:0] = _summary(trials, rows)
    if exposure_offset:
        told.append(f"Added {exposure_offset:g} ms to every exposure.")
    return with_notes(trials, told) if told else trials


def _choose(
    rows: pd.DataFrame,
    where: str | Iterable[str] | None,
    unmasked: str | Iterable[object] | None,
    table: pd.DataFrame | None,
    told: list[str],
) -> Flags:
    """Add masking and the subjects' columns to `rows`, and return which rows to keep."""
    if conditions := as_list([unmasked] if isinstance(unmasked, int) else unmasked):
        if (rows["condition"] == "").all():
            raise InputError(
                "--unmasked names conditions: use --column condition=NAME as well. A .dat file "
                "with a .dat.json file beside it takes its conditions and masking from there."
            )
        named = is_among(rows["condition"], conditions, "condition")
        rows["masked"] = labels(rows["masked"]).mask(named, "false")
        told.append(f"Took these conditions as unmasked: {listing(conditions)}.")
    if table is not None:
        for name, column in subject_columns(rows, table).items():
            rows[name] = column
    choices = [choose(text, rows) for text in as_list(where)]
    kept = kept_rows(choices, rows, told)
    if table is not None:
        # A subject missing from the table must not vanish through a condition on its columns.
        own = [choice for choice in choices if choice.column not in table.columns]
        refuse_unlisted(rows["subject"][kept_rows(own, rows, [])], table, told)
    return kept


def _choose_again(
    trials: xr.Dataset,
    where: str | Iterable[str] | None,
    unmasked: str | Iterable[object] | None,
    table: pd.DataFrame | None,
    offset: float,
    told: list[str],
) -> xr.Dataset:
    if missing := [name for name in (*PER_TRIAL, *PER_LOCATION) if name not in trials]:
        raise InputError(f"This Dataset does not hold trials: it lacks {listing(missing)}.")
    if not trials.sizes["trial"]:
        raise InputError("This Dataset has no trials.")
    if not (where or unmasked is not None or table is not None or offset):
        return trials
    rows = covariate_frame(trials)
    kept = _choose(rows, where, unmasked, table, told)
    rows, places = rows[kept], Places.of(rows[kept])
    changed = {
        "masked": flags(labels(rows["masked"]), "masked", places),
        "exposure": rows["exposure"].to_numpy() + offset,
        **{
            name: covariate(name, rows[name], told)
            for name in (() if table is None else table.columns)
        },
    }
    check_exposure(changed["exposure"], places)
    return trials.isel(trial=kept).assign({name: ("trial", v) for name, v in changed.items()})


def _with_targets(rows: pd.DataFrame, told: list[str]) -> pd.DataFrame:
    """Leave out catch trials, which say nothing about the parameters."""
    catch = rows["targets"].str.fullmatch("0+").to_numpy()
    if catch.all():
        Places.of(rows).refuse(catch, "the display has no target.")
    if not catch.any():
        return rows
    first = Places.of(rows).name(int(catch.argmax()))
    told.append(f"Left out {count(catch.sum(), 'trial')} without targets (first: {first}).")
    return rows[~catch].reset_index(drop=True)


def _parse(rows: pd.DataFrame, unit: str | None, offset: float, told: list[str]) -> xr.Dataset:
    places = Places.of(rows)
    exposure = _exposure(rows, unit, places) + offset
    letters, target, distractor = read_displays(rows["targets"], rows["distractors"], places)
    response = read_responses(rows["response"], letters, places, told)
    reported, errors, intrusions = score(letters, target, distractor, response)
    made_up = ~flags(rows["letters_known"], "letters_known", places)
    letters[made_up], response[made_up] = "", ""
    variables = {
        "subject": rows["subject"],
        "exposure": exposure,
        "masked": flags(rows["masked"], "masked", places),
        # Spreadsheets and pandas write the code 1 as 1.0.
        "condition": rows["condition"].str.replace(r"^([0-9]+)\.0$", r"\1", regex=True),
        "response": response,
        "errors": errors,
        "intrusions": intrusions,
        "target": target,
        "distractor": distractor,
        "reported": reported,
        "letters": letters,
    }
    note_case_twins("condition", pd.Series(rows["condition"].unique()), told)
    for name in rows.columns:
        nameless_and_empty = name.removeprefix("column").isdecimal() and (rows[name] == "").all()
        if name not in RESERVED and not name.startswith("@") and not nameless_and_empty:
            variables[name] = covariate(name, rows[name], told)
    return assemble(variables, places)


def _exposure(rows: pd.DataFrame, unit: str | None, places: Places) -> Floats:
    cells = rows["exposure"]
    exposure = numbers(cells.str.removesuffix(unit or "ms").str.rstrip())
    places.refuse(
        np.isnan(exposure),
        lambda row: (
            f"the exposure {cells.iloc[row][:40]!r} is not a number. Correct it, or leave such "
            "rows out with --where."
        ),
    )
    if unit is None:
        longest = pd.Series(exposure).groupby([rows["@source"], rows["subject"]]).transform("max")
        fractional = (exposure > 0) & (exposure < 1)
        places.refuse(
            longest.between(0, _SHORTEST_PLAUSIBLE_MS, inclusive="neither") | fractional,
            lambda row: (
                f"the exposure {cells.iloc[row]} looks like seconds. If all are, use "
                "--exposure-unit s; if they really are milliseconds, --exposure-unit ms."
            ),
        )
        places.refuse(
            cells.str.fullmatch("[1-5][.,][0-9]{3}"),
            lambda row: (
                f"the exposure {cells.iloc[row]} may have a thousands separator. Remove it, or "
                "confirm the decimals with --exposure-unit ms."
            ),
        )
    # Rounding takes off what binary fractions add: 0.0167 s is 16.7 ms.
    return np.round(exposure * _MS_PER_UNIT[unit], 9) if unit == "s" else exposure


def _summary(trials: xr.Dataset, rows: pd.DataFrame) -> list[str]:
    reports = (
        pd.Series(trials["reported"].values.any(axis=1)).groupby(trials["subject"].values).any()
    )
    files = f" from {count(rows['@source'].nunique(), 'file')}" * bool(rows["file"].iloc[0])
    sentences = [
        f"Read {count(trials.sizes['trial'], 'trial')} of {count(len(reports), 'subject')}{files}."
    ]
    if not has_letters(trials):
        sentences.append("Indicator data do not record wrong letters, so error rates are unknown.")
    if not reports.all():
        sentences.append(
            f"No target was ever reported by {listing(reports.index[~reports])}, so their "
            "trials say little about the parameters. Check the response column."
        )
    if rows["targets"].str.len().groupby(rows["@source"]).max().nunique() > 1:
        sentences.append(
            "The files differ in their number of locations. Each counts from location 1, and "
            "those it lacks are empty."
        )
    if not trials["distractor"].values.any():
        sentences += [
            f"No distractors were read. If {name} holds them, use --column distractors={name}."
            for name in rows.columns
            if "distract" in name.lower() and name not in RESERVED and not name.startswith("@")
        ][:1]
    return sentences
