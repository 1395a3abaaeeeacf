"""What some trials cannot tell, however often they are repeated.

Responses depend on the parameters only through the task's `features`. A quantity that can change
while all of those stay the same is not identified.
"""

from typing import NamedTuple

import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.families.capacities import cutpoints_of
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.results import result_columns, values_in

_STEP = 1e-5


class Identification(NamedTuple):
    rank: int
    """The number of parameters that the trials can inform."""
    unidentified: list[str]
    """Columns of the estimates, and effects, that they cannot."""


def identify(bound: BoundModel) -> Identification:
    coordinates = Coordinates(bound)
    size = coordinates.size
    # Any point serves that has no special symmetry.
    x = coordinates.point(coordinates.typical()) + np.random.default_rng(0).uniform(
        0.01, 0.05, size
    )
    drawn = coordinates.draws(x + _STEP * np.vstack([np.eye(size), -np.eye(size)]))
    if bound.is_group:
        drawn = drawn.with_people(np.zeros((len(bound.subjects), len(bound.varying_of_column))))
        if "m" in drawn.base:
            drawn = drawn.with_base({"cutpoints": cutpoints_of(drawn.base["m"])})

    features = bound.task.features(values_in(bound, drawn, bound.arranged), bound.arranged.shown)
    slopes = np.hstack([_slopes(feature, size) for feature in features])
    directions, strength, _ = np.linalg.svd(np.linalg.qr(slopes.T, mode="r").T)
    rank = int((strength > 1e-7 * strength.max(initial=0)).sum())

    unidentified = []
    for name, value in result_columns(bound, drawn).items():
        slope = _slopes(value[..., None], size)
        if np.linalg.norm(directions[:, rank:].T @ slope) > 1e-4 * np.linalg.norm(slope) + 1e-9:
            unidentified.append(name)
    return Identification(rank, bound.task.judge_unidentified(unidentified))


def _slopes(feature: Floats, size: int) -> Floats:
    ahead, behind = np.broadcast_to(feature, (2 * size, *feature.shape[-2:])).reshape(2, size, -1)
    return np.asarray((ahead - behind) / (2 * _STEP))
