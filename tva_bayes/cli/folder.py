"""Guarding --out: results are never replaced unasked, mixed, or written by two runs at once."""

import argparse
import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tva_bayes.cli.terminal import Status, warn
from tva_bayes.common.errors import InputError

RECORD = ".tva-bayes.json"
_LOCK = ".tva-bayes.lock"
_OPTIONS_WITH_A_FILE = ("subjects", "model", "parameters", "norms", "population")
_WAYS_OUT = "Choose another --out, or add --overwrite."


@dataclasses.dataclass
class _Record:
    """What a folder's results were made from, and which of its files they are."""

    settings: dict[str, str]
    writes: list[str]
    status: int | None = None
    """The exit status, once the run has ended."""
    written: dict[str, str] = dataclasses.field(default_factory=dict)
    """Each file of a finished run, with a digest for those that people may edit."""


def run_in_folder(
    args: argparse.Namespace,
    settings: Mapping[str, object],
    writes: Iterable[str],
    work: Callable[[Path], int],
) -> int:
    """Call `work` with the folder `args.out`, and give its status. Validate all input first.

    `settings` holds all that decides the results, under names that an error can use, such as
    {"trials": trials, "model": model, "seed": 0}: Datasets, dataclasses or JSON. `writes` lists
    the files that `work` makes, relative to the folder, as names or glob patterns. Any of them
    that `work` finds there comes from an interrupted run with the same settings.
    """
    from importlib.metadata import version

    folder = Path(args.out)
    settings = {"command": args.command, "version": version("tva-bayes"), **settings}
    record = _Record({name: _digest(value) for name, value in settings.items()}, list(writes))
    if "report.html" in record.writes:
        record.writes.append("figures/report-*.pdf")
    if getattr(args, "scheduler", None):  # A mistyped address must not cost the old results.
        from tva_bayes.common.workers import check_scheduler

        check_scheduler(args.scheduler)
    with reserved(folder):
        old = _read_record(folder)
        _refuse_to_replace_input(folder, old, record, args)
        is_same = old is not None and old.settings == record.settings
        if old and is_same and old.status is not None and not args.overwrite:
            if old.status != Status.SYSTEM and all(_is_there(folder / n) for n in old.written):
                note = " Its report lists what failed." if old.status != Status.OK else ""
                warn(f"{folder} already holds these results, so nothing was changed.{note}")
                return old.status
            _refuse_edited(folder, old)
        elif not (old and is_same and old.status is None):
            _clear(folder, old, record, overwrite=args.overwrite)
        _write_record(folder, record)
        try:
            record.status = int(work(folder))
        finally:
            _remove_partial_files(folder, record)
        for path in _files(folder, record.writes):
            record.written[path.relative_to(folder).as_posix()] = _content(path)
        _write_record(folder, record)
        return record.status


def note_input(args: argparse.Namespace, paths: Iterable[Path]) -> None:
    """Have `run_in_folder` refuse to replace these, as it does the files that options name."""
    args.files_read = [*getattr(args, "files_read", ()), *paths]


def missing_fits(folder: Path) -> list[str]:
    """The fits that the folder's run did not save. A run that has not finished is refused."""
    record = _read_record(folder)
    if record and record.status is None:
        raise InputError(f"The run in {folder} has not finished. Give its command again first.")
    writes = record.writes if record else []
    names = (name for name in writes if name.endswith(".nc") and not name.startswith("norms."))
    return [Path(name).name for name in names if not _files(folder, [name])]


def _digest(value: object) -> str:
    def plain(part: Any) -> Any:
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            return dataclasses.asdict(part)
        if hasattr(part, "data_vars"):
            from tva_bayes.inference.one_subject import trials_digest

            return trials_digest(part)
        raise TypeError(f"A {type(part).__name__} cannot be among a run's settings.")

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()


def _is_there(path: Path) -> bool:
    from tva_bayes.inference.saved.integrity import is_whole_file

    return path.is_file() and (path.suffix != ".nc" or is_whole_file(path))


