"""Fitting many subjects separately: in parallel, resumably, and with flat memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, overload

import pandas as pd
import xarray as xr

from tva_bayes.data import safe_file_name, split_trials
from tva_bayes.errors import InputError
from tva_bayes.inference.fits import FitView
from tva_bayes.inference.fitting import check_seed, choose_method, fingerprint, fit, prepare
from tva_bayes.inference.nuts import Sampler
from tva_bayes.inference.storage import load_fit, save_fit, saved_fingerprint
from tva_bayes.inference.workers import run_tasks
from tva_bayes.model.specification import Model

# Starting a worker takes as long as about this many maximum-likelihood fits.
_FEW_MAXIMA = 40


def describe_key(key: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in key.items())


def file_stem(key: dict[str, str]) -> str:
    return ".".join(safe_file_name(value) for value in key.values())


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


class SubjectResult(NamedTuple):
    key: dict[str, str]
    table: pd.DataFrame
    source: xr.DataTree | Path | None
    """The fit, where it is saved, or None if `error` says why there is none."""
    error: str = ""
    digest: Any = None


@dataclass(frozen=True)
class Fits(Sequence[xr.DataTree]):
    """A sequence of fits. Those saved in a folder are read when asked for.

    Subjects who could not be fitted are in `failures` and in `estimates`, but not in the sequence.
    """

    results: tuple[SubjectResult, ...]

    @property
    def estimates(self) -> pd.DataFrame:
        """The table of `estimates.csv`."""
        return join_tables([result.table for result in self.results])

    @property
    def failures(self) -> dict[str, str]:
        return {describe_key(result.key): result.error for result in self.results if result.error}

    @property
    def _sources(self) -> list[xr.DataTree | Path]:
        return [result.source for result in self.results if result.source is not None]

    def __len__(self) -> int:
        return len(self._sources)

    @overload
    def __getitem__(self, index: int) -> xr.DataTree: ...
    @overload
    def __getitem__(self, index: slice) -> list[xr.DataTree]: ...
    def __getitem__(self, index: int | slice) -> xr.DataTree | list[xr.DataTree]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        source = self._sources[index]
        return load_fit(source) if isinstance(source, Path) else source

    def __repr__(self) -> str:
        return f"<Fits: {len(self)} fitted, {len(self.failures)} failed; see .estimates>"


def join_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack tables whose columns may differ, in the column order of the widest."""
    joined = pd.concat(tables, ignore_index=True)
    widest = max(tables, key=lambda table: table.shape[1]).columns
    return joined[list(dict.fromkeys([*widest, *joined.columns]))]


def estimates(fits: xr.DataTree | Iterable[xr.DataTree]) -> pd.DataFrame:
    """Estimates with 95% intervals and diagnostics: a row for each subject and condition."""
    if isinstance(fits, Fits):
        return fits.estimates
    return join_tables(
        [FitView(f).table() for f in ([fits] if isinstance(fits, xr.DataTree) else fits)]
    )


class _Task(NamedTuple):
    key: dict[str, str]
    trials: xr.Dataset
    options: dict[str, Any]
    path: Path | None
    is_saved: bool
    digest: Callable[[xr.DataTree], Any] | None


def _run(task: _Task) -> SubjectResult:
    if task.path and task.is_saved:
        tree = load_fit(task.path)
    else:
        try:
            tree = fit(task.trials, key=task.key, **task.options)
        except OSError:  # A full disk is not this subject's failure: it stops the run.
            raise
        except Exception as error:
            row = {"converged": False, "trials": task.trials.sizes["trial"], "notes": ""}
            table = pd.DataFrame([task.key | row | {"problems": f"Not fitted: {explain(error)}"}])
            return SubjectResult(task.key, table, None, explain(error))
        if task.path:
            save_fit(tree, task.path, overwrite=True)
    digest = task.digest(tree) if task.digest else None
    return SubjectResult(task.key, FitView(tree).table(), task.path or tree, "", digest)


def checked_parts(
    trials: xr.Dataset, models: Iterable[Model], by: str | Iterable[str] | None
) -> list[tuple[dict[str, str], xr.Dataset]]:
    """`split_trials`, after checking every part against every model."""
    parts = split_trials(trials, by)
    for model in models:
        for key, part in parts:
            try:
                prepare(model, part)
            except InputError as error:
                raise InputError(f"For {describe_key(key)}: {error}") from error
    return parts


def is_saved(path: Path, expected: str, overwrite: bool) -> bool:
    """Whether `path` holds the fit with this fingerprint. Another fit there is an error."""
    if overwrite or not path.exists():
        return False
    if saved_fingerprint(path) != expected:
        raise InputError(
            f"{path} holds a fit of other trials or with other settings. Choose another folder, "
            "or ask to overwrite."
        )
    return True


def fit_subjects(
    trials: xr.Dataset,
    model: Model | None = None,
    *,
    by: str | Iterable[str] | None = (),
    method: str | None = None,
    sampler: Sampler | None = None,
    seed: int = 0,
    cores: int | None = None,
    scheduler: str | None = None,
    folder: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    digest: Callable[[xr.DataTree], Any] | None = None,
) -> Fits:
    """Fit each subject, and each level of the `by` columns, as `fit` would.

    With a `folder`, each fit is saved as it finishes, and the same call goes on where an
    interrupted one stopped. `scheduler` is the address of a Dask cluster. `digest` is run on each
    fit where it was made, and its result is kept in `Fits.results`.
    """
    model = model or Model()
    method = choose_method(model, method)
    check_seed(seed)
    parts = checked_parts(trials, [model], by)
    options = {"model": model, "method": method, "sampler": sampler, "seed": seed}
    tasks = []
    for key, part in parts:
        path = Path(folder).absolute() / f"{file_stem(key)}.nc" if folder is not None else None
        saved = path and is_saved(path, fingerprint(part, model, method, sampler, seed), overwrite)
        own_cores = {"cores": cores if len(parts) == 1 and not scheduler else 1}
        tasks.append(_Task(key, part, options | own_cores, path, bool(saved), digest))
    if method == "ml" and len(tasks) < _FEW_MAXIMA and cores is None:
        cores = 1
    title = "Fitting" if progress else None
    results = dict(run_tasks(_run, tasks, cores=cores, scheduler=scheduler, progress=title))
    return Fits(tuple(results[position] for position in range(len(tasks))))
