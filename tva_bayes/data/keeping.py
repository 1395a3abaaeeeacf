"""What is saved of the trials. Files get passed on, and other columns may say who someone is."""

import json
from collections.abc import Iterable

import numpy as np
import xarray as xr

from tva_bayes.data.dataset import dropped_columns, find_trial_column, trial_columns
from tva_bayes.data.names import INDICATOR_ALPHABET, PER_TRIAL, POSITIONS_IN_FILE, as_list
from tva_bayes.data.telling import anonymous_notes

_ALWAYS = {*PER_TRIAL, INDICATOR_ALPHABET, POSITIONS_IN_FILE} - {"file"}


def kept_columns(trials: xr.Dataset, keep: str | Iterable[str] | None) -> list[str]:
    """The columns that the user's names stand for, and any that were kept in an earlier file."""
    earlier = [
        name for name in json.loads(trials.attrs.get("kept_columns", "[]")) if name in trials
    ]
    return sorted({*earlier, *(find_trial_column(name, trials) for name in as_list(keep))})


def left_out(trials: xr.Dataset, keep: str | Iterable[str] | None) -> list[str]:
    """The covariates that `for_saving` drops."""
    kept = {*_ALWAYS, "file", *kept_columns(trials, keep)}
    return [name for name in trial_columns(trials) if name not in kept]


def for_saving(trials: xr.Dataset, keep: str | Iterable[str] | None) -> xr.Dataset:
    """The trials with no covariates but those in `keep`, and no names of files or other people."""
    kept, dropped, notes = (
        kept_columns(trials, keep),
        left_out(trials, keep),
        anonymous_notes(trials),
    )
    saved = trials.drop_vars(dropped)
    saved.attrs = {}
    if "file" not in kept:
        saved["file"] = "trial", np.full(trials.sizes["trial"], "")
    lists = {"notes": notes, "anonymous_notes": notes, "kept_columns": kept}
    lists["dropped_columns"] = [*dropped_columns(trials), *dropped]
    return saved.assign_attrs({name: json.dumps(items) for name, items in lists.items()})
