"""Leave-one-out cross-validation of a group fit, a subject at a time so that memory stays flat."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tva_bayes.analysis.cross_validation.held_out import Marginal, OwnCentring
from tva_bayes.analysis.cross_validation.weighting import weigh_trials
from tva_bayes.analysis.evidence.marginal import fit_problems, stream
from tva_bayes.backend.densities import Densities
from tva_bayes.backend.nuts import Sampler
from tva_bayes.data.values import count
from tva_bayes.inference.group.chains import Chains, Journal
from tva_bayes.inference.group.sampling import sample_group
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel, bind
from tva_bayes.model.draws import Draws
from tva_bayes.model.variables import posterior_draws

type Tell = Callable[[int, int], None]

UNITS = ("trial", "subject")
MOST_REFITS = 20
MOST_FLAGGED = {"trial": 0.01, "subject": 0.1}
"""The share of units with doubtful weights beyond which a model's LOO is not to be relied on."""

# A bridge between two posteriors can do with rougher chains than the estimates need.
_REFIT = Sampler(chains=2, draws=500, tune=300, retries=0)
_LARGEST_REFIT_R_HAT, _MOST_DIVERGENT = 1.1, 0.01
_MOST_DRAWS = 4000


def one_subject(bound: BoundModel, position: int) -> BoundModel:
    """The same model for one subject's trials alone."""
    return bind(
        bound,
        bound.trials.isel(trial=np.asarray(bound.frame["subject"] == bound.subjects[position])),
    )


def group_loo(
    view: FitView, unit: str, seed: int, *, refit: bool, cores: int, tell: Tell
) -> pd.DataFrame:
    """A row a unit. Its `attrs` have the sum's Monte Carlo error `mcse`, and `p`."""
    if unit == "trial":
        return loo_trials(view, tell)
    return loo_subjects(view, stream(view, seed, "loo"), tell, refit=refit, cores=cores)


def group_problems(view: FitView, table: pd.DataFrame, unit: str) -> list[str]:
    problems, flagged = fit_problems(view), int(table["flagged"].sum())
    if flagged > MOST_FLAGGED[unit] * len(table) or table["elpd"].isna().any():
        problems.append(
            f"importance sampling is doubtful for {flagged} of {count(len(table), unit)}"
        )
    return problems


def loo_trials(view: FitView, tell: Tell) -> pd.DataFrame:
    """A row a trial. It is `flagged` if its weights cannot be trusted or it alone sets an edge."""
    bound, drawn, parts = view.bound, view.some_draws(_MOST_DRAWS), []
    members, variance, p = bound.frame.groupby("subject").indices, 0.0, 0.0
    for position, subject in enumerate(bound.subjects):
        tell(position + 1, len(bound.subjects))
        found = weigh_trials(
            one_subject(bound, position), drawn.only_subject(position), view.chains
        )
        columns = {"elpd": found.elpd, "pareto_k": found.pareto_k, "sets_edge": found.sets_edge}
        table = pd.DataFrame(columns | {"flagged": found.is_doubtful}).take(found.kind)
        parts.append(table.set_axis(members[subject]))
        variance, p = variance + found.variance, p + (found.fitted - found.elpd)[found.kind].sum()
    table = bound.frame[["subject", "file", "line"]].join(pd.concat(parts))
    table.attrs = {"mcse": math.sqrt(variance), "p": float(p)}
    return table


def loo_subjects(
    view: FitView, rng: np.random.Generator, tell: Tell, *, refit: bool, cores: int
) -> pd.DataFrame:
    """A row a subject, who is `flagged` if neither weighting nor a refit can be trusted."""
    bound, drawn, rows = view.bound, view.some_draws(_MOST_DRAWS), []

    def marginal(i: int) -> Marginal:
        own = OwnCentring(view.densities.pooling, i)
        return Marginal(one_subject(bound, i), drawn.only_subject(i), own, view.chains, rng)

    for i, subject in enumerate(bound.subjects):
        found = marginal(i).by_weighting()
        rows.append({"subject": subject, **found._asdict(), "refitted": False})
        tell(i + 1, len(bound.subjects))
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
    table.attrs = {"mcse": math.hypot(*table["mcse"]), "p": math.nan}
    return table.assign(flagged=~table["trusted"]).drop(columns="trusted")


def _draws_without(view: FitView, i: int, rng: np.random.Generator, cores: int) -> Draws | None:
    """The posterior without one subject's trials, unless its chains fail.

    The subject stays in the model, with no trials.
    """
    bound = view.bound
    densities = Densities(bound.subset(np.flatnonzero(bound.frame["subject"] != bound.subjects[i])))
    seed = np.random.SeedSequence(int(rng.integers(2**63)))
    with threadpool_limits(1):
        sampled = sample_group(densities, _REFIT, seed, Chains(cores, Journal()))
    diverged = float(sampled.statistics["diverging"].mean())
    if not sampled.verdict.r_hat <= _LARGEST_REFIT_R_HAT or diverged > _MOST_DIVERGENT:
        return None
    return posterior_draws(bound, sampled.posterior).only_subject(i)
