"""A model as a plain `pm.Model`, for PyMC's own samplers and tools."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms

from tva_bayes.common.nesting import each_array
from tva_bayes.families.maths import Array, tensor_maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.transforms import Gaps, Within
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.for_sampler import SUBJECTS, Free, ModelData, free_variables
from tva_bayes.model.equations import CellValues
from tva_bayes.model.variables import Coords, deviation_coords, label_coords, variables_of

_MATHS = tensor_maths()


def build_model(bound: BoundModel) -> Any:
    # As shared variables, the trials are no part of what PyTensor compiles and caches.
    data = ModelData.of(bound)
    data = data._replace(
        observed=each_array(data.observed, lambda array, _: pytensor.shared(array))
    )
    # Transforms keep every value within its bounds, so PyMC need not check them again.
    with pm.Model(
        coords={"trial": np.arange(bound.trials.sizes["trial"])}, check_bounds=False
    ) as model:
        drawn, correction = free_variables(bound, data, lambda free: _add(bound, free), _MATHS)
        if bound.is_group:
            pm.Potential("deviation_prior", correction)
        for name, (value, coords) in variables_of(bound, drawn, _MATHS).items():
            if name not in model.named_vars:
                pm.Deterministic(name, value, dims=_dims(coords))
        values = CellValues(bound, drawn, data.cells, _MATHS).all()
        bound.task.observe_in_pymc(values, data.observed, bound.arranged.shown, bound.trials)
    return model


def _dims(coords: Coords) -> tuple[str, ...]:
    pm.modelcontext(None).add_coords({name: list(labels) for name, labels in coords.items()})
    return tuple(coords)


class _Transform(transforms.Transform):  # type: ignore[misc]
    """One of ours. Its fields that are tensors are the last inputs of the random variable."""

    def __init__(self, ours: Any) -> None:
        self.ours, self.name = ours, type(ours).__name__.lower()
        self.ndim_supp = 1 if isinstance(ours, Gaps) else 0
        self.tensors = {
            k: v[0] for k, v in ours._asdict().items() if isinstance(v, pt.TensorVariable)
        }

    def given(self, inputs: tuple[Array, ...]) -> Any:
        return self.ours._replace(
            **dict(zip(reversed(self.tensors), reversed(inputs), strict=False))
        )

    def backward(self, value: Array, *inputs: Array) -> Array:
        return self.given(inputs).value(value, _MATHS)

    def forward(self, value: Array, *inputs: Array) -> Array:
        return self.given(inputs).coordinate(value, _MATHS)

    def log_jac_det(self, value: Array, *inputs: Array) -> Array:
        found = self.given(inputs).log_jacobian(value, _MATHS)
        return found.sum(axis=-1) if self.ndim_supp else found


def _add(bound: BoundModel, free: Free) -> Array:
    if not math.prod(free.shape):
        return pt.zeros(free.shape)
    law, transform = free.law, _Transform(free.transform)
    if not isinstance(law, Parameter):
        return _add_vector(free, transform)
    if transform.tensors:
        return _add_within_edge(law, free, transform)[None]
    if not law.name:
        dims = _dims(deviation_coords(bound)) if free.name == SUBJECTS else None
        return pm.Normal(free.name, shape=free.shape, dims=dims)

    family, arguments = law.prior.pymc()
    options: dict[str, Any] = {}
    if law.labels:  # A length known when compiling makes quicker code.
        options = {"dims": _dims(label_coords(free.name, law.labels)), "shape": free.shape}
    if not isinstance(free.transform, Within):
        options["default_transform"] = transform
    ends = {"lower": law.lower, "upper": law.upper}
    ends = {end: float(value) for end, value in ends.items() if math.isfinite(value)}
    if (law.lower, law.upper) == law.prior.support:
        variable = getattr(pm, family)(free.name, **arguments, **options)
    elif family == "Normal":
        variable = pm.TruncatedNormal(free.name, **arguments, **ends, **options)
    else:
        variable = pm.Truncated(free.name, getattr(pm, family).dist(**arguments), **ends, **options)
    return variable if law.labels else variable[None]


def _add_vector(free: Free, transform: _Transform) -> Array:
    def draw(_: Any, rng: np.random.Generator, size: Any) -> Any:
        leading = () if size is None else tuple(size)
        return free.law.draw(rng, math.prod(leading)).reshape(*leading, -1)

    return pm.CustomDist(
        free.name,
        np.broadcast_to(free.start, free.shape).astype(float),
        logp=lambda value, _: free.law.log_density(value, _MATHS),
        random=draw,
        support_point=lambda _rv, _size, start: start,
        default_transform=None if isinstance(free.transform, Within) else transform,
        signature="(k)->(k)",
        class_name=type(free.law).__name__,
    )


def _add_within_edge(law: Parameter, free: Free, transform: _Transform) -> Array:
    """Its inputs are a start and the edge. Like the prior, draws from it ignore the edge."""
    return pm.CustomDist(
        free.name,
        free.start[0],
        *transform.tensors.values(),
        logp=lambda value, *_: law.log_density(value[..., None], _MATHS),
        random=lambda *_, rng, size: law.prior_quantile(rng.random(size)),
        support_point=lambda _rv, _size, start, *_: start,
        default_transform=transform,
        class_name=law.prior.pymc()[0],
    )
