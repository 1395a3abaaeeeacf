"""Running independent tasks on this machine's cores or on a Dask cluster, by the same code."""

import contextlib
import functools
import itertools
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from multiprocessing import resource_tracker
from typing import Any

import loky

from tva_bayes.common.cache import cache_environment
from tva_bayes.common.errors import InputError, WorkerError
from tva_bayes.common.process import PREPARATIONS, collect_garbage_rarely

# Each worker has one core, so libraries must not start threads of their own.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Compiling a model takes more memory than loky's usual sign of a leak.
_WORKER_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
# Starting a worker takes as long as about this many maximum-likelihood fits.
_FEW_QUICK_TASKS = 40


def _prepared[T, R](
    preparations: list[Callable[[], object]], function: Callable[[T], R], task: T
) -> R:
    for prepare in preparations:
        prepare()
    return function(task)


def available_cores(cores: int | None) -> int:
    if cores is not None and (not isinstance(cores, int) or cores < 1):
        raise InputError(f"cores must be a whole number, at least 1, not {cores!r}.")
    return cores or int(loky.cpu_count())


def cores_for_quick_tasks(count: int, cores: int | None) -> int | None:
    return 1 if count < _FEW_QUICK_TASKS and cores is None else cores


def map_quick_tasks[T, R](
    function: Callable[[T], R], tasks: Sequence[T], cores: int | None
) -> Iterator[R]:
    """Each task's result, in the tasks' order. Only many tasks are worth starting workers for."""
    cores, waiting, turn = cores_for_quick_tasks(len(tasks), cores), {}, 0
    for position, result in run_tasks(function, tasks, cores=cores):
        waiting[position] = result
        while turn in waiting:
            yield waiting.pop(turn)
            turn += 1


@contextlib.contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done, and of how much."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not shown) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextlib.contextmanager
def _local(workers: int) -> Iterator[tuple[Executor, int]]:
    lifeline, held_end = multiprocessing.Pipe(duplex=False)
    environment = _WORKER_ENVIRONMENT | cache_environment()
    executor = loky.ProcessPoolExecutor(
        workers, env=environment, initializer=_start_worker, initargs=(lifeline,)
    )
    with lifeline, held_end:
        try:
            with _interrupts_held():  # The first task starts the workers.
                executor.submit(int)
            yield executor, 2 * workers
        except BaseException as error:
            executor.shutdown(kill_workers=True)
            if isinstance(error, BrokenExecutor):
                raise WorkerError(
                    "A worker process died. If memory ran out, use fewer cores."
                ) from error
            raise
        executor.shutdown()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C, which would make a half-started worker print a traceback."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would undo the mask.
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # Workers inherit this.
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)


def _start_worker(lifeline: Any) -> None:
    """Ctrl-C reaches every process. The parent alone answers it, by ending the workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()

    def end_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv_bytes()  # Nothing is ever sent: the pipe closes when the parent dies.
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "A scheduler needs Dask: install tva-bayes with its cluster extra."
        ) from error
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error


def check_scheduler(address: str) -> None:
    """Raise InputError unless a Dask scheduler answers there."""
    _connect(address).close()


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    with contextlib.ExitStack() as afterwards, _connect(address) as client:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        threads = sum(client.nthreads().values())
        if not threads:
            print("The cluster has no workers yet. Waiting for some.", file=sys.stderr)
        try:
            yield client.get_executor(pure=False), max(256, 2 * threads)
        except KilledWorker as error:
            raise WorkerError(
                "Several of the cluster's workers died on one task. They may need more memory."
            ) from error
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
                # Closing a client that is trying to reconnect would log a traceback.
                logger = logging.getLogger("distributed.client")
                afterwards.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
                raise WorkerError("The connection to the cluster was lost.") from error
            raise


def run_tasks[T, R](
    function: Callable[[T], R],
    tasks: Sequence[T],
    *,
    cores: int | None = None,
    scheduler: str | None = None,
    progress: str | None = None,
) -> Generator[tuple[int, R]]:
    """Each task's position and result, as they finish. `progress` is a title for a progress bar.

    Only a few tasks are under way at once, so memory does not grow with their number.
    """
    workers = min(available_cores(cores), len(tasks))
    if not tasks:
        return
    with contextlib.ExitStack() as stack:
        tell = stack.enter_context(progress_bar(progress or "", bool(progress)))
        tell(0, len(tasks))
        if scheduler or workers > 1:
            executor, window = stack.enter_context(
                _cluster(scheduler) if scheduler else _local(workers)
            )
            prepared = functools.partial(_prepared, list(PREPARATIONS.values()), function)
            results = _as_finished(executor, prepared, tasks, window)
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


def run_resumably[T, R, S](
    tasks: Sequence[T],
    *,
    is_saved: Callable[[T], bool],
    compute: Callable[[T], S],
    save: Callable[[T, S], R],
    reload: Callable[[T], R],
    cores: int | None,
    scheduler: str | None,
    title: str | None,
    is_quick: bool = False,
) -> list[R]:
    """Every task's result, in order. Those that were not saved by an earlier run are computed.

    Only this process saves, as each finishes, so that workers need no shared disk.
    """
    saved = [position for position, task in enumerate(tasks) if is_saved(task)]
    new, results = sorted(set(range(len(tasks))) - set(saved)), dict[int, R]()
    todo = [tasks[i] for i in new]
    own_cores = cores_for_quick_tasks(len(new), cores) if is_quick else cores
    finished = run_tasks(compute, todo, cores=own_cores, scheduler=scheduler, progress=title)
    with contextlib.closing(finished):
        for position, found in finished:
            results[new[position]] = save(todo[position], found)
    todo, own_cores = [tasks[i] for i in saved], cores_for_quick_tasks(len(saved), cores)
    title = title and "Reading earlier results"
    for position, result in run_tasks(reload, todo, cores=own_cores, progress=title):
        results[saved[position]] = result
    return [results[position] for position in range(len(tasks))]
