"""What each reported quantity is, in a psychologist's words."""

from collections.abc import Iterable

import pandas as pd

from tva_bayes.families.catalogue import Column

AXES = {
    "exposure": "Exposure (ms)",
    "set_size": "Set size",
    "soa": "SOA (ms): below 0, the probe came first",
}
"""The columns that scores are drawn against."""


def is_effect(quantity: str) -> bool:
    return bool(Column.of(quantity).term)


def label(quantity: str) -> str:
    """Its name, with its unit."""
    unit = "" if is_effect(quantity) else Column.of(quantity).about.unit
    return f"{quantity} ({unit})" if unit else quantity


def meaning(quantity: str) -> str:
    if is_effect(quantity):
        return "an effect in a formula, on the scale given under The model"
    return Column.of(quantity).about.meaning


def quantities(table: pd.DataFrame) -> list[str]:
    """The columns of a table of estimates that come with an interval."""
    names = dict.fromkeys(table.columns.tolist())
    return [name for name in names if f"{name}_lower" in names and f"{name}_upper" in names]


def main_quantities(names: Iterable[str]) -> list[str]:
    """Those that a paper would report."""
    names = list(names)
    # Papers on change detection give the capacity of someone who is attending.
    also = ["K_attentive"] if "bias" in names else []
    return [n for n in names if n in also or (not is_effect(n) and Column.of(n).about.is_main)]


def main_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Of a table with a column `parameter`: those for the main quantities, or else all."""
    main = table["parameter"].isin(main_quantities(table["parameter"].unique()))
    return table[main] if main.any() else table


def clinical_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Those for K, C, t0, alpha and laterality. One test says too little about the rest."""
    return table[[Column.of(name).about.is_marked for name in table["parameter"]]]
