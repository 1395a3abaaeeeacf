"""What the benchmarks share."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tva_bayes as tva

DESIGNER_COLUMNS = {
    "subject": "Participants_ID",
    "exposure": "TargetDisplay_chrono",
    "targets": "Letters",
    "response": "Responses",
}


def read_studies(folder):
    """The two published studies, from a folder that holds their files."""
    return {
        "rstantva_recovery": tva.read_trials(Path(folder) / "rstantva_recovery.csv"),
        "type_designers": tva.read_trials(
            Path(folder) / "type_designers.csv", columns=DESIGNER_COLUMNS
        ),
    }


def cpu_seconds(work):
    """The result of a call, and the CPU time of all of this process's threads."""
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def recovery(estimates, truth, names, keys=("subject",)):
    """Bias, error and the coverage of 95% intervals."""
    both = estimates.merge(truth, on=list(keys), suffixes=("", "_true"))
    rows = {}
    for name in names:
        true = both[f"{name}_true"]
        error = both[name] - true
        rows[name] = {
            "bias": error.mean(),
            "bias_se": error.sem(),
            "rmse": np.sqrt((error**2).mean()),
            "coverage": true.between(both[f"{name}_lower"], both[f"{name}_upper"]).mean(),
        }
    return pd.DataFrame(rows).T.round(3)


def empty_caches(folder):
    """The environment of a process that finds nothing compiled."""
    caches = {"TVA_BAYES_CACHE": folder, "NUMBA_CACHE_DIR": folder}
    return os.environ | caches | {"PYTENSOR_FLAGS": f"base_compiledir={folder}"}
