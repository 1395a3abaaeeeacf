"""Leave-one-out cross-validation over a subject's trials: PSIS, and refits where that fails."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from tva_bayes.errors import InputError
from tva_bayes.evidence.bridge import effective_size, log_mean
from tva_bayes.evidence.estimate import Evidence
from tva_bayes.evidence.importance import smooth
from tva_bayes.evidence.marginal import (
    bridge_evidence,
    bridge_of,
    fit_problems,
    stream,
    subject_view,
)
from tva_bayes.evidence.pointwise import distinct_trials, pointwise
from tva_bayes.evidence.subsets import with_trials
from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.fits import FitView
from tva_bayes.inference.nuts import Sampler
from tva_bayes.inference.sampling import sample
from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.observations import edges, limit, observe, sampled_edges
from tva_bayes.race.rows import Integers

MOST_REFITS = 20
MOST_STORED_VALUES = 250_000_000
_VALUES_AT_ONCE = 4_000_000
_MOST_DIVERGENT = 0.01
_DRAWS_FOR_EDGES = 500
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
    """By trial: `elpd`, `pareto_k`, `sets_edge`, and `exact` where a refit replaced PSIS."""


def log_likelihood(fit: xr.DataTree) -> xr.DataTree:
    """The fit with ArviZ's `log_likelihood` group added.

    ArviZ's own `loo` is wrong for a trial that alone sets an edge of the model. Use `loo` here.
    """
    view = subject_view(fit, sampled=True)
    posterior = fit["posterior"]
    shape = posterior.sizes["chain"], posterior.sizes["draw"], view.trials.sizes["trial"]
    if math.prod(shape) > MOST_STORED_VALUES:
        raise InputError(
            f"That would store {math.prod(shape):,} values, and the limit is "
            f"{MOST_STORED_VALUES:,}. loo does not need them."
        )
    values = pointwise(view.design, view.draws()).reshape(shape)
    coords = {dim: posterior[dim].values for dim in ("chain", "draw")}
    result = fit.copy()
    result["log_likelihood"] = xr.Dataset({"report": ((*coords, "trial"), values)}, coords)
    return result


def loo(fit: xr.DataTree, *, seed: int = 0) -> Loo:
    """How well one subject's fit predicts each trial from all the others.

    Where importance sampling cannot be trusted, the value is log Z(all trials) − log Z(the
    others), each by bridge sampling.
    """
    view = subject_view(fit, sampled=True)
    return leave_one_out(view, bridge_evidence(view, seed), seed)


def leave_one_out(view: FitView, whole: Evidence, seed: int) -> Loo:
    """`whole` is the evidence of all the trials."""
    design, raw = view.design, view.draws()
    first, kind = distinct_trials(design)
    repeats = np.bincount(kind)
    sets_edge = np.isin(first, edge_trials(design, view.draws(_DRAWS_FOR_EDGES)))
    log_density = view.tree["sample_stats"].dataset["lp"].values
    chains, draws = log_density.shape
    relative_ess = effective_size(log_density) / log_density.size

    elpd, fitted, pareto_k = np.empty((3, len(first)))
    doubtful, influence = sets_edge.copy(), np.zeros(chains * draws)
    batches = math.ceil(len(first) * chains * draws / _VALUES_AT_ONCE)
    for batch in np.array_split(np.arange(len(first)), min(batches, len(first))):
        values = np.ascontiguousarray(pointwise(with_trials(design, first[batch]), raw).T)
        for i, logp in zip(batch, values, strict=True):
            log_weights, pareto_k[i], trusted = smooth(-logp, relative_ess)
            elpd[i], fitted[i] = log_mean(log_weights + logp) + math.log(len(logp)), log_mean(logp)
            doubtful[i] |= not trusted
            if not doubtful[i]:
                influence += repeats[i] * len(logp) * np.exp(log_weights)
    variance = influence.var() / effective_size(influence.reshape(chains, draws))

    problems, exact = fit_problems(view), np.zeros(len(first), bool)
    if view.converged and doubtful.sum() > MOST_REFITS:
        problems.append(f"{doubtful.sum()} trials need a refit, and the limit is {MOST_REFITS}")
    elif view.converged and doubtful.any():
        exact, rng = doubtful, stream(view, seed, "loo")
        variance += (repeats[exact].sum() * whole.se) ** 2
        problems += [whole.reason] * (not whole.reliable)
        for i in np.flatnonzero(exact):
            rest = evidence_without(design, first[i], rng)
            elpd[i] = whole.log_evidence - rest.log_evidence
            variance += (repeats[i] * rest.se) ** 2
            problems += [f"without trial {first[i] + 1}, {rest.reason}"] * (not rest.reliable)

    columns = {"elpd": elpd, "pareto_k": pareto_k, "sets_edge": sets_edge, "exact": exact}
    return Loo(
        elpd=float(repeats @ elpd),
        se=math.sqrt(len(kind) * elpd[kind].var()),
        mcse=math.sqrt(variance),
        p=float(repeats @ (fitted - elpd)),
        reliable=not problems,
        reason="; ".join(problems),
        pointwise=xr.Dataset({name: ("trial", column[kind]) for name, column in columns.items()}),
    )


def edge_trials(design: Design, raw: Arrays) -> Integers:
    """The trials that alone set an edge. Without one, the posterior spreads where no draw has been.

    A Gaussian t0 counts, since sigma0 can be too small to blur its edge much.
    With formulas each condition has an edge, and those far beyond all of the draws do not count.
    """
    data, tables, found = observe(design), design.own_tables, []
    score = design.trials["reported"].values.sum(axis=1)
    for name, edge in (edges(design) | sampled_edges(design)).items():
        row = tables.index[:, 2 if edge.side > 0 else 1]
        demand = tables.exposure if edge.side > 0 else score - 1
        at_limit = (score > 0) & (demand == data[f"{name}_limit"][row])
        alone = np.flatnonzero(at_limit & (np.bincount(row, at_limit)[row] == 1))
        value = equations.parameter_value(design, name, raw, data, NUMPY)[..., 0]
        slack = edge.side * (limit(design, edge, raw, data, NUMPY) - value)
        near = slack.min(axis=0) < 2 * slack.std(axis=0)
        near[slack.argmin(axis=1)] = True
        found += [trial for trial in alone if near[row[trial]]]
    return np.unique(np.array(found, dtype=np.int64))


def evidence_without(design: Design, trial: int, rng: np.random.Generator) -> Evidence:
    """The same model's evidence, with one trial gone from the likelihood and from its edges."""
    others = np.delete(np.arange(design.trials.sizes["trial"]), trial)
    compiled = Compiled(with_trials(design, others))
    for sampler in _REFITS:
        seed = np.random.SeedSequence(int(rng.integers(2**63)))
        statistics = sample(compiled, sampler, seed, cores=1).statistics
        found = bridge_of(compiled, statistics, rng)
        if (share := float(statistics["diverging"].mean())) > _MOST_DIVERGENT:
            found = found.flagged(f"{share:.1%} of the draws diverged")
        if found.reliable:
            break
    return found
