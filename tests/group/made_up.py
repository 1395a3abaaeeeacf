"""Group fits whose draws are made up, so that right answers are known and nothing is compiled."""

import numpy as np
import xarray as xr

from tva_bayes.inference.diagnostics import Verdict
from tva_bayes.inference.fitting import assemble
from tva_bayes.inference.group import group_outcome
from tva_bayes.inference.nuts import Sampler
from tva_bayes.inference.sampling import Sampled
from tva_bayes.model import pooling
from tva_bayes.model.capacities import cutpoints_of
from tva_bayes.model.design import Design
from tva_bayes.model.identification import identify

HISTOGRAM = np.array([0.05, 0.15, 0.35, 0.3, 0.1, 0.05])
PASSED = Verdict(1.0, 1000.0, 1000.0, 0, [])


def made_up_fit(trials, model, draws=100, noise=0.0, problems=(), **given):
    """Variables are as `given` or typical, in two chains. Only effects have `noise`."""
    design, rng = Design(model, trials, group=True), np.random.default_rng(0)
    values, subjects = {}, len(design.subjects)
    for name, parameter in design.parameters.items():
        predictor, labels = design.predictors[name], [parameter.size] * bool(parameter.labels)
        if parameter.is_histogram:
            m = HISTOGRAM[: parameter.size] / HISTOGRAM[: parameter.size].sum()
            values |= {parameter.key: m, "cutpoints": cutpoints_of(m)}
        elif not parameter.is_offset:
            values[parameter.key] = np.full(labels, parameter.prior_quantile(0.5))
        if predictor.names:
            values[f"{name}_effect"] = np.zeros([len(predictor.names), *labels])
        if predictor.effects:
            values[f"{name}_spread"] = np.full(len(predictor.effects), 0.3)
    for number, block in enumerate(pooling.correlated_blocks(design), 1):
        values[f"correlation{number}"] = np.eye(len(block))
    values["deviation"] = np.zeros((subjects, len(pooling.effect_of_column(design))))
    assert set(given) <= set(values)

    variables = {}
    for name, usual in values.items():
        value = np.broadcast_to(given.get(name, usual), (2, draws, *np.shape(usual))).astype(float)
        value += noise * name.endswith("_effect") * rng.standard_normal(value.shape)
        variables[name] = ("chain", "draw", *(f"{name}{i}" for i in range(value.ndim - 2))), value
    posterior = xr.Dataset(variables)
    verdict = PASSED._replace(problems=list(problems))
    statistics = xr.Dataset({"diverging": (("chain", "draw"), np.zeros((2, draws), bool))})
    sampled = Sampled(posterior, statistics, verdict, Sampler(), 1, [PASSED] * len(design.units))
    outcome = group_outcome(design, sampled, identification := identify(design))
    return assemble(design, outcome, identification, "nuts", None, 0, {})
