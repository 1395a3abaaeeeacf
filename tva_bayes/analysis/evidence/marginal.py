"""The evidence of a fit (eq. 13), by each method."""

import numpy as np
import xarray as xr

from tva_bayes.analysis.evidence.bridge import bridge_estimate
from tva_bayes.analysis.evidence.laplace import laplace
from tva_bayes.analysis.evidence.paper import SplitEstimates, split_estimates
from tva_bayes.backend.densities import Densities
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.common.evidence import Evidence
from tva_bayes.inference.one_subject import fit as fit_subject
from tva_bayes.inference.one_subject import seed_for
from tva_bayes.inference.view import FitView, sampled_view

METHODS = ("bridge", "laplace_mcmc", "laplace", "paper")
_STREAMS = ("bridge", "split", "laplace", "loo", "bootstrap")


def subject_view(fit: xr.DataTree, *, sampled: bool = False) -> FitView:
    """Every method in this package starts here, and is for one subject's fit."""
    view = sampled_view(fit) if sampled else FitView(fit)
    if view.is_group:
        raise InputError("This takes fits of single subjects, not of a group.")
    return view


def stream(view: FitView, seed: int, purpose: str) -> np.random.Generator:
    """Random numbers of a subject, model and purpose's own, so that errors are independent."""
    root = seed_for(view.trials, seed)
    key = _STREAMS.index(purpose), *view.model.replace(name="").label.encode()
    return np.random.default_rng(np.random.SeedSequence(root.entropy, spawn_key=key))


def fit_problems(view: FitView) -> list[str]:
    return [] if view.converged else ["the fit did not converge"]


def bridge_of(densities: Densities, statistics: xr.Dataset, rng: np.random.Generator) -> Evidence:
    """Bridge sampling from a run of the sampler."""
    density, draws = densities.posterior(), statistics["unconstrained_draw"].values.astype(float)
    # Another version may have other priors or coordinates, which nothing else would show.
    if draws.shape[-1] != density.size or not np.allclose(
        density.values(draws[0, :10]), statistics["lp"].values[0, :10], rtol=0, atol=1e-4
    ):
        raise InputError(
            "The draws of this fit do not belong to its model and trials. It was changed, or "
            "saved by another version of tva_bayes: fit it again."
        )
    return bridge_estimate(draws, density.values, rng=rng, n_proposals=draws[..., 0].size // 2)


def bridge_evidence(view: FitView, seed: int) -> Evidence:
    found = bridge_of(view.densities, view.statistics, stream(view, seed, "bridge"))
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
