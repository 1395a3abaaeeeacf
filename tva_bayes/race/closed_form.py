"""The report probability as an alternating sum (Appendices D, E, G and I), several rows at once.

With hits R, missed targets U and distractors D, the sum runs over X ⊆ R and Y ⊆ D:

    P(R) = [R = ∅]·P(τ ≤ 0) + Σ (−1)^|X| { α_q·G(ν) + (β_q·V(U) + α_q·V(Y))·H(ν) }

where q = |Y|, ν = V(U) + V(X) + V(Y), H = (P(τ > 0) − G)/ν, and α and β are repeated
differences of P(K ≥ k) and P(K = k) at k = |R| + |D| − q.

With guessing, any of the hits may have been luck, and the probability is Σ_{Q ⊆ R} luck_|Q| · P(Q).
Those sums all have the terms above, so only the coefficients change. With z = |X|, and α and β
taken as if |R| − w targets were stored,

    A_qz = Σ_w (−1)^w · C(z, w) · luck_{|R|−w} · α_q        B_qz likewise, with β_q
    Γ_qz = Σ_w (−1)^w · C(z − 1, w − 1) · luck_{|R|−w} · β_q

and a term is (−1)^z { A·G(ν) + (B·V(U) + A·V(Y) + Γ·V(X))·H(ν) }.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.compiling import kernel
from tva_bayes.race.lanes import Lanes, LaneTable, as_table, splat, where
from tva_bayes.race.special import log
from tva_bayes.race.thresholds import Onset, decay, decay_exponent, onset

# With more hits and distractors than this, the integral is quicker than their subsets.
LARGEST_SET = 8

_SUBSETS = 1 << LARGEST_SET
_ORDERS = LARGEST_SET + 1
_ROOM = _SUBSETS + 21  # Tables a power of two apart would get in each other's way in the cache.
WORKSPACE_LANES = 7 * _ROOM + 5 * _ORDERS

_SMALLEST_TRUSTED = 1e-280

_SIZE = np.array([subset.bit_count() for subset in range(_SUBSETS)])
_SIGN = (-1.0) ** _SIZE
_SIGNED_BINOMIAL = np.array(
    [[(-1.0) ** k * math.comb(n, k) for k in range(_ORDERS)] for n in range(_ORDERS)]
)
# Row n lists the subsets of n items by size. Those of size k start at _FIRST_OF_SIZE[n, k].
_BY_SIZE = np.array(
    [np.resize(np.argsort(_SIZE[: 1 << n], kind="stable"), _SUBSETS) for n in range(_ORDERS)],
    np.uint16,  # With an unsigned index, Numba need not check whether it counts from the end.
)
_FIRST_OF_SIZE = np.array(
    [[(_SIZE[: 1 << n] < k).sum() for k in range(_ORDERS + 1)] for n in range(_ORDERS)], np.uint16
)


class Shape(NamedTuple):
    """How a row's inputs, and its derivatives, are laid out.

    First come `items` rates per ms (hits, then distractors, then the rest), then `capacities`
    values of m, then mu0 and the threshold's spread. With guessing, the luck for 0 to `hits`
    stored targets comes last.
    """

    hits: int
    distractors: int
    items: int
    capacities: int


class _Tables(NamedTuple):
    hit_rate: LaneTable  # By subset X.
    d_hit_rate: LaneTable
    distractor_rate: LaneTable  # By subset Y.
    d_distractor_rate: LaneTable
    g: LaneTable  # By (Y, X): the two results of `decay`, and 1/ν.
    moment: LaneTable
    inverse: LaneTable
    alpha: LaneTable  # For the q at hand, by the number w of lucky hits.
    d_alpha: LaneTable
    beta: LaneTable
    d_beta: LaneTable
    bound: LaneTable  # What α and β would be if nothing in them cancelled.


class _Coefficients(NamedTuple):
    """A, B and Γ, or a sum's derivatives in them."""

    a: Lanes
    b: Lanes
    gamma: Lanes


class _Totals(NamedTuple):
    """A sum, the size of its terms, and its derivatives in V(U), mu0 and the spread."""

    value: Lanes
    size: Lanes
    d_missed: Lanes
    d_mu0: Lanes
    d_spread: Lanes


