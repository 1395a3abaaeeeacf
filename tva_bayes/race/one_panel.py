"""The integral from a single polynomial through the race's state, which is smooth in time.

Only the threshold's distribution has sharp features. So A and B are interpolated over all the
time that the race can last, and the interpolating polynomial is integrated against that
distribution. This comes to one weight for each node, shared by all rows that have the same
exposure and threshold. It takes about a quarter of the nodes that panels would.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tva_bayes.race.compiling import kernel
from tva_bayes.race.integrand import GROUPS, RULE, Row, first_panels, gauss_rule, nodes_of, race_at
from tva_bayes.race.lanes import WIDTH, LaneTable, as_table, splat, total
from tva_bayes.race.slopes import Slopes, add_slopes
from tva_bayes.race.special import exp
from tva_bayes.race.thresholds import landmarks

_MOST_NODES = 48
_MOST_GROUPS = _MOST_NODES // WIDTH
# For the two highest Legendre coefficients. The integral's error is a thousandth of theirs or less.
_TOLERANCE = 1e-8
_SMALLEST_TRUSTED = 1e-150
# A rule's rows are the nodes, their weights, and then these.
_EVEN_ROW, _ODD_ROW, _FIRST_COEFFICIENT = 2, 3, 4
_ROWS = _FIRST_COEFFICIENT + _MOST_NODES


def _padded_rule(count: int) -> NDArray[np.float64]:
    """The rows of `gauss_rule`, then what each value adds to each Legendre coefficient."""
    rule, table = gauss_rule(count), np.zeros((_ROWS, _MOST_NODES))
    legendre = np.polynomial.legendre.legvander(2 * rule[0] - 1, count - 1).T
    table[:_FIRST_COEFFICIENT, :count] = rule
    shares = (2 * np.arange(count)[:, None] + 1) * legendre * rule[1]
    table[_FIRST_COEFFICIENT : _FIRST_COEFFICIENT + count, :count] = shares
    return table


_RULES = np.stack([_padded_rule(WIDTH * groups) for groups in range(1, _MOST_GROUPS + 1)])


class Weights(NamedTuple):
    """The nodes' weights, which are kept from one row to the next."""

    made_for: NDArray[np.float64]  # The lead, spread, end and number of groups of nodes.
    values: NDArray[np.float64]  # (3, node): for τ's density, its survival, and Z times its density
    moments: NDArray[np.float64]  # Room to work in.


@kernel
def new_weights() -> Weights:
    return Weights(np.zeros(4), np.empty(3 * _MOST_NODES), np.empty(3 * _MOST_NODES * WIDTH))


@kernel
def _rule(groups: int) -> LaneTable:
    return as_table(_RULES, (groups - 1) * _ROWS * _MOST_GROUPS)


@kernel
def _weigh_nodes(
    row: Row, total_rate: float, end: float, groups: int, panels: NDArray[np.float64], out: Weights
) -> None:
    """Integrate each Legendre polynomial against the threshold, and share those among the nodes."""
    count, panel_rule, moments = groups * WIDTH, as_table(RULE, 0), as_table(out.moments, 0)
    for i in range(3 * count):
        moments[i] = splat(0.0)
    for panel in range(first_panels(row, total_rate, panels)):
        for group in range(GROUPS):
            nodes = nodes_of(row, panels[panel, 0], panels[panel, 1], panel_rule[group])
            density = panel_rule[GROUPS + group] * exp(nodes.log_density)
            survival = panel_rule[GROUPS + group] * exp(nodes.log_survival)
            x, previous, legendre = nodes.time * (2 / end) - 1.0, splat(0.0), splat(1.0)
            for k in range(count):
                moments[3 * k] += density * legendre
                moments[3 * k + 1] += survival * legendre
                moments[3 * k + 2] += density * nodes.z * legendre
                share = k / (k + 1)
                previous, legendre = legendre, (1 + share) * x * legendre - share * previous

    rule, values = _rule(groups), as_table(out.values, 0)
    for i in range(3 * groups):
        values[i] = splat(0.0)
    for k in range(count):
        first = (_FIRST_COEFFICIENT + k) * _MOST_GROUPS
        for kind in range(3):
            moment = total(moments[3 * k + kind])
            for group in range(groups):
                values[3 * group + kind] += moment * rule[first + group]


@kernel
def one_panel(
    row: Row,
    total_rate: float,
    never: float,
    worst_cancellation: int,
    weights: Weights,
    panels: NDArray[np.float64],
    slopes: Slopes,
) -> float:
    """P, or NaN if it cannot be trusted. It adds P's gradient to `slopes`.

    `never` is the part of P in which the race does not start.
    """
    end = landmarks(row.family, row.lead, row.spread, row.shape.hits)[2] if row.spread else row.lead
    # So many nodes follow exp(−total_rate·time) closely enough.
    needed = 6 + 5 * math.sqrt(total_rate * end)
    if not (row.lead > 0 and needed <= _MOST_NODES):
        return math.nan
    groups = math.ceil(needed / WIDTH)
    wanted, made_for = (row.lead, row.spread, end, float(groups)), weights.made_for
    if wanted != (made_for[0], made_for[1], made_for[2], made_for[3]):
        _weigh_nodes(row, total_rate, end, groups, panels, weights)
        made_for[0], made_for[1], made_for[2], made_for[3] = wanted

    rule, values = _rule(groups), as_table(weights.values, 0)
    mass = size = even = odd = splat(0.0)
    for group in range(groups):
        state = race_at(row, end * rule[group])
        factor = state.product * exp(state.log_rest)
        on_a, on_b = factor * values[3 * group], factor * values[3 * group + 1]
        add_slopes(row, state, on_a, on_b, factor * values[3 * group + 2], slopes)
        mass += on_a * state.a + on_b * state.b
        both = factor * (state.a + end * state.b)
        size += both
        even += both * rule[_EVEN_ROW * _MOST_GROUPS + group]
        odd += both * rule[_ODD_ROW * _MOST_GROUPS + group]
    found = never + total(mass)
    is_smooth = abs(total(even)) + abs(total(odd)) < _TOLERANCE * found
    is_large = found > total(size) / worst_cancellation + _SMALLEST_TRUSTED
    return found if is_smooth and is_large else math.nan
