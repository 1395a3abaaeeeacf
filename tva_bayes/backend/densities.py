"""A model's compiled functions, bound to its trials. Each compiles once for every like model."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from tva_bayes.backend.machine_code import BoundFunction, NativeFunction, Translated
from tva_bayes.common.arrays import Floats
from tva_bayes.common.nesting import arrays_in
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.deviations import Centring, Pooling
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.coordinates.for_sampler import Layout, ModelData, at_coordinates
from tva_bayes.model.draws import Draws
from tva_bayes.model.variables import as_dataset

_LOADED: dict[str, NativeFunction] = {}
_NUMBERS_AT_ONCE = 1_000_000


class Densities:
    """Making one checks the trials against the model, and compiles nothing."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound, self.data = bound, ModelData.of(bound)

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout.of(self.bound, self.data)

    @property
    def pooling(self) -> Pooling:
        assert self.data.pooling is not None
        return self.data.pooling

    def recentre(self, centring: Centring) -> None:
        """Change a group's coordinates. Functions that were bound before keep the old ones."""
        self.data = self.data._replace(pooling=self.pooling._replace(centring=centring))

    def _bind(
        self, arrays: Mapping[str, Any], size: int, build: Callable[[], Translated]
    ) -> BoundFunction:
        key = f"{list(arrays)} {self.bound.signature}"
        if key not in _LOADED:
            _LOADED[key] = NativeFunction(key, build)
        return _LOADED[key].bind(arrays_in(arrays), size)

    def posterior(self) -> BoundFunction:
        """The log posterior density, Jacobians included, and its gradient, as NUTS sees them."""
        arrays = {"model": self.data, "places": self.layout.places}

        def build() -> Translated:
            from tva_bayes.backend.gradients import density_graph, to_numba

            return to_numba(density_graph(self.bound, arrays, self.layout))

        return self._bind(arrays, len(self.layout.start), build)

    def likelihood(self) -> BoundFunction:
        """The log-likelihood, less `Coordinates.penalty`, and its gradient, in `Coordinates`."""
        coordinates = Coordinates(self.bound)
        arrays = {"model": self.data, "scales": coordinates.scales}

        def build() -> Translated:
            from tva_bayes.backend.gradients import likelihood_graph, to_numba

            return to_numba(likelihood_graph(self.bound, arrays))

        return self._bind(arrays, coordinates.size, build)

    def draws(self, points: Floats) -> Draws:
        """At the sampler's points, which lie along the first axis."""
        places = self.layout.places
        with np.errstate(all="ignore"):
            return at_coordinates(
                self.bound, self.data, lambda free: points[:, places[free.name]], NUMPY
            )[0]

    def variables(self, points: Floats) -> xr.Dataset:
        """The posterior's variables at points of shape (chain, draw, ·)."""
        flat, parts = points.reshape(-1, points.shape[-1]), []
        batch = max(1, _NUMBERS_AT_ONCE // flat.shape[1])
        for start in range(0, len(flat), batch):
            part = self.draws(flat[start : start + batch].astype(float))
            # Subjects' draws are nearly all of a group's, and seven digits are plenty for them.
            parts.append(
                part if part.deviation is None else part.with_people(np.float32(part.deviation))
            )
        return as_dataset(self.bound, Draws.joined(parts), len(points))
