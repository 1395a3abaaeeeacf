"""How the evidence moves under other priors, by reweighting the posterior's draws."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.evidence.importance import importance_estimate
from tva_bayes.analysis.evidence.marginal import fit_problems, subject_view
from tva_bayes.common.evidence import Evidence
from tva_bayes.families.capacities import HISTOGRAM_PRIOR
from tva_bayes.families.priors import Prior
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.priors import log_priors
from tva_bayes.model.structure import Structure

type Alternatives = Mapping[str, Mapping[str, str]]

ALTERNATIVES = {
    "capacity wider": "The Dirichlet's total is cut by a third, and the traditional K's prior "
    "matched to it. Other capacity families' priors are 1.5 times as wide.",
    "capacity narrower": "The Dirichlet's total is doubled, and the traditional K's prior matched "
    "to it. Other capacity families' priors are half as wide.",
    "capacity flat": "Every histogram is equally likely, and the traditional K's prior is matched "
    "to that.",
    "sigma0 wider": "The prior on sigma0 is 1.5 times as wide.",
    "sigma0 narrower": "The prior on sigma0 is half as wide.",
    "effects wider": "The priors on the formulas' effects are 1.5 times as wide.",
    "effects narrower": "The priors on the formulas' effects are half as wide.",
    "others wider": "The priors on all other parameters are 1.5 times as wide.",
    "others narrower": "The priors on all other parameters are half as wide.",
}
# Reweighting to a prior twice as wide has infinite variance wherever the data say little.
_FACTORS = {"wider": 1.5, "narrower": 0.5}


def _widened(prior: Prior, factor: float) -> str:
    """A uniform prior stays, since reweighting cannot reach beyond its ends."""
    if prior.family in ("dirichlet", "beta"):
        return str(Prior(prior.family, tuple(a / factor for a in prior.arguments)))
    centre, spread = prior.arguments
    return str(
        prior if prior.family == "uniform" else Prior(prior.family, (centre, spread * factor))
    )


def standard_alternatives(bound: BoundModel) -> Alternatives:
    """The `ALTERNATIVES` that change this model's priors, as `Model.priors` would say them."""
    stated, parts = bound.model.priors, dict[str, dict[str, Prior]]()
    for name, parameter in bound.parameters.items():
        if bound.predictors[name].names:
            parts.setdefault("effects", {})[f"{name}.effect"] = bound.effect_prior(name)
        if parameter.is_offset:
            continue
        part = (
            "capacity"
            if name in bound.task.capacity.names
            else name
            if name == "sigma0"
            else "others"
        )
        if name == "K" and name not in stated:  # Its prior follows the histogram's.
            parts[part] = {"m": Prior.parse(stated.get("m", str(HISTOGRAM_PRIOR)))}
        else:
            parts.setdefault(part, {})[name] = parameter.prior
    found = {
        f"{part} {change}": {name: _widened(prior, factor) for name, prior in priors.items()}
        for part, priors in parts.items()
        for change, factor in _FACTORS.items()
    }
    if "m" in parts.get("capacity", {}):
        found["capacity flat"] = {"m": str(Prior("dirichlet", (1.0,) * bound.task.max_k))}
    return {name: found[name] for name in ALTERNATIVES if name in found}


def prior_sensitivity(fit: xr.DataTree, priors: Alternatives | None = None) -> pd.DataFrame:
    """The `change` in a fit's log evidence under each of some other priors.

    `priors` names them, as in ``{"tight": {"sigma0": "normal(0, 3)"}}``; by default each group of
    priors is made wider and narrower. A log Bayes factor moves by the difference of two changes.
    """
    return sensitivity_table(subject_view(fit, sampled=True), priors)


def sensitivity_table(view: FitView, priors: Alternatives | None = None) -> pd.DataFrame:
    bound, drawn, rows = view.bound, view.draws(), []
    stated_priors = log_priors(bound, drawn)
    for name, changes in (standard_alternatives(bound) if priors is None else priors).items():
        # By way of a model of its own, so that mu0 and t0 are one name.
        stated = {**bound.model.priors, **bound.model.replace(priors=changes).priors}
        other = Structure.of(bound.model.replace(priors=stated), bound.trials)
        if beyond := list(_wider_ranges(bound, other)):
            found = Evidence.unavailable(f"the fit has no draws in the new range of {beyond[0]}")
        else:
            with np.errstate(invalid="ignore"):
                changed = log_priors(other, drawn).items()
                ratio = sum(
                    np.where(new == stated_priors[k], 0, new - stated_priors[k])
                    for k, new in changed
                )
            shape = view.tree["sample_stats"]["lp"].shape
            found = importance_estimate(np.resize(ratio, shape))
        found = found.flagged(*fit_problems(view))
        rows.append((name, found.log_evidence, found.se, found.reliable, found.reason))
    return pd.DataFrame(rows, columns=["prior", "change", "change_se", "reliable", "problems"])


def _wider_ranges(bound: Structure, other: Structure) -> Iterable[str]:
    for name, old in bound.parameters.items():
        if other.parameters[name].lower < old.lower or other.parameters[name].upper > old.upper:
            yield name
