"""The reading options that work on rows: recoding, masking, subjects' columns and conditions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags
from tva_bayes.common.errors import InputError
from tva_bayes.data.dataset import check_exposure, covariate_frame, refuse_dropped
from tva_bayes.data.files.header import Columns
from tva_bayes.data.files.subjects import refuse_unlisted, subject_columns
from tva_bayes.data.names import RESERVED, match_column
from tva_bayes.data.parsing.recoding import recode_column
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import Places, count, covariate, flags, labels, listing, texts
from tva_bayes.data.where import choose, column_in, is_among, is_condition, kept_rows


class Selection(NamedTuple):
    where: list[str]
    unmasked: list[str]
    subjects: pd.DataFrame | None
    recode: dict[str, dict[str, str]]


def choose_rows(rows: pd.DataFrame, selection: Selection, columns: Columns, told: Notes) -> Flags:
    """Change `rows` as the options say, and return which rows to keep."""
    table = selection.subjects
    of_subjects = [] if table is None else list(table.columns.difference(rows.columns))
    later = {name for name in selection.recode if match_column(name, of_subjects)}
    for name in selection.recode.keys() - later:
        recode_column(rows, name, selection.recode[name], columns, told)
    if table is not None:
        for title, column in subject_columns(rows, table).items():
            rows[title] = column
    for name in later:
        recode_column(rows, name, selection.recode[name], columns, told)
    if selection.unmasked:
        is_unmasked = _unmasked(rows, selection.unmasked, told)
        rows["masked"] = labels(rows["masked"]).mask(is_unmasked, "false")

    choices = [choose(text, rows) for text in selection.where]
    kept = kept_rows(choices, rows, told)
    if table is not None:
        # A subject missing from the table must not vanish through a condition on its columns.
        own = [choice for choice in choices if choice.column not in table.columns]
        refuse_unlisted(rows["subject"][kept_rows(own, rows, Notes())], table, told)
    return kept


def _unmasked(rows: pd.DataFrame, given: list[str], told: Notes) -> Flags:
    found = pd.Series(False, rows.index).to_numpy(copy=True)
    if conditions := [text for text in given if not is_condition(text)]:
        if (rows["condition"] == "").all():
            raise InputError(
                "Unmasked trials are named by their condition. Use "
                f"{option('columns', {'condition': 'NAME'})} as well, or name a column, as in "
                f"{option('unmasked', 'Mask == 0')}. A .dat file with a .dat.json file beside it "
                "takes its conditions and masking from there."
            )
        found |= is_among(rows["condition"], conditions, "condition")
        told.add(f"Took these conditions as unmasked: {listing(conditions)}.")
    for choice in (choose(text, rows) for text in given if is_condition(text)):
        found |= choice.keeps
        statement = f"Took {count(choice.keeps.sum(), 'trial')} as unmasked, by {choice.column}"
        told.add_listing(statement, choice.text)
    return found


def choose_again(
    trials: xr.Dataset, variables: Sequence[str], selection: Selection, offset: float, told: Notes
) -> xr.Dataset:
    """The same options, for trials that have been read, and so have these `variables`."""
    if missing := [name for name in variables if name not in trials]:
        raise InputError(f"This Dataset does not hold trials: it lacks {listing(missing)}.")
    if not trials.sizes["trial"]:
        raise InputError("This Dataset has no trials.")
    where, unmasked, table, recode = selection
    if not (where or unmasked or table is not None or recode or offset):
        return trials
    added = [] if table is None else list(table.columns)
    refuse_dropped(trials, [n for n in map(column_in, where) if not match_column(n, added)])
    rows = covariate_frame(trials)
    kept = choose_rows(rows, selection, {}, told)
    rows, places = rows[kept], Places.of(rows[kept])
    changed: dict[str, Any] = {}
    if unmasked:
        changed["masked"] = flags(labels(rows["masked"]), "masked", places)
    for name in dict.fromkeys(
        [*added, *(match_column(name, rows.columns) or "" for name in recode)]
    ):
        if name in ("subject", "condition"):
            changed[name] = texts(rows[name])
        elif name in (*RESERVED, *variables):
            raise InputError(f"{name} can be recoded only while files are read.")
        else:
            changed[name] = covariate(name, rows[name], told)
    if offset:
        changed["exposure"] = rows["exposure"].to_numpy() + offset
        check_exposure(changed["exposure"], places)
    return trials.isel(trial=kept).assign({name: ("trial", v) for name, v in changed.items()})