@kernel
def _carve(workspace: NDArray[np.float64], start: int) -> _Tables:
    large, small = _ROOM, start + WORKSPACE_LANES - 5 * _ORDERS
    return _Tables(
        as_table(workspace, start),
        as_table(workspace, start + large),
        as_table(workspace, start + 2 * large),
        as_table(workspace, start + 3 * large),
        as_table(workspace, start + 4 * large),
        as_table(workspace, start + 5 * large),
        as_table(workspace, start + 6 * large),
        as_table(workspace, small),
        as_table(workspace, small + _ORDERS),
        as_table(workspace, small + 2 * _ORDERS),
        as_table(workspace, small + 3 * _ORDERS),
        as_table(workspace, small + 4 * _ORDERS),
    )


@kernel
def luck_field(shape: Shape, stored: int) -> int:
    return shape.items + shape.capacities + 2 + stored


@kernel
def used_fields(shape: Shape, guessing: bool) -> int:
    return luck_field(shape, shape.hits + 1 if guessing else 0)


@kernel
def _sum_subsets(
    inputs: LaneTable, first: int, count: int, sums: LaneTable, d_sums: LaneTable
) -> None:
    sums[0] = d_sums[0] = splat(0.0)
    for item in range(count):
        for subset in range(1 << item):
            sums[(1 << item) + subset] = sums[subset] + inputs[first + item]
            d_sums[(1 << item) + subset] = splat(0.0)


@kernel
def _pull_back_subsets(d_sums: LaneTable, first: int, count: int, gradient: LaneTable) -> None:
    for item in range(count - 1, -1, -1):
        slope = splat(0.0)
        for subset in range(1 << item):
            slope += d_sums[(1 << item) + subset]
            d_sums[subset] += d_sums[(1 << item) + subset]
        gradient[first + item] = slope


@kernel
def _fill_differences(
    shape: Shape, q: int, most_lucky: int, inputs: LaneTable, tables: _Tables
) -> None:
    """α_q and β_q for each number of lucky hits."""
    room = splat(0.0)
    for k in range(shape.hits + shape.distractors + 1, shape.capacities):
        room += inputs[shape.items + k]
    for lucky in range(most_lucky + 1):
        alpha = beta = bound = splat(0.0)
        lowest = shape.hits - lucky + shape.distractors - q
        for step in range(min(q + 1, shape.capacities - lowest)):
            mass = inputs[shape.items + lowest + step]
            alpha += _SIGNED_BINOMIAL[max(q - 1, 0), step] * mass
            beta += _SIGNED_BINOMIAL[q, step] * mass
            bound += abs(_SIGNED_BINOMIAL[q, step]) * mass
        if q == 0:  # α_0 is P(K ≥ lowest).
            alpha = bound = room = room + alpha
        tables.alpha[lucky], tables.beta[lucky], tables.bound[lucky] = alpha, beta, bound
        tables.d_alpha[lucky] = tables.d_beta[lucky] = splat(0.0)


@kernel
def _pull_back_differences(
    shape: Shape, q: int, most_lucky: int, tables: _Tables, gradient: LaneTable
) -> None:
    d_room = splat(0.0)
    for lucky in range(most_lucky, -1, -1):
        d_alpha, d_beta = tables.d_alpha[lucky], tables.d_beta[lucky]
        if q == 0:
            d_alpha = d_room = d_room + d_alpha
        lowest = shape.hits - lucky + shape.distractors - q
        for step in range(min(q + 1, shape.capacities - lowest)):
            gradient[shape.items + lowest + step] += (
                _SIGNED_BINOMIAL[max(q - 1, 0), step] * d_alpha + _SIGNED_BINOMIAL[q, step] * d_beta
            )
    if q == 0:
        for k in range(shape.hits + shape.distractors + 1, shape.capacities):
            gradient[shape.items + k] += d_room


@kernel
def _luck_weights(z: int, lucky: int) -> tuple[float, float]:
    """The weight of α in A and of β in B, and that of β in Γ."""
    return _SIGNED_BINOMIAL[z, lucky], -_SIGNED_BINOMIAL[z - 1, lucky - 1] if lucky else 0.0


