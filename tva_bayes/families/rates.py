"""The parameters behind the items' rates, and which positions of the display share a value."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.families.parameter import Description, Parameter
from tva_bayes.families.priors import lognormal, normal

SPEED = Parameter(
    "C",
    lognormal(50, 1),
    meaning="the speed of visual processing, in items a second",
    unit="Hz",
    typical=50,
    population=(55, 20),
    most_plausible=3000,
    magnitude=50,
    is_main=True,
    is_marked=True,
    needs_rising_scores=True,
    label_kind="any",
)
EFFECTIVENESS = Description(
    "effectiveness",
    meaning="sensory effectiveness, C × (exposure − t0)",
    kind="positive",
    most_plausible=300,
    is_main=True,
    is_marked=True,
    needs_rising_scores=True,
    label_kind="any",
)
SELECTIVITY = Parameter(
    "alpha",
    lognormal(0.6, 1),
    meaning="a distractor's weight over a target's: 0 is perfect selection, 1 is none",
    typical=0.6,
    population=(0.6, 0.25),
    most_plausible=100,
    attainable=True,
    is_main=True,
    is_marked=True,
    label_kind="any",
)
PERSISTENCE = Parameter(
    "persistence",
    lognormal(100, 0.8),
    meaning="the extra exposure that a display gains by having no mask",
    unit="ms",
    typical=100,
    population=(100, 30),
    most_plausible=10_000,
    magnitude=100,
    attainable=True,
    is_main=True,
)
# What is estimated are contrasts of the log weights, and what is reported are shares.
WEIGHTS = Parameter(
    "w",
    normal(0, 1),
    meaning="the share of attentional weight",
    kind="share",
    typical=0,
    variable="w_contrast",
    label_kind="any",
)
LATERALITY = Description(
    "laterality",
    meaning="the left side's share of attention: 0.5 is balanced",
    kind="share",
    is_main=True,
    is_marked=True,
)


class Sharing(NamedTuple):
    """Groups of positions. With no labels, all positions are one group."""

    labels: tuple[str, ...] = ()
    members: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, how: str, used: Iterable[int], regions: Mapping[str, Sequence[int]]) -> Sharing:
        """The groups that hold any of the `used` positions."""
        used = [int(position) for position in used]
        if how == "location":
            return cls(tuple(map(str, used)), tuple((position,) for position in used))
        if how != "region":
            return cls()
        for position in used:
            homes = [name for name, members in regions.items() if position in members]
            if len(homes) != 1:
                found = f"in {' and '.join(homes)}" if homes else "in no region"
                raise InputError(f"Position {position} is {found}, but must be in exactly one.")
        names = tuple(name for name, members in regions.items() if set(members) & set(used))
        return cls(names, tuple(tuple(regions[name]) for name in names))

    def groups_of(self, used: NDArray[np.bool_], what: str) -> Integers:
        """The group of each location. `used` says which locations need one."""
        index = np.zeros(len(used), np.int64)
        group_of = {position: i for i, group in enumerate(self.members) for position in group}
        for column in np.flatnonzero(used).tolist():
            if column + 1 not in group_of:
                raise InputError(f"The fit has no {what} for position {column + 1}.")
            index[column] = group_of[column + 1]
        return index

    def contrasts(self) -> Floats:
        """An orthonormal basis, (groups − 1, groups), of log-weights that sum to 0."""
        return np.asarray(helmert(len(self.labels)))

    def share_of(self, positions: Sequence[int]) -> Floats:
        """Weights that average the groups' values over some positions."""
        counts = np.array([len(set(group) & set(positions)) for group in self.members], float)
        return np.asarray(counts / max(1.0, counts.sum()))
