"""The wrong letters under a model without guessing, so that it compares with one that has it.

A model with guessing explains the hits and the wrong letters, and one without only the hits. So
the second is given extras that never hit: each letter that is no target may be added to a report,
with a chance that depends on its length. Those chances have the priors of `guess`, and share
nothing with the rest of the model. Their evidence and predictions simply add to its own.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import logsumexp, softmax, xlogy

from tva_bayes.analysis.evidence.conditional import student_draws
from tva_bayes.analysis.evidence.importance import importance_estimate
from tva_bayes.common.arrays import Floats
from tva_bayes.common.evidence import Evidence
from tva_bayes.families.maths import NUMPY
from tva_bayes.families.parameter import Parameter
from tva_bayes.model.bound import BoundModel, bound_model
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.report import as_report
from tva_bayes.tasks.report.guessing import (
    guess_label,
    log_ways,
    other_letters,
    possible_guesses,
    wrong_letters,
)

MIXED_GUESSING = (
    "Models with guessing explain the wrong letters too. To make the others comparable, their "
    "numbers include those letters as extras that never hit."
)
_DRAWS_ALONE = 20_000
# In a small group one trial can move the population, so leaving it out takes more draws.
_DRAWS_TIMES_SUBJECTS, _FEWEST_DRAWS = 200_000, 4000
_NUMBERS_AT_ONCE = 4_000_000
_SCORES = np.linspace(-5, 5, 161)  # Fine enough for a subject with hundreds of wrong letters.
_STEP = 1e-3


class Extras(NamedTuple):
    evidence: Evidence
    by_trial: Floats
    """The log probability of each trial's wrong letters, given all the other trials'."""
    by_subject: Floats
    """Likewise for all of a subject's, in a group."""
    loglik: float
    """At its maximum, for one subject."""
    parameters: int


