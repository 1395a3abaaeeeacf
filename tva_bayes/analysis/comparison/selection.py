"""Random-effects model selection (Stephan et al., 2009; Rigoux et al., 2014)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from tva_bayes.common.errors import InputError

type Floats = NDArray[np.float64]

_PRIOR_COUNT = 1.0
_TOLERANCE = 1e-12
_NEGLECTED_TAIL = 1e-16
_QUADRATURE_POINTS = 1000


@dataclass(frozen=True, eq=False)
class ModelSelection:
    """What a sample says about how common each model is. Arrays are read-only, by model."""

    counts: Floats
    """The Dirichlet posterior of the models' frequencies: 1 plus the subjects assigned to each."""
    expected_frequencies: Floats
    exceedance: Floats
    """The probability that a model is the most frequent."""
    protected_exceedance: Floats
    """The same, allowing that all models may be equally frequent."""
    omnibus_risk: float
    """The probability that all models are equally frequent, from even prior odds."""
    subject_probabilities: Floats
    """(subject, model): the probability that a subject follows a model, given the whole sample."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)


def select_models(log_evidence: ArrayLike) -> ModelSelection:
    """Infer the models' frequencies, under a uniform prior, from (subject, model) log evidences.

    An evidence of -inf rules a model out for that subject. This is the papers' variational
    method. Its free energy is a lower bound, so the omnibus risk errs on the high side when
    subjects' evidence is weak.
    """
    relative = _relative_evidence(log_evidence)
    n_models = relative.shape[1]
    counts, assignments = _fit_counts(relative)
    equal_frequencies = np.sum(special.logsumexp(relative, axis=1) - np.log(n_models))
    risk = float(special.expit(equal_frequencies - _free_energy(relative, counts, assignments)))
    exceedance = _exceedance(counts)
    return ModelSelection(
        counts=counts,
        expected_frequencies=counts / counts.sum(),
        exceedance=exceedance,
        protected_exceedance=(1 - risk) * exceedance + risk / n_models,
        omnibus_risk=risk,
        subject_probabilities=assignments,
    )


def _relative_evidence(log_evidence: ArrayLike) -> Floats:
    table = np.asarray(log_evidence, dtype=np.float64)
    if table.ndim != 2 or table.shape[0] < 1 or table.shape[1] < 2:
        raise InputError(
            "Model selection needs a row for each subject and a column for each of at least "
            f"two models, not shape {table.shape}."
        )
    best = table.max(axis=1, keepdims=True)
    if not np.isfinite(best).all():
        row = np.flatnonzero(~np.isfinite(best))[0]
        raise InputError(
            f"Row {row + 1} of the log evidences is {table[row].tolist()}: none may be missing "
            "or +inf, and at least one must be finite."
        )
    relative: Floats = table - best
    return relative


def _fit_counts(log_evidence: Floats) -> tuple[Floats, Floats]:
    """Coordinate ascent on the free energy, which is bounded, so the steps die out."""
    counts = np.full(log_evidence.shape[1], _PRIOR_COUNT)
    while True:
        assignments = special.softmax(log_evidence + special.digamma(counts), axis=1)
        previous, counts = counts, _PRIOR_COUNT + assignments.sum(axis=0)
        if np.abs(counts - previous).max() < _TOLERANCE * counts.sum():
            return counts, assignments


def _free_energy(log_evidence: Floats, counts: Floats, assignments: Floats) -> float:
    """At the optimal counts, the terms in the expected log frequencies cancel."""
    fit = np.sum(assignments * np.where(assignments > 0, log_evidence, 0))
    entropy = special.entr(assignments).sum()
    prior = np.full_like(counts, _PRIOR_COUNT)
    return float(fit + entropy + log_beta(counts) - log_beta(prior))


def log_beta(counts: Floats) -> Floats:
    return np.asarray(special.gammaln(counts).sum(axis=-1) - special.gammaln(counts.sum(axis=-1)))


def _exceedance(counts: Floats) -> Floats:
    """P(gamma variable k is the largest), since Dirichlet frequencies are normalised gammas.

    In log x the integrand is smooth and dies at both ends, so an even grid is exact to rounding.
    """
    lowest = special.gammaincinv(counts.max(), _NEGLECTED_TAIL)
    highest = special.gammainccinv(counts.max(), _NEGLECTED_TAIL)
    x = np.geomspace(lowest, highest, _QUADRATURE_POINTS)[:, None]
    log_density = counts * np.log(x) - x - special.gammaln(counts)
    log_below = np.log(special.gammainc(counts, x))
    log_others_below = log_below.sum(axis=1, keepdims=True) - log_below
    masses: Floats = np.exp(log_density + log_others_below).sum(axis=0)
    return masses / float(masses.sum())
