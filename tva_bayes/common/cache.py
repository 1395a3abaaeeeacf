"""The cache of compiled code. It is run as it is found, so it must be private and whole."""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_cache_path

from tva_bayes.common.locks import locked

_CHECKSUM = "checksum"
_SECONDS_UNUSED = 30 * 24 * 3600
_ONE_THREAD = threading.RLock()  # Numba's choice of folder is global.


def cache_folder() -> Path:
    """This user's own folder within TVA_BAYES_CACHE, or else within their usual cache folder."""
    return _private_folder(Path(os.environ.get("TVA_BAYES_CACHE") or user_cache_path("tva_bayes")))


def cache_environment() -> dict[str, str]:
    """The variable with which a child process shares this one's cache, even a temporary one."""
    return {"TVA_BAYES_CACHE": str(cache_folder().parent)}


def _own_name() -> str:
    return "compiled" if sys.platform == "win32" else f"compiled-{os.getuid()}"


def _private_folder(base: Path) -> Path:
    folder = base.expanduser().resolve() / _own_name()
    try:
        for part in reversed([folder, *folder.parents]):
            if not part.exists():
                part.mkdir(mode=0o700, exist_ok=True)
    except OSError:
        return _temporary_folder(f"{folder} cannot be written to")
    if exposed := _open_to_others(folder):
        return _temporary_folder(f"other users can change {exposed}")
    if not os.access(folder, os.W_OK):
        return _temporary_folder(f"{folder} cannot be written to")
    return folder


def _open_to_others(folder: Path) -> Path | None:
    """The folder, or one above it, in which someone else could replace what we keep."""
    if sys.platform == "win32":  # There, `mkdir` with mode 0o700 shuts others out.
        return None
    own = folder.lstat()
    if own.st_uid != os.getuid() or not stat.S_ISDIR(own.st_mode) or own.st_mode & 0o022:
        return folder
    for parent in folder.parents:
        found = parent.stat()
        others_write = found.st_mode & (0o002 if _is_personal_group(found.st_gid) else 0o022)
        # In a sticky folder, such as /tmp, people can move only what is theirs.
        is_open = others_write and not found.st_mode & stat.S_ISVTX
        if is_open or found.st_uid not in (0, os.getuid()):
            return parent
    return None


def _is_personal_group(group: int) -> bool:
    """Many systems give each user a group of their own, and let it write to all their folders."""
    import grp
    import pwd

    try:
        found = grp.getgrgid(group)
        return {found.gr_name, *found.gr_mem} == {pwd.getpwuid(os.getuid()).pw_name}
    except KeyError:
        return False


@functools.cache
def _temporary_folder(reason: str) -> Path:
    warnings.warn(
        f"Compiled models will not be kept, because {reason}. To save a minute on each run, set "
        "TVA_BAYES_CACHE to a folder of your own.",
        stacklevel=2,
    )
    folder = tempfile.mkdtemp(prefix="tva_bayes")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (own := Path(folder) / _own_name()).mkdir(mode=0o700)
    return own


def _checksum(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != _CHECKSUM:
            digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()


def has_entry(name: str) -> bool:
    return (cache_folder() / name / _CHECKSUM).is_file()


@contextlib.contextmanager
def cache_entry(name: str) -> Iterator[Path]:
    """A folder in which Numba keeps what is compiled meanwhile. A damaged one is emptied first.

    Whoever comes first compiles, and the others wait for the result.
    """
    import numba

    folder = cache_folder() / name
    record = folder / _CHECKSUM
    with _ONE_THREAD, locked(folder.with_name(f"{name}.lock")):
        before = record.read_bytes() if record.is_file() else b""
        if folder.exists() and before != _checksum(folder):
            shutil.rmtree(folder)
            before = b""
        folder.mkdir(exist_ok=True)
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            yield folder
        finally:
            numba.config.CACHE_DIR = usual
        if (after := _checksum(folder)) != before:
            record.write_bytes(after)
            _remove_old_entries(folder.parent)
        record.touch()


def _remove_old_entries(cache: Path) -> None:
    """An entry's checksum was last touched when the entry was last used."""
    for record in cache.glob(f"*/{_CHECKSUM}"):
        lock = record.parent.with_name(f"{record.parent.name}.lock")
        with contextlib.suppress(OSError):  # Another process is using it, or has removed it.
            if time.time() - record.stat().st_mtime > _SECONDS_UNUSED:
                with locked(lock, wait=False):
                    shutil.rmtree(record.parent)
                    lock.unlink()
