"""From what is estimated to each parameter's value in each cell, for arrays and tensors alike."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tva_bayes.families.maths import Array, Arrays, Maths
from tva_bayes.model.draws import Draws
from tva_bayes.model.structure import Cells, Structure
from tva_bayes.tasks.task import Edge, Limits


class CellValues:
    """Each parameter in its own units as (cell, label), where an axis of length 1 broadcasts."""

    def __init__(
        self, structure: Structure, drawn: Draws, cells: Mapping[str, Cells], maths: Maths
    ) -> None:
        self.structure, self.drawn, self.cells, self.maths = structure, drawn, cells, maths
        self._coefficients = drawn.effects
        if drawn.deviation is not None:
            leading = tuple(drawn.deviation.shape[axis] for axis in range(drawn.deviation.ndim - 2))
            flat = drawn.deviation.reshape((*leading, -1))
            self._coefficients = maths.join([drawn.effects, flat])

    def offset(self, name: str) -> Array | None:
        """What formulas and deviations add on the link scale, if anything."""
        if name not in self.cells:
            return None
        size = self.structure.parameters[name].size
        return self.maths.weighted_sums(self._coefficients, *self.cells[name], size)

    def __call__(self, name: str) -> Array:
        if name in self.structure.task.fixed:
            return self.structure.task.fixed[name][None, :]
        parameter, offset = self.structure.parameters[name], self.offset(name)
        if parameter.is_offset:
            return np.zeros((1, 1)) if offset is None else offset
        value = self.drawn.base[name][..., None, :]
        return value if offset is None else parameter.moved(value, offset, self.maths)

    def all(self, names: Iterable[str] | None = None) -> Arrays:
        """Of every parameter, or of those among `names` that the model has."""
        task = self.structure.task
        chosen = filter(task.has, names) if names else (*task.parameters, *task.fixed)
        values = {name: self(name) for name in chosen}
        if "cutpoints" in self.drawn.base:
            values["cutpoints"] = self.drawn.base["cutpoints"][..., None, :]
        return values

    def limits(self, edge: Edge, observed: Any) -> Limits:
        """An edge for each of some sets of trials, kept just within the parameter's own bounds."""
        parameter, maths = self.structure.parameters[edge.name], self.maths
        value, cell = self.structure.task.limits(edge, self, observed, maths)
        if np.isfinite(parameter.upper):
            value = -maths.maximum(-value, 1e-9 - parameter.upper)
        if np.isfinite(parameter.lower):
            value = maths.maximum(value, parameter.lower + 1e-9)
        return Limits(value, cell)
