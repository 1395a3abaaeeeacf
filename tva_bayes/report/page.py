"""Building blocks for self-contained HTML reports. All text is escaped, and there is no script."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from tva_bayes.common.files import write_bytes, write_text
from tva_bayes.report.formats import cell
from tva_bayes.report.latex import latex_table
from tva_bayes.report.style import Picture, picture


@functools.cache
def _template() -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("tva_bayes.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")


class Page:
    """Each method adds a block at the end, or inside the `details` that is open."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self._blocks: list[dict[str, Any]] = []
        self._documents: dict[str, bytes] = {}

    def _add(self, kind: str, **parts: Any) -> None:
        self._blocks.append({"kind": kind, **parts})

    def section(self, title: str) -> None:
        """A heading, which is also listed at the top of the page."""
        self._add("section", title=title, anchor=f"section-{len(self._blocks)}")

    def heading(self, title: str) -> None:
        self._add("heading", title=title)

    def text(self, *sentences: str) -> None:
        """One paragraph."""
        self._add("text", text=" ".join(filter(None, sentences)))

    def bullets(self, sentences: Iterable[str]) -> None:
        if lines := list(sentences):
            self._add("bullets", lines=lines)

    def warning(self, title: str, sentences: Iterable[str] = ()) -> None:
        """A red box, for results that must not be trusted."""
        self._add("box", tone="bad", title=title, lines=list(sentences))

    def caution(self, title: str, sentences: Iterable[str] = ()) -> None:
        """An amber box, for what deserves a look."""
        self._add("box", tone="doubt", title=title, lines=list(sentences))

    def success(self, title: str, sentences: Iterable[str] = ()) -> None:
        self._add("box", tone="good", title=title, lines=list(sentences))

    def table(
        self,
        frame: pd.DataFrame,
        caption: str = "",
        *,
        flagged: Iterable[bool] | None = None,
        links: Iterable[str] | None = None,
    ) -> None:
        """`flagged` rows are red. `links` lead from each row to the `details` with that anchor."""
        flags = [False] * len(frame) if flagged is None else flagged
        anchors = [""] * len(frame) if links is None else links
        cells = ([cell(value) for value in row] for row in frame.itertuples(index=False))
        rows = list(zip(cells, flags, anchors, strict=True))
        numeric = [pd.api.types.is_any_real_numeric_dtype(dtype) for dtype in frame.dtypes]
        self._add("table", caption=caption, names=list(frame.columns), numeric=numeric, rows=rows)

    def table_for_paper(self, frame: pd.DataFrame, caption: str) -> None:
        """A table that a word processor takes as it is, and the same in LaTeX."""
        self.table(frame, caption)
        with self.details("The same table in LaTeX"):
            self._add("code", text=latex_table(frame.map(cell), caption))

    def figure(self, figure: Figure | Picture, caption: str = "", *, name: str = "") -> None:
        """With a `name` that suits a file, it is also saved as a PDF."""
        drawn = picture(figure, pdf=bool(name)) if isinstance(figure, Figure) else figure
        if name and drawn.pdf:
            names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
            self._documents[next(n for n in names if n not in self._documents)] = drawn.pdf
        self._add("figure", picture=drawn, caption=caption)

    @contextlib.contextmanager
    def details(
        self, title: str, *, aside: str = "", flag: str = "", anchor: str = "", opened: bool = False
    ) -> Iterator[None]:
        """A part that is folded away, and costs a browser nothing. `flag` is a red label."""
        outer, self._blocks = self._blocks, []
        yield
        inner, self._blocks = self._blocks, outer
        labels = {"title": title, "aside": aside, "flag": flag}
        self._add("details", **labels, anchor=anchor, opened=opened, blocks=inner)

    def html(self) -> str:
        return _template().render(
            title=self.title,
            subtitle=self.subtitle,
            blocks=self._blocks,
            version=version("tva-bayes"),
        )

    def write(self, path: str | PathLike[str]) -> None:
        """Write the page, and its figures as in figures/report-effects.pdf beside it."""
        path = Path(path)
        for name, document in self._documents.items():
            write_bytes(document, path.parent / "figures" / f"{path.stem}-{name}.pdf")
        write_text(self.html(), path)
