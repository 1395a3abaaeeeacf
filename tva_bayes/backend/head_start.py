"""Compiling the kernels on a second core, while the first one starts on a model."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from tva_bayes.common.cache import cache_folder
from tva_bayes.race.likelihood import log_likelihood, pull_back
from tva_bayes.race.scores import score_probabilities
from tva_bayes.race.substitution import substitute, substitute_back

CALLED_BY_NAME = log_likelihood, pull_back, substitute, substitute_back
"""The kernels that a model's machine code may call."""


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Only time depends on it. Whoever needs a kernel waits for it, or else compiles it."""
    if log_likelihood.is_on_disk or os.process_cpu_count() == 1 or not sys.executable:
        yield
        return
    places = {
        "TVA_BAYES_CACHE": str(cache_folder().parent),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, env=os.environ | places, stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        except BaseException:
            helper.kill()
            raise


if __name__ == "__main__":
    for entry in (*CALLED_BY_NAME, score_probabilities):
        entry.load()
