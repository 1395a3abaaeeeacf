"""Leave-one-out cross-validation over a subject's trials: PSIS, and refits where that fails."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from tva_bayes.analysis.cross_validation.groups import MOST_REFITS, UNITS, group_loo, group_problems
from tva_bayes.analysis.cross_validation.weighting import weigh_trials
from tva_bayes.analysis.evidence.marginal import (
    bridge_evidence,
    bridge_of,
    fit_problems,
    stream,
)
from tva_bayes.backend.densities import Densities
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import unknown
from tva_bayes.common.evidence import Evidence
from tva_bayes.common.workers import available_cores
from tva_bayes.inference.sampling import sample
from tva_bayes.inference.view import FitView, group_view, sampled_view
from tva_bayes.model.bound import BoundModel

_MOST_DIVERGENT = 0.01
# One trial's value can do with a rougher evidence than a Bayes factor, so refits start short.
_REFITS = (
    Sampler(chains=2, draws=500, tune=250, retries=0),
    Sampler(draws=1500, tune=600, target_accept=0.97, retries=0),
)


@dataclass(frozen=True, eq=False)
class Loo:
    """The expected log predictive density, summed over trials. Higher is better."""

    elpd: float
    se: float
    """How far it would vary over new sets of trials."""
    mcse: float
    """Its Monte Carlo error."""
    p: float
    """The effective number of parameters."""
    reliable: bool
    reason: str
    pointwise: xr.Dataset
    """By trial: `elpd`, `pareto_k`, `sets_edge`, and `exact` where a refit replaced PSIS. A
    group's has `flagged` in place of `exact`."""


def loo(fit: xr.DataTree, *, unit: str = "trial", seed: int = 0) -> Loo:
    """How well a fit predicts each trial from all the others, or in a group each "subject".

    Where importance sampling cannot be trusted for one subject's fit, the value is
    log Z(all trials) − log Z(the others), each by bridge sampling.
    """
    check_seed(seed)
    if unit not in UNITS:
        raise unknown("unit", unit, UNITS)
    view = sampled_view(fit) if unit == "trial" else group_view(fit)
    if not view.is_group:
        return leave_one_out(view, bridge_evidence(view, seed), seed)
    table = group_loo(
        view, unit, seed, refit=True, cores=available_cores(None), tell=lambda *_: None
    )
    problems, elpd = group_problems(view, table, unit), table["elpd"].to_numpy()
    pointwise = xr.Dataset({str(name): (unit, column.to_numpy()) for name, column in table.items()})
    numbers = math.sqrt(len(elpd) * elpd.var(ddof=1)), table.attrs["mcse"], table.attrs["p"]
    return Loo(float(elpd.sum()), *numbers, not problems, "; ".join(problems), pointwise)


def leave_one_out(view: FitView, whole: Evidence, seed: int) -> Loo:
    """`whole` is the evidence of all the trials."""
    found = weigh_trials(view.bound, view.draws(), view.chains)
    elpd, doubtful, variance = found.elpd, found.is_doubtful, found.variance
    first, kind, repeats = found.first, found.kind, np.bincount(found.kind)
    problems, exact = fit_problems(view), np.zeros(len(first), bool)
    if view.converged and doubtful.sum() > MOST_REFITS:
        problems.append(f"{doubtful.sum()} trials need a refit, and the limit is {MOST_REFITS}")
    elif view.converged and doubtful.any():
        exact, rng = doubtful, stream(view, seed, "loo")
        variance += (repeats[exact].sum() * whole.se) ** 2
        if not whole.reliable:
            problems.append(whole.reason)
        for i in np.flatnonzero(exact):
            rest = evidence_without(view.bound, first[i], rng)
            elpd[i] = whole.log_evidence - rest.log_evidence
            variance += (repeats[i] * rest.se) ** 2
            if not rest.reliable:
                problems.append(f"without trial {first[i] + 1}, {rest.reason}")

    columns = {
        "elpd": elpd,
        "pareto_k": found.pareto_k,
        "sets_edge": found.sets_edge,
        "exact": exact,
    }
    return Loo(
        elpd=float(repeats @ elpd),
        se=math.sqrt(len(kind) * elpd[kind].var()),
        mcse=math.sqrt(variance),
        p=float(repeats @ (found.fitted - elpd)),
        reliable=not problems,
        reason="; ".join(problems),
        pointwise=xr.Dataset({name: ("trial", column[kind]) for name, column in columns.items()}),
    )


def evidence_without(bound: BoundModel, trial: int, rng: np.random.Generator) -> Evidence:
    """The same model's evidence, with one trial gone from the likelihood and from its edges."""
    others = np.delete(np.arange(bound.trials.sizes["trial"]), trial)
    densities = Densities(bound.subset(others))
    for sampler in _REFITS:
        seed = np.random.SeedSequence(int(rng.integers(2**63)))
        statistics = sample(densities, sampler, seed, cores=1).statistics
        found = bridge_of(densities, statistics, rng)
        if (share := float(statistics["diverging"].mean())) > _MOST_DIVERGENT:
            found = found.flagged(f"{share:.1%} of the draws diverged")
        if found.reliable:
            break
    return found