@kernel
def _mix_luck(
    shape: Shape, z: int, inputs: LaneTable, tables: _Tables
) -> tuple[_Coefficients, Lanes]:
    """The coefficients of subsets of z hits, and what they would be if nothing cancelled."""
    a = b = gamma = bound = splat(0.0)
    for lucky in range(z + 1):
        luck = inputs[luck_field(shape, shape.hits - lucky)]
        weight, in_gamma = _luck_weights(z, lucky)
        a += weight * luck * tables.alpha[lucky]
        b += weight * (luck * tables.beta[lucky])
        gamma += in_gamma * (luck * tables.beta[lucky])
        bound += abs(weight) * luck * tables.bound[lucky]
    return _Coefficients(a, b, gamma), bound


@kernel
def _pull_back_luck(
    shape: Shape,
    z: int,
    slopes: _Coefficients,
    inputs: LaneTable,
    tables: _Tables,
    gradient: LaneTable,
) -> None:
    for lucky in range(z + 1):
        field = luck_field(shape, shape.hits - lucky)
        weight, in_gamma = _luck_weights(z, lucky)
        on_alpha, on_beta = weight * slopes.a, weight * slopes.b + in_gamma * slopes.gamma
        gradient[field] += on_alpha * tables.alpha[lucky] + on_beta * tables.beta[lucky]
        tables.d_alpha[lucky] += on_alpha * inputs[field]
        tables.d_beta[lucky] += on_beta * inputs[field]


@kernel
def _fill_terms(shape: Shape, start: Onset, missed_rate: Lanes, tables: _Tables) -> None:
    count = 1 << (shape.hits + shape.distractors)
    for term in range(count):
        x, y = term & ((1 << shape.hits) - 1), term >> shape.hits
        rate = missed_rate + tables.distractor_rate[y] + tables.hit_rate[x]
        tables.g[term], tables.moment[term] = decay_exponent(start, rate), rate * start.spread
        tables.inverse[term] = where(rate > 0.0, 1.0 / rate, 0.0)
    decay(start, count, tables.g, tables.moment)


@kernel
def _add_terms(
    shape: Shape,
    q: int,
    sizes: tuple[int, int],
    coefficients: _Coefficients,
    bound: Lanes,
    start: Onset,
    missed_rate: Lanes,
    tables: _Tables,
    totals: _Totals,
) -> tuple[_Totals, _Coefficients]:
    """Add the terms with q distractors and a number of hits in the range `sizes`."""
    a, b, gamma = coefficients
    has_gamma = sizes[0] > 0
    value, size, d_missed, d_mu0, d_spread = totals
    first, last = _FIRST_OF_SIZE[shape.hits, sizes[0]], _FIRST_OF_SIZE[shape.hits, sizes[1]]
    d_a = all_h = d_gamma = size_g = size_h = splat(0.0)
    for i in range(_FIRST_OF_SIZE[shape.distractors, q], _FIRST_OF_SIZE[shape.distractors, q + 1]):
        y = _BY_SIZE[shape.distractors, i]
        waiting = tables.distractor_rate[y]
        factor = b * missed_rate + a * waiting
        sum_h = d_rate = inverses = splat(0.0)
        for j in range(first, last):
            x = _BY_SIZE[shape.hits, j]
            term, sign, hit_rate = (y << shape.hits) + x, _SIGN[x], tables.hit_rate[x]
            g, moment, inverse = tables.g[term], tables.moment[term], tables.inverse[term]
            g_slope = sign * (start.spread * moment - start.lead * g)
            h = where(inverse > 0.0, sign * (start.started - g) * inverse, -g_slope)
            on_h = (factor + gamma * hit_rate if has_gamma else factor) * inverse
            slope = (a - on_h) * g_slope - on_h * h
            tables.d_hit_rate[x] += slope + gamma * h if has_gamma else slope
            d_rate += slope
            d_a += sign * g
            sum_h += h
            if has_gamma:
                d_gamma += hit_rate * h
            size_g += g
            inverses += inverse
            # P is continuous at τ = 0, so the terms that move that boundary cancel.
            change = sign * ((a - gamma) * hit_rate + (a - b) * missed_rate)
            d_mu0 += change * g
            d_spread += change * moment
        d_missed += d_rate + b * sum_h
        tables.d_distractor_rate[y] += d_rate + a * sum_h
        d_a += waiting * sum_h
        all_h += sum_h
        # Γ's part of a term is at most P(τ > 0) times its bound.
        size_h += (missed_rate + waiting) * inverses + (last - first if has_gamma else 0)
    d_b = missed_rate * all_h
    value += a * d_a + b * d_b + gamma * d_gamma
    size += bound * (size_g + start.started * size_h)
    return _Totals(value, size, d_missed, d_mu0, d_spread), _Coefficients(d_a, d_b, d_gamma)


