"""Models with and without guessing, compared on the same hits and wrong letters."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import tva_bayes as tva
from tva_bayes.analysis.evidence.wrong_letters import extras
from tva_bayes.model.bound import bound_model

PERSON = {"K": 1.6, "C": 45, "t0": 15, "guess": [0.5, 0.1, 0.0]}
DESIGN = pd.DataFrame({"exposure": [20, 60, 200], "targets": "TT", "trials": 20})
GRID = np.linspace(-12, 4, 801)
LOG_PRIOR = stats.norm(np.log(0.2), 1.5).logpdf(GRID) + np.log(GRID[1] - GRID[0])


def log_binomial(wrong, log_guess):
    """(…, trial), for two targets and twenty letters."""
    return stats.binom.logpmf(wrong, 18, special.expit(log_guess - np.log(20))[..., None])


def test_one_subjects_extras_match_quadrature():
    trials = tva.simulate(DESIGN, PERSON, seed=1)
    wrong, hits = trials["errors"].values, trials["reported"].values.sum(axis=1)
    evidence, loglik, by_trial = 0, 0, np.empty(len(wrong))
    for own in (hits == score for score in range(3)):
        each = log_binomial(wrong[own], GRID)
        joint = each.sum(axis=1) + LOG_PRIOR
        evidence += special.logsumexp(joint)
        by_trial[own] = special.logsumexp(joint) - special.logsumexp(joint[:, None] - each, axis=0)
        loglik += stats.binom.logpmf(wrong[own], 18, wrong[own].mean() / 18).sum()

    found = extras(bound_model(tva.Model(), trials), np.random.default_rng(0))
    assert found.evidence.reliable
    assert found.evidence.se < 0.01
    assert found.evidence.log_evidence == pytest.approx(evidence, abs=4 * found.evidence.se)
    np.testing.assert_allclose(found.by_trial, by_trial, atol=0.03)
    assert (found.loglik, found.parameters) == (pytest.approx(loglik), 3)


@pytest.mark.slow
def test_a_groups_extras_match_an_average_over_the_prior():
    people = pd.DataFrame({"subject": list("abc"), "guess": [0.05, 0.3, 1.0]}).assign(
        K=1.6, C=45, t0=15
    )
    trials = tva.simulate(DESIGN.assign(trials=3), people, seed=1)
    wrong, hits = trials["errors"].values, trials["reported"].values.sum(axis=1)
    subject, rng = pd.factorize(trials["subject"].values)[0], np.random.default_rng(1)
    count, batches = 400_000, 10
    # Rows of the trials that are kept: all, all but each subject's, and all but each trial.
    kept = np.vstack(
        [subject >= 0, subject != np.arange(3)[:, None], ~np.eye(len(wrong), dtype=bool)]
    )
    total = np.zeros(len(kept))
    for _ in range(batches):
        typical = rng.normal(np.log(0.2), 1.5, (count, 3))
        deviation = rng.normal(size=(count, 3, 2)) * abs(rng.normal(size=(count, 1, 1)))
        odds = typical[:, hits] + deviation[:, subject, np.sign(hits)] - np.log(20)
        each = np.log(special.comb(18, wrong)) + wrong * odds - 18 * np.log1p(np.exp(odds))
        total += np.exp(each @ kept.T).mean(axis=0)
    whole, *without = np.log(total / batches)

    found = extras(
        bound_model(tva.Model(alphabet=20), trials, group=True), np.random.default_rng(0)
    )
    assert found.evidence.log_evidence == pytest.approx(whole, abs=0.1)
    assert found.by_subject == pytest.approx(whole - np.array(without[:3]), abs=0.15)
    assert found.by_trial == pytest.approx(whole - np.array(without[3:]), abs=0.1)


@pytest.mark.slow
def test_a_saved_default_fit_compares_with_a_traditional_one(tmp_path):
    """This person's lucky hits at 10 ms are what a traditional model explains worst."""
    person = {"K": 3.4, "C": 60, "t0": 25, "alpha": 0.5, "guess": 1.0}
    trials = tva.simulate("combitva", person, seed=1)
    traditional = tva.fit(trials, tva.Model(capacity="traditional", threshold="constant"), cores=1)
    tva.save_fit(tva.fit(trials, cores=1), tmp_path / "default.nc")
    found = tva.compare([tmp_path / "default.nc", traditional], replicates=0, cores=1)
    default, plain = found.evidence.to_dict("records")
    assert plain["log_bf"] < -5
    for measure in "elpd_loo", "loglik":
        assert 5 < default[measure] - plain[measure] < 100

    extra = extras(bound_model(tva.Model(), trials), np.random.default_rng(0)).evidence.log_evidence
    assert extra < -300
    assert plain["bridge"] == pytest.approx(
        tva.log_evidence(traditional).log_evidence + extra, abs=0.1
    )
    assert "extras that never hit" in plain["notes"]
