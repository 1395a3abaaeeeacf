"""Fits saved in format 1, by release 0.1.0. They are read as they are, and never rewritten."""

import math
from typing import Any

import numpy as np
import xarray as xr

from tva_bayes.errors import InputError
from tva_bayes.inference.compiled import Compiled
from tva_bayes.model.design import Design
from tva_bayes.model.observations import sampled_edges
from tva_bayes.model.specification import Model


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


def check_draws_are_usable(version: int, design: Design) -> None:
    """Refuse a group's draws if they are of a model that is retired."""
    if version == 1 and design.group and _has_changed(design):
        raise InputError(
            "This group fit was made by tva-bayes 0.1.0, whose group model is retired. Its draws, "
            "trials and estimates can be read, but this needs a new fit. To make one from the "
            "saved file: tva-bayes group OLD.nc --out NEW_FOLDER"
        )


def _has_changed(design: Design) -> bool:
    """Free capacity, guessing, random slopes and the priors of most factors have all changed."""
    if "m" in design.parameters or "guess" in design.parameters:
        return True
    return any(
        p.has_slopes or not np.array_equal(abs(p.to_reference), np.eye(len(p.names)))
        for p in design.predictors.values()
    )


def in_current_coordinates(compiled: Compiled, statistics: xr.Dataset) -> xr.Dataset:
    """One subject's draws from format 1, where a model with guessing sampled t0 as it is."""
    if not (compiled.design.model.guessing and "t0" in sampled_edges(compiled.design)):
        return statistics
    density, draws = compiled.density(), statistics["unconstrained_draw"].values.copy()
    column = density.facts["blocks"]["t0"][0]
    t0, step = draws[..., column].copy(), 512.0
    # Bisection, over coordinates that put t0 from a second before its edge to far beyond it.
    draws[..., column] = math.log(1000) - step
    while (step := step / 2) > 1e-7:  # t0 falls as its coordinate rises.
        draws[..., column] += step * np.sign(compiled.variables(draws)["t0"].values - t0)
    changed = {"unconstrained_draw": draws, "lp": density.numbers(draws)}
    return statistics.assign({name: statistics[name].copy(data=v) for name, v in changed.items()})
