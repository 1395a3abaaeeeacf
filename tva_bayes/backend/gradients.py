"""The graphs that get compiled, and their translation to Numba."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import get_mode
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit, numba_typify
from pytensor.link.utils import fgraph_to_python

from tva_bayes.backend.machine_code import Translated
from tva_bayes.common.nesting import each_array
from tva_bayes.families.maths import Array, tensor_maths
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.coordinates.for_sampler import Free, Layout, at_coordinates
from tva_bayes.model.equations import CellValues


class Graph(NamedTuple):
    """`value` and its `gradient` depend on `x`, and on shared variables that are named by path."""

    x: Array
    value: Array
    gradient: Array


def _as_inputs[T](arrays: T) -> T:
    return each_array(
        arrays, lambda array, path: pytensor.shared(np.ascontiguousarray(array), path)
    )


def _with_gradient(x: Array, value: Array, pieces: Mapping[Array, Array]) -> Graph:
    """`value` depends on the keys of `pieces`, which stand for consecutive parts of `x`."""
    value = rewrite_graph(value, include=("canonicalize", "stabilize"))
    slopes = pytensor.grad(value, list(pieces), disconnected_inputs="ignore")
    gradient = pt.concatenate([slope.ravel() for slope in slopes])
    return Graph(x, *graph_replace([value, gradient], pieces, strict=False))


def density_graph(bound: BoundModel, arrays: Mapping[str, Any], layout: Layout) -> Graph:
    """The log posterior density, Jacobians included, in the sampler's coordinates."""
    x = pt.vector("x", shape=(None if bound.has_cells else len(layout.start),))
    inputs, parts, pieces = _as_inputs(arrays), {}, {}

    def coordinates(free: Free) -> Array:
        if free.has_fixed_size:
            first, last = layout.places[free.name][[0, -1]].tolist()
            part = pt.specify_shape(x[first : last + 1], free.shape)
        else:
            part = x[inputs["places"][free.name]]
        pieces[free.name], parts[free.name] = part.type(free.name), part
        return pieces[free.name]

    _, log_density = at_coordinates(bound, inputs["model"], coordinates, tensor_maths())
    return _with_gradient(x, log_density(), {pieces[name]: parts[name] for name in layout.places})


def likelihood_graph(bound: BoundModel, arrays: Mapping[str, Any]) -> Graph:
    """The log-likelihood, less `Coordinates.penalty`, in the coordinates that get maximised."""
    inputs, coordinates, maths = _as_inputs(arrays), Coordinates(bound), tensor_maths()
    x = pt.vector("x", shape=(None if bound.has_cells else coordinates.size,))
    drawn = coordinates.draws(x, maths, inputs["scales"])
    drawn = drawn.with_base(
        {k: pt.specify_shape(v, bound.parameters[k].size) for k, v in drawn.base.items()}
    )
    values = CellValues(bound, drawn, inputs["model"].cells, maths).all()
    value = bound.task.total_log_likelihood(values, inputs["model"].observed, maths)
    value -= coordinates.penalty(x)
    return Graph(x, value, pytensor.grad(value, x))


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


def to_numba(graph: Graph) -> Translated:
    mode = get_mode("NUMBA").including("local_remove_all_assert", "local_remove_check_parameter")
    with pytensor.config.change_flags(**_COMPILE_FLAGS):
        function = pytensor.function([graph.x], [graph.value, graph.gradient], mode=mode)
        source = fgraph_to_python(
            function.maker.fgraph, _node_function, type_conversion_fn=numba_typify, ofg_memo={}
        )
        return numba_njit(source), function.get_shared()
