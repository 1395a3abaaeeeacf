"""The report probability as an integral of positive terms, for rows where the sum cancels.

    P(R) = [R = ∅]·P(τ ≤ 0) + ∫₀^∞ { A(s)·f(s) + B(s)·P(τ > s) } ds

f is the density of τ. A(s) is the chance that memory holds R, and perhaps distractors, with
room to spare if time runs out at s. B(s) is the rate at which a full memory that holds them turns
the next item away. Gauss-Legendre panels are halved until they agree; several nodes go at once.

With guessing, A and B are sums over how many of the hits are stored, each weighted by its luck.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.closed_form import Shape, luck_field, used_fields
from tva_bayes.race.compiling import kernel
from tva_bayes.race.integrand import (
    GROUPS,
    MOST_PANELS,
    RULE,
    Nodes,
    Row,
    evaluate,
    first_panels,
    new_row,
    row_lanes,
    weigh_distractors,
)
from tva_bayes.race.lanes import WIDTH, Lanes, LaneTable, as_table, at_most, lane, splat, total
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
        nodes = evaluate(row, start, width, rule[group])
        logs[group] = nodes.log_density + log(nodes.a)
        logs[GROUPS + group] = nodes.log_survival + log(nodes.b)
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


class _Slopes(NamedTuple):
    """The gradient of log P in the row's inputs, and in the results of its two recursions."""

    inputs: LaneTable
    count: LaneTable
    flux: LaneTable
    hit_count: LaneTable
    hit_flux: LaneTable


@kernel
def _pull_back_counts(
    row: Row,
    first: int,
    items: int,
    time: Lanes,
    tables: tuple[LaneTable, LaneTable, LaneTable, LaneTable],
    slopes: LaneTable,
) -> None:
    counts, fluxes, d_count, d_flux = tables
    for i in range(items - 1, -1, -1):
        item, old = first + i, i * (items + 1)
        rate, pending, finished = row.inputs[item], row.pending[item], row.finished[item]
        for j in range(i + 1):
            count, flux = counts[old + j], fluxes[old + j]
            if_pending = d_count[j] + rate * d_flux[j]
            gain = (d_count[j + 1] - if_pending) * count + (d_flux[j + 1] - d_flux[j]) * flux
            slopes[item] += pending * (time * gain + d_flux[j] * count)
            d_count[j] = pending * if_pending + finished * d_count[j + 1]
            d_flux[j] = pending * d_flux[j] + finished * d_flux[j + 1]


@kernel
def _add_state_slopes(
    row: Row, stored: int, on_a: Lanes, on_b: Lanes, on_full: Lanes, slopes: _Slopes
) -> None:
    """The slopes in m and the distractors' counts, for one number of stored hits.

    `on_a` weighs their fitting, `on_full` their filling memory, and `on_b` their flux.
    """
    shape, last = row.shape, row.shape.distractors * row.stride
    fits = splat(0.0)
    for j in range(shape.capacities - stored):
        field = shape.items + stored + j
        if j <= shape.distractors:
            fits += row.count[last + j]
            slopes.inputs[field] += on_full * row.count[last + j] + on_b * row.flux[last + j]
        slopes.inputs[field] += on_a * fits
    for j in range(shape.distractors + 1):
        state = j + (stored if row.guessing else 0)
        slopes.flux[j] += on_b * row.full[state]
        slopes.count[j] += on_a * row.room[state] + on_full * row.full[state]


@kernel
def _add_certain_hits(row: Row, nodes: Nodes, on_a: Lanes, on_b: Lanes, slopes: _Slopes) -> Lanes:
    """Gives the rate at which finishing hits add to A."""
    share, arriving = on_a * nodes.a + on_b * nodes.b, splat(0.0)
    for item in range(row.shape.hits):
        odds = row.pending[item] / row.finished[item]
        slopes.inputs[item] += share * nodes.time * odds
        arriving += row.inputs[item] * odds
    _add_state_slopes(row, row.shape.hits, on_a, on_b, on_b * row.missed_rate, slopes)
    return nodes.a * arriving


