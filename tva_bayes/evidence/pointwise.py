"""Each trial's log-likelihood under many draws."""

import numpy as np

from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.guessing import luck
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.observations import ROW_KEYS, observe
from tva_bayes.race.likelihood import log_likelihood
from tva_bayes.race.rows import Floats, Integers, Rows, distinct_rows
from tva_bayes.race.thresholds import family_code

_INPUTS_AT_ONCE = 200_000


def distinct_trials(design: Design) -> tuple[Integers, Integers]:
    """One of each set of trials that always have the same likelihood, and each trial's set."""
    tables, trials = design.own_tables, design.trials
    columns = [tables.index, tables.exposure, trials["reported"].values]
    if design.model.guessing:
        columns += [trials["errors"].values, tables.data.get("guess_cell", tables.index)]
    return distinct_rows(np.column_stack(columns))


def pointwise(design: Design, raw: Arrays) -> Floats:
    """(draw, trial), for `raw` parameters with one leading axis of draws."""
    data, count = observe(design), len(next(iter(raw.values())))
    rows = Rows(*(data[key] for key in ROW_KEYS))
    batch = min(count, max(1, _INPUTS_AT_ONCE // rows.source.size))
    result = np.empty((count, design.trials.sizes["trial"]))
    stacked = None
    for start in range(0, count, batch):
        start = min(start, count - batch)  # The last batch overlaps, so that all are equally long.
        draws = {name: value[start : start + batch] for name, value in raw.items()}
        values = equations.parameter_values(design, draws, data, NUMPY)
        race = equations.race(design, values, data, NUMPY)
        tables = [
            _stack(table, batch, ndim) for table, ndim in zip(race, (2, 2, 1, 1), strict=True)
        ]
        tables.append(_stack(luck(values, data, NUMPY), batch, 1))
        stacked = stacked or _repeat(rows, [table.size // batch for table in tables], batch)
        logp = log_likelihood(family_code(design.threshold.distribution), *tables, *stacked)[0]
        result[start : start + batch] = logp.reshape(batch, -1)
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
        np.array([count * sizes.sum() + 1, *rows.sizes[1:3], count * table_sizes[-1]]),
    )
