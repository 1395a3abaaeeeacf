"""A design as a `pm.Model`. All that depends on the trials is data that can be swapped."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval

from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.histograms import dirichlet
from tva_bayes.model.maths import Array, Arrays, tensor_maths
from tva_bayes.model.observations import ROW_KEYS, Edge, edges, limit, sampled_edges, trial_logp
from tva_bayes.model.parameters import Parameter
from tva_bayes.model.pooling import model_data
from tva_bayes.model.population import add_population
from tva_bayes.model.random_variables import Lead, add_bounded, label_dims
from tva_bayes.model.variables import effect_prior, raw_from_variables
from tva_bayes.ops.distribution import ObservedReports
from tva_bayes.ops.kernels import ReportLogp

_MATHS = tensor_maths()


def build_model(design: Design) -> Any:
    coords = {
        "trial": np.arange(design.trials.sizes["trial"]),
        "location": design.trials["location"].values,
    }
    # Transforms keep every value within its bounds, so PyMC need not check them again.
    with pm.Model(coords=coords, check_bounds=False) as model:
        data = {  # pm.Data would shorten the rows' integers, to be widened again at every call.
            name: pytensor.shared(value, name) if name in ROW_KEYS else pm.Data(name, value)
            for name, value in model_data(design).items()
        }
        own_edges = sampled_edges(design)
        for name, parameter in design.parameters.items():
            if design.predictors[name].names:
                _add_effects(design, parameter, data)
            if parameter.is_histogram:
                prior = parameter.prior.concentrations(parameter.size)
                dims = label_dims(parameter.key, parameter.labels)
                dirichlet(parameter.key, pt.as_tensor(prior), dims, len(design.subjects))
            elif name in own_edges:
                _add_within_edge(
                    design, own_edges[name], raw_from_variables(design, model.named_vars), data
                )
            elif not parameter.is_tilt:
                add_bounded(parameter)
        if design.group:
            add_population(design, raw_from_variables(design, model.named_vars), data)
        raw = raw_from_variables(design, model.named_vars)
        _add_quantities(design, raw)
        _add_likelihood(design, raw, data)
    return model


def _add_effects(design: Design, parameter: Parameter, data: Arrays) -> None:
    name = parameter.name
    dims = label_dims(f"{name}_effect", design.predictors[name].names, "term")
    dims += label_dims(parameter.key, parameter.labels)
    shape = (len(design.predictors[name].names), *[parameter.size] * bool(parameter.labels))
    mean, sd = effect_prior(design, name).arguments
    standardized = pm.Normal(f"{name}_standardized", shape=shape, dims=dims)
    step = data[f"{name}_step"][:, None] if parameter.labels else data[f"{name}_step"]
    pm.Deterministic(f"{name}_effect", (mean + sd * standardized) / step, dims=dims)


def _add_within_edge(design: Design, edge: Edge, raw: Arrays, data: Arrays) -> None:
    """Sample only where the trials are possible, but keep the prior as stated.

    Renormalising it to that range would give the model evidence that it has not earned.
    """
    parameter = design.parameters[edge.name]
    bound, added = (
        limit(design, edge, raw, data, _MATHS),
        equations.offset(design, edge.name, raw, data),
    )
    if added is not None:
        added = equations.by_row(added, edge.name, data)[:, 0]
        bound = parameter.unlink(parameter.link(bound, _MATHS) - added, _MATHS)
    bound = bound.min() if edge.side > 0 else bound.max()
    far = parameter.lower if edge.side > 0 else parameter.upper

    def ends(*inputs: Array) -> tuple[Array, ...]:
        return (far if math.isfinite(far) else None, inputs[-1])[:: edge.side]

    def start(_rv: Array, _size: Array, own: Array, *_: Array) -> Array:
        return (own + far) / 2 if math.isfinite(far) else own - 10

    if edge.name in edges(design):
        inputs, transform = [bound], Interval(bounds_fn=ends)
    else:
        inputs, transform = [bound, raw["sigma0"][0]], Lead()
    family, arguments = parameter.prior.pymc()
    log_mass = math.log(parameter.prior_mass())
    pm.CustomDist(
        parameter.key,
        *inputs,
        logp=lambda value, *_: pm.logp(getattr(pm, family).dist(**arguments), value) - log_mass,
        random=lambda *_, rng, size: parameter.prior_quantile(rng.random(size)),
        support_point=start,
        default_transform=transform,
        class_name=family,
    )


def _add_quantities(design: Design, raw: Arrays) -> None:
    """What people report, for the average trial and the typical subject."""
    model = pm.modelcontext(None)
    values = {name: value[None, :] for name, value in design.fixed.items()}
    values |= {name: raw[name][None, :] for name in design.parameters if name in raw}
    for name, (value, labels) in equations.quantities(design, values, _MATHS).items():
        if name not in model.named_vars and name not in design.fixed:
            value = pt.as_tensor(value[0] if labels else value[0, 0])
            pm.Deterministic(name, value, dims=label_dims(name, labels))


def _add_likelihood(design: Design, raw: Arrays, data: Arrays) -> None:
    logp, race = trial_logp(design, raw, data, _MATHS, ReportLogp())
    reported = design.trials["reported"].values.astype(np.int64)
    if design.model.guessing:  # PyMC cannot draw these; `simulate` can.
        options = {"logp": lambda _, known: known, "class_name": "Responses", "dtype": "int64"}
        pm.CustomDist("report", logp, observed=reported.sum(axis=1), dims="trial", **options)
        return
    rate_row, m_row, threshold_row = (data["trial_row"][:, table] for table in range(3))
    ObservedReports(
        "report",
        rates=pt.as_tensor(race.rates)[rate_row],
        distractor=data["distractor"][rate_row],
        exposure=data["exposure"],
        m=pt.as_tensor(race.m)[m_row],
        mu0=pt.as_tensor(race.mu0)[threshold_row],
        sigma0=pt.as_tensor(race.spread)[threshold_row],
        threshold=design.threshold.distribution,
        known=(reported, logp),
        observed=reported,
        dims=("trial", "location"),
    )
