"""Columns that seem to say how trials were masked, or which items were targets, but were not named.

To ignore one would change the results, and to guess its meaning could. So reading stops.
"""

import re

import numpy as np
import pandas as pd

from tva_bayes.data.names import RESERVED
from tva_bayes.data.values import MISSING, Places, flag_word, labels, numbers

_WITHOUT_MASK = r"un-?masked|no[ _-]?mask|non[ _-]?masked|without[ _-]?mask|umaskeret|unmaskiert"
# E-Prime and PsychoPy log these for every object, the mask among them.
_BOOKKEEPING = r"error|delay|_acc|_rt|resp|onset|offset|isi|soa|gap|index|nr$|num|_id$"
_PLAIN_MASK = r"(is|has|use|show|with)?_?mask(e|ed|ing|iert)?_?(on|present|type|cond(ition)?)?"
_TARGET_FLAG = re.compile(
    r"is_?(target|distract[eo]r)|target_?(flag|status)|(item|stim(ulus)?|letter)_?(role|status)",
    re.IGNORECASE,
)
_OFF = (*MISSING, "false", "off", "absent", "blank")


def _covariates(rows: pd.DataFrame, named: set[str]) -> list[str]:
    own = [name for name in rows.columns if name not in RESERVED and not name.startswith("@")]
    return [name for name in own if name.casefold() not in named]


def _is_off(cells: pd.Series) -> pd.Series:
    words = cells.str.lower()
    is_word = words.isin(_OFF) | words.str.contains("blank|empty")
    return pd.Series(is_word | (numbers(cells) == 0) | (cells.map(flag_word) == "false"))


def _unmasked_value(name: str, values: pd.Series) -> str | None:
    """Which of a column's distinct values seems to mean that no mask followed."""
    if len(said := values[values.str.lower().str.contains(_WITHOUT_MASK)]):
        return str(said.iloc[0])
    if "mask" not in name.lower() or re.search(_BOOKKEEPING, name.lower()):
        return None
    is_off = _is_off(values)
    if re.search(_WITHOUT_MASK, name.lower()):
        return next(iter(values[~is_off]), None)
    patterns = numbers(values[~is_off])
    if (values == "").all() or (len(patterns) > 2 and (patterns < 10).any()):
        return None  # The column is unused, or numbers the masks from 0.
    if is_off.any():
        return str(values[is_off].iloc[0])
    is_coded = len(values) == 2 and re.fullmatch(_PLAIN_MASK, name.lower())
    return "VALUE" if is_coded else None


def refuse_overlooked_masking(rows: pd.DataFrame, named: set[str]) -> None:
    """`named` has the columns that were given another role, in lower case."""
    for _, own in rows[rows["@masking_unknown"] != ""].groupby("@header"):
        for name in ("condition", *_covariates(own, named)):
            cells = labels(own[name])
            value = _unmasked_value(name, pd.Series(cells.unique(), dtype="str"))
            if value is not None:
                shown = value or "''"
                Places.of(own).refuse(
                    np.arange(len(own)) == (cells == value).argmax(),
                    f"the column {name} seems to say which trials had no mask. If so, give "
                    f'--unmasked "{name} == {shown}". If all had one, give --column masked=none.',
                )


def refuse_overlooked_distractors(rows: pd.DataFrame, named: set[str]) -> None:
    for _, own in rows[rows["@distractors_unknown"] != ""].groupby("@header"):
        for name in _covariates(own, named):
            values = pd.Series(labels(own[name]).unique(), dtype="str")
            is_off = _is_off(values) | values.str.fullmatch(r"[][0_, -]*")
            if _TARGET_FLAG.match(name) and len(values) > 1:
                advice = (
                    "which items were targets. If so, name such columns, as in --column "
                    "is_target=IsTarget1..IsTarget6"
                )
            elif "distract" in name.lower() and not is_off.all():
                if len(values) == 1 and np.isnan(numbers(values)).all() and len(own) > 1:
                    continue  # A setting, such as their colour.
                role = f"distractors={name}"
                advice = f"that there were distractors. If it holds them, use --column {role}"
            else:
                continue
            Places.of(own).refuse(
                np.arange(len(own)) == 0,
                f"the column {name} seems to say {advice}. If every item was a target, give "
                "--column distractors=none.",
            )
