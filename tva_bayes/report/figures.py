"""A subject's figures: observed and predicted scores, and the histogram of K."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tva_bayes.analysis.prediction.curves import (
    Series,
    capacity_histograms,
    choose_subject,
    figure_draws,
    score_series,
)
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.inference.view import FitView
from tva_bayes.model.draws import Draws
from tva_bayes.report import style
from tva_bayes.report.glossary import AXES
from tva_bayes.report.sketch import (
    MARKERS,
    Band,
    Bars,
    Corner,
    Line,
    Mark,
    Note,
    Panel,
    Points,
    Ranges,
    Scale,
    Sketch,
    as_figure,
)

FEW_TRIALS = 4
_SERIES_IN_A_PANEL = 6
_MOST_PANELS = 23
LEGENDS: dict[str, Corner] = {
    "exposure": "lower right",
    "set_size": "center left",
    "soa": "upper right",
}


def plot_scores(fit: xr.DataTree, subject: str | None = None) -> Figure:
    """Observed and predicted mean scores against exposure, as in the paper's Fig. J.5.

    Points have ±1 standard error, or are hollow if they stand for very few trials. Bands are 95%
    intervals. `subject` is for a group fit.
    """
    return as_figure(subject_sketch(FitView(fit), subject, capacity=False))


def plot_capacity(fit: xr.DataTree, subject: str | None = None) -> Figure:
    """The share of trials with each K, with 95% intervals, as in the paper's Fig. J.2."""
    return as_figure(subject_sketch(FitView(fit), subject, scores=False))


def plot_subject(fit: xr.DataTree, subject: str | None = None) -> Figure:
    """`plot_scores` beside `plot_capacity`, as the reports show them."""
    return as_figure(subject_sketch(FitView(fit), subject))


def subject_sketch(
    view: FitView,
    subject: str | None = None,
    draws: Draws | None = None,
    *,
    scores: bool = True,
    capacity: bool = True,
) -> Sketch:
    """`draws` are from `figure_draws`, which all subjects of a group fit can share."""
    subject, task, sketch = choose_subject(view, subject), view.bound.task, Sketch(first_share=0.6)
    if not (task.max_k or scores):
        raise InputError(f"K has no part in {task.form.title}.")
    panels = _panels(score_series(view, subject, draws or figure_draws(view))) if scores else {}
    sketch.panels += [_scores(series, title, task.score_label) for title, series in panels.items()]
    if capacity and task.max_k:
        capacities, histograms = capacity_histograms(view, subject)
        # Without a share to show, the scores have the figure to themselves.
        if not scores or any(np.isfinite(own[:, 0]).any() for own in histograms.values()):
            sketch.panels.append(_capacity(np.array(capacities, float), histograms))
    own = (view.bound.units["subject"] == subject).to_numpy()
    marks = {f"{name}: {word}" for name, words in view.marks.items() for word in words[own] if word}
    if not _converged(view, subject):
        sketch.remark, sketch.is_alarming = "NOT CONVERGED", True
    elif marks:
        sketch.remark = f"Marked: {' · '.join(sorted(marks))}"
    return sketch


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


def scale_along(axis: str, levels: Floats) -> Scale:
    """For the column that scores are drawn against."""
    margin = 0.05 * (np.ptp(levels) or max(abs(levels.max()), 1))
    lowest = levels.min() - margin if axis == "soa" else 0
    return Scale.between(AXES[axis], lowest, levels.max() + margin, 7 if axis == "soa" else 6)


def scale_of_scores(label: str, marks: list[Mark], least: float = 1) -> Scale:
    heights = [mark.upper if isinstance(mark, Band) else np.ravel(mark.y) for mark in marks]
    top = 1.05 * np.nanmax(np.concatenate([[least], *heights]))
    return Scale.between(label, -0.03 * top, top)


def _scores(series: list[Series], title: str, score_label: str) -> Panel:
    levels, axis = np.concatenate([one.levels for one in series]), series[0].axis
    side_by_side, marks = np.ptp(levels) == 0, list[Mark]()
    half_width = 0.3 if side_by_side else 0.025 * abs(levels).max()
    for index, one in enumerate(series):
        colour, marker = style.colour(index), MARKERS[index % len(MARKERS)]
        x = np.array([float(index)]) if side_by_side else one.levels
        grid = one.grid if len(one.grid) > 1 else x + np.array([-half_width, half_width])
        if one.band is not None:
            lower, upper = np.broadcast_to(one.band, (2, len(grid)))
            marks.append(Band(grid, lower, upper, colour))
        marks.append(Line(grid, np.broadcast_to(one.predicted, grid.shape), colour))
        few = one.trials < FEW_TRIALS
        if few.any():  # Such as a mistimed trial, which must not look like a misfit.
            marks.append(Points(x[few], one.observed[few], colour, "", marker, is_hollow=True))
        x, mean, error = x[~few], one.observed[~few], one.standard_error[~few]
        name = ", ".join(filter(None, [one.display, "" if title else one.condition]))
        marks += [
            Ranges(x, mean - error, mean + error, colour),
            Points(x, mean, colour, name, marker),
        ]
    along = scale_along(axis, levels)
    if side_by_side:
        label = f"{AXES[axis].partition(':')[0]} is {levels[0]:.0f} throughout"
        along = Scale(label, -0.6, 1.5 * len(series), np.empty(0))
    legend = "lower right" if side_by_side else LEGENDS[axis]
    title = title or "Observed and predicted scores"
    return Panel(title, along, scale_of_scores(score_label, marks), marks, legend)


def _capacity(capacities: Floats, histograms: dict[str, Floats]) -> Panel:
    width, marks = 0.8 / len(histograms), list[Mark]()
    for index, (condition, shares) in enumerate(histograms.items()):
        x = capacities - 0.4 + (index + 0.5) * width
        colour = style.colour(index) if condition else "#7f9db9"
        marks.append(Bars(x, shares[:, 0], colour, condition, width))
        marks.append(Ranges(x, shares[:, 2], shares[:, 3], style.INK))
        if index == 0:
            marks += [Note(k, 0.03, "?") for k in capacities[np.isnan(shares[:, 0])]]
    ticks = capacities[:: 1 + (len(capacities) > 12)]
    return Panel(
        "Capacity from trial to trial",
        Scale("K (items)", capacities[0] - 0.6, capacities[-1] + 0.6, ticks),
        Scale("Share of trials", 0, 1.02, np.array([0, 0.5, 1])),
        marks,
        "upper left" if len(histograms) <= len(style.COLOURS) else None,
    )
