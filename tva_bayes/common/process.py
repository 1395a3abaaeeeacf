"""The state of this process that its workers share. Every command imports it, so it is light."""

import atexit
import functools
import gc
from collections.abc import Callable

PREPARATIONS: dict[str, Callable[[], object]] = {}


def in_every_worker(name: str, function: Callable[..., object], *arguments: object) -> None:
    """Have workers repeat a call that changed this process, such as a registration."""
    PREPARATIONS[name] = functools.partial(function, *arguments)


@functools.cache
def collect_garbage_rarely() -> None:
    """For a process that is ours alone.

    The libraries make a million objects that last, and searching them for garbage takes a quarter
    of a short command's time, on the way in and again on the way out.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
