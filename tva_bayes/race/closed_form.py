"""The report probability as an alternating sum (Appendices D, E, G and I), several rows at once.

With hits R, missed targets U and distractors D, the sum runs over X ⊆ R and Y ⊆ D:

    P(R) = [R = ∅]·P(τ ≤ 0) + Σ (−1)^|X| { α_q·G(ν) + (β_q·V(U) + α_q·V(Y))·H(ν) }

where q = |Y|, ν = V(U) + V(X) + V(Y), H = (P(τ > 0) − G)/ν, and α and β are repeated
differences of P(K ≥ k) and P(K = k) at k = |R| + |D| − q.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.compiling import kernel
from tva_bayes.race.lanes import Lanes, LaneTable, as_table, splat, where
from tva_bayes.race.special import log
from tva_bayes.race.thresholds import Onset, decay, onset

# Beyond these the integral is quicker than the 2^(hits + distractors) terms.
LARGEST_SET = 8
LARGEST_SUM = 12

_SUBSETS = 1 << LARGEST_SET
_ORDERS = LARGEST_SET + 1
_KEPT = 3

_WORST_CANCELLATION = 1e5
_SMALLEST_TRUSTED = 1e-280

_SIZE = np.array([subset.bit_count() for subset in range(_SUBSETS)])
_SIGN = (-1.0) ** _SIZE
_SIGNED_BINOMIAL = np.array(
    [[(-1.0) ** k * math.comb(n, k) for k in range(_ORDERS)] for n in range(_ORDERS)]
)


class Shape(NamedTuple):
    """How a row's inputs, and its derivatives, are laid out.

    First come `items` rates per ms (hits, then distractors, then the rest), then `capacities`
    values of m, then mu0 and the threshold's spread.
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
    alpha: LaneTable  # By q.
    d_alpha: LaneTable
    beta: LaneTable
    d_beta: LaneTable
    bound: LaneTable  # What α and β would be if nothing in them cancelled.
    terms: LaneTable  # By (Y, X): the two results of `decay`, then 1/ν.


@kernel
def workspace_lanes(items: int) -> int:
    return 4 * _SUBSETS + 5 * _ORDERS + _KEPT * (1 << min(items, LARGEST_SUM))


@kernel
def _carve(workspace: NDArray[np.float64], start: int) -> _Tables:
    small = start + 4 * _SUBSETS
    return _Tables(
        as_table(workspace, start),
        as_table(workspace, start + _SUBSETS),
        as_table(workspace, start + 2 * _SUBSETS),
        as_table(workspace, start + 3 * _SUBSETS),
        as_table(workspace, small),
        as_table(workspace, small + _ORDERS),
        as_table(workspace, small + 2 * _ORDERS),
        as_table(workspace, small + 3 * _ORDERS),
        as_table(workspace, small + 4 * _ORDERS),
        as_table(workspace, small + 5 * _ORDERS),
    )


@kernel
def _sum_subsets(inputs: LaneTable, first: int, count: int, sums: LaneTable) -> None:
    sums[0] = splat(0.0)
    for item in range(count):
        for subset in range(1 << item):
            sums[(1 << item) + subset] = sums[subset] + inputs[first + item]


@kernel
def _pull_back_subsets(d_sums: LaneTable, first: int, count: int, gradient: LaneTable) -> None:
    for item in range(count - 1, -1, -1):
        slope = splat(0.0)
        for subset in range(1 << item):
            slope += d_sums[(1 << item) + subset]
            d_sums[subset] += d_sums[(1 << item) + subset]
        gradient[first + item] = slope


@kernel
def _coefficient_weights(q: int, step: int) -> tuple[float, float]:
    """The weights of m[k + step] in α_q and in β_q."""
    if q == 0:
        return 1.0, 1.0 if step == 0 else 0.0
    if step > q:
        return 0.0, 0.0
    return _SIGNED_BINOMIAL[q - 1, step], _SIGNED_BINOMIAL[q, step]


@kernel
def _fill_coefficients(shape: Shape, inputs: LaneTable, tables: _Tables) -> None:
    for q in range(shape.distractors + 1):
        alpha = beta = bound = splat(0.0)
        lowest = shape.hits + shape.distractors - q
        for k in range(lowest, shape.capacities):
            in_alpha, in_beta = _coefficient_weights(q, k - lowest)
            mass = inputs[shape.items + k]
            alpha += in_alpha * mass
            beta += in_beta * mass
            bound += max(abs(in_alpha), abs(in_beta)) * mass
        tables.alpha[q], tables.beta[q], tables.bound[q] = alpha, beta, bound
        tables.d_alpha[q] = tables.d_beta[q] = splat(0.0)


