"""The state of the race at several times at once, and the panels of time that cover it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.closed_form import Shape, luck_field
from tva_bayes.race.compiling import kernel
from tva_bayes.race.lanes import WIDTH, Lanes, LaneTable, as_table, lane, splat
from tva_bayes.race.special import exp_and_expm1, log
from tva_bayes.race.thresholds import EXPONENTIAL, GAUSSIAN, density_and_survival, landmarks

GROUPS = 24 // WIDTH
MOST_PANELS = 160


def gauss_rule(count: int) -> NDArray[np.float64]:
    """Nodes and weights on [0, 1], then weights for the two highest Legendre coefficients."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    highest = np.polynomial.legendre.legvander(nodes, count - 1)[:, -2:].T
    return np.stack([(nodes + 1) / 2, weights / 2, *(count * highest * weights)])


RULE = gauss_rule(GROUPS * WIDTH)


class Row(NamedTuple):
    shape: Shape
    family: int
    lead: float
    spread: float  # 0 for a constant threshold.
    anchor: float  # lead/spread for hits that only the Gaussian tail allows, otherwise 0.
    missed_rate: float
    inputs: NDArray[np.float64]
    guessing: bool  # Then any of the hits may be luck, and they are counted like distractors.
    room: NDArray[np.float64]  # P(K ≥ certain hits + j), by the number j of counted items stored.
    full: NDArray[np.float64]  # P(K = certain hits + j)
    pending: LaneTable  # By item: the chance that it has not finished.
    finished: LaneTable
    count: LaneTable  # [i·stride + j]: the chance that j of the first i distractors finished,
    flux: LaneTable  # and the rate at which another of them then does.
    stride: int
    hit_count: LaneTable  # The same for the hits, with a stride of hits + 1.
    hit_flux: LaneTable


class State(NamedTuple):
    """Of the race. The hits and the missed targets give a factor of product·exp(log_rest)."""

    time: Lanes
    product: Lanes
    log_rest: Lanes
    a: Lanes  # A and B without that factor.
    b: Lanes
    full: Lanes  # The chance that memory is exactly full.


class Nodes(NamedTuple):
    """Times on a panel, with τ's density and survival function there, times the panel's width."""

    time: Lanes
    z: Lanes
    log_density: Lanes
    log_survival: Lanes


@kernel
def row_lanes(items: int) -> int:
    """The workspace that `new_row` takes."""
    return 2 * items + 2 * (items + 1) ** 2 + 2


@kernel
def new_row(
    shape: Shape,
    family: int,
    lead: float,
    spread: float,
    inputs: NDArray[np.float64],
    workspace: NDArray[np.float64],
    offset: int,
    guessing: bool = False,
) -> Row:
    items, stride = shape.items, shape.distractors + 1
    missed_rate = 0.0
    for item in range(shape.hits + shape.distractors, items):
        missed_rate += inputs[item]
    certain = 0 if guessing else shape.hits
    states = stride + shape.hits - certain + 1
    room, full = np.zeros(states), np.zeros(states)
    for spare in range(shape.capacities - certain):
        mass = inputs[items + certain + spare]
        for j in range(min(states, spare + 1)):
            room[j] += mass
            full[j] += mass if j == spare else 0.0
    if spread < 1e-13 * abs(lead):
        spread = 0.0
    in_tail = family == GAUSSIAN and lead < 0 < spread and certain > 0
    first_hit_count = offset + 2 * items + 2 * stride * stride
    return Row(
        shape,
        family,
        lead,
        spread,
        lead / spread if in_tail else 0.0,
        missed_rate,
        inputs,
        guessing,
        room,
        full,
        as_table(workspace, offset),
        as_table(workspace, offset + items),
        as_table(workspace, offset + 2 * items),
        as_table(workspace, offset + 2 * items + stride * stride),
        stride,
        as_table(workspace, first_hit_count),
        as_table(workspace, first_hit_count + (shape.hits + 1) ** 2),
    )


