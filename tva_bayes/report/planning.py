"""Figures and reports for precision and reliability."""

import pandas as pd
from matplotlib.figure import Figure

from tva_bayes.analysis.planning.reliability import HALF, paired_estimates
from tva_bayes.common.errors import InputError
from tva_bayes.model.specification import Model
from tva_bayes.report import style
from tva_bayes.report.glossary import label, main_quantities
from tva_bayes.report.page import Page

_MOST_PANELS = 24


def main_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows for the parameters that a paper would report, or else all."""
    main = table["parameter"].isin(main_quantities(table["parameter"].unique()))
    return table[main] if main.any() else table


def plot_precision(table: pd.DataFrame) -> Figure:
    """Each main parameter's error against the number of trials, from `precision`'s table."""
    if "rmse" not in table:
        raise InputError("No fit converged, so there is no precision to plot.")
    groups = list(main_rows(table).groupby("parameter", sort=False))
    figure, axes = style.new_figure(len(groups), height=2.6)
    for panel, (name, rows) in zip(axes, groups, strict=True):
        rows = rows.sort_values("trials")
        panel.plot(rows["trials"], rows["rmse"], "o-", color=style.colour(0), label="error (RMSE)")
        half = rows["interval_width"] / 2
        panel.plot(
            rows["trials"], half, "s--", color=style.colour(1), label="half the 95% interval"
        )
        panel.set(xlabel="Trials", ylim=(0, None), xlim=(0, None))
        style.set_title(panel, label(str(name)))
    style.add_legend(axes[0])
    return figure


def precision_report(table: pd.DataFrame, model: Model) -> Page:
    page = Page("The precision that trials buy", f"{model.label}, fitted by {model.method}")
    page.text(
        "People were simulated and fitted one by one, and their estimates compared with the truth.",
        "Real people follow the model less closely, so expect somewhat less precision.",
    )
    if (lost := table["converged"] < table["subjects"]).any():
        counts = ", ".join(map(str, table["trials"][lost].unique()))
        page.caution(
            "Some fits did not converge",
            [f"They are left out, which flatters the results for {counts} trials."],
        )
    if "rmse" in table:
        page.figure(plot_precision(table))
    page.table(
        main_rows(table),
        "rmse is the typical error. coverage is the share of 95% intervals that hold the truth. "
        "reliability is the squared correlation with the truth. precision.csv has every parameter.",
    )
    return page


def plot_reliability(estimates: pd.DataFrame, by: str = HALF) -> Figure:
    """Each subject's main estimates in one half or level of `by`, against those in another."""
    found = paired_estimates(estimates, by)
    main = [pair for pair in found if main_quantities([pair[0]["parameter"]])] or found
    figure, axes = style.new_figure(min(len(main), _MOST_PANELS))
    for panel, (about, pairs) in zip(axes, main, strict=False):
        panel.scatter(pairs[:, 0], pairs[:, 1], s=14, color=style.colour(0))
        panel.axline((pairs.mean(),) * 2, slope=1, color=style.FAINT, linewidth=1)
        *levels, name, first, second = about.values()
        style.set_title(panel, ", ".join([label(name), *map(str, levels)]))
        panel.set(xlabel=style.plain(f"{by} {first}"), ylabel=style.plain(f"{by} {second}"))
    return figure


def reliability_report(table: pd.DataFrame, estimates: pd.DataFrame, by: str, model: Model) -> Page:
    page = Page("Split-half reliability" if by == HALF else "Retest reliability", model.label)
    if not estimates["converged"].all():
        page.caution("Some fits did not converge", ["Those subjects are counted in left_out."])
    page.figure(plot_reliability(estimates, by), "A point a subject. On the line, both fits agree.")
    page.table(
        main_rows(table),
        "r is Pearson's correlation, with its 95% interval. icc also asks for equal means. sem is "
        "the error of one estimate."
        + (" spearman_brown is the reliability of the whole session." if by == HALF else ""),
    )
    return page
