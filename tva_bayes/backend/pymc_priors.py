"""Where a PyMC prior does not integrate to 1, which sampling forgives and evidence does not."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.multivariate import CARRV, ICARRV
from pymc.distributions.transforms import Ordered
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from tva_bayes.common.errors import InputError
from tva_bayes.common.evidence import Evidence

# CAR is proper, but PyMC leaves out its constant.
_UNNORMALISED = (FlatRV, HalfFlatRV, ICARRV, CARRV)
_PRIOR_DRAWS = 50_000
_MIN_ORDERED_DRAWS = 100


def check_priors(model: pm.Model) -> None:
    """Refuse a model whose evidence bridge sampling cannot give."""
    if not model.free_RVs:
        raise InputError("The model has no free variables: its evidence is its likelihood.")
    if discrete := [model.values_to_rvs[value].name for value in model.discrete_value_vars]:
        raise InputError(
            f"Bridge sampling needs continuous variables, not the discrete {', '.join(discrete)}. "
            "Sum them out of the model."
        )
    for rv in model.basic_RVs:
        others = [other for other in model.basic_RVs if other is not rv]
        # Ancestors include building blocks, such as the first step of a random walk.
        for part in set(ancestors([rv], blockers=others)).difference(others):
            op = part.owner.op if part.owner else None
            if isinstance(getattr(op, "core_op", op), _UNNORMALISED):
                raise InputError(
                    f"{rv.name} has a flat or unnormalised distribution, so the model has no "
                    "evidence. Give it a proper one."
                )


def unconstrained(model: pm.Model, rv: Any) -> Any:
    """A free variable on the scale that samplers use."""
    transform = model.rvs_to_transforms[rv]
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)


def is_circular(model: pm.Model, rv: Any) -> bool:
    return any(step.name == "circular" for step in _transform_steps(model, rv))


def log_prior_mass(model: pm.Model, rng: np.random.Generator) -> Evidence:
    """The log probability, under the stated priors, that all `ordered` variables are in order."""
    ordered = [
        rv
        for rv in model.free_RVs
        if any(isinstance(step, Ordered) for step in _transform_steps(model, rv))
    ]
    if all(_orders_are_equally_likely(model, rv) for rv in ordered):
        shapes = [rv.shape.eval(mode="FAST_COMPILE") for rv in ordered]
        log_orders = sum(math.prod(shape[:-1]) * math.lgamma(shape[-1] + 1) for shape in shapes)
        return Evidence(-float(log_orders), 0.0)

    out_of_order = pt.any([pt.isnan(unconstrained(model, rv)).any() for rv in ordered])
    hits = int(np.sum(~pm.draw(out_of_order, draws=_PRIOR_DRAWS, random_seed=rng)))
    if hits < _MIN_ORDERED_DRAWS:
        return Evidence.unavailable("too little of the prior is in order to normalise it")
    return Evidence(math.log(hits / _PRIOR_DRAWS), math.sqrt(1 / hits - 1 / _PRIOR_DRAWS))


def _transform_steps(model: pm.Model, rv: Any) -> list[Any]:
    def flatten(transform: Any) -> list[Any]:
        if hasattr(transform, "transform_list"):
            return [step for part in transform.transform_list for step in flatten(part)]
        return [] if transform is None else [transform]

    return flatten(model.rvs_to_transforms[rv])


def _orders_are_equally_likely(model: pm.Model, rv: Any) -> bool:
    """True if the elements are alike and independent, and the transform asks only for order."""
    op = rv.owner.op
    return (
        isinstance(op, RandomVariable)
        and op.ndim_supp == 0
        and all(all(value.type.broadcastable[-1:]) for value in op.dist_params(rv.owner))
        and not any(getattr(step, "positive", False) for step in _transform_steps(model, rv))
    )
