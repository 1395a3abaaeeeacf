"""Numbers as people read them."""

import math
from numbers import Integral, Real

import numpy as np
import pandas as pd

MISSING = "–"


def decimals_for(size: float) -> int:
    """Three significant digits, with at most three decimals."""
    return 2 if size == 0 else min(3, max(0, 2 - math.floor(math.log10(abs(size)))))


def number(value: float, decimals: int | None = None) -> str:
    if math.isnan(value):
        return MISSING
    if abs(value) >= 1e7:
        return f"{value:.2g}".replace("inf", "∞").replace("-", "−")
    places = decimals_for(value) if decimals is None else decimals
    return f"{value:z,.{places}f}".replace("-", "−")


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
