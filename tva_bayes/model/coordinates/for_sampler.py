"""The free variables that NUTS moves, with their priors.

`free_variables` asks a `Supplier` for each in turn, and makes `Draws` of them. Its suppliers cut
them from the sampler's vector, or add them to a PyMC model, so the model is written once for both.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.families.histograms import Cutpoints, LatentMasses
from tva_bayes.families.maths import NUMPY, Array, Arrays, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.priors import normal
from tva_bayes.families.transforms import Gaps, Lead, Softplus, Transform, Within
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates import deviations
from tva_bayes.model.coordinates.deviations import Pooling
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues
from tva_bayes.model.structure import Cells
from tva_bayes.tasks.task import Edge

EFFECTS, CORRELATIONS, SUBJECTS = "effects_standardized", "partial_correlation", "deviation_latent"
_STANDARD = Parameter("", normal(0, 1))
_FROM_THE_EDGE = 10.0  # How far within an edge a threshold starts, in ms.


class Law(Protocol):
    def log_density(self, value: Array, maths: Maths) -> Array: ...
    def draw(self, rng: np.random.Generator, count: int) -> Floats: ...


class Free(NamedTuple):
    name: str
    law: Law
    transform: Transform
    start: Array
    """A value from which chains can start."""
    shape: tuple[int, ...]
    has_fixed_size: bool = True
    """If not, its size depends on the formulas or the number of subjects."""


type Supplier = Callable[[Free], Array]


class ModelData(NamedTuple):
    """All the arrays that a compiled model is bound to."""

    cells: dict[str, Cells]
    observed: Any
    effect_mean: Array
    effect_sd: Array
    pooling: Pooling | None

    @classmethod
    def of(cls, bound: BoundModel) -> ModelData:
        observed = bound.observed
        pooling = deviations.pooling_of(bound) if bound.is_group else None
        return cls(bound.arranged.cells, observed, *bound.effect_priors, pooling)


class Supplied(NamedTuple):
    drawn: Draws
    correction: Array
    """What the log density needs, beyond the laws of the free variables."""


def free_variables(bound: BoundModel, data: ModelData, supply: Supplier, maths: Maths) -> Supplied:
    drawn = Draws({})
    if bound.has_cells:
        scores = supply(
            Free(EFFECTS, _STANDARD, Within(), 0.0, bound.effect_priors[0].shape, False)
        )
        drawn = Draws({}, data.effect_mean + data.effect_sd * scores)
    edges = {} if bound.is_group else {**bound.task.edges, **bound.task.blurred_edges}
    for name, parameter in bound.parameters.items():
        if parameter.is_histogram:
            drawn.base.update(_histogram(parameter, data.pooling, supply, maths))
        elif name in edges:
            drawn.base[name] = supply(_within_edge(bound, edges[name], drawn, data, maths))
        elif not parameter.is_offset:
            drawn.base[name] = supply(_bounded(parameter))
    if (pooling := data.pooling) is None:
        return Supplied(drawn, 0.0)

    for name in bound.pooled:
        drawn.spreads[name] = supply(_bounded(bound.spread_of(name))._replace(has_fixed_size=False))
    pairs = sum(math.comb(len(block), 2) for block in bound.correlated_blocks)
    partial = supply(Free(CORRELATIONS, pooling.correlations, Within(-1, 1), 0.0, (pairs,), False))
    shape = len(bound.subjects), len(bound.varying_of_column)
    latent = supply(Free(SUBJECTS, _STANDARD, Within(), 0.0, shape, False))
    factor = deviations.correlation_factor(partial, pooling, maths)
    deviation, correction = deviations.deviations(
        bound, drawn, factor, latent, pooling, data.cells, data.observed, maths
    )
    blocks = (np.searchsorted(bound.varying_of_column, block) for block in bound.correlated_blocks)
    correlations = tuple(factor[..., rows, :] @ factor[..., rows, :].mT for rows in blocks)
    return Supplied(
        Draws(drawn.base, drawn.effects, deviation, drawn.spreads, correlations), correction
    )


def _bounded(parameter: Parameter) -> Free:
    transform: Transform = Within.of(parameter.lower, parameter.upper)
    start = parameter.start
    has_one_bound = math.isinf(parameter.upper) or parameter.is_upper_remote
    if parameter.linear_beyond:
        transform = Softplus(parameter.lower, parameter.linear_beyond, parameter.upper)
    elif parameter.prior.family == "normal" and math.isfinite(parameter.lower) and has_one_bound:
        transform = Softplus(parameter.lower, parameter.prior.arguments[1] / 5, parameter.upper)
    return Free(parameter.key, parameter, transform, start, (parameter.size,))


def _histogram(
    parameter: Parameter, pooling: Pooling | None, supply: Supplier, maths: Maths
) -> Arrays:
    size, concentrations = parameter.size, parameter.prior.concentrations(parameter.size)
    if pooling is None:
        masses = LatentMasses(concentrations)
        latent = supply(Free(f"{parameter.key}_latent", masses, Within(), masses.start, (size,)))
        return {parameter.name: masses.histogram(latent, maths)}
    law, gaps = Cutpoints(concentrations), Gaps(pooling.cutpoint_weights, size - 1)
    cutpoints = supply(Free("cutpoints", law, gaps, law.start, (size - 1,)))
    return {parameter.name: law.histogram(cutpoints, maths), "cutpoints": cutpoints}


def _within_edge(
    bound: BoundModel, edge: Edge, drawn: Draws, data: ModelData, maths: Maths
) -> Free:
    """Sample only where the trials are possible, but keep the prior as stated.

    Renormalising it to that range would give the model evidence that it has not earned.
    """
    parameter = bound.parameters[edge.name]
    values = CellValues(bound, drawn, data.cells, maths)
    limits, cell = values.limits(edge, data.observed)
    if (offset := values.offset(edge.name)) is not None:
        limits = parameter.moved(limits, -offset[..., cell, 0], maths)
    near = edge.side * (edge.side * limits).min(axis=-1, keepdims=True)
    far = parameter.lower if edge.is_upper else parameter.upper
    start = (near + far) / 2 if math.isfinite(far) else near - _FROM_THE_EDGE
    transform: Transform
    if edge.name in bound.task.blurred_edges:
        transform = Lead(near, maths.array(bound.task.blur(drawn.base)))
    elif edge.is_upper:
        transform = Within(far if math.isfinite(far) else None, near)
    else:
        transform = Within(near, far)
    return Free(parameter.key, parameter, transform, start, (1,))


def at_coordinates(
    bound: BoundModel, data: ModelData, coordinates: Callable[[Free], Array], maths: Maths
) -> tuple[Draws, Callable[[], Array]]:
    """The draws at some coordinates, and a function for the log posterior density at one."""
    supplied: list[tuple[Free, Array, Array]] = []

    def supply(free: Free) -> Array:
        value = free.transform.value(x := coordinates(free), maths)
        supplied.append((free, x, value))
        return value

    drawn, correction = free_variables(bound, data, supply, maths)

    def log_density() -> Array:
        total = correction
        for free, x, value in supplied:
            total = total + free.law.log_density(value, maths).sum()
            total = total + free.transform.log_jacobian(x, maths).sum()
        one = drawn[None] if maths is NUMPY else drawn
        values = CellValues(bound, one, data.cells, maths).all()
        return total + bound.task.total_log_likelihood(values, data.observed, maths)

    return drawn, log_density


def coordinates_of(
    bound: BoundModel, data: ModelData, value_of: Supplier
) -> dict[str, tuple[Free, Floats]]:
    """Each free variable with its coordinates at some values, in the order of the vector.

    Those of a fixed size come first, and the subjects' own last.
    """
    found = {}

    def supply(free: Free) -> Array:
        found[free.name] = free, free.transform.coordinate(value := value_of(free), NUMPY)
        return value

    free_variables(bound, data, supply, NUMPY)
    return dict(sorted(found.items(), key=lambda entry: not entry[1][0].has_fixed_size))


class Layout(NamedTuple):
    """Of the sampler's vector."""

    places: dict[str, Integers]
    """Of each free variable, in its own shape."""
    start: Floats
    fixed_size: int
    """How many places come before those that depend on formulas or subjects."""

    @classmethod
    def of(cls, bound: BoundModel, data: ModelData) -> Layout:
        found = coordinates_of(bound, data, lambda free: np.broadcast_to(free.start, free.shape))
        places, stop, fixed_size = {}, 0, 0
        for name, (free, x) in found.items():
            places[name], stop = stop + np.arange(x.size).reshape(x.shape), stop + x.size
            fixed_size = stop if free.has_fixed_size else fixed_size
        return cls(places, np.concatenate([x.ravel() for _, x in found.values()]), fixed_size)
