"""A simple figure as plain data, for those that a report has once for every subject.

matplotlib takes longer to draw one than a subject takes to fit. So a page shows `svg.picture` of a
sketch, and `as_figure` serves Python's users and the PDF files.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tva_bayes.common.arrays import Floats
from tva_bayes.report import style

type Corner = Literal["lower right", "upper right", "upper left", "center left"]

MARKERS = "osD^v"
ALARM_BACKGROUND = "#fdecec"
_ROW_HEIGHT = 3.0  # This and the margins are in inches.
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.68, 0.15, 0.5, 0.42
_MOST_IN_A_COLUMN = 8


class Line(NamedTuple):
    x: Floats
    y: Floats
    colour: str
    label: str = ""
    is_dashed: bool = False


class Band(NamedTuple):
    x: Floats
    lower: Floats
    upper: Floats
    colour: str


class Ranges(Band):
    """A vertical line at each x."""


class Points(NamedTuple):
    x: Floats
    y: Floats
    colour: str
    label: str = ""
    marker: str = "o"
    is_hollow: bool = False


class Bars(NamedTuple):
    x: Floats
    y: Floats
    colour: str
    label: str
    width: float


class Note(NamedTuple):
    x: float
    y: float
    text: str


type Mark = Line | Band | Points | Bars | Note


class Scale(NamedTuple):
    label: str
    lowest: float
    highest: float
    ticks: Floats

    @classmethod
    def between(cls, label: str, lowest: float, highest: float, most: int = 6) -> Scale:
        """With at most about `most` ticks, at round numbers."""
        least = (highest - lowest) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= least)
        ticks = step * np.arange(math.ceil(lowest / step), math.floor(highest / step) + 1)
        return cls(label, lowest, highest, np.asarray(ticks))

    @property
    def tick_labels(self) -> list[str]:
        return [f"{tick:g}".replace("-", "−") for tick in self.ticks]


@dataclass
class Panel:
    title: str
    x: Scale
    y: Scale
    marks: list[Mark]
    legend: Corner | None = None

    @property
    def legend_columns(self) -> int:
        return 1 + (len(self.named) > _MOST_IN_A_COLUMN)

    @property
    def named(self) -> list[Line | Points | Bars]:
        return [m for m in self.marks if isinstance(m, Line | Points | Bars) and m.label]


@dataclass
class Sketch:
    """Two panels to a row."""

    panels: list[Panel] = field(default_factory=list)
    remark: str = ""
    is_alarming: bool = False
    first_share: float = 0.5
    """Of the width, if there are just two panels."""

    @property
    def size(self) -> tuple[float, float]:
        """In inches."""
        width = style.WIDTH * (1 if len(self.panels) > 1 else 0.62)
        return width, _ROW_HEIGHT * math.ceil(len(self.panels) / 2)

    def frame(self, position: int) -> tuple[float, float, float, float]:
        """A panel's left, top, width and height, in inches from the top left."""
        row, column = divmod(position, 2)
        first = {1: 1, 2: self.first_share}.get(len(self.panels), 0.5) * self.size[0]
        width = self.size[0] - first if column else first
        left, top = column * first + _LEFT, row * _ROW_HEIGHT + _TOP
        return left, top, width - _LEFT - _RIGHT, _ROW_HEIGHT - _TOP - _BOTTOM


def as_figure(sketch: Sketch) -> Figure:
    figure, (whole_width, whole_height) = Figure(sketch.size, facecolor="white"), sketch.size
    for position, panel in enumerate(sketch.panels):
        left, top, width, height = sketch.frame(position)
        bottom = 1 - (top + height) / whole_height
        box = left / whole_width, bottom, width / whole_width, height / whole_height
        _draw_panel(axes := style.style_axes(figure.add_axes(box)), panel)
        if sketch.is_alarming:
            axes.set_facecolor(ALARM_BACKGROUND)
    if sketch.remark:
        text = figure.text(0.99, 0.995, style.plain(sketch.remark), ha="right", va="top")
        text.set(color=style.INK, fontsize=8)
        if sketch.is_alarming:
            text.set(color=style.ALARM, fontsize=10, weight="bold")
    return figure


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for mark in panel.marks:
        _draw(axes, mark)
    for axis, scale in (axes.xaxis, panel.x), (axes.yaxis, panel.y):
        axis.set_ticks(scale.ticks, scale.tick_labels)
        axis.set_label_text(scale.label)
    axes.set(xlim=panel.x[1:3], ylim=panel.y[1:3])
    axes.set_title(style.plain(panel.title), loc="left", fontsize=10, color=style.INK, y=1)
    if panel.legend and panel.named:
        axes.legend(
            loc=panel.legend,
            ncols=panel.legend_columns,
            edgecolor=style.FAINT,
            framealpha=0.6,
            fontsize=8,
            labelcolor=style.INK,
        )


def _draw(axes: Axes, mark: Mark) -> None:
    match mark:
        case Line(x, y, colour, label, is_dashed):
            dashes = "--" if is_dashed else "-"
            axes.plot(x, y, dashes, color=colour, linewidth=1.5, label=style.plain(label))
        case Ranges(x, lower, upper, colour):
            axes.vlines(x, lower, upper, color=colour, linewidth=1)
        case Band(x, lower, upper, colour):
            axes.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
        case Points(x, y, colour, label, marker, is_hollow):
            (points,) = axes.plot(x, y, marker, color=colour, label=style.plain(label))
            if is_hollow:
                points.set(markersize=3.5, markerfacecolor="none", alpha=0.6)
            else:
                points.set(markersize=5.5, markeredgecolor="white", markeredgewidth=0.5)
        case Bars(x, y, colour, label, width):
            axes.bar(x, y, width, color=colour, label=style.plain(label))
        case Note(x, y, text):
            axes.text(x, y, text, ha="center", color=style.INK)
