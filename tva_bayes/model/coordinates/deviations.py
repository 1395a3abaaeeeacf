"""Partial pooling: each subject's Gaussian deviations from the population.

The sampler does not move the deviations themselves. If a subject's trials said no more than
exp(evidence·θ − precision·θ²/2) about a coefficient θ, its posterior given the population would be
normal, and the sampler moves the standard score under that normal. So subjects with much data are
centred and those with little are not, at every value of the spread.

Trials confuse some coefficients, such as t0 and sigma0. So `trade_off` adds to the evidence on the
well measured ones in proportion to the poorly measured ones, whose spread can then move freely.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import betaln

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.families.maths import NUMPY, Array, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues
from tva_bayes.model.priors import CORRELATION_ETA, draw_from_prior
from tva_bayes.model.structure import Cells, Structure

MOST_SUBJECTS = 2000
_NO_LIMIT = 1e6  # On the link scale, for a subject without trials.


class Centring(NamedTuple):
    """They change the coordinates only, never the model. At 0 they give the non-centred form."""

    precision: Array  # (subject, coefficient)
    evidence: Array  # (subject, coefficient)
    trade_off: Array  # (subject, coefficient, coefficient)


class PartialCorrelations(NamedTuple):
    """The LKJ prior, under which they are independent beta variables stretched over −1 to 1."""

    shape: Array
    log_constant: Array

    def log_density(self, value: Array, maths: Maths) -> Array:
        return ((self.shape - 1) * maths.log1p(-(value**2)) + self.log_constant).sum(axis=-1)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return 2 * rng.beta(self.shape, self.shape, (count, len(self.shape))) - 1


class EdgeRows(NamedTuple):
    rows: Array
    """(subject, ·): each one's places among an edge's limits, or one past the last."""
    column: Array
    """1 for the deviation that the edge squeezes, and 0 for the others."""


class Pooling(NamedTuple):
    centring: Centring
    shared: Array
    """(subject, coefficient, ·): from `population_coefficients` to what each subject's own
    deviations could stand in for."""
    spread_of_column: Array
    step: Array
    correlations: PartialCorrelations
    correlation_place: Array
    """(coefficient, coefficient): among the partial correlations, or one past the last."""
    identity: Array
    cutpoint_weights: Array | None
    edges: dict[str, EdgeRows]


def pooling_of(bound: BoundModel) -> Pooling:
    subjects, width = len(bound.subjects), len(bound.varying_of_column)
    if subjects < 2:
        raise InputError("A group fit needs at least two subjects. Use fit for one.")
    if subjects > MOST_SUBJECTS:
        raise InputError(f"A group fit takes at most {MOST_SUBJECTS:,} subjects.")
    if not bound.varying:
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    subject = bound.subject_index(bound.frame)
    zeros = np.zeros((subjects, width))
    return Pooling(
        Centring(zeros, zeros, np.zeros((subjects, width, width))),
        _shared(bound, subject),
        bound.varying_of_column,
        np.array([effect.step for effect in bound.varying])[bound.varying_of_column],
        *_partial_correlations(bound),
        np.eye(width),
        _cutpoint_weights(bound, subject) if "m" in bound.parameters else None,
        {name: _edge_rows(bound, name) for name in bound.task.edges},
    )


def _averager(parameter: Parameter) -> Floats:
    """(deviation, label): the mean of the labels that share each deviation."""
    shares = np.eye(parameter.deviations)[:, list(parameter.deviation_of or range(parameter.size))]
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _shared(bound: BoundModel, subject: Integers) -> Floats:
    bases, effects = [], []
    for name, predictor in bound.predictors.items():
        absorbed = predictor.absorbed(bound.frame, subject, len(bound.subjects))
        own = np.kron(absorbed, _averager(predictor.parameter)[None])
        size = predictor.parameter.size
        bases += [own[..., :size]] if name in bound.pooled else []
        effects.append(own[..., size:])
    return np.concatenate([block_diag(*bases), block_diag(*effects)], axis=-1)


def _partial_correlations(structure: Structure) -> tuple[PartialCorrelations, Integers]:
    width, shapes = len(structure.varying_of_column), list[float]()
    place = np.full((width, width), -1)
    for block in structure.correlated_blocks:
        columns = np.searchsorted(structure.varying_of_column, block)
        row, column = np.tril_indices(len(block), -1)
        place[columns[row], columns[column]] = len(shapes) + np.arange(len(row))
        shapes += list(CORRELATION_ETA + (len(block) - 2 - column) / 2)
    shape = np.array(shapes)
    constant = -betaln(shape, shape) - (2 * shape - 1) * math.log(2)
    return PartialCorrelations(shape, constant), np.where(place < 0, len(shapes), place)


def _cutpoint_weights(bound: BoundModel, subject: Integers) -> Floats:
    """They sum to 1, and are high for the cutpoints near most people's capacity.

    They change the sampler's coordinates only, never the model.
    """
    max_k, capacities = bound.task.max_k, bound.task.rough_capacities(bound.trials, subject)
    cutpoint = np.clip(capacities - 2, 0, max_k - 2).astype(int)
    return np.bincount(cutpoint, minlength=max_k - 1) / len(cutpoint)


def _edge_rows(bound: BoundModel, name: str) -> EdgeRows:
    width = len(bound.varying_of_column)
    anyone = draw_from_prior(bound, 1, np.random.default_rng(0))
    anyone = anyone.with_people(np.zeros((1, len(bound.subjects), width)))
    values = CellValues(bound, anyone, bound.arranged.cells, NUMPY)
    cell = values.limits(bound.task.edges[name], bound.observed).cell
    # A cell's last term is one of its subject's own deviations.
    effects = len(bound.effect_priors[0])
    whose = (bound.arranged.cells[name].place[cell, -1, 0] - effects) // width
    rows = np.full((len(bound.subjects), np.bincount(whose).max(initial=1)), len(whose))
    rows[whose, pd.Series(whose).groupby(whose).cumcount()] = np.arange(len(whose))
    return EdgeRows(rows, np.eye(width)[bound.deviation_columns[name].start])


def population_coefficients(
    structure: Structure, drawn: Draws, pooling: Pooling, maths: Maths
) -> Array:
    """The vector that `Pooling.shared` multiplies: each base on its link, and then the effects."""
    pieces = []
    for name in structure.pooled:
        parameter = structure.parameters[name]
        if not parameter.is_offset:
            pieces.append(parameter.link(drawn.base[name], maths))
        elif parameter.offset_scale == "probit":  # Trials tell where a person lies among cutpoints.
            weighted = drawn.base["cutpoints"] * pooling.cutpoint_weights
            pieces.append(-weighted.sum(axis=-1, keepdims=True))
        else:
            pieces.append(np.zeros(1))
    return maths.join([*pieces, drawn.effects])


def correlation_factor(partial: Array, pooling: Pooling, maths: Maths) -> Array:
    """The Cholesky factor of the correlations of a subject's deviations."""
    below = maths.join([partial, np.zeros(1)])[..., pooling.correlation_place]
    log_left = maths.log1p(-(below**2))
    return (below + pooling.identity) * maths.exp((log_left.cumsum(axis=-1) - log_left) / 2)


