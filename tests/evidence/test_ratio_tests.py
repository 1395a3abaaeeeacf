import numpy as np
import pytest
from evidence.small import KINDS
from scipy import stats

import tva_bayes as tva
from tva_bayes.analysis.comparison.nesting import is_nested, nested_pairs
from tva_bayes.analysis.comparison.ratio_tests import calibrated_sum_p, chi_square_test, ratio_tests
from tva_bayes.inference.maximum.capacity_summary import shifted_binomial
from tva_bayes.inference.view import FitView
from tva_bayes.model import results
from tva_bayes.model.bound import bound_model


@pytest.mark.parametrize(("chi2", "df", "z"), [(4380.85, 1388, 56.80), (463.59, 347, 4.43)])
def test_z_is_the_papers(chi2, df, z):
    found = chi_square_test(chi2, df)
    assert found["z"] == pytest.approx(z, abs=0.005)
    assert found["p_chi2"] == pytest.approx(stats.chi2(df).sf(chi2))


def sigma0_test(seed, sigma0, replicates):
    exposure = np.resize([10, 20, 30, 50, 100, 200], 240)
    rates = np.full((len(exposure), 3), 20.0)
    reported = tva.simulate_reports(
        rates=rates, exposure=exposure, m=[0, 0, 0.5, 0.5], mu0=15, sigma0=sigma0, seed=seed
    )
    trials = tva.make_trials(exposure=exposure, target=True, distractor=False, reported=reported)
    kinds = "traditional-constant", "traditional-gaussian"
    fits = [FitView(tva.fit(trials, KINDS[kind], method="ml")) for kind in kinds]
    (row,) = ratio_tests(fits, replicates, 0)
    return row


@pytest.mark.slow
def test_under_the_null_the_bootstrap_is_calibrated_and_chi_square_is_not():
    rows = [sigma0_test(seed, 0, 9) for seed in range(100)]
    observed, simulated, p = (
        np.array([row[name] for row in rows]) for name in ("chi2", "simulated", "p_calibrated")
    )
    assert all(row["df"] == 1 for row in rows)
    assert stats.binomtest(int((p <= 0.2).sum()), len(p), 0.2).pvalue > 0.01
    assert chi_square_test(observed.sum(), len(rows))["p_chi2"] > 0.99
    assert 0.01 < calibrated_sum_p(observed, simulated, np.random.default_rng(0)) < 0.99


def test_a_real_spread_is_found():
    row = sigma0_test(0, 25, 19)
    assert (row["p_calibrated"], row["reliable"]) == (0.05, True)


def test_the_summed_p_is_uniform_with_few_replicates():
    rng = np.random.default_rng(0)
    draws = rng.chisquare(1, (200, 12, 4)) * rng.uniform(0.2, 2, (200, 12, 1))
    p = [calibrated_sum_p(study[:, 0], study[:, 1:], rng) for study in draws]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_simulated_guesses_are_as_many_as_the_real_ones(ornate_fit):
    view, rng = FitView(ornate_fit), np.random.default_rng(0)
    simulated = results.simulated(view.bound, view.draws(30), view.bound.arranged, rng)
    for name in "errors", "reported":
        total = simulated[name].sum() / 30
        assert total == pytest.approx(view.trials[name].values.sum(), rel=0.15)


@pytest.fixture(scope="module")
def design_of():
    trials = tva.simulate("combitva", {"K": 3.2, "C": 50, "t0": 15, "alpha": 0.5}, seed=0)
    trials["dose"] = "trial", np.arange(trials.sizes["trial"]) % 2.0
    return lambda model: bound_model(model, trials)


def test_the_papers_models_make_four_tests(design_of):
    assert nested_pairs([design_of(m) for m in tva.Model().rivals()]) == [
        (0, 1),
        (0, 2),
        (1, 3),
        (2, 3),
    ]


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ({"lapses": False}, {}, True),
        ({"guessing": False}, {}, False),
        ({}, {"formulas": ["C ~ dose"]}, True),
        ({"weights": "equal"}, {}, True),
        ({"fixed": {"t0": 5}}, {"bounds": {"t0": (0, 50)}}, True),
        ({"fixed": {"t0": -5}}, {"bounds": {"t0": (0, 50)}}, False),
        ({"threshold": "constant"}, {"bounds": {"sigma0": (2, 20)}}, False),
        ({"threshold": "constant"}, {"fixed": {"sigma0": 5}}, False),
        ({"capacity": "binomial"}, {}, False),
        ({"capacity": "binomial", "max_k": 5}, {"capacity": "binomial", "lapses": True}, False),
        ({"formulas": ["C ~ dose"]}, {"formulas": ["t0 + alpha ~ dose"]}, False),
        ({"capacity": "traditional", "formulas": ["K ~ dose"]}, {"formulas": ["K ~ dose"]}, False),
    ],
)
def test_nesting(design_of, small, large, nested):
    small, large = design_of(tva.Model(**small)), design_of(tva.Model(**large))
    assert is_nested(small, large) == nested
    assert not is_nested(large, small)


def test_the_shifted_binomial_is_recovered():
    m = [[0, 0, *stats.binom(3, 0.6).pmf(range(4))], [0, 0.01, 0, 0.99, 0, 0], [np.nan] * 6]
    found = shifted_binomial(m)
    np.testing.assert_allclose(found["K_min"], [2, 3, np.nan])
    np.testing.assert_allclose(found["K_max"], [5, 3, np.nan])
    np.testing.assert_allclose(found["p_inc"], [0.6, np.nan, np.nan])
