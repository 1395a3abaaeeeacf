"""The graphs that get compiled. This is the only part of inference that needs PyMC."""

from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode, get_mode
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit, numba_typify
from pytensor.link.utils import fgraph_to_python
from pytensor.tensor.blockwise import Blockwise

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
        # PyMC starts a cut normal at 1, whatever its scale. A softplus of 3 is near its median.
        self.start = [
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
        logp = rewrite_pregrad(self.model.logp())
        gradient = _flatten(pytensor.grad(logp, self.model.value_vars))
        logp, gradient = graph_replace([logp, gradient], self.pieces, strict=False)
        # Rounded, so that it does not depend on whose trials happened to be compiled first.
        start = np.concatenate([part.ravel() for part in self.start]).round(3).tolist()
        return Graph(self.x, logp, gradient, len(start), {"start": start, "blocks": self.blocks})

    def variables(self) -> "Variables":
        named = [*self.model.free_RVs, *self.model.deterministics]
        named = [variable for variable in named if variable.name != "deviation_latent"]
        points = pt.matrix("points", shape=(None, *self.x.type.shape))
        values = graph_replace(self.model.replace_rvs_by_values(named), self.pieces, strict=False)
        values = vectorize_graph(values, {self.x: points})
        shared = [v for v in graph_inputs(values) if isinstance(v, SharedVariable)]
        inputs = {variable: variable.type(variable.name) for variable in shared}
        # Whole arrays of draws go through NumPy as quickly as through code that needs compiling.
        mode = Mode("py", in2out(_numpy_special, _without_copy))
        function = pytensor.function([points, *inputs.values()], values, givens=inputs, mode=mode)
        dims = {rv.name: self.model.named_vars_to_dims.get(rv.name, ()) for rv in named}
        coords = {dim: list(self.model.coords[dim]) for names in dims.values() for dim in names}
        return Variables(function, {v.name: v.dtype for v in shared}, dims, coords)


class Variables(NamedTuple):
    """`function` takes points and the data called `inputs`, and gives the variables in `dims`."""

    function: Any
    inputs: dict[str, str]
    dims: dict[str, tuple[str, ...]]
    coords: dict[str, list[Any]]


@node_rewriter([pt.softplus, pt.log1mexp])  # type: ignore[untyped-decorator]
def _numpy_special(_graph: Any, node: Any) -> list[Array]:
    """Without a compiler, PyTensor's own take one number at a time."""
    (x,) = node.inputs
    if node.op == pt.log1mexp:
        return [pt.log(-pt.expm1(x))]
    return [pt.maximum(x, 0.0) + pt.log1p(pt.exp(-abs(x)))]


@node_rewriter([Blockwise])  # type: ignore[untyped-decorator]
def _without_copy(_graph: Any, node: Any) -> list[Array] | None:
    """PyMC's named variables are views, which would be made one draw at a time."""
    return list(node.inputs) if isinstance(node.op.core_op, ViewOp) else None


def likelihood_graph(design: Design) -> Graph:
    """The log-likelihood, less `Coordinates.penalty`, in the coordinates that get maximised."""
    coordinates, maths = Coordinates(design), tensor_maths()
    data = {name: pytensor.shared(value, name) for name, value in observe(design).items()}
    x = pt.vector("x", shape=(coordinates.size,))
    logp, _ = trial_logp(design, coordinates.raw(x, data, maths), data, maths, ReportLogp())
    objective = logp.sum() - coordinates.penalty(x)
    return Graph(x, objective, pytensor.grad(objective, x), coordinates.size, {})


# PyTensor's own disk cache wraps each node in one more function to compile. With fast-math, the
# process that compiles a model rounds differently from those that load it.
_COMPILE_FLAGS = {"numba__cache": False, "numba__fastmath": False}
_NODES: dict[tuple[Any, ...], Any] = {}


def _node_function(op: Any, node: Any, **options: Any) -> Any:
    """Equal nodes, in this graph or an earlier one, share one compiled function."""
    function, key = numba_funcify_and_cache_key(op, node=node, **options)
    # PyTensor's key leaves out whatever Numba can tell from the arguments.
    arguments = [
        (type(v.type), getattr(v, "dtype", ""), getattr(v, "ndim", 0)) for v in node.inputs
    ]
    return function if key is None else _NODES.setdefault((key, *arguments), function)


def to_numba(graph: Graph) -> tuple[Any, list[Any]]:
    """A Numba function of `x` and the shared variables, and those variables."""
    mode = get_mode("NUMBA").including("local_remove_all_assert", "local_remove_check_parameter")
    with pytensor.config.change_flags(**_COMPILE_FLAGS):
        function = pytensor.function([graph.x], [graph.number, graph.vector], mode=mode)
        source = fgraph_to_python(
            function.maker.fgraph, _node_function, type_conversion_fn=numba_typify, ofg_memo={}
        )
        return numba_njit(source), function.get_shared()
