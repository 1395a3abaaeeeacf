"""The report probability as an integral of positive terms, for rows where the sum cancels.

    P(R) = [R = ∅]·P(τ ≤ 0) + ∫₀^∞ { A(s)·f(s) + B(s)·P(τ > s) } ds

f is the density of τ. A(s) is the chance that memory holds R, and perhaps distractors, with
room to spare if time runs out at s. B(s) is the rate at which a full memory that holds them turns
the next item away. Gauss-Legendre panels are halved until they agree; eight nodes go at once.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.closed_form import Shape
from tva_bayes.race.compiling import kernel
from tva_bayes.race.lanes import WIDTH, Lanes, LaneTable, as_table, at_most, lane, splat, total
from tva_bayes.race.special import exp, exp_and_expm1, log
from tva_bayes.race.thresholds import density_and_survival, landmarks, log_never_started

_GROUPS = 3
_MOST_PANELS = 160
_LOG_TOLERANCE = math.log(1e-12)
# ∂logP/∂m_k can exceed every double where m_k = 0; kept finite, it still multiplies to 0.
_LARGEST_LOG_WEIGHT = 600.0


def _rule() -> NDArray[np.float64]:
    """Nodes and weights on [0, 1], then weights for the two highest Legendre coefficients."""
    count = _GROUPS * WIDTH
    nodes, weights = np.polynomial.legendre.leggauss(count)
    highest = np.polynomial.legendre.legvander(nodes, count - 1)[:, -2:].T
    return np.stack([(nodes + 1) / 2, weights / 2, *(count * highest * weights)])


_RULE = _rule()


class _Row(NamedTuple):
    shape: Shape
    family: int
    lead: float
    spread: float  # 0 for a constant threshold.
    missed_rate: float
    inputs: NDArray[np.float64]
    room: NDArray[np.float64]  # P(K ≥ hits + j), by the number j of stored distractors.
    full: NDArray[np.float64]  # P(K = hits + j)
    pending: LaneTable  # By item: the chance that it has not finished.
    finished: LaneTable
    count: LaneTable  # [i·stride + j]: the chance that j of the first i distractors finished,
    flux: LaneTable  # and the rate at which another of them then does.
    stride: int


class _Nodes(NamedTuple):
    time: Lanes
    z: Lanes
    log_density: Lanes  # Both include the factor for the hits and the missed targets.
    log_survival: Lanes
    a: Lanes  # A and B without that factor.
    b: Lanes
    full: Lanes  # The chance that memory is exactly full.


@kernel
def _count_distractors(row: _Row) -> None:
    """The Poisson-binomial recursion, which replaces the sum over subsets of distractors."""
    row.count[0], row.flux[0] = splat(1.0), splat(0.0)
    for i in range(row.shape.distractors):
        item, old, new = row.shape.hits + i, i * row.stride, (i + 1) * row.stride
        pending, finished = row.pending[item], row.finished[item]
        row.count[new] = row.flux[new] = splat(0.0)
        for j in range(i + 1):
            count, flux = row.count[old + j], row.flux[old + j]
            row.count[new + j] += pending * count
            row.flux[new + j] += pending * (flux + row.inputs[item] * count)
            row.count[new + j + 1], row.flux[new + j + 1] = finished * count, finished * flux


@kernel
def _evaluate(row: _Row, start: float, width: float, position: Lanes) -> _Nodes:
    """The integrand on a panel. One of width 0 stands for a constant threshold's point mass."""
    time = start + width * position
    product, log_product = splat(1.0), -row.missed_rate * time
    for item in range(row.shape.hits + row.shape.distractors):
        row.pending[item], change = exp_and_expm1(-row.inputs[item] * time)
        row.finished[item] = -change
        if item < row.shape.hits:
            if lane(product, 0) * -lane(change, 0) < 1e-200:
                product, log_product = splat(1.0), log_product + log(product)
            product *= -change
    log_product += log(product)

    _count_distractors(row)
    a = full = flux = splat(0.0)
    last = row.shape.distractors * row.stride
    for j in range(row.shape.distractors + 1):
        a += row.room[j] * row.count[last + j]
        full += row.full[j] * row.count[last + j]
        flux += row.full[j] * row.flux[last + j]

    z, log_density, log_survival = splat(0.0), splat(-math.inf), splat(-math.inf)
    if width == 0:
        log_density = log_product
    elif row.spread == 0:
        log_survival = log_product + math.log(width)
    else:
        z = ((row.lead - start) - width * position) / row.spread
        density, factor, exponent = density_and_survival(row.family, z)
        log_density = log_product + density + math.log(width / row.spread)
        log_survival = log_product + exponent + log(factor * width)
    return _Nodes(time, z, log_density, log_survival, a, row.missed_rate * full + flux, full)