def _content(path: Path) -> str:
    return "" if path.suffix == ".nc" else hashlib.sha256(path.read_bytes()).hexdigest()


@contextlib.contextmanager
def reserved(folder: Path) -> Iterator[None]:
    from tva_bayes.common.locks import locked

    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out needs a folder, and {folder} is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / _LOCK, wait=False))
        except TimeoutError:
            raise InputError(
                f"Another run is writing to {folder}. Wait, or change --out."
            ) from None
        yield


def _read_record(folder: Path) -> _Record | None:
    try:
        return _Record(**json.loads((folder / RECORD).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return None


def _write_record(folder: Path, record: _Record) -> None:
    from tva_bayes.data import write_text

    write_text(json.dumps(dataclasses.asdict(record), indent=1), folder / RECORD)


def _files(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """The files that match, and only within the folder, whatever its record says."""
    inside = (p for p in patterns if not Path(p).anchor and ".." not in Path(p).parts)
    found = (path for p in inside for path in (folder.glob(p) if "*" in p else [folder / p]))
    return [path for path in dict.fromkeys(found) if path.is_file()]


def _refuse_edited(folder: Path, old: _Record) -> None:
    for path in _files(folder, old.written):
        if _content(path) != old.written[path.relative_to(folder).as_posix()]:
            raise InputError(f"{path} has been edited since it was written. {_WAYS_OUT}")


def _identity(path: Path) -> tuple[int, int] | Path:
    """The same for every name of a file: links, and other cases where those are ignored."""
    found = path.stat()
    return (found.st_dev, found.st_ino) if found.st_ino else path.resolve()


def _refuse_to_replace_input(
    folder: Path, old: _Record | None, new: _Record, args: argparse.Namespace
) -> None:
    named = [getattr(args, name, None) for name in _OPTIONS_WITH_A_FILE]
    named += [
        each for name in ("files", "models", "files_read") for each in getattr(args, name, ())
    ]
    paths = (Path(name).expanduser() for name in named if name)
    inputs = {_identity(path) for path in paths if path.exists()}
    earlier = _files(folder, old.written or old.writes) if old else []
    own = set(earlier)
    for path in (*earlier, *_files(folder, new.writes)):
        # What lies in a folder of trials is the user's, even if this run passed it over.
        is_beside = path not in own and _identity(path.parent) in inputs
        if is_beside or _identity(path) in inputs:
            raise InputError(f"{path} is among the input, and would be lost. Choose another --out.")


def _clear(folder: Path, old: _Record | None, new: _Record, *, overwrite: bool) -> None:
    """Remove the earlier results, and whatever else has the name of a new one."""
    earlier = _files(folder, old.written or old.writes) if old else []
    in_the_way = list(dict.fromkeys([*earlier, *_files(folder, new.writes)]))
    if in_the_way and not overwrite:
        if not (old and earlier):
            raise InputError(f"{in_the_way[0]} already exists. {_WAYS_OUT}")
        changed = [name for name, value in new.settings.items() if old.settings.get(name) != value]
        what = "command" if "command" in changed or not changed else ", ".join(changed)
        raise InputError(f"{folder} holds results of another run (changed: {what}). {_WAYS_OUT}")
    if old:  # If this is interrupted, what remains must not pass for finished results.
        _write_record(folder, _Record({}, list(old.written or old.writes)))
        _remove_partial_files(folder, old)
    for path in in_the_way:
        path.unlink()
    for parent in sorted({path.parent for path in in_the_way} - {folder}, reverse=True):
        with contextlib.suppress(OSError):  # It stays if it holds anything of the user's.
            parent.rmdir()


def _remove_partial_files(folder: Path, record: _Record) -> None:
    """A process that is killed while it writes leaves one behind."""
    places = {Path(name).parent.as_posix() for name in record.writes} | {"."}
    for path in _files(folder, (f"{place}/.{'?' * 32}*.partial" for place in places)):
        path.unlink(missing_ok=True)
