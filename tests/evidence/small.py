"""A small subject, and integrals over the prior that share no code with the estimators."""

import functools

import numpy as np
from scipy import special, stats

import tva_bayes as tva
from tva_bayes.families.priors import Prior, matching_capacity_prior

PRIORS = {"C": "lognormal(40, 0.6)", "t0": "normal(20, 20)", "sigma0": "lognormal(8, 0.5)"}
BASE = tva.Model(
    weights="equal", lapses=False, guessing=False, priors=PRIORS | {"m": "dirichlet(2.4)"}
)
KINDS = {f"{model.capacity}-{model.threshold}": model for model in BASE.rivals()}
# (exposure, score): trials. One hit at 20 ms and one score of 3 each set an edge alone.
COUNTS = {(10, 0): 6, (20, 0): 9, (20, 1): 1, (50, 0): 6, (50, 1): 3, (50, 2): 1}
COUNTS |= {(100, 0): 1, (100, 1): 4, (100, 2): 5, (200, 1): 4, (200, 2): 7, (200, 3): 1}
REPEATS = np.array(list(COUNTS.values()))
EXPOSURE, SCORE = np.array(list(COUNTS)).T
REPORTED = np.arange(3) < SCORE[:, None]
KIND_OF_TRIAL = np.repeat(np.arange(len(COUNTS)), REPEATS)


def small_trials(subject="1"):
    return tva.make_trials(
        exposure=EXPOSURE[KIND_OF_TRIAL],
        target=True,
        distractor=False,
        reported=REPORTED[KIND_OF_TRIAL],
        subject=subject,
    )


def cut_normal(mean, sd, lower, upper):
    return stats.truncnorm((lower - mean) / sd, (upper - mean) / sd, mean, sd)


def capacity_prior(total=2.4):
    return cut_normal(*matching_capacity_prior(Prior("dirichlet", (total,)), 3).arguments, 1, 3)


def two_point(k):
    return np.maximum(0, 1 - abs(k[..., None] - np.arange(4)))


def logp(speed, t0, sigma0, m):
    """(point, kind of trial)."""
    return tva.report_logp(
        rates=speed[:, None, None] / 3 * np.ones(3),
        distractor=False,
        reported=REPORTED,
        exposure=EXPOSURE,
        m=m[:, None],
        mu0=t0[:, None],
        sigma0=sigma0[:, None],
    )


@functools.cache
def logp_over_prior(kind, total=2.4, sigma0_median=8, power=17):
    """At the points of a Sobol quadrature rule over the whole prior, edges or not."""
    u = stats.qmc.Sobol(6, rng=0).random_base2(power).T
    speed, t0 = stats.lognorm(0.6, scale=40).ppf(u[0]), stats.norm(20, 20).ppf(u[1])
    sigma0 = stats.lognorm(0.5, scale=sigma0_median).ppf(u[2]) * kind.endswith("gaussian")
    if kind.startswith("traditional"):
        return logp(speed, t0, sigma0, two_point(capacity_prior(total).ppf(u[3])))
    gammas = np.vstack([0 * speed, special.gammaincinv(total / 3, u[3:])]).T
    return logp(speed, t0, sigma0, gammas / gammas.sum(axis=1, keepdims=True))


def log_integral(values, repeats=REPEATS):
    used = repeats > 0
    return special.logsumexp(values[:, used] @ repeats[used]) - np.log(len(values))


QUADRATURE_ERROR = 0.02
