"""Bridge sampling for any continuous PyMC model with proper priors."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from numpy.typing import NDArray
from pymc.pytensorf import join_nonshared_inputs

from tva_bayes.analysis.evidence.bridge import LogDensity, bridge_estimate
from tva_bayes.backend.pymc_priors import check_priors, is_circular, log_prior_mass, unconstrained
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.common.evidence import Evidence

MAX_DIVERGENT_SHARE = 0.01

_COMPARED_DRAWS = 50
_DENSITY_TOLERANCE = 0.01


def bridge_sampling(
    idata: xr.DataTree, model: pm.Model, *, seed: int | np.random.Generator | None = 0
) -> Evidence:
    """The log evidence of `model`, from the result of `pm.sample` on it.

    An `ordered` prior is normalised over the ordered values. Any other transform that narrows a
    prior, such as an interval, leaves it as stated: the likelihood counts as zero outside.
    Potentials and custom densities are taken as written, so they must include their constants.
    """
    check_priors(model)
    rng = np.random.default_rng(seed)
    blocks = _unconstrain(model, _free_draws(idata, model))
    columns = [block.reshape(*block.shape[:2], -1) for block in blocks]
    circular = np.repeat(
        [is_circular(model, rv) for rv in model.free_RVs], [part.shape[2] for part in columns]
    )
    draws, log_density = _unroll_circles(
        np.concatenate(columns, axis=2, dtype=np.float64),
        _compile_density(model, [block[0, 0] for block in blocks]),
        circular,
    )
    joint = bridge_estimate(draws, log_density, rng=rng)
    prior = log_prior_mass(model, rng)
    return replace(
        joint,
        log_evidence=joint.log_evidence - prior.log_evidence,
        se=math.hypot(joint.se, prior.se),
    ).flagged(*filter(None, [prior.reason]), *_sampler_problems(idata, draws, log_density))


def _free_draws(idata: xr.DataTree, model: pm.Model) -> list[Floats]:
    """A (chain, draw, ...) array for each free variable."""
    if "posterior" not in idata.children:
        raise InputError("Bridge sampling needs posterior draws, as pm.sample returns them.")
    posterior = idata["posterior"].to_dataset()
    if missing := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise InputError(
            f"The posterior has no draws of {', '.join(missing)}. "
            "Sample this model, and keep all of its free variables."
        )
    blocks = [
        posterior[rv.name].transpose("chain", "draw", ...).to_numpy().astype(rv.dtype)
        for rv in model.free_RVs
    ]
    for rv, block in zip(model.free_RVs, blocks, strict=True):
        shape = block.shape[2:]
        if len(shape) != rv.ndim or any(
            expected not in (None, size)
            for expected, size in zip(rv.type.shape, shape, strict=True)
        ):
            raise InputError(
                f"The draws of {rv.name} have shape {shape}, but the model's is {rv.type.shape}."
            )
    return blocks


def _unconstrain(model: pm.Model, blocks: list[Floats]) -> list[Floats]:
    """All variables of a draw go in together, since one's bounds can depend on another.

    PyMC's own `unconstrain_values` fails on its default Numba backend.
    """
    outputs = [unconstrained(model, rv) for rv in model.free_RVs]
    forward = pytensor.function(model.free_RVs, outputs)
    size = blocks[0].shape[:2]
    by_draw = [forward(*(block[index] for block in blocks)) for index in np.ndindex(size)]
    return [np.reshape(values, size + values[0].shape) for values in zip(*by_draw, strict=True)]


def _compile_density(model: pm.Model, example: list[Floats]) -> LogDensity:
    """The joint density with Jacobians, over the free variables laid end to end."""
    inputs = [model.rvs_to_values[rv] for rv in model.free_RVs]
    point = {variable.name: value for variable, value in zip(inputs, example, strict=True)}
    [logp], joined = join_nonshared_inputs(point, [model.logp(jacobian=True)], inputs)
    evaluate = model.compile_fn(logp, inputs=[joined], point_fn=False)
    return lambda points: [float(evaluate(row)) for row in points.astype(joined.dtype)]


def _unroll_circles(
    draws: Floats, log_density: LogDensity, circular: NDArray[np.bool_]
) -> tuple[Floats, LogDensity]:
    """PyMC's density of an angle repeats for ever: keep one turn, centred on the draws."""
    turns = np.exp(1j * draws[..., circular])
    centre = np.angle(turns.mean(axis=(0, 1)))
    unrolled = draws.copy()
    unrolled[..., circular] = centre + np.angle(turns * np.exp(-1j * centre))

    def within_one_turn(points: Floats) -> Floats:
        beyond = (np.abs(points[:, circular] - centre) > np.pi).any(axis=1)
        return np.where(beyond, -np.inf, log_density(points))

    return unrolled, within_one_turn


def _sampler_problems(idata: xr.DataTree, draws: Floats, log_density: LogDensity) -> Iterator[str]:
    if "sample_stats" not in idata.children:
        return
    stats = idata["sample_stats"].to_dataset()
    if "diverging" in stats and (share := float(stats["diverging"].mean())) > MAX_DIVERGENT_SHARE:
        yield f"{share:.1%} of the draws diverged"
    # The model's data may have been swapped since, which nothing else would show.
    for name in ("lp", "logp"):
        if name in stats and stats[name].shape == draws.shape[:2]:
            recorded = stats[name].to_numpy()[0, :_COMPARED_DRAWS]
            difference = recorded - np.asarray(log_density(draws[0, :_COMPARED_DRAWS]))
            if np.ptp(difference) > _DENSITY_TOLERANCE:
                yield "the draws were sampled from another model or other data"
