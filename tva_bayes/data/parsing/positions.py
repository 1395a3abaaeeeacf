"""Displays and responses that are spread over several columns, as strings of letters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags, Floats, Texts
from tva_bayes.common.errors import InputError
from tva_bayes.data.files.header import expand
from tva_bayes.data.names import INDICATOR_ALPHABET, find_column
from tva_bayes.data.symbols import (
    MAX_LOCATIONS,
    by_position,
    compact,
    invented_letters,
    invented_response,
    joined,
)
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import MISSING, Places, flags, natural, numbers, texts

AS_LISTED = "as-listed"
_USUAL_ALPHABET, _MOST_WRONG = 26, 40
_ITEM_WORDS = {"target": "true", "distractor": "false", "distracter": "false", "d": "false"}


def _numbered(rows: pd.DataFrame, prefix: str) -> list[str]:
    names = [name for name in rows.columns if name.removeprefix(prefix).isdecimal()]
    return sorted(names, key=lambda name: int(name.removeprefix(prefix)))


def from_indicators(rows: pd.DataFrame, notes: Notes) -> pd.DataFrame:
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
    empty = np.where((own[shown_columns] != "").to_numpy(), "0", "")  # Beyond the file's own.
    wrong, alphabet = _wrong_letters(own, notes)
    strings = {
        "targets": joined(np.where(shown & ~distractor, letters, empty)),
        "distractors": joined(np.where(distractor, letters, empty)),
        "response": invented_response(letters, reported, wrong),
        "letters_known": np.full(len(own), "false"),
    }
    if (alphabet != "").any():
        strings[INDICATOR_ALPHABET] = alphabet
    for name, values in strings.items():
        column = pd.Series(values, index=own.index, dtype="str")
        rows[name] = column.reindex(rows.index).fillna(rows.get(name, ""))
    return rows


def _wrong_letters(rows: pd.DataFrame, notes: Notes) -> tuple[NDArray[np.int64], Texts]:
    """RStanTVA's E counts reported letters that were not shown, and its I the possible letters."""
    if "@wrong" not in rows:
        return np.zeros(len(rows), np.int64), np.full(len(rows), "")
    is_counted = (rows["@wrong"] != "").groupby(rows["@source"]).transform("any")
    wrong = numbers(rows["@wrong"].where(is_counted, "0"))
    sizes = rows.get("@alphabet", pd.Series("", rows.index))
    if (is_counted & (sizes == "")).any():
        notes.add(
            f"There is no column I, so the wrong letters in E are taken to come from "
            f"{_USUAL_ALPHABET}. The model's alphabet can be set."
        )
    sizes = sizes.replace("", str(_USUAL_ALPHABET))
    places = Places.of(rows)
    places.refuse(~np.isin(wrong, range(_MOST_WRONG + 1)), "E must count the wrong letters.")
    places.refuse(~np.isin(numbers(sizes), range(2, 10_000)), "I must count the possible letters.")
    return wrong.astype(np.int64), texts(sizes.where(is_counted, ""))


def from_letter_columns(
    rows: pd.DataFrame, positions: str | Sequence[str] | None, notes: Notes
) -> pd.DataFrame:
    """Join columns of one letter each, placing them as the user says."""
    places = Places.of(rows)
    if _numbered(rows, "@response"):
        rows["response"] = joined(_letters(rows, "response", places))
    if not _numbered(rows, "@targets"):
        if positions is not None or _numbered(rows, "@distractors"):
            raise InputError(
                "Positions and several distractor columns need the targets in several columns "
                f"too, as in {option('columns', {'targets': 'L1..L6'})}."
            )
        if _numbered(rows, "@is_target"):
            displays = _by_flags(_characters(rows["targets"]), rows)
            length = compact(rows["targets"]).str.len().to_numpy()
            for role, letters in displays.items():
                empty = np.where(np.arange(letters.shape[1]) < length[:, None], "0", "")
                rows[role] = joined(np.where(letters == "", empty, letters))
        return rows
    if positions is None:
        raise InputError(
            "Letter columns may be in drawing order, so their positions must be stated. Use "
            f"{option('positions', AS_LISTED)} if the first is position 1, and so on; or name the "
            f"columns that hold the positions, as in {option('positions', 'posLet1..posLet6')}."
        )
    displays = {
        role: _letters(rows, role, places)
        for role in ("targets", "distractors")
        if _numbered(rows, f"@{role}")
    }
    if _numbered(rows, "@is_target"):
        displays = _by_flags(displays["targets"], rows)
    if positions != AS_LISTED:
        if "distractors" not in displays and (rows["distractors"] != "").any():
            raise InputError("With stated positions, the distractors need one column a letter too.")
        displays = _placed(displays, rows, expand(positions), notes)
    for role, letters in displays.items():
        rows[role] = joined(np.where(letters == "", "0", letters))
    return rows