@kernel
def _add_lucky_hits(row: Row, nodes: Nodes, on_a: Lanes, on_b: Lanes, slopes: _Slopes) -> Lanes:
    """Gives the rate at which finishing hits change A."""
    hits, arriving = row.shape.hits, splat(0.0)
    earlier_flux, earlier_luck = splat(0.0), 0.0
    for stored in range(hits + 1):
        field, at = luck_field(row.shape, stored), hits * (hits + 1) + stored
        luck, count, flux = row.inputs[field], row.hit_count[at], row.hit_flux[at]
        a, full, refused = weigh_distractors(row, stored)
        on_count, on_flux = on_a * a + on_b * (row.missed_rate * full + refused), on_b * full
        slopes.inputs[field] += on_count * count + on_flux * flux
        slopes.hit_count[stored], slopes.hit_flux[stored] = luck * on_count, luck * on_flux
        on_full = luck * on_b * (row.missed_rate * count + flux)
        _add_state_slopes(row, stored, luck * on_a * count, luck * on_b * count, on_full, slopes)
        arriving += (luck - earlier_luck) * earlier_flux * a
        earlier_flux, earlier_luck = flux, luck
    tables = row.hit_count, row.hit_flux, slopes.hit_count, slopes.hit_flux
    _pull_back_counts(row, 0, hits, nodes.time, tables, slopes.inputs)
    return arriving


@kernel
def _add_slopes(row: Row, nodes: Nodes, weight: Lanes, logp: float, slopes: _Slopes) -> None:
    """Add these nodes' share of the gradient of log P."""
    shape = row.shape
    on_a = weight * exp(at_most(nodes.log_density - logp, _LARGEST_LOG_WEIGHT))
    on_b = weight * exp(at_most(nodes.log_survival - logp, _LARGEST_LOG_WEIGHT))
    share = on_a * nodes.a + on_b * nodes.b
    for item in range(shape.hits + shape.distractors, shape.items):
        slopes.inputs[item] += on_b * nodes.full - share * nodes.time

    for j in range(shape.distractors + 1):
        slopes.count[j] = slopes.flux[j] = splat(0.0)
    if row.guessing:
        arriving = _add_lucky_hits(row, nodes, on_a, on_b, slopes)
    else:
        arriving = _add_certain_hits(row, nodes, on_a, on_b, slopes)
    tables = row.count, row.flux, slopes.count, slopes.flux
    _pull_back_counts(row, shape.hits, shape.distractors, nodes.time, tables, slopes.inputs)

    # Averaging dP/dτ over Z avoids dividing by a small spread.
    rise = on_a * (arriving - row.missed_rate * (nodes.a - nodes.full))
    slopes.inputs[shape.items + shape.capacities] -= rise
    slopes.inputs[shape.items + shape.capacities + 1] -= rise * nodes.z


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
    slopes = _Slopes(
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
    count = first_panels(row, total_rate, panels)
    logp, count = _integrate(row, log_never + math.log(unseen * row.room[0]), count, panels, logs)
    if logp == -math.inf:
        return logp

    rule = as_table(RULE, 0)
    for field in range(fields):
        slopes.inputs[field] = splat(0.0)
    for i in range(count):
        for group in range(GROUPS):
            nodes = evaluate(row, panels[i, 0], panels[i, 1], rule[group])
            _add_slopes(row, nodes, rule[GROUPS + group], logp, slopes)
    never = math.exp(min(log_never - logp, _LARGEST_EXPONENT))
    for field in range(fields):
        gradient[field] = total(slopes.inputs[field])
        if shape.items <= field < threshold:
            gradient[field] += never * unseen
    if guessing:
        gradient[luck_field(shape, 0)] += never * row.room[0]
    return logp - row.anchor * row.anchor / 2
