"""Time gradients, sampling and optimisation on one core, beside RStanTVA if it is installed.

python benchmarks/versus_rstantva.py DATA_FOLDER [--rscript PATH] [--only NAME ...]

Both sides fit free K, Gaussian t0 and one weight a location to the same trials, each with its own
default priors. Times are CPU time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import cpu_seconds, empty_caches
from threadpoolctl import threadpool_limits

import tva_bayes as tva
from tva_bayes.inference.group.fit import prepare_group
from tva_bayes.inference.group.recentring import first_point
from tva_bayes.inference.view import FitView

PAPER = tva.Model(lapses=False, guessing=False)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--rscript", default=shutil.which("Rscript"))
parser.add_argument("--models", help="a folder in which RStanTVA's compiled models are kept")
parser.add_argument("--chains", default="4", help="RStanTVA's chains")
parser.add_argument("--iterations", default="2000", help="RStanTVA's iterations, half warm-up")
parser.add_argument("--only", nargs="+")
args = parser.parse_args()
study = args.data / "rstantva_recovery.csv"
subject = tva.read_trials(study, where="subject == 20")
has_peer = args.rscript and not subprocess.call(
    [args.rscript, "-e", "loadNamespace('RStanTVA')"], stdout=subprocess.DEVNULL
)


def peer(task, path, figure, *options):
    if not has_peer:
        return np.nan
    command = [args.rscript, Path(__file__).with_name("rstantva.R"), task, path, *options]
    command += ["--models", args.models] if args.models else []
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    print(output.splitlines()[-1], file=sys.stderr)
    return json.loads(output.splitlines()[-1])[figure]


def seconds_per_gradient(density, points):
    density(points[:2])
    return min(cpu_seconds(lambda: density(points))[1] for _ in range(5)) / len(points)


def gradient_over_posterior(trials):
    fit = tva.fit(trials, PAPER, sampler=tva.Sampler(chains=2, retries=0), cores=1)
    points = fit["sample_stats"]["unconstrained_draw"].values
    return seconds_per_gradient(FitView(fit).densities.posterior(), np.vstack(points))


def gradient():
    theirs = peer("gradient", study, "seconds_per_gradient", "--subject", "20")
    return gradient_over_posterior(subject), theirs


def effective_sample():
    """Ours includes reruns, diagnostics and summaries, over five seeds."""
    tva.fit(subject, PAPER, cores=1)
    runs = [
        cpu_seconds(lambda s=seed: tva.fit(subject, PAPER, cores=1, seed=s)) for seed in range(5)
    ]
    ours = sum(seconds for _, seconds in runs) / sum(fit.attrs["ess_bulk"] for fit, _ in runs)
    options = "--subject", "20", "--chains", args.chains, "--iterations", args.iterations
    return ours, 1 / peer("sample", study, "ess_per_second", *options)


def maximum():
    """Ours includes every start, the standard errors and the fit object. Theirs is one start."""
    tva.fit(subject, PAPER, method="ml")
    ours = cpu_seconds(lambda: [tva.fit(subject, PAPER, method="ml") for _ in range(20)])[1] / 20
    return ours, peer("optimize", study, "seconds_per_fit", "--subject", "20")


def twelve_locations():
    """234 trials, of which a third have 4 to 8 distractors."""
    rng = np.random.default_rng(0)
    count = np.concatenate([np.zeros(156), rng.integers(4, 9, 78)])
    distractor = rng.random((234, 12)).argsort(axis=1) < count[:, None]
    exposure = np.concatenate([np.resize([17, 33, 50, 100, 150, 200], 156), np.full(78, 150)])
    design = tva.make_trials(
        exposure=exposure, target=~distractor, distractor=distractor, reported=np.zeros((234, 12))
    )
    trials = tva.simulate(design, tva.draw_population(1, locations=12, seed=0), seed=0)
    flags = {"S": np.ones((234, 12)), "D": distractor, "R": trials["reported"].values}
    columns = {f"{k}{i + 1}": v[:, i].astype(int) for k, v in flags.items() for i in range(12)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "twelve.csv"
        pd.DataFrame({"T": exposure} | columns).to_csv(path, index=False)
        return gradient_over_posterior(trials), peer("gradient", path, "seconds_per_gradient")


def group_gradient():
    densities = prepare_group(
        tva.Model(formulas="C ~ condition", guessing=False), tva.read_trials(study)
    )
    start = first_point(densities)
    points = start + 0.2 * np.random.default_rng(0).standard_normal((200, len(start)))
    theirs = peer("group-gradient", study, "seconds_per_gradient")
    return seconds_per_gradient(densities.posterior(), points), theirs


def first_result():
    """A converged fit from empty caches, against RStanTVA's compile and 400 effective samples."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *("fit", "--no-lapses", "--no-guessing"),
            study,
            "--where",
            "subject == 20",
            "--cores",
            "1",
            "--out",
            f"{folder}/out",
        ]
        before = sum(os.times()[2:4])
        subprocess.run(
            [sys.executable, "-m", "tva_bayes", *command],
            env=empty_caches(folder),
            check=True,
            capture_output=True,
        )
        ours = sum(os.times()[2:4]) - before
    args.models = None
    compiling = peer("gradient", study, "compile_seconds", "--subject", "20", "--repeats", "1")
    return ours, compiling + 400 * results.get("effective_sample", [np.nan] * 2)[1]


results = {}
with threadpool_limits(1):
    for work in gradient, effective_sample, maximum, twelve_locations, group_gradient, first_result:
        if not args.only or work.__name__ in args.only:
            results[work.__name__] = work()
table = pd.DataFrame(results, ["tva_bayes (s)", "RStanTVA (s)"]).T
print(
    table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]).to_string(float_format="{:.4g}".format)
)
