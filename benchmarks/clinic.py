"""Whether percentiles, changes, correlations and power mean what they say.

python benchmarks/clinic.py FOLDER norms|correlations|power [--studies N] [--cores N]

Each study's results are kept in FOLDER, and the same command goes on where it stopped.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import tva_bayes as tva

NAMES = ["K", "C", "t0", "alpha"]
SHARES = [f"m{k}" for k in range(1, 7)]
CONTROLS, NEWCOMERS, RETEST_TRIALS = 20, 12, 162
TRUE_R, CORRELATED_PEOPLE, SHORT = 0.5, 20, 54
POWER_CASES = {
    "between": {"effects": {"C": "-20%"}, "people": 6, "trials": 108},
    "within": {"effects": {"t0": 5}, "people": 8, "trials": 54},
}
T0_SD = 8  # Of `draw_population`, like the next.
LOG_C_SD = np.sqrt(np.log1p((20 / 55) ** 2))


def simulate(people, count, seed):
    return tva.simulate(tva.paradigm("combitva", count, seed=seed), people, seed=seed)


def tested_twice(count, seed):
    """C falls by 1% a year, and practice adds 30% to it, give or take 15%."""
    rng = np.random.default_rng(seed)
    people = tva.draw_population(count, seed=seed).drop(columns="K")
    people["age"] = rng.integers(50, 80, count)
    people["C"] *= np.exp(-0.01 * (people["age"] - 65))
    later = people.assign(
        C=people["C"] * np.exp(rng.normal(0.27, 0.15, count)),
        t0=people["t0"] + rng.normal(-1, 2, count),
    )
    return pd.concat([people.assign(session="pre"), later.assign(session="post")])


def norms_study(seed, cores, folder):
    """Fresh norms, saved and loaded, and new people from the same population."""
    controls = simulate(tested_twice(CONTROLS, 2 * seed), RETEST_TRIALS, 2 * seed)
    model, path = tva.Model(formulas="C ~ age"), folder / f"norms-{seed}.nc"
    group = tva.fit_group(controls, model, change="session", cores=cores, progress=False)
    if not group.attrs["converged"]:
        return pd.DataFrame({"kind": ["not converged"]})
    tva.save_norms(group, path, overwrite=True)
    norms, people = tva.load_norms(path), tested_twice(NEWCOMERS, 2 * seed + 1)
    trials = simulate(people, RETEST_TRIALS, 2 * seed + 1)
    fits = tva.fit_subjects(trials, by="session", cores=cores, progress=False)
    first = [fit for fit in fits if fit["trials"]["session"].values[0] == "pre"]
    truth = people[people["session"] == "pre"].assign(K=lambda t: t[SHARES] @ np.arange(1, 7))
    truth = truth.melt("subject", NAMES, "parameter", "true")
    tables = {
        "alone": tva.place_patient(norms, first).merge(truth),
        "shrunk": tva.place_patient(norms, first, shrink=True).merge(truth),
        "change": tva.change(fits, "session", norms),
    }
    return pd.concat(table.assign(kind=kind) for kind, table in tables.items())


def summarise_norms(table):
    print(f"{(table['kind'] == 'not converged').sum()} sets of norms did not converge.")
    table = table[table["parameter"].isin(NAMES) & table["converged"].eq(True)]
    table = table.dropna(subset="percentile").assign(
        outside=lambda t: ~t["percentile"].between(2.5, 97.5),
        middle_half=lambda t: t["percentile"].between(25, 75),
        held=lambda t: t["true"].between(t["patient_lower"], t["patient_upper"]),
        error=lambda t: (t["patient"] - t["true"]) ** 2,
    )
    by, shares = ["kind", "parameter"], ["percentile", "outside", "middle_half", "held"]
    each = table.groupby([*by, "study"])[shares].mean().groupby(by)
    found = each.mean().join(each.sem().add_suffix("_se")).assign(people=table.groupby(by).size())
    found["rmse"] = table.groupby(by)["error"].mean() ** 0.5
    found["p_uniform"] = table.groupby(by)["percentile"].agg(
        lambda values: stats.kstest(values / 100, "uniform").pvalue
    )
    return found


def correlation_study(seed, cores, _folder):
    """A questionnaire's score correlates with log C, and so does t0."""
    rng, people = np.random.default_rng(seed), tva.draw_population(CORRELATED_PEOPLE, seed=seed)
    speed = rng.standard_normal(CORRELATED_PEOPLE)
    score, t0 = TRUE_R * speed + np.sqrt(1 - TRUE_R**2) * rng.standard_normal((2, len(speed)))
    people = people.assign(C=52 * np.exp(LOG_C_SD * speed), t0=16 + T0_SD * t0, score=score)
    trials = simulate(people, SHORT, seed)
    fit = tva.fit_group(trials, correlate="score", cores=cores, progress=False)
    alone = tva.fit_subjects(trials, method="ml", cores=cores, progress=False).estimates
    alone = alone[alone["converged"]].merge(people[["subject", "score"]])
    found = tva.correlations(fit).query("parameter == 'C' and `with` in ['score', 't0']")
    return found.assign(point=[np.log(alone["C"]).corr(alone[name]) for name in found["with"]])


