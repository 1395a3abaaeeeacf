"""Unconstrained coordinates in which a single-subject likelihood is maximised.

A bound that an estimate can reach is approached as a square or a squared sine, so that a maximum
on it is an ordinary smooth maximum. A free histogram is x²/Σx², with a penalty that keeps Σx² at 1.
"""

import math
from dataclasses import replace

import numpy as np

from tva_bayes.model.design import Design
from tva_bayes.model.maths import NUMPY, Array, Arrays, Maths
from tva_bayes.model.parameters import Parameter
from tva_bayes.race.rows import Floats

RADIUS_SD = 0.05
"""The penalty is the log density, less its constant, of Σx² ~ Normal(1, RADIUS_SD)."""

_UNITS = {"t0": 20.0, "shift": 20.0, "sigma0": 10.0, "persistence": 100.0, "C": 50.0}


def _natural(parameter: Parameter, x: Array, maths: Maths) -> Array:
    unit, link = _UNITS.get(parameter.name, 1.0), parameter.link_name
    if parameter.is_histogram:
        return x**2 / (x**2).sum(axis=-1, keepdims=True)
    if link == "identity" or not parameter.attainable:
        return unit * x if link == "identity" else parameter.unlink(x, maths)
    if link == "logit":
        return parameter.lower + (parameter.upper - parameter.lower) * maths.sin(x) ** 2
    return (
        parameter.lower + unit * x**2
        if math.isfinite(parameter.lower)
        else parameter.upper - unit * x**2
    )


def _coordinate(parameter: Parameter, value: Array) -> Array:
    unit, link = _UNITS.get(parameter.name, 1.0), parameter.link_name
    if parameter.is_histogram:
        return np.sqrt(value)
    if link == "identity" or not parameter.attainable:
        return value / unit if link == "identity" else parameter.link(value, NUMPY)
    if link == "logit":
        return np.arcsin(np.sqrt((value - parameter.lower) / (parameter.upper - parameter.lower)))
    return np.sqrt(
        abs(value - (parameter.lower if math.isfinite(parameter.lower) else parameter.upper)) / unit
    )


class Coordinates:
    """`blocks` says where each entry of `raw` lies in the vector."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.blocks: dict[str, slice] = {}
        self.size = 0
        # Effects act on the link scale, where a bound is infinitely far away.
        self.parameters = {
            name: replace(p, attainable=False)
            if design.predictors[name].names or design.group
            else p
            for name, p in design.parameters.items()
        }
        for name, parameter in self.parameters.items():
            columns = len(design.predictors[name].names)
            for key, count in (name, not parameter.is_offset), (f"{name}_effect", columns):
                if count:
                    self.blocks[key] = slice(self.size, self.size + count * parameter.size)
                    self.size = self.blocks[key].stop

    def raw(self, x: Array, data: Arrays, maths: Maths) -> Arrays:
        raw = {}
        for name, parameter in self.parameters.items():
            if name in self.blocks:
                raw[name] = _natural(parameter, x[..., self.blocks[name]], maths)
            if block := self.blocks.get(f"{name}_effect"):
                index = np.arange(block.start, block.stop).reshape(-1, parameter.size)
                raw[f"{name}_effect"] = x[..., index] * (
                    parameter.scale / data[f"{name}_step"][:, None]
                )
        return raw

    def point(self, raw: Arrays) -> Floats:
        """The inverse of `raw`. Missing effects are 0."""
        leading = np.broadcast_shapes(
            *(raw[n].shape[:-1] for n in self.parameters if n in self.blocks)
        )
        x = np.zeros((*leading, self.size))
        for name, parameter in self.parameters.items():
            if name in self.blocks:
                x[..., self.blocks[name]] = _coordinate(parameter, raw[name])
            if f"{name}_effect" in raw:
                steps = raw[f"{name}_effect"] * self.design.predictors[name].step[:, None]
                x[..., self.blocks[f"{name}_effect"]] = (
                    steps.reshape(*steps.shape[:-2], -1) / parameter.scale
                )
        return x

    def nearest_bound(self, x: Floats) -> Floats:
        """For each coordinate, the closest value that puts it on a bound, or NaN if none does."""
        bound = np.full(self.size, np.nan)
        for name, parameter in self.parameters.items():
            if name in self.blocks and (parameter.attainable or parameter.is_histogram):
                turns = np.round(x[self.blocks[name]] / (np.pi / 2)) * (
                    parameter.link_name == "logit"
                )
                bound[self.blocks[name]] = turns * np.pi / 2
        return bound

    def penalty(self, x: Array) -> Array:
        if "m" not in self.blocks:
            return 0.0
        return 0.5 * (((x[..., self.blocks["m"]] ** 2).sum(axis=-1) - 1) / RADIUS_SD) ** 2

    def typical(self) -> Arrays:
        """Unremarkable values, well inside the bounds."""
        usual = {"C": 50.0, "t0": 10.0, "shift": 5.0, "sigma0": 8.0, "persistence": 100.0, "K": 3.3}
        usual |= {
            "alpha": 0.6,
            "w": 0.0,
            "lapse": 0.05,
            "guess": 0.3,
            "pK": 0.5,
            "mK": 3.5,
            "sK": 0.8,
        }
        raw = {}
        for name, parameter in self.parameters.items():
            value = 1 / parameter.size if parameter.is_histogram else usual.get(name, math.nan)
            if not parameter.lower < value < parameter.upper:
                width = min(parameter.upper - parameter.lower, 0.6 * _UNITS.get(name, 10.0))
                value = (
                    parameter.upper - 0.45 * width
                    if value >= parameter.upper
                    else parameter.lower + 0.55 * width
                )
            if name in self.blocks:
                raw[name] = np.full(parameter.size, value)
        return raw
