"""A subject's figures: observed and predicted scores, and the histogram of K."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tva_bayes.analysis.prediction.curves import (
    Series,
    capacity_histograms,
    choose_subject,
    figure_draws,
    score_series,
)
from tva_bayes.common.errors import InputError
from tva_bayes.inference.view import FitView
from tva_bayes.model.draws import Draws
from tva_bayes.report import style
from tva_bayes.report.glossary import AXES

FEW_TRIALS = 4
_MARKERS = "osD^v"
_SERIES_IN_A_PANEL = 6
_MOST_PANELS = 23
_ROW_HEIGHT = 3.0


def plot_scores(fit: xr.DataTree, subject: str | None = None) -> Figure:
    """Observed and predicted mean scores against exposure, as in the paper's Fig. J.5.

    Points have ±1 standard error, or are hollow if they stand for very few trials. Bands are 95%
    intervals. `subject` is for a group fit.
    """
    return subject_figure(FitView(fit), subject, capacity=False)


def plot_capacity(fit: xr.DataTree, subject: str | None = None) -> Figure:
    """The share of trials with each K, with 95% intervals, as in the paper's Fig. J.2."""
    return subject_figure(FitView(fit), subject, scores=False)


def plot_subject(fit: xr.DataTree, subject: str | None = None) -> Figure:
    """`plot_scores` beside `plot_capacity`, as the reports show them."""
    return subject_figure(FitView(fit), subject)


def subject_figure(
    view: FitView,
    subject: str | None = None,
    draws: Draws | None = None,
    *,
    scores: bool = True,
    capacity: bool = True,
) -> Figure:
    """`draws` are from `figure_draws`, which all subjects of a group fit can share."""
    subject = choose_subject(view, subject)
    task = view.bound.task
    if not (task.max_k or scores):
        raise InputError(f"K has no part in {task.form.title}.")
    if capacity and scores:  # Without a share to show, the scores have the figure to themselves.
        shares = capacity_histograms(view, subject)[1].values() if task.max_k else ()
        capacity = any(np.isfinite(own[:, 0]).any() for own in shares)
    panels = _panels(score_series(view, subject, draws or figure_draws(view))) if scores else {}
    figure, axes = _fixed_layout(len(panels) + capacity, wide_first=len(panels) == 1 and capacity)
    for panel, (title, series) in zip(axes, panels.items(), strict=False):
        _draw_scores(panel, series, name_conditions=not title)
        panel.set_ylabel(task.score_label)
        style.set_title(panel, title or "Observed and predicted scores")
    if capacity:
        _draw_capacity(axes[-1], view, subject)
    own = (view.bound.units["subject"] == subject).to_numpy()
    marks = [f"{name}: {word}" for name, words in view.marks.items() for word in set(words[own])]
    marks = sorted(text for text in marks if not text.endswith(": "))
    if marks and _converged(view, subject):
        text = style.plain(f"Marked: {' · '.join(marks)}")
        figure.text(0.99, 0.995, text, color=style.INK, fontsize=8, ha="right", va="top")
    if not _converged(view, subject):
        for panel in axes:
            panel.set_facecolor("#fdecec")
        figure.text(0.99, 0.99, "NOT CONVERGED", color=style.ALARM, weight="bold", ha="right",
                    va="top")  # fmt: skip
    return figure


def _converged(view: FitView, subject: str) -> bool:
    if not view.is_group:
        return view.converged
    problems = view.tree["estimates"].to_dataset()["problems"].values
    return view.converged and not any(problems[view.bound.units["subject"] == subject])


def _panels(series: list[Series]) -> dict[str, list[Series]]:
    """All series together, or a panel for each condition if that would be crowded."""
    if len(series) <= _SERIES_IN_A_PANEL:
        return {"": series}
    panels: dict[str, list[Series]] = {}
    for one in series:
        panels.setdefault(one.condition, []).append(one)
    if len(panels) <= _MOST_PANELS:
        return panels
    *first, last = list(panels)[:_MOST_PANELS]
    left_out = len(panels) - _MOST_PANELS
    return {name: panels[name] for name in first} | {f"({left_out} not shown) {last}": panels[last]}


