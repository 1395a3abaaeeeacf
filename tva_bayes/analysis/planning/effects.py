"""Planned effects, from a psychologist's units to the model's."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from tva_bayes.analysis.effects.values import population_values, quantity_names
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws

_FURTHEST = 8  # In large effects.


class Effect(NamedTuple):
    quantity: str
    text: str
    """As the user gave it."""
    parameter: str
    label: int
    offset: float
    """On the parameter's link scale."""
    size: float
    """In the quantity's own units."""
    slope: float
    """Those units for one of the link's, halfway along the effect."""


def planned_effects(
    bound: BoundModel, drawn: Draws, given: Mapping[str, float | str]
) -> list[Effect]:
    """`bound` has no formulas, and `drawn` is one draw of its population."""
    names = [n for n in quantity_names(bound, drawn) if Column.of(n).about.is_main]
    # An effect on what follows from two parameters could be had in many ways.
    names = [n for n in names if n in bound.task.aliases(bound.model) or len(bound.sources(n)) == 1]
    if not given:
        raise InputError(f"Name an effect on one of {', '.join(names)}, such as C=-20%.")
    found = []
    for name, amount in given.items():
        if not (matches := [own for own in names if own.lower() == name.lower()]):
            raise unknown("quantity that this design measures called", name, names)
        found.append(_effect(bound, drawn, matches[0], str(amount).strip()))
    if len({(effect.parameter, effect.label) for effect in found}) < len(found):
        raise InputError("Two of the effects are on the same parameter.")
    return found


def _effect(bound: BoundModel, drawn: Draws, name: str, text: str) -> Effect:
    column = Column.of(name)
    key = bound.task.aliases(bound.model).get(name) or bound.sources(name)[0]
    parameter = bound.parameters[key]
    if parameter.size > 1 and column.label not in parameter.labels:
        raise InputError(f"An effect on {name} needs weights by region, for left and right alone.")
    label = parameter.labels.index(column.label) if parameter.size > 1 else 0

    def value(offset: float) -> float:
        moved = _moved(bound, drawn, key, offset * np.eye(parameter.size)[label])
        return float(population_values(bound, moved, bound.units[:1], [name])[name].item())

    size, usual = _amount(name, text), value(0)
    size = size * usual / 100 if text.endswith("%") else size
    reach = _FURTHEST * parameter.effect_size
    if (value(-reach) - usual - size) * (value(reach) - usual - size) > 0:
        unit = f" {column.about.unit}".rstrip()
        raise InputError(f"{name} is about {usual:.3g}{unit}, and cannot change by {text}.")
    offset = brentq(lambda x: value(x) - usual - size, -reach, reach) if size else 0.0
    slope = (value(offset / 2 + 0.01) - value(offset / 2 - 0.01)) / 0.02
    return Effect(name, text, key, label, offset, size, abs(slope))


def _amount(name: str, text: str) -> float:
    """It may end in % or in the quantity's unit."""
    unit = Column.of(name).about.unit.lower()
    plain = text.lower().replace("−", "-").removesuffix("%").removesuffix(unit)
    amount = float(pd.to_numeric(plain.strip(), errors="coerce"))
    if not math.isfinite(amount):
        raise InputError(f"The effect on {name} should look like -0.5 or -20%, not {text!r}.")
    return amount


def _moved(bound: BoundModel, drawn: Draws, name: str, offset: Floats) -> Draws:
    parameter = bound.parameters[name]
    if parameter.is_offset:
        return drawn.with_base({"cutpoints": drawn.base["cutpoints"] - offset})
    return drawn.with_base({name: parameter.moved(drawn.base[name], offset, NUMPY)})
