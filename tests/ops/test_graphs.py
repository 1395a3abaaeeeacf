"""The Ops: values, gradients and native compilation."""

import pickle
import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from race.helpers import (
    DISPLAY,
    PARAMETERS,
    THRESHOLDS,
    TRIAL,
    assert_gradient,
    log_slopes,
    without,
)
from reference import exact

from tva_bayes import ops
from tva_bayes.common.errors import InputError
from tva_bayes.race import probability
from tva_bayes.race.rates import rates_from_evidence

# PyTensor warns whenever an Op falls back to object mode.
pytestmark = pytest.mark.filterwarnings("error")


def symbols(arguments, names):
    return {name: pt.tensor(name, shape=[None] * np.ndim(arguments[name])) for name in names}


@pytest.fixture(scope="module")
def compiled():
    """(rates, m, mu0, sigma0, exposure) → logp and its gradient in each."""
    inputs = symbols(TRIAL, [*PARAMETERS, "exposure"])
    logp = ops.report_logp(**TRIAL | inputs)
    variables = list(inputs.values())
    return pytensor.function(variables, [logp, *pt.grad(logp, variables)], mode="NUMBA")


def test_report_logp_and_its_gradient(compiled):
    logp, *slopes, d_exposure = compiled(**without(TRIAL, "distractor", "reported"))
    assert np.exp(logp) == pytest.approx(float(exact.report_probability(**TRIAL)), rel=1e-9)
    expected = log_slopes(exact.report_probability, TRIAL)
    assert_gradient(dict(zip(PARAMETERS, slopes, strict=True)), expected, {})
    assert d_exposure == pytest.approx(-float(expected["mu0"]))


def test_a_pickled_function_runs_in_a_fresh_process(compiled):
    arguments = without(TRIAL, "distractor", "reported")
    script = "import pickle, sys; f, given = pickle.load(sys.stdin.buffer); print(f(**given)[0])"
    payload = pickle.dumps((compiled, arguments))
    done = subprocess.run([sys.executable, "-c", script], input=payload, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert float(done.stdout) == compiled(**arguments)[0]


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_p_e_and_its_gradient(threshold):
    display = without(DISPLAY, "distractor") | {"threshold": threshold}
    inputs, weight = symbols(display, PARAMETERS), pt.vector("weight")
    stored, variables = ops.encoding_probability(**display | inputs), list(inputs.values())
    outputs = [stored, *pt.grad(stored @ weight, variables)]
    function = pytensor.function([weight, *variables], outputs, mode="NUMBA")
    for change in {}, {"sigma0": 0.0}, {"rates": [22.0, 0.0, 14.0]}:
        given = display | change
        # The reference divides by summed rates.
        nearly = given | {"rates": np.maximum(given["rates"], 1e-80).tolist()}
        for item, one_hot in enumerate(np.eye(len(given["rates"]))[:3]):
            value, *slopes = function(one_hot, *(given[name] for name in PARAMETERS))
            truth = nearly | {"item": item}
            assert value[item] == pytest.approx(float(exact.encoding_probability(**truth)), 1e-9)
            expected = exact.slopes(exact.encoding_probability, truth)
            assert_gradient(dict(zip(PARAMETERS, slopes, strict=True)), expected, {})


@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
@pytest.mark.slow
def test_broadcast_and_strided_inputs(mode):
    rng = np.random.default_rng(0)
    given = {
        "rates": np.asfortranarray(rng.uniform(1, 30, (6, 5)))[::2],
        "m": rng.dirichlet(np.ones(4), 3).T.copy().T,
        "sigma0": rng.uniform(0, 9, 6)[::-2],
    }
    fixed = TRIAL | {"exposure": np.array([[30.0], [90.0]])}
    inputs = symbols(given, given)
    logp = ops.report_logp(**fixed | inputs)
    outputs = [logp, pt.grad(logp.sum(), inputs["rates"])]
    value, slope = pytensor.function(list(inputs.values()), outputs, mode=mode)(**given)
    np.testing.assert_allclose(value, probability.report_logp(**fixed | given), rtol=1e-10)
    step = rng.normal(0, 1e-5, (3, 5))
    up, down = (
        probability.report_logp(**fixed | given | {"rates": given["rates"] + move}).sum()
        for move in (step, -step)
    )
    assert (slope * step).sum() == pytest.approx((up - down) / 2, rel=1e-5)


def test_more_than_twenty_items_are_refused():
    display = without(DISPLAY, "rates", "distractor") | {"reported": False}
    with pytest.raises(InputError, match="at most 20 items"):
        ops.report_logp(rates=np.ones(21), **display)
    rates = pt.vector()
    function = pytensor.function([rates], ops.report_logp(rates=rates, **display), mode="NUMBA")
    with pytest.raises(ValueError, match="at most 20 items"):
        function(np.ones(21))


def test_second_derivatives_raise_instead_of_being_wrong():
    mu0 = pt.scalar()
    slope = pt.grad(ops.report_logp(**TRIAL | {"mu0": mu0}), mu0)
    with pytest.raises(NotImplementedError):
        pt.grad(slope, mu0)


def test_rates_from_evidence_takes_tensors():
    evidence, bias, pertinence = np.array([[40.0, 10.0], [5.0, 20.0]]), np.ones(2), pt.vector()
    rates = rates_from_evidence(evidence, bias, pertinence)
    found = rates.eval({pertinence: [1.0, 0.2]}, mode="FAST_COMPILE")
    np.testing.assert_allclose(found, rates_from_evidence(evidence, bias, np.array([1.0, 0.2])))
