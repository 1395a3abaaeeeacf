"""The fitted trials as data for the likelihood, and the limits that they set on parameters."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tva_bayes.data.values import Places
from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.guessing import stored_subsets, with_guesses
from tva_bayes.model.maths import Array, Arrays, Maths
from tva_bayes.race.rows import Rows, arrange, roles_of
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
    """`edges` that shape one subject's coordinates: also a Gaussian t0's, which sigma0 blurs."""
    if design.group:
        return {}
    t0 = design.parameters.get("t0")
    is_blurred = t0 and t0.link_name == "identity" and "sigma0" in design.parameters
    blurred = {"t0": Edge("t0", +1, 0.0)} if is_blurred and not design.model.guessing else {}
    return edges(design) | blurred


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
    trial = np.arange(len(reported))
    if design.model.guessing:
        trial, reported, terms = stored_subsets(design, data)
        if "guess_cell" in data:  # The terms index the cells themselves.
            data["guess_cell"] = np.arange(data["guess_cell"].max(initial=0) + 1)
        data |= terms
    else:
        score = reported.sum(axis=1)
        _refuse_impossible(design, score, tables.exposure)
        for name, edge in (edges(design) | sampled_edges(design)).items():
            if edge.side > 0:
                far = tables.exposure.max(initial=0) + _NO_LIMIT
                data[f"{name}_limit"] = np.full(tables.lengths[2], far)
                np.minimum.at(
                    data[f"{name}_limit"], tables.index[score > 0, 2], tables.exposure[score > 0]
                )
            else:
                data[f"{name}_limit"] = np.zeros(tables.lengths[1])
                np.maximum.at(data[f"{name}_limit"], tables.index[:, 1], score - 1.0)

    distractor = tables.distractor[trial]
    roles = roles_of(tables.target[trial] | distractor, distractor, reported)
    sizes = (*tables.lengths, design.max_k + 1)
    rows = arrange(roles, tables.index[trial], tables.exposure[trial], sizes)
    by_trial = {"trial_row": tables.index, "exposure": tables.exposure}
    return data | by_trial | dict(zip(ROW_KEYS, rows, strict=True))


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
    logp = kernel(family, *race, *(data[key] for key in ROW_KEYS))[0]
    if design.model.guessing:
        logp = with_guesses(design, logp, values["guess"], data, maths)
    return logp, race
