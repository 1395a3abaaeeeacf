"""Default group fits: convergence, time, memory and, where the truth is known, recovery.

python benchmarks/groups.py DATA_FOLDER [--only NAME ...]
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import read_studies, recovery
from scipy.optimize import minimize
from scipy.stats import norm

import tva_bayes as tva

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--only", nargs="+")
parser.add_argument("--save", type=Path, help="a folder for the fits")
args = parser.parse_args()
studies = read_studies(args.data)


def published(**options):
    truth = pd.read_csv(args.data / "rstantva_recovery_true_subjects.csv", dtype={"subject": str})
    truth = truth.assign(
        t0=truth["mu0"], K=sum(norm.sf(k, truth["mK"], truth["sK"]) for k in range(1, 7))
    )
    formula = "C ~ condition + (1 + condition | subject)"
    options = {"formulas": formula, "reference": {"condition": "low"}} | options
    return studies["rstantva_recovery"], tva.Model(**options), truth


def known_effect(trials, truth):
    """The likeliest effect of condition, and its 95% interval, given every other true value.

    It shows what these trials say, free of priors and of the model that is fitted.
    """
    true = trials[["subject", "condition"]].to_dataframe().merge(truth, how="left")
    high = (true["condition"] == "high").to_numpy()
    shown, distractor = trials["target"].values, trials["distractor"].values
    sides = np.repeat(np.column_stack([true["w_left"], 1 - true["w_left"]]), 3, axis=1)
    weights = sides * (shown + true[["alpha"]].to_numpy() * distractor)
    rates = true[["C"]].to_numpy() * weights / weights.sum(axis=1, keepdims=True)
    below = norm.cdf(np.arange(1, 7), true[["mK"]], true[["sK"]])
    log_c = np.log(truth.groupby(["condition", "subject"])["C"].first()).groupby("condition").mean()

    def loglik(low_shift, high_shift):
        return tva.report_logp(
            rates=rates * np.exp(np.where(high, high_shift, low_shift))[:, None],
            distractor=distractor,
            reported=trials["reported"].values,
            exposure=trials["exposure"].values,
            m=np.diff(below, prepend=0, append=1),
            mu0=true["mu0"].to_numpy(),
            sigma0=true["sigma0"].to_numpy(),
        ).sum()

    found = minimize(lambda shifts: -loglik(*shifts), [0, 0], method="Nelder-Mead")
    step, best = 0.01 * np.eye(2), found.x
    bends = [(2 * loglik(*best) - loglik(*best + h) - loglik(*best - h)) / 0.01**2 for h in step]
    effect = log_c["high"] - log_c["low"] + best[1] - best[0]
    return np.round(effect + np.array([0, -1.96, 1.96]) * np.sqrt(np.sum(1 / np.array(bends))), 3)


def simulated(subjects, trials):
    truth = tva.draw_population(subjects, seed=subjects)
    return tva.simulate(tva.paradigm("combitva", trials=trials), truth, seed=0), tva.Model(), truth


def designers():
    formula = "C + K + t0 ~ Font * GroupCondition + (1 + Font | subject)"
    return studies["type_designers"], tva.Model(formulas=formula), None


CASES = {
    "recovery": published,
    "recovery_traditional_constant": lambda: published(
        capacity="traditional", threshold="constant"
    ),
    "recovery_traditional_gaussian": lambda: published(capacity="traditional"),
    "recovery_free_constant": lambda: published(threshold="constant"),
    "designers": designers,
    "small": lambda: simulated(8, 100),
    "large": lambda: simulated(347, 324),
}

for name in args.only or CASES:
    trials, model, truth = CASES[name]()
    wall, cpu = time.perf_counter(), time.process_time()
    fit = tva.fit_group(trials, model, progress=False)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    estimates = tva.estimates(fit)
    checks = ("converged", "attempts", "divergences", "r_hat", "ess_bulk", "ess_tail")
    print(f"\n{name}: {wall:.0f} s, {cpu:.0f} CPU s, peak so far {peak:.1f} GB")
    print({check: round(fit.attrs[check], 3) for check in checks}, fit.attrs["problems"])
    print(f"{estimates['converged'].sum()} of {len(estimates)} rows of estimates converged")
    effects = tva.population(fit).query("parameter in ('K', 'C', 't0')")
    print(effects[["parameter", "term", "estimate", "sd", "lower", "upper"]].round(3).to_string())
    if truth is not None:
        keys = [key for key in ("subject", "condition") if key in truth]
        print(recovery(estimates, truth, ["K", "C", "t0", "alpha"], keys), flush=True)
    if name == "recovery":
        separate = tva.fit_subjects(trials, by="condition", progress=False).estimates
        print(
            "separate fits:", recovery(separate, truth, ["K", "C", "t0", "alpha"], keys), sep="\n"
        )
        print("The effect on log C, knowing all else:", known_effect(trials, truth))
    if args.save:
        tva.save_fit(fit, args.save / f"{name}.nc", overwrite=True)
