"""Parameters as PyMC variables, and the way back from draws of them."""

from collections.abc import Mapping
from typing import Any

from tva_bayes.model.design import Design
from tva_bayes.model.maths import Array, Arrays
from tva_bayes.model.parameters import normal
from tva_bayes.model.pooling import spread_names
from tva_bayes.model.priors import Prior


def effect_prior(design: Design, name: str) -> Prior:
    """The prior on each fixed effect, for a step of `Predictor.step` in its column."""
    text = design.model.priors.get(f"{name}.effect")
    return Prior.parse(text) if text else normal(0, design.parameters[name].scale)


def raw_from_variables(design: Design, variables: Mapping[Any, Array]) -> Arrays:
    """The `raw` of the equations, from a model's variables or from arrays of their draws."""
    pooled = ("deviation", "m_subject", "kappa", *spread_names(design))
    raw = {key: variables[key] for key in pooled if key in variables}
    for name, parameter in design.parameters.items():
        for key, source in (name, parameter.key), (f"{name}_effect", f"{name}_effect"):
            if source in variables:
                raw[key] = variables[source] if parameter.labels else variables[source][..., None]
    return raw
