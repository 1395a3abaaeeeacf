"""CombiTVA beside a better fixed design and an adaptive test, on the same simulated people."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tva_bayes as tva
from case_studies import shared
from case_studies.adaptive.arms import FRAME, LONGEST, NAMES, Arm, results
from case_studies.adaptive.people import population

PEOPLE = {"healthy": 100, "slow": 200}  # A few very slow people make up much of their error.
STOPPED_PEOPLE, FEWER_PEOPLE, NORM_PEOPLE, QUICK_PEOPLE = 50, 30, 30, 2
SEEDS = {"healthy": 1, "slow": 2}
ADAPTIVE = {"healthy": (100, 175, 200), "slow": (65, 110, 130)}
FIXED = {"healthy": (115, 230), "slow": (85, 170)}
COMBITVA = (130, 324)
PRECISION = {"K": 0.25, "C": 0.25}
COLOURS = {"CombiTVA": shared.GREY, "fixed": shared.ORANGE, "adaptive": shared.BLUE}
GROUPING = ["population", "fault", "arm", "trials"]


def main_arms(is_quick: bool) -> list[Arm]:
    arms = []
    for name, seed in SEEDS.items():
        people = QUICK_PEOPLE if is_quick else PEOPLE[name]
        others = population(name, 100, seed + 10)  # The design is not tuned to those who take it.
        design = tva.best_design(FIXED[name][-1], FRAME, LONGEST, population=others)
        arms += [
            Arm("CombiTVA", name, people, COMBITVA, "combitva"),
            Arm("fixed", name, people, FIXED[name], design),
            Arm("adaptive", name, people, ADAPTIVE[name]),
        ]
    return arms


def further_arms(folder: Path) -> list[Arm]:
    if not (norms := folder / "norms.nc").exists():
        trials = tva.simulate("combitva", population("healthy", NORM_PEOPLE, 21), seed=21)
        tva.save_norms(tva.fit_group(trials), norms)
    stopping, prior = {"precision": PRECISION}, {"norms": norms, "shrink": True}
    arms = [Arm("to a precision", name, STOPPED_PEOPLE, (324,), options=stopping) for name in SEEDS]
    arms += [
        Arm("from norms", "healthy", FEWER_PEOPLE, (100,), options={"norms": norms}),
        Arm("norms as prior", "healthy", FEWER_PEOPLE, (100,), options=prior),
        Arm("norms as prior", "slow", FEWER_PEOPLE, (65,), options=prior),
    ]
    for fault in "tiring", "misfit":
        arms.append(Arm("CombiTVA", "healthy", FEWER_PEOPLE, (324,), "combitva", fault=fault))
        arms.append(Arm("adaptive", "healthy", FEWER_PEOPLE, (200,), fault=fault))
    return arms


def run(arms: list[Arm], options: argparse.Namespace) -> pd.DataFrame:
    jobs = [
        (arm, number, person, options.out / "people")
        for arm in arms
        for number, person in population(
            arm.population, arm.people, SEEDS[arm.population]
        ).iterrows()
    ]
    if (cores := options.cores or os.process_cpu_count()) == 1:
        return pd.concat(results(*job) for job in jobs)
    with ProcessPoolExecutor(cores) as pool:
        return pd.concat(pool.map(results, *zip(*jobs, strict=True)))


def squared_errors(rows: pd.DataFrame) -> pd.DataFrame:
    errors = rows[rows["converged"]].pivot(index="person", columns="parameter", values="error")
    return errors[list(NAMES)] ** 2


def ratio(rows: pd.DataFrame, others: pd.DataFrame) -> dict[str, float]:
    """Of the geometric mean RMSEs, for the people who are in both, with a bootstrap over them."""
    ours, theirs = squared_errors(rows).align(squared_errors(others), "inner")
    again = np.random.default_rng(0).integers(len(ours), size=(4000, len(ours)))
    means = [
        each.to_numpy()[np.vstack([range(len(ours)), again])].mean(axis=1)
        for each in (ours, theirs)
    ]
    ratios = np.exp(np.log(means[0] / means[1]).mean(axis=1) / 2)
    lower, upper = np.quantile(ratios[1:], [0.025, 0.975])
    return {"people": len(ours), "ratio": ratios[0], "lower": lower, "upper": upper}


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """Arms with norms are set against the plain adaptive test, and the rest against CombiTVA."""
    found = []
    for key, rows in table.groupby(GROUPING, sort=False):
        name, fault, arm, count = key
        rival = ("adaptive", count) if "norms" in arm else ("CombiTVA", COMBITVA[-1])
        alike = table[(table[GROUPING] == [name, fault, *rival]).all(axis=1)]
        by_parameter = rows[rows["converged"]].groupby("parameter", sort=False)
        found.append(
            dict(zip(GROUPING, key, strict=True))
            | {"used": rows["used"].mean()}
            | ratio(rows, alike)
            | dict(np.sqrt(squared_errors(rows).mean()))
            | dict(by_parameter["held"].mean().add_prefix("held_"))
            | {"bias_C": by_parameter["error"].mean()["C"]}
        )
    return pd.DataFrame(found)


def draw(summary: pd.DataFrame) -> Figure:
    figure, axes = shared.panels(
        "Error in one person's estimates, against CombiTVA's 324 trials", 1, 2
    )
    plain = summary[(summary["fault"] == "") & summary["arm"].isin(COLOURS)]
    for ax, (name, own) in zip(axes, plain.groupby("population"), strict=True):
        for arm, rows in own.groupby("arm", sort=False):
            ax.plot(rows["trials"], rows["ratio"], "o-", color=COLOURS[arm], label=arm)
            ax.vlines(rows["trials"], rows["lower"], rows["upper"], color=COLOURS[arm])
        ax.axhline(1, color=shared.GREY, linestyle=":")
        ax.set(title=f"{name.capitalize()} people", xlabel="Trials", xlim=(0, 340))
    axes[0].set(ylabel="Ratio of RMSE, with 95% interval")
    axes[0].legend()
    return figure


def main() -> None:
    parser = shared.parser_for("adaptive", __doc__)
    parser.add_argument("--main-only", action="store_true", help="only the three kinds of test")
    options = parser.parse_args()
    (options.out / "people").mkdir(parents=True, exist_ok=True)
    arms = main_arms(options.quick)
    if not (options.quick or options.main_only):
        arms += further_arms(options.out)
    summary = summarise(run(arms, options))
    shared.write(options.out, {"summary": summary, "errors": draw(summary)})


if __name__ == "__main__":
    main()