@kernel
def _measure(row: _Row, start: float, width: float, logs: LaneTable) -> tuple[float, float]:
    """The logs of a panel's integral and of its estimated error."""
    rule, peak = as_table(_RULE, 0), -math.inf
    for group in range(_GROUPS):
        nodes = _evaluate(row, start, width, rule[group])
        logs[group] = nodes.log_density + log(nodes.a)
        logs[_GROUPS + group] = nodes.log_survival + log(nodes.b)
        for i in range(WIDTH):
            peak = max(peak, max(lane(logs[group], i), lane(logs[_GROUPS + group], i)))
    if peak == -math.inf:
        return peak, peak
    mass = even = odd = splat(0.0)
    for group in range(_GROUPS):
        values = exp(logs[group] - peak) + exp(logs[_GROUPS + group] - peak)
        mass += values * rule[_GROUPS + group]
        even += values * rule[2 * _GROUPS + group]
        odd += values * rule[3 * _GROUPS + group]
    # The rule is exact to twice the degree of these coefficients, which fall geometrically.
    roughness = min(1.0, (abs(total(even)) + abs(total(odd))) / total(mass))
    log_mass = peak + math.log(total(mass))
    return log_mass, log_mass + 2 * math.log(roughness)


@kernel
def _first_panels(row: _Row, total_rate: float, panels: NDArray[np.float64]) -> int:
    """Panels that widen from 0 as the race slows, and that break at the threshold's features."""
    count, start = 0, 0.0
    rise = peak = end = row.lead
    if row.spread > 0:
        rise, peak, end = landmarks(row.family, row.lead, row.spread, row.shape.hits)
    elif row.lead > 0:
        panels[0, 0], panels[0, 1], count = row.lead, 0.0, 1
    while start < end and count < _MOST_PANELS:
        stop = min(end, max(5 * start, 12 / total_rate))
        if start < peak < stop and peak > row.spread:
            stop = peak
        if start < rise < stop:
            stop = rise
        panels[count, 0], panels[count, 1] = start, stop - start
        count, start = count + 1, stop
    return count