def _characters(displays: pd.Series) -> Texts:
    displays = compact(displays)
    return by_position(displays, min(max(1, int(displays.str.len().max())), MAX_LOCATIONS + 1))


def _by_flags(letters: Texts, rows: pd.DataFrame) -> dict[str, Texts]:
    """Divide the items into targets and distractors, as the `is_target` columns say."""
    places, names = Places.of(rows), _numbered(rows, "@is_target")
    if _numbered(rows, "@distractors") or (rows["distractors"] != "").any():
        raise InputError("Give either the distractors' own columns or is_target, but not both.")
    cells = [rows[name] for name in names]
    if len(cells) == 1 and letters.shape[1] > 1:  # As in 101100, TDTTDD or [True, False, ...].
        pieces = cells[0].str.findall(r"(?i)true|false|target|distract[eo]r|[^][(),;|'\" ]")
        cells = [pieces.str[i].fillna("").astype("str") for i in range(letters.shape[1])]
        places.refuse(pieces.map(len) > len(cells), "is_target has more values than the display.")
    if len(cells) != letters.shape[1]:
        raise InputError(f"is_target names {len(cells)} columns for {letters.shape[1]} items.")
    is_target = np.column_stack(
        [
            flags(column.str.lower().replace(_ITEM_WORDS).mask(own == "", "0"), "is_target", places)
            for column, own in zip(cells, letters.T, strict=True)
        ]
    )
    return {
        "targets": np.where(is_target, letters, ""),
        "distractors": np.where(is_target, "", letters),
    }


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
    displays: dict[str, Texts], rows: pd.DataFrame, names: list[str], notes: Notes
) -> dict[str, Texts]:
    places = Places.of(rows)
    letters = np.hstack(list(displays.values()))
    if all(part.shape[1] == len(names) for part in displays.values()):
        names = names * len(displays)
    if len(names) != letters.shape[1]:
        raise InputError(
            f"There are {len(names)} columns of positions for {letters.shape[1]} of letters."
        )
    cells = rows[[find_column(name, rows.columns) for name in names]].to_numpy(str)
    shown = letters != ""
    spot = _position_numbers(cells, shown, notes)
    places.refuse(
        np.asarray((shown & ~np.isin(spot, np.arange(MAX_LOCATIONS + 1))).any(axis=1)),
        f"the position of each letter must be a whole number, at most {MAX_LOCATIONS}.",
    )
    if (spot[shown] == 0).any():
        notes.add("The positions count from 0, so position 0 is location 1 here.")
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


def _position_numbers(cells: Texts, shown: Flags, notes: Notes) -> Floats:
    """Positions that all have names, such as east and west, are numbered in alphabetical order."""
    flat = pd.Series(cells.ravel(), dtype="str").str.casefold()
    names = sorted(set(flat[shown.ravel()]) - set(MISSING), key=natural)
    if not names or not np.isnan(numbers(pd.Series(names))).all() or len(names) > MAX_LOCATIONS:
        return numbers(flat).reshape(cells.shape)
    number = {name: index for index, name in enumerate(names, 1)}
    notes.add(f"The locations are {', '.join(f'{i} {name}' for name, i in number.items())}.")
    return np.asarray(flat.map(number), float).reshape(cells.shape)
