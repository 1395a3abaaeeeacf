"""Variation in C and in the weights, against exact values, fine integrals and races."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import tva_bayes as tva
from tests.tasks.races import (
    RUNS,
    assert_gradient_is_exact,
    assert_like_shares,
    assert_recovered,
    chances,
    stored,
)

SIDES = {"left": [1, 2, 3], "right": [4, 5, 6]}
SIDE = np.array([1, 1, 1, -1, -1, -1])
WEIGHTS = np.array([1.3, 1.0, 1.5, 0.8, 1.0, 0.7])
M = [0.05, 0.15, 0.35, 0.3, 0.1, 0.05]
DRIFTING = tva.Model(regions=SIDES)


def every_report(target, exposure):
    """Of six items, of which those that are no targets are distractors."""
    reports = [r for r in itertools.product([0, 1], repeat=6) if not any(np.greater(r, target))]
    others = np.logical_not(target)
    return tva.make_trials(exposure=exposure, target=target, distractor=others, reported=reports)


def rates_at(name, amounts, speed, weights):
    if name == "sigmaC":
        return speed * amounts[:, None] * weights / weights.sum()
    return speed * special.softmax(np.log(weights) + amounts[:, None] * SIDE, axis=1)


@pytest.mark.parametrize("spread", [0.01, 0.2, 0.5, 0.8])
def test_a_gamma_gain_gives_the_closed_form(spread):
    """With room for everything, P(R) is the alternating sum of (1 + Vτ/a)^−a."""
    trials = tva.make_trials(exposure=120, target=True, distractor=False, reported=np.tri(4, 3, -1))
    found = chances(trials, {"K": 3, "C": 90, "t0": 20, "sigmaC": spread})
    for hits, own in enumerate(found):
        lucky, shape = np.arange(hits + 1), spread**-2
        terms = (1 + 30 * (3 - hits + lucky) * 0.1 / shape) ** -shape
        exact = (special.comb(hits, lucky) * (-1.0) ** lucky * terms).sum()
        assert abs(np.log(own / exact)) < 1e-6


@pytest.mark.parametrize("name", ["sigmaC", "sigmaw"])
@pytest.mark.parametrize(
    ("spread", "speed", "tolerance"),
    [
        *itertools.product([0.1, 0.3, 0.5], [10, 50, 100], [1e-6]),
        *itertools.product([0.8], [10, 150], [1e-4]),
    ],
)
def test_reports_are_as_accurate_as_the_manual_says(name, spread, speed, tolerance):
    z = np.linspace(-9, 9, 121)
    amounts, mass = spread * z, stats.norm.pdf(z)
    if name == "sigmaC":
        amounts = np.exp(np.linspace(-9 * spread - 30 * spread**2, 7 * spread, 161))
        mass = stats.gamma(spread**-2, scale=spread**2).pdf(amounts) * amounts
    person = {"m": M, "C": speed, "t0": 10, "sigma0": 8, "alpha": 0.6, "w": WEIGHTS, name: spread}
    for target, exposure in itertools.product([[1] * 6, [1, 0, 0, 0, 1, 0]], [10, 60, 210]):
        trials = every_report(target, exposure)
        rates = rates_at(name, amounts, speed, WEIGHTS * np.where(target, 1, 0.6))
        race = {"exposure": exposure, "m": [0, *M], "mu0": 10, "sigma0": 8}
        reports = {key: trials[key].values for key in ("reported", "distractor")}
        exact = mass @ np.exp(tva.report_logp(rates=rates[:, None], **reports, **race)) / mass.sum()
        errors = abs(np.log(chances(trials, person, DRIFTING) / exact))
        assert errors[exact > 1e-6].max() < tolerance


@pytest.mark.parametrize("name", ["sigmaC", "sigmaw"])
def test_the_likelihood_the_predictions_and_the_simulation_are_those_of_a_race(name):
    rng, target = np.random.default_rng(1), np.array([1, 1, 0, 1, 1, 0])
    amounts = rng.gamma(1 / 0.36, 0.36, RUNS) if name == "sigmaC" else rng.normal(0, 0.6, RUNS)
    rates = rates_at(name, amounts, 60, WEIGHTS * np.where(target, 1, 0.5))
    seen = stored(rng, rates, rng.normal(55, 8, RUNS), rng.choice(6, RUNS, p=M) + 1) & (target > 0)
    trials = every_report(target, 70)

    def shares(reports):
        return [(reports == report).all(axis=1).mean() for report in trials["reported"].values]

    person = {"m": M, "C": 60, "t0": 15, "sigma0": 8, "alpha": 0.5, "w": WEIGHTS, name: 0.6}
    found = chances(trials, person, DRIFTING)
    assert_like_shares(found, shares(seen))
    again = tva.simulate(trials.isel(trial=np.zeros(RUNS, int)), person, DRIFTING, seed=1)
    assert_like_shares(found, shares(again["reported"].values))
    predicted = tva.predict(person, trials, DRIFTING)
    by_score = np.bincount(trials["reported"].values.sum(axis=1), found)
    assert list(predicted.distribution["probability"]) == pytest.approx(by_score, abs=1e-6)
    targets = predicted.items.query("role == 'target'")["p_encoded"]
    assert_like_shares(targets.to_numpy(), seen.mean(axis=0)[target > 0])


@pytest.mark.parametrize("name", ["sigmaC", "sigmaw"])
def test_no_variation_is_the_usual_model(name):
    person = {"K": 3.3, "C": 60, "t0": 15, "sigma0": 8, "alpha": 0.5, "guess": 0.3, "lapse": 0.05}
    trials = tva.simulate("combitva", person, seed=1)
    found = chances(trials, person | {name: 0}, DRIFTING)
    assert found == pytest.approx(chances(trials, person), rel=1e-6)


def test_drift_needs_two_regions_that_compete():
    with pytest.raises(tva.InputError, match="two regions"):
        tva.Model(variation="w")
    one_side = tva.make_trials(exposure=50, target=SIDE > 0, distractor=False, reported=[SIDE > 0])
    with pytest.raises(tva.InputError, match="must compete"):
        tva.fit(one_side, DRIFTING.replace(variation="w"))


@pytest.mark.slow
@pytest.mark.parametrize("variation", ["C", "w"])
def test_posteriors_recover_the_spread(variation):
    name, simple = f"sigma{variation}", {"threshold": "constant", "weights": "equal"}
    model = DRIFTING.replace(variation=variation, lapses=False, guessing=False, **simple)
    people = tva.draw_population(16, model, seed=1).assign(**{name: np.linspace(0.15, 0.7, 16)})
    trials = tva.simulate(tva.paradigm("combitva", 2000), people, model, seed=1)
    fits = tva.fit_subjects(trials, model, cores=1, sampler=tva.Sampler(chains=2, draws=600))
    assert_recovered(fits.estimates, people, [name, "K", "C", "t0"])
    assert_gradient_is_exact(fits[0])
    maxima = tva.fit_subjects(trials, model, method="ml", cores=1).estimates
    assert maxima[name].corr(people[name]) > 0.6