@kernel
def _count_finished(row: Row, first: int, items: int, counts: LaneTable, fluxes: LaneTable) -> None:
    """The Poisson-binomial recursion, which replaces the sum over subsets of some items."""
    counts[0], fluxes[0] = splat(1.0), splat(0.0)
    for i in range(items):
        item, old, new = first + i, i * (items + 1), (i + 1) * (items + 1)
        pending, finished = row.pending[item], row.finished[item]
        leaving, lower_count, lower_flux = pending * row.inputs[item], splat(0.0), splat(0.0)
        for j in range(i + 1):
            count, flux = counts[old + j], fluxes[old + j]
            counts[new + j] = lower_count + pending * count
            fluxes[new + j] = lower_flux + pending * flux + leaving * count
            lower_count, lower_flux = finished * count, finished * flux
        counts[new + i + 1], fluxes[new + i + 1] = lower_count, lower_flux


@kernel
def weigh_distractors(row: Row, lucky_stored: int) -> tuple[Lanes, Lanes, Lanes]:
    """The chances of fitting and of filling memory, and the rate at which a distractor is refused.

    `lucky_stored` is how many hits take up room beyond the certain ones.
    """
    a = full = flux = splat(0.0)
    last = row.shape.distractors * row.stride
    for j in range(row.shape.distractors + 1):
        a += row.room[lucky_stored + j] * row.count[last + j]
        full += row.full[lucky_stored + j] * row.count[last + j]
        flux += row.full[lucky_stored + j] * row.flux[last + j]
    return a, full, flux


@kernel
def _weigh_lucky_hits(row: Row) -> tuple[Lanes, Lanes, Lanes]:
    """`weigh_distractors`, summed with their luck over the numbers of hits that are stored."""
    hits = row.shape.hits
    _count_finished(row, 0, hits, row.hit_count, row.hit_flux)
    a = full = flux = splat(0.0)
    for stored in range(hits + 1):
        luck, at = row.inputs[luck_field(row.shape, stored)], hits * (hits + 1) + stored
        count, hit_flux = luck * row.hit_count[at], luck * row.hit_flux[at]
        own_a, own_full, own_flux = weigh_distractors(row, stored)
        a += count * own_a
        full += count * own_full
        flux += count * own_flux + hit_flux * own_full
    return a, full, flux


@kernel
def race_at(row: Row, time: Lanes) -> State:
    """It also fills the row's tables."""
    product, log_rest = splat(1.0), -row.missed_rate * time
    for item in range(row.shape.hits + row.shape.distractors):
        row.pending[item], change = exp_and_expm1(-row.inputs[item] * time)
        row.finished[item] = -change
    for item in range(0 if row.guessing else row.shape.hits):
        if lane(product * row.finished[item], 0) < 1e-200:
            product, log_rest = splat(1.0), log_rest + log(product)
        product *= row.finished[item]

    _count_finished(row, row.shape.hits, row.shape.distractors, row.count, row.flux)
    a, full, flux = _weigh_lucky_hits(row) if row.guessing else weigh_distractors(row, 0)
    return State(time, product, log_rest, a, row.missed_rate * full + flux, full)


@kernel
def nodes_of(row: Row, start: float, width: float, position: Lanes) -> Nodes:
    """A panel of width 0 stands for a constant threshold's point mass."""
    z = splat(1.0 if row.family == EXPONENTIAL else 0.0)  # The mean of Z, for a point mass.
    log_density = log_survival = splat(-math.inf)
    if width == 0:
        log_density = splat(0.0)
    elif row.spread == 0:
        log_survival = splat(math.log(width))
    else:
        step = (((0.0 if row.anchor else row.lead) - start) - width * position) / row.spread
        z = row.anchor + step
        density, factor, exponent = density_and_survival(row.family, row.anchor, step)
        log_density = density + math.log(width / row.spread)
        log_survival = exponent + log(factor * width)
    return Nodes(start + width * position, z, log_density, log_survival)


@kernel
def first_panels(row: Row, total_rate: float, panels: NDArray[np.float64]) -> int:
    """Panels that widen from 0 as the race slows, and that break at the threshold's features."""
    count, start = 0, 0.0
    rise = peak = end = row.lead
    if row.spread > 0:
        rise, peak, end = landmarks(row.family, row.lead, row.spread, row.shape.hits)
    elif row.lead > 0:
        panels[0, 0], panels[0, 1], count = row.lead, 0.0, 1
    while start < end and count < MOST_PANELS:
        stop = min(end, max(5 * start, 12 / total_rate))
        if start < peak < stop and peak > row.spread:
            stop = peak
        if start < rise < stop:
            stop = rise
        panels[count, 0], panels[count, 1] = start, stop - start
        count, start = count + 1, stop
    return count
