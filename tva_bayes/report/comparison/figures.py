"""The figures of a model comparison."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tva_bayes.analysis.comparison.tables import Comparison
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.report.figures import LEGENDS, scale_along, scale_of_scores
from tva_bayes.report.glossary import AXES, label
from tva_bayes.report.sketch import Line, Mark, Panel, Points, Ranges, Sketch, as_figure
from tva_bayes.report.style import (
    FAINT,
    INK,
    colour,
    new_figure,
    plain,
    set_title,
)

_MOST_NAMED = 40
_FAMILY_OF = {"K": "capacity", "t0": "threshold"}


def subject_names(comparison: Comparison) -> list[str]:
    return [", ".join(key) for key in comparison.subjects.itertuples(index=False)]


def by_subject(comparison: Comparison, table: pd.DataFrame) -> list[pd.DataFrame]:
    keys = pd.MultiIndex.from_frame(comparison.subjects)
    position = keys.get_indexer(pd.MultiIndex.from_frame(table[comparison.keys]))
    rows = table.groupby(position).indices
    return [table.iloc[rows.get(i, [])] for i in range(len(keys))]


def plot_probabilities(comparison: Comparison) -> Figure:
    """Each subject's model probabilities as a stacked bar, sorted by the winning model."""
    probabilities = comparison.wide("probability").set_axis(subject_names(comparison)).dropna()
    if probabilities.empty:
        raise InputError("No subject has reliable evidence for every model.")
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


def plot_shift(comparison: Comparison, name: str = "K") -> Figure:
    """Maximum-likelihood estimates of "K" or "t0" under two models (Figs. J.1, J.3 and J.4).

    They are the first model, and the first that differs from it in that quantity's family.
    """
    if name not in _FAMILY_OF:
        raise unknown("quantity", name, _FAMILY_OF)
    kinds = [getattr(model, _FAMILY_OF[name]) for model in comparison.models.values()]
    colours = 0, next((i for i, kind in enumerate(kinds) if kind != kinds[0]), 1)
    found = comparison.wide(f"{name}_ml").where(comparison.wide("ml_reliable")).dropna()
    if found.empty:
        raise InputError(f"No subject has a reliable estimate of {name} under every model.")
    simpler, larger = (found.iloc[:, index] for index in colours)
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
    score_label: str


def curves_of(comparison: Comparison) -> list[Curves]:
    observed, fitted = (by_subject(comparison, t) for t in (comparison.observed, comparison.curves))
    about = list(comparison.models), next(iter(comparison.models.values())).kind.score_label
    return [Curves(*own, *about) for own in zip(observed, fitted, strict=True)]


def plot_curves(comparison: Comparison, subject: str) -> Figure:
    """Each model's fitted scores (Fig. J.5). With `by`, a subject is named as in "s1, pre"."""
    names = subject_names(comparison)
    if str(subject) not in names:
        raise unknown("subject", subject, names)
    return as_figure(curves_sketch(curves_of(comparison)[names.index(str(subject))]))


def curves_sketch(curves: Curves) -> Sketch:
    """With the shortest exposures enlarged beside it."""
    observed, sketch = curves.observed, Sketch()
    axis = next(n for n in reversed(observed.columns) if n in AXES and observed[n].notna().all())
    levels, means, errors = observed[[axis, "score", "score_se"]].to_numpy(float).T
    grid, scores = curves.fitted[[axis, "score"]].to_numpy(float).T
    display, whose = observed["display"].iloc[0], curves.fitted["model"].to_numpy()
    views = {f"Displays: {display}" if display else "Observed and predicted scores": len(levels)}
    if axis == "exposure" and len(levels) > 3:
        views["The shortest exposures"] = 3
    for title, count in views.items():
        along, marks = scale_along(axis, levels[:count]), list[Mark]()
        for i, model in enumerate(curves.models):
            x, y = grid[whose == model], scores[whose == model]
            shown = slice((x < along.highest).sum() + 1)
            if len(x) > 1:
                marks.append(Line(x[shown], y[shown], colour(i), model, is_dashed=i % 2 == 0))
            else:
                marks.append(Points(x, y, colour(i), model, "D"))
        x, y, error = levels[:count], means[:count], errors[:count]
        marks += [Ranges(x, y - error, y + error, INK), Points(x, y, INK)]
        legend = None if sketch.panels else LEGENDS[axis]
        upwards = scale_of_scores(curves.score_label, marks, least=0.1)
        sketch.panels.append(Panel(title, along, upwards, marks, legend))
    return sketch
