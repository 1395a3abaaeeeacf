"""Numbers as people read them."""

import math
from numbers import Integral, Real

import numpy as np
import pandas as pd

from tva_bayes.families.catalogue import Column

MISSING = "–"
_MOST_ZEROS = 6
_ROUNDING_ERROR = 1e-9


def decimals_for(size: float) -> int:
    """Three significant digits in at most three decimals, but two of them for what is smaller."""
    if size == 0:
        return 2
    leading = -math.floor(math.log10(abs(size)))
    return leading + 1 if 2 < leading <= _MOST_ZEROS else min(3, max(0, leading + 2))


def number(value: float, decimals: int | None = None) -> str:
    """A negative value keeps its sign, even if it rounds to 0."""
    if math.isnan(value):
        return MISSING
    if abs(value) >= 1e7:
        return f"{value:.2g}".replace("inf", "∞").replace("-", "−")
    places = decimals_for(value) if decimals is None else decimals
    return f"{0 if abs(value) < _ROUNDING_ERROR else value:,.{places}f}".replace("-", "−")


def with_unit(text: str, quantity: str) -> str:
    return f"{text} {Column.of(quantity).about.unit}".strip()


def intervals(
    table: pd.DataFrame, name: str = "estimate", decimals: int | None = None
) -> list[str]:
    """For each row, from the columns `lower` and `upper`, or such as `z_lower` and `z_upper`."""
    stem = "" if name == "estimate" else f"{name}_"
    values = table[[name, f"{stem}lower", f"{stem}upper"]].to_numpy(float)
    return [interval(value, lower, upper, decimals) for value, lower, upper in values]


def marked_intervals(table: pd.DataFrame, name: str = "estimate") -> list[str]:
    pairs = zip(intervals(table, name), table["mark"], strict=True)
    return [f"{text} ({mark})" if mark else text for text, mark in pairs]


def interval(estimate: float, lower: float, upper: float, decimals: int | None = None) -> str:
    """Such as 3.21 [2.90, 3.55]."""
    if math.isnan(estimate) or math.isnan(lower) or math.isnan(upper):
        return number(estimate, decimals)
    if decimals is None:
        decimals = decimals_for(min(max(abs(estimate), upper - lower), 1e7))
    return "{} [{}, {}]".format(*(number(value, decimals) for value in (estimate, lower, upper)))


def cell(value: object) -> str:
    """Any value of a table, as text."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return number(float(value), 0 if isinstance(value, Integral) else None)
    return MISSING if value is None or value is pd.NA else str(value)
