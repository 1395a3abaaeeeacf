"""Bias and coverage of separate fits, on simulated CombiTVA subjects.

python benchmarks/recovery.py [--subjects 400] [--locations 6]
"""

import argparse
import tempfile

from measuring import recovery

import tva_bayes as tva

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--subjects", type=int, default=400)
parser.add_argument("--locations", type=int, default=6)
parser.add_argument("--cores", type=int)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

truth = tva.draw_population(args.subjects, locations=args.locations, seed=args.seed)
design = tva.paradigm("combitva", locations=args.locations)
trials = tva.simulate(design, truth, seed=args.seed + 1)
with tempfile.TemporaryDirectory() as folder:
    estimates = tva.fit_subjects(trials, cores=args.cores, folder=folder).estimates
print(f"{estimates['converged'].sum()} of {len(estimates)} fits converged")
print(recovery(estimates, truth, ["K", "C", "t0", "sigma0", "alpha"]))
