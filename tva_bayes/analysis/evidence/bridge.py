"""Warp-III bridge sampling (Meng & Wong, 1996; Meng & Schilling, 2002; Gronau et al., 2020)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tva_bayes.common.errors import InputError
from tva_bayes.common.evidence import Evidence

type Floats = NDArray[np.float64]
type LogDensity = Callable[[Floats], ArrayLike]

MAX_SE = 0.2
MAX_R_HAT = 1.05
MIN_EFFECTIVE_DRAWS = 50
# With fewer points in the overlap, the error is itself too poorly estimated to warn anyone.
MIN_OVERLAPPING_POINTS = 30
MAX_UNDEFINED_SHARE = 0.001
MAX_ITERATIONS = 1000

_MIN_DRAWS = 200
_MIN_DRAWS_PER_CHAIN = 8
_MIN_DRAWS_PER_DIMENSION = 4
_TOLERANCE = 1e-9
_SHRINKAGES = np.concatenate([[0.0], np.geomspace(1e-4, 0.1, 10), np.linspace(0.2, 1, 9)])
_SINGULAR_VARIANCE = 1e-13
_VALUES_PER_BATCH = 1_000_000


def bridge_estimate(
    draws: ArrayLike,
    log_density: LogDensity,
    *,
    rng: np.random.Generator,
    n_proposals: int | None = None,
) -> Evidence:
    """The log of the integral of `exp(log_density)`, from draws of that density.

    `draws` is (chain, draw, dim) on the unconstrained scale. `log_density` maps (n, dim) points
    to (n,) values, Jacobians included, and may return -inf. The first half of each chain fits
    the proposal and the second half enters the estimate. `n_proposals` defaults to the number
    of draws; the density is evaluated `draws + 2 n_proposals` times.

    A mode that no chain has visited is missed, and nothing here can tell.
    """
    chains = np.asarray(draws, dtype=np.float64)
    if chains.ndim != 3 or chains.shape[2] == 0:
        raise InputError(f"The draws must have shape (chain, draw, dim), not {chains.shape}.")
    if n_proposals is not None and n_proposals < 2:
        raise InputError(f"n_proposals must be at least 2, not {n_proposals}.")
    n_chains, length, dim = chains.shape
    needed = max(_MIN_DRAWS, _MIN_DRAWS_PER_DIMENSION * dim, _MIN_DRAWS_PER_CHAIN * n_chains)
    if n_chains * length < needed:
        return Evidence.unavailable(
            f"too few draws: {dim} dimensions need at least {needed}, not {n_chains * length}"
        )
    if not np.isfinite(chains).all():
        return Evidence.unavailable("some draws are not finite")

    fitting, held_out = (half.reshape(-1, dim) for half in np.split(chains, [length // 2], axis=1))
    warp = _fit_warp(fitting)
    if warp is None:
        return Evidence.unavailable("the draws do not vary in every direction")

    # Each row holds the density at a point and at its mirror image.
    at_draws = _mirrored_density(log_density, held_out, warp.centre)
    if not np.isfinite(at_draws[:, 0]).all():
        return Evidence.unavailable("the density is zero or undefined at some of the draws")
    normals = rng.standard_normal((n_proposals or n_chains * length, dim))
    at_proposals = _mirrored_density(log_density, warp.from_standard(normals), warp.centre)

    draw_ratios = warp.log_ratio(at_draws, warp.to_standard(held_out)).reshape(n_chains, -1)
    return _bridge(draw_ratios, warp.log_ratio(at_proposals, normals)).flagged(
        *_mixing_problems(chains, at_draws[:, 0].reshape(n_chains, -1)),
        *_density_problems(np.concatenate([at_draws, at_proposals])),
    )


@dataclass(frozen=True)
class _Warp:
    """The affine map that gives the posterior zero mean and about unit covariance."""

    centre: Floats
    scales: Floats
    axes: Floats
    axis_lengths: Floats

    def to_standard(self, points: Floats) -> Floats:
        return (points - self.centre) / self.scales @ self.axes / self.axis_lengths

    def from_standard(self, standard: Floats) -> Floats:
        return self.centre + (standard * self.axis_lengths) @ self.axes.T * self.scales

    def log_ratio(self, mirrored: Floats, standard: Floats) -> Floats:
        """The log of the warped, symmetrised density over the standard normal's."""
        defined = np.where(mirrored < np.inf, mirrored, -np.inf)
        symmetrised = np.logaddexp(defined[:, 0], defined[:, 1]) - math.log(2)
        log_volume = np.log(self.scales).sum() + np.log(self.axis_lengths).sum()
        log_normal = -0.5 * ((standard**2).sum(axis=1) + self.centre.size * math.log(2 * math.pi))
        ratio: Floats = symmetrised + log_volume - log_normal
        return ratio


def _fit_warp(points: Floats) -> _Warp | None:
    """None if the points lie in a subspace."""
    if (np.ptp(points, axis=0) == 0).any():
        return None
    centre, scales = points.mean(axis=0), points.std(axis=0)
    scores = (points - centre) / scales
    variances, axes = _principal_axes(scores)
    if variances.min() < _SINGULAR_VARIANCE:
        return None
    shrinkage = _best_shrinkage(scores)
    return _Warp(centre, scales, axes, np.sqrt((1 - shrinkage) * variances + shrinkage))


