"""Fitting all subjects in one hierarchical model."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from tva_bayes.errors import InputError
from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.diagnostics import DIAGNOSTICS, Verdict, diagnose, judge
from tva_bayes.inference.fits import posterior_draws
from tva_bayes.inference.fitting import assemble, sampled_outcome, seed_for
from tva_bayes.inference.group_checks import check_group
from tva_bayes.inference.nuts import Sampler
from tva_bayes.inference.recentring import recentre
from tva_bayes.inference.sampling import sample
from tva_bayes.inference.workers import available_cores, progress_bar
from tva_bayes.model.design import Design
from tva_bayes.model.identification import identify
from tva_bayes.model.results import unit_columns
from tva_bayes.model.specification import Model


def prepare_group(model: Model, trials: xr.Dataset) -> Compiled:
    """Check a group's trials against a model. Nothing is compiled yet."""
    check_group(model, trials)
    compiled = Compiled(Design(model, trials, group=True))
    if not trials["reported"].values.any():
        raise InputError("No target was reported on any trial, so nothing can be estimated.")
    return compiled


def fit_group(
    trials: xr.Dataset,
    model: Model | None = None,
    *,
    sampler: Sampler | None = None,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Fit a hierarchical model by NUTS. Every parameter is partially pooled over subjects.

    `attrs["converged"]` is about the population. `estimates` also marks any subject whose own
    parameters fail the checks.
    """
    compiled = prepare_group(model or Model(), trials)
    design, seeds, cores = compiled.design, seed_for(trials, seed), available_cores(cores)
    identification = identify(design)
    # Threads inside a gradient would compete with the chains, and could change its rounding.
    with threadpool_limits(1), progress_bar("Sampling", progress) as tell:
        start = recentre(compiled)
        sampled = sample(
            compiled,
            sampler or Sampler(),
            seeds,
            cores=cores,
            start=start,
            jitter=0.5,
            progress=tell,
            judge_subjects=functools.partial(judge_subjects, design),
        )
    outcome = sampled_outcome(design, sampled, identification)
    outcome.groups["estimates"].update(verdict_columns(sampled.subjects))
    coordinates = {k: (("subject", "coefficient"), compiled.data[k]) for k in ("precision", "pull")}
    outcome.groups["recentring"] = xr.Dataset(coordinates)
    return assemble(design, outcome, identification, "nuts", sampler, seed, {})


def judge_subjects(design: Design, posterior: xr.Dataset) -> list[Verdict]:
    """The checks on each unit's quantities. A histogram is judged by its mean, K."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"], len(design.units)
    found = {
        name: diagnose(draws.reshape(shape))
        for name, draws in unit_columns(design, posterior_draws(design, posterior)).items()
        if not name.removeprefix("m").isdecimal()
    }
    tables = np.stack(list(found.values()), axis=1)
    return [judge(pd.DataFrame(table, list(found), list(DIAGNOSTICS))) for table in tables]


def verdict_columns(verdicts: Sequence[Verdict]) -> xr.Dataset:
    columns = {name: [getattr(verdict, name) for verdict in verdicts] for name in DIAGNOSTICS}
    columns["problems"] = [" ".join(verdict.problems) for verdict in verdicts]
    return xr.Dataset({name: ("unit", values) for name, values in columns.items()})
