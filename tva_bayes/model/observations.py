"""The fitted trials as data for the likelihood, and the limits that they set on parameters."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tva_bayes.data.values import Places
from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.guessing import luck, luck_data, lucky_hits
from tva_bayes.model.maths import Array, Arrays, Maths
from tva_bayes.race.rows import Floats, Rows, arrange, distinct_rows, roles_of
from tva_bayes.race.thresholds import family_code

ROW_KEYS = tuple(f"rows_{field}" for field in Rows._fields)
_NO_LIMIT = 1000.0  # ms past the longest exposure, for rows without a hit.


class Edge(NamedTuple):
    """A parameter beyond whose `name_limit` some trial becomes impossible."""

    name: str
    side: int  # +1 where the limit is above the allowed values, −1 where it is below.
    softness: float  # On the link scale, about the width of a posterior that leans on it.


def edges(design: Design) -> dict[str, Edge]:
    """A traditional K exceeds the best score less 1. A sharp threshold precedes every hit."""
    if design.model.guessing:
        return {}
    found = []
    location = _sharp_location(design)
    if location in design.parameters:
        is_ms = design.parameters[location].link_name == "identity"
        found.append(Edge(location, +1, 2.0 if is_ms else 0.2))
    if design.model.capacity == "traditional" and "K" in design.parameters:
        found.append(Edge("K", -1, 0.1))
    return {edge.name: edge for edge in found}


def sampled_edges(design: Design) -> dict[str, Edge]:
    """`edges` that shape one subject's coordinates: also t0's where sigma0 or guessing blurs it."""
    if design.group:
        return {}
    t0 = design.parameters.get("t0")
    is_blurred = "sigma0" in design.parameters or design.model.guessing
    if t0 and t0.link_name == "identity" and is_blurred:
        return edges(design) | {"t0": Edge("t0", +1, 0.0)}
    return edges(design)


def _sharp_location(design: Design) -> str:
    """The name of the earliest that t0 can be, if there is an earliest."""
    distribution, location, spread = design.threshold
    is_constant = spread is None or not design.fixed.get(spread.name, np.ones(1)).any()
    return location.name if location and (is_constant or distribution == "exponential") else ""


def limit(design: Design, edge: Edge, raw: Arrays, data: Arrays, maths: Maths) -> Array:
    """An edge in each row of its table, kept just within the parameter's own bounds."""
    parameter, value = design.parameters[edge.name], data[f"{edge.name}_limit"]
    if edge.side > 0 and design.has("persistence"):
        persistence = equations.parameter_value(design, "persistence", raw, data, maths)
        value = value + persistence[..., 0] * data["unmasked"]
    if math.isfinite(parameter.upper):
        value = -maths.maximum(-value, 1e-9 - parameter.upper)
    return maths.maximum(value, parameter.lower + 1e-9) if math.isfinite(parameter.lower) else value


def observe(design: Design) -> Arrays:
    """Every array that the likelihood of the design's own trials needs."""
    tables = design.own_tables
    data, reported = dict(tables.data), design.trials["reported"].values
    score, index, sizes = reported.sum(axis=1), tables.index, (*tables.lengths, design.max_k + 1)
    if design.model.guessing:
        first_luck, more = luck_data(design, data)
        if "guess_cell" in data:  # The luck indexes the cells itself.
            data["guess_cell"] = np.arange(data["guess_cell"].max(initial=0) + 1)
        data |= more
        index, sizes = np.column_stack([index, first_luck]), (*sizes, len(data["luck_label"]))
    else:
        _refuse_impossible(design, score, tables.exposure)
    for name, edge in (edges(design) | sampled_edges(design)).items():
        if edge.side > 0:
            data[f"{name}_limit"] = _shortest_seen(design, score)
        else:
            data[f"{name}_limit"] = np.zeros(tables.lengths[1])
            np.maximum.at(data[f"{name}_limit"], tables.index[:, 1], score - 1.0)

    roles = roles_of(tables.target | tables.distractor, tables.distractor, reported)
    rows = arrange(roles, index, tables.exposure, sizes)
    by_trial = {"trial_row": tables.index, "exposure": tables.exposure}
    return data | by_trial | dict(zip(ROW_KEYS, rows, strict=True))


def _shortest_seen(design: Design, score: Array) -> Floats:
    """For each threshold, the shortest exposure with a hit, or with more than luck could give."""
    tables, seen = design.own_tables, score > 0
    row = tables.index[:, 2]
    if design.model.guessing:
        first, level = distinct_rows(np.column_stack([row, tables.exposure]))
        start = np.searchsorted(row[first], row[first])

        def so_far(values: Array) -> Floats:
            totals = np.append(0, np.bincount(level, values).cumsum())
            return np.asarray(totals[1:] - totals[start])

        lucky = so_far(lucky_hits(design))
        seen &= (so_far(score) > 1 + lucky + 3 * np.sqrt(lucky))[level]
    shortest = np.full(tables.lengths[2], tables.exposure.max(initial=0) + _NO_LIMIT)
    np.minimum.at(shortest, row[seen], tables.exposure[seen])
    return shortest


def _refuse_impossible(design: Design, score: Array, exposure: Array) -> None:
    most = design.max_k
    if design.model.capacity == "traditional" and design.has("K"):
        most = math.ceil(
            design.fixed["K"][0] if "K" in design.fixed else design.parameters["K"].upper
        )
    elif "m" in design.fixed:
        most = int(np.flatnonzero(design.fixed["m"])[-1]) + 1
    places, advice = Places.of(design.frame), "Loosen that limit, or let the model guess."
    places.refuse(
        score > most,
        lambda i: f"{score[i]} targets were reported, but K is at most {most}. {advice}",
    )

    name = _sharp_location(design)
    if design.has(name):
        earliest = design.fixed[name][0] if name in design.fixed else design.parameters[name].lower
        persistence = design.fixed.get("persistence", [math.inf * design.has("persistence")])[0]
        seen = exposure + np.where(design.trials["masked"].values, 0, np.nan_to_num(persistence))
        places.refuse(
            (score > 0) & (seen <= earliest),
            f"a target was reported, but {name} is at least {earliest:g} ms and the exposure is no "
            f"longer. {advice}",
        )


def trial_logp(
    design: Design, raw: Arrays, data: Arrays, maths: Maths, kernel: Callable[..., Array]
) -> tuple[Array, equations.Race]:
    """Each trial's log-probability. `kernel` is `log_likelihood` or its Op."""
    values = equations.parameter_values(design, raw, data, maths)
    race = equations.race(design, values, data, maths)
    family = family_code(design.threshold.distribution)
    rows = (data[key] for key in ROW_KEYS)
    return kernel(family, *race, luck(values, data, maths), *rows)[0], race
