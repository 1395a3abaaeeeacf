"""How many default fits of the paper's four models converge, on the published studies.

python benchmarks/convergence.py DATA_FOLDER
"""

import argparse

import pandas as pd
from measuring import read_studies

import tva_bayes as tva
from tva_bayes.model.specification import PAPER_MODELS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--cores", type=int)
args = parser.parse_args()

rows = []
for study, trials in read_studies(args.data).items():
    for options in PAPER_MODELS:
        fits = tva.fit_subjects(trials, tva.Model(**options), cores=args.cores)
        converged = fits.estimates["converged"]
        reruns = sum(fit.attrs["attempts"] > 1 for fit in fits)
        rows.append([study, *options.values(), len(converged), converged.sum(), reruns])
        for row in fits.estimates[~converged].itertuples():
            print(study, options, row.subject, row.problems)
print(pd.DataFrame(rows, columns=["study", "capacity", "threshold", "fits", "converged", "rerun"]))