@kernel
def _pull_back_coefficients(shape: Shape, tables: _Tables, gradient: LaneTable) -> None:
    for q in range(shape.distractors + 1):
        lowest = shape.hits + shape.distractors - q
        for k in range(lowest, shape.capacities):
            in_alpha, in_beta = _coefficient_weights(q, k - lowest)
            gradient[shape.items + k] += in_alpha * tables.d_alpha[q] + in_beta * tables.d_beta[q]


@kernel
def _fill_terms(shape: Shape, start: Onset, missed_rate: Lanes, tables: _Tables) -> None:
    """In a loop of their own, the slow functions of successive terms overlap in the processor."""
    for term in range(1 << (shape.hits + shape.distractors)):
        x, y = term & ((1 << shape.hits) - 1), term >> shape.hits
        rate = missed_rate + tables.distractor_rate[y] + tables.hit_rate[x]
        tables.terms[_KEPT * term + 2] = where(rate > 0.0, 1.0 / rate, 0.0)
        tables.terms[_KEPT * term], tables.terms[_KEPT * term + 1] = decay(start, rate)


@kernel
def _sum_terms(
    shape: Shape, start: Onset, missed_rate: Lanes, tables: _Tables
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """The sum, the size of its terms, and its derivatives in V(U), mu0 and the spread."""
    value = size = d_missed = d_mu0 = d_spread = splat(0.0)
    for x in range(1 << shape.hits):
        tables.d_hit_rate[x] = splat(0.0)
    for y in range(1 << shape.distractors):
        q, waiting = _SIZE[y], tables.distractor_rate[y]
        alpha, beta = tables.alpha[q], tables.beta[q]
        factor = beta * missed_rate + alpha * waiting
        sum_g = sum_h = d_rate = size_g = size_h = splat(0.0)
        for x in range(1 << shape.hits):
            term, sign = _KEPT * ((y << shape.hits) + x), _SIGN[x]
            g, moment, inverse = tables.terms[term], tables.terms[term + 1], tables.terms[term + 2]
            g_slope = start.spread * moment - start.lead * g
            h = where(inverse > 0.0, (start.started - g) * inverse, -g_slope)
            on_h = sign * factor * inverse
            slope = (sign * alpha - on_h) * g_slope - on_h * h
            tables.d_hit_rate[x] += slope
            d_rate += slope
            sum_g += sign * g
            sum_h += sign * h
            size_g += g
            size_h += inverse
            # P is continuous at τ = 0, so the terms that move that boundary cancel.
            change = sign * (alpha * tables.hit_rate[x] + (alpha - beta) * missed_rate)
            d_mu0 += change * g
            d_spread += change * moment
        value += alpha * sum_g + factor * sum_h
        size += tables.bound[q] * (size_g + (missed_rate + waiting) * start.started * size_h)
        d_missed += d_rate + beta * sum_h
        tables.d_distractor_rate[y] = d_rate + alpha * sum_h
        tables.d_alpha[q] += sum_g + waiting * sum_h
        tables.d_beta[q] += missed_rate * sum_h
    return value, size, d_missed, d_mu0, d_spread


@kernel
def closed_form(
    shape: Shape,
    family: int,
    exposure: Lanes,
    inputs: LaneTable,
    gradient: LaneTable,
    workspace: NDArray[np.float64],
    offset: int,
) -> Lanes:
    """Log-probabilities, with NaN where the sum cannot be trusted. Fills `gradient`."""
    tables = _carve(workspace, offset)
    racing = shape.hits + shape.distractors
    threshold = shape.items + shape.capacities
    missed_rate = splat(0.0)
    for item in range(racing, shape.items):
        missed_rate += inputs[item]
    _sum_subsets(inputs, 0, shape.hits, tables.hit_rate)
    _sum_subsets(inputs, shape.hits, shape.distractors, tables.distractor_rate)
    _fill_coefficients(shape, inputs, tables)
    fastest = missed_rate + tables.hit_rate[(1 << shape.hits) - 1]
    fastest += tables.distractor_rate[(1 << shape.distractors) - 1]
    start = onset(family, exposure - inputs[threshold], inputs[threshold + 1], fastest)

    _fill_terms(shape, start, missed_rate, tables)
    value, size, d_missed, d_mu0, d_spread = _sum_terms(shape, start, missed_rate, tables)
    never = start.never if shape.hits == 0 else splat(0.0)
    for k in range(shape.items, threshold):
        value += never * inputs[k]
        gradient[k] = never

    _pull_back_coefficients(shape, tables, gradient)
    _pull_back_subsets(tables.d_hit_rate, 0, shape.hits, gradient)
    _pull_back_subsets(tables.d_distractor_rate, shape.hits, shape.distractors, gradient)
    for item in range(racing, shape.items):
        gradient[item] = d_missed
    gradient[threshold], gradient[threshold + 1] = d_mu0, d_spread
    inverse = 1.0 / value
    for field in range(threshold + 2):
        gradient[field] *= inverse
    return where(value > size / _WORST_CANCELLATION + _SMALLEST_TRUSTED, log(value), math.nan)
