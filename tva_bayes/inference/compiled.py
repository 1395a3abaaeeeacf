"""A design's compiled functions, bound to its trials. Each compiles once, for all subjects."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from tva_bayes.inference.native import BoundFunction, Graph, NativeFunction
from tva_bayes.model.design import Design
from tva_bayes.model.pooling import model_data
from tva_bayes.race.rows import Floats

if TYPE_CHECKING:
    from tva_bayes.inference.graphs import ModelGraphs

_LOADED: dict[str, NativeFunction] = {}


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
        function = self._bind("variables", lambda: self._graphs.variables())
        coords = dict(function.facts["coords"])
        if self.design.group:
            coords["subject"] = self.design.subjects
        flat, stop, variables = function(points)[1], 0, {}
        for name, dims in function.facts["dims"].items():
            shape = [len(coords[dim]) for dim in dims]
            start, stop = stop, stop + math.prod(shape)
            values = flat[..., start:stop].reshape(*points.shape[:2], *shape)
            variables[name] = ("chain", "draw", *dims), values
        sample = {"chain": np.arange(points.shape[0]), "draw": np.arange(points.shape[1])}
        return xr.Dataset(variables, sample | coords)
