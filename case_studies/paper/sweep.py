"""Each published figure, in populations that differ only in how much K varies between trials."""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tva_bayes as tva
from case_studies import shared
from case_studies.paper import people, summaries
from case_studies.paper.summaries import K_PAIR, PUBLISHED_MEANS, PUBLISHED_TESTS, T0_PAIR

SPREADS, QUICK_SPREADS = (0.3, 0.4, 0.5, 0.6, 0.75), (0.3, 0.75)
COMPARED, QUICK_COMPARED = 40, 1
PUBLISHED_PEOPLE = sum(summaries.PUBLISHED_WINNERS.values())
PAIRS = {"K": K_PAIR, "t0": T0_PAIR}
DRAWN = {
    "K shift": "Traditional less generalized K",
    "K chi2": "χ² a person, for K",
    "t0 shift": "Gaussian less constant t0 (ms)",
    "t0 chi2": "χ² a person, for t0",
    "t0, traditional": "Mean constant t0 (ms)",
    "best: generalized t0": "Share best with only t0 generalized",
}
# So that both shifts are positive in the paper.
SIGNS = {"K": -1, "t0": 1}


def published() -> dict[str, float]:
    found = {}
    for name, pair in PAIRS.items():
        simpler, larger = (PUBLISHED_MEANS[name][model][0] for model in pair)
        found |= {f"{name}, {pair[0]}": simpler, f"{name}, {pair[1]}": larger}
        found[f"{name} shift"] = SIGNS[name] * (larger - simpler)
        found[f"{name} chi2"] = PUBLISHED_TESTS[pair][0] / PUBLISHED_PEOPLE
    winners = summaries.PUBLISHED_WINNERS
    return found | {f"best: {model}": n / PUBLISHED_PEOPLE for model, n in winners.items()}


def by_person(subjects: int, spread: float, options: argparse.Namespace) -> dict[str, pd.Series]:
    """For each published figure, the values whose mean it would be."""
    truth, trials = people.simulate(subjects, K_within=spread)
    fits = summaries.by_model(people.maxima(truth, trials, options.cores), summaries.MAIN_SIGMA0)
    found = {}
    for name, pair in PAIRS.items():
        simpler, larger = (fits[model] for model in pair)
        found |= {f"{name}, {model}": fits[model][name] for model in pair}
        found[f"{name} shift"] = SIGNS[name] * (larger[name] - simpler[name])
        found[f"{name} chi2"] = 2 * (larger["loglik"] - simpler["loglik"])

    first = truth["subject"].head(QUICK_COMPARED if options.quick else COMPARED)
    comparison = tva.compare(
        trials.isel(trial=np.isin(trials["subject"].values, first)),
        sampler=tva.Sampler(draws=500),  # Enough to tell which model is best.
        replicates=0,
        cores=options.cores,
        folder=options.out / "sweep" / f"{spread:g}",
    )
    best = comparison.scores("paper").dropna().idxmax(axis=1).map(shared.NAME_OF_LABEL)
    return found | {f"best: {model}": (best == model).astype(float) for model in shared.MODELS}


def draw(table: pd.DataFrame) -> Figure:
    title = "Simulated people, with two standard errors. The line is the published value"
    figure, axes = shared.panels(title, 2, 3, 5.5, share=False)
    for ax, (name, label) in zip(axes, DRAWN.items(), strict=True):
        own = table[table["figure"] == name]
        ax.errorbar(own["K_within"], own["mean"], 2 * own["sem"], fmt="o-", color=shared.BLUE)
        ax.axhline(own["published"].iloc[0], color=shared.ORANGE)
        ax.set_title(label, fontsize="medium")
    figure.supxlabel("K's spread between trials (items)", fontsize="medium")
    return figure


def sweep(subjects: int, options: argparse.Namespace) -> None:
    table = pd.DataFrame(
        {"figure": name, "K_within": spread, "people": len(values)}
        | {"mean": values.mean(), "sem": values.sem(), "published": published()[name]}
        for spread in (QUICK_SPREADS if options.quick else SPREADS)
        for name, values in by_person(subjects, spread, options).items()
    )
    shared.write(options.out, {"sweep": table, "k_spread": draw(table)})
