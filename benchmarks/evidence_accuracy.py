"""The accuracy of the evidence, on simulated CombiTVA subjects. About three CPU minutes."""

import time

import numpy as np
import pandas as pd

import tva_bayes as tva
from tva_bayes.analysis.comparison.ratio_tests import REPLICATES, calibrated_sum_p, ratio_tests
from tva_bayes.inference.view import FitView


def subjects(count, **population):
    trials = tva.simulate("combitva", tva.draw_population(count, seed=1, **population), seed=2)
    return [part for _, part in tva.split_trials(trials)]


def time_and_agreement():
    seconds, tables = [], []
    for trials in subjects(7):
        start = time.process_time()
        tables.append(tva.compare(trials, cores=1, progress=False).evidence)
        seconds.append(time.process_time() - start)
    table = pd.concat(tables)
    print("CPU seconds a subject, after the first:", np.round(seconds[1:], 1))
    table["gap"] = (table["laplace_mcmc"] - table["bridge"]).abs()
    table["paper_excess"] = table["paper"] - table["bridge"]
    print(table[["bridge_se", "gap", "paper_excess", "loo_refits"]].describe().round(3))
    print(table.filter(like="_reliable").sum())


def spread_over_seeds():
    (trials,), rows = subjects(1), []
    for seed in range(16):
        fit = tva.fit(trials, seed=seed, cores=1)
        for method in "bridge", "laplace_mcmc", "paper":
            found = tva.log_evidence(fit, method, seed=seed)
            rows.append((method, found.log_evidence, found.se))
        found = tva.loo(fit, seed=seed)
        rows.append(("loo", found.elpd, found.mcse))
    table = pd.DataFrame(rows, columns=["method", "value", "se"]).groupby("method")
    print(table.agg(spread=("value", "std"), stated=("se", "mean")).round(3))


def calibration_under_the_null():
    rows = []
    for trials in subjects(100, K_within=0, sigma0=0):
        fits = [FitView(tva.fit(trials, model, method="ml")) for model in tva.Model().rivals()[:3]]
        rows += ratio_tests(fits, REPLICATES, 0)
    for larger, own in pd.DataFrame(rows).query("reliable").groupby("larger"):
        rejected = (own[["p_chi2", "p_calibrated"]] <= 0.05).sum().to_dict()
        simulated, rng = np.array(own["simulated"].tolist()), np.random.default_rng(0)
        summed = calibrated_sum_p(own["chi2"].to_numpy(), simulated, rng)
        print(tva.Model().rivals()[larger].label, f"of {len(own)}, rejected at 5%: {rejected};")
        print(f"  mean χ² {own['chi2'].mean():.2f}, simulated {simulated.mean():.2f}, p {summed}")


if __name__ == "__main__":
    time_and_agreement()
    spread_over_seeds()
    calibration_under_the_null()
