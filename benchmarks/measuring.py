"""What the benchmarks share."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tva_bayes as tva

CAREFUL = tva.Sampler(draws=3000, tune=1000, target_accept=0.98)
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
            "relative_bias": (error / true).mean() if name in ("C", "alpha") else np.nan,
            "relative_se": (error / true).sem() if name in ("C", "alpha") else np.nan,
            "rmse": np.sqrt((error**2).mean()),
            "coverage": true.between(both[f"{name}_lower"], both[f"{name}_upper"]).mean(),
        }
    return pd.DataFrame(rows).T.round(3)


def with_faults(trials, lapse, guess, misread, seed):
    """The same trials from less perfect people. This shares nothing with the package's models.

    On a share `lapse` of trials nothing is seen. A share `misread` of the letters seen come out as
    another. On a share `guess` of trials, one letter that was not yet given is added at random.
    """
    rng, letters = np.random.default_rng(seed), trials["letters"].values
    alphabet, responses = sorted(set(letters.ravel()) - {""}), []
    for response in trials["response"].values:
        seen = [] if rng.random() < lapse else list(response)
        said = [letter for letter in seen if rng.random() >= misread]
        for _ in range(len(seen) - len(said) + (rng.random() < guess)):
            said.append(rng.choice([x for x in alphabet if x not in seen and x not in said]))
        responses.append("".join(said))
    named = np.strings.find(np.array(responses)[:, None], letters.astype("U1")) >= 0
    kept = ("subject", "exposure", "masked", "condition", "target", "distractor", "letters")
    return tva.make_trials(
        **{name: trials[name].values for name in kept},
        reported=named & trials["target"].values,
        response=responses,
        covariates={name: trials[name].values for name in ("group", "cue") if name in trials},
    )


def disagreement(fit, careful):
    """The largest differences over all of the population's rows and everyone's K, C and t0."""

    def rows(each):
        people = tva.estimates(each)
        own = [people[[q, f"{q}_sd"]].to_numpy() for q in ("K", "C", "t0") if q in people]
        return np.vstack([tva.population(each)[["estimate", "sd"]].to_numpy(), *own])

    (means, sds), (true_means, true_sds) = rows(fit).T, rows(careful).T
    shifts, ratios = abs(means - true_means) / true_sds, sds / true_sds
    return (
        f"{len(means)} values: means differ by at most {np.nanmax(shifts):.2f} SD, and the ratio "
        f"of SDs runs from {np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2f}"
    )


def empty_caches(folder):
    """The environment of a process that finds nothing compiled."""
    caches = {"TVA_BAYES_CACHE": folder, "NUMBA_CACHE_DIR": folder}
    return os.environ | caches | {"PYTENSOR_FLAGS": f"base_compiledir={folder}"}
