"""Where the positions of each file lie on a screen that all files share."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags, Texts
from tva_bayes.common.errors import InputError
from tva_bayes.data.names import POSITIONS_IN_FILE
from tva_bayes.data.symbols import MAX_LOCATIONS, compact
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import Places, count

type Screen = Mapping[int | str, Sequence[int]]
"""For a number of positions, or for files such as "wr_*.dat": the screen's number for each."""


def on_one_screen(
    rows: pd.DataFrame, letters: Texts, screen: Screen, sources: Sequence[str], notes: Notes
) -> NDArray[np.intp]:
    """For each trial and location on the screen, its position in the file, or else -1.

    If files of different sizes are left without a map, `rows` gets a column that says so.
    """
    size = _layout_sizes(rows, letters)
    width = max([letters.shape[1], *(max(_checked(key, to)) for key, to in screen.items())])
    position = np.tile(np.arange(width), (len(rows), 1))
    position[:, letters.shape[1] :] = -1
    is_mapped = np.zeros(len(rows), bool)
    for key, locations in screen.items():
        own = _rows_of(str(key), size, rows, sources)
        Places.of(rows).refuse(own & is_mapped, "two maps of the screen apply to this display.")
        Places.of(rows).refuse(
            own & (size != len(locations)),
            f"the screen map for {key} names {len(locations)} positions, unlike this display.",
        )
        position[own] = -1
        position[np.ix_(own, np.array(locations) - 1)] = np.arange(len(locations)) * own.any()
        is_mapped |= own
        where = f"{count(own.sum(), 'trial')} at locations {', '.join(map(str, locations))}"
        notes.add(f"Placed {where} ({key}).", anonymous=f"Placed {where}.")
    if (size[~is_mapped] < width).any():
        rows[POSITIONS_IN_FILE] = np.where(is_mapped, width, size).astype(str)
    return position


def moved[T: np.generic](by_position: NDArray[T], position: NDArray[np.intp]) -> NDArray[T]:
    """An array by trial and position, at the locations that `on_one_screen` gives."""
    with_empty = np.hstack([by_position, np.zeros_like(by_position[:, :1])])
    return np.take_along_axis(with_empty, position, axis=1)


def _checked(key: int | str, locations: Sequence[int]) -> Sequence[int]:
    is_valid = set(locations) <= set(range(1, MAX_LOCATIONS + 1))
    if not (is_valid and 0 < len(locations) == len(set(locations))):
        raise InputError(
            f"The screen map for {key} needs different locations from 1 to {MAX_LOCATIONS}, as in "
            f"{option('screen', {4: [1, 3, 4, 6]})}."
        )
    return locations


def _layout_sizes(rows: pd.DataFrame, letters: Texts) -> NDArray[np.int64]:
    """A shorter display is a layout of its own if it spells out empty positions."""
    length = compact(rows["targets"]).str.len()
    has_gap = pd.Series((letters != "").sum(axis=1) < length.to_numpy())
    is_layout = has_gap.groupby([rows["@source"], length]).transform("any")
    longest = length.groupby(rows["@source"]).transform("max")
    return np.asarray(length.where(is_layout, longest), np.int64)


def _rows_of(
    key: str, size: NDArray[np.int64], rows: pd.DataFrame, sources: Sequence[str]
) -> Flags:
    if key.isdecimal():
        return np.asarray(size == int(key))
    patterns = key, f"{key}.*"
    fits = [any(PurePath(s).match(p, case_sensitive=False) for p in patterns) for s in sources]
    if not any(fits):
        raise InputError(f"The screen map is for the files {key}, but none has such a name.")
    return np.asarray(np.array(fits)[rows["@source"]])


def mapping_advice(sizes: Sequence[float], locations: int) -> str:
    fewest = int(min(sizes))
    example = [round(x) for x in np.linspace(1, locations, fewest).tolist()]
    return (
        f"Some displays have {fewest} positions and others {locations}, so position {fewest} may "
        f"be two different places. Say where the {fewest} lie among the {locations}, as in "
        f"{option('screen', {fewest: example})}."
    )
