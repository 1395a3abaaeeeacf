"""The report probability as an integral of positive terms, for rows where the sum cancels.

    P(R) = [R = ∅]·P(τ ≤ 0) + ∫₀^∞ { A(s)·f(s) + B(s)·P(τ > s) } ds

f is the density of τ. A(s) is the chance that memory holds R, and perhaps distractors, with
room to spare if time runs out at s. B(s) is the rate at which a full memory that holds them turns
the next item away. Where `one_panel` cannot be trusted, Gauss-Legendre panels are halved until they
agree. Several nodes go at once.

With guessing, A and B are sums over how many of the hits are stored, each weighted by its luck.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.closed_form import Shape, luck_field, used_fields
from tva_bayes.race.compiling import kernel
from tva_bayes.race.integrand import (
    GROUPS,
    MOST_PANELS,
    RULE,
    Row,
    first_panels,
    new_row,
    nodes_of,
    race_at,
    row_lanes,
)
from tva_bayes.race.lanes import WIDTH, LaneTable, as_table, at_most, lane, splat, total
from tva_bayes.race.one_panel import Weights, one_panel
from tva_bayes.race.slopes import Slopes, add_slopes
from tva_bayes.race.special import exp, log
from tva_bayes.race.thresholds import log_never_started

_LOG_TOLERANCE = math.log(1e-12)
# ∂logP/∂m_k can exceed every double where m_k = 0; kept finite, it still multiplies to 0.
_LARGEST_LOG_WEIGHT = 600.0
_LARGEST_EXPONENT = 709.0


@kernel
def _measure(row: Row, start: float, width: float, logs: LaneTable) -> tuple[float, float]:
    """The logs of a panel's integral and of its estimated error."""
    rule, peak = as_table(RULE, 0), -math.inf
    for group in range(GROUPS):
        nodes = nodes_of(row, start, width, rule[group])
        state = race_at(row, nodes.time)
        log_factor = state.log_rest + log(state.product)
        logs[group] = nodes.log_density + log_factor + log(state.a)
        logs[GROUPS + group] = nodes.log_survival + log_factor + log(state.b)
        for i in range(WIDTH):
            peak = max(peak, max(lane(logs[group], i), lane(logs[GROUPS + group], i)))
    if peak == -math.inf:
        return peak, peak
    mass = even = odd = splat(0.0)
    for group in range(GROUPS):
        values = exp(logs[group] - peak) + exp(logs[GROUPS + group] - peak)
        mass += values * rule[GROUPS + group]
        even += values * rule[2 * GROUPS + group]
        odd += values * rule[3 * GROUPS + group]
    # The rule is exact to twice the degree of these coefficients, which fall geometrically.
    roughness = min(1.0, (abs(total(even)) + abs(total(odd))) / total(mass))
    log_mass = peak + math.log(total(mass))
    return log_mass, log_mass + 2 * math.log(roughness)


@kernel
def _integrate(
    row: Row, log_never: float, count: int, panels: NDArray[np.float64], logs: LaneTable
) -> tuple[float, int]:
    """Halve the worst panel until all are good. Columns: start, width, log mass, log error."""
    panels[:count, 2] = math.nan
    while True:
        peak, worst = log_never, 0
        for i in range(count):
            if math.isnan(panels[i, 2]):
                panels[i, 2], panels[i, 3] = _measure(row, panels[i, 0], panels[i, 1], logs)
            peak = max(peak, panels[i, 2])
            worst = i if panels[i, 3] > panels[worst, 3] else worst
        if peak == -math.inf or count == 0:
            return peak, count
        mass = math.exp(log_never - peak)
        for i in range(count):
            mass += math.exp(panels[i, 2] - peak)
        logp = peak + math.log(mass)
        # Rounding in a huge logarithm looks like roughness, and is all the accuracy there is.
        tolerance = _LOG_TOLERANCE + 2 * math.log(max(1.0, -1e-7 * logp))
        if not panels[worst, 3] - logp > tolerance or count == MOST_PANELS:
            return logp, count
        # Widths follow from the rounded ends, or a narrow threshold would fall in the gaps.
        start, width = panels[worst, 0], panels[worst, 1]
        middle = start + width / 2
        panels[count, 0], panels[count, 1] = middle, (start + width) - middle
        panels[worst, 1] = middle - start
        panels[worst, 2] = panels[count, 2] = math.nan
        count += 1


