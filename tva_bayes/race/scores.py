"""The score's distribution and p_E, as positive integrals that serve a whole display at once.

Items are counted by the recursion that counts distractors, so no subset is ever listed.
"""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.closed_form import Shape
from tva_bayes.race.compiling import array, entry_point, kernel
from tva_bayes.race.displays import MOST_ITEMS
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
from tva_bayes.race.lanes import WIDTH, Lanes, LaneTable, as_table, splat, total
from tva_bayes.race.rows import PER_MS, Floats
from tva_bayes.race.special import exp
from tva_bayes.race.thresholds import log_never_started

_HEADROOM = 40.0  # Added to exponents, so that a p_E near 1e-300 loses no nodes to underflow.


@kernel
def _add_nodes(
    targets: Row, distractors: Row, m: Floats, on_a: Lanes, on_b: Lanes, scores: Floats
) -> None:
    """Add A and B at the nodes where both rows were last evaluated."""
    shown, others = targets.shape.distractors, distractors.shape.distractors
    for score in range(min(shown + 1, len(m))):
        fits = mass = splat(0.0)
        count = targets.count[shown * targets.stride + score]
        flux = targets.flux[shown * targets.stride + score]
        for j in range(len(m) - score):
            leaving = splat(0.0)
            if j <= others:
                at = others * distractors.stride + j
                fits += distractors.count[at]
                leaving = flux * distractors.count[at] + count * distractors.flux[at]
            mass += m[score + j] * (on_a * count * fits + on_b * leaving)
        scores[score] += total(mass)


@kernel
def _add_arrivals(row: Row, m: Floats, weight: Lanes, fits: LaneTable, stored: Floats) -> None:
    """Add the rate at which each item finishes and finds room, at the nodes last evaluated."""
    # fits[j]: the chance of room if j earlier items have finished, whatever the later ones do.
    for j in range(row.shape.items):
        fits[j] = splat(m[j + 1 :].sum())
    for item in range(row.shape.items - 1, -1, -1):
        room = splat(0.0)
        for j in range(item + 1):
            room += row.count[item * row.stride + j] * fits[j]
        for j in range(item):
            fits[j] = row.pending[item] * fits[j] + row.finished[item] * fits[j + 1]
        stored[item] += row.inputs[item] * total(weight * row.pending[item] * room)


_TABLE, _COLUMN = array(numba.float64, 2), array(numba.float64, 1)


@entry_point(numba.int64, _TABLE, array(numba.boolean, 2), _TABLE, _COLUMN, _COLUMN)
def score_probabilities(
    family: int,
    rates: Floats,
    distractor: NDArray[np.bool_],
    m: Floats,
    lead: Floats,
    spread: Floats,
) -> Floats:
    """P(score) for each display, which has at most `MOST_ITEMS` rates above 0."""
    scores = np.zeros((len(rates), rates.shape[1] + 1))
    room = row_lanes(MOST_ITEMS)
    workspace, panels = np.empty(2 * room * WIDTH), np.empty((MOST_PANELS, 4))
    by_kind, rule = np.empty((2, MOST_ITEMS)), as_table(RULE, 0)
    for i in range(len(rates)):
        shown, others, total_rate = 0, 0, 0.0
        for item in range(rates.shape[1]):
            rate = rates[i, item] * PER_MS
            total_rate += rate
            if rate > 0 and distractor[i, item]:
                by_kind[1, others], others = rate, others + 1
            elif rate > 0:
                by_kind[0, shown], shown = rate, shown + 1
        shapes = Shape(0, shown, shown, 0), Shape(0, others, others, 0)
        targets = new_row(shapes[0], family, lead[i], spread[i], by_kind[0], workspace, 0)
        distractors = new_row(shapes[1], family, lead[i], spread[i], by_kind[1], workspace, room)
        scores[i, 0] = m[i].sum() * math.exp(log_never_started(family, lead[i], targets.spread))
        for panel in range(first_panels(targets, total_rate, panels)):
            start, width = panels[panel, 0], panels[panel, 1]
            for group in range(GROUPS):
                nodes = nodes_of(targets, start, width, rule[group])
                for row in targets, distractors:
                    race_at(row, nodes.time)
                on_a = rule[GROUPS + group] * exp(nodes.log_density)
                on_b = rule[GROUPS + group] * exp(nodes.log_survival)
                _add_nodes(targets, distractors, m[i], on_a, on_b, scores[i])
    return scores


@entry_point(numba.int64, _TABLE, _TABLE, _COLUMN, _COLUMN)
def encoding_probabilities(
    family: int, rates: Floats, m: Floats, lead: Floats, spread: Floats
) -> Floats:
    """p_E for each display, which has at most `MOST_ITEMS` rates above 0."""
    stored, room = np.zeros(rates.shape), row_lanes(MOST_ITEMS)
    workspace, panels = np.empty((room + MOST_ITEMS) * WIDTH), np.empty((MOST_PANELS, 4))
    inputs, rule = np.empty(MOST_ITEMS), as_table(RULE, 0)
    for i in range(len(rates)):
        shown, total_rate = 0, 0.0
        for rate in rates[i]:
            if rate > 0:
                inputs[shown], shown = rate * PER_MS, shown + 1
                total_rate += rate * PER_MS
        row = new_row(Shape(0, shown, shown, 0), family, lead[i], spread[i], inputs, workspace, 0)
        found = np.zeros(shown)
        for panel in range(first_panels(row, total_rate, panels)):
            for group in range(GROUPS):
                nodes = nodes_of(row, panels[panel, 0], panels[panel, 1], rule[group])
                race_at(row, nodes.time)
                weight = rule[GROUPS + group] * exp(nodes.log_survival + _HEADROOM)
                _add_arrivals(row, m[i], weight, as_table(workspace, room), found)
        for item in range(rates.shape[1] - 1, -1, -1):
            if rates[i, item] > 0:
                shown -= 1
                stored[i, item] = min(found[shown] * math.exp(-_HEADROOM), 1.0)
    return stored
