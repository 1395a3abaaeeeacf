"""Default group fits: convergence, time, size and, where the truth is known, recovery.

python benchmarks/groups.py DATA FOLDER [--only NAME ...] [--careful] [--recovery]

Fits are kept in FOLDER, and the same command goes on where it stopped. `--careful` sets each fit
beside a long run with small steps.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import CAREFUL, disagreement, read_studies, recovery, with_faults
from scipy.optimize import minimize
from scipy.stats import norm

import tva_bayes as tva

MODELS = Path(__file__).parents[1] / "models"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("--only", nargs="+")
parser.add_argument("--careful", action="store_true")
parser.add_argument("--recovery", action="store_true")
parser.add_argument("--cores", type=int)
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


def designers(formulas, people=18):
    trials = studies["type_designers"]
    names = [f"R{i + 1}_{group}" for i in range(people) for group in ("Expert", "Novice")]
    kept = np.isin(trials["subject"].values, names) | (people == 18)
    return trials.isel(trial=kept), tva.Model(formulas=formulas), None


def hard():
    trials = tva.read_trials(args.data / "faults" / "hard_group.csv")
    formula = "C + t0 ~ cue + scale(age) + (1 + cue | subject)"
    options = {"capacity": "traditional", "threshold": "constant", "weights": "equal"}
    return trials, tva.Model(**options, formulas=formula), None


def unequal_sessions():
    trials, model, truth = simulated(8, 324)
    lengths = np.repeat([12, 20, 40, 54, 100, 160, 324, 324], 324)
    return trials.isel(trial=np.tile(np.arange(324), 8) < lengths), model, truth


def faulty(lapse, guess, misread):
    trials, model, _ = simulated(8, 324)
    return with_faults(trials, lapse, guess, misread, seed=1), model, None


def clinic(controls, patients, design, model_file=None, formula="K + C + t0 ~ group", **theirs):
    """By default, the patients have an item less, half the speed and a later threshold."""
    model = tva.Model.from_toml(MODELS / model_file) if model_file else tva.Model()
    shared = {"locations": design.sizes["location"], "lapse": (0.03, 0.02), "guess": (0.2, 0.2)}
    theirs = {"K": (2.3, 0.6), "C": (25, 10), "t0": (28, 12)} | theirs
    groups = [
        tva.draw_population(controls, model, seed=1, **shared).assign(group="control"),
        tva.draw_population(patients, model, seed=2, **shared | theirs).assign(group="patient"),
    ]
    people = pd.concat(groups).assign(subject=lambda t: t["group"] + t["subject"])
    return tva.simulate(design, people, model, seed=3), model.replace(formulas=formula), None


CASES = {
    "designers_font": lambda: designers(["C ~ Font", "K ~ Font"]),
    "designers_twelve": lambda: designers(
        "C + K + t0 ~ GroupCondition * Font + (1 + Font | subject)", 6
    ),
    "designers": lambda: designers("C + K + t0 ~ Font * GroupCondition + (1 + Font | subject)"),
    "recovery": published,
    "recovery_traditional_constant": lambda: published(
        capacity="traditional", threshold="constant"
    ),
    "recovery_traditional_gaussian": lambda: published(capacity="traditional"),
    "recovery_free_constant": lambda: published(threshold="constant"),
    "hard": hard,
    "small": lambda: simulated(8, 100),
    "small_short": lambda: simulated(8, 36),
    "small_long": lambda: simulated(8, 1000),
    "small_lapsing": lambda: faulty(0.1, 0.25, 0),
    "small_misreading": lambda: faulty(0, 0, 0.1),
    "three": lambda: simulated(3, 324),
    "unequal_sessions": unequal_sessions,
    "unequal_groups": lambda: clinic(8, 2, tva.paradigm("combitva")),
    "clinic_short": lambda: clinic(5, 5, tva.paradigm("combitva", 54)),
    "clinic_severe": lambda: clinic(5, 5, tva.paradigm("combitva"), K=(1.5, 0.3), C=(10, 4)),
    "clinic_whole_report": lambda: clinic(
        10, 10, tva.paradigm("whole_report"), "clinical_whole_report.toml"
    ),
    "clinic_hemifield": lambda: clinic(
        10, 10, tva.paradigm("hemifield"), "hemifield_partial_report.toml", "C + alpha + w ~ group"
    ),
    "large": lambda: simulated(347, 324),
}


def timed_fit(name, trials, model, sampler=None):
    """The times are those of the run that finished the fit."""
    path, record = args.folder / f"{name}.nc", args.folder / f"{name}.json"
    wall, cpu = time.perf_counter(), time.process_time()
    fit = tva.fit_group(trials, model, sampler=sampler, cores=args.cores, progress=False, path=path)
    if not record.exists():
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        record.write_text(json.dumps(times | {"peak_GB": peak, "MB": path.stat().st_size / 1e6}))
    checks = ("converged", "attempts", "divergences", "r_hat", "ess_bulk", "ess_tail")
    found = {check: fit.attrs[check] for check in checks} | json.loads(record.read_text())
    found["rows_failed"] = (~tva.estimates(fit)["converged"]).sum()
    print(name, {key: round(float(value), 3) for key, value in found.items()})
    print(*json.loads(fit.attrs["problems"]), flush=True)
    return fit


for name in args.only or CASES:
    trials, model, truth = CASES[name]()
    fit = timed_fit(name, trials, model)
    if args.careful:
        print(disagreement(fit, timed_fit(f"{name}_careful", trials, model, CAREFUL)), flush=True)
    if not args.recovery or truth is None:
        continue
    effects = tva.population(fit).query("parameter in ('K', 'C', 't0')")
    print(effects[["parameter", "term", "estimate", "sd", "lower", "upper"]].round(3).to_string())
    keys = [key for key in ("subject", "condition") if key in truth]
    print(recovery(tva.estimates(fit), truth, ["K", "C", "t0", "alpha"], keys), flush=True)
    if name == "recovery":
        separate = tva.fit_subjects(trials, by="condition", progress=False).estimates
        print("separate fits:")
        print(recovery(separate, truth, ["K", "C", "t0", "alpha"], keys))
        print("The effect on log C, knowing all else:", known_effect(trials, truth))