def _principal_axes(scores: Floats) -> tuple[Floats, Floats]:
    return np.linalg.eigh(scores.T @ scores / len(scores))


def _best_shrinkage(scores: Floats) -> float:
    """How far to pull the correlations to 0, by how well half of the scores predict the rest.

    In hundreds of dimensions, the noise in raw correlations alone would ruin the overlap.
    """
    training, test = np.array_split(scores, 2)
    variances, axes = _principal_axes(training)
    weights = _SHRINKAGES[:, None]
    predicted = (1 - weights) * np.maximum(variances, _SINGULAR_VARIANCE) + weights
    deviance = (np.log(predicted) + ((test @ axes) ** 2).mean(axis=0) / predicted).sum(axis=1)
    return float(_SHRINKAGES[deviance.argmin()])


def _mirrored_density(log_density: LogDensity, points: Floats, centre: Floats) -> Floats:
    def evaluate(batch: Floats) -> Floats:
        values = np.array(log_density(batch), dtype=np.float64)
        if values.shape != (len(batch),):
            raise InputError(f"log_density gave shape {values.shape} for {len(batch)} points.")
        return values

    batches = np.array_split(points, math.ceil(points.size / _VALUES_PER_BATCH))
    return np.concatenate(
        [np.column_stack([evaluate(batch), evaluate(2 * centre - batch)]) for batch in batches]
    )


def _bridge(draw_ratios: Floats, proposal_ratios: Floats) -> Evidence:
    """Meng and Wong's iteration, with the error of Frühwirth-Schnatter (2004).

    `draw_ratios` is (chain, draw). Its own effective size counts: NUTS draws can be
    anticorrelated in every parameter while this even function of them mixes slowly.
    """
    if np.isneginf(proposal_ratios).all():
        return Evidence.unavailable("poor overlap: the density is zero at every proposal")
    # Centring keeps the tolerance meaningful however large the log evidence is.
    offset = float(np.median(draw_ratios))
    draw_ratios, proposal_ratios = draw_ratios - offset, proposal_ratios - offset
    effective_draws = effective_size(draw_ratios)
    log_odds = math.log(effective_draws / proposal_ratios.size)

    estimate, problems = 0.0, []
    for _ in range(MAX_ITERATIONS):
        draw_terms = -np.logaddexp(log_odds + draw_ratios, estimate)
        proposal_terms = proposal_ratios - np.logaddexp(log_odds + proposal_ratios, estimate)
        previous, estimate = estimate, log_mean(proposal_terms) - log_mean(draw_terms)
        if abs(estimate - previous) < _TOLERANCE:
            break
    else:
        problems.append("the bridge iteration did not converge")

    draw_weights = np.exp(draw_terms - log_mean(draw_terms))
    proposal_weights = np.exp(proposal_terms - log_mean(proposal_terms))
    se = math.sqrt(
        draw_weights.var(ddof=1) / effective_size(draw_weights)
        + proposal_weights.var(ddof=1) / proposal_weights.size
    )
    overlap = min(w.sum() ** 2 / (w**2).sum() for w in (draw_weights, proposal_weights))
    if overlap < MIN_OVERLAPPING_POINTS:
        problems.append(f"poor overlap of proposal and posterior ({overlap:.0f} effective points)")
    if effective_draws < MIN_EFFECTIVE_DRAWS:
        problems.append(f"too few effective draws ({effective_draws:.0f})")
    if not se <= MAX_SE:
        problems.append(f"large Monte Carlo error ({se:.2f})")
    return Evidence(offset + estimate, se).flagged(*problems)


def log_mean(logs: Floats) -> float:
    largest = logs.max()
    return float(largest + np.log(np.exp(logs - largest).mean()))


def array_stats() -> Any:
    # Importing this takes seconds, so it waits for the first estimate.
    from arviz_stats import base

    return base.array_stats


def effective_size(series: Floats) -> float:
    return min(float(array_stats().ess(series, method="mean")), series.size)


def _mixing_problems(chains: Floats, log_densities: Floats) -> Iterator[str]:
    """The density's R-hat catches chains that agree in their means but not in their spread."""
    r_hat = max(_split_r_hat(np.moveaxis(chains, 2, 0)), _split_r_hat(log_densities))
    if r_hat > MAX_R_HAT:
        yield f"the chains have not converged (R-hat {r_hat:.2f})"


def _split_r_hat(series: Floats) -> float:
    """The worst of (..., chain, draw). Split here, since ArviZ will not split a lone chain."""
    half = series.shape[-1] // 2
    halves = np.concatenate([series[..., :half], series[..., -half:]], axis=-2)
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hats = array_stats().rhat(halves, method="identity")
    # A constant series, such as a uniform density, gives 0/0 and no cause for doubt.
    return float(np.max(np.where(np.isnan(r_hats), 1, r_hats)))


def _density_problems(values: Floats) -> Iterator[str]:
    """Overflow at a rare, remote point counts as zero density; more than that may hide mass."""
    share = np.mean(~(values < np.inf))
    if share > MAX_UNDEFINED_SHARE:
        yield f"the density is undefined at {share:.1%} of the points"
