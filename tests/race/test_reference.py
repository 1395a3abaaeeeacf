"""The kernels against 300-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest
from race.helpers import (
    CASES,
    DISPLAY,
    THRESHOLDS,
    TRIAL,
    assert_gradient,
    assert_logp,
    check_against_exact,
    extreme_trial,
    log_slopes,
    value_and_gradient,
    without,
)
from reference import exact

from tva_bayes.race.probability import encoding_probability, report_logp

both_methods = pytest.mark.parametrize("integral", [False, True], ids=["default", "integral"])
both_thresholds = pytest.mark.parametrize("threshold", THRESHOLDS)


def trial_of(case):
    return {name: case[name] for name in TRIAL}


def test_reference_log_probabilities():
    assert len(CASES) == 470
    for case in CASES:
        expected = -np.inf if case["logp"] is None else case["logp"]
        assert_logp(report_logp(**trial_of(case)), expected)


def test_reference_encoding_probabilities():
    cases = [case for case in CASES if case.get("p_encoded")]
    assert len(cases) > 400
    for case in cases:
        found = encoding_probability(**without(trial_of(case), "distractor", "reported"))
        np.testing.assert_allclose(found, case["p_encoded"], rtol=1e-9, atol=1e-300)


@both_methods
def test_reference_gradients(integral):
    cases = [case for case in CASES if case.get("gradient")]
    assert len(cases) > 350
    for case in cases:
        logp, found = value_and_gradient(**trial_of(case), integral=integral)
        assert_logp(logp, case["logp"])
        found["m"] = found["m"] * case["m"]
        expected = case["gradient"] | {"m": case["gradient"]["log_m"]}
        assert_gradient(found, expected, {"rates": case["rates"]})


@both_methods
@both_thresholds
@pytest.mark.parametrize("reported", [[0, 0, 0, 0, 0], [1, 0, 0, 1, 0]])
@pytest.mark.parametrize("sigma0", [0.0, 18.0])
def test_slope_of_a_capacity_that_has_no_mass(integral, threshold, reported, sigma0):
    trial = DISPLAY | {"m": [0, 0, 0, 1, 0, 0, 0], "sigma0": sigma0}
    trial |= {"reported": reported, "threshold": threshold}
    _, found = value_and_gradient(**trial, integral=integral)
    assert_gradient(found, log_slopes(exact.report_probability, trial), {})


@both_methods
@pytest.mark.parametrize("empty", [[1], [2], [1, 2, 4]])
def test_a_rate_of_zero_is_an_absent_item_and_has_a_slope(integral, empty):
    rates = np.array(TRIAL["rates"])
    rates[empty] = 0
    absent = {name: np.delete(TRIAL[name], empty) for name in ("rates", "distractor", "reported")}
    expected = float(mp.log(exact.report_probability(**TRIAL | absent)))
    assert_logp(report_logp(**TRIAL | {"rates": rates}), expected)

    logp, found = value_and_gradient(**TRIAL | {"rates": rates}, integral=integral)
    assert_logp(logp, expected)
    nearly = TRIAL | {"rates": np.maximum(rates, 1e-80).tolist()}
    assert_gradient(found, log_slopes(exact.report_probability, nearly), {})


def test_the_exponential_reference_is_the_average_over_constant_thresholds():
    lead, mean = TRIAL["exposure"] - TRIAL["mu0"], TRIAL["sigma0"]
    for reported in TRIAL["reported"], [0] * 5:
        trial = TRIAL | {"reported": reported}

        def weighted(delay, trial=trial):
            constant = trial | {"mu0": trial["mu0"] + delay, "sigma0": 0}
            return exact.report_probability(**constant) * mp.exp(-delay / mean) / mean

        with mp.workdps(25):
            late = mp.exp(-mp.mpf(lead) / mean) * (not any(reported))
            average = mp.quad(weighted, [0, lead], method="gauss-legendre") + late
        assert abs(exact.report_probability(**trial, threshold="exponential") / average - 1) < 1e-15


@both_methods
@both_thresholds
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"sigma0": 0.0},
        {"sigma0": 1e-7},
        {"sigma0": 2000.0},
        {"sigma0": 1000 / 14},  # The delay's rate equals that of the missed target.
        {"exposure": 10.0},
        {"exposure": 10.0, "sigma0": 1e-6},
        {"exposure": 10.0, "reported": [0] * 5},
        {"exposure": 1e5},
        {"rates": [1e-5, 900.0, 3e-3, 1e-4, 40.0]},
    ],
    ids=str,
)
def test_edges_of_each_threshold(integral, threshold, change):
    check_against_exact(TRIAL | change | {"threshold": threshold}, integral)


def test_random_extreme_trials():
    rng = np.random.default_rng(0)
    for i in range(120):
        check_against_exact(extreme_trial(rng, most_items=4), integral=i % 3 == 0)


@both_thresholds
@pytest.mark.parametrize("counts", [(20, 0, 0), (0, 20, 0), (3, 14, 3), (9, 9, 2), (4, 8, 8)])
def test_twenty_items(threshold, counts):
    rates, role = np.array([7.0, 2.5, 4.0]), np.repeat(range(3), counts)
    shared = {"exposure": 150.0, "m": [1 / 21] * 21, "mu0": 20.0, "sigma0": 12.0}
    shared["threshold"] = threshold
    found = report_logp(rates=rates[role], reported=role == 0, distractor=role == 1, **shared)
    assert_logp(found, float(mp.log(exact.uniform_report_probability(rates, counts, **shared))))


@pytest.mark.parametrize(
    "change",
    [
        {"m": [0.5, 0.5]},
        {"exposure": 25.0, "sigma0": 0.0},
        {"exposure": 20.0, "threshold": "exponential"},
        {"rates": [0.0, 9.0, 14.0, 4.0, 17.0]},
    ],
    ids=str,
)
def test_an_impossible_report_is_minus_infinity_with_no_nan_in_its_gradient(change):
    assert report_logp(**TRIAL | change) == -np.inf
    logp, gradient = value_and_gradient(**TRIAL | change)
    assert logp == -np.inf
    assert not any(np.any(slope) for slope in gradient.values())


def test_p_e_of_random_extreme_displays_and_at_the_edge_of_underflow():
    rng = np.random.default_rng(1)
    trials = [extreme_trial(rng) for _ in range(100)]
    for trial in [*trials, TRIAL | {"exposure": 6.6, "sigma0": 0.5}]:
        display = without(trial, "distractor", "reported")
        items = range(len(trial["rates"]))
        expected = [float(exact.encoding_probability(item=item, **display)) for item in items]
        np.testing.assert_allclose(encoding_probability(**display), expected, 1e-9, atol=1e-309)
