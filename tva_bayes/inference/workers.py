"""Running independent tasks on this machine's cores or on a Dask cluster, by the same code."""

import contextlib
import itertools
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

import loky
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from tva_bayes.errors import InputError

# Each worker has one core, so libraries must not start threads of their own.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def available_cores(cores: int | None) -> int:
    if cores is not None and (not isinstance(cores, int) or cores < 1):
        raise InputError(f"cores must be a whole number, at least 1, not {cores!r}.")
    return cores or int(loky.cpu_count())


@contextlib.contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done, and of how much."""
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not shown) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextlib.contextmanager
def _local(workers: int) -> Iterator[tuple[Executor, int]]:
    executor = loky.ProcessPoolExecutor(
        workers, timeout=60, env=_ONE_THREAD, initializer=_ignore_interrupts
    )
    try:
        yield executor, 2 * workers
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process. The parent alone answers it, by ending the workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "A scheduler needs Dask: install tva-bayes with its cluster extra."
        ) from error
    try:
        client = Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False), max(256, 2 * sum(client.nthreads().values()))


def run_tasks[T, R](
    function: Callable[[T], R],
    tasks: Sequence[T],
    *,
    cores: int | None = None,
    scheduler: str | None = None,
    progress: str | None = None,
) -> Iterator[tuple[int, R]]:
    """Each task's position and result, as they finish. `progress` is a title for a progress bar.

    Only a few tasks are under way at once, so memory does not grow with their number.
    """
    workers = min(available_cores(cores), len(tasks))
    with contextlib.ExitStack() as stack:
        tell = stack.enter_context(progress_bar(progress or "", bool(progress)))
        tell(0, len(tasks))
        if scheduler or workers > 1:
            executor, window = stack.enter_context(
                _cluster(scheduler) if scheduler else _local(workers)
            )
            results = _as_finished(executor, function, tasks, window)
        else:
            results = enumerate(map(function, tasks))
        for done, result in enumerate(results, 1):
            yield result
            tell(done, len(tasks))


def _as_finished[T, R](
    executor: Executor, function: Callable[[T], R], tasks: Sequence[T], window: int
) -> Iterator[tuple[int, R]]:
    waiting, running = enumerate(tasks), dict[Future[Any], int]()
    while True:
        for position, task in itertools.islice(waiting, window - len(running)):
            running[executor.submit(function, task)] = position
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()
