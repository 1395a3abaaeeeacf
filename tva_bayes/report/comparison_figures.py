"""The figures of a model comparison."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tva_bayes.report.glossary import label
from tva_bayes.report.style import (
    FAINT,
    INK,
    Picture,
    add_legend,
    colour,
    new_figure,
    picture,
    plain,
    set_title,
)

_MOST_NAMED = 40


def probability_figure(probabilities: pd.DataFrame) -> Figure:
    """A stacked bar for each row, sorted by the winning model. Columns are models."""
    values = probabilities.to_numpy()
    order = np.lexsort([-values.max(axis=1), values.argmax(axis=1)])
    is_named = len(values) <= _MOST_NAMED
    figure, (axes,) = new_figure(height=3.6 if is_named else 2.8)
    tops, ends = values[order].cumsum(axis=1), np.arange(len(values) + 1) - 0.5
    for i, model in enumerate(probabilities.columns):
        style = {"fill": True, "color": colour(i), "label": plain(model)}
        axes.stairs(tops[:, i], ends, baseline=tops[:, i] - values[order, i], **style)  # type: ignore[arg-type]
    if is_named:
        axes.vlines(ends, 0, 1, color="white", linewidth=3)
        names = [plain(name)[:20] for name in probabilities.index[order]]
        axes.set_xticks(range(len(names)), names, rotation=90 * (sum(map(len, names)) > 70))
    axes.set(xlim=ends[[0, -1]], ylim=(0, 1), xlabel="subjects", ylabel="model probability")
    figure.legend(loc="outside upper left", ncols=2 + 2 * (len(tops.T) <= 4), frameon=False)
    return figure


def shift_figure(
    name: str, simpler: pd.Series, larger: pd.Series, colours: Sequence[int]
) -> Figure:
    """A quantity's histogram under two models, and one against the other (Figs. J.1, J.3, J.4)."""
    figure, (left, middle, right) = new_figure(3, height=2.9)
    both = np.concatenate([simpler, larger])
    bins = np.histogram_bin_edges(both, min(40, max(8, len(both) // 12))).tolist()
    for axes, values, index in zip((left, middle), (simpler, larger), colours, strict=True):
        axes.hist(values, bins, color=colour(index), edgecolor="white", linewidth=0.5)
        axes.set(xlabel=label(name), ylabel="subjects")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        set_title(axes, values.name)
    for axes in left, middle:
        axes.set_ylim(0, max(left.get_ylim()[1], middle.get_ylim()[1]))
    right.plot(bins, bins, color=FAINT, linewidth=1, zorder=0)
    right.scatter(simpler, larger, s=14, color=INK, alpha=0.7, linewidths=0)
    right.set(xlabel=plain(simpler.name), ylabel=plain(larger.name))
    set_title(right, label(name))
    return figure


class Curves(NamedTuple):
    """One subject's rows of a comparison's `observed` and `curves`."""

    observed: pd.DataFrame
    fitted: pd.DataFrame
    models: list[str]


def curves_picture(curves: Curves) -> Picture:
    """Fig. J.5, with the shortest exposures enlarged beside it."""
    observed = curves.observed
    figure, panels = new_figure(1 + (len(observed) > 3), height=3.0)
    reaches = observed["exposure"].iloc[[-1, min(2, len(observed) - 1)]] * [1.03, 1.15]
    for axes, reach in zip(panels, reaches, strict=False):
        for i, model in enumerate(curves.models):
            own = curves.fitted[curves.fitted["model"] == model]
            own = own.iloc[: (own["exposure"] < reach).sum() + 1]
            style = ("--", "-")[i % 2] if len(own) > 1 else "D"
            axes.plot(own["exposure"], own["score"], style, color=colour(i), label=plain(model))
        seen = observed[observed["exposure"] <= reach]
        axes.errorbar(seen["exposure"], seen["score"], seen["score_se"], fmt="o", color=INK, ms=4)
        axes.set(xlim=(0, reach), xlabel="exposure (ms)", ylabel="mean score")
    set_title(panels[0], f"{observed['display'].iloc[0]} displays")
    add_legend(panels[0])
    for axes in panels[1:]:
        set_title(axes, "The shortest exposures")
    return picture(figure, dpi=110)