def _fixed_layout(panels: int, *, wide_first: bool) -> tuple[Figure, list[Axes]]:
    """Automatic layout would double the time that a report on many subjects takes."""
    columns = min(panels, 2)
    rows = -(-panels // columns)
    width, height = style.WIDTH if columns == 2 else 0.62 * style.WIDTH, rows * _ROW_HEIGHT
    figure = Figure((width, height), facecolor="white")
    grid = figure.add_gridspec(
        rows,
        columns,
        left=0.65 / width,
        right=1 - 0.15 / width,
        bottom=0.5 / height,
        top=1 - 0.42 / height,
        wspace=0.2,
        hspace=0.42,
        width_ratios=(1.6, 1) if wide_first else None,
    )
    return figure, [style.style_axes(figure.add_subplot(grid[i])) for i in range(panels)]


def _draw_scores(axes: Axes, series: list[Series], *, name_conditions: bool) -> None:
    levels = np.concatenate([one.levels for one in series])
    axis = series[0].axis
    side_by_side = np.ptp(levels) == 0
    half_width = 0.3 if side_by_side else 0.025 * levels.max()
    for index, one in enumerate(series):
        colour, marker = style.colour(index), _MARKERS[index % len(_MARKERS)]
        x = np.array([float(index)]) if side_by_side else one.levels
        grid = one.grid if len(one.grid) > 1 else x + np.array([-half_width, half_width])
        if one.band is not None:
            axes.fill_between(grid, *one.band, color=colour, alpha=0.2, linewidth=0)
        axes.plot(grid, np.broadcast_to(one.predicted, grid.shape), color=colour, linewidth=1.5)
        few = one.trials < FEW_TRIALS
        if few.any():  # Such as a mistimed trial, which must not look like a misfit.
            (faint,) = axes.plot(x[few], one.observed[few], marker, color=colour)
            faint.set(markersize=3.5, markerfacecolor="none", alpha=0.6)
        x, mean, error = x[~few], one.observed[~few], one.standard_error[~few]
        axes.vlines(x, mean - error, mean + error, color=colour, linewidth=1)
        name = ", ".join(filter(None, [one.display, one.condition * name_conditions]))
        (points,) = axes.plot(x, mean, marker, color=colour, label=style.plain(name))
        points.set(markersize=5.5, markeredgecolor="white", markeredgewidth=0.5)
    if side_by_side:
        axes.set(xticks=[], xlabel=f"{AXES[axis]} is {levels[0]:.0f} throughout")
        axes.set_xlim(-0.6, 1.5 * len(series))
    else:
        axes.set(xlabel=AXES[axis], xlim=(None if axis == "soa" else 0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    top = max(axes.get_ylim()[1], 1)
    axes.set(ylim=(-0.03 * top, top))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.legend(
        loc="lower right" if axis == "exposure" else "best",
        ncols=1 + (len(series) > 8),
        edgecolor=style.FAINT,
        framealpha=0.6,
        fontsize=8,
        labelcolor=style.INK,
    )


def _draw_capacity(axes: Axes, view: FitView, subject: str) -> None:
    capacities, histograms = capacity_histograms(view, subject)
    width = 0.8 / len(histograms)
    for index, (condition, shares) in enumerate(histograms.items()):
        x = np.array(capacities) - 0.4 + (index + 0.5) * width
        colour = style.colour(index) if condition else "#7f9db9"
        axes.bar(x, shares[:, 0], width, color=colour, label=style.plain(condition))
        axes.vlines(x, shares[:, 2], shares[:, 3], color=style.INK, linewidth=1)
        if index == 0:
            for k in np.array(capacities)[np.isnan(shares[:, 0])]:
                axes.text(k, 0.03, "?", ha="center", color=style.INK)
    axes.set(xlabel="K (items)", ylabel="Share of trials", ylim=(0, 1.02), yticks=(0, 0.5, 1))
    axes.set_xlim(capacities[0] - 0.6, capacities[-1] + 0.6)
    axes.set_xticks(capacities[:: 1 + (len(capacities) > 12)])
    style.set_title(axes, "Capacity from trial to trial")
    if 1 < len(histograms) <= len(style.COLOURS):
        style.add_legend(axes)
