"""The named variables of a posterior or a PyMC model, and the way back from them to `Draws`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tva_bayes.families.maths import NUMPY, Array, Maths
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.formulas.predictors import Effect
from tva_bayes.model.results import reported_effects
from tva_bayes.model.structure import Structure

type Coords = dict[str, Sequence[Any]]


class Variable(NamedTuple):
    value: Array
    coords: Coords
    """The labels along each of its own axes."""


def label_coords(name: str, labels: Sequence[str]) -> Coords:
    if not labels:
        return {}
    is_numbered = all(label.isdecimal() for label in labels)
    return {f"{name}_label": [int(label) for label in labels] if is_numbered else list(labels)}


def _labelled(name: str, value: Array, labels: Sequence[str]) -> Variable:
    return Variable(value if labels else value[..., 0], label_coords(name, labels))


def _title(effect: Effect) -> str:
    return f"{effect.parameter}: {effect.term}"


def deviation_coords(bound: BoundModel) -> Coords:
    names = []
    for effect in bound.varying:
        parameter = bound.parameters[effect.parameter]
        labels = list(parameter.labels)
        if parameter.deviation_of:
            labels = [labels[parameter.deviation_of.index(i)] for i in range(parameter.deviations)]
        names += [f"{_title(effect)} [{label}]" for label in labels] or [_title(effect)]
    return {"subject": bound.subjects, "deviation_label": names}


def variables_of(bound: BoundModel, drawn: Draws, maths: Maths) -> dict[str, Variable]:
    """The quantities among them are for the average trial and the typical subject."""
    found = {}
    for name, parameter in bound.parameters.items():
        if terms := bound.predictors[name].names:
            own = _labelled(parameter.key, reported_effects(bound, name, drawn), parameter.labels)
            found[f"{name}_effect"] = own._replace(
                coords={f"{name}_effect_term": terms} | own.coords
            )
        if name in drawn.base:
            found[parameter.key] = _labelled(parameter.key, drawn.base[name], parameter.labels)
    if "cutpoints" in drawn.base:
        labels = bound.parameters["m"].labels[:-1]
        found["cutpoints"] = _labelled("cutpoints", drawn.base["cutpoints"], labels)
    for name, spread in drawn.spreads.items():
        found[f"{name}_spread"] = _labelled(f"{name}_spread", spread, bound.spread_of(name).labels)
    for number, matrix in enumerate(drawn.correlations, 1):
        titles = [_title(bound.varying[i]) for i in bound.correlated_blocks[number - 1]]
        coords: Coords = {f"correlation{number}_{axis}": titles for axis in ("row", "column")}
        found[f"correlation{number}"] = Variable(matrix, coords)
    if drawn.deviation is not None:
        found["deviation"] = Variable(drawn.deviation, deviation_coords(bound))

    values = {name: value[..., None, :] for name, value in (bound.task.fixed | drawn.base).items()}
    for name, (value, labels) in bound.task.quantities(values, maths).items():
        if name not in found and name not in bound.task.fixed:
            found[name] = _labelled(name, maths.array(value[..., 0, :]), labels)
    return found


def as_dataset(bound: BoundModel, drawn: Draws, chains: int) -> xr.Dataset:
    """Draws that lie along one axis, chain after chain, as ArviZ has them."""
    sample = {"chain": np.arange(chains), "draw": np.arange(drawn.count // chains)}
    arrays, coords = {}, dict[str, Any](sample)
    for name, (value, own) in variables_of(bound, drawn, NUMPY).items():
        shape = tuple(map(len, own.values()))
        whole = np.broadcast_to(value, (drawn.count, *shape)).reshape(chains, -1, *shape)
        arrays[name] = (*sample, *own), np.require(whole, requirements="W")
        coords |= own
    return xr.Dataset(arrays, coords)


def draws_of(structure: Structure, variables: Mapping[Any, Array]) -> Draws:
    """From arrays with one leading axis of draws."""
    base, effects = {}, [np.empty((len(next(iter(variables.values()))), 0))]
    for name, parameter in structure.parameters.items():
        if not parameter.is_offset:
            base[name] = variables[parameter.key].reshape(len(effects[0]), parameter.size)
        if (predictor := structure.predictors[name]).names:
            reported = variables[f"{name}_effect"].reshape(len(effects[0]), -1, parameter.size)
            effects.append(
                (np.linalg.inv(predictor.to_reference) @ reported).reshape(len(reported), -1)
            )
    if "cutpoints" in variables:
        base["cutpoints"] = variables["cutpoints"]
    blocks = range(1, len(structure.correlated_blocks) + 1)
    return Draws(
        base,
        np.hstack(effects),
        variables.get("deviation"),
        {name: variables[f"{name}_spread"] for name in structure.pooled},
        tuple(variables[f"correlation{number}"] for number in blocks),
    )


def posterior_draws(structure: Structure, posterior: xr.Dataset, count: int | None = None) -> Draws:
    """On the first axis: all the draws, or `count` evenly spaced ones."""
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    chosen = slice(None) if count is None else np.linspace(0, total - 1, count).round().astype(int)
    arrays = {name: own.values for name, own in posterior.data_vars.items()}
    flat = {k: np.asarray(v.reshape(total, *v.shape[2:])[chosen], float) for k, v in arrays.items()}
    return draws_of(structure, flat)
