"""Sampling until the checks pass, or the retries run out."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.diagnostics import Verdict, diagnose_variables, judge
from tva_bayes.inference.nuts import MOST_DRAWS, Sampler, run_nuts
from tva_bayes.race.rows import Floats

_SOUND_R_HAT = 1.05
_MOST_STORED = 8e7  # Numbers in one run's draws, which keeps a retry within a few GB.


class Sampled(NamedTuple):
    posterior: xr.Dataset
    statistics: xr.Dataset
    diagnostics: pd.DataFrame
    verdict: Verdict
    sampler: Sampler
    """The settings of the last run, with `draws` counting those kept from earlier ones."""
    attempts: int
    subjects: Sequence[Verdict] = ()


def _most_draws(sampler: Sampler, dim: int) -> int:
    return int(min(_MOST_STORED / dim, MOST_DRAWS / 2) // sampler.chains)


def _more_careful(sampler: Sampler, verdict: Verdict, dim: int) -> Sampler:
    most = _most_draws(sampler, dim)
    tune = max(sampler.tune, min(2 * sampler.tune, 2000, most // 3))
    draws = max(sampler.draws, min(sampler.draws * (1 if verdict.mixed else 2), most - tune))
    rejection = (1 - sampler.target_accept) / (5 if verdict.divergences else 1.5)
    return dataclasses.replace(sampler, draws=draws, tune=tune, target_accept=1 - rejection)


def _is_only_short(sampler: Sampler, verdict: Verdict, dim: int) -> bool:
    """Whether the draws are sound as far as they go, and there is room for as many again."""
    is_sound = not verdict.divergences and verdict.r_hat < _SOUND_R_HAT
    return is_sound and 2 * sampler.draws + sampler.tune <= _most_draws(sampler, dim)


def sample(
    compiled: Compiled,
    sampler: Sampler,
    seed: np.random.SeedSequence,
    *,
    cores: int,
    start: Floats | None = None,
    jitter: Floats | float = 1.0,
    progress: Callable[[int, int], None] | None = None,
    judge_subjects: Callable[[xr.Dataset], list[Verdict]] | None = None,
) -> Sampled:
    """The verdict is on every variable that is not a subject's within a group.

    Subjects who fail `judge_subjects` get more draws, if that is all they need, but no fresh run.
    """
    density = compiled.density()
    start = np.array(density.facts["start"]) if start is None else start
    kept: list[xr.Dataset] = []
    states, attempt = seed.generate_state(sampler.retries + 1), 0
    while True:
        statistics = run_nuts(
            density,
            sampler,
            start=start,
            jitter=jitter,
            seed=int(states[attempt]),
            cores=cores,
            progress=progress,
        )
        attempt += 1
        if kept:
            sampler = dataclasses.replace(sampler, draws=2 * sampler.draws)
            statistics = xr.concat([kept.pop(), statistics], "draw")
            statistics["draw"] = np.arange(sampler.draws)
        posterior = compiled.variables(statistics["unconstrained_draw"].values)
        table = diagnose_variables(posterior.drop_dims("subject", errors="ignore"))
        verdict = judge(table, int(statistics["diverging"].sum()))
        subjects = judge_subjects(posterior) if judge_subjects else []
        failed = [verdict] if verdict.problems else [own for own in subjects if own.problems]
        is_short = any(_is_only_short(sampler, each, len(start)) for each in failed)
        if attempt == len(states) or not (is_short or verdict.problems):
            return Sampled(posterior, statistics, table, verdict, sampler, attempt, subjects)
        del posterior  # So that memory does not hold two runs' worth.
        if is_short:
            kept.append(statistics)
        else:
            sampler = _more_careful(sampler, verdict, len(start))
