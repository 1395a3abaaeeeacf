"""What a design cannot tell, however many trials it has.

A report depends on the parameters only through each rate times the effective exposure, the
threshold's spread relative to it, and the chance of room for each item shown. A quantity that can
change while all of those stay the same is not identified.
"""

from typing import NamedTuple

import numpy as np

from tva_bayes.data import exposure_levels
from tva_bayes.model import equations
from tva_bayes.model.capacities import cutpoints_of
from tva_bayes.model.coordinates import Coordinates
from tva_bayes.model.design import Design
from tva_bayes.model.guessing import possible_guesses
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.results import result_columns
from tva_bayes.race.rows import Floats, distinct_rows

_STEP = 1e-5
_MOST_ROWS = 3000


class Identification(NamedTuple):
    rank: int
    """The number of parameters that the trials can inform."""
    unidentified: list[str]
    """Columns of the estimates, and effects, that they cannot."""


def identify(design: Design) -> Identification:
    coordinates, tables = Coordinates(design), design.own_tables
    level = exposure_levels(tables.exposure)
    trial, _ = distinct_rows(np.column_stack([tables.index, level]))
    rng = np.random.default_rng(0)  # Any point serves that has no special symmetry.
    trial = rng.permutation(trial)[:_MOST_ROWS]
    x = coordinates.point(coordinates.typical()) + rng.uniform(0.01, 0.05, coordinates.size)
    raw = coordinates.raw(
        x + _STEP * np.vstack([np.eye(len(x)), -np.eye(len(x))]), tables.data, NUMPY
    )
    if design.group:
        raw |= _average_subjects(design, raw)

    values = equations.parameter_values(design, raw, tables.data, NUMPY)
    race = equations.race(design, values, tables.data, NUMPY)
    rate_row, m_row, threshold_row = tables.index[trial].T
    lead = (level[trial] - race.mu0[..., threshold_row])[..., None]
    items = (tables.target | tables.distractor)[trial].sum(axis=1, keepdims=True)
    features = [
        race.rates[..., rate_row, :] * lead / np.maximum(level[trial, None], 20) / 10,
        race.spread[..., threshold_row, None] / lead * np.minimum(abs(lead.mean(axis=0)), 20) / 20,
        race.m[..., m_row, :].cumsum(axis=-1) * (np.arange(design.max_k + 1) < items),
    ]
    if "guess" in values:
        features.append(values["guess"] * possible_guesses(design))
    slopes = np.hstack([_slopes(feature, len(x)) for feature in features])
    directions, strength, _ = np.linalg.svd(np.linalg.qr(slopes.T, mode="r").T)
    rank = int((strength > 1e-7 * strength.max(initial=0)).sum())

    unidentified = ["K", "m1", "K_attentive"][: 2 + design.has("lapse")] * (design.max_k == 1)
    for name, value in result_columns(design, raw).items():
        if name.startswith("guess") and " ~ " not in name:
            continue  # One that cannot apply does no harm, and other displays may need it.
        slope = _slopes(value[..., None], len(x))
        if np.linalg.norm(directions[:, rank:].T @ slope) > 1e-4 * np.linalg.norm(slope) + 1e-9:
            unidentified.append(name)
    return Identification(rank, unidentified)


def _slopes(feature: Floats, size: int) -> Floats:
    ahead, behind = np.broadcast_to(feature, (2 * size, *feature.shape[-2:])).reshape(2, size, -1)
    return np.asarray((ahead - behind) / (2 * _STEP))


def _average_subjects(design: Design, raw: Arrays) -> Arrays:
    width = max(columns.stop for columns in design.deviation_columns.values())
    average = {"deviation": np.zeros((len(design.subjects), width))}
    if "m" in raw:
        average["cutpoints"] = cutpoints_of(raw["m"])
    return average
