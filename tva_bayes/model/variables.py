"""Parameters as PyMC variables, and the way back from draws of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tva_bayes.model.design import Design
from tva_bayes.model.maths import Array, Arrays
from tva_bayes.model.parameters import normal
from tva_bayes.model.pooling import correlated_blocks, spread_names
from tva_bayes.model.priors import Prior


def effect_prior(design: Design, name: str) -> Prior:
    """The prior on each fixed effect, for a step of `Predictor.step` in its column."""
    text = design.model.priors.get(f"{name}.effect")
    return Prior.parse(text) if text else normal(0, design.parameters[name].scale)


def raw_from_variables(design: Design, variables: Mapping[Any, Array]) -> Arrays:
    """The `raw` of the equations, from a model's variables or from arrays of their draws."""
    correlations = (f"correlation{i + 1}" for i in range(len(correlated_blocks(design))))
    pooled = ("deviation", "cutpoints", *spread_names(design), *correlations)
    raw = {key: variables[key] for key in pooled if key in variables}
    for name, parameter in design.parameters.items():
        for key, source in (name, parameter.key), (f"{name}_effect", f"{name}_effect"):
            if source in variables:
                raw[key] = variables[source] if parameter.labels else variables[source][..., None]
        if design.group and f"{name}_effect" in raw:
            from_reference = np.linalg.inv(design.predictors[name].to_reference)
            raw[f"{name}_effect"] = from_reference @ raw[f"{name}_effect"]
    return raw
