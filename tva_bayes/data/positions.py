"""Displays and responses that are spread over several columns, as strings of letters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tva_bayes.data.header import expand
from tva_bayes.data.names import find_column
from tva_bayes.data.symbols import MAX_LOCATIONS, invented_letters, joined
from tva_bayes.data.values import MISSING, Flags, Places, Texts, flags, numbers
from tva_bayes.errors import InputError

AS_LISTED = "as-listed"


def _numbered(rows: pd.DataFrame, prefix: str) -> list[str]:
    names = [name for name in rows.columns if name.removeprefix(prefix).isdecimal()]
    return sorted(names, key=lambda name: int(name.removeprefix(prefix)))


def from_indicators(rows: pd.DataFrame) -> pd.DataFrame:
    """Give rows with RStanTVA's indicators made-up letters, so that all rows are scored alike."""
    shown_columns = _numbered(rows, "@S")
    if not shown_columns:
        return rows
    lettered = rows["targets"] != "" if "targets" in rows else pd.Series(False, index=rows.index)
    own = rows[~lettered]
    places = Places.of(own)
    width = len(shown_columns)
    for kind in "SDR":
        names = _numbered(rows, f"@{kind}")
        if names and names != [f"@{kind}{number}" for number in range(1, width + 1)]:
            raise InputError(
                f"The columns {kind}1 to {kind}{width} must all be there, and no more."
            )

    def indicator(kind: str, needed: Flags) -> Flags:
        result = np.zeros((len(own), width), dtype=bool)
        for index, name in enumerate(_numbered(own, f"@{kind}")):
            cells = own[name]
            # Another file may have more positions, or distractors, where this one has none.
            absent = (cells == "").groupby(own["@source"]).transform("all") & (kind != "R")
            blank = cells.str.lower().isin(MISSING) & ~needed[:, index]
            result[:, index] = flags(cells.mask(absent | blank, "0"), name[1:], places)
        return result

    shown = indicator("S", np.ones((len(own), width), dtype=bool))
    distractor = indicator("D", shown)
    reported = indicator("R", shown & ~distractor)
    places.refuse((reported & ~shown).any(axis=1), "a position is reported (R) but not shown (S).")
    places.refuse((distractor & ~shown).any(axis=1), "a distractor (D) is not shown (S).")
    letters = invented_letters(shown)
    strings = {
        "targets": joined(np.where(shown & ~distractor, letters, "0")),
        "distractors": joined(np.where(distractor, letters, "0")),
        "response": joined(np.where(reported, letters, "")),
        "letters_known": np.full(len(own), "false"),
    }
    for name, values in strings.items():
        column = pd.Series(values, index=own.index, dtype="str")
        rows[name] = column.reindex(rows.index).fillna(rows.get(name, ""))
    return rows


def from_letter_columns(
    rows: pd.DataFrame, positions: str | Sequence[str] | None, notes: list[str]
) -> pd.DataFrame:
    """Join columns of one letter each, placing them as the user says."""
    places = Places.of(rows)
    if _numbered(rows, "@response"):
        rows["response"] = joined(_letters(rows, "response", places))
    if not _numbered(rows, "@targets"):
        if positions is not None or _numbered(rows, "@distractors"):
            raise InputError(
                "--positions and several distractor columns need the targets in several columns "
                "too, as in --column targets=L1..L6."
            )
        return rows
    if positions is None:
        raise InputError(
            "Letter columns may be in drawing order, so their positions must be stated. Use "
            f"--positions {AS_LISTED} if the first is position 1, and so on; or name the columns "
            "that hold the positions, as in --positions posLet1..posLet6."
        )
    displays = {
        role: _letters(rows, role, places)
        for role in ("targets", "distractors")
        if _numbered(rows, f"@{role}")
    }
    if positions != AS_LISTED:
        if "distractors" not in displays and (rows["distractors"] != "").any():
            raise InputError("With --positions, the distractors need one column a letter too.")
        displays = _placed(displays, rows, expand(positions), notes)
    for role, letters in displays.items():
        rows[role] = joined(np.where(letters == "", "0", letters))
    return rows


def _letters(rows: pd.DataFrame, role: str, places: Places) -> Texts:
    cells = rows[_numbered(rows, f"@{role}")]
    cells = cells.apply(lambda column: column.mask(column.str.lower().isin([*MISSING, "0"]), ""))
    too_long = cells.apply(lambda column: column.str.len() > 1).to_numpy()
    places.refuse(
        too_long.any(axis=1),
        lambda row: (
            f"{cells.iloc[row][too_long[row]].iloc[0]!r} is in a column of the {role} that should "
            "hold one letter."
        ),
    )
    return np.asarray(cells.to_numpy(dtype="U1"))


def _placed(
    displays: dict[str, Texts], rows: pd.DataFrame, names: list[str], notes: list[str]
) -> dict[str, Texts]:
    places = Places.of(rows)
    letters = np.hstack(list(displays.values()))
    if all(part.shape[1] == len(names) for part in displays.values()):
        names = names * len(displays)
    if len(names) != letters.shape[1]:
        raise InputError(
            f"--positions names {len(names)} columns for {letters.shape[1]} columns of letters."
        )
    spot = np.column_stack([numbers(rows[find_column(name, rows.columns)]) for name in names])
    shown = letters != ""
    places.refuse(
        np.asarray((shown & ~np.isin(spot, np.arange(MAX_LOCATIONS + 1))).any(axis=1)),
        f"the position of each letter must be a whole number, at most {MAX_LOCATIONS}.",
    )
    if (spot[shown] == 0).any():
        notes.append("The positions count from 0, so position 0 is location 1 here.")
    else:
        spot = spot - 1
    ordered = np.sort(np.where(shown, spot, np.nan), axis=1)
    places.refuse((np.diff(ordered, axis=1) == 0).any(axis=1), "two letters share one position.")
    placed, start = {}, 0
    for role, part in displays.items():
        trial, column = np.nonzero(part != "")
        placed[role] = np.full((len(rows), int(spot[shown].max(initial=0)) + 1), "")
        placed[role][trial, spot[trial, start + column].astype(int)] = part[trial, column]
        start += part.shape[1]
    return placed
