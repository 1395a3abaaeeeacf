"""A table as LaTeX that needs no packages."""

from collections.abc import Iterable

import pandas as pd

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"−": "$-$", "×": r"$\times$", "±": r"$\pm$", "∞": r"$\infty$", "²": "$^2$", "–": "--"}
    # Right after the end of a row, LaTeX would take these as its options.
    | {"[": "{[}", "*": "{*}", "\n": " "}
)


def _escaped(text: object) -> str:
    return str(text).translate(_ESCAPES).replace(" {[}", " [")


def _row(cells: Iterable[object]) -> str:
    return " & ".join(map(_escaped, cells)) + r" \\"


def latex_table(frame: pd.DataFrame, caption: str) -> str:
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_escaped(caption)}}}",
        rf"\begin{{tabular}}{{l{'c' * (frame.shape[1] - 1)}}}",
        r"\hline",
        _row(frame.columns),
        r"\hline",
        *map(_row, frame.itertuples(index=False)),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)
