"""The report probability with guessing, for rows where the closed form cannot serve.

It is Σ_{Q ⊆ R} luck_|Q| · P(Q), with an integral for each subset Q of the hits.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.closed_form import Shape, luck_field, used_fields
from tva_bayes.race.compiling import kernel
from tva_bayes.race.integral import integral

_LARGEST_LOG_SLOPE = 600.0  # The slope in a luck of 0 can exceed every double.


@kernel
def _order_fields(shape: Shape, subset: int, order: NDArray[np.int64]) -> int:
    """Put the subset's hits first and the others among the missed targets. Gives its size."""
    stored, last = 0, shape.hits + shape.distractors
    for hit in range(shape.hits):
        if subset >> hit & 1:
            order[stored] = hit
            stored += 1
        else:
            last -= 1
            order[last] = hit
    for distractor in range(shape.distractors):
        order[stored + distractor] = shape.hits + distractor
    return stored


@kernel
def integral_over_subsets(
    shape: Shape,
    guessing: bool,
    family: int,
    exposure: float,
    inputs: NDArray[np.float64],
    gradient: NDArray[np.float64],
    workspace: NDArray[np.float64],
    offset: int,
) -> float:
    """As `integral`. Without guessing, the only subset is that of all the hits."""
    fields, every_hit = luck_field(shape, 0), (1 << shape.hits) - 1
    order, own_inputs, slopes = np.arange(fields), np.empty(fields), np.empty(fields)
    gradient[: used_fields(shape, guessing)] = 0.0
    logp = -math.inf
    for subset in range(every_hit, -1 if guessing else every_hit - 1, -1):
        stored = _order_fields(shape, subset, order)
        for field in range(fields):
            own_inputs[field] = inputs[order[field]]
        own = Shape(stored, shape.distractors, shape.items, shape.capacities)
        log_stored = integral(own, family, exposure, own_inputs, slopes, workspace, offset)
        term = log_stored + (math.log(inputs[luck_field(shape, stored)]) if guessing else 0.0)
        if term == -math.inf:
            continue
        if math.isnan(term):
            return term
        before, logp = logp, max(logp, term) + math.log1p(math.exp(-abs(logp - term)))
        gradient[: used_fields(shape, guessing)] *= math.exp(before - logp)
        for field in range(fields):
            gradient[order[field]] += math.exp(term - logp) * slopes[field]
        if guessing:
            slope = math.exp(min(log_stored - logp, _LARGEST_LOG_SLOPE))
            gradient[luck_field(shape, stored)] += slope
    return logp
