"""The reported quantities, as flat columns, from arrays of `raw` parameters."""

import numpy as np
import pandas as pd

from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.parameters import Parameter
from tva_bayes.race.rows import Integers


def unit_columns(
    design: Design, raw: Arrays, frame: pd.DataFrame | None = None, subject: Integers | None = None
) -> Arrays:
    """Each quantity for each row of `frame`, by default `design.units`, on the last axis."""
    frame = design.units if frame is None else frame
    values = equations.parameter_values(design, raw, design.cells(frame, subject), NUMPY)
    found = equations.columns(equations.quantities(design, values, NUMPY))
    shape = np.broadcast_shapes((len(frame),), *(value.shape for value in found.values()))
    return {name: np.broadcast_to(value, shape) for name, value in found.items()}


def label_names(parameter: Parameter) -> list[str]:
    """A column name for each of a parameter's values."""
    stem = parameter.key if parameter.name == "w" else parameter.name
    return [equations.column_name(stem, label) for label in parameter.labels] or [stem]


def effect_columns(design: Design, raw: Arrays) -> Arrays:
    """Each fixed effect on its link scale, named like `C ~ group[patient]`. The last axis is 1."""
    return {
        f"{label} ~ {term}": (predictor.to_reference[row] @ raw[f"{name}_effect"])[
            ..., column, None
        ]
        for name, predictor in design.predictors.items()
        for row, term in enumerate(predictor.names)
        for column, label in enumerate(label_names(predictor.parameter))
    }


def result_columns(design: Design, raw: Arrays) -> Arrays:
    return unit_columns(design, raw) | effect_columns(design, raw)
