"""Simulation-based calibration (Talts et al., 2018).

If the truth is drawn from the prior, the share of posterior draws below it is uniform.
"""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import tva_bayes as tva
from case_studies import shared

TRIALS, GROUP_TRIALS, BINS = 108, 54, 10
QUANTITIES = ("K", "C", "t0", "sigma0", "alpha")
GROUP_MODEL = tva.Model(
    formulas="K + C + t0 ~ group", reference={"group": "control"}, weights="equal"
)
GROUP_QUANTITIES = (
    *("C", "t0", "sigma0", "alpha", "lapse"),
    *("K_effect", "C_effect", "t0_effect", "C_spread", "K_spread"),
)
# A fifth of the default draws: too few to pass the checks, but enough to place the truth.
GROUP_SAMPLER = tva.Sampler(chains=2, draws=400, retries=0)


def draws_of(fit: xr.DataTree) -> dict[str, np.ndarray]:
    posterior = fit["posterior"]
    return {name: posterior[name].values.ravel() for name in QUANTITIES if name in posterior}


def subject_ranks(model: tva.Model, count: int, seed: int, cores: int | None) -> pd.DataFrame:
    """A row for each data set and quantity. A data set without one report cannot be fitted."""
    design = tva.paradigm("combitva", TRIALS)
    truth = tva.draw_prior(design, count, model, seed=seed)
    fits = tva.fit_subjects(tva.simulate(design, truth, model, seed=seed), model, cores=cores)
    truth = truth.set_index("subject")
    rows = []
    for fit in fits:
        subject = fit["trials"]["subject"].values[0]
        about = {"data_set": subject, "converged": bool(fit.attrs["converged"])}
        rows += [
            about | {"quantity": name, "rank": (draws < truth[name][subject]).mean()}
            for name, draws in draws_of(fit).items()
        ]
    return pd.DataFrame(rows)


def group_ranks(count: int, cores: int | None) -> pd.DataFrame:
    """Five controls and five patients in each data set."""
    people = tva.draw_population(10, seed=0).assign(group=["control", "patient"] * 5)
    design, rows = tva.simulate(tva.paradigm("combitva", GROUP_TRIALS), people, seed=0), []
    for seed in range(count):
        truth = tva.draw_group_prior(design, GROUP_MODEL, seed=seed)
        trials = tva.simulate(design, truth.people, seed=seed)
        fit = tva.fit_group(trials, GROUP_MODEL, sampler=GROUP_SAMPLER, cores=cores, progress=False)
        about = {"data_set": seed} | {
            name: fit.attrs[name] for name in ("converged", "r_hat", "divergences")
        }
        for name in GROUP_QUANTITIES:
            rank = (fit["posterior"][name].values < truth.population[name]).mean()
            rows.append(about | {"quantity": name, "rank": rank})
    return pd.DataFrame(rows)


def counts_of(ranks: pd.Series) -> np.ndarray:
    return np.histogram(ranks, BINS, (0, 1))[0]


def coverage(ranks: pd.DataFrame) -> pd.DataFrame:
    """How often central intervals held the truth, and a χ² test that the ranks are uniform."""
    return pd.DataFrame(
        {"model": model, "quantity": name, "data_sets": len(own)}
        | {"converged": own["converged"].sum()}
        | {f"in_{p}": (abs(own["rank"] - 0.5) <= p / 200).mean() for p in (50, 95)}
        | {"p_uniform": stats.chisquare(counts_of(own["rank"])).pvalue}
        for (model, name), own in ranks.groupby(["model", "quantity"], sort=False)
    )


def draw_ranks(title: str, cells: dict[str, pd.Series], columns: int = 5) -> Figure:
    rows = len(cells) // columns
    title += ". Grey: where 99% of bars fall by chance"
    figure, axes = shared.panels(title, rows, columns, 0.8 + 1.5 * rows)
    for ax, (name, ranks) in zip(axes, cells.items(), strict=True):
        if ranks.empty:
            ax.set_axis_off()
            continue
        ax.axhspan(*stats.binom.interval(0.99, len(ranks), 1 / BINS), color="0.88")
        ax.bar(np.arange(BINS) / BINS, counts_of(ranks), 0.09, align="edge", color=shared.BLUE)
        ax.set_title(name, fontsize="small")
    figure.supxlabel("Share of posterior draws below the truth", fontsize="medium")
    return figure


def figures(ranks: pd.DataFrame) -> dict[str, Figure]:
    def of(model: str, name: str) -> pd.Series:
        return ranks["rank"][(ranks["model"] == model) & (ranks["quantity"] == name)]

    single = {f"{model}: {name}": of(model, name) for model in shared.MODELS for name in QUANTITIES}
    group = {name: of("group", name) for name in GROUP_QUANTITIES}
    return {
        "subject_ranks": draw_ranks("One subject", single),
        "group_ranks": draw_ranks("A group of ten", group),
    }
