"""Fitting many subjects separately: in parallel, resumably, and with flat memory."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, overload

import pandas as pd
import xarray as xr

from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.common.files import write_bytes
from tva_bayes.common.workers import map_quick_tasks, run_resumably
from tva_bayes.data import safe_file_name, split_trials
from tva_bayes.data.keeping import kept_columns
from tva_bayes.inference.one_subject import choose_method, fingerprint, fit, prepare
from tva_bayes.inference.saved.storage import as_netcdf, is_saved, load_fit, with_trials
from tva_bayes.inference.view import FitView
from tva_bayes.model.specification import Model

NOT_FITTED = "Not fitted:"
_TRY_AGAIN = "The trials are not at fault, and the same command will try again."


def describe_key(key: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in key.items())


def file_stem(key: dict[str, str]) -> str:
    return ".".join(safe_file_name(value) for value in key.values())


def explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {error}. {_TRY_AGAIN}"


def is_worth_retrying(explanation: str) -> bool:
    """Whether `explain` put a failure down to the program or the machine."""
    return _TRY_AGAIN in explanation


class SubjectResult(NamedTuple):
    key: dict[str, str]
    table: pd.DataFrame
    source: xr.DataTree | Path | None
    """The fit, where it is saved, or None if `error` says why there is none."""
    error: str = ""
    digest: Any = None
    trials: xr.Dataset | None = None
    """With the columns that a saved fit lacks."""

    def opened(self) -> xr.DataTree:
        if isinstance(self.source, xr.DataTree):
            return self.source
        fit = load_fit(self.source or "")
        return fit if self.trials is None else with_trials(fit, self.trials)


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
    def is_worth_retrying(self) -> bool:
        return any(map(is_worth_retrying, self.failures.values()))

    @property
    def fitted(self) -> list[SubjectResult]:
        return [result for result in self.results if result.source is not None]

    def __len__(self) -> int:
        return len(self.fitted)

    @overload
    def __getitem__(self, index: int) -> xr.DataTree: ...
    @overload
    def __getitem__(self, index: slice) -> list[xr.DataTree]: ...
    def __getitem__(self, index: int | slice) -> xr.DataTree | list[xr.DataTree]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return self.fitted[index].opened()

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


def map_fits[R](
    function: Callable[[xr.DataTree], R], fits: Iterable[xr.DataTree | Path], cores: int | None
) -> Iterator[R]:
    """A quick function's result for each fit or file. With many, workers open and do them."""
    if not isinstance(fits, Sequence):
        yield from (_apply(function, fit) for fit in fits)
        return
    sources: Sequence[Any] = fits.fitted if isinstance(fits, Fits) else fits
    yield from map_quick_tasks(functools.partial(_apply, function), sources, cores)


def _apply[R](function: Callable[[xr.DataTree], R], fit: xr.DataTree | Path | SubjectResult) -> R:
    if isinstance(fit, SubjectResult):
        return function(fit.opened())
    return function(load_fit(fit) if isinstance(fit, Path) else fit)


class _Task(NamedTuple):
    key: dict[str, str]
    trials: xr.Dataset
    options: dict[str, Any]
    path: Path | None
    keep: list[str]
    digest: Callable[[FitView], Any] | None


def _result(task: _Task, view: FitView) -> SubjectResult:
    digest = task.digest(view) if task.digest else None
    return SubjectResult(task.key, view.table(), task.path or view.tree, "", digest)


def _reload(task: _Task) -> SubjectResult:
    return _result(task, FitView(load_fit(task.path or "")))


def _fit(task: _Task) -> tuple[SubjectResult, bytes]:
    """The result, and the file to save."""
    try:
        tree = fit(task.trials, key=task.key, **task.options)
    except OSError, MemoryError:  # These are not the subject's failure: they stop the run.
        raise
    except Exception as error:
        row = {"converged": False, "trials": task.trials.sizes["trial"], "notes": ""}
        table = pd.DataFrame([task.key | row | {"problems": f"{NOT_FITTED} {explain(error)}"}])
        return SubjectResult(task.key, table, None, explain(error)), b""
    return _result(task, FitView(tree)), as_netcdf(tree, task.keep) if task.path else b""


def _save(_: _Task, found: tuple[SubjectResult, bytes]) -> SubjectResult:
    result, content = found
    if isinstance(result.source, Path):
        write_bytes(content, result.source)
    return result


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
    keep: str | Iterable[str] | None = (),
    overwrite: bool = False,
    progress: bool = True,
    digest: Callable[[xr.DataTree], Any] | None = None,
) -> Fits:
    """Fit each subject, and each level of the `by` columns, as `fit` would.

    With a `folder`, each fit is saved as it finishes, and the same call goes on where an
    interrupted one stopped. `keep` is as in `save_fit`. `scheduler` is the address of a Dask
    cluster. `digest` is run on each fit where it was made, and its result is in `Fits.results`.
    """
    model = (model or Model()).for_trials(trials)
    return fit_parts(
        checked_parts(trials, [model], by),
        model,
        method=method,
        sampler=sampler,
        seed=seed,
        cores=cores,
        scheduler=scheduler,
        folder=folder,
        kept=kept_columns(trials, keep),
        overwrite=overwrite,
        progress=progress,
        digest=None if digest is None else lambda view: digest(view.tree),
    )


def fit_parts(
    parts: list[tuple[dict[str, str], xr.Dataset]],
    model: Model,
    *,
    method: str | None = None,
    sampler: Sampler | None,
    seed: int,
    cores: int | None,
    scheduler: str | None,
    folder: str | PathLike[str] | None,
    kept: list[str],
    overwrite: bool = False,
    progress: bool = True,
    digest: Callable[[FitView], Any] | None,
) -> Fits:
    """`fit_subjects`, from `checked_parts`."""
    method = choose_method(model, method)
    check_seed(seed)
    options = {"model": model, "method": method, "sampler": sampler, "seed": seed}
    options["cores"] = cores if len(parts) == 1 and not scheduler else 1
    tasks = []
    for key, part in parts:
        path = None if folder is None else Path(folder).absolute() / f"{file_stem(key)}.nc"
        tasks.append(_Task(key, part, options, path, kept, digest))

    def is_done(task: _Task) -> bool:
        if task.path is None:
            return False
        return is_saved(
            task.path, fingerprint(task.trials, model, method, sampler, seed), overwrite
        )

    results = run_resumably(
        tasks,
        is_saved=is_done,
        compute=_fit,
        save=_save,
        reload=_reload,
        cores=cores,
        scheduler=scheduler,
        title="Fitting" if progress else None,
        is_quick=method == "ml",
    )
    return Fits(tuple(own._replace(trials=t.trials) for own, t in zip(results, tasks, strict=True)))
