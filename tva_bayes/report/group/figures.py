"""Figures of a group fit: effects, trends, shrinkage and a posterior predictive check."""

import re

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tva_bayes.analysis.effects.contrasts import contrasts
from tva_bayes.analysis.effects.group_tables import group_check, separate_estimates
from tva_bayes.analysis.effects.trends import Trend, trends
from tva_bayes.common.errors import InputError
from tva_bayes.inference.view import group_view
from tva_bayes.report import style
from tva_bayes.report.checks import plot_score_check
from tva_bayes.report.estimates import estimated, marks_of
from tva_bayes.report.glossary import label, main_quantities

_MOST_FOREST_ROWS = 20
_MOST_TRENDS = 24


def row_name(row: pd.Series) -> str:
    """A row of the contrasts, in a few words."""
    is_slope = row["kind"].startswith("slope")
    what = f"per unit of {row['factor'].partition(':')[0]}" if is_slope else ""
    contrast = row["contrast"].replace(" - ", " − ").replace(") x (", ") × (")
    # A level that is a word speaks for itself.
    within = re.sub(r"\w+ = (?=[^\W\d]{2})", "", row["within"])
    return ", ".join(filter(None, [what, contrast, within])) or "overall"


def plot_forest(fit: xr.DataTree | pd.DataFrame) -> Figure:
    """Condition means beside their differences, with 95% intervals, from a fit or its contrasts."""
    table = fit if isinstance(fit, pd.DataFrame) else contrasts(fit)
    table = table[table["parameter"].isin(main_quantities(table["parameter"]))]
    table = table.dropna(subset="estimate")
    if "mark" in table:
        table = table.fillna({"mark": ""}).query("mark != 'fixed'")
    means = table[table["kind"] == "mean"]
    gaps = table[table["kind"].isin(["difference", "interaction"])]
    if means.empty:
        raise InputError("There are no estimates to plot.")
    panels = []
    for name in dict.fromkeys(means["parameter"] if gaps.empty else gaps["parameter"]):
        own = means[means["parameter"] == name]
        depth = own["within"].str.count(" = ")
        panels.append((label(name), own[depth == depth.max()], False))
        if not gaps.empty:
            panels.append((f"Difference in {label(name)}", gaps[gaps["parameter"] == name], True))
    rows = min(_MOST_FOREST_ROWS, max(len(part) for _, part, _ in panels))
    columns = 3 if gaps.empty else 2
    figure, axes = style.new_figure(len(panels), columns=columns, height=0.75 + 0.22 * rows)
    for panel, (title, part, signed) in zip(axes, panels, strict=True):
        if mark := part["mark"].iloc[0] if len(part) and "mark" in part else "":
            title = f"{title}, marked {mark}"
        if len(part) > rows:
            title = f"{title}: {rows} of {len(part)}"
            part = part.sort_values("within", key=lambda w: w != "", kind="stable")[:rows]
        _draw_forest(panel, part, title, signed=signed)
    return style.mark_unless(bool(table["converged"].all()), figure)


def _draw_forest(axes: Axes, part: pd.DataFrame, title: str, *, signed: bool) -> None:
    y = -np.arange(len(part))
    clear = (part["lower"] > 0) | (part["upper"] < 0)
    colours = [style.colour(0) if is_clear or not signed else style.MARKED for is_clear in clear]
    axes.hlines(y, part["lower"], part["upper"], colours, linewidth=2)
    axes.scatter(part["estimate"], y, 22, colours, zorder=3)
    if signed:
        axes.axvline(0, color=style.INK, linewidth=0.8)
    axes.set_yticks(y, [style.plain(row_name(row)) for _, row in part.iterrows()], fontsize=8)
    axes.set(xlabel=style.plain(title), ylim=(0.3 - len(part), 0.7))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.grid(axis="x", color="#e8ecef")


