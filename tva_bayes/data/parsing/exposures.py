"""Exposures in milliseconds, whatever unit they were logged in."""

import re

import numpy as np
import pandas as pd

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import Places, numbers

_MS_PER_UNIT = {"ms": 1.0, "s": 1000.0, "us": 0.001}
UNITS = (*_MS_PER_UNIT, "frames")
# No screen shows a display for less, and no experiment shows one for more.
_SHORTEST_PLAUSIBLE_MS, _LONGEST_PLAUSIBLE_MS = 4, 15_000
_MOST_FRAMES = 40
# Nobody averages a masked letter in 9 ms, counting from the display's onset.
_FASTEST_MS_PER_LETTER, _ENOUGH_TRIALS = 9, 10
_UNITS = {"seconds": "s", "microseconds": "us", "frames": "frames"}


def ms_per_unit(unit: str | None, refresh_rate: float | None) -> float:
    if unit is not None and unit not in UNITS:
        raise unknown("unit of exposure", unit, UNITS)
    if (unit == "frames") != (refresh_rate is not None):
        raise InputError(
            f"For exposures in frames, give both {option('exposure_unit', 'frames')} and the "
            f"screen's rate in Hz, with {option('refresh_rate')}."
        )
    if refresh_rate is None:
        return _MS_PER_UNIT[unit or "ms"]
    if not 20 <= refresh_rate <= 2000:
        raise InputError(f"A refresh rate is in Hz, from 20 to 2,000, not {refresh_rate:g}.")
    return 1000 / refresh_rate


def in_ms(
    times: Floats, name: str, unit: str | None, refresh_rate: float | None, told: Notes
) -> Floats:
    if unit in (None, "ms"):
        return times
    factor = ms_per_unit(unit, refresh_rate)
    told.add(f"Multiplied the {name}s by {factor:.4g}, to have them in ms.")
    return np.round(times * factor, 9)  # Off goes what binary fractions add: 0.0167 s is 16.7 ms.


def read_times(cells: pd.Series, name: str, unit: str | None, places: Places) -> Floats:
    """In their own unit."""
    times = numbers(cells.str.removesuffix(unit or "ms").str.rstrip())
    places.refuse(
        np.isnan(times),
        lambda row: (
            f"the {name} {cells.iloc[row][:40]!r} is not a number. Correct it, or leave such "
            f"rows out with {option('where')}."
        ),
    )
    return times


def refuse_other_units(rows: pd.DataFrame, exposure: Floats, score: Floats, title: str) -> None:
    """For when no unit is given. `score` is NaN without a mask, and `title` names the column."""
    places, cells = Places.of(rows), rows["exposure"]
    places.refuse(
        cells.str.fullmatch("[1-5][.,][0-9]{3}"),
        lambda row: (
            f"the exposure {cells.iloc[row]} may have a thousands separator. Remove it, or "
            f"confirm the decimals with {option('exposure_unit', 'ms')}."
        ),
    )
    table = pd.DataFrame({"exposure": exposure, "score": score, "whole": exposure % 1 == 0})
    own = table.groupby([rows["@source"], rows["subject"]])
    shortest, longest = (own["exposure"].transform(how) for how in ("min", "max"))
    is_whole = own["whole"].transform("all") & (shortest > 0)
    alike = table.groupby([rows["@source"], "exposure"])["score"]
    least_score = alike.transform("mean") - 2 * alike.transform("sem")
    too_quick = least_score * _FASTEST_MS_PER_LETTER > exposure
    too_quick &= alike.transform("count") >= _ENOUGH_TRIALS
    too_short = (shortest < _SHORTEST_PLAUSIBLE_MS) & (
        own["exposure"].transform("median") <= _MOST_FRAMES
    )
    signs = {
        "frames": is_whole & (too_short | too_quick),
        "seconds": longest.between(0, _SHORTEST_PLAUSIBLE_MS, inclusive="neither")
        | ((exposure > 0) & (exposure < 1)),
        "microseconds": (shortest > 1000 * _SHORTEST_PLAUSIBLE_MS)
        & (longest > _LONGEST_PLAUSIBLE_MS),
    }
    if re.search("frame|flip", title, re.IGNORECASE) and "ms" not in title.lower():
        signs["frames"] |= is_whole
    for unit, sign in signs.items():
        if sign.any():
            places.refuse(
                sign,
                f"the exposure {cells[sign].iloc[0]} looks like {unit}. If all are, use "
                f"{option('exposure_unit', _UNITS[unit])}; if they really are milliseconds, "
                f"{option('exposure_unit', 'ms')}.",
            )
