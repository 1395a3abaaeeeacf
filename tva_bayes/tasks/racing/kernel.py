"""Calling the likelihood's kernel, in a graph or on arrays of draws."""

from collections.abc import Callable

import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.families.maths import NUMPY, Array, Arrays, Maths
from tva_bayes.race import likelihood as kernels
from tva_bayes.race.rows import Rows
from tva_bayes.race.thresholds import family_code
from tva_bayes.tasks.racing.parameters import RaceTask

_INPUTS_AT_ONCE = 200_000


def log_probabilities(
    task: RaceTask,
    values: Arrays,
    tables_of: Callable[[Arrays], list[Array]],
    given: Rows,
    maths: Maths,
) -> Array:
    """Of each of some rows' trials. `tables_of` gives the kernel's five tables from values."""
    family = family_code(task.threshold.distribution)
    if maths is not NUMPY:
        from tva_bayes.ops.kernels import ReportLogp

        return ReportLogp()(family, *tables_of(values), *given)[0]

    # The kernel takes one set of tables, so those of several draws are stacked.
    count = max((len(value) for value in values.values() if value.ndim == 3), default=1)
    batch = min(count, max(1, _INPUTS_AT_ONCE // max(1, given.source.size)))
    result, rows = np.empty((count, len(given.slot))), None
    for start in range(0, count, batch):
        start = min(start, count - batch)  # The last batch overlaps, so that all are equally long.
        some = {k: v[start : start + batch] if v.ndim == 3 else v for k, v in values.items()}
        tables = tables_of(some)
        tables = [_stack(t, batch, ndim) for t, ndim in zip(tables, (2, 2, 1, 1, 1), strict=True)]
        rows = rows or _repeat(given, [table.size // batch for table in tables], batch)
        result[start : start + batch] = kernels.log_likelihood(family, *tables, *rows)[0].reshape(
            batch, -1
        )
    return result


def _stack(table: Floats, count: int, ndim: int) -> Floats:
    """Each draw's table below the last one's."""
    shape = table.shape[-ndim:]
    return np.ascontiguousarray(np.broadcast_to(table, (count, *shape))).reshape(-1, *shape[1:])


def _repeat(rows: Rows, table_sizes: list[int], count: int) -> Rows:
    """The rows once for each draw, pointing into the stacked tables."""
    sizes, draw = np.array([*table_sizes, 0]), np.arange(count)
    starts = np.cumsum(sizes) - sizes
    table = np.searchsorted(starts, rows.source, side="right") - 1
    source = rows.source + (count - 1) * starts[table] + np.multiply.outer(draw, sizes[table])
    return Rows(
        np.tile(rows.counts, (count, 1)),
        np.concatenate(source).astype(np.uint32),
        np.tile(rows.exposure, (count, 1)),
        np.add.outer(draw * rows.exposure.size, rows.slot).ravel(),
        np.array(
            [count * sizes.sum() + 1, *rows.sizes[1:3], count * table_sizes[-1], rows.sizes[4]]
        ),
    )
