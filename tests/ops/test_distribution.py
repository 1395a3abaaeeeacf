"""`TVAReport` in people's own PyMC models."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from pymc.logprob.utils import ParameterValueError
from race.helpers import DISPLAY, THRESHOLDS, TRIAL

from tva_bayes.ops import TVAReport
from tva_bayes.ops.distribution import ObservedReports
from tva_bayes.race.probability import encoding_probability, report_logp
from tva_bayes.race.simulator import simulate_reports

pytestmark = pytest.mark.filterwarnings("error")

EXPOSURE = np.tile([30.0, 60.0, 150.0], 100)
REPORTS = simulate_reports(**DISPLAY | {"exposure": EXPOSURE}, seed=0)


def evaluate(graph):
    return graph.eval(mode="FAST_COMPILE")


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_logp_has_one_value_a_trial(threshold):
    display = DISPLAY | {"exposure": EXPOSURE, "threshold": threshold}
    found = evaluate(pm.logp(TVAReport.dist(**display), REPORTS))
    np.testing.assert_allclose(found, report_logp(**display, reported=REPORTS), rtol=1e-10)


def test_values_outside_the_support_have_no_probability():
    values = [[0, 1, 0, 0, 0], [2, 0, 0, 0, 0], [-1, 0, 0, 0, 0]]
    assert (evaluate(pm.logp(TVAReport.dist(**DISPLAY), values)) == -np.inf).all()


@pytest.mark.parametrize(
    "change", [{"m": [0.5, 0.1, 0.1]}, {"sigma0": -1.0}, {"rates": [1.0, 1, -1, 1, 1]}], ids=str
)
def test_bad_parameters_are_refused(change):
    distribution = TVAReport.dist(**DISPLAY | change)
    with pytest.raises(ParameterValueError):
        evaluate(pm.logp(distribution, TRIAL["reported"]))
    with pytest.raises(ValueError, match="must"):
        pm.draw(distribution)


@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_draws_follow_p_e(mode, threshold):
    display, draws = DISPLAY | {"exposure": [40.0, 90.0], "threshold": threshold}, 20_000
    found = pm.draw(TVAReport.dist(**display, size=(draws, 2)), random_seed=1, mode=mode)
    target = 1 - np.array(display.pop("distractor"))
    p = encoding_probability(**display) * target
    assert (abs(found.mean(axis=0) - p) <= 5 * np.sqrt(p * (1 - p) / draws)).all()


@pytest.mark.parametrize(
    ("change", "shape"),
    [
        ({}, (5,)),
        ({"exposure": EXPOSURE}, (300, 5)),
        ({"shape": (4, 5), "distractor": False}, (4, 5)),
    ],
)
def test_shapes_of_draws_and_of_the_support_point(change, shape):
    distribution = TVAReport.dist(**DISPLAY | change)
    assert pm.draw(distribution).shape == shape
    point = evaluate(support_point(distribution))
    assert point.shape == shape
    assert np.isfinite(evaluate(pm.logp(distribution, point))).all()


@pytest.mark.slow
def test_a_model_is_sampled_by_nuts_then_scored_and_predicted():
    shares = np.array(DISPLAY["rates"]) / 66
    with pm.Model() as model:
        speed = pm.LogNormal("C", np.log(40), 1)
        display = DISPLAY | {"rates": speed * shares, "exposure": pm.Data("exposure", EXPOSURE)}
        TVAReport("report", **display, observed=pm.Data("reported", REPORTS.astype(int)))
        fit = pm.sample(200, tune=200, chains=2, cores=1, random_seed=2, progressbar=False)
        pm.compute_log_likelihood(fit, progressbar=False)
    assert "diverging" in fit.sample_stats
    speeds = fit.posterior["C"].to_numpy()
    grid = np.geomspace(20, 300, 200)
    on_grid = DISPLAY | {"rates": grid[:, None, None] * shares, "exposure": EXPOSURE}
    density = report_logp(**on_grid, reported=REPORTS).sum(axis=1) - np.log(grid / 40) ** 2 / 2
    mean = np.average(grid, weights=np.exp(density - density.max()))
    assert abs(speeds.mean() - mean) < 4 * speeds.std() / np.sqrt(100)  # 100 effective draws
    drawn = DISPLAY | {"rates": speeds[..., None, None] * shares, "exposure": EXPOSURE}
    expected = report_logp(**drawn, reported=REPORTS)
    np.testing.assert_allclose(fit.log_likelihood["report"], expected, rtol=1e-9)

    with model:
        pm.set_data({"exposure": [-500.0, 1e4], "reported": np.zeros((2, 5), int)})
        new = pm.sample_posterior_predictive(fit, random_seed=3, progressbar=False)
    scores = new.posterior_predictive["report"].to_numpy().sum(axis=-1).mean(axis=(0, 1))
    assert scores[0] == 0
    assert scores[1] > 1


def test_observed_reports_use_the_known_logp_only_for_their_own_value():
    display, known = DISPLAY | {"exposure": EXPOSURE}, pt.vector("known")
    distribution = ObservedReports.dist(**display, known=(REPORTS.astype("int64"), known))
    outputs = [pm.logp(distribution, value) for value in (REPORTS, REPORTS[::-1])]
    marker = -np.arange(300.0)
    own, other = pytensor.function([known], outputs, mode="FAST_COMPILE")(marker)
    np.testing.assert_array_equal(own, marker)
    np.testing.assert_allclose(other, report_logp(**display, reported=REPORTS[::-1]), rtol=1e-10)
