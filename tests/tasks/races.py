"""Races run with random numbers, and a way to ask the package for the same probabilities."""

import numpy as np

import tva_bayes as tva
from tva_bayes.analysis.prediction.observers import observers
from tva_bayes.model.bound import bind
from tva_bayes.model.results import trial_log_likelihoods

RUNS = 200_000


def stored(rng, rates, duration, capacities):
    """(run, item), from rates in Hz as (run, item), and each run's ms and K."""
    finish = 1000 * rng.exponential(size=rates.shape) / rates
    place = finish.argsort(axis=1).argsort(axis=1)
    return (finish < duration[:, None]) & (place < capacities[:, None])


def chances(trials, parameters, model=None):
    """The likelihood of each trial's response."""
    (observer,) = observers(parameters, trials, model or tva.Model(), draws=1)
    return np.exp(trial_log_likelihoods(bind(observer.structure, trials), observer.drawn))[0]


def assert_like_shares(found, shares):
    error = np.sqrt(np.multiply(found, np.subtract(1, found)) / RUNS)
    np.testing.assert_array_less(abs(np.subtract(found, shares)), 4.5 * error + 1e-9)


def assert_recovered(estimates, people, names):
    """95% intervals hold the truth within three errors of that often, and estimates follow it."""
    both = estimates.merge(people, on="subject", suffixes=("", "_true"))
    assert both["converged"].all()
    for name in names:
        truth = both[f"{name}_true"]
        held = truth.between(both[f"{name}_lower"], both[f"{name}_upper"]).mean()
        assert held >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(both)), name
        assert both[name].corr(truth) > 0.6, name


def assert_gradient_is_exact(fit):
    from tva_bayes.inference.view import FitView

    density = FitView(fit).densities.posterior()
    x = fit["sample_stats"]["unconstrained_draw"].values[0, 0].astype(float)
    steps = 1e-5 * np.eye(len(x))
    slopes = (density.values(x + steps) - density.values(x - steps)) / 2e-5
    np.testing.assert_allclose(density(x)[1], slopes, rtol=1e-4, atol=1e-4)