def summarise_correlations(table):
    print(f"{table.groupby('study')['converged'].all().sum()} fits converged.")
    table = table[table["converged"]]
    table = table.assign(held=(table["lower"] < TRUE_R) & (table["upper"] > TRUE_R))
    return table.groupby("with")[["estimate", "point", "held"]].agg(["mean", "sem"])


def power_study(seed, cores, _folder):
    """One full group fit of each case, with people as `power` assumes them."""
    rows, rng = [], np.random.default_rng(seed)
    for study, case in POWER_CASES.items():
        if study == "between":
            people = tva.draw_population(2 * case["people"], seed=seed)
            people["group"] = np.repeat(["a", "b"], case["people"])
            people["C"] *= np.where(people["group"] == "b", 0.8, 1)
            asked = {"model": tva.Model(formulas="K + C + t0 + alpha ~ group")}
        else:
            first = tva.draw_population(case["people"], seed=seed)
            changes = rng.normal(0, 0.5, (2, len(first))) * [[T0_SD], [LOG_C_SD]] + [[5], [0]]
            people = pd.concat(
                first.assign(
                    t0=first["t0"] + half * changes[0],
                    C=first["C"] * np.exp(half * changes[1]),
                    session=name,
                )
                for name, half in (("pre", -0.5), ("post", 0.5))
            )
            asked = {"change": "session"}
        trials = simulate(people, case["trials"], seed)
        found = tva.contrasts(tva.fit_group(trials, **asked, cores=cores, progress=False))
        is_wanted = (found["kind"] == "difference") & found["parameter"].isin(case["effects"])
        rows.append(found[is_wanted].assign(case=study))
    return pd.concat(rows)


def summarise_power(table):
    rows = []
    for study, case in POWER_CASES.items():
        fits = table[(table["case"] == study) & table["converged"]]
        (planned,) = tva.power("combitva", study=study, **case).itertuples()
        found = fits["lower"] > 0 if planned.effect > 0 else fits["upper"] < 0
        sd = fits["estimate"].std()
        rows.append(
            {"case": study, "fits": len(fits), "planned_sd": planned.sd, "sd": sd}
            | {"sd_se": sd / np.sqrt(2 * (len(fits) - 1)), "posterior_sd": fits["sd"].mean()}
            | {"planned_power": planned.power, "power": found.mean(), "power_se": found.sem()}
        )
    return pd.DataFrame(rows)


KINDS = {
    "norms": (norms_study, summarise_norms, 20),
    "correlations": (correlation_study, summarise_correlations, 40),
    "power": (power_study, summarise_power, 40),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--studies", type=int)
    parser.add_argument("--cores", type=int)
    args = parser.parse_args()
    study, summarise, usual = KINDS[args.kind]
    args.folder.mkdir(parents=True, exist_ok=True)
    parts = []
    for seed in range(args.studies or usual):
        if not (path := args.folder / f"{args.kind}-{seed}.csv").exists():
            study(seed, args.cores, args.folder).to_csv(path, index=False)
        parts.append(pd.read_csv(path).assign(study=seed))
    print(summarise(pd.concat(parts, ignore_index=True)).round(3).to_string())


if __name__ == "__main__":
    main()
