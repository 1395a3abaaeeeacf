"""What norms say of someone before their first trial."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.effects.individuals import new_subject_draws
from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import Arrays
from tva_bayes.model.results import row_columns
from tva_bayes.model.specification import Model

_DRAWS = 4000
_LEAST_CONCENTRATION, _LEAST_SHARE = 2.0, 0.02


def expected_values(norms: Norms, known: Mapping[str, Any] | None, *, shrink: bool) -> Arrays:
    """Draws of each quantity, for someone of whom these things are known."""
    if not norms.converged:
        raise InputError("That group fit did not converge, so it cannot serve as norms.")
    given = norms.controls(None) | norms.conditions.checked(known or {})
    if (outside := norms.outside(given, {})).is_too_far:
        raise InputError(f"The norms cannot speak for this person: {outside.text}.")
    for name in (name for name in norms.between if shrink and name not in given):
        raise InputError(
            f"These norms need the person's {name}, as in {option('person', {name: '…'})}."
        )
    rows = norms.conditions.grid(n for n in norms.bound.factors if n not in given).assign(**given)
    drawn = new_subject_draws(norms.bound, norms.drawn, _DRAWS, np.random.default_rng(0))
    found = row_columns(norms.bound, drawn, rows)
    return {name: own.ravel() for name, own in found.items() if name not in norms.unidentified}


def with_priors_from(expected: Arrays, model: Model, locations: int) -> Model:
    """Priors that the model states itself stay."""
    priors = {}
    for name in {"C", "alpha"} & set(expected):
        logs = np.log(expected[name])
        priors[name] = f"lognormal({np.exp(logs.mean()):.3g}, {logs.std():.2g})"
    if "t0" in expected and model.threshold in ("gaussian", "constant"):
        priors["t0"] = f"normal({expected['t0'].mean():.3g}, {expected['t0'].std():.2g})"
    shares = [
        own for name, own in expected.items() if Column.of(name).quantity == "m" and name != "m0"
    ]
    if model.capacity == "free" and len(shares) == min(locations, model.max_k or locations):
        priors["m"] = _matching_dirichlet(np.column_stack(shares))
    usable = {name: priors[name] for name in sorted(priors) if name not in model.fixed}
    return model.replace(priors=usable | dict(model.priors))


def _matching_dirichlet(shares: Floats) -> str:
    """With the same mean histogram, and about the same spread of K between people."""
    shares, k = shares / shares.sum(axis=1, keepdims=True), np.arange(shares.shape[1])
    mean = np.maximum(shares.mean(axis=0), _LEAST_SHARE)
    total = max(np.cov(k, aweights=mean, ddof=0) / (shares @ k).var() - 1, _LEAST_CONCENTRATION)
    return f"dirichlet({', '.join(f'{total * share:.2g}' for share in mean)})"
