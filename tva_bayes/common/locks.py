"""Keeping two processes out of one folder."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Without `wait`, a lock that is held raises TimeoutError.

    The system frees the lock when its process ends, however it ends. Some network shares have no
    locks, and there the work goes on without one: a marker file would outlive a killed process.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, fallback_to_soft=False).acquire(blocking=wait))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
        yield
