"""Small helpers for adding variables to the current PyMC model."""

import math
from collections.abc import Sequence

import pymc as pm

from tva_bayes.model.maths import Array
from tva_bayes.model.parameters import Parameter


def label_dims(name: str, labels: Sequence[str], kind: str = "label") -> tuple[str, ...]:
    """Give the model a dimension for a variable's labels, if it has any."""
    if not labels:
        return ()
    numbered = all(label.isdecimal() for label in labels) and kind == "label"
    pm.modelcontext(None).add_coord(
        f"{name}_{kind}", [int(x) for x in labels] if numbered else list(labels)
    )
    return (f"{name}_{kind}",)


def add_bounded(parameter: Parameter) -> Array:
    """A parameter with its prior, cut to its bounds."""
    family, arguments = parameter.prior.pymc()
    options = {}
    if parameter.labels:  # A length known when compiling makes quicker code.
        options = {"dims": label_dims(parameter.key, parameter.labels), "shape": (parameter.size,)}
    if (parameter.lower, parameter.upper) == parameter.prior.support:
        return getattr(pm, family)(parameter.key, **arguments, **options)
    ends = {"lower": parameter.lower, "upper": parameter.upper}
    ends = {end: float(value) for end, value in ends.items() if math.isfinite(value)}
    if family == "Normal":
        return pm.TruncatedNormal(parameter.key, **arguments, **ends, **options)
    return pm.Truncated(parameter.key, getattr(pm, family).dist(**arguments), **ends, **options)
