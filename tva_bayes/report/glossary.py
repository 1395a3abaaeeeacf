"""What each reported quantity is, in a psychologist's words."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd


class _Entry(NamedTuple):
    unit: str
    meaning: str
    is_main: bool = True


_ENTRIES = {
    "K": _Entry("items", "the capacity of visual short-term memory, averaged over trials"),
    "K_attentive": _Entry("items", "the mean capacity on trials without a lapse", False),
    "C": _Entry("Hz", "the speed of visual processing, in items a second"),
    "effectiveness": _Entry("", "sensory effectiveness, C × (exposure − t0)"),
    "t0": _Entry("ms", "the threshold: the longest exposure at which nothing is seen, on average"),
    "sigma0": _Entry("ms", "how much the threshold varies between trials (its SD)"),
    "shift": _Entry("ms", "the lowest that the threshold can be", False),
    "alpha": _Entry("", "a distractor's weight over a target's: 0 is perfect selection, 1 is none"),
    "persistence": _Entry("ms", "the extra exposure that a display gains by having no mask"),
    "lapse": _Entry("", "the share of trials on which nothing can be stored"),
    "laterality": _Entry("", "the left side's share of attention: 0.5 is balanced"),
    "w": _Entry("", "the share of attentional weight", False),
    "m": _Entry("", "the share of trials with each capacity", False),
    "guess": _Entry("", "about how many letters are guessed, given how many were stored", False),
    "pK": _Entry("", "the chance that each slot of memory is available", False),
    "mK": _Entry("items", "the mean of the normal variable behind K", False),
    "sK": _Entry("items", "the SD of the normal variable behind K", False),
    **dict.fromkeys(("aK", "bK", "gK"), _Entry("", "a shape of K's histogram", False)),
}


def _entry(quantity: str) -> _Entry:
    stem = re.sub(r"_.*|\d+$", "", quantity)
    return _ENTRIES.get(quantity) or _ENTRIES.get(stem) or _Entry("", "", False)


def is_effect(quantity: str) -> bool:
    return " ~ " in quantity


def label(quantity: str) -> str:
    """Its name, with its unit."""
    unit = "" if is_effect(quantity) else _entry(quantity).unit
    return f"{quantity} ({unit})" if unit else quantity


def meaning(quantity: str) -> str:
    if is_effect(quantity):
        return "an effect in a formula, on the scale given under The model"
    return _entry(quantity).meaning


def quantities(table: pd.DataFrame) -> list[str]:
    """The columns of a table of estimates that come with an interval."""
    names = list(table.columns)
    return [name for name in names if f"{name}_lower" in names and f"{name}_upper" in names]


def main_quantities(names: Iterable[str]) -> list[str]:
    """Those that a paper would report."""
    return [name for name in names if not is_effect(name) and _entry(name).is_main]
