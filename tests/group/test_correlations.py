import math

import numpy as np
import pytest
from group.made_up import made_up_fit

import tva_bayes as tva
from tva_bayes.model.bound import bound_model
from tva_bayes.model.extending import extended

PAPER = tva.Model(lapses=False, guessing=False)
PEOPLE, SLOPE, SPREAD = 60, 0.02, 0.3


@pytest.fixture(scope="module")
def scored():
    people = tva.draw_population(PEOPLE, seed=1)
    people["score"] = np.random.default_rng(1).normal(50, 10, PEOPLE)
    return people["score"], tva.simulate(tva.paradigm("combitva", 24), people, seed=1)


@pytest.fixture(scope="module")
def fit(scored):
    model = extended(PAPER, scored[1], None, ["score"])
    names = [e.parameter for e in bound_model(model, scored[1], group=True).varying]
    order = [name for name in names if name in ("K", "C", "t0", "alpha")]
    matrix = np.eye(4)
    matrix[order.index("C"), order.index("t0")] = matrix[order.index("t0"), order.index("C")] = -0.6
    given = {"C_effect": [SLOPE], "C_spread": [SPREAD], "t0_spread": [8], "correlation1": matrix}
    return made_up_fit(scored[1], model, 500, **given)


def test_correlations_follow_from_the_slopes_and_spreads(scored, fit):
    table = tva.correlations(fit).set_index(["parameter", "with"])
    explained = SLOPE * scored[0].std()
    total = math.hypot(explained, SPREAD)
    assert table.loc["C", "score"]["estimate"] == pytest.approx(explained / total, abs=0.01)
    assert table.loc["t0", "score"]["estimate"] == pytest.approx(0, abs=1e-6)
    assert table.loc["C", "t0"]["estimate"] == pytest.approx(-0.6 * SPREAD / total, abs=0.01)
    assert table.loc["C", "t0"]["partial"] == pytest.approx(-0.6, abs=0.01)


def test_a_trend_follows_the_formula(scored, fit):
    figure = tva.plot_covariates(fit)
    (axes,) = (each for each in figure.axes if each.get_ylabel() == "C (Hz)")
    x, y = axes.lines[0].get_data()
    assert (x[0], x[-1]) == pytest.approx((scored[0].min(), scored[0].max()))
    np.testing.assert_allclose(np.diff(np.log(y)) / np.diff(x), SLOPE)


def test_what_cannot_be_correlated_is_refused(trials):
    with pytest.raises(tva.InputError, match="one number for each subject"):
        tva.fit_group(trials, correlate="cue")
    with pytest.raises(tva.InputError, match="no correlations"):
        tva.correlations(made_up_fit(trials, PAPER))
    with pytest.raises(tva.InputError, match="No subject has more than one group"):
        tva.fit_group(trials, change="group")
