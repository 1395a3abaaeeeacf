"""Ranking group models of the same trials."""

import math
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.data.values import count
from tva_bayes.effects.conditions import Conditions, term_columns
from tva_bayes.effects.people import group_view
from tva_bayes.errors import InputError, unknown
from tva_bayes.evidence.candidates import Saved, labelled, observations
from tva_bayes.evidence.estimate import Evidence
from tva_bayes.evidence.group_loo import MOST_FLAGGED, loo_subjects, loo_trials
from tva_bayes.evidence.marginal import bridge_evidence, fit_problems, stream
from tva_bayes.inference.fits import FitView
from tva_bayes.inference.fitting import check_seed
from tva_bayes.inference.storage import load_fit
from tva_bayes.inference.workers import available_cores, progress_bar
from tva_bayes.model.design import Design

UNITS = ("trial", "subject")
MOST_BRIDGE_DIMENSIONS = 1000


class GroupComparison(NamedTuple):
    evidence: pd.DataFrame
    """A row a model, best first by `elpd_loo`. Logs are natural, and differences from the best."""
    pointwise: pd.DataFrame
    """A row for each model and unit."""
    unit: str
    """What LOO left out: "trial" or "subject"."""
    differ_between_subjects: bool
    """Whether the models differ in terms that only leaving out subjects can judge."""


def between_terms(design: Design) -> set[tuple[str, str]]:
    """Each parameter's terms that involve a column which varies within nobody."""
    between = set(Conditions(design).between_subjects())
    aliases = {design.capacity.names[0]: "K", design.threshold.parameters[0].name: "t0"}
    return {
        (aliases.get(name, name), ":".join(sorted(term.split(":"))))
        for name, predictor in design.predictors.items()
        for term, columns in (term_columns(predictor.fixed) if predictor.fixed else {}).items()
        if columns & between
    }


def _view(saved: Saved) -> FitView:
    return group_view(load_fit(saved) if isinstance(saved, str | PathLike) else saved)


def survey(fits: Sequence[Saved]) -> tuple[list[str], bool, list[str]]:
    """Check that fits can be compared. Gives their labels, whether they differ in between-subject
    terms, and their fingerprints."""
    models, terms, observed, prints = [], [], set(), []
    for view in map(_view, fits):
        models.append(view.model)
        terms.append(between_terms(view.design))
        observed.add(observations(view.trials, view.model))
        prints.append(str(view.tree.attrs["fingerprint"]))
    labels = list(labelled(models))
    if len(observed) > 1:
        raise InputError(
            "These fits are not of the same trials in the same order. Models compare only on the "
            "same observations."
        )
    return labels, any(own != terms[0] for own in terms), prints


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
    labels, differ, _ = survey(fits := list(fits))
    unit, rows, parts = unit or UNITS[differ], dict[str, dict[str, Any]](), {}
    for label, view in zip(labels, map(_view, fits), strict=True):
        with progress_bar(f"Model {len(rows) + 1} of {len(fits)}", progress) as tell:
            parts[label] = (
                loo_trials(view, tell)
                if unit == "trial"
                else loo_subjects(view, stream(view, seed, "loo"), tell, refit=refit, cores=cores)
            )
        rows[label] = _row(view, parts[label], unit, seed)
    pointwise = pd.concat(parts, names=["model"]).reset_index(level=0).reset_index(drop=True)
    return GroupComparison(ranked(rows, parts), pointwise, unit, differ)


def _bridge(view: FitView, seed: int) -> Evidence:
    size = view.tree["sample_stats"].sizes["unconstrained_parameter"]
    if size > MOST_BRIDGE_DIMENSIONS:
        return Evidence.unavailable(
            f"the model has {size:,} parameters, and the limit is {MOST_BRIDGE_DIMENSIONS:,}"
        )
    return bridge_evidence(view, seed)


def _sum_error(values: Any) -> float:
    return math.sqrt(len(values) * np.var(values, ddof=1))


def _row(view: FitView, loo: pd.DataFrame, unit: str, seed: int) -> dict[str, Any]:
    problems, flagged, bridge = fit_problems(view), int(loo["flagged"].sum()), _bridge(view, seed)
    if flagged > MOST_FLAGGED[unit] * len(loo) or loo["elpd"].isna().any():
        problems.append(f"importance sampling is doubtful for {flagged} of {count(len(loo), unit)}")
    return {
        "capacity": view.model.capacity,
        "threshold": view.model.threshold,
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
