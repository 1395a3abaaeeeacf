"""Reading, checking and writing the trials of any task."""

from collections.abc import Iterable, Sequence
from os import PathLike

import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError
from tva_bayes.common.files import refuse_existing, write_table
from tva_bayes.data.checks import TrialCheck
from tva_bayes.data.dataset import group_keys
from tva_bayes.data.files.header import Columns, Header, HeaderError
from tva_bayes.data.files.sources import PathName
from tva_bayes.data.names import as_list
from tva_bayes.data.parsing.recoding import Recoding
from tva_bayes.data.parsing.screen import Screen
from tva_bayes.data.reading import Form, Reading, Source, read
from tva_bayes.data.reports import REPORTS
from tva_bayes.tasks.catalogue import REPORT, TASKS, task_name, task_named


def form_of(task: str) -> Form:
    """Reports are read without their task, which takes as long to import as a file to read."""
    return REPORTS if task == REPORT else task_named(task).form


def read_trials(
    source: Source,
    *,
    task: str | None = None,
    columns: Columns | None = None,
    where: str | Iterable[str] | None = None,
    unmasked: str | Iterable[object] | None = None,
    pattern: str | Iterable[str] | None = None,
    recode: Recoding | None = None,
    exposure_offset: float = 0.0,
    exposure_unit: str | None = None,
    refresh_rate: float | None = None,
    reverse_soa: bool = False,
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
    task
        "report" (whole and partial report, the default), "change_detection" or "order".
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
        milliseconds, with an error if they look like anything else. It is the SOAs' unit too.
    reverse_soa
        For temporal order, if a positive SOA means that the probe came first.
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
    if isinstance(source, xr.Dataset):
        task = task_name(source, task or REPORT)
    reading = Reading(
        columns=columns or {},
        where=where,
        unmasked=as_list([unmasked] if isinstance(unmasked, int) else unmasked),
        pattern=pattern,
        recode=recode,
        exposure_offset=exposure_offset,
        exposure_unit=exposure_unit,
        refresh_rate=refresh_rate,
        reverse_soa=reverse_soa,
        positions=positions,
        screen=screen,
        subjects=subjects,
        encoding=encoding,
    )
    try:
        return read(source, form_of(task or REPORT), reading)
    except HeaderError as error:
        for other in (name for name in TASKS if name != (task or REPORT)):
            if not Header(error.header, {}, (form := form_of(other)).roles).missing:
                advice = f"If these are trials of {form.title}, use {option('task', other)}."
                raise InputError(f"{error} {advice}") from error
        raise


def check_trials(trials: xr.Dataset, by: str | Iterable[str] | None = ()) -> TrialCheck:
    """Summarise the design and the responses, and list what looks wrong."""
    return form_of(task_name(trials)).check(trials, group_keys(trials, by))


def write_csv(trials: xr.Dataset, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write one table of all trials. It reads back equal, apart from `file` and `line`."""
    if not overwrite:
        refuse_existing(path)
    write_table(form_of(task_name(trials)).as_table(trials), path)
