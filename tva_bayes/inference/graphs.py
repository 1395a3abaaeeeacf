"""The graphs that get compiled. This is the only part of inference that needs PyMC."""

import math
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from tva_bayes.inference.native import Graph
from tva_bayes.model.coordinates import Coordinates
from tva_bayes.model.design import Design
from tva_bayes.model.graph import build_model
from tva_bayes.model.maths import Array, tensor_maths
from tva_bayes.model.observations import observe, trial_logp
from tva_bayes.ops.kernels import ReportLogp


def _flatten(tensors: list[Array]) -> Array:
    return pt.concatenate([pt.atleast_1d(t) if t.ndim < 2 else t.ravel() for t in tensors])


class ModelGraphs:
    """A design's log density and its named variables, as functions of the unconstrained vector."""

    def __init__(self, design: Design) -> None:
        self.model = build_model(design)
        point = self.model.initial_point(0)
        self.start = [  # PyMC starts a cut normal at 1, whatever its scale. This is near its median.
            np.full_like(point[value.name], 3)
            if value.name.endswith("_softplus__")
            else point[value.name]
            for value in self.model.value_vars
        ]
        self.x = pt.vector("x", shape=(sum(part.size for part in self.start),))
        self.blocks: dict[str, tuple[int, int]] = {}
        self.pieces: dict[Any, Array] = {}
        stop = 0
        for value, part in zip(self.model.value_vars, self.start, strict=True):
            start, stop = stop, stop + part.size
            piece = self.x[start] if part.ndim == 0 else self.x[start:stop]
            self.pieces[value] = piece.reshape(part.shape) if part.ndim > 1 else piece
            self.blocks[self.model.values_to_rvs[value].name] = start, stop

    def density(self) -> Graph:
        from pymc.pytensorf import rewrite_pregrad

        logp = rewrite_pregrad(self.model.logp())
        gradient = _flatten(pytensor.grad(logp, self.model.value_vars))
        logp, gradient = graph_replace([logp, gradient], self.pieces, strict=False)
        # Rounded, so that it does not depend on whose trials happened to be compiled first.
        start = np.concatenate([part.ravel() for part in self.start]).round(3).tolist()
        return Graph(self.x, logp, gradient, len(start), {"start": start, "blocks": self.blocks})

    def variables(self) -> Graph:
        model = self.model
        named = [*model.free_RVs, *model.deterministics]
        dims = {rv.name: list(model.named_vars_to_dims.get(rv.name, ())) for rv in named}
        used = {dim for names in dims.values() for dim in names}
        coords = {dim: np.asarray(model.coords[dim]).tolist() for dim in sorted(used)}
        length = sum(math.prod(len(coords[dim]) for dim in names) for names in dims.values())
        coords.pop("subject", None)  # People's names do not belong in a cache.
        vector = _flatten(model.replace_rvs_by_values(named))
        vector = graph_replace(vector, self.pieces, strict=False)
        return Graph(self.x, self.x[0], vector, length, {"dims": dims, "coords": coords})


def likelihood_graph(design: Design) -> Graph:
    """The log-likelihood, less `Coordinates.penalty`, in the coordinates that get maximised."""
    coordinates, maths = Coordinates(design), tensor_maths()
    data = {name: pytensor.shared(value, name) for name, value in observe(design).items()}
    x = pt.vector("x", shape=(coordinates.size,))
    logp, _ = trial_logp(design, coordinates.raw(x, data, maths), data, maths, ReportLogp())
    objective = logp.sum() - coordinates.penalty(x)
    return Graph(x, objective, pytensor.grad(objective, x), coordinates.size, {})