@kernel
def _integrate(
    row: _Row, log_never: float, count: int, panels: NDArray[np.float64], logs: LaneTable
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
        if not panels[worst, 3] - logp > tolerance or count == _MOST_PANELS:
            return logp, count
        panels[worst, 1] /= 2
        panels[count, 0], panels[count, 1] = panels[worst, 0] + panels[worst, 1], panels[worst, 1]
        panels[worst, 2] = panels[count, 2] = math.nan
        count += 1


@kernel
def _pull_back_distractors(
    row: _Row, time: Lanes, d_count: LaneTable, d_flux: LaneTable, slopes: LaneTable
) -> None:
    for i in range(row.shape.distractors - 1, -1, -1):
        item, old = row.shape.hits + i, i * row.stride
        rate, pending, finished = row.inputs[item], row.pending[item], row.finished[item]
        for j in range(i + 1):
            count, flux = row.count[old + j], row.flux[old + j]
            if_pending = d_count[j] + rate * d_flux[j]
            gain = (d_count[j + 1] - if_pending) * count + (d_flux[j + 1] - d_flux[j]) * flux
            slopes[item] += pending * (time * gain + d_flux[j] * count)
            d_count[j] = pending * if_pending + finished * d_count[j + 1]
            d_flux[j] = pending * d_flux[j] + finished * d_flux[j + 1]


@kernel
def _add_slopes(
    row: _Row,
    nodes: _Nodes,
    weight: Lanes,
    logp: float,
    d_count: LaneTable,
    d_flux: LaneTable,
    slopes: LaneTable,
) -> None:
    """Add these nodes' share of the gradient of log P."""
    shape, last = row.shape, row.shape.distractors * row.stride
    on_a = weight * exp(at_most(nodes.log_density - logp, _LARGEST_LOG_WEIGHT))
    on_b = weight * exp(at_most(nodes.log_survival - logp, _LARGEST_LOG_WEIGHT))
    share = on_a * nodes.a + on_b * nodes.b
    arriving = splat(0.0)
    for item in range(shape.hits):
        odds = row.pending[item] / row.finished[item]
        slopes[item] += share * nodes.time * odds
        arriving += row.inputs[item] * odds
    for item in range(shape.hits + shape.distractors, shape.items):
        slopes[item] += on_b * nodes.full - share * nodes.time

    fits = splat(0.0)
    for j in range(shape.capacities - shape.hits):
        field = shape.items + shape.hits + j
        if j <= shape.distractors:
            fits += row.count[last + j]
            slopes[field] += on_b * (row.missed_rate * row.count[last + j] + row.flux[last + j])
        slopes[field] += on_a * fits

    for j in range(shape.distractors + 1):
        d_flux[j] = on_b * row.full[j]
        d_count[j] = on_a * row.room[j] + row.missed_rate * d_flux[j]
    _pull_back_distractors(row, nodes.time, d_count, d_flux, slopes)

    # Averaging dP/dτ over Z avoids dividing by a small spread.
    rise = on_a * (nodes.a * arriving - row.missed_rate * (nodes.a - nodes.full))
    slopes[shape.items + shape.capacities] -= rise
    slopes[shape.items + shape.capacities + 1] -= rise * nodes.z


@kernel
def workspace_lanes(shape: Shape) -> int:
    return 2 * (shape.items + 2) ** 2 + 3 * shape.items + shape.capacities + 2 * _GROUPS + 2


@kernel
def integral(
    shape: Shape,
    family: int,
    exposure: float,
    inputs: NDArray[np.float64],
    gradient: NDArray[np.float64],
    workspace: NDArray[np.float64],
    offset: int,
) -> float:
    """One row's log-probability. Fills `gradient`, with zeros for an impossible report."""
    threshold, stride = shape.items + shape.capacities, shape.distractors + 1
    lead, spread = exposure - inputs[threshold], inputs[threshold + 1]
    room, full = np.zeros(stride), np.zeros(stride)
    total_rate = missed_rate = 0.0
    for field in range(threshold + 2):
        gradient[field] = 0.0
        if not math.isfinite(inputs[field]) or (inputs[field] < 0 and field != threshold):
            return math.nan
        stored = field - shape.items - shape.hits
        if field < shape.items:
            total_rate += inputs[field]
            missed_rate += inputs[field] if field >= shape.hits + shape.distractors else 0.0
        elif field < threshold:
            for j in range(min(stride, stored + 1)):
                room[j] += inputs[field]
                full[j] += inputs[field] if j == stored else 0.0
    if spread < 1e-13 * abs(lead):
        spread = 0.0

    items, square = shape.items, stride * stride
    row = _Row(
        shape,
        family,
        lead,
        spread,
        missed_rate,
        inputs,
        room,
        full,
        as_table(workspace, offset),
        as_table(workspace, offset + items),
        as_table(workspace, offset + 2 * items),
        as_table(workspace, offset + 2 * items + square),
        stride,
    )
    offset += 2 * items + 2 * square
    d_count, d_flux = as_table(workspace, offset), as_table(workspace, offset + stride)
    logs = as_table(workspace, offset + 2 * stride)
    slopes = as_table(workspace, offset + 2 * stride + 2 * _GROUPS)

    log_never = log_never_started(family, lead, spread) if shape.hits == 0 else -math.inf
    panels = np.empty((_MOST_PANELS, 4))
    count = _first_panels(row, total_rate, panels)
    logp, count = _integrate(row, log_never + math.log(room[0]), count, panels, logs)
    if logp == -math.inf:
        return logp

    rule = as_table(_RULE, 0)
    for field in range(threshold + 2):
        slopes[field] = splat(0.0)
    for i in range(count):
        for group in range(_GROUPS):
            nodes = _evaluate(row, panels[i, 0], panels[i, 1], rule[group])
            _add_slopes(row, nodes, rule[_GROUPS + group], logp, d_count, d_flux, slopes)
    for field in range(threshold + 2):
        gradient[field] = total(slopes[field])
        if shape.items <= field < threshold:
            gradient[field] += math.exp(log_never - logp)
    return logp
