"""Partial report's accuracy on each side, by what else was shown."""

from collections.abc import Iterable

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from tva_bayes.analysis.prediction.sides import COMPANY, SIDES, Regions, accuracy_by_side, has_sides
from tva_bayes.common.errors import InputError
from tva_bayes.data.names import as_list
from tva_bayes.inference.view import FitView
from tva_bayes.report import style

CAPTION = (
    "How often a target on each side was reported, alone and with one other item. Points are "
    "observed, and bars hold 95% of the model's replications. Extinction shows as a drop on one "
    "side when the other side has a target."
)
_WIDTH = 0.36


def plot_sides(
    fit: xr.DataTree, by: str | Iterable[str] = (), regions: Regions | None = None
) -> Figure:
    """Accuracy by side, for a target alone and with a target or distractor on either side.

    `by` splits a group fit by its conditions or by "subject". `regions` names the positions that
    are `left` and `right`, if the model does not.
    """
    view = FitView(fit)
    if not has_sides(view, regions):
        raise InputError(
            "This figure needs regions called left and right, and displays of one or two items."
        )
    return sides_figure(accuracy_by_side(view, regions, as_list(by)))


def sides_figure(table: pd.DataFrame) -> Figure:
    panels = list(table.groupby("within", sort=False))
    width = style.WIDTH if len(panels) > 1 else 5.5
    figure, axes = style.new_figure(len(panels), columns=2, width=width)
    for panel, (title, part) in zip(axes, panels, strict=True):
        for index, side in enumerate(SIDES):
            rows, colour = part[part["side"] == side], style.colour(index)
            x = rows["with"].map(COMPANY.index) + (index - 0.5) * _WIDTH
            heights = rows["upper"] - rows["lower"]
            panel.bar(x, heights, 0.6 * _WIDTH, rows["lower"], color=colour, alpha=0.3)
            panel.plot(x, rows["observed"], "os"[index], color=colour, label=f"{side} target")
        names = [name.replace(", ", ",\n") for name in COMPANY]
        panel.set_xticks(range(len(COMPANY)), names, fontsize=8)
        panel.set(xlabel="Shown with", ylabel="Share reported", ylim=(-0.03, 1.03))
        style.set_title(panel, title)
    style.add_legend(axes[0])
    return style.mark_unless(bool(table["converged"].all()), figure)