def deviations(
    structure: Structure,
    drawn: Draws,
    correlation: Array,
    latent: Array,
    pooling: Pooling,
    cells: dict[str, Cells],
    observed: Any,
    maths: Maths,
) -> tuple[Array, Array]:
    """The deviations, and what turns a standard normal density of `latent` into theirs."""
    spreads = maths.join(list(drawn.spreads.values()))[..., pooling.spread_of_column] / pooling.step
    factor = spreads[..., :, None] * correlation
    sd = (factor * pooling.identity).sum(axis=-1)[..., None, :]  # Given the earlier coefficients.
    earlier = factor * (1 - pooling.identity)
    coefficients = population_coefficients(structure, drawn, pooling, maths)
    mean = maths.matvec(pooling.shared, coefficients[..., None, :])
    precision, evidence, trade_off = pooling.centring

    shrink = (1 + sd**2 * precision) ** -0.5
    alone = mean + sd * shrink * (sd * shrink * (evidence - precision * mean) + latent)
    evidence = evidence + maths.matvec(trade_off, alone)
    uncorrelated = shrink * (sd * shrink * (evidence - precision * mean) + latent)
    score = maths.substitute(uncorrelated, sd * shrink**2 * precision, earlier)
    deviation = maths.matvec(factor[..., None, :, :], score)
    log_jacobian = maths.log(shrink)

    # Each subject's intercept is squeezed into the range where their trials are possible. The
    # population's density is not renormalised to that range.
    for name, (rows, column) in pooling.edges.items():
        edge, parameter = structure.task.edges[name], structure.parameters[name]
        values = CellValues(structure, drawn.with_people(deviation), cells, maths)
        limit, cell = values.limits(edge, observed)
        own = parameter.link(drawn.base[name], maths) + values.offset(name)[..., cell, 0]  # type: ignore[index]
        room = maths.join([edge.side * (parameter.link(limit, maths) - own), np.full(1, _NO_LIMIT)])
        squeeze = maths.softplus(-room[..., rows].min(axis=-1) / edge.softness)[..., None] * column
        deviation = deviation - edge.side * edge.softness * squeeze
        log_jacobian = log_jacobian - squeeze
    if pooling.edges:
        score = maths.substitute(deviation / sd, 1 / sd + 0 * precision, earlier)
    return deviation, (log_jacobian + (latent**2 - score**2) / 2).sum()
