"""Sampling until the checks pass, or the retries run out."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.diagnostics import Verdict, diagnose_variables, judge
from tva_bayes.inference.nuts import MOST_DRAWS, Sampler, run_nuts
from tva_bayes.race.rows import Floats

_MOST_STORED = 8e7  # Numbers in one run's draws, which keeps a retry within a few GB.


class Sampled(NamedTuple):
    posterior: xr.Dataset
    statistics: xr.Dataset
    diagnostics: pd.DataFrame
    verdict: Verdict
    sampler: Sampler
    """The settings of the last run."""
    attempts: int


def _more_careful(sampler: Sampler, verdict: Verdict, dim: int) -> Sampler:
    most = min(_MOST_STORED / dim, MOST_DRAWS / 2) // sampler.chains
    tune = max(sampler.tune, min(2 * sampler.tune, 2000, int(most / 3)))
    draws = (
        sampler.draws
        if verdict.mixed
        else max(sampler.draws, min(3 * sampler.draws, int(most) - tune))
    )
    rejection = (1 - sampler.target_accept) / (5 if verdict.divergences else 1.5)
    return dataclasses.replace(sampler, draws=draws, tune=tune, target_accept=1 - rejection)


def sample(
    compiled: Compiled,
    sampler: Sampler,
    seed: np.random.SeedSequence,
    *,
    cores: int,
    start: Floats | None = None,
    jitter: Floats | float = 1.0,
    progress: Callable[[int, int], None] | None = None,
) -> Sampled:
    """Checks every variable that is not a subject's within a group."""
    density = compiled.density()
    start = np.array(density.facts["start"]) if start is None else start
    for attempt, state in enumerate(seed.generate_state(sampler.retries + 1), 1):
        statistics = run_nuts(
            density,
            sampler,
            start=start,
            jitter=jitter,
            seed=int(state),
            cores=cores,
            progress=progress,
        )
        posterior = compiled.variables(statistics["unconstrained_draw"].values)
        table = diagnose_variables(posterior.drop_dims("subject", errors="ignore"))
        verdict = judge(table, int(statistics["diverging"].sum()))
        if not verdict.problems or attempt > sampler.retries:
            break
        sampler = _more_careful(sampler, verdict, len(start))
    return Sampled(posterior, statistics, table, verdict, sampler, attempt)