class _Counts:
    """Points are the link of each `guess`, and in a group that of their spread between people."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound, self.guess = bound, bound.parameters["guess"]
        self.parameters, task = [self.guess], as_report(bound.task)
        self.scores, self.log_weights = np.zeros(1), np.zeros(1)
        if bound.is_group:
            self.parameters.append(bound.spread_of("guess"))
            self.scores = _SCORES
            self.log_weights = -(_SCORES**2) / 2 - logsumexp(-(_SCORES**2) / 2)
        targets, hits = (bound.trials[name].values.sum(axis=1) for name in ("target", "reported"))
        self.subject, self.label = (
            bound.subject_index(bound.frame),
            guess_label(task, hits, targets),
        )
        self.wrong, self.others = (
            wrong_letters(task, bound.trials),
            other_letters(task, bound.trials["target"].values),
        )
        self.ways = log_ways(self.others, self.wrong)
        self.said, self.unsaid = np.zeros((2, self.guess.size, self.subject.max() + 1))
        np.add.at(self.said, (self.label, self.subject), self.wrong)
        np.add.at(self.unsaid, (self.label, self.subject), self.others - self.wrong)
        self.deviation = np.array(self.guess.deviation_of)

    def log_chances(self, points: Floats) -> tuple[Floats, Floats]:
        """(point, subject's score, label): of adding any one letter, and of not adding it."""
        link = points[:, None, : self.guess.size]
        if self.bound.is_group:
            spread = self.parameters[1].unlink(points[:, -1], NUMPY)
            link = link + np.multiply.outer(spread, self.scores)[..., None]
        odds = self.guess.unlink(link.clip(-300, 300), NUMPY) / self.bound.model.alphabet
        return np.log(odds) - np.log1p(odds), -np.log1p(odds)

    def by_score(self, points: Floats) -> Floats:
        """(deviation, point, score, subject): the log of likelihood times the score's weight."""
        said, unsaid = self.log_chances(points)
        shared = (self.deviation == each for each in range(self.guess.deviations))
        parts = [
            said[..., own] @ self.said[own] + unsaid[..., own] @ self.unsaid[own] for own in shared
        ]
        return np.asarray(np.stack(parts) + self.log_weights[:, None])

    def log_prior(self, points: Floats) -> Floats:
        total = _log_prior(self.guess, points[:, : self.guess.size])
        return (
            total + _log_prior(self.parameters[1], points[:, -1:]) if self.bound.is_group else total
        )

    def log_density(self, points: Floats) -> Floats:
        likelihood = logsumexp(self.by_score(points), axis=2).sum(axis=(0, 2))
        return np.asarray(likelihood + self.log_prior(points))


def _log_prior(parameter: Parameter, link: Floats) -> Floats:
    ahead, behind = (parameter.unlink(link + step, NUMPY) for step in (1e-5, -1e-5))
    with np.errstate(divide="ignore"):
        jacobian = np.log((ahead - behind) / 2e-5).sum(axis=1)
    return np.asarray(parameter.log_prior(parameter.unlink(link, NUMPY)) + jacobian)


def _proposals(counts: _Counts, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Draws around the posterior's peak, and their log density."""
    size = counts.guess.size + (1 if counts.bound.is_group else 0)

    def loss(x: Floats) -> float:
        return -float(counts.log_density(x[None])[0])

    peak = scipy.optimize.minimize(
        loss, np.full(size, -1.0), method="L-BFGS-B", bounds=[(-20, 5)] * size
    ).x
    steps = _STEP * np.eye(size)
    corners = [
        a * b * counts.log_density((peak + a * steps[:, None] + b * steps).reshape(-1, size))
        for a in (1, -1)
        for b in (1, -1)
    ]
    strength, axes = np.linalg.eigh(-np.sum(corners, axis=0).reshape(size, size) / (2 * _STEP) ** 2)
    spreads = np.maximum(strength, 0.1) ** -0.5
    count = _DRAWS_ALONE
    if counts.bound.is_group:
        count = max(_FEWEST_DRAWS, _DRAWS_TIMES_SUBJECTS // len(counts.bound.subjects))
    draws, log_density = student_draws(rng, (count, size))
    return peak + draws * spreads @ axes.T, log_density - np.log(spreads).sum()


def extras(guessing: BoundModel, rng: np.random.Generator) -> Extras:
    """For the trials, alphabet and priors of a model that has guessing."""
    model = guessing.model
    if "guess" in model.fixed or "guess" in guessing.with_effects:
        fixed = {name: value for name, value in model.fixed.items() if name != "guess"}
        plain = model.replace(fixed=fixed, formulas=(), reference={})
        guessing = bound_model(plain, guessing.trials, group=guessing.is_group)
    counts = _Counts(guessing)
    points, log_proposal = _proposals(counts, rng)
    size = len(points) * len(counts.scores) * counts.said.shape[1]
    batches = np.array_split(np.arange(len(points)), math.ceil(size / _NUMBERS_AT_ONCE))
    by_subject = np.concatenate(
        [logsumexp(counts.by_score(points[rows]), axis=2).sum(axis=0) for rows in batches]
    )
    log_weights = by_subject.sum(axis=1) + counts.log_prior(points) - log_proposal
    weights = softmax(log_weights)

    # Leaving a trial out divides the posterior by its likelihood.
    first, kind = distinct_rows(np.column_stack([counts.label, counts.wrong, counts.others]))
    label, wrong, others = counts.label[first], counts.wrong[first], counts.others[first]
    reciprocal = np.zeros((len(first), by_subject.shape[1]))
    for rows in batches:
        said, unsaid = counts.log_chances(points[rows])
        inverse = np.exp(
            np.minimum(-wrong * said[..., label] - (others - wrong) * unsaid[..., label], 600)
        )
        posterior = softmax(counts.by_score(points[rows]), axis=2) * weights[rows, None, None]
        for deviation, own in enumerate(posterior):
            kinds = counts.deviation[label] == deviation
            reciprocal[kinds] += np.tensordot(inverse[..., kinds], own, ((0, 1), (0, 1)))

    chance = counts.said / np.maximum(counts.said + counts.unsaid, 1)
    loglik = (xlogy(counts.said, chance) + xlogy(counts.unsaid, 1 - chance)).sum()
    return Extras(
        importance_estimate((log_weights + counts.ways.sum())[None], bounded=True),
        counts.ways - np.log(reciprocal[kind, counts.subject]),
        np.bincount(counts.subject, counts.ways)
        + logsumexp(log_weights)
        - logsumexp(log_weights[:, None] - by_subject, axis=0),
        float(loglik + counts.ways.sum()),
        int(possible_guesses(as_report(guessing.task), guessing.trials["target"].values).sum()),
    )


def joined(own: Evidence, extra: Evidence) -> Evidence:
    both = Evidence(
        own.log_evidence + extra.log_evidence,
        math.hypot(own.se, extra.se),
        own.reliable,
        own.reason,
    )
    return both if extra.reliable else both.flagged(f"for the wrong letters, {extra.reason}")
