"""The NumPy functions against each other, the simulator and libTVA."""

import itertools

import numpy as np
import pandas as pd
import pytest
from race.helpers import DISPLAY, THRESHOLDS, TRIAL, extreme_trial, without
from reference import exact
from scipy import stats

from tva_bayes.common.errors import InputError
from tva_bayes.race.displays import ROWS_AT_ONCE
from tva_bayes.race.probability import encoding_probability, report_logp, score_distribution
from tva_bayes.race.rates import rates_from_evidence
from tva_bayes.race.simulator import simulate_reports

both_thresholds = pytest.mark.parametrize("threshold", THRESHOLDS)
FUNCTIONS = {
    report_logp: TRIAL,
    encoding_probability: without(DISPLAY, "distractor"),
    score_distribution: DISPLAY,
    simulate_reports: DISPLAY,
}


def every_report(distractor):
    return np.array(list(itertools.product(*([0] if flag else [0, 1] for flag in distractor))))


def assert_frequencies(counts, probabilities):
    """Each count lies in its central binomial range, which chance leaves once in a million."""
    low, high = stats.binom.interval(1 - 1e-6, counts.sum(), np.minimum(probabilities, 1))
    assert ((low <= counts) & (counts <= high)).all()


def test_reports_sum_to_one_and_to_the_scores_and_p_e():
    rng = np.random.default_rng(1)
    for _ in range(300):
        display = without(extreme_trial(rng, most_items=9), "reported")
        reports, target = every_report(display["distractor"]), ~np.array(display["distractor"])
        p = np.exp(report_logp(**display, reported=reports))
        assert p.sum() == pytest.approx(1, abs=1e-9)
        by_score = np.bincount(reports.sum(axis=1), p, minlength=len(target) + 1)
        np.testing.assert_allclose(score_distribution(**display), by_score, rtol=0, atol=1e-9)
        stored = encoding_probability(**without(display, "distractor"))
        np.testing.assert_allclose(stored * target, p @ reports, rtol=1e-8, atol=1e-300)


@both_thresholds
@pytest.mark.parametrize("sigma0", [0.0, 18.0])
def test_scores_match_the_reference(threshold, sigma0):
    display, expected = DISPLAY | {"threshold": threshold, "sigma0": sigma0}, np.zeros(6)
    for report in every_report(display["distractor"]):
        expected[report.sum()] += float(exact.report_probability(**display, reported=report))
    np.testing.assert_allclose(score_distribution(**display), expected, rtol=1e-11)


@both_thresholds
@pytest.mark.parametrize("sigma0", [0.0, 18.0])
def test_the_simulator_agrees_on_every_report(threshold, sigma0):
    display = DISPLAY | {"threshold": threshold, "sigma0": sigma0}
    reports = every_report(display["distractor"])
    draws = simulate_reports(**display | {"exposure": np.full(200_000, 60.0)}, seed=2)
    counts = (draws[:, None] == reports).all(axis=-1).sum(axis=0)
    assert counts.sum() == len(draws)
    assert_frequencies(counts, np.exp(report_logp(**display, reported=reports)))


@both_thresholds
def test_the_simulator_agrees_on_scores_of_twenty_items_among_empty_locations(threshold):
    display = {"rates": [0, *np.geomspace(1, 30, 20), 0], "distractor": np.arange(22) % 3 == 0}
    display |= {"m": [1 / 16] * 16, "mu0": 20, "sigma0": 25, "threshold": threshold}
    draws = simulate_reports(**display, exposure=np.full(100_000, 120), seed=3)
    expected = score_distribution(**display, exposure=120)
    assert expected.sum() == pytest.approx(1, abs=1e-12)
    assert_frequencies(np.bincount(draws.sum(axis=1), minlength=23), expected)


