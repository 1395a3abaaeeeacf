"""Trials arranged for the kernels: once for each data set, not once for each gradient."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.compiling import array, entry_point
from tva_bayes.race.displays import MOST_ITEMS
from tva_bayes.race.lanes import WIDTH

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

PER_MS = 1e-3  # Kernels take rates per ms.
_WORST_CANCELLATION = 100_000  # It leaves eleven digits.

EMPTY, HIT, DISTRACTOR, MISSED = range(4)
"""The role of a location in a trial."""


class Rows(NamedTuple):
    """Distinct trials in batches of `WIDTH` that have as many hits and as many distractors.

    The kernels see all parameters as one vector: the table of rates, the table of m, mu0, the
    spreads, the luck and a final 0 for empty places. `source` says where in it each input of a row
    lies.
    """

    counts: Integers  # (batch, 3): hits, distractors, rows in use
    source: NDArray[np.uint32]  # (batch, input, lane)
    exposure: Floats  # (batch, lane)
    slot: Integers  # (trial,): batch·WIDTH + lane
    sizes: Integers
    """The numbers of parameters, capacities, items in a row and values of luck. Last, how many
    times its terms may exceed an alternating sum before the integral takes its place."""

    def tolerating(self, cancellation: int) -> Rows:
        return self._replace(sizes=np.append(self.sizes[:-1], cancellation))


@entry_point(
    *(array(dtype, 2) for dtype in [numba.int8, numba.int64]),
    array(numba.float64, 1),
    array(numba.int64, 1),
)
def batch_rows(
    roles: NDArray[np.int8], index: Integers, exposure: Floats, table_sizes: Integers
) -> tuple[Integers, NDArray[np.uint32], Floats, Integers, Integers]:
    """The fields of `Rows`, keeping the trials' order within each shape.

    `index` has each trial's row in the tables of rates, m and thresholds. `table_sizes` has
    the lengths of those three tables, then the number of capacities. With guessing, `index` also
    has the place of each trial's first value of luck, and `table_sizes` the number of values.
    """
    trials, locations = roles.shape
    capacities, shapes = table_sizes[3], MOST_ITEMS + 1
    first_m = table_sizes[0] * locations
    first_mu0 = first_m + table_sizes[1] * capacities
    first_luck, guessing = first_mu0 + 2 * table_sizes[2], index.shape[1] > 3
    zero = first_luck + (table_sizes[4] if guessing else 0)

    slot, filled = np.zeros(trials, np.int64), np.zeros(shapes * shapes, np.int64)
    items = batches = lucks = 0
    for trial in range(trials):
        shape = shown = 0
        for role in roles[trial]:
            shape += shapes * (role == HIT) + (role == DISTRACTOR)
            shown += role != EMPTY
        if shown > MOST_ITEMS:
            raise ValueError("A display can have at most 20 items.")
        batches += filled[shape] % WIDTH == 0
        filled[shape] += 1
        slot[trial], items = shape, max(items, shown)
        lucks = max(lucks, shape // shapes + 1 if guessing else 0)

    counts = np.zeros((batches, 3), np.int64)
    batch = 0
    for shape in range(shapes * shapes):
        waiting, filled[shape] = filled[shape], batch * WIDTH
        while waiting > 0:
            counts[batch, 0], counts[batch, 1] = shape // shapes, shape % shapes
            counts[batch, 2] = min(waiting, WIDTH)
            batch, waiting = batch + 1, waiting - WIDTH

    source = np.empty((batches, items + capacities + 2 + lucks, WIDTH), np.uint32)
    exposures = np.zeros((batches, WIDTH))
    for trial in range(trials):
        shape = slot[trial]
        slot[trial] = filled[shape]
        filled[shape] += 1
        batch, place = slot[trial] // WIDTH, slot[trial] % WIDTH
        # A batch's last row also fills its spare lanes, so that they hold valid numbers.
        for i in range(place, WIDTH if place == counts[batch, 2] - 1 else place + 1):
            exposures[batch, i], field = exposure[trial], 0
            for role in range(HIT, MISSED + 1):
                for location in range(locations):
                    if roles[trial, location] == role:
                        source[batch, field, i] = index[trial, 0] * locations + location
                        field += 1
            for spare in range(field, items):
                source[batch, spare, i] = zero
            for k in range(capacities):
                source[batch, items + k, i] = first_m + index[trial, 1] * capacities + k
            source[batch, items + capacities, i] = first_mu0 + index[trial, 2]
            source[batch, items + capacities + 1, i] = first_mu0 + table_sizes[2] + index[trial, 2]
            for stored in range(lucks):
                own = first_luck + index[trial, 3] + stored if stored <= counts[batch, 0] else zero
                source[batch, items + capacities + 2 + stored, i] = own

    sizes = np.full(5, _WORST_CANCELLATION)
    sizes[0], sizes[1], sizes[2], sizes[3] = zero + 1, capacities, items, zero - first_luck
    return counts, source, exposures, slot, sizes


def roles_of(
    shown: NDArray[np.bool_], distractor: NDArray[np.bool_], reported: NDArray[np.bool_]
) -> NDArray[np.int8]:
    roles = np.select([reported, ~shown, distractor], [HIT, EMPTY, DISTRACTOR], MISSED)
    return np.ascontiguousarray(roles, np.int8)


def distinct_rows[T: np.generic](table: NDArray[T]) -> tuple[Integers, Integers]:
    """The first of each distinct row, in sorted order, and each row's place among those."""
    order = np.lexsort(table.T[::-1]) if table.shape[1] else np.arange(len(table))
    ordered = table[order]
    new = np.ones(len(table), bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty(len(table), np.int64)
    inverse[order] = np.cumsum(new) - 1
    return order[new], inverse


def arrange(
    roles: NDArray[np.int8], index: Integers, exposure: Floats, table_sizes: tuple[int, ...]
) -> Rows:
    """`batch_rows`, with identical trials merged and like exposures side by side."""
    first, inverse = distinct_rows(np.column_stack([exposure, index, roles]))
    rows = Rows(*batch_rows(roles[first], index[first], exposure[first], np.array(table_sizes)))
    return rows._replace(slot=rows.slot[inverse])
