"""Columns that seem to say how trials were masked, or which items were targets, but were not named.

To ignore one would change the results, and to guess its meaning could. So reading stops. Programs
log much else about masks and distractors, so every word of a column's name must fit.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tva_bayes.common.advice import option
from tva_bayes.data.names import RESERVED
from tva_bayes.data.symbols import compact
from tva_bayes.data.values import MISSING, Places, flag_word, labels, numbers

_MASK = r"mask(?:s|e|ed|ing|iert|ierung)?"
_WITHOUT_MASK = rf"(?:un|no|non|not|without|ohne|uden)[ _-]?{_MASK}|umaskeret"
_ABOUT_MASKING = (
    "is|has|use|show|shown|with|no|un|post|backward|pattern|on|present|visible|type|flag|trial"
    "|cond|condition|dur|duration|time|ms|s|sec|frames|image|img|file|stim|opacity"
)
_DISTRACTOR = r"distra[ck]t[eo]r(?:s|en)?|foils?|nontargets?"
_ITEM = "is|flag|flags|mask|status|role|l|letters?|items?|stim|stimulus|text|string|display"
_NUMBER = "n|num|nr|number|of"
_OFF = (*MISSING, "false", "off", "absent", "blank", "nein", "ohne", "nej")


def _is_named(name: str, subject: str, others: str) -> bool:
    """Whether a name is made of a `subject` and some `others`, as MaskDuration is."""
    letters = re.sub(r"[\W\d_]", "", name).lower()
    return bool(re.fullmatch(f"(?:{others})*(?:{subject})(?:{others})*", letters[:60]))


def _columns(
    rows: pd.DataFrame, unknown: str, named: set[str]
) -> Iterator[tuple[pd.DataFrame, str]]:
    """Each covariate of each kind of file that lacks a role. `named` ones have another role."""
    for _, own in rows[rows[unknown] != ""].groupby("@header"):
        for name in own.columns:
            is_covariate = name not in RESERVED and not name.startswith("@")
            if name == "condition" or (is_covariate and name.casefold() not in named):
                yield own, name


def _is_off(cells: pd.Series) -> pd.Series:
    words = cells.str.lower()
    is_word = (
        words.isin(_OFF) | words.str.contains("blank|empty") | words.str.fullmatch("[][0_, -]*")
    )
    return pd.Series(is_word | (numbers(cells) == 0) | (cells.map(flag_word) == "false"))


def _unmasked_values(name: str, values: pd.Series) -> list[str] | None:
    """Those that seem to mean no mask: empty if it is unclear which, and None if none does."""
    if len(said := values[values.str.lower().str.contains(_WITHOUT_MASK)]):
        return said.tolist()
    is_plain = _is_named(name, _MASK, "is|has|post|no|un|cond|condition")
    if not _is_named(name, _MASK, _ABOUT_MASKING + ("|started" if len(values) > 1 else "")):
        return None
    is_off = _is_off(values)
    if re.search(_WITHOUT_MASK, name.lower()):
        return values[~is_off].tolist() or None
    counts_masks = len(values) > 3 and set(numbers(values)) == set(range(len(values)))
    if values.str.lower().isin(MISSING).all() or counts_masks:
        return None
    if is_off.any():
        return values[is_off].tolist()
    return [] if is_plain and len(values) == 2 and not values.str.contains(r"\.\D").any() else None


def refuse_overlooked_masking(rows: pd.DataFrame, named: set[str]) -> None:
    for own, name in _columns(rows, "@masking_unknown", named):
        cells = labels(own[name])
        values = pd.Series(cells.unique(), dtype="str")
        if (found := _unmasked_values(name, values)) is not None:
            which = ",".join(value or "''" for value in found or values[:1])
            Places.of(own).refuse(
                np.arange(len(own)) == cells.isin(found).argmax(),
                f"the column {name} seems to say which trials had no mask. If so, name its values, "
                f"as in {option('unmasked', f'{name} == {which}')}. If all had one, give "
                f"{option('columns', {'masked': 'none'})}.",
            )


def _tells_of_fewer_targets(name: str, cells: pd.Series, targets: pd.Series) -> bool:
    """Whether a column flags, counts or places fewer targets than the displays seem to have."""
    if not _is_named(name, "targets?", f"{_ITEM}|{_NUMBER}|pos|positions?|locs?|locations?"):
        return False
    shown = compact(targets).str.count("[^0_-]").to_numpy()
    if re.search("pos|loc", name.lower()):
        return not re.search(r"\d$", name) and bool(
            (cells.str.count(r"\d+") < shown).any() and cells.str.contains(r"\d\D+\d").any()
        )
    if cells.str.fullmatch("[01]{3,}").all():
        return bool((cells.str.count("1") < shown).any())
    if _is_named(name, "targets?", _NUMBER) and not re.search(r"\d", name):
        return bool((numbers(cells) < shown).any())
    return set(cells.map(flag_word)) - {""} == {"true", "false"} and bool((shown > 1).all())


def refuse_overlooked_distractors(rows: pd.DataFrame, named: set[str]) -> None:
    for own, name in _columns(rows, "@distractors_unknown", named):
        if (
            _is_named(name, _DISTRACTOR, f"{_ITEM}|{_NUMBER}")
            and not _is_off(labels(own[name])).all()
        ):
            advice = (
                f"that there were distractors. If it holds them, use "
                f"{option('columns', {'distractors': name})}"
            )
        elif "targets" in own and _tells_of_fewer_targets(name, labels(own[name]), own["targets"]):
            advice = (
                "that only some items were targets. Name the columns that flag those, as in "
                f"{option('columns', {'is_target': 'IsTarget1..IsTarget6'})}"
            )
        else:
            continue
        Places.of(own).refuse(
            np.arange(len(own)) == 0,
            f"the column {name} seems to say {advice}. If every item was a target, give "
            f"{option('columns', {'distractors': 'none'})}.",
        )
