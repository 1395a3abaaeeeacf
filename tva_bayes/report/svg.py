"""A sketch as SVG. Lengths are in points, from the top left."""

import base64
import html
from collections.abc import Iterator

import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.report import style
from tva_bayes.report.sketch import (
    ALARM_BACKGROUND,
    Band,
    Bars,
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

_POINTS_AN_INCH = 72
_SHAPES = {
    "o": "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "s": "m-2.7-2.7h5.4v5.4h-5.4z",
    "D": "m0-3.7l3.7 3.7l-3.7 3.7l-3.7-3.7z",
    "^": "m0-3.3l3.3 6h-6.6z",
    "v": "m0 3.3l3.3-6h-6.6z",
}
_LEGEND_ROW, _LEGEND_KEY, _LETTER_WIDTH = 12, 28, 4.6
_FAR = 1e5


def picture(sketch: Sketch, *, pdf: bool = False) -> style.Picture:
    width, height = (_POINTS_AN_INCH * inches for inches in sketch.size)
    parts = []
    for position, panel in enumerate(sketch.panels):
        left, top, *size = (_POINTS_AN_INCH * inches for inches in sketch.frame(position))
        inner = "".join(_Frame(panel, *size).elements(sketch.is_alarming))
        parts.append(f'<g transform="translate({left:.1f} {top:.1f})">{inner}</g>')
    look = f'fill="{style.ALARM}" font-weight="bold"' if sketch.is_alarming else 'font-size="8"'
    parts.append(_text(width - 6, 10, sketch.remark, "end", look))
    document = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height:g}" '
        f'font-family="DejaVu Sans,Verdana,sans-serif" font-size="10" fill="{style.INK}">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
    )
    uri = f"data:image/svg+xml;base64,{base64.b64encode(document.encode()).decode()}"
    return style.Picture.of(uri, sketch.size, style.as_pdf(as_figure(sketch)) if pdf else b"")


def _text(x: float, y: float, text: str, anchor: str, look: str = "") -> str:
    """XML cannot hold control characters, even escaped."""
    shown = html.escape("".join(filter(str.isprintable, style.shortened(text))))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {look}>{shown}</text>'


def _path(x: Floats, y: Floats, after_each: str = "") -> str:
    """A line through the points, or with `after_each`, that shape at each of them."""
    pairs = [f"{a:.1f} {b:.1f}" for a, b in zip(x, y, strict=True) if np.isfinite(a + b)]
    if after_each:
        return "".join(f"M{pair}{after_each}" for pair in pairs)
    return f"M{' '.join(pairs)}" if pairs else ""


def _shape(mark: Line | Points | Bars, x: Floats, y: Floats) -> str:
    """The look that a mark shares with its key in the legend."""
    if isinstance(mark, Line):
        dashes = ' stroke-dasharray="5.5 2.5"' if mark.is_dashed else ""
        look = f'fill="none" stroke="{mark.colour}" stroke-width="1.5"{dashes}'
        return f'<path d="{_path(x, y)}" {look}/>'
    path = _path(x, y, _SHAPES[mark.marker if isinstance(mark, Points) else "s"])
    if isinstance(mark, Points) and mark.is_hollow:
        return f'<path d="{path}" fill="none" stroke="{mark.colour}" opacity="0.6"/>'
    return f'<path d="{path}" fill="{mark.colour}" stroke="white" stroke-width="0.5"/>'


class _Frame:
    def __init__(self, panel: Panel, width: float, height: float) -> None:
        self.panel, self.width, self.height = panel, width, height

    @staticmethod
    def _share(values: Floats | float, scale: Scale) -> Floats:
        share = (np.asarray(values, float) - scale.lowest) / (scale.highest - scale.lowest)
        return np.asarray(np.clip(share, -_FAR, _FAR))

    def x(self, values: Floats | float) -> Floats:
        return self.width * self._share(values, self.panel.x)

    def y(self, values: Floats | float) -> Floats:
        return self.height * (1 - self._share(values, self.panel.y))

    def elements(self, is_alarming: bool) -> Iterator[str]:
        panel, width, height = self.panel, self.width, self.height
        size = f'width="{width:.1f}" height="{height:.1f}"'
        if is_alarming:
            yield f'<rect {size} fill="{ALARM_BACKGROUND}"/>'
        yield f"<svg {size}>{''.join(map(self._mark, panel.marks))}</svg>"  # It clips them.
        across, down = self.x(panel.x.ticks), self.y(panel.y.ticks)
        ticks = _path(across, 0 * across + height, "v3") + _path(0 * down, down, "h-3")
        yield f'<path d="M0 0V{height:.1f}H{width:.1f}{ticks}" fill="none" stroke="{style.FAINT}"/>'
        for x, label in zip(across, panel.x.tick_labels, strict=True):
            yield _text(x, height + 14, label, "middle", 'font-size="9"')
        for y, label in zip(down, panel.y.tick_labels, strict=True):
            yield _text(-6, y + 3, label, "end", 'font-size="9"')
        yield _text(0, -6, panel.title, "start")
        yield _text(width / 2, height + 28, panel.x.label, "middle")
        yield _text(-height / 2, -30, panel.y.label, "middle", 'transform="rotate(-90)"')
        if panel.legend and panel.named:
            yield from self._legend(panel.legend)

    def _mark(self, mark: Mark) -> str:
        x = self.x(mark.x)
        match mark:
            case Ranges(_, lower, upper, colour):
                ends = np.column_stack([self.y(lower), self.y(upper)])
                lines = (_path(np.full(2, at), y) for at, y in zip(x, ends, strict=True))
                return f'<path d="{"".join(lines)}" stroke="{colour}"/>'
            case Band(_, lower, upper, colour):
                outline = _path(np.append(x, x[::-1]), self.y(np.append(lower, upper[::-1])))
                return f'<path d="{outline}" fill="{colour}" opacity="0.2"/>'
            case Bars(centre, y, colour, _, width):
                left = self.x(centre - width / 2)
                side = 2 * (x[0] - left[0])
                bars = _path(left, self.y(y), f"h{side:.1f}V{self.y(0):.1f}h{-side:.1f}z")
                return f'<path d="{bars}" fill="{colour}"/>'
            case Note(_, y, text):
                return _text(float(x), float(self.y(y)), text, "middle")
        return _shape(mark, x, self.y(mark.y))

    def _legend(self, corner: str) -> Iterator[str]:
        named, columns = self.panel.named, self.panel.legend_columns
        rows = -(-len(named) // columns)
        each = _LEGEND_KEY + 4 + _LETTER_WIDTH * max(len(style.shortened(m.label)) for m in named)
        width, height = columns * each, rows * _LEGEND_ROW + 4
        vertical, side = corner.split()
        left = 4 if side == "left" else self.width - width - 4
        top = 4 + (self.height - height - 8) * {"upper": 0, "center": 0.5, "lower": 1}[vertical]
        box = f'x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height}" rx="2"'
        yield f'<rect {box} fill="white" stroke="{style.FAINT}" opacity="0.6"/>'
        for index, mark in enumerate(named):
            x, y = left + each * (index // rows), top + 8 + _LEGEND_ROW * (index % rows)
            key = np.array([4.0, 24.0] if isinstance(mark, Line) else [14.0])
            yield _shape(mark, x + key, y + 0 * key)
            yield _text(x + _LEGEND_KEY, y + 3, mark.label, "start", 'font-size="8"')
