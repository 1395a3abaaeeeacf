"""A simulated temporal-order study, fitted here and by the field's hierarchical model.

python benchmarks/versus_tvatoj.py PYTHON FOLDER

FOLDER is a copy of the GitHub repository jt-lab/tvatoj-power, and PYTHON is a Python 3.9 that has
pymc3 3.11.6, numpy 1.22.1, setuptools 59 and tqdm. Each side runs 4 chains on one core, and is
timed in CPU seconds once it has compiled. Ours includes reruns, diagnostics and summaries.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
from measuring import cpu_seconds

import tva_bayes as tva

PEOPLE, CONDITIONS = 30, 2
REPETITIONS = dict(
    zip(range(-100, 101, 20), [24, 24, 32, 32, 48, 48, 48, 32, 32, 24, 24], strict=True)
)
# With their priors on the means. People vary on the log and logit scales here, but not there.
MODEL = tva.Model(
    task="order",
    lapses=False,
    priors={"C": "normal(80, 50)", "w_probe": "beta(2.6, 2.6)"},
    formulas="C + w_probe ~ condition + (0 + condition || subject)",
)
PEER = """
import sys, time
import numpy, pandas, pymc3
from tvatojpower import hierarchical_model_noncentered

with hierarchical_model_noncentered(pandas.read_csv(sys.argv[1])):
    start, step = pymc3.init_nuts(init="adapt_diag", chains=4, random_seed=1)
    before = time.process_time()
    trace = pymc3.sample(
        2000, tune=1000, step=step, start=start, chains=4, cores=1, random_seed=[1, 2, 3, 4],
        progressbar=False, compute_convergence_checks=False, return_inferencedata=False,
    )
    seconds = time.process_time() - before
C, w = (numpy.stack(trace.get_values(name, combine=False)) for name in ("C", "wp"))
divergences = trace["diverging"].sum()
numpy.savez(sys.argv[2], C=1000 * C, w_probe=w, seconds=seconds, divergences=divergences)
"""


def simulated_counts(rng):
    """From races, in the field's table."""
    shape = PEOPLE, CONDITIONS
    truth = {"C": rng.normal(70, 15, shape), "w_probe": rng.normal([0.5, 0.58], 0.04, shape)}
    rows = []
    for person, condition in np.ndindex(shape):
        speed, share = (truth[name][person, condition] for name in truth)
        for soa, count in REPETITIONS.items():
            probe = soa + rng.exponential(1000 / (speed * share), count)
            reference = rng.exponential(1000 / (speed * (1 - share)), count)
            rows.append((person, condition, soa, count, (probe < reference).sum()))
    names = ["participant_id", "condition_id", "SOA", "repetitions", "probe_first_count"]
    return pd.DataFrame(rows, columns=names), truth


def ours(path):
    trials = tva.read_trials(path, task="order")
    short = tva.Sampler(draws=20, tune=100, retries=0)
    tva.fit_group(trials, MODEL, sampler=short, cores=1, progress=False)
    fit, seconds = cpu_seconds(lambda: tva.fit_group(trials, MODEL, cores=1, progress=False))
    assert fit.attrs["converged"]
    people = tva.to_arviz(fit, draws=fit["posterior"].sizes["draw"])["posterior"]
    found = {name: people[f"{name}_subject"].values for name in ("C", "w_probe")}
    found = {k: v.reshape(*v.shape[:2], PEOPLE, CONDITIONS) for k, v in found.items()}
    return found | {"seconds": seconds, "divergences": fit.attrs["divergences"]}


def theirs(path, python, folder):
    settings = {"PYTHONPATH": folder, "THEANO_FLAGS": "blas__ldflags=", "OMP_NUM_THREADS": "1"}
    saved = path.with_suffix(".npz")
    subprocess.run([python, "-c", PEER, path, saved], env=os.environ | settings, check=True)
    return dict(np.load(saved))


def summary(found):
    """The mean over people in each condition, and its change."""
    rows = {}
    for name in "C", "w_probe":
        means = found[name].mean(axis=2)
        for title, draws in (
            ("0", means[..., 0]),
            ("1", means[..., 1]),
            ("1 - 0", np.diff(means)[..., 0]),
        ):
            ess = float(arviz_stats.ess(draws.astype(float), chain_axis=0, draw_axis=1))
            rows[f"{name} {title}"] = draws.mean(), draws.std(), ess / found["seconds"]
    return pd.DataFrame(rows, ["mean", "sd", "ess a second"]).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("folder")
    args = parser.parse_args()
    counts, truth = simulated_counts(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        counts.to_csv(path := Path(folder, "counts.csv"), index=False)
        sides = {"tva_bayes": ours(path), "tvatoj": theirs(path, args.python, args.folder)}
    table = pd.concat({side: summary(found) for side, found in sides.items()}, axis=1)
    table["ratio", ""] = table["tva_bayes", "ess a second"] / table["tvatoj", "ess a second"]
    print(table.to_string(float_format="{:.4g}".format))
    for name, true in truth.items():
        means = [found[name].mean(axis=(0, 1)).ravel() for found in sides.values()]
        gaps = abs(means[0] - means[1]) / sides["tvatoj"][name].std(axis=(0, 1)).ravel()
        print(f"{name}: people's means correlate {np.corrcoef(means)[0, 1]:.4f}, and differ by")
        print(f"  {np.median(gaps):.2f} posterior SDs in the median and {gaps.max():.2f} at most.")
        for (side, found), own in zip(sides.items(), means, strict=True):
            least = arviz_stats.ess(found[name].astype(float), chain_axis=0, draw_axis=1).min()
            error = np.sqrt(((own - true.ravel()) ** 2).mean())
            print(f"  {side}: RMSE {error:.3g}, least ESS a second {least / found['seconds']:.3g}")
    for side, found in sides.items():
        print(f"{side}: {found['seconds']:.1f} s, {found['divergences']} divergences")


if __name__ == "__main__":
    main()
