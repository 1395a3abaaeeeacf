"""A design as a `pm.Model`. All that depends on the trials is data that can be swapped."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval

from tva_bayes.model import equations
from tva_bayes.model.cutpoints import add_cutpoints
from tva_bayes.model.design import Design
from tva_bayes.model.guessing import guess_chance, guess_label
from tva_bayes.model.histograms import dirichlet
from tva_bayes.model.maths import Array, Arrays, tensor_maths
from tva_bayes.model.observations import ROW_KEYS, Edge, edges, limit, sampled_edges, trial_logp
from tva_bayes.model.parameters import Parameter
from tva_bayes.model.pooling import model_data
from tva_bayes.model.population import add_population
from tva_bayes.model.random_variables import Lead, add_bounded, label_dims
from tva_bayes.model.variables import effect_prior, raw_from_variables
from tva_bayes.ops.distribution import GuessedReports, ObservedReports
from tva_bayes.ops.kernels import ReportLogp

_MATHS = tensor_maths()
_BLUR_OF_GUESSING = 2.0  # ms. Even a constant t0 can pass a hit, if that may have been luck.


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
        own_edges, effects = sampled_edges(design), dict[str, Array]()

        def raw() -> Arrays:
            return raw_from_variables(design, model.named_vars) | effects

        for name, parameter in design.parameters.items():
            if design.predictors[name].names:
                effects[f"{name}_effect"] = _add_effects(design, parameter, data)
            if parameter.is_histogram and design.group:
                add_cutpoints(parameter, data["cutpoint_weights"])
            elif parameter.is_histogram:
                prior = parameter.prior.concentrations(parameter.size)
                dims = label_dims(parameter.key, parameter.labels)
                dirichlet(parameter.key, pt.as_tensor(prior), dims)
            elif name in own_edges:
                _add_within_edge(design, own_edges[name], raw(), data)
            elif not parameter.is_offset:
                add_bounded(parameter, is_upper_remote=design.group and name == "sigma0")
        if design.group:
            add_population(design, raw(), data)
        _add_quantities(design, raw())
        _add_likelihood(design, raw(), data)
    return model


def _add_effects(design: Design, parameter: Parameter, data: Arrays) -> Array:
    """Add the effects as they are reported, and give the coefficients of the predictor."""
    name, predictor = parameter.name, design.predictors[parameter.name]
    labels = label_dims(parameter.key, parameter.labels)
    terms = label_dims(f"{name}_effect", predictor.names, "term")
    contrasts = label_dims(name, predictor.contrasts, "column") if design.group else terms
    shape = (len(predictor.names), *[parameter.size] * bool(parameter.labels))
    mean, sd = effect_prior(design, name).arguments
    standardized = pm.Normal(f"{name}_standardized", shape=shape, dims=contrasts + labels)
    standardized = standardized if parameter.labels else standardized[:, None]
    unit, step = (data[f"{name}_{part}"][:, None] for part in ("unit", "step"))
    coefficients = (mean * unit + sd * standardized) / step
    effects = data[f"{name}_to_reference"] @ coefficients
    pm.Deterministic(f"{name}_effect", effects if labels else effects[:, 0], dims=terms + labels)
    return coefficients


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
        blur = raw["sigma0"][0] if "sigma0" in raw else pt.as_tensor(0.0)
        if design.model.guessing:
            blur += _BLUR_OF_GUESSING
        inputs, transform = [bound, blur], Lead()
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
    names = (*design.parameters, "cutpoints")
    values |= {name: raw[name][None, :] for name in names if name in raw}
    for name, (value, labels) in equations.quantities(design, values, _MATHS).items():
        if name not in model.named_vars and name not in design.fixed:
            value = pt.as_tensor(value[0] if labels else value[0, 0])
            pm.Deterministic(name, value, dims=label_dims(name, labels))


def _add_likelihood(design: Design, raw: Arrays, data: Arrays) -> None:
    logp, race = trial_logp(design, raw, data, _MATHS, ReportLogp())
    reported = design.trials["reported"].values.astype(np.int64)
    rate_row, m_row, threshold_row = (data["trial_row"][:, table] for table in range(3))
    distribution, known = ObservedReports, [reported, logp]
    if design.model.guessing:
        distribution, known = GuessedReports, [_guess_chances(design, raw, data), *known]
    distribution(
        "report",
        rates=pt.as_tensor(race.rates)[rate_row],
        distractor=data["distractor"][rate_row],
        exposure=data["exposure"],
        m=pt.as_tensor(race.m)[m_row],
        mu0=pt.as_tensor(race.mu0)[threshold_row],
        sigma0=pt.as_tensor(race.spread)[threshold_row],
        threshold=design.threshold.distribution,
        known=tuple(known),
        observed=reported,
        dims=("trial", "location"),
    )


def _guess_chances(design: Design, raw: Arrays, data: Arrays) -> Array:
    """(trial, stored targets from 0): the chance of guessing any one other letter."""
    tables = design.own_tables
    targets = tables.target.sum(axis=1, keepdims=True)
    label = guess_label(design, np.arange(tables.target.shape[1] + 1), targets)
    cell = tables.data.get("guess_cell", np.zeros(len(targets), np.int64))
    guess = pt.as_tensor(equations.parameter_value(design, "guess", raw, data, _MATHS))
    return guess_chance(design, guess[cell[:, None], label])