def test_the_same_seed_gives_the_same_reports():
    display = DISPLAY | {"exposure": np.full(50, 60.0)}
    first, again, other = (simulate_reports(**display, seed=seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_p_e_reproduces_the_scores_that_libtva_predicts(shared_data):
    fits = pd.read_csv(shared_data / "libtva_fits.txt", sep="\t")
    pairs = np.repeat([[1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0], [1, 0, 0, 1, 0, 0]], 3, axis=0)
    target = np.concatenate([np.ones((6, 6)), pairs, pairs])
    distractor = np.concatenate([np.zeros((15, 6)), 1 - pairs])
    position = np.repeat(fits[["w1", "w2"]].to_numpy(), 3, axis=1)[:, None]
    weight = position * (target + fits["alpha"].to_numpy()[:, None, None] * distractor)
    stored = encoding_probability(
        rates=fits["C"].to_numpy()[:, None, None] * weight / weight.sum(axis=-1, keepdims=True),
        exposure=fits.filter(regex=r"^ExpDurC"),
        m=fits.filter(regex=r"^(Plapse|m\d)$").to_numpy()[:, None],
        mu0=fits[["t0"]],
    )
    error = abs((stored * target).sum(axis=-1) - fits.filter(regex="^PredMeanScoreC").to_numpy())
    assert error.shape == (246, 24)
    assert np.median(error) < 1e-5
    assert error.max() < 0.006  # libTVA exports only each condition's mean exposure.


@pytest.mark.parametrize("function", [report_logp, encoding_probability, score_distribution])
def test_leading_axes_broadcast(function):
    rng = np.random.default_rng(4)
    rates, m = rng.uniform(1, 30, (5, 3)).T[:, None, None], rng.dirichlet(np.ones(5), (2, 1))
    exposure, sigma0 = rng.uniform(0, 200, ROWS_AT_ONCE // 5), np.array([[0], [9]])
    arguments = {"rates": rates, "m": m, "exposure": exposure, "sigma0": sigma0}
    together = function(**FUNCTIONS[function] | arguments)
    assert together.shape[:3] == (3, 2, len(exposure))
    for i, j, k in itertools.product(range(3), range(2), [0, 7, -1]):
        one = {"rates": rates[i, 0, 0], "m": m[j, 0], "exposure": exposure[k]}
        alone = function(**FUNCTIONS[function] | one | {"sigma0": sigma0[j, 0]})
        np.testing.assert_allclose(together[i, j, k], alone, rtol=1e-10)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_trials_give_an_empty_result(function):
    arguments = FUNCTIONS[function]
    assert function(**arguments | {"exposure": []}).shape == (0, *function(**arguments).shape)


@pytest.mark.parametrize("rates", [[], [0.0, 0.0]])
def test_an_empty_display_yields_nothing(rates):
    display = without(DISPLAY, "distractor") | {"rates": rates}
    assert report_logp(**display, reported=False) == pytest.approx(0, abs=1e-14)
    assert not encoding_probability(**display).any()
    assert score_distribution(**display) == pytest.approx([1] + [0] * len(rates))
    assert not simulate_reports(**display).any()


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rates": [1, 2, -3, 4, 5]}, "rates must be finite and not negative"),
        ({"rates": ["fast"] * 5}, "rates must be an array of numbers"),
        ({"rates": 5.0}, "last axis"),
        ({"rates": np.ones(21)}, "at most 20 items"),
        ({"m": [0.5, 0.6]}, "sum to 1"),
        ({"m": [-0.5, 1.5]}, "m must be"),
        ({"exposure": np.inf}, "exposure must be finite"),
        ({"mu0": np.nan}, "mu0 must be finite"),
        ({"sigma0": -1}, "sigma0 must be"),
        ({"exposure": [1, 2], "mu0": [1, 2, 3]}, "broadcast"),
        ({"threshold": "gausian"}, "Did you mean 'gaussian'"),
    ],
)
def test_bad_arguments_are_named(function, change, message):
    with pytest.raises(InputError, match=message):
        function(**FUNCTIONS[function] | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reported": [0, 1, 0, 0, 0]}, "distractor is marked as reported"),
        ({"reported": [2, 0, 0, 0, 0]}, "only true and false"),
        ({"reported": [1, 0]}, "broadcast"),
        ({"rates": [10.0]}, "one value for each item"),
    ],
)
def test_bad_reports_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        report_logp(**TRIAL | change)


def test_rates_follow_the_rate_and_weight_equations():
    evidence, bias = np.array([[40.0, 10.0], [0.0, 20.0]]), np.array([1.0, 0.5])
    # The first pertinences give weights of 45 and 10; the second give nothing any weight.
    rates = rates_from_evidence(evidence, bias, np.array([[1.0, 0.5], [0.0, 0.0]]))
    np.testing.assert_allclose(rates[0], np.array([[40 * 45, 5 * 45], [0, 10 * 10]]) / 55)
    assert not rates[1].any()
