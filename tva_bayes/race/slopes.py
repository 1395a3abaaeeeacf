"""The integrand's gradient, by going backwards through the recursions that gave its value."""

from typing import NamedTuple

from tva_bayes.race.closed_form import luck_field
from tva_bayes.race.compiling import kernel
from tva_bayes.race.integrand import Row, State, weigh_distractors
from tva_bayes.race.lanes import Lanes, LaneTable, splat


class Slopes(NamedTuple):
    """A gradient in the row's inputs, and in the results of its two recursions."""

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
        gain = leaving = splat(0.0)
        on_count, on_flux = d_count[0], d_flux[0]
        for j in range(i + 1):
            count, flux = counts[old + j], fluxes[old + j]
            on_next_count, on_next_flux = d_count[j + 1], d_flux[j + 1]
            if_pending = on_count + rate * on_flux
            gain += (on_next_count - if_pending) * count + (on_next_flux - on_flux) * flux
            leaving += on_flux * count
            d_count[j] = pending * if_pending + finished * on_next_count
            d_flux[j] = pending * on_flux + finished * on_next_flux
            on_count, on_flux = on_next_count, on_next_flux
        slopes[item] += pending * (time * gain + leaving)


@kernel
def _add_state_slopes(
    row: Row, stored: int, on_a: Lanes, on_b: Lanes, on_full: Lanes, slopes: Slopes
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
def _add_certain_hits(row: Row, state: State, on_a: Lanes, on_b: Lanes, slopes: Slopes) -> Lanes:
    """Gives the rate at which finishing hits add to A."""
    share, arriving = on_a * state.a + on_b * state.b, splat(0.0)
    for item in range(row.shape.hits):
        odds = row.pending[item] / row.finished[item]
        slopes.inputs[item] += share * state.time * odds
        arriving += row.inputs[item] * odds
    _add_state_slopes(row, row.shape.hits, on_a, on_b, on_b * row.missed_rate, slopes)
    return state.a * arriving


@kernel
def _add_lucky_hits(row: Row, state: State, on_a: Lanes, on_b: Lanes, slopes: Slopes) -> Lanes:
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
    _pull_back_counts(row, 0, hits, state.time, tables, slopes.inputs)
    return arriving


@kernel
def add_slopes(
    row: Row, state: State, on_a: Lanes, on_b: Lanes, on_z: Lanes, slopes: Slopes
) -> None:
    """Add the gradient of on_a·A + on_b·B. `on_z` is what `on_a` would be for Z times A."""
    shape = row.shape
    share = on_a * state.a + on_b * state.b
    for item in range(shape.hits + shape.distractors, shape.items):
        slopes.inputs[item] += on_b * state.full - share * state.time

    for j in range(shape.distractors + 1):
        slopes.count[j] = slopes.flux[j] = splat(0.0)
    if row.guessing:
        arriving = _add_lucky_hits(row, state, on_a, on_b, slopes)
    else:
        arriving = _add_certain_hits(row, state, on_a, on_b, slopes)
    tables = row.count, row.flux, slopes.count, slopes.flux
    _pull_back_counts(row, shape.hits, shape.distractors, state.time, tables, slopes.inputs)

    # Averaging dP/dτ over Z avoids dividing by a small spread.
    rise = arriving - row.missed_rate * (state.a - state.full)
    slopes.inputs[shape.items + shape.capacities] -= on_a * rise
    slopes.inputs[shape.items + shape.capacities + 1] -= on_z * rise
