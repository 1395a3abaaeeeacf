"""Leave-one-out cross-validation of a group fit, a subject at a time so that memory stays flat."""

import copy
import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from tva_bayes.effects.people import population_draws
from tva_bayes.evidence.bridge import effective_size
from tva_bayes.evidence.group_subject import Guide, Marginal, with_coefficients
from tva_bayes.evidence.importance import smooth
from tva_bayes.evidence.leave_one_out import MOST_REFITS, edge_trials
from tva_bayes.evidence.pointwise import distinct_trials, pointwise
from tva_bayes.evidence.subsets import with_responses, with_trials
from tva_bayes.inference.chains import Chains, Journal
from tva_bayes.inference.fits import FitView, posterior_draws
from tva_bayes.inference.group_sampling import sample_group
from tva_bayes.inference.nuts import Sampler
from tva_bayes.model.design import Design
from tva_bayes.model.draws import count_draws, only_subject
from tva_bayes.model.maths import Arrays
from tva_bayes.model.observations import observe
from tva_bayes.model.pooling import RECENTRING
from tva_bayes.race.rows import Integers

type Tell = Callable[[int, int], None]

MOST_FLAGGED = {"trial": 0.01, "subject": 0.1}
"""The share of units with doubtful weights beyond which a model's LOO is not to be relied on."""

# A bridge between two posteriors can do with rougher chains than the estimates need.
_REFIT = Sampler(chains=2, draws=500, tune=300, retries=0)
_LARGEST_REFIT_R_HAT, _MOST_DIVERGENT = 1.1, 0.01
_MOST_DRAWS = 4000
_VALUES_AT_ONCE = 4_000_000


def one_subject(design: Design, rows: Integers) -> Design:
    """The same model for some trials, whose subject is the first in `raw`."""
    own = with_responses(design, design.trials.isel(trial=rows))
    own.frame = design.frame.iloc[rows].reset_index(drop=True)
    own.own_tables = design.tables(own.trials, np.zeros(len(rows), np.int64))
    return own


def _thinned(view: FitView) -> tuple[Arrays, int]:
    """Evenly spaced draws, equally many from each chain, and the number of chains."""
    chains, draws = (view.tree["posterior"].sizes[dim] for dim in ("chain", "draw"))
    return population_draws(view, chains * min(draws, max(10, _MOST_DRAWS // chains))), chains


def loo_trials(view: FitView, tell: Tell) -> pd.DataFrame:
    """A row a trial. It is `flagged` if its weights cannot be trusted or it alone sets an edge."""
    design, (raw, chains), parts = view.design, _thinned(view), []
    members = design.frame.groupby("subject").indices
    for position, subject in enumerate(design.subjects):
        tell(position + 1, len(design.subjects))
        rows = np.asarray(members[subject])
        own, draws = one_subject(design, rows), only_subject(raw, position)
        first, kind = distinct_trials(own)
        elpd, pareto_k, trusted = np.empty((3, len(first)))
        batches = math.ceil(len(first) * count_draws(raw) / _VALUES_AT_ONCE)
        for batch in np.array_split(np.arange(len(first)), batches):
            values = np.ascontiguousarray(pointwise(with_trials(own, first[batch]), draws).T)
            relative_ess = effective_size(values.sum(axis=0).reshape(chains, -1)) / count_draws(raw)
            for i, logp in zip(batch, values, strict=True):
                log_weights, pareto_k[i], trusted[i] = smooth(-logp, relative_ess)
                elpd[i] = logsumexp(log_weights + logp)
        sets_edge = np.isin(np.arange(len(rows)), edge_trials(own, draws))
        columns = {"elpd": elpd[kind], "pareto_k": pareto_k[kind], "sets_edge": sets_edge}
        parts.append(pd.DataFrame(columns | {"flagged": sets_edge | (trusted[kind] == 0)}, rows))
    return design.frame[["subject", "file", "line"]].join(pd.concat(parts))


def loo_subjects(
    view: FitView, rng: np.random.Generator, tell: Tell, *, refit: bool, cores: int
) -> pd.DataFrame:
    """A row a subject, who is `flagged` if neither weighting nor a refit can be trusted."""
    design, (raw, chains), data = view.design, _thinned(view), view.compiled.data
    raw, rows = with_coefficients(design, raw, data), []

    def marginal(i: int) -> Marginal:
        guide = Guide(*(data[name][i] for name in Guide._fields))
        own = one_subject(design, np.flatnonzero(design.frame["subject"] == design.subjects[i]))
        return Marginal(own, only_subject(raw, i), guide, chains, rng)

    for i, subject in enumerate(design.subjects):
        found = marginal(i).by_weighting()
        rows.append({"subject": subject, **found._asdict(), "refitted": False})
        tell(i + 1, len(design.subjects))
    doubtful = [i for i, row in enumerate(rows) if not row["trusted"]]
    if (
        refit
        and view.converged
        and MOST_FLAGGED["subject"] * len(rows) < len(doubtful) <= MOST_REFITS
    ):
        for done, i in enumerate(doubtful):
            tell(len(rows) + done, len(rows) + len(doubtful))
            if (others := _draws_without(view, i, rng, cores)) is not None:
                found = marginal(i).by_refit(others, _REFIT.chains)
                rows[i] |= found._replace(pareto_k=rows[i]["pareto_k"])._asdict()
                rows[i]["refitted"] = True
    table = pd.DataFrame(rows)
    return table.assign(flagged=~table["trusted"]).drop(columns="trusted")


def _draws_without(view: FitView, i: int, rng: np.random.Generator, cores: int) -> Arrays | None:
    """The posterior without one subject's trials, unless its chains fail.

    The subject stays in the model, so nothing is compiled again.
    """
    design, compiled = view.design, copy.copy(view.compiled)
    others = np.flatnonzero(design.frame["subject"] != design.subjects[i])
    compiled.data = compiled.data | observe(with_trials(design, others))
    compiled.data |= {name: 0 * compiled.data[name] for name in RECENTRING}
    seed = np.random.SeedSequence(int(rng.integers(2**63)))
    with threadpool_limits(1):
        sampled = sample_group(compiled, _REFIT, seed, Chains(cores, Journal()))
    diverged = float(sampled.statistics["diverging"].mean())
    if not sampled.verdict.r_hat <= _LARGEST_REFIT_R_HAT or diverged > _MOST_DIVERGENT:
        return None
    raw = only_subject(posterior_draws(design, sampled.posterior), i)
    return with_coefficients(design, raw, compiled.data)
