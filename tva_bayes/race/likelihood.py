"""The log-probability of every trial and its gradient: the kernels that everything else calls."""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from tva_bayes.race import closed_form as sums
from tva_bayes.race.closed_form import Shape, closed_form, used_fields
from tva_bayes.race.compiling import array, entry_point, kernel
from tva_bayes.race.integral import integral, workspace_lanes
from tva_bayes.race.lanes import (
    WIDTH,
    as_table,
    everywhere,
    lane,
    magnitude,
    shared,
    splat,
    total,
    where,
    with_lane,
)
from tva_bayes.race.one_panel import new_weights
from tva_bayes.race.rows import PER_MS, Floats, Integers, Rows

_SMALLEST = math.ulp(0.0)
_TABLES = (*[array(numba.float64, 2)] * 2, *[array(numba.float64, 1)] * 3)
_SOURCE, _SLOT = array(numba.uint32, 3), array(numba.int64, 1)
_COUNTS, _SIZES = array(numba.int64, 2), array(numba.int64, 1)
_ROWS = (_COUNTS, _SOURCE, array(numba.float64, 2), _SLOT, _SIZES)


@kernel
def _join(rates: Floats, m: Floats, mu0: Floats, spread: Floats, luck: Floats) -> Floats:
    first_luck = rates.size + m.size + 2 * mu0.size
    joined = np.empty(first_luck + luck.size + 1)
    for i in range(rates.size):
        joined[i] = rates.flat[i] * PER_MS
    for i in range(m.size):
        joined[rates.size + i] = m.flat[i]
    for i in range(mu0.size):
        joined[rates.size + m.size + i] = mu0[i]
        joined[rates.size + m.size + mu0.size + i] = spread[i]
    for i in range(luck.size):
        joined[first_luck + i] = luck[i]
    joined[-1] = 0.0
    return joined


@kernel
def _aligned(count: int) -> Floats:
    """Room for `count` lanes that do not straddle cache lines."""
    memory = np.empty((count + 1) * WIDTH)
    return memory[np.int64(memory.ctypes.data) // -8 % WIDTH :]


@kernel
def _fill_batches(
    family: int, parameters: Floats, rows: Rows, logp: Floats, jacobian: Floats, workspace: Floats
) -> None:
    fields, guessing = rows.source.shape[1], rows.sizes[3] > 0
    inputs, row_inputs, row_gradient = as_table(workspace, 0), np.empty(fields), np.empty(fields)
    weights, tolerated = new_weights(), rows.sizes[4]
    for batch in range(len(rows.counts)):
        hits, distractors = rows.counts[batch, 0], rows.counts[batch, 1]
        shape = Shape(hits, distractors, rows.sizes[2], rows.sizes[1])
        used = used_fields(shape, guessing)
        for field in range(used):
            values = splat(parameters[rows.source[batch, field, 0]])
            if not shared(rows.source, batch * fields + field):
                for i in range(1, WIDTH):
                    values = with_lane(values, i, parameters[rows.source[batch, field, i]])
            inputs[field] = values
        exposure, result = as_table(rows.exposure, 0)[batch], splat(math.nan)
        if hits + distractors <= sums.LARGEST_SET:
            gradient = as_table(jacobian, batch * fields)
            result = closed_form(
                shape,
                guessing,
                family,
                exposure,
                inputs,
                gradient,
                workspace,
                fields,
                tolerated,
            )
        as_table(logp, 0)[batch] = result
        if everywhere(result < math.inf):
            continue
        for i in range(rows.counts[batch, 2]):
            if math.isnan(lane(result, i)):
                for field in range(used):
                    row_inputs[field] = lane(inputs[field], i)
                time = lane(exposure, i)
                logp[batch * WIDTH + i] = integral(
                    shape,
                    guessing,
                    family,
                    time,
                    row_inputs,
                    row_gradient,
                    workspace,
                    fields,
                    tolerated,
                    weights,
                )
                for field in range(used):
                    jacobian[batch, field, i] = row_gradient[field]


@entry_point(array(numba.int64, 1), *_TABLES, *_ROWS)
def log_likelihood(
    family: Integers,
    rates: Floats,
    m: Floats,
    mu0: Floats,
    spread: Floats,
    luck: Floats,
    counts: Integers,
    source: NDArray[np.uint32],
    exposure: Floats,
    slot: Integers,
    sizes: Integers,
) -> tuple[Floats, Floats]:
    """Each trial's log-probability, and each row's derivatives for `pull_back`.

    Takes the threshold's `family_code`, the tables rates(·, location), m(·, K), mu0(·),
    spread(·) and luck(·), then the fields of `Rows`. `luck` is empty without guessing.
    """
    parameters = rates.size + m.size + 2 * mu0.size + luck.size + 1
    if parameters != sizes[0] or spread.size != mu0.size:
        raise ValueError("The parameter tables do not have the sizes that the rows refer to.")
    fields = source.shape[1]
    largest = Shape(0, 0, sizes[2], sizes[1])
    workspace = _aligned(fields + max(sums.WORKSPACE_LANES, workspace_lanes(largest)))
    row_logp, jacobian = np.empty(exposure.size), np.empty(source.shape)
    rows = Rows(counts, source, exposure, slot, sizes)
    joined = _join(rates, m, mu0, spread, luck)
    _fill_batches(family[0], joined, rows, row_logp, jacobian, workspace)
    logp = np.empty(len(slot))
    for trial in range(len(slot)):
        logp[trial] = row_logp[slot[trial]]
    return logp, jacobian


@entry_point(
    array(numba.float64, 1), array(numba.float64, 3), *_TABLES[:3], _COUNTS, _SOURCE, _SLOT, _SIZES
)
def pull_back(
    weight: Floats,
    jacobian: Floats,
    rates: Floats,
    m: Floats,
    mu0: Floats,
    counts: Integers,
    source: NDArray[np.uint32],
    slot: Integers,
    sizes: Integers,
) -> Any:
    """The gradient of Σ weight·logp in the five tables, whose shapes the middle arguments give."""
    row_weight = np.zeros(len(source) * WIDTH)
    for trial in range(len(slot)):
        row_weight[slot[trial]] += weight[trial]
    first_mu0 = rates.size + m.size
    gradient = np.zeros(sizes[0])
    fields = source.shape[1]
    for batch in range(len(source)):
        share = as_table(row_weight, 0)[batch]
        shape = Shape(counts[batch, 0], counts[batch, 1], sizes[2], sizes[1])
        for field in range(used_fields(shape, sizes[3] > 0)):
            slopes = share * as_table(jacobian, batch * fields)[field]
            slopes = where(magnitude(share) < _SMALLEST, 0.0, slopes)  # Spare lanes hold anything.
            if shared(source, batch * fields + field):
                gradient[source[batch, field, 0]] += total(slopes)
            else:
                for i in range(WIDTH):
                    gradient[source[batch, field, i]] += lane(slopes, i)
    for i in range(rates.size):
        gradient[i] *= PER_MS
    return (
        gradient[: rates.size].reshape(rates.shape),
        gradient[rates.size : first_mu0].reshape(m.shape),
        gradient[first_mu0 : first_mu0 + mu0.size],
        gradient[first_mu0 + mu0.size : first_mu0 + 2 * mu0.size],
        gradient[first_mu0 + 2 * mu0.size : -1],
    )
