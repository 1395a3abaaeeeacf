"""Group fits whose draws are made up, so that right answers are known and nothing is compiled."""

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.inference.diagnostics import Verdict
from tva_bayes.inference.fitting import assemble, sampled_outcome
from tva_bayes.inference.group import verdict_columns
from tva_bayes.inference.nuts import Sampler
from tva_bayes.inference.sampling import Sampled
from tva_bayes.model import pooling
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
            values |= {parameter.key: m, "kappa": 4.0, "m_subject": np.tile(m, (subjects, 1))}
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
    sampled = Sampled(posterior, xr.Dataset(), pd.DataFrame(), verdict, Sampler(), 1)
    outcome = sampled_outcome(design, sampled, identification := identify(design))
    outcome.groups["estimates"].update(verdict_columns([PASSED] * len(design.units)))
    return assemble(design, outcome, identification, "nuts", None, 0, {})
