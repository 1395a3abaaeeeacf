import itertools

import numpy as np
import pytest
from scipy import special, stats

from tva_bayes.analysis.comparison.selection import select_models
from tva_bayes.common.errors import InputError


def decisive(wins):
    """Evidence that leaves no doubt about any subject's model."""
    return np.where(np.repeat(np.eye(len(wins)), wins, axis=0), 0.0, -np.inf)


def enumerate_assignments(log_evidence):
    """The exact omnibus risk and expected frequencies, by summing over every assignment."""
    n_subjects, n_models = log_evidence.shape
    choices = np.array(list(itertools.product(range(n_models), repeat=n_subjects)))
    likelihood = np.exp(log_evidence[np.arange(n_subjects), choices].sum(axis=1))
    wins = np.eye(n_models)[choices].sum(axis=1)
    prior = special.factorial(wins).prod(axis=1)
    joint = likelihood * prior / prior.sum()
    risk = likelihood.mean() / (likelihood.mean() + joint.sum())
    return risk, joint @ (wins + 1) / joint.sum() / (n_subjects + n_models)


@pytest.mark.parametrize("wins", [(1, 0), (7, 3), (20, 20), (0, 60), (5100, 4900)])
def test_two_decisive_models_are_a_beta_binomial(wins):
    result = select_models(decisive(wins))
    n = sum(wins)
    posterior = stats.beta(wins[0] + 1, wins[1] + 1)
    null = stats.binom.pmf(wins[0], n, 0.5)
    risk = null / (null + 1 / (n + 1))
    assert result.counts == pytest.approx(np.add(wins, 1))
    assert result.expected_frequencies[0] == pytest.approx(posterior.mean())
    assert result.exceedance == pytest.approx([posterior.sf(0.5), posterior.cdf(0.5)], abs=1e-10)
    assert result.omnibus_risk == pytest.approx(risk, rel=1e-8)
    assert result.protected_exceedance[0] == pytest.approx(
        (1 - risk) * posterior.sf(0.5) + risk / 2, abs=1e-9
    )


def test_exceedance_matches_dirichlet_draws():
    wins, n = (9, 7, 3, 0), 400_000
    winners = np.random.default_rng(0).dirichlet(np.add(wins, 1), n).argmax(axis=1)
    shares = np.bincount(winners, minlength=4) / n
    assert select_models(decisive(wins)).exceedance == pytest.approx(shares, abs=2 / np.sqrt(n))


def test_risk_is_exact_for_decisive_evidence():
    log_evidence = decisive((4, 2, 0))
    risk, _ = enumerate_assignments(log_evidence)
    assert select_models(log_evidence).omnibus_risk == pytest.approx(risk)


@pytest.mark.parametrize("seed", range(5))
def test_uncertain_evidence_against_enumeration(seed):
    log_evidence = np.random.default_rng(seed).normal([2, 0, 0], 4, size=(8, 3))
    risk, frequencies = enumerate_assignments(log_evidence)
    result = select_models(log_evidence)
    assert risk <= result.omnibus_risk < risk + 0.2
    assert result.expected_frequencies == pytest.approx(frequencies, abs=0.05)


def test_risk_uses_the_free_energy_by_its_definition():
    log_evidence = np.random.default_rng(0).normal([1, 0], 2, size=(10, 2))
    result = select_models(log_evidence)
    frequency, assigned = stats.beta(*result.counts), result.subject_probabilities
    log_frequencies = np.array([frequency.expect(np.log), frequency.expect(lambda r: np.log1p(-r))])
    energy = frequency.entropy() + np.sum(
        assigned * (log_evidence + log_frequencies - np.log(assigned))
    )
    null = np.log(np.exp(log_evidence).mean(axis=1)).sum()
    assert result.omnibus_risk == pytest.approx(1 / (1 + np.exp(energy - null)))
    assert assigned == pytest.approx(special.softmax(log_evidence + log_frequencies, axis=1))


def test_only_differences_within_a_subject_matter():
    rng = np.random.default_rng(0)
    log_evidence, order = rng.normal(0, 3, size=(30, 4)), [2, 0, 3, 1]
    plain = select_models(log_evidence)
    moved = select_models(log_evidence[::-1, order] + rng.normal(0, 1e5, size=(30, 1)))
    assert moved.protected_exceedance == pytest.approx(plain.protected_exceedance[order])
    assert moved.subject_probabilities == pytest.approx(plain.subject_probabilities[::-1, order])


def test_one_extreme_subject_does_not_outvote_the_rest():
    result = select_models([[10, 0]] * 15 + [[0, 10_000]])
    assert result.protected_exceedance[0] > 0.99
    assert result.subject_probabilities[-1] == pytest.approx([0, 1])


def test_results_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        select_models([[0, 1]]).counts[0] = 3


@pytest.mark.parametrize("row", [[0, np.nan], [0, np.inf], [-np.inf, -np.inf]])
def test_unusable_rows_are_named(row):
    with pytest.raises(InputError, match="Row 2"):
        select_models([[0, 1], row])


@pytest.mark.parametrize("shape", [(3,), (3, 1), (0, 2)])
def test_bad_shapes(shape):
    with pytest.raises(InputError, match="two models"):
        select_models(np.zeros(shape))
