"""Sampling a group until the checks pass, or the retries run out.

A short pilot run shows the posterior's shape, and the chains proper run in coordinates that suit
it. Chains that are only short are carried on. Any others are replaced, in coordinates that their
own draws have improved.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from tva_bayes.backend.densities import Densities
from tva_bayes.backend.nuts import DEEPEST_TREE, Sampler
from tva_bayes.common.arrays import Floats
from tva_bayes.data.values import listing
from tva_bayes.inference.diagnostics import Verdict
from tva_bayes.inference.group.chains import Chains
from tva_bayes.inference.group.recentring import WIDE_STEP, first_point, recentre
from tva_bayes.inference.group.verdict import STRAY_DIVERGENCES, judge_population, judge_subjects
from tva_bayes.inference.group.whitening import Curvature, Whitening, mean_curvature, whitening
from tva_bayes.inference.sampling import SOUND_R_HAT, Sampled, most_draws
from tva_bayes.model.coordinates.for_sampler import SUBJECTS

_PILOT_CHAINS = 2
_POINTS_FOR_CURVATURE = 30
_FIRST_SCALE = 0.7
_NARROW_STEP = 1e-5
# Once whitened, a large group's posterior is all but normal, and 15 steps cross most of it.
# NUTS would double that to see its path turn. Chains that run again have no such limit.
_MANY_DIMENSIONS, _SHALLOW_TREE = 1000, 4


class _Coordinates(NamedTuple):
    whitening: Whitening
    starts: Floats
    """For each chain, whitened."""


def _curvature(densities: Densities, points: Floats) -> Curvature:
    step = WIDE_STEP if densities.bound.task.has_kinks else _NARROW_STEP
    return mean_curvature(
        densities.posterior(), points, densities.layout.places[SUBJECTS].shape, step
    )


def _adapt(densities: Densities, draws: Floats, chains: int) -> _Coordinates:
    """Coordinates that suit the posterior of some draws. It recentres `densities`."""
    flat = draws.reshape(-1, draws.shape[-1])
    points = flat[np.linspace(0, len(flat) - 1, 4 * _POINTS_FOR_CURVATURE).astype(int)]
    points = recentre(densities, points, _curvature(densities, points[::4]))
    curvature = _curvature(densities, points[2::4])
    scales = np.maximum(points[:, : len(curvature.population)].std(axis=0), 1e-3)
    found = whitening(curvature, points.mean(axis=0), scales)
    chosen = ((np.arange(chains) + 0.9) * len(points) / chains).astype(int)
    return _Coordinates(found, found.whiten(points[chosen]))


def _first_depth(dimensions: int) -> int:
    return _SHALLOW_TREE if dimensions > _MANY_DIMENSIONS else DEEPEST_TREE


def _pilot(
    densities: Densities, sampler: Sampler, seed: np.random.SeedSequence, chains: Chains
) -> Floats:
    x = first_point(densities)
    curvature = _curvature(densities, x[None])
    first = whitening(curvature, x, np.full(len(curvature.population), _FIRST_SCALE))
    short = Sampler(tune=max(10, sampler.tune // 4), draws=max(10, sampler.tune // 5))
    starts = np.zeros((_PILOT_CHAINS, len(x)))
    found = chains.run(
        "Warming up", first.bind(densities.posterior()), short, starts, seed, _first_depth(len(x))
    )
    return _unwhitened(first, found)


def _unwhitened(coordinates: Whitening, run: xr.Dataset) -> Floats:
    chains = run["unconstrained_draw"].values
    return np.stack([coordinates.unwhiten(chain).astype(np.float32) for chain in chains])


def _is_sound(verdict: Verdict, draws: int) -> bool:
    """Whether more of the same draws could pass."""
    return verdict.r_hat < SOUND_R_HAT and verdict.divergences < STRAY_DIVERGENCES * draws


def sample_group(
    densities: Densities, sampler: Sampler, seed: np.random.SeedSequence, chains: Chains
) -> Sampled:
    """Subjects who fail their own checks get more draws, if that is all they need."""
    bound, seeds = densities.bound, iter(seed.spawn(sampler.retries + 2))
    coordinates = _adapt(densities, _pilot(densities, sampler, next(seeds), chains), sampler.chains)
    step = dataclasses.replace(sampler, tune=max(10, sampler.tune // 2))
    most = most_draws(sampler, coordinates.starts.shape[1] // 2)  # Draws are in single precision.
    title, kept, attempt = "Sampling", list[xr.Dataset](), 0
    depth = _first_depth(coordinates.starts.shape[1])
    diverged_before = math.inf
    while True:
        density = coordinates.whitening.bind(densities.posterior())
        run = chains.run(title, density, step, coordinates.starts, next(seeds), depth)
        coordinates = coordinates._replace(starts=run["unconstrained_draw"].values[:, -1] * 1.0)
        run["unconstrained_draw"].values = _unwhitened(coordinates.whitening, run)
        kept = [xr.concat([*kept, run], "draw")]
        statistics, attempt = kept[0], attempt + 1
        draws = statistics.sizes["draw"]
        statistics["draw"] = np.arange(draws)

        chains.journal.tell("Checking the chains.")
        posterior = densities.variables(statistics["unconstrained_draw"].values)
        verdict = judge_population(bound, posterior, statistics, densities.layout.places)
        subjects = judge_subjects(bound, posterior)
        failed = [verdict] if verdict.problems else [own for own in subjects if own.problems]
        is_short = any(_is_sound(each, sampler.chains * draws) for each in failed)
        can_extend = is_short and 1.5 * draws <= most
        # Smaller steps that did not even halve the divergences will not end them.
        is_hopeless = verdict.mixed and verdict.divergences > diverged_before / 2 and not can_extend
        if attempt > sampler.retries or is_hopeless or not (can_extend or verdict.problems):
            used = dataclasses.replace(sampler, draws=draws, target_accept=step.target_accept)
            return Sampled(posterior, statistics, verdict, used, attempt, subjects)

        del posterior  # So that memory does not hold two runs' worth.
        whose = (s for s, own in zip(bound.units["subject"], subjects, strict=True) if own.problems)
        lead = "" if verdict.problems else f"For {listing(dict.fromkeys(whose))}: "
        chains.journal.tell(lead + " ".join(failed[0].problems))
        if can_extend:
            title = "Adding draws"
            # Among many subjects, one or two just miss a check by chance, and need little more.
            more = draws if verdict.problems or attempt > 1 else max(10, draws // 2)
            step = dataclasses.replace(step, draws=min(more, most - draws))
        else:
            title, kept, depth = "Sampling again, with smaller steps", [], DEEPEST_TREE
            coordinates = _adapt(densities, statistics["unconstrained_draw"].values, sampler.chains)
            diverged_before = verdict.divergences if verdict.divergences else math.inf
            rejection = (1 - step.target_accept) / 3
            step = dataclasses.replace(sampler, draws=draws, target_accept=1 - rejection)
