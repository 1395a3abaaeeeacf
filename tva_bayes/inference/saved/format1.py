"""Fits saved in format 1, by release 0.1.0. They are read as they are, and never rewritten."""

import math
from typing import Any

import numpy as np
import xarray as xr

from tva_bayes.backend.densities import Densities
from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.coordinates.for_sampler import EFFECTS, Free, coordinates_of
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Structure


def older_options(options: dict[str, Any]) -> dict[str, Any]:
    """A model as it was stated in format 1, where a blank for lapses or guessing meant none."""
    priors = {name: prior for name, prior in options["priors"].items() if name != "kappa"}
    stated = {option: bool(options[option]) for option in ("lapses", "guessing")}
    return options | stated | {"priors": priors}


def with_older_defaults(model: Model, *, group: bool) -> Model:
    """With the default priors and ranges that have changed since format 1."""
    if model.lapses and not group:
        return model.replace(priors={"lapse": "beta(1, 15)", **model.priors})
    if group and "sigma0" in model.parameter_names:
        return model.replace(bounds={"sigma0": (0, math.inf), **model.bounds})
    return model


def check_draws_are_usable(version: int, bound: BoundModel) -> None:
    """Refuse a group's draws if they are of a model that is retired."""
    if version == 1 and bound.is_group and _has_changed(bound):
        raise InputError(
            "This group fit was made by tva-bayes 0.1.0, whose group model is retired. Its draws, "
            "trials and estimates can be read, but this needs a new fit. To make one from the "
            "saved file, run tva-bayes group OLD.nc with a new folder for the results."
        )


def _has_changed(bound: BoundModel) -> bool:
    """Free capacity, guessing, random slopes and the priors of most factors have all changed."""
    if "m" in bound.parameters or "guess" in bound.parameters:
        return True
    return any(
        p.has_slopes or not np.array_equal(abs(p.to_reference), np.eye(len(p.names)))
        for p in bound.predictors.values()
    )


def in_current_coordinates(
    densities: Densities, posterior: xr.Dataset, statistics: xr.Dataset
) -> xr.Dataset:
    """One subject's statistics, with coordinates that are worked out from the named variables."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1

    def value_of(free: Free) -> Floats:
        names = [f"{name}_standardized" for name in densities.bound.with_effects]
        parts = [
            posterior[name].values.reshape(shape)
            for name in (names if free.name == EFFECTS else [free.name])
        ]
        return np.concatenate([np.empty((*shape[:2], 0)), *parts], axis=-1)

    found = coordinates_of(densities.bound, densities.data, value_of)
    points = np.concatenate([x for _, x in found.values()], axis=-1)
    changed = {"unconstrained_draw": points, "lp": densities.posterior().values(points)}
    return statistics.assign({name: statistics[name].copy(data=v) for name, v in changed.items()})


def current_order(structure: Structure) -> Integers:
    """Of a saved maximum's coordinates, where each parameter's effects came right after it."""
    coordinates, places = Coordinates(structure), list[int]()
    everything = np.arange(coordinates.size)
    for name, effects in structure.effect_places.items():
        places += everything[coordinates.blocks.get(name, slice(0))].tolist()
        places += everything[coordinates.effects][effects].tolist()
    return np.argsort(places)
