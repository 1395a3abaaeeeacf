"""The one look of all figures. It leaves pyplot and matplotlib's global settings alone."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

# They stay apart for people with the common kinds of colour blindness.
COLOURS = ("#1f6fb2", "#e08a00", "#009473", "#b8579b", "#55aee0", "#6b5b3e", "#7a5fd0", "#8a9a1b")
MARKED = "#7d8893"
INK, FAINT, ALARM = "#28323c", "#aab3bc", "#c22f2f"
WIDTH = 9.0
"""Of a report's column, in inches."""

_LONGEST_LABEL = 48
_LETTERS_AN_INCH = 10.5
_PIXELS_AN_INCH = 96  # As CSS counts them.


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def shortened(text: object) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= _LONGEST_LABEL else f"{line[: _LONGEST_LABEL - 1]}…"


def plain(text: object) -> str:
    """Users' text for a label: never read as mathematics, hidden from a legend, or endless."""
    line = shortened(text)
    return ("\u200b" if line.startswith("_") else "") + line.replace("$", r"\$")


def style_axes(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(FAINT)
    axes.tick_params(color=FAINT, labelcolor=INK, labelsize=9, length=3)
    for label in axes.xaxis.label, axes.yaxis.label:
        label.set(color=INK, fontsize=10)
    return axes


def new_figure(
    panels: int = 1, *, columns: int = 3, width: float = WIDTH, height: float = 3.0
) -> tuple[Figure, list[Axes]]:
    """A figure with styled panels, in rows of `columns` that are each `height` inches high."""
    columns = min(columns, panels)
    rows = -(-panels // columns)
    figure = Figure((width, height * rows), layout="constrained", facecolor="white")
    return figure, [style_axes(figure.add_subplot(rows, columns, i + 1)) for i in range(panels)]


def set_title(axes: Axes, text: object) -> None:
    """In as many lines as the panel's width needs, up to three."""
    inches = axes.figure.bbox_inches.width / axes.get_gridspec().ncols  # type: ignore[union-attr]
    width = min(_LONGEST_LABEL, int(_LETTERS_AN_INCH * inches))
    lines = textwrap.wrap(str(text), width, max_lines=3, placeholder="…")
    axes.set_title("\n".join(map(plain, lines)), loc="left", fontsize=10, color=INK, y=1)


def share_limits(panels: list[Axes]) -> None:
    for axis in "xlim", "ylim":
        ends = [end for panel in panels for end in getattr(panel, f"get_{axis}")()]
        for panel in panels:
            panel.set(**{axis: (min(ends), max(ends))})


def mark_unless(converged: bool, figure: Figure) -> Figure:
    if not converged:
        figure.suptitle("NOT CONVERGED", color=ALARM, weight="bold")
    return figure


def add_legend(axes: Axes) -> None:
    axes.legend(frameon=False, fontsize=8, labelcolor=INK)


class Picture(NamedTuple):
    """A drawn figure, which is small enough to send between processes and to keep."""

    uri: str
    width: int
    height: int
    pdf: bytes = b""

    @classmethod
    def of(cls, uri: str, inches: Iterable[float], pdf: bytes) -> Picture:
        width, height = (round(_PIXELS_AN_INCH * each) for each in inches)
        return cls(uri, width, height, pdf)


def picture(figure: Figure, dpi: int = 144, *, pdf: bool = False) -> Picture:
    """A figure as a PNG with a palette, which is about a third of the usual size."""
    canvas, own_dpi = FigureCanvasAgg(figure), figure.dpi
    figure.set_dpi(dpi)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's own text has them.
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
    figure.set_dpi(own_dpi)
    image = Image.frombuffer("RGBA", size, pixels).convert("RGB")
    image, file = image.quantize(128, Image.Quantize.FASTOCTREE), io.BytesIO()
    # Averaging dims the white background, which would show against the page.
    image.putpalette([255 if level > 252 else level for level in image.getpalette() or ()])
    image.save(file, "png")
    uri = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture.of(uri, figure.get_size_inches(), as_pdf(figure) if pdf else b"")


def as_pdf(figure: Figure) -> bytes:
    """With TrueType text, which journals ask for, and no date, so that a rerun gives the same."""
    file = io.BytesIO()
    figure.set_layout_engine("none")  # It has been laid out already.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()
