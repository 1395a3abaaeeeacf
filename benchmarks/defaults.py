"""Bias and coverage of separate fits at the defaults, for people who lapse, guess or misread.

python benchmarks/defaults.py FOLDER [--people 200] [--only NAME ...] [--no-lapses] [--no-guessing]

Estimates are kept in FOLDER, and the same command goes on where it stopped.
"""

import argparse
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measuring import recovery, with_faults

import tva_bayes as tva

BATCH = 50


class Case(NamedTuple):
    lapse: float = 0.0
    guess: float = 0.0
    misread: float = 0.0
    paradigm: str = "combitva"
    trials: int | None = None
    is_slow: bool = False


CASES = {
    "no_faults": Case(),
    "lapses": Case(lapse=0.05),
    "guesses": Case(guess=0.25),
    "both": Case(lapse=0.05, guess=0.25),
    "whole_report": Case(paradigm="whole_report"),
    "whole_report_both": Case(lapse=0.05, guess=0.25, paradigm="whole_report"),
    "short": Case(trials=54),
    "short_both": Case(lapse=0.05, guess=0.25, trials=54),
    "slow": Case(is_slow=True),
    "slow_both": Case(lapse=0.05, guess=0.25, is_slow=True),
    "misread": Case(misread=0.1),
}


def study(name, people):
    case, seed = CASES[name], zlib.crc32(name.encode())
    truth = tva.draw_population(people, seed=seed)
    if case.is_slow:
        truth["C"] = np.random.default_rng(seed).uniform(10, 20, people)
    trials = tva.simulate(tva.paradigm(case.paradigm, case.trials), truth, seed=seed)
    trials = with_faults(trials, case.lapse, case.guess, case.misread, seed)
    attentive = truth.filter(regex=r"^m\d").to_numpy() @ np.arange(1, 7)
    return trials, truth.assign(K=attentive * (1 - case.lapse))


def estimates(trials, names, model, path, cores):
    if not path.exists():
        own = trials.isel(trial=np.isin(trials["subject"].values, names))
        tva.fit_subjects(own, model, cores=cores, progress=False).estimates.to_csv(path)
    return pd.read_csv(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=CASES)
    parser.add_argument("--lapses", action=argparse.BooleanOptionalAction)
    parser.add_argument("--guessing", action=argparse.BooleanOptionalAction)
    parser.add_argument("--cores", type=int)
    args = parser.parse_args()
    model = tva.Model(lapses=args.lapses, guessing=args.guessing)
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.only or CASES:
        trials, truth = study(name, args.people)
        stem = f"{name}-{args.people}-{args.lapses}-{args.guessing}"
        found = pd.concat(
            estimates(
                trials,
                truth["subject"][start : start + BATCH],
                model,
                args.folder / f"{stem}-{start}.csv",
                args.cores,
            )
            for start in range(0, args.people, BATCH)
        )
        marked = {q: int(found[f"{q}_mark"].notna().sum()) for q in ("K", "C", "t0")}
        print(f"\n{name}: {found['converged'].sum()} of {len(found)} converged; marked {marked}")
        print(recovery(found[found["converged"]], truth, ["K", "C", "t0"]), flush=True)


if __name__ == "__main__":
    main()
