"""Fitting all subjects in one hierarchical model."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from tva_bayes.backend.densities import Densities
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.workers import available_cores
from tva_bayes.data.keeping import kept_columns
from tva_bayes.data.names import as_list
from tva_bayes.inference.group.chains import Chains, Journal
from tva_bayes.inference.group.sampling import sample_group
from tva_bayes.inference.group.verdict import verdict_columns
from tva_bayes.inference.marks import mark_population, mark_sentences
from tva_bayes.inference.mistakes import check_design, check_group
from tva_bayes.inference.one_subject import (
    Outcome,
    assemble,
    fingerprint,
    sampled_outcome,
    seed_for,
)
from tva_bayes.inference.sampling import Sampled
from tva_bayes.inference.saved.storage import is_saved, load_fit, save_fit, with_trials
from tva_bayes.model.bound import BoundModel, bound_model
from tva_bayes.model.extending import extended
from tva_bayes.model.formulas.predictors import INTERCEPT
from tva_bayes.model.identification import Identification, identify
from tva_bayes.model.people import capacity_in_items
from tva_bayes.model.specification import Model
from tva_bayes.model.variables import posterior_draws

MOST_BRIDGE_DIMENSIONS = 1000
"""Only bridge sampling needs the sampler's own coordinates, so larger fits do not keep them."""


def prepare_group(model: Model, trials: xr.Dataset) -> Densities:
    """Check a group's trials against a model. Nothing is compiled yet."""
    check_group(model, trials)
    densities = Densities(bound_model(model, trials, group=True))
    check_design(densities.bound)
    densities.bound.task.refuse_uninformative(trials)
    return densities


def fit_group(
    trials: xr.Dataset,
    model: Model | None = None,
    *,
    change: str | None = None,
    correlate: str | Iterable[str] | None = None,
    sampler: Sampler | None = None,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
    path: str | PathLike[str] | None = None,
    keep: str | Iterable[str] | None = (),
    overwrite: bool = False,
    key: Mapping[str, str] | None = None,
) -> xr.DataTree:
    """Fit a hierarchical model by NUTS. Every parameter is partially pooled over subjects.

    `attrs["converged"]` is about the population. `estimates` also marks any subject whose own
    parameters fail the checks.

    `change` names a column of sessions, and `correlate` some measures of each person, or none as in
    `[]`. They add the formulas that `tva.change` and `tva.correlations` need.

    With a `path`, such as "group.nc", the fit is saved there. A log and each finished chain are
    kept beside it, and the same call goes on where an interrupted one stopped. `key` holds any
    columns that identify the fit in tables, and `keep` is as in `save_fit`.
    """
    measures, cores = None if correlate is None else as_list(correlate), available_cores(cores)
    model = extended(model or Model(), trials, change, measures)
    densities, seeds = prepare_group(model, trials), seed_for(trials, seed)
    bound, name = densities.bound, fingerprint(trials, model, "nuts", sampler, seed)
    keep = kept_columns(trials, keep)
    log, unfinished = (None, None) if path is None else companions(Path(path))
    journal = Journal(log, shown=progress)
    if path is not None and is_saved(Path(path), name, overwrite):
        journal.tell(f"Using the finished fit in {path}.")
        return with_trials(load_fit(path), trials)

    identification, chains = identify(bound), Chains(cores, journal, unfinished, name)
    for note in bound.notes:
        journal.tell(note, on_screen=False)
    journal.tell("Preparing the model. A new kind takes a minute or two to compile.")
    # Threads inside a gradient would compete with the chains, and could change its rounding.
    with threadpool_limits(1):
        sampled = sample_group(densities, sampler or Sampler(), seeds, chains)
    journal.tell("Summarising the draws.")
    outcome = group_outcome(bound, sampled, identification)
    _keep_coordinates(densities, outcome.groups)
    fit = assemble(bound, outcome, identification, "nuts", sampler, seed, key or {})
    if path is not None:
        save_fit(fit, path, keep=keep, overwrite=True)
        chains.discard()
    journal.tell(" ".join(outcome.problems) or "The fit converged.", on_screen=False)
    return fit


def companions(path: Path) -> tuple[Path, Path]:
    """The log of the fit that is saved at `path`, and the folder of its chains until it is."""
    stem = path.name.removesuffix(".nc")
    return path.with_name(f"{stem}.log"), path.with_name(f"{stem}.chains")


def group_outcome(bound: BoundModel, sampled: Sampled, identification: Identification) -> Outcome:
    outcome = sampled_outcome(bound, sampled, identification)
    outcome.groups["estimates"].update(verdict_columns(sampled.subjects))
    drawn = posterior_draws(bound, sampled.posterior)
    marks = mark_population(bound, drawn, outcome.marks)
    outcome.attrs["marks"] = json.dumps(marks)
    outcome.notes.extend(mark_sentences({f"the population's {k}": v for k, v in marks.items()}))
    if sampled.verdict.divergences and not outcome.problems:
        outcome.notes.append(
            f"The sampler diverged on {sampled.verdict.divergences} of "
            f"{sampled.statistics['diverging'].size:,} draws, which is too few to matter."
        )
    if bound.sources("K_attentive"):
        predictor = bound.predictors.get(bound.task.capacity.names[0])
        terms = [INTERCEPT, *(predictor.names if predictor else ())]
        shape = sampled.posterior.sizes["chain"], sampled.posterior.sizes["draw"], len(terms)
        names = "K_items", "K_items_spread"
        in_items = {
            name: (("chain", "draw", "K_items_term"), draws.reshape(shape))
            for name, draws in zip(names, capacity_in_items(bound, drawn), strict=True)
        }
        outcome.groups["posterior"] = sampled.posterior.assign(in_items).assign_coords(
            K_items_term=terms
        )
    return outcome


def _keep_coordinates(densities: Densities, groups: dict[str, xr.Dataset]) -> None:
    dims, centring = ("subject", "coefficient", "other_coefficient"), densities.pooling.centring
    groups["recentring"] = xr.Dataset(
        {k: (dims[: v.ndim], v) for k, v in centring._asdict().items()}
    )
    statistics = groups["sample_stats"]
    draws = statistics["unconstrained_draw"].values
    if draws.shape[-1] > MOST_BRIDGE_DIMENSIONS:
        groups["sample_stats"] = statistics.drop_vars("unconstrained_draw")
    else:  # The sampler's own values are those of the draws before they were rounded.
        statistics["lp"].values = densities.posterior().values(draws.astype(np.float64))
