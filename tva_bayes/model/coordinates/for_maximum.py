"""Unconstrained coordinates in which a single-subject likelihood is maximised.

A bound that an estimate can reach is approached as a square or a squared sine, so that a maximum
on it is an ordinary smooth maximum. A free histogram is x²/Σx², with a penalty that keeps Σx² at 1.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.families.maths import NUMPY, Array, Arrays, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.model.draws import Draws
from tva_bayes.model.structure import Structure

RADIUS_SD = 0.05
"""The penalty is the log density, less its constant, of Σx² ~ Normal(1, RADIUS_SD)."""


def _value(parameter: Parameter, x: Array, maths: Maths) -> Array:
    if parameter.is_histogram:
        return x**2 / (x**2).sum(axis=-1, keepdims=True)
    if parameter.link_name == "identity":
        return parameter.magnitude * x
    if not parameter.attainable:
        return parameter.unlink(x, maths)
    if parameter.link_name == "logit":
        return parameter.lower + (parameter.upper - parameter.lower) * maths.sin(x) ** 2
    if math.isfinite(parameter.lower):
        return parameter.lower + parameter.magnitude * x**2
    return parameter.upper - parameter.magnitude * x**2


def _coordinate(parameter: Parameter, value: Floats) -> Array:
    if parameter.is_histogram:
        return np.sqrt(value)
    if parameter.link_name == "identity":
        return value / parameter.magnitude
    if not parameter.attainable:
        return parameter.link(value, NUMPY)
    if parameter.link_name == "logit":
        return np.arcsin(np.sqrt((value - parameter.lower) / (parameter.upper - parameter.lower)))
    bound = parameter.lower if math.isfinite(parameter.lower) else parameter.upper
    return np.sqrt(abs(value - bound) / parameter.magnitude)


class Scales(NamedTuple):
    """What depends on the formulas, as arrays, so that compiled code does not."""

    effect: Array
    is_attainable: Arrays
    """For each parameter that can reach a bound: 1, or 0 if a formula keeps it away."""


class Coordinates:
    """`blocks` says where each parameter lies in the vector. The `effects` follow them."""

    def __init__(self, structure: Structure) -> None:
        self.structure, varied = structure, structure.with_effects
        # Effects act on the link scale, where a bound is infinitely far away.
        self.parameters = {
            name: replace(p, attainable=False) if name in varied or structure.is_group else p
            for name, p in structure.parameters.items()
            if not p.is_offset
        }
        self.blocks, stop = dict[str, slice](), 0
        for name, parameter in self.parameters.items():
            self.blocks[name] = slice(stop, stop := stop + parameter.size)
        steps = {name: p.parameter.effect_size / p.step for name, p in varied.items()}
        flags = {name: np.full(p.size, float(p.attainable)) for name, p in self.parameters.items()}
        self.scales = Scales(structure.for_each_effect(steps), flags)
        self.size = stop + len(self.scales.effect)
        self.effects = slice(stop, None)

    def draws(self, x: Array, maths: Maths = NUMPY, scales: Scales | None = None) -> Draws:
        """`scales` stand in for this structure's own, in a graph that serves any formulas."""
        base = {}
        for name, parameter in self.parameters.items():
            own, usual = x[..., self.blocks[name]], self.structure.parameters[name]
            base[name] = _value(parameter, own, maths)
            if scales and usual.attainable and self.structure.has_cells:
                attainable, linked = scales.is_attainable[name], replace(usual, attainable=False)
                on_link = _value(linked, own * (1 - attainable), maths)
                base[name] = maths.where(attainable, _value(usual, own, maths), on_link)
        return Draws(base, x[..., self.effects] * (scales or self.scales).effect)

    def point(self, drawn: Draws) -> Floats:
        """The inverse of `draws`. Missing effects are 0."""
        effects = 0 * self.scales.effect if drawn.effects is None else drawn.effects
        parts = [_coordinate(p, drawn.base[name]) for name, p in self.parameters.items()]
        return np.asarray(NUMPY.join([*parts, effects / self.scales.effect]))

    def nearest_bound(self, x: Floats) -> Floats:
        """For each coordinate, the closest value that puts it on a bound, or NaN if none does."""
        bound = np.full(self.size, np.nan)
        for name, parameter in self.parameters.items():
            if parameter.attainable and parameter.link_name == "logit":
                bound[self.blocks[name]] = np.round(x[self.blocks[name]] / (np.pi / 2)) * np.pi / 2
            elif parameter.attainable or parameter.is_histogram:
                bound[self.blocks[name]] = 0
        return bound

    def penalty(self, x: Array) -> Array:
        if "m" not in self.blocks:
            return 0.0
        return 0.5 * (((x[..., self.blocks["m"]] ** 2).sum(axis=-1) - 1) / RADIUS_SD) ** 2

    def typical(self) -> Draws:
        """Unremarkable values, well inside the bounds."""
        base = {name: parameter.start for name, parameter in self.parameters.items()}
        return Draws(base, 0 * self.scales.effect)
