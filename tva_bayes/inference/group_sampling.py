"""Sampling a group until the checks pass, or the retries run out.

A short pilot run shows the posterior's shape, and the chains proper run in coordinates that suit
it. Chains that are only short are carried on. Any others are replaced, in coordinates that their
own draws have improved.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import xarray as xr

from tva_bayes.inference.chains import Chains
from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.diagnostics import Verdict
from tva_bayes.inference.group_verdict import STRAY_DIVERGENCES, judge_population, judge_subjects
from tva_bayes.inference.nuts import Sampler
from tva_bayes.inference.recentring import first_point, recentre
from tva_bayes.inference.sampling import SOUND_R_HAT, Sampled, most_draws
from tva_bayes.inference.whitening import Whitening, mean_curvature, whitening
from tva_bayes.race.rows import Floats

_PILOT_CHAINS = 2
_POINTS_FOR_CURVATURE = 30
_FIRST_SCALE = 0.7


class _Coordinates(NamedTuple):
    whitening: Whitening
    starts: Floats
    """For each chain, whitened."""


def _adapt(compiled: Compiled, draws: Floats, chains: int) -> _Coordinates:
    """Coordinates that suit the posterior of some draws. It changes `compiled.data`."""
    subjects, flat = len(compiled.design.subjects), draws.reshape(-1, draws.shape[-1])
    points = flat[np.linspace(0, len(flat) - 1, 4 * _POINTS_FOR_CURVATURE).astype(int)]
    points = recentre(compiled, points, mean_curvature(compiled.density(), points[::4], subjects))
    curvature = mean_curvature(compiled.density(), points[2::4], subjects)
    scales = np.maximum(points[:, : len(curvature.population)].std(axis=0), 1e-3)
    found = whitening(curvature, points.mean(axis=0), scales)
    chosen = ((np.arange(chains) + 0.9) * len(points) / chains).astype(int)
    return _Coordinates(found, found.whiten(points[chosen]))


def _pilot(
    compiled: Compiled, sampler: Sampler, seed: np.random.SeedSequence, chains: Chains
) -> Floats:
    x = first_point(compiled)
    curvature = mean_curvature(compiled.density(), x[None], len(compiled.design.subjects))
    first = whitening(curvature, x, np.full(len(curvature.population), _FIRST_SCALE))
    short = Sampler(tune=max(10, sampler.tune // 4), draws=max(10, sampler.tune // 5))
    starts = np.zeros((_PILOT_CHAINS, len(x)))
    found = chains.run("Warming up", first.bind(compiled.density()), short, starts, seed)
    return _unwhitened(first, found)


def _unwhitened(coordinates: Whitening, run: xr.Dataset) -> Floats:
    chains = run["unconstrained_draw"].values
    return np.stack([coordinates.unwhiten(chain).astype(np.float32) for chain in chains])


def _is_sound(verdict: Verdict, draws: int) -> bool:
    """Whether more of the same draws could pass."""
    return verdict.r_hat < SOUND_R_HAT and verdict.divergences < STRAY_DIVERGENCES * draws


def sample_group(
    compiled: Compiled, sampler: Sampler, seed: np.random.SeedSequence, chains: Chains
) -> Sampled:
    """Subjects who fail their own checks get more draws, if that is all they need."""
    design, seeds = compiled.design, iter(seed.spawn(sampler.retries + 2))
    coordinates = _adapt(compiled, _pilot(compiled, sampler, next(seeds), chains), sampler.chains)
    step = dataclasses.replace(sampler, tune=max(10, sampler.tune // 2))
    most = most_draws(sampler, coordinates.starts.shape[1] // 2)  # Draws are in single precision.
    title, kept, attempt = "Sampling", list[xr.Dataset](), 0
    while True:
        density = coordinates.whitening.bind(compiled.density())
        run = chains.run(title, density, step, coordinates.starts, next(seeds))
        coordinates = coordinates._replace(starts=run["unconstrained_draw"].values[:, -1] * 1.0)
        run["unconstrained_draw"].values = _unwhitened(coordinates.whitening, run)
        kept = [xr.concat([*kept, run], "draw")]
        statistics, attempt = kept[0], attempt + 1
        draws = statistics.sizes["draw"]
        statistics["draw"] = np.arange(draws)

        chains.journal.tell("Checking the chains.")
        posterior = compiled.variables(statistics["unconstrained_draw"].values)
        verdict = judge_population(design, posterior, statistics["diverging"].values)
        subjects = judge_subjects(design, posterior)
        failed = [verdict] if verdict.problems else [own for own in subjects if own.problems]
        is_short = any(_is_sound(each, sampler.chains * draws) for each in failed)
        can_extend = is_short and draws + step.draws <= most
        if attempt > sampler.retries or not (can_extend or verdict.problems):
            used = dataclasses.replace(sampler, draws=draws, target_accept=step.target_accept)
            return Sampled(posterior, statistics, verdict, used, attempt, subjects)

        del posterior  # So that memory does not hold two runs' worth.
        chains.journal.tell(" ".join(verdict.problems) or "Some subjects need more draws.")
        if can_extend:
            title = "Adding draws"
            step = dataclasses.replace(step, draws=min(draws, most - draws))
        else:
            title, kept = "Sampling again, with smaller steps", []
            coordinates = _adapt(compiled, statistics["unconstrained_draw"].values, sampler.chains)
            rejection = (1 - step.target_accept) / 3
            step = dataclasses.replace(step, tune=sampler.tune, target_accept=1 - rejection)
