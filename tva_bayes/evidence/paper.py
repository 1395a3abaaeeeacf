"""The paper's split (section 5.1): Laplace for C, the weights, alpha and t0, and Monte Carlo for
the capacity and sigma0, here called the inner and the outer parameters.

Appendix J does not say what it samples or averages. `paper` is our literal reading: the mean of
the Laplace-integrated likelihood over its own Metropolis-Hastings draws. That is a posterior
mean, which hardly charges for the outer parameters. `laplace_mcmc` integrates against their
prior, as eq. 13 asks.
"""

from typing import NamedTuple

import numpy as np

from tva_bayes.evidence.conditional import Slices, integrate, student_draws
from tva_bayes.evidence.estimate import Evidence
from tva_bayes.evidence.importance import importance_estimate, mean_of
from tva_bayes.evidence.pointwise import pointwise
from tva_bayes.evidence.priors import log_prior
from tva_bayes.inference.fits import FitView, posterior_draws
from tva_bayes.model.design import Design
from tva_bayes.race.rows import Floats, Integers

SAMPLES = 1000
DISCARDED = 500
_FEWEST_MOVES = 25
_STEP = 1e-6


class SplitEstimates(NamedTuple):
    paper: Evidence
    laplace_mcmc: Evidence


def split_estimates(view: FitView, rng: np.random.Generator) -> SplitEstimates:
    """Both estimates, from one set of proposals. The fit's draws only shape the proposal."""
    density = view.compiled.density()
    draws = np.concatenate(view.statistics["unconstrained_draw"].values)
    is_outer = np.zeros(draws.shape[1], bool)
    for name, (start, stop) in density.facts["blocks"].items():
        is_outer[start:stop] = _is_outer(view.design, name)
    outer, inner = np.flatnonzero(is_outer), np.flatnonzero(~is_outer)

    # With the outer coordinates first, a Cholesky factor also regresses the inner ones on them.
    order = np.concatenate([outer, inner])
    try:
        factor = np.linalg.cholesky(np.atleast_2d(np.cov(draws[:, order].T)))
    except np.linalg.LinAlgError:
        return SplitEstimates(*[Evidence.unavailable("the draws do not vary")] * 2)
    axes, log_scales = factor.T[:, np.argsort(order)], np.log(np.diag(factor))
    proposals, log_proposal = student_draws(rng, (SAMPLES, len(outer)))
    log_proposal -= log_scales[: len(outer)].sum()
    origins = draws.mean(axis=0) + proposals @ axes[: len(outer)]
    found = integrate(Slices(density, origins, axes[len(outer) :]), DISCARDED, rng)
    laplace, corrected = (values + log_scales[len(outer) :].sum() for values in found)

    origins[:, inner] = draws[:, inner].mean(axis=0)
    with np.errstate(all="ignore"):
        likelihood = laplace - _outer_prior(view, origins, inner)
    return SplitEstimates(
        _chain_average(likelihood, laplace - log_proposal, rng),
        # Student's tails outlast the posterior's, which are exponential at worst.
        importance_estimate((corrected - log_proposal)[None], bounded=True),
    )


def _is_outer(design: Design, variable: str) -> bool:
    spread = design.threshold.spread
    return variable.split("_")[0] in (*design.capacity.names, "lapse", spread and spread.name)


def _outer_prior(view: FitView, points: Floats, inner: Integers) -> Floats:
    """The prior density of the outer coordinates.

    The compiled density is the product of this, the likelihood and the inner ones' prior.
    """
    design, compiled = view.design, view.compiled
    raw = posterior_draws(design, compiled.variables(points[None]))
    prior = compiled.density().numbers(points) - pointwise(design, raw).sum(axis=1)
    keys = [key for key in raw if not _is_outer(design, key)]
    if not keys:
        return np.asarray(prior)
    steps = _STEP * np.eye(points.shape[1])[inner]
    moved = posterior_draws(design, compiled.variables(points + steps[:, None]))
    changes = [moved[k].reshape(len(inner), len(points), -1) - _flat(raw[k]) for k in keys]
    log_jacobian = np.linalg.slogdet(np.concatenate(changes, axis=2).swapaxes(0, 1) / _STEP)[1]
    return np.asarray(prior - log_prior(design, raw, keys) - log_jacobian)


def _flat(draws: Floats) -> Floats:
    return draws.reshape(len(draws), -1)


def _chain_average(likelihood: Floats, weights: Floats, rng: np.random.Generator) -> Evidence:
    """Metropolis-Hastings with independent proposals, from the best likelihood found.

    `weights` are the logs of the target over the proposal density.
    """
    feasible = np.isfinite(likelihood)
    if feasible.mean() < 0.9:
        return Evidence.unavailable("the likelihood is zero or undefined at many proposals")
    current, chain = int(np.where(feasible, likelihood, -np.inf).argmax()), []
    for proposal, leeway in enumerate(rng.exponential(size=SAMPLES)):
        if feasible[proposal] and weights[proposal] + leeway > weights[current]:
            current = proposal
        chain.append(current)
    kept = chain[DISCARDED:]
    found, moves = mean_of(likelihood[kept][None]), len(set(kept)) - 1
    return found.flagged(f"its chain moved only {moves} times") if moves < _FEWEST_MOVES else found
