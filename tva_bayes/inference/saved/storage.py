"""Fits on disk: one netCDF file each, with no pickle."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.errors import InputError
from tva_bayes.common.files import refuse_existing, write_bytes
from tva_bayes.data.keeping import for_saving, left_out
from tva_bayes.data.names import as_list
from tva_bayes.inference.saved.integrity import is_whole, sealed
from tva_bayes.inference.view import FitView

FORMAT_VERSION = 3

_MAKE_AGAIN = "The command that made it will make it again."
_ONE_AT_A_TIME = threading.Lock()  # The netCDF library is not safe in threads.


class DamagedFitError(InputError):
    """A file that cannot be read at all, as against one that holds something else."""


def as_netcdf(fit: xr.DataTree, keep: str | Iterable[str] | None = ()) -> bytes:
    return netcdf_bytes(_with_needed_columns(fit, keep))


def netcdf_bytes(tree: xr.DataTree) -> bytes:
    """A file's content. It is made in memory, since HDF5 does not survive a full disk."""
    with _ONE_AT_A_TIME, contextlib.ExitStack() as stack:
        # On a Dask worker, xarray would ask the scheduler for a lock that it does not have.
        if dask := sys.modules.get("dask"):
            stack.enter_context(dask.config.set(scheduler="synchronous"))
        return sealed(bytes(tree.to_netcdf(engine="netcdf4")))


def _with_needed_columns(fit: xr.DataTree, keep: str | Iterable[str] | None) -> xr.DataTree:
    view = FitView(fit)
    used = [*view.stated_model.columns, *(name for name in view.key if name in view.trials)]
    used += set(view.model.kind.form.variables) & set(left_out(view.trials, ()))
    return with_trials(fit, _packed(for_saving(view.trials, [*used, *as_list(keep)])))


def _packed(trials: xr.Dataset) -> xr.Dataset:
    """With text to be saved as characters. As strings, each letter would take 40 bytes."""
    trials = trials.copy()
    for variable in trials.variables.values():
        if pd.api.types.infer_dtype(variable.values, skipna=False) == "string":
            # xarray's own name for the new dimension, such as string1, could be a column's too.
            length = np.strings.encode(variable.values.astype(str), "utf-8").itemsize
            variable.encoding = {"dtype": "S1", "char_dim_name": f"{length} bytes"}
    return trials


def _unpack(trials: xr.DataTree) -> None:
    for variable in trials.variables.values():
        if variable.dtype == object:
            variable.values, variable.encoding = variable.values.astype(str), {}


def with_trials(fit: xr.DataTree, trials: xr.Dataset) -> xr.DataTree:
    """The same fit, with another version of its trials."""
    fit = fit.copy()
    fit["trials"] = xr.DataTree(trials)
    return fit


def save_fit(
    fit: xr.DataTree,
    path: str | PathLike[str],
    *,
    keep: str | Iterable[str] | None = (),
    overwrite: bool = False,
) -> None:
    """Write a fit, whole or not at all.

    Of the trials' covariates it saves those that the analysis used, and those in `keep`.
    """
    if not overwrite:
        refuse_existing(path)
    write_bytes(as_netcdf(fit, keep), path)


def _content(path: str | PathLike[str]) -> bytes:
    """Read from memory, a file needs no lock, which some network shares lack."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    if not is_whole(content := Path(path).read_bytes()):
        raise DamagedFitError(f"{path} is not a saved fit, or is damaged. {_MAKE_AGAIN}")
    return content


def saved_fingerprint(path: Path) -> str:
    """What a saved fit was made from, without decoding its draws. Empty if it is no fit."""
    import netCDF4

    content = _content(path)
    with _ONE_AT_A_TIME, netCDF4.Dataset("fit", memory=content) as file:
        return str(getattr(file, "fingerprint", ""))


def read_netcdf(path: str | PathLike[str]) -> xr.DataTree:
    content = _content(path)
    try:
        with _ONE_AT_A_TIME:
            tree: xr.DataTree = xr.load_datatree(content, engine="netcdf4")
    except (OSError, ValueError, KeyError, RuntimeError, TypeError, AttributeError) as error:
        raise DamagedFitError(
            f"{path} is not a saved fit, or is damaged ({error}). {_MAKE_AGAIN}"
        ) from error
    return tree


def load_fit(path: str | PathLike[str]) -> xr.DataTree:
    """Read a saved fit into memory."""
    fit = read_netcdf(path)
    if fit.attrs.get("kind") == "norms":
        raise InputError(f"{path} holds norms, not a fit. The fit that gave them is group.nc.")
    if "format_version" not in fit.attrs or "trials" not in fit.children:
        raise InputError(f"{path} is a netCDF file, but not a fit saved by tva_bayes.")
    if fit.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was saved by a newer tva_bayes. Upgrade to open it.")
    if fit.attrs["format_version"] not in (1, FORMAT_VERSION):
        raise InputError(f"{path} was saved by an unreleased tva_bayes. Fit its trials again.")
    _unpack(fit.children["trials"])
    return fit


def is_saved(path: Path, expected: str, overwrite: bool) -> bool:
    """Whether `path` holds the fit with this fingerprint. Another fit there is an error.

    A damaged file is moved aside, so that the fit is made again.
    """
    if overwrite or not path.exists():
        return False
    try:
        found = saved_fingerprint(path)
    except DamagedFitError:
        aside = path.replace(path.with_name(f"{path.name}.damaged"))
        warnings.warn(
            f"{path} is damaged, and is fitted again. It is now {aside.name}.", stacklevel=2
        )
        return False
    if found != expected:
        raise InputError(
            f"{path} holds a fit of other trials or with other settings. Choose another folder, "
            "or ask to overwrite."
        )
    return True
