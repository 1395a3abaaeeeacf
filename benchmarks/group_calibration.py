"""Whether group fits at their defaults mean what they say, for people not drawn from the priors.

python benchmarks/group_calibration.py DATA FOLDER [--studies 20] [--only null|unusual]
    [--careful NAME ...]

`null` has two groups of five from one population. `unusual` has ten ordinary people, one whose K is
1.3 and one whose C is 3 SD low. In every other study, people lapse and guess. Each study's results
are kept in FOLDER, and the same command goes on where it stopped. `--careful` instead sets the
named studies, such as bell-54-0, beside long runs with small steps.
"""

import argparse
import itertools
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import CAREFUL, disagreement, with_faults

import tva_bayes as tva

HISTOGRAMS, TRIALS, NAMES = ("bell", "libtva", "traditional"), (54, 324), ("K", "C", "t0")
SHARES = [f"m{k}" for k in range(1, 7)]
LAPSE, GUESS = 0.05, 0.25
LOG_C_SD = np.sqrt(np.log1p((20 / 55) ** 2))  # Of `draw_population`.
LOG_C_MEAN = np.log(55) - LOG_C_SD**2 / 2


def null_people(histograms, seed, data):
    people = tva.draw_population(10, seed=seed, K_within=0 if histograms == "traditional" else 0.9)
    if histograms == "libtva":
        real = pd.read_csv(data / "libtva_fits.txt", sep="\t")[SHARES].dropna()
        shares = real.sample(10, random_state=seed).to_numpy()
        people[SHARES] = shares / shares.sum(axis=1, keepdims=True)
    return people.drop(columns="K").assign(group=["a", "b"] * 5)


def unusual_people(seed):
    people = tva.draw_population(12, seed=seed, K=(3.4, 0.5))
    people.loc[0, SHARES] = 0.7, 0.3, 0, 0, 0, 0
    people.loc[1, "C"] = np.exp(LOG_C_MEAN - 3 * LOG_C_SD)
    return people.drop(columns="K").assign(who=["K is 1.3", "C is 3 SD low", *["ordinary"] * 10])


def simulated(name, data):
    """The people, trials and model of a study such as bell-54-0, and whether it has faults."""
    kind, count, number = name.split("-")
    seed, has_faults = zlib.crc32(name.encode()), int(number) % 2 == 1
    if kind == "unusual":
        people, model = unusual_people(seed), tva.Model()
    else:
        people, model = null_people(kind, seed, data), tva.Model(formulas="K + C + t0 ~ group")
    trials = tva.simulate(tva.paradigm("combitva", int(count), seed=seed), people, seed=seed)
    if has_faults:
        trials = with_faults(trials, LAPSE, GUESS, 0, seed)
    return people, trials, model, has_faults


def study(name, data, cores):
    """A row for each person and quantity, and for each difference between the groups."""
    people, trials, model, has_faults = simulated(name, data)
    truth = people.assign(K=people[SHARES] @ np.arange(1, 7) * (1 - LAPSE * has_faults))
    fit = tva.fit_group(trials, model, cores=cores, progress=False)
    found, parts = tva.estimates(fit), []
    for quantity in NAMES:
        columns = {"estimate": "", "lower": "_lower", "upper": "_upper", "mark": "_mark"}
        own = pd.DataFrame({new: found[quantity + end] for new, end in columns.items()})
        who = truth.get("who", "person")
        parts.append(
            own.assign(parameter=quantity, true=truth[quantity], who=who, sound=found["converged"])
        )
    if model.formulas:
        gaps = tva.contrasts(fit).query("kind == 'difference' and parameter in @NAMES")
        gaps = gaps[["parameter", "estimate", "sd", "lower", "upper"]]
        parts.append(gaps.assign(true=0.0, who="difference", sound=bool(fit.attrs["converged"])))
    checks = {check: fit.attrs[check] for check in ("converged", "attempts", "divergences")}
    return pd.concat(parts).assign(**checks, has_faults=has_faults)


def summarise(table, by):
    """Errors are over studies, since people in one study share their luck."""
    table = table[table["sound"]].assign(
        held=lambda t: t["true"].between(t["lower"], t["upper"]),
        error=lambda t: t["estimate"] - t["true"],
        flagged=lambda t: t["mark"] == "unusual",
    )
    each = table.groupby([*by, "study"])[["held", "error", "flagged"]].mean().groupby(by)
    found = each.mean().assign(held_se=each["held"].sem(), error_se=each["error"].sem())
    return found.assign(studies=each.size()).round(3).to_string()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--studies", type=int, default=20, help="of each kind")
    parser.add_argument("--only", choices=["null", "unusual"])
    parser.add_argument("--cores", type=int)
    parser.add_argument("--careful", nargs="+", metavar="NAME")
    args = parser.parse_args()
    if args.careful:
        for name in args.careful:
            _, trials, model, _ = simulated(name, args.data)
            fits = [
                tva.fit_group(trials, model, sampler=sampler, cores=args.cores, progress=False)
                for sampler in (None, CAREFUL)
            ]
            divergences = [fit.attrs["divergences"] for fit in fits]
            print(f"{name}: divergences {divergences}; {disagreement(*fits)}", flush=True)
        return
    args.folder.mkdir(parents=True, exist_ok=True)
    kinds = [*(HISTOGRAMS if args.only != "unusual" else ())]
    kinds += ["unusual"] if args.only != "null" else []
    parts = []
    for number, kind, count in itertools.product(range(args.studies), kinds, TRIALS):
        name = f"{kind}-{count}-{number}"
        if not (path := args.folder / f"{name}.csv").exists():
            study(name, args.data, args.cores).to_csv(path)
        parts.append(pd.read_csv(path).assign(kind=kind, trials=count, study=name))
    table = pd.concat(parts, ignore_index=True)

    fits = table.drop_duplicates("study").assign(first_run=lambda t: t["attempts"] == 1)
    print(fits.groupby(["kind", "trials"])[["converged", "first_run"]].agg(["sum", "size"]))
    for who, by in [
        (["person"], ["kind", "trials", "parameter"]),
        (["difference"], ["parameter"]),
        (["difference"], ["kind", "trials", "parameter"]),
        (["K is 1.3", "C is 3 SD low", "ordinary"], ["who", "trials", "parameter"]),
    ]:
        if len(own := table[table["who"].isin(who)]):
            print(f"\n{', '.join(who)}\n{summarise(own, by)}")


if __name__ == "__main__":
    main()
