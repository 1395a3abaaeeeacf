"""Differences between people's K beyond those that a hierarchical Dirichlet allows for.

Its one concentration must explain both how much histograms differ in shape and how much their
means differ. Where people have similar shapes around different means, shape wins, and every
interval that rests on differences between people is too narrow. So the variance that is missing
is measured, as the subjects' own less that of replicated subjects, and added to what is reported.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tva_bayes.effects.people import population_draws
from tva_bayes.inference.fits import FitView
from tva_bayes.model import equations
from tva_bayes.model.design import Design
from tva_bayes.model.draws import count_draws, new_subjects
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.race.rows import Floats, Integers

_DRAWS = 400
_LONGEST = 20.0  # A tilt this long has moved all the mass to one end, and a longer may overflow.
_LEAST_RELIABILITY = 0.3  # Below this, the correction would mostly magnify noise.


class Widened(NamedTuple):
    raw: Arrays
    """`population_draws`, for people who are not in the fit. Its subjects' own need the plain."""
    excess: float
    """The SD, in items, to add between people."""


def _between_subjects(design: Design) -> tuple[Floats, Integers]:
    """The intercept and K's terms that are constant within subjects, and those terms' places."""
    subject, predictor = design.subject_index(design.frame), design.predictors.get("K")
    x = predictor.x(design.frame) if predictor else np.empty((len(subject), 0))
    own = x[np.unique(subject, return_index=True)[1]]
    terms = np.flatnonzero((x == own[subject]).all(axis=0))
    return np.column_stack([np.ones(len(own)), own[:, terms]]), terms


def _mean_capacities(design: Design, raw: Arrays) -> Floats:
    """(subject, draw), over each subject's conditions."""
    data, subject = design.cells(design.units), design.subject_index(design.units)
    names = [name for name in design.capacity.names if design.has(name)]
    values = {name: equations.parameter_value(design, name, raw, data, NUMPY) for name in names}
    means = equations.histogram(design, values, NUMPY, lapses=False) @ np.arange(design.max_k + 1)
    totals = np.stack([np.bincount(subject, draw) for draw in means], axis=1)
    return np.asarray(totals / np.bincount(subject)[:, None])


def _variances(
    design: Design, raw: Arrays, x: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """The variance between people that the model misses, and that which it has."""
    capacities = (
        _mean_capacities(design, r) for r in (raw, new_subjects(design, raw, len(x), rng))
    )
    own, replicated = (k - x @ (np.linalg.pinv(x) @ k) for k in capacities)
    freedom = len(x) - x.shape[1]
    found, expected = ((k**2).sum(axis=0).mean() / freedom for k in (own, replicated))
    if found <= expected:
        return 0.0, expected
    # Pooling has hidden some: a subject's deviation shows only in proportion to its reliability.
    reliability = 1 - own.var(axis=1).sum() / freedom / expected
    return (found - expected) / max(reliability, _LEAST_RELIABILITY) ** 2, expected


def widened_draws(view: FitView, count: int | None = None) -> Widened:
    """The population's draws, with the uncertainty that the excess adds to K's mean and effects."""
    design, raw, rng = view.design, population_draws(view, count), np.random.default_rng(0)
    x, terms = _between_subjects(design)
    if "m" not in design.parameters or len(x) <= x.shape[1]:
        return Widened(raw, 0.0)
    missing, modelled = _variances(design, population_draws(view, _DRAWS), x, rng)
    if not missing:
        return Widened(raw, 0.0)

    # The variance is itself an estimate, as in a t test.
    freedom, draws = len(x) - x.shape[1], count_draws(raw)
    total = (missing + modelled) * freedom / rng.chisquare(freedom, (draws, 1))
    extra = np.sqrt(np.maximum(total - modelled, 0))
    errors = extra * rng.standard_normal((draws, len(x))) @ np.linalg.pinv(x).T
    k = np.arange(design.max_k)
    # A tilt moves a histogram's mean by its variance. People's own have less than their average.
    variance = (raw["m"] @ k**2 - (raw["m"] @ k) ** 2).mean()
    within = variance * (raw["kappa"] / (raw["kappa"] + 1)).mean()
    with np.errstate(divide="ignore"):
        raw["m"] = softmax(np.log(raw["m"]) + np.outer(errors[:, 0] / variance, k), axis=1)
    if len(terms):
        raw["K_effect"] = raw["K_effect"].copy()
        raw["K_effect"][:, terms, 0] += np.clip(errors[:, 1:] / within, -_LONGEST, _LONGEST)
    return Widened(raw, float(np.sqrt(missing)))
