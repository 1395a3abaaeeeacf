"""Tables of people's parameters, as users type them and as libTVA exports them."""

import re
from collections.abc import Iterable

import pandas as pd

from tva_bayes.analysis.prediction.given import is_parameter
from tva_bayes.common.errors import InputError
from tva_bayes.data.files.subjects import LIKE_SUBJECT
from tva_bayes.data.files.tables import TextTable, as_numbers, without_totals
from tva_bayes.data.values import numbers, without_missing
from tva_bayes.families.catalogue import DESCRIPTIONS

_AS_TEXT = ("subject", "condition")
_FROM_LIBTVA = {"Plapse": "m0", "mu": "persistence"}
_LIBTVA_REST = re.compile(
    r".*_err|LogLik|LogLaplace|SPD|normg|(Trials|ExpDur|Targets|Distractors|ErrorRate"
    r"|(Pred)?Mean(Errors|Intrusions|Reported|Score))(C\d+)?"
)


def standard_name(title: str) -> str:
    """A parameter's own name, whatever its case. Other titles stay as they are."""
    if " ~ " in title:
        return title
    plain = re.sub(r"\s+|[ _]rate$|\(.*\)$", "", title)  # As in Sigma 0, lapse rate and C (Hz).
    stem, ending = re.fullmatch(r"(.*?)(\d+|_.*)?", plain).groups("")  # type: ignore[union-attr]
    if title == "Plapse":
        return "m0"
    for name in (*DESCRIPTIONS, "mu0"):
        if name.lower() == plain.lower():
            return name
        if name.lower() == stem.lower() and is_parameter(name + ending):
            return name + ending
    return title.lower() if title.lower() in (*_AS_TEXT, "masked") else title


def is_parameter_title(title: str) -> bool:
    return is_parameter(standard_name(title))


def with_standard_names(table: pd.DataFrame) -> pd.DataFrame:
    """Also for libTVA's export, whose columns of errors and scores are left out."""
    table = table.rename(columns=str)
    if any(
        t.endswith("_err") and t.removesuffix("_err") in ("C", "t0", "w1") for t in table.columns
    ):
        table = _from_libtva(table)
    table = table.rename(columns=lambda title: _unless_taken(title, table.columns))
    if "m0" in table and "m1" not in table:
        table = table.rename(columns={"m0": "lapse"})
    if "subject" not in table:
        for title in [title for title in table.columns if LIKE_SUBJECT.fullmatch(title)][:1]:
            table = table.rename(columns={title: "subject"})
    for title in table.columns[table.columns.duplicated()]:
        raise InputError(f"Two columns of the parameters are named {title!r}.")
    return table


def _unless_taken(title: str, titles: Iterable[str]) -> str:
    """Beside the parameter C, a column c is a covariate."""
    return title if standard_name(title) in titles else standard_name(title)


def _from_libtva(table: pd.DataFrame) -> pd.DataFrame:
    if "SPD" in table:
        table = table.assign(converged=table["SPD"] == 0)
    table = table.drop(columns=[title for title in table.columns if _LIBTVA_REST.fullmatch(title)])
    table = table.rename(columns=_FROM_LIBTVA)
    table = table.rename(columns=lambda title: re.sub(r"^A(\d*)$", r"effectiveness\1", title))
    # It writes 0 for what a model lacks.
    absent = [name for name in ("m0", "sigma0") if name in table and not table[name].any()]
    return table.drop(columns=absent)


def parameters_from_table(table: TextTable) -> pd.DataFrame:
    """Columns of numbers become numbers, but subject 007 stays text."""
    columns, first = {}, table.cells.columns[0]
    table = without_totals(table, first)
    for title, cells in table.cells.items():
        cells, name = without_missing(cells), standard_name(str(title))
        is_text = name in _AS_TEXT or LIKE_SUBJECT.fullmatch(name)
        is_numeric = not is_text and not pd.isna(numbers(cells[cells != ""])).any()
        is_numeric |= is_parameter(name) and (name == title or name not in table.cells)
        columns[title] = as_numbers(table, str(title)) if is_numeric else cells
    return with_standard_names(pd.DataFrame(columns).reset_index(drop=True))
