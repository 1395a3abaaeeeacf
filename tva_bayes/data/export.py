"""Writing trials so that `read_trials` gets them back."""

from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.errors import InputError
from tva_bayes.common.files import (
    is_plain_name,
    safe_file_name,
    write_text,
)
from tva_bayes.data.dataset import covariate_frame, letters_known
from tva_bayes.data.files.companion import companion_path, companion_text
from tva_bayes.data.files.layout import DAT_HEADER
from tva_bayes.data.keeping import for_saving
from tva_bayes.data.names import PER_TRIAL
from tva_bayes.data.parsing.responses import as_letters
from tva_bayes.data.summaries import display_types, exposure_levels
from tva_bayes.data.symbols import invented_letters, invented_response, joined
from tva_bayes.data.values import labels, map_distinct


def _as_table(trials: xr.Dataset) -> pd.DataFrame:
    target, distractor = trials["target"].values, trials["distractor"].values
    known = letters_known(trials)
    frame = covariate_frame(trials)
    letters, response = trials["letters"].values, frame["response"]
    if not known.all():
        letters = np.where(known[:, None], letters, invented_letters(target | distractor))
        intruded = distractor & (distractor.cumsum(axis=1) <= trials["intrusions"].values[:, None])
        wrong = np.where(known, 0, trials["errors"].values - trials["intrusions"].values)
        invented = invented_response(letters, trials["reported"].values | intruded, wrong)
        response = response.where(known, invented)
    table = frame[["exposure", "subject", "condition", "masked"]].assign(
        targets=joined(np.where(target, letters, "0")),
        distractors=joined(np.where(distractor, letters, "0")),
        response=response,
    )
    if not known.all():
        table["letters_known"] = known
    return table.join(frame.drop(columns=list(PER_TRIAL)))


def report_table(trials: xr.Dataset) -> pd.DataFrame:
    table = _as_table(trials)
    return table.assign(response=map_distinct(table["response"], as_letters))


def dat_paths(trials: xr.Dataset, folder: str | PathLike[str]) -> dict[str, Path]:
    """Where `write_dat` puts each subject."""
    if "reported" not in trials:
        raise InputError("Only whole and partial report can be written as .dat files.")
    subjects = dict.fromkeys(map(str, trials["subject"].values))
    spellings, paths = Counter(map(str.casefold, subjects)), {}
    for subject in subjects:
        plain = is_plain_name(subject) and spellings[subject.casefold()] == 1
        paths[subject] = Path(folder) / f"{subject if plain else safe_file_name(subject)}.dat"
    return paths


def write_dat(
    trials: xr.Dataset,
    folder: str | PathLike[str],
    *,
    keep: str | Iterable[str] | None = (),
    overwrite: bool = False,
) -> list[Path]:
    """Write one libTVA .dat file a subject, and return their paths.

    What a .dat file cannot hold goes in NAME.dat.json beside it, which `read_trials` reads too.
    Of the covariates, it holds only those in `keep`.
    """
    paths = dat_paths(trials, folder)
    table = _as_table(for_saving(trials, keep))
    table = pd.DataFrame({name: labels(column) for name, column in table.items()})
    dat = table[list(DAT_HEADER)].assign(
        condition=condition_codes(condition_frame(trials)),
        response=table["response"].replace("", "-"),
    )
    further = table.drop(columns=["exposure", "targets", "distractors", "response"])
    members = table.groupby("subject", sort=False).indices
    if not overwrite and (existing := next(filter(Path.exists, paths.values()), None)):
        raise InputError(f"{existing} exists already. Choose another folder, or ask to overwrite.")

    fields, extras = dat.to_numpy(), {name: further[name].to_numpy() for name in further.columns}
    for subject, path in paths.items():
        own = members[subject]
        rows = fields[own].tolist()
        implied = {
            "subject": path.stem,
            "condition": fields[own, 0],
            "masked": "true",
        }
        columns = {
            name: cells[own].tolist()
            for name, cells in extras.items()
            if name not in implied or (cells[own] != implied[name]).any()
        }
        if columns:
            write_text(companion_text(rows, columns), companion_path(path))
        else:
            companion_path(path).unlink(missing_ok=True)
        write_text("\n".join([str(len(rows)), *map("\t".join, rows), ""]), path)
    return list(paths.values())


def condition_frame(trials: xr.Dataset) -> pd.DataFrame:
    """What `condition_codes` needs to know of each trial."""
    columns = {name: trials[name].values for name in ("condition", "masked", "exposure")}
    return pd.DataFrame(columns | {"display": display_types(trials)})


def condition_codes(frame: pd.DataFrame) -> pd.Series:
    """libTVA needs whole numbers, and tells masked trials from unmasked by them alone."""
    numbered = frame["condition"].str.fullmatch("[0-9]+").all()
    if numbered and frame.groupby("condition")["masked"].nunique().max() == 1:
        return frame["condition"]
    cells = frame.assign(exposure=exposure_levels(frame["exposure"]))
    return labels(cells.groupby(["condition", "masked", "display", "exposure"]).ngroup() + 1)