def plot_covariates(fit: xr.DataTree) -> Figure:
    """Each main quantity against each measure of people in its formula, such as age.

    Points are people, with 95% intervals. Lines are the population's, with a 95% band.
    """
    view = group_view(fit)
    if not (found := list(trends(view))):
        raise InputError("No formula of this fit has a number that describes people, such as age.")
    return trends_figure(found, view.converged)


def trends_figure(found: list[Trend], converged: bool) -> Figure:
    found = found[:_MOST_TRENDS]
    columns, width = 2 if len(found) == 4 else 3, min(style.WIDTH, 4.5 * len(found))
    figure, panels = style.new_figure(len(found), columns=columns, width=width)
    for axes, (name, covariate, curves, people) in zip(panels, found, strict=True):
        for index, (group, curve) in enumerate(curves.groupby("group", sort=False)):
            own, colour = people[people["group"] == group], style.colour(index)
            axes.vlines(own["x"], own["lower"], own["upper"], colour, linewidth=0.7, alpha=0.35)
            axes.scatter(own["x"], own["estimate"], 12, colour, linewidths=0)
            band = curve["x"], curve["lower"], curve["upper"]
            axes.fill_between(*band, color=colour, alpha=0.18, linewidth=0)
            axes.plot(curve["x"], curve["estimate"], color=colour, label=style.plain(group))
        axes.set(xlabel=style.plain(covariate), ylabel=style.plain(label(name)))
        if curves["group"].nunique() > 1:
            style.add_legend(axes)
    return style.mark_unless(converged, figure)


def plot_shrinkage(fit: xr.DataTree, separate: pd.DataFrame | None = None) -> Figure:
    """Each subject's estimate in the group against their estimate alone, over all conditions.

    `separate` is a table of estimates. By default it is made by maximum likelihood.
    """
    view = group_view(fit)
    table, alone = view.table(), separate_estimates(view) if separate is None else separate
    names = [name for name in estimated(table) if name in alone and table[name].nunique() > 1]
    if not names or not alone["subject"].isin(table["subject"]).any():
        raise InputError("No subject has an estimate from a separate fit.")
    columns = 4 if len(names) > 6 or len(names) == 4 else 3
    figure, panels = style.new_figure(len(names), columns=columns, height=2.5)
    weight = table["trials"] / table.groupby("subject")["trials"].transform("sum")
    for axes, name in zip(panels, names, strict=True):
        y = (table[name] * weight).groupby(table["subject"]).sum()
        x = alone.groupby("subject")[name].mean().reindex(y.index)
        # One estimate that has run far off must not squash all the others.
        reach = 3 * (x.quantile(0.75) - x.quantile(0.25)) + np.ptp(y) if x.count() else 0
        shown = x.clip(y.min() - reach, y.max() + reach)
        size, inside = 18 if len(y) < 100 else 6, shown == x
        marked = (marks_of(table, name) != "").groupby(table["subject"]).any()
        plain, hollow = inside & ~marked, inside & marked
        axes.scatter(shown[plain], y[plain], size, style.colour(0), alpha=0.7, linewidths=0)
        axes.scatter(shown[hollow], y[hollow], size, "white", edgecolors=style.MARKED)
        axes.scatter(shown[~inside], y[~inside], size, style.colour(1), marker="D", linewidths=0)
        low, high = axes.get_xlim()
        ends = min(low, axes.get_ylim()[0]), max(high, axes.get_ylim()[1])
        axes.plot(ends, ends, color=style.FAINT, linewidth=1, zorder=0)
        axes.set(xlabel="Alone", ylabel="In the group", xlim=ends, ylim=ends)
        axes.locator_params(nbins=4)
        style.set_title(axes, label(name))
    return style.mark_unless(view.converged, figure)


def plot_group_check(fit: xr.DataTree) -> Figure:
    """Each condition's observed mean scores, against 95% of the model's replications."""
    return plot_score_check(group_check(group_view(fit)))
