"""The evidence of a fit (eq. 13), by each method."""

import numpy as np
import xarray as xr

from tva_bayes.errors import InputError, unknown
from tva_bayes.evidence.bridge import bridge_estimate
from tva_bayes.evidence.estimate import Evidence
from tva_bayes.evidence.laplace import laplace
from tva_bayes.evidence.paper import SplitEstimates, split_estimates
from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.fits import FitView
from tva_bayes.inference.fitting import fit as fit_subject
from tva_bayes.inference.fitting import seed_for

METHODS = ("bridge", "laplace_mcmc", "laplace", "paper")
_STREAMS = ("bridge", "split", "laplace", "loo", "bootstrap")


def subject_view(fit: xr.DataTree, *, sampled: bool = False) -> FitView:
    """Every method in this package starts here, and is for one subject's fit."""
    view = FitView(fit)
    if view.is_group:
        raise InputError("This takes fits of single subjects, not of a group.")
    if sampled and view.method != "nuts":
        raise InputError('This needs draws from the posterior. Fit with method="nuts".')
    return view


def stream(view: FitView, seed: int, purpose: str) -> np.random.Generator:
    """Random numbers of a subject, model and purpose's own, so that errors are independent."""
    root = seed_for(view.trials, seed)
    key = _STREAMS.index(purpose), *view.model.replace(name="").label.encode()
    return np.random.default_rng(np.random.SeedSequence(root.entropy, spawn_key=key))


def fit_problems(view: FitView) -> list[str]:
    return [] if view.converged else ["the fit did not converge"]


def bridge_of(compiled: Compiled, statistics: xr.Dataset, rng: np.random.Generator) -> Evidence:
    """Bridge sampling from a run of the sampler."""
    density, draws = compiled.density(), statistics["unconstrained_draw"].values.astype(float)
    # Another version may have other priors or coordinates, which nothing else would show.
    if draws.shape[-1] != density.facts["dim"] or not np.allclose(
        density.numbers(draws[0, :10]), statistics["lp"].values[0, :10], rtol=0, atol=1e-4
    ):
        raise InputError(
            "The draws of this fit do not belong to its model and trials. It was changed, or "
            "saved by another version of tva_bayes: fit it again."
        )
    return bridge_estimate(draws, density.numbers, rng=rng, n_proposals=draws[..., 0].size // 2)


def bridge_evidence(view: FitView, seed: int) -> Evidence:
    found = bridge_of(view.compiled, view.statistics, stream(view, seed, "bridge"))
    return found.flagged(*fit_problems(view))


def split_evidence(view: FitView, seed: int) -> SplitEstimates:
    found = split_estimates(view, stream(view, seed, "split"))
    return SplitEstimates(*(estimate.flagged(*fit_problems(view)) for estimate in found))


def laplace_evidence(view: FitView, seed: int) -> Evidence:
    return laplace(view, stream(view, seed, "laplace")).flagged(*fit_problems(view))


def maximum_of(view: FitView, seed: int) -> FitView:
    """The same trials and model, fitted by maximum likelihood."""
    if view.method == "ml":
        return view
    return FitView(fit_subject(view.trials, view.model, method="ml", seed=seed, key=view.key))


def log_evidence(fit: xr.DataTree, method: str = "bridge", *, seed: int = 0) -> Evidence:
    """The log marginal likelihood of one subject's fit, with its error and whether to trust it.

    `method` is "bridge", "laplace_mcmc", "laplace" (eq. 14; the only one that also takes a
    maximum-likelihood fit) or "paper" (Appendix J read literally, which is not eq. 13).
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    view = subject_view(fit, sampled=method != "laplace")
    if method == "laplace":
        return laplace_evidence(maximum_of(view, seed), seed)
    if method == "bridge":
        return bridge_evidence(view, seed)
    found = split_evidence(view, seed)
    return found.paper if method == "paper" else found.laplace_mcmc
