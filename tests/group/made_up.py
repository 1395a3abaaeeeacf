"""Group fits whose draws are made up, so that right answers are known and nothing is compiled."""

import numpy as np
import xarray as xr

from tva_bayes.backend.nuts import Sampler
from tva_bayes.families.capacities import cutpoints_of
from tva_bayes.inference.diagnostics import Verdict
from tva_bayes.inference.group.fit import group_outcome
from tva_bayes.inference.one_subject import assemble
from tva_bayes.inference.sampling import Sampled
from tva_bayes.model.bound import bound_model
from tva_bayes.model.identification import identify

HISTOGRAM = np.array([0.05, 0.15, 0.35, 0.3, 0.1, 0.05])
PASSED = Verdict(1.0, 1000.0, 1000.0, 0, [])


def made_up_fit(trials, model, draws=100, noise=0.0, problems=(), **given):
    """Variables are as `given` or typical, in two chains. Only effects have `noise`."""
    bound, rng = bound_model(model, trials, group=True), np.random.default_rng(0)
    values, subjects = {}, len(bound.subjects)
    for name, parameter in bound.parameters.items():
        predictor, labels = bound.predictors[name], [parameter.size] * bool(parameter.labels)
        if parameter.is_histogram:
            m = HISTOGRAM[: parameter.size] / HISTOGRAM[: parameter.size].sum()
            values |= {parameter.key: m, "cutpoints": cutpoints_of(m)}
        elif not parameter.is_offset:
            values[parameter.key] = np.full(labels, parameter.prior_quantile(0.5))
        if predictor.names:
            values[f"{name}_effect"] = np.zeros([len(predictor.names), *labels])
        if predictor.varying:
            values[f"{name}_spread"] = np.full(len(predictor.varying), 0.3)
    for number, block in enumerate(bound.correlated_blocks, 1):
        values[f"correlation{number}"] = np.eye(len(block))
    values["deviation"] = np.zeros((subjects, len(bound.varying_of_column)))
    assert set(given) <= set(values)

    variables = {}
    for name, usual in values.items():
        value = np.broadcast_to(given.get(name, usual), (2, draws, *np.shape(usual))).astype(float)
        value += noise * name.endswith("_effect") * rng.standard_normal(value.shape)
        variables[name] = ("chain", "draw", *(f"{name}{i}" for i in range(value.ndim - 2))), value
    posterior = xr.Dataset(variables)
    verdict = PASSED._replace(problems=list(problems))
    statistics = xr.Dataset({"diverging": (("chain", "draw"), np.zeros((2, draws), bool))})
    sampled = Sampled(posterior, statistics, verdict, Sampler(), 1, [PASSED] * len(bound.units))
    outcome = group_outcome(bound, sampled, identification := identify(bound))
    return assemble(bound, outcome, identification, "nuts", None, 0, {})