@kernel
def _add_panel_slopes(row: Row, start: float, width: float, logp: float, slopes: Slopes) -> None:
    """Add a panel's share of the gradient of log P."""
    rule = as_table(RULE, 0)
    for group in range(GROUPS):
        nodes = nodes_of(row, start, width, rule[group])
        state = race_at(row, nodes.time)
        log_factor, weight = state.log_rest + log(state.product) - logp, rule[GROUPS + group]
        on_a = weight * exp(at_most(nodes.log_density + log_factor, _LARGEST_LOG_WEIGHT))
        on_b = weight * exp(at_most(nodes.log_survival + log_factor, _LARGEST_LOG_WEIGHT))
        add_slopes(row, state, on_a, on_b, on_a * nodes.z, slopes)


@kernel
def _clear(table: LaneTable, count: int) -> None:
    for field in range(count):
        table[field] = splat(0.0)


@kernel
def workspace_lanes(shape: Shape) -> int:
    return row_lanes(shape.items) + 6 * (shape.items + 1) + shape.capacities + 2 * GROUPS + 1


@kernel
def integral(
    shape: Shape,
    guessing: bool,
    family: int,
    exposure: float,
    inputs: NDArray[np.float64],
    gradient: NDArray[np.float64],
    workspace: NDArray[np.float64],
    offset: int,
    worst_cancellation: int,
    weights: Weights,
) -> float:
    """One row's log-probability. Fills `gradient`, with zeros for an impossible report."""
    threshold, fields = shape.items + shape.capacities, used_fields(shape, guessing)
    total_rate = 0.0
    for field in range(fields):
        gradient[field] = 0.0
        if not math.isfinite(inputs[field]) or (inputs[field] < 0 and field != threshold):
            return math.nan
        total_rate += inputs[field] if field < shape.items else 0.0

    lead = exposure - inputs[threshold]
    row = new_row(shape, family, lead, inputs[threshold + 1], inputs, workspace, offset, guessing)
    offset, room = offset + row_lanes(shape.items), shape.items + 1
    logs = as_table(workspace, offset + 4 * room)
    slopes = Slopes(
        as_table(workspace, offset + 4 * room + 2 * GROUPS),
        as_table(workspace, offset),
        as_table(workspace, offset + room),
        as_table(workspace, offset + 2 * room),
        as_table(workspace, offset + 3 * room),
    )

    # The chance of this report if the race never starts.
    unseen = inputs[luck_field(shape, 0)] if guessing else 1.0 if shape.hits == 0 else 0.0
    log_never = log_never_started(family, lead, row.spread) if unseen > 0 else -math.inf
    panels = np.empty((MOST_PANELS, 4))
    log_unseen = log_never + math.log(unseen * row.room[0])
    _clear(slopes.inputs, fields)
    found = one_panel(
        row, total_rate, math.exp(log_unseen), worst_cancellation, weights, panels, slopes
    )
    logp, scale = math.log(found), 1 / found
    if math.isnan(found):
        count = first_panels(row, total_rate, panels)
        logp, count = _integrate(row, log_unseen, count, panels, logs)
        if logp == -math.inf:
            return logp
        _clear(slopes.inputs, fields)
        for i in range(count):
            _add_panel_slopes(row, panels[i, 0], panels[i, 1], logp, slopes)
        scale = 1.0

    never = math.exp(min(log_never - logp, _LARGEST_EXPONENT))
    for field in range(fields):
        gradient[field] = scale * total(slopes.inputs[field])
        if shape.items <= field < threshold:
            gradient[field] += never * unseen
    if guessing:
        gradient[luck_field(shape, 0)] += never * row.room[0]
    return logp - row.anchor * row.anchor / 2
