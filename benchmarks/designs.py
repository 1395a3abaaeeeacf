"""CPU time of one subject's fit, for designs and models that differ from the usual one.

python benchmarks/designs.py [--only NAME ...]
"""

import argparse

import numpy as np
import pandas as pd
from measuring import cpu_seconds

import tva_bayes as tva
from tva_bayes.inference.view import FitView

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+")
args = parser.parse_args()
rng, combitva = np.random.default_rng(0), tva.paradigm("combitva")
CASES = {
    "usual": (combitva, {}),
    "measured": (combitva.assign(exposure=combitva["exposure"] + rng.uniform(-2, 2, 324)), {}),
    "covariate": (
        combitva.assign(pupil=("trial", rng.normal(size=324))),
        {"formulas": "C ~ pupil"},
    ),
    "twelve": (tva.paradigm("combitva", locations=12), {}),
    "traditional": (combitva, {"capacity": "traditional", "threshold": "constant"}),
    "unmasked": (tva.paradigm("whole_report", 324), {}),
    "varying_C": (combitva, {"variation": "C"}),
    "varying_w": (combitva, {"variation": "w", "regions": {"a": [1, 2, 3], "b": [4, 5, 6]}}),
    "paper": (combitva, {"lapses": False, "guessing": False}),
}


def gradient(fit):
    """Over some of the posterior's draws."""
    points = fit["sample_stats"]["unconstrained_draw"].values[0]
    density = FitView(fit).densities.posterior()
    return 1e6 * min(cpu_seconds(lambda: density(points))[1] for _ in range(3)) / len(points)


rows = {}
for name in args.only or CASES:
    design, options = CASES[name]
    model, locations = tva.Model(**options), design.sizes["location"]
    plain = model.replace(formulas=())
    people = tva.draw_population(5, plain, seed=3, locations=locations)
    subjects = [part for _, part in tva.split_trials(tva.simulate(design, people, plain, seed=4))]
    for method in "ml", "nuts":
        runs = [
            cpu_seconds(lambda t=trials, m=model, how=method: tva.fit(t, m, method=how, cores=1))
            for trials in subjects
        ]
        rows[name, method] = {
            "first (s)": runs[0][1],
            "later (s)": np.mean([seconds for _, seconds in runs[1:]]),
            "gradient (µs)": np.mean(
                [gradient(fit) for fit, _ in runs if method == "nuts"] or np.nan
            ),
            "converged": sum(fit.attrs["converged"] for fit, _ in runs),
        }
print(pd.DataFrame(rows).T.round(2))
