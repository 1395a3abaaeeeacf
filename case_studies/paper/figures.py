"""The paper's Figs. J.1 to J.5, for the simulated people."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from case_studies.paper.summaries import (
    K_PAIR,
    MAIN_SIGMA0,
    PUBLISHED_MEANS,
    SHORT_EXPOSURES,
    T0_PAIR,
    T0_PAIR_FREE_K,
    ByModel,
    by_model,
)
from case_studies.shared import BLUE, GREY, ORANGE, panels

CAPACITIES = np.arange(1, 7)
T0_RANGE = (-60, 80)


def mark(ax: Axes, places: Iterable[float]) -> None:
    for place in places:
        ax.axvline(place, color=GREY, linestyle=":", linewidth=1)


def note_hidden(ax: Axes, hidden: pd.Series) -> None:
    if hidden.any():
        ax.text(0.02, 0.9, f"{hidden.sum()} off the scale", transform=ax.transAxes)


def histograms(
    fits: ByModel, parameter: str, pairs: list[tuple[str, str]], edges: ArrayLike
) -> Figure:
    title = f"Estimated {parameter} of {len(fits['both'])} simulated people"
    figure, axes = panels(title, len(pairs), 2, 1 + 2.2 * len(pairs))
    # A bin holds its upper edge: a t0 on an exposure belongs with those just below it.
    bins = np.asarray(edges) + 1e-6
    for ax, name in zip(axes, (name for pair in pairs for name in pair), strict=True):
        values, published = fits[name][parameter], PUBLISHED_MEANS[parameter].get(name)
        ax.hist(values, bins, color=BLUE, label="estimated")
        ax.hist(fits[name][f"true_{parameter}"], bins, histtype="step", color="black", label="true")
        mark(ax, CAPACITIES if parameter == "K" else SHORT_EXPOSURES)
        note_hidden(ax, ~values.between(bins[0], bins[-1]))
        beside = f" (paper {published[0]})" if published else ""
        ax.set(title=f"{name}: mean {values.mean():.2f}{beside}")
    figure.supxlabel("K (items)" if parameter == "K" else "t0 (ms)", fontsize="medium")
    figure.supylabel("People", fontsize="medium")
    axes[-1].legend()
    return figure


def capacity_histograms(fits: ByModel) -> Figure:
    figure, axes = panels("K from trial to trial, in the first simulated people", 2, 6, 3.8)
    for ax, (subject, row) in zip(axes, fits["generalized K"].iterrows(), strict=False):
        ax.bar(CAPACITIES, [row[f"m{k}"] for k in CAPACITIES], color=BLUE, label="estimated")
        ax.plot(CAPACITIES, [row[f"true_m{k}"] for k in CAPACITIES], "k.", label="true")
        ax.set(title=subject, xticks=CAPACITIES, ylim=(0, 1))
    figure.supxlabel("K (items)", fontsize="medium")
    figure.supylabel("Share of trials", fontsize="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower right", ncols=2)
    return figure


def threshold_scatter(estimates: pd.DataFrame) -> Figure:
    spreads = sorted(estimates["true_sigma0"].unique())
    figure, axes = panels("The two estimates of t0, in simulated people", 2, len(spreads), 6)
    rows = {"traditional K": T0_PAIR, "generalized K": T0_PAIR_FREE_K}
    for ax, (capacity, sigma0) in zip(axes, product(rows, spreads), strict=True):
        fits = by_model(estimates, sigma0)
        constant, varying = (fits[name]["t0"] for name in rows[capacity])
        mark(ax, SHORT_EXPOSURES)
        ax.axline((0, 0), slope=1, color=GREY, linewidth=1)
        ax.plot(constant, varying, ".", color=BLUE, markersize=4)
        note_hidden(ax, ~(constant.between(*T0_RANGE) & varying.between(*T0_RANGE)))
        ax.set(title=f"{capacity}, true σ0 = {sigma0:g} ms", xlim=T0_RANGE, ylim=T0_RANGE)
    figure.supxlabel("Constant t0 (ms)", fontsize="medium")
    figure.supylabel("Mean of a Gaussian t0 (ms)", fontsize="medium")
    return figure


def mean_scores(subject: str, curves: pd.DataFrame) -> Figure:
    figure, axes = panels(f"Whole report by the simulated person {subject}", 1, 4, 3)
    for ax, name in zip(axes, curves.columns.drop("observed"), strict=True):
        ax.plot(curves["observed"], "o", color="black", fillstyle="none", label="observed")
        ax.plot(curves[name], "*-", color=ORANGE, label="predicted")
        ax.set(title=name, xlabel="Exposure (ms)")
    axes[0].set_ylabel("Mean score")
    axes[-1].legend(loc="lower right")
    return figure


def draw_figures(estimates: pd.DataFrame, subject: str, curves: pd.DataFrame) -> dict[str, Figure]:
    fits = by_model(estimates, MAIN_SIGMA0)
    return {
        "j1_capacity": histograms(fits, "K", [K_PAIR], np.linspace(0.875, 6, 42)),
        "j2_histograms": capacity_histograms(fits),
        "j3_threshold": histograms(
            fits, "t0", [T0_PAIR, T0_PAIR_FREE_K], np.linspace(*T0_RANGE, 71)
        ),
        "j4_scatter": threshold_scatter(estimates),
        "j5_scores": mean_scores(subject, curves),
    }
