"""The paper's split (section 5.1): Laplace for C, the weights, alpha and t0, and Monte Carlo for
the capacity and sigma0, here called the inner and the outer parameters.

Appendix J does not say what it samples or averages. `paper` is our literal reading: the mean of
the Laplace-integrated likelihood over its own Metropolis-Hastings draws. That is a posterior
mean, which hardly charges for the outer parameters. `laplace_mcmc` integrates against their
prior, as eq. 13 asks.
"""

from typing import NamedTuple

import numpy as np

from tva_bayes.analysis.evidence.conditional import Slices, integrate, student_draws
from tva_bayes.analysis.evidence.importance import importance_estimate, mean_of
from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.evidence import Evidence
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.coordinates.for_sampler import EFFECTS
from tva_bayes.model.draws import Draws
from tva_bayes.model.priors import log_priors
from tva_bayes.model.results import trial_log_likelihoods

SAMPLES = 1000
DISCARDED = 500
_FEWEST_MOVES = 25
_STEP = 1e-6


class SplitEstimates(NamedTuple):
    paper: Evidence
    laplace_mcmc: Evidence


def split_estimates(view: FitView, rng: np.random.Generator) -> SplitEstimates:
    """Both estimates, from one set of proposals. The fit's draws only shape the proposal."""
    density = view.densities.posterior()
    draws = np.concatenate(view.statistics["unconstrained_draw"].values)
    outer = _outer_places(view)
    inner = np.delete(np.arange(draws.shape[1]), outer)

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


def _outer_names(bound: BoundModel) -> list[str]:
    return [name for name in bound.parameters if name in bound.task.variability]


def _outer_places(view: FitView) -> Integers:
    bound, places, found = view.bound, view.densities.layout.places, list[int]()
    for name in _outer_names(bound):
        key = bound.parameters[name].key
        found += [*places.get(key, ()), *places.get(f"{key}_latent", ())]
        found += list(places.get(EFFECTS, [])[bound.effect_places[name]])
    return np.array(sorted(found), np.int64)


def _outer_prior(view: FitView, points: Floats, inner: Integers) -> Floats:
    """The prior density of the outer coordinates.

    The compiled density is the product of this, the likelihood and the inner ones' prior.
    """
    bound, densities = view.bound, view.densities
    drawn = densities.draws(points)
    prior = densities.posterior().values(points) - trial_log_likelihoods(bound, drawn).sum(axis=1)
    if not (names := [name for name in bound.parameters if name not in _outer_names(bound)]):
        return np.asarray(prior)

    def inner_values(at: Draws) -> Floats:
        effects = [
            bound.effects_on(n, at).reshape(at.count, -1) for n in names if n in bound.with_effects
        ]
        return np.hstack([*(at.base[name] for name in names), *effects])

    steps = _STEP * np.eye(points.shape[1])[inner]
    changes = [inner_values(densities.draws(points + step)) - inner_values(drawn) for step in steps]
    log_jacobian = np.linalg.slogdet(np.stack(changes, axis=1) / _STEP)[1]
    own = {key for name in names for key in (bound.parameters[name].key, f"{name}_effect")}
    inner_prior = sum(value for key, value in log_priors(bound, drawn).items() if key in own)
    return np.asarray(prior - inner_prior - log_jacobian)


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
