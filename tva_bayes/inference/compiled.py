"""A design's compiled functions, bound to its trials. Each compiles once, for all subjects."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from tva_bayes.inference.native import BoundFunction, Graph, NativeFunction
from tva_bayes.inference.pytensor_settings import pytensor_settings
from tva_bayes.model.design import Design
from tva_bayes.model.pooling import model_data
from tva_bayes.race.rows import Floats

if TYPE_CHECKING:
    from tva_bayes.inference.graphs import ModelGraphs, Variables

_LOADED: dict[str, NativeFunction] = {}
_VARIABLES: dict[str, "Variables"] = {}
_NUMBERS_AT_ONCE = 1_000_000


class Compiled:
    """`data` may be changed between uses; the functions are bound to it anew each time."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.data = model_data(design)

    def _bind(self, kind: str, build: Callable[[], Graph]) -> BoundFunction:
        key = f"{kind} {self.design.signature}"
        if key not in _LOADED:
            _LOADED[key] = NativeFunction(key, build)
        return _LOADED[key].bind(self.data)

    @functools.cached_property
    def _graphs(self) -> "ModelGraphs":
        from tva_bayes.inference.graphs import ModelGraphs

        return ModelGraphs(self.design)

    def density(self) -> BoundFunction:
        """The log posterior density, Jacobians included, and its gradient, as NUTS sees them."""
        return self._bind("density", lambda: self._graphs.density())

    def likelihood(self) -> BoundFunction:
        """The log-likelihood, less `Coordinates.penalty`, and its gradient, in `Coordinates`."""

        def build() -> Graph:
            from tva_bayes.inference.graphs import likelihood_graph

            return likelihood_graph(self.design)

        return self._bind("likelihood", build)

    def variables(self, points: Floats) -> xr.Dataset:
        """The PyMC model's variables at unconstrained points of shape (chain, draw, ·)."""
        key = f"{self.design.signature} {[p.names for p in self.design.predictors.values()]}"
        if key not in _VARIABLES:
            with pytensor_settings():
                _VARIABLES[key] = self._graphs.variables()
        function, inputs, dims, coords = _VARIABLES[key]
        data = [np.asarray(self.data[name], dtype) for name, dtype in inputs.items()]
        flat, variables = points.reshape(-1, points.shape[-1]), {}
        for name in dims:
            # Subjects' draws are nearly all of a group's, and seven digits are plenty for them.
            dtype = np.float32 if "subject" in dims[name] else float
            shape = len(flat), *(len(coords[dim]) for dim in dims[name])
            variables[name] = np.empty(shape, dtype)
        batch = max(1, _NUMBERS_AT_ONCE // flat.shape[1])
        for start in range(0, len(flat), batch):
            with np.errstate(all="ignore"):
                found = function(flat[start : start + batch].astype(float), *data)
            for whole, part in zip(variables.values(), found, strict=True):
                whole[start : start + batch] = part
        sample = {"chain": np.arange(points.shape[0]), "draw": np.arange(points.shape[1])}
        if self.design.group:
            coords = coords | {"subject": self.design.subjects}
        return xr.Dataset(
            {
                name: ((*sample, *dims[name]), values.reshape(*points.shape[:2], *values.shape[1:]))
                for name, values in variables.items()
            },
            sample | coords,
        )
