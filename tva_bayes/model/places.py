"""Which positions of the display share a weight, a C or an alpha."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from tva_bayes.errors import InputError
from tva_bayes.race.rows import Floats, Integers


class Sharing(NamedTuple):
    """Groups of positions. With no labels, all positions are one group."""

    labels: tuple[str, ...] = ()
    members: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, how: str, used: Iterable[int], regions: Mapping[str, Sequence[int]]) -> "Sharing":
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
