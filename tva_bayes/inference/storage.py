"""Fits on disk: one netCDF file each, with no pickle."""

import contextlib
import sys
import threading
from os import PathLike
from pathlib import Path

import h5netcdf
import xarray as xr

from tva_bayes.data.output import refuse_existing, write_bytes
from tva_bayes.errors import InputError

FORMAT_VERSION = 2

_WRITING = threading.Lock()


def as_netcdf(fit: xr.DataTree) -> bytes:
    """A file's content. It is made in memory, since HDF5 does not survive a full disk."""
    with _WRITING, contextlib.ExitStack() as stack:
        # On a Dask worker, xarray would ask the scheduler for a lock that it does not have.
        if dask := sys.modules.get("dask"):
            stack.enter_context(dask.config.set(scheduler="synchronous"))
        return bytes(fit.to_netcdf(engine="h5netcdf"))


def save_fit(fit: xr.DataTree, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a fit, whole or not at all."""
    if not overwrite:
        refuse_existing(path)
    write_bytes(as_netcdf(fit), path)


def saved_fingerprint(path: Path) -> str:
    """What a saved fit was made from, without reading its draws. Empty if it is no fit."""
    try:
        with h5netcdf.File(path) as file:
            return str(file.attrs.get("fingerprint", ""))
    except OSError:
        return ""


def load_fit(path: str | PathLike[str]) -> xr.DataTree:
    """Read a saved fit into memory."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        fit: xr.DataTree = xr.load_datatree(Path(path), engine="h5netcdf")
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not a saved fit, or is damaged ({error}).") from error
    if "format_version" not in fit.attrs or "trials" not in fit.children:
        raise InputError(f"{path} is a netCDF file, but not a fit saved by tva_bayes.")
    if fit.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was saved by a newer tva_bayes. Upgrade to open it.")
    return fit
