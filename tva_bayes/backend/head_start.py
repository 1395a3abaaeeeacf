"""Compiling the kernels on a second core, while the first one starts on a model."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from tva_bayes.common.cache import cache_environment
from tva_bayes.common.workers import available_cores
from tva_bayes.race.by_name import CALLED_BY_NAME
from tva_bayes.race.likelihood import log_likelihood
from tva_bayes.race.scores import score_probabilities

_SECONDS_TO_FINISH = 10


def _start_helper() -> subprocess.Popen[bytes] | None:
    is_python = sys.executable and not getattr(sys, "frozen", False)
    if log_likelihood.is_on_disk or available_cores(None) == 1 or not is_python:
        return None
    # Python passes over any entry that is not text, such as a Path.
    search_path = os.pathsep.join(entry for entry in sys.path if isinstance(entry, str))
    environment = os.environ | cache_environment() | {"PYTHONPATH": search_path}
    try:
        command = [sys.executable, "-P", "-m", __name__]
        return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    except OSError:
        return None


@contextlib.contextmanager
def head_start() -> Iterator[subprocess.Popen[bytes] | None]:
    """Only time depends on it. Whoever needs a kernel waits for it, or else compiles it."""
    if not (helper := _start_helper()):
        yield None
        return
    try:
        yield helper
        with contextlib.suppress(subprocess.TimeoutExpired):
            helper.wait(_SECONDS_TO_FINISH)
    finally:
        helper.kill()  # What it leaves unfinished in the cache is never used.
        helper.wait()


if __name__ == "__main__":
    for entry in (*CALLED_BY_NAME, score_probabilities):
        entry.load()
