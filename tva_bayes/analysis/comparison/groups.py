"""Ranking group models of the same trials."""

import math
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.comparison.candidates import Saved, labelled, observations
from tva_bayes.analysis.cross_validation.groups import (
    UNITS,
    group_loo,
    group_problems,
)
from tva_bayes.analysis.evidence import wrong_letters
from tva_bayes.analysis.evidence.marginal import bridge_evidence
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.common.evidence import Evidence
from tva_bayes.common.workers import available_cores, progress_bar
from tva_bayes.inference.group.fit import MOST_BRIDGE_DIMENSIONS
from tva_bayes.inference.saved.format1 import check_draws_are_usable
from tva_bayes.inference.saved.storage import load_fit
from tva_bayes.inference.view import FitView, group_view
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.conditions import Conditions


class GroupComparison(NamedTuple):
    evidence: pd.DataFrame
    """A row a model, best first by `elpd_loo`. Logs are natural, and differences from the best."""
    pointwise: pd.DataFrame
    """A row for each model and unit."""
    unit: str
    """What LOO left out: "trial" or "subject"."""
    differ_between_subjects: bool
    """Whether the models differ in terms that only leaving out subjects can judge."""


def between_terms(bound: BoundModel) -> set[tuple[str, str]]:
    """Each parameter's terms that involve a column which varies within nobody."""
    between = set(Conditions(bound).between_subjects())
    aliases = {own: name for name, own in bound.task.aliases(bound.model).items() if name != "mu0"}
    return {
        (aliases.get(name, name), ":".join(sorted(term.split(":"))))
        for name, predictor in bound.predictors.items()
        for term, columns in (predictor.fixed.used_by if predictor.fixed else {}).items()
        if columns & between
    }


def _view(saved: Saved) -> FitView:
    return group_view(load_fit(saved) if isinstance(saved, str | PathLike) else saved)


class Survey(NamedTuple):
    labels: list[str]
    differ_between_subjects: bool
    fingerprints: list[str]
    guessing: BoundModel | None
    """A model with guessing, if another lacks it."""


def survey(fits: Sequence[Saved]) -> Survey:
    """Check that fits can be compared, without holding all their draws at once."""
    bound_models, prints = [], []
    for view in map(_view, fits):
        check_draws_are_usable(view.format, view.bound)
        bound_models.append(view.bound)
        prints.append(str(view.tree.attrs["fingerprint"]))
    if not bound_models:
        raise InputError("There are no fits to compare.")
    labels = list(
        labelled([bound.model for bound in bound_models], bound_models[0].trials, group=True)
    )
    guessing = [bound for bound in bound_models if bound.model.guessing]
    if len({observations(bound.trials, guessing=bool(guessing)) for bound in bound_models}) > 1:
        raise InputError(
            "These fits are not of the same trials in the same order. Models compare only on the "
            "same observations."
        )
    differ = any(between_terms(bound) != between_terms(bound_models[0]) for bound in bound_models)
    return Survey(
        labels, differ, prints, guessing[0] if 0 < len(guessing) < len(bound_models) else None
    )


def compare_groups(
    fits: Iterable[Saved],
    *,
    unit: str | None = None,
    refit: bool = True,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
) -> GroupComparison:
    """Rank fits from `fit_group`, or their files, by LOO and, where it can, by bridge sampling.

    `unit` is what LOO leaves out: "trial" or "subject". By default that is subjects if the models
    differ in between-subject terms, about which left-out trials say little. With `refit`, the
    model is sampled again without each subject for whom importance sampling fails.
    """
    check_seed(seed)
    cores = available_cores(cores)
    if unit not in (None, *UNITS):
        raise unknown("unit", unit, UNITS)
    if isinstance(fits, str | PathLike | xr.DataTree | xr.Dataset):
        raise InputError("compare_groups takes a list of fits from fit_group, or of their files.")
    labels, differ, _, guessing = survey(fits := list(fits))
    extras = wrong_letters.extras(guessing, np.random.default_rng(seed)) if guessing else None
    unit, rows, parts = unit or ("subject" if differ else "trial"), dict[str, dict[str, Any]](), {}
    for label, view in zip(labels, map(_view, fits), strict=True):
        with progress_bar(f"Model {len(rows) + 1} of {len(fits)}", progress) as tell:
            parts[label] = group_loo(view, unit, seed, refit=refit, cores=cores, tell=tell)
        bridge = _bridge(view, seed)
        if extras and not view.model.guessing:
            parts[label]["elpd"] += extras.by_trial if unit == "trial" else extras.by_subject
            bridge = wrong_letters.joined(bridge, extras.evidence)
        rows[label] = _row(view, parts[label], unit, bridge)
    pointwise = pd.concat(parts, names=["model"]).reset_index(level=0).reset_index(drop=True)
    return GroupComparison(ranked(rows, parts), pointwise, unit, differ)


def _bridge(view: FitView, seed: int) -> Evidence:
    if view.format == 1:
        return Evidence.unavailable("it needs a fit by this version of tva-bayes")
    if "unconstrained_draw" not in view.tree["sample_stats"]:
        return Evidence.unavailable(f"the model has over {MOST_BRIDGE_DIMENSIONS:,} parameters")
    return bridge_evidence(view, seed)


def _sum_error(values: Any) -> float:
    return math.sqrt(len(values) * np.var(values, ddof=1))


def _row(view: FitView, loo: pd.DataFrame, unit: str, bridge: Evidence) -> dict[str, Any]:
    problems, flagged = group_problems(view, loo, unit), int(loo["flagged"].sum())
    return {
        **view.bound.task.families,
        "guessing": view.model.guessing,
        "unit": unit,
        "elpd_loo": loo["elpd"].sum(skipna=False),
        "elpd_loo_se": _sum_error(loo["elpd"].to_numpy()),
        "flagged": flagged,
        "loo_reliable": not problems,
        "loo_reason": "; ".join(problems),
        "bridge": bridge.log_evidence,
        "bridge_se": bridge.se,
        "bridge_reliable": bridge.reliable,
        "bridge_reason": bridge.reason,
        "converged": view.converged,
    }


def ranked(rows: dict[str, dict[str, Any]], parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(rows, orient="index")
    table = table.sort_values("elpd_loo", ascending=False, kind="stable")
    best, differences = parts[table.index[0]], []
    for label in table.index:
        gap = (parts[label]["elpd"] - best["elpd"]).to_numpy()
        sound = ~(parts[label]["flagged"] | best["flagged"]).to_numpy()
        differences.append((gap.sum(), _sum_error(gap), gap[sound].sum()))
    names = "elpd_diff", "elpd_diff_se", "elpd_diff_unflagged"
    for name, values in zip(names, np.transpose(differences), strict=True):
        table.insert(list(table.columns).index("flagged"), name, values)
    trusted = table["bridge"].where(table["bridge_reliable"])
    table["log_bf"] = trusted - trusted.max() if trusted.count() > 1 else math.nan
    return table.reset_index(names="model")
