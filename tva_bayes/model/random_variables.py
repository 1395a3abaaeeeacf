"""Small helpers for adding variables to the current PyMC model."""

import math
from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from tva_bayes.model.maths import Array
from tva_bayes.model.parameters import Parameter


class Softplus(Transform):  # type: ignore[misc]
    """Logarithmic within `width` of a lower bound, and linear beyond.

    A log alone would turn a posterior that reaches its bound into a long tail beside a steep wall.
    With an `upper` bound, it flattens again toward that.
    """

    name = "softplus"
    ndim_supp = 0

    def __init__(self, lower: float, width: float, upper: float = math.inf) -> None:
        self.lower, self.width, self.room = lower, width, (upper - lower) / width

    def backward(self, value: Array, *_: Array) -> Array:
        distance = pt.softplus(value)
        return self.lower + self.width * distance / (1 + distance / self.room)

    def forward(self, value: Array, *_: Array) -> Array:
        distance = (value - self.lower) / self.width
        distance = distance / (1 - distance / self.room)
        return distance + pt.log1mexp(-distance)

    def log_jac_det(self, value: Array, *_: Array) -> Array:
        flattening = 2 * pt.log1p(pt.softplus(value) / self.room)
        return math.log(self.width) - pt.softplus(-value) - flattening


class Lead(Transform):  # type: ignore[misc]
    """A Gaussian t0 as about the log of the mean time by which it precedes an exposure.

    Hits at the shortest exposure that has any build a wall in t0, which gets steeper without limit
    as sigma0 shrinks. In this coordinate it does not. The variable's last two inputs are that
    exposure and sigma0.
    """

    name = "lead"
    ndim_supp = 0
    _BLUR = 0.6  # With this, a softplus is close to the mean positive part of a normal.

    def backward(self, value: Array, *inputs: Array) -> Array:
        lead, width = pt.exp(value), self._BLUR * inputs[-1]
        return inputs[-2] - lead - width * pt.log1mexp(-lead / width)

    def forward(self, value: Array, *inputs: Array) -> Array:
        width = self._BLUR * inputs[-1]
        return pt.log(width * pt.softplus((inputs[-2] - value) / width))

    def log_jac_det(self, value: Array, *inputs: Array) -> Array:
        return value - pt.log1mexp(-pt.exp(value) / (self._BLUR * inputs[-1]))


def label_dims(name: str, labels: Sequence[str], kind: str = "label") -> tuple[str, ...]:
    """Give the model a dimension for a variable's labels, if it has any."""
    if not labels:
        return ()
    numbered = all(label.isdecimal() for label in labels) and kind == "label"
    pm.modelcontext(None).add_coord(
        f"{name}_{kind}", [int(x) for x in labels] if numbered else list(labels)
    )
    return (f"{name}_{kind}",)


def add_bounded(parameter: Parameter, *, is_upper_remote: bool = False) -> Array:
    """A parameter with its prior, cut to its bounds. A remote bound is one that it seldom nears."""
    family, arguments = parameter.prior.pymc()
    options: dict[str, Any] = {}
    if parameter.labels:  # A length known when compiling makes quicker code.
        options = {"dims": label_dims(parameter.key, parameter.labels), "shape": (parameter.size,)}
    if (parameter.lower, parameter.upper) == parameter.prior.support:
        return getattr(pm, family)(parameter.key, **arguments, **options)
    ends = {"lower": parameter.lower, "upper": parameter.upper}
    ends = {end: float(value) for end, value in ends.items() if math.isfinite(value)}
    if family == "Normal":
        if "upper" not in ends or is_upper_remote:
            width = arguments["sigma"] / 5
            options["default_transform"] = Softplus(parameter.lower, width, parameter.upper)
        return pm.TruncatedNormal(parameter.key, **arguments, **ends, **options)
    return pm.Truncated(parameter.key, getattr(pm, family).dist(**arguments), **ends, **options)
