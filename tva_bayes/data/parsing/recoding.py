"""Replacing some values of a column by others, as in merging the levels pre and Pre."""

from collections.abc import Mapping

import pandas as pd

from tva_bayes.data.files.header import Columns, expand
from tva_bayes.data.names import find_column, match_column
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import count, label, labels

type Recoding = Mapping[str, Mapping[object, object]]


def one_a_column(recode: Recoding) -> dict[str, dict[str, str]]:
    """With spans such as P1..P6 spelt out, and the values as text."""
    found: dict[str, dict[str, str]] = {}
    for names, changes in recode.items():
        for name in expand(names):
            found.setdefault(name, {}).update({label(k): label(v) for k, v in changes.items()})
    return found


def recode_column(
    rows: pd.DataFrame, name: str, changes: dict[str, str], columns: Columns, notes: Notes
) -> None:
    """Change a column of `rows`, under each name that it has."""
    column = find_column(name, rows.columns)
    copies = {column}
    for role, given in columns.items():
        titles = [given] if isinstance(given, str) and role in rows else expand(given)
        for order, title in enumerate(titles, 1):
            pair = {role if role in rows else f"@{role}{order}", match_column(title, rows.columns)}
            if column in pair:
                copies |= {each for each in pair if each is not None and each in rows}
    cells = labels(rows[column])
    for copy in copies:
        rows[copy] = cells.replace(changes)
    changed = count(cells.isin(changes).sum(), "trial")
    pairs = ", ".join(f"{old!r} as {new!r}" for old, new in changes.items())
    notes.add_listing(f"Recoded {column} on {changed}", pairs)
