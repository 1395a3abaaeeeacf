"""The likelihood's worst errors against the tests' high-precision reference.

PYTHONPATH=tests python benchmarks/likelihood_accuracy.py [--trials 3000]
"""

import argparse
from collections import defaultdict

import mpmath as mp
import numpy as np
from race import helpers
from reference import exact

import tva_bayes as tva

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trials", type=int, default=3000)
args = parser.parse_args()
errors = defaultdict(list)


def note_likelihood(source, trial, logp, slopes):
    """`slopes` has those of the rates and `m` on the log scale. Those trials try both methods."""
    for integral in (False, True) if slopes else (False,):
        found, gradient = helpers.value_and_gradient(**trial, integral=integral)
        errors[source, "log-probability"].append(abs(found - logp) / max(1, abs(logp)))
        for name, expected in slopes.items():
            own = gradient[name] * np.array(trial[name] if name in ("rates", "m") else 1)
            share = abs(own - expected) / (1e-9 + 1e-6 * abs(expected))
            errors[source, "derivatives, as a share of the tolerance"].append(np.max(share))


def note_encoding(source, display, expected):
    found = tva.encoding_probability(**display)
    errors[source, "p_E"].append(np.max(abs(found - expected) / np.maximum(expected, 1e-300)))


for case in helpers.CASES:
    trial = {name: case[name] for name in helpers.TRIAL}
    if case["logp"] is not None:
        slopes = {}
        if known := case.get("gradient"):
            slopes = {name: np.array(known[name]) for name in ("mu0", "sigma0")}
            slopes["rates"] = np.multiply(known["rates"], case["rates"])
            slopes["m"] = np.array(known["log_m"])
        note_likelihood("reference", trial, case["logp"], slopes)
    if case.get("p_encoded"):
        display = helpers.without(trial, "distractor", "reported")
        note_encoding("reference", display, case["p_encoded"])

rng = np.random.default_rng(2)
for _ in range(args.trials):
    trial = helpers.extreme_trial(rng)
    if probability := exact.report_probability(**trial):
        slopes = helpers.log_slopes(exact.report_probability, trial)
        slopes |= {name: slopes[name] * np.array(trial[name]) for name in ("rates", "m")}
        slopes = {name: np.array(slope, float) for name, slope in slopes.items()}
        note_likelihood("extreme", trial, float(mp.log(probability)), slopes)
    display, items = helpers.without(trial, "distractor", "reported"), range(len(trial["rates"]))
    expected = [float(exact.encoding_probability(item=item, **display)) for item in items]
    note_encoding("extreme", display, expected)

for (source, quantity), found in errors.items():
    print(f"{source}: {quantity}: {np.max(found):.2g}")
