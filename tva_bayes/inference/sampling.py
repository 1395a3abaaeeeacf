"""Sampling one subject until the checks pass, or the retries run out."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from tva_bayes.backend.densities import Densities
from tva_bayes.backend.nuts import MOST_DRAWS, Run, Sampler
from tva_bayes.inference.diagnostics import Verdict, diagnose_variables, judge
from tva_bayes.model.bound import BoundModel

SOUND_R_HAT = 1.05
# The factor makes xarray read them back as doubles.
_SINGLE_ON_DISK = {"dtype": "float32", "scale_factor": np.float64(1)}
_MOST_STORED = 8e7  # Numbers in one run's draws, which keeps a retry within a few GB.


class Sampled(NamedTuple):
    posterior: xr.Dataset
    statistics: xr.Dataset
    verdict: Verdict
    sampler: Sampler
    """The settings of the last run, with `draws` counting those kept from earlier ones."""
    attempts: int
    subjects: Sequence[Verdict] = ()


def most_draws(sampler: Sampler, dim: int) -> int:
    return int(min(_MOST_STORED / dim, MOST_DRAWS / 2) // sampler.chains)


def _more_careful(sampler: Sampler, verdict: Verdict, dim: int) -> Sampler:
    most = most_draws(sampler, dim)
    tune = max(sampler.tune, min(2 * sampler.tune, 2000, most // 3))
    draws = max(sampler.draws, min(sampler.draws * (1 if verdict.mixed else 2), most - tune))
    rejection = (1 - sampler.target_accept) / (5 if verdict.divergences else 1.5)
    return dataclasses.replace(sampler, draws=draws, tune=tune, target_accept=1 - rejection)


def _is_only_short(sampler: Sampler, verdict: Verdict, dim: int) -> bool:
    """Whether the draws are sound as far as they go, and there is room for as many again."""
    is_sound = not verdict.divergences and verdict.r_hat < SOUND_R_HAT
    return is_sound and 2 * sampler.draws + sampler.tune <= most_draws(sampler, dim)


def sample(
    densities: Densities, sampler: Sampler, seed: np.random.SeedSequence, *, cores: int
) -> Sampled:
    density = densities.posterior()
    start = densities.layout.start
    kept: list[xr.Dataset] = []
    states, attempt = seed.generate_state(sampler.retries + 1), 0
    while True:
        run = Run(density, sampler, start=start, jitter=1.0, seed=int(states[attempt]), cores=cores)
        statistics = run.result()
        attempt += 1
        if kept:
            sampler = dataclasses.replace(sampler, draws=2 * sampler.draws)
            statistics = xr.concat([kept.pop(), statistics], "draw")
            statistics["draw"] = np.arange(sampler.draws)
        posterior = densities.variables(statistics["unconstrained_draw"].values)
        posterior = _compact_posterior(densities.bound, posterior)
        verdict = judge(diagnose_variables(posterior), int(statistics["diverging"].sum()))
        if attempt == len(states) or not verdict.problems:
            return Sampled(posterior, _compact_statistics(statistics), verdict, sampler, attempt)
        if _is_only_short(sampler, verdict, len(start)):
            kept.append(statistics)
        else:
            sampler = _more_careful(sampler, verdict, len(start))


def _rounded(variables: xr.Dataset, names: Iterable[Hashable]) -> xr.Dataset:
    """With some of them rounded to seven digits, which take half the room in a saved fit."""
    variables = variables.copy()
    for name in names:
        variables[name].values = variables[name].values.astype(np.float32).astype(float)
        variables[name].encoding = _SINGLE_ON_DISK
    return variables


def _compact_posterior(bound: BoundModel, posterior: xr.Dataset) -> xr.Dataset:
    """A histogram's shares can be too small to round, and rounding could pass an edge."""
    exact = {p.key for k, p in bound.parameters.items() if p.is_histogram or k in bound.task.edges}
    return _rounded(posterior, posterior.data_vars.keys() - exact)


def _compact_statistics(statistics: xr.Dataset) -> xr.Dataset:
    counts = {name: statistics[name].astype(np.int16) for name in ("n_steps", "tree_depth")}
    return _rounded(statistics.assign(counts), ["energy", "step_size"])