@kernel
def _sum_terms(
    shape: Shape,
    guessing: bool,
    start: Onset,
    missed_rate: Lanes,
    inputs: LaneTable,
    tables: _Tables,
    gradient: LaneTable,
) -> _Totals:
    """It also adds the derivatives in m and in the luck to `gradient`."""
    zero = splat(0.0)
    totals, most_lucky = _Totals(zero, zero, zero, zero, zero), shape.hits if guessing else 0
    for q in range(shape.distractors + 1):
        _fill_differences(shape, q, most_lucky, inputs, tables)
        for z in range(most_lucky + 1):
            if guessing:
                sizes = z, z + 1
                coefficients, bound = _mix_luck(shape, z, inputs, tables)
            else:  # Subsets of every size have the same coefficients.
                sizes = 0, shape.hits + 1
                coefficients = _Coefficients(tables.alpha[0], tables.beta[0], zero)
                bound = tables.bound[0]
            totals, slopes = _add_terms(
                shape, q, sizes, coefficients, bound, start, missed_rate, tables, totals
            )
            if guessing:
                _pull_back_luck(shape, z, slopes, inputs, tables, gradient)
            else:
                tables.d_alpha[0], tables.d_beta[0] = slopes.a, slopes.b
        _pull_back_differences(shape, q, most_lucky, tables, gradient)
    return totals


@kernel
def _never_started(
    shape: Shape, guessing: bool, start: Onset, inputs: LaneTable, gradient: LaneTable
) -> Lanes:
    """The part of the sum in which the race does not start. It begins the gradient."""
    weight = splat(1.0 if shape.hits == 0 else 0.0)
    if guessing:
        weight = inputs[luck_field(shape, 0)]
    mass = splat(0.0)
    for field in range(shape.items, shape.items + shape.capacities):
        mass += inputs[field]
        gradient[field] = weight * start.never
    if guessing:
        for stored in range(shape.hits + 1):
            gradient[luck_field(shape, stored)] = splat(0.0)
        gradient[luck_field(shape, 0)] = mass * start.never
    return weight * mass * start.never


@kernel
def closed_form(
    shape: Shape,
    guessing: bool,
    family: int,
    exposure: Lanes,
    inputs: LaneTable,
    gradient: LaneTable,
    workspace: NDArray[np.float64],
    offset: int,
    worst_cancellation: int,
) -> Lanes:
    """Log-probabilities, with NaN where the sum cannot be trusted. Fills `gradient`."""
    tables = _carve(workspace, offset)
    racing = shape.hits + shape.distractors
    threshold = shape.items + shape.capacities
    missed_rate = splat(0.0)
    for item in range(racing, shape.items):
        missed_rate += inputs[item]
    _sum_subsets(inputs, 0, shape.hits, tables.hit_rate, tables.d_hit_rate)
    _sum_subsets(
        inputs, shape.hits, shape.distractors, tables.distractor_rate, tables.d_distractor_rate
    )
    fastest = missed_rate + tables.hit_rate[(1 << shape.hits) - 1]
    fastest += tables.distractor_rate[(1 << shape.distractors) - 1]
    start = onset(family, exposure - inputs[threshold], inputs[threshold + 1], fastest)

    _fill_terms(shape, start, missed_rate, tables)
    value = _never_started(shape, guessing, start, inputs, gradient)
    totals = _sum_terms(shape, guessing, start, missed_rate, inputs, tables, gradient)
    value += totals.value

    _pull_back_subsets(tables.d_hit_rate, 0, shape.hits, gradient)
    _pull_back_subsets(tables.d_distractor_rate, shape.hits, shape.distractors, gradient)
    for item in range(racing, shape.items):
        gradient[item] = totals.d_missed
    gradient[threshold], gradient[threshold + 1] = totals.d_mu0, totals.d_spread
    inverse = 1.0 / value
    for field in range(used_fields(shape, guessing)):
        gradient[field] *= inverse
    is_trusted = value > totals.size / worst_cancellation + _SMALLEST_TRUSTED
    return where(is_trusted, log(value), math.nan)
