"""Running the kernels on one case, and comparing them with the high-precision reference."""

import json
from pathlib import Path

import mpmath as mp
import numpy as np
from reference import exact

from tva_bayes.race.closed_form import LARGEST_SET
from tva_bayes.race.likelihood import log_likelihood, pull_back
from tva_bayes.race.rows import arrange, roles_of
from tva_bayes.race.thresholds import family_code

CASES = [
    json.loads(line)
    for line in (Path(exact.__file__).parent / "cases.jsonl").read_text().splitlines()
]
THRESHOLDS = ["gaussian", "exponential"]
PARAMETERS = ["rates", "m", "mu0", "sigma0"]
DISPLAY = {
    "rates": [22.0, 9.0, 14.0, 4.0, 17.0],
    "distractor": [0, 1, 0, 0, 1],
    "exposure": 60.0,
    "m": [0.05, 0.1, 0.3, 0.35, 0.2],
    "mu0": 25.0,
    "sigma0": 18.0,
}
TRIAL = DISPLAY | {"reported": [1, 0, 0, 1, 0]}


def without(arguments, *names):
    return {name: value for name, value in arguments.items() if name not in names}


def value_and_gradient(
    rates, distractor, reported, exposure, m, mu0, sigma0, threshold="gaussian", integral=False
):
    """With `integral`, adds more distractors of rate 0 than the closed form takes."""
    spare = (LARGEST_SET + 1) * integral
    distractor = np.array([[*distractor, *[1] * spare]], bool)
    roles = roles_of(distractor | True, distractor, np.array([[*reported, *[0] * spare]], bool))
    rows = arrange(roles, np.zeros((1, 3), int), np.array([exposure], float), (1, 1, 1, len(m)))
    tables = [np.array([values], float) for values in ([*rates, *[0] * spare], m, mu0, sigma0)]
    logp, jacobian = log_likelihood(family_code(threshold), *tables, np.empty(0), *rows)
    slopes = pull_back(np.ones(1), jacobian, *tables[:3], rows.counts, rows.source, *rows[3:])[:4]
    gradient = {name: slope[0] for name, slope in zip(PARAMETERS, slopes, strict=True)}
    return logp[0], gradient | {"rates": gradient["rates"][: len(rates)]}


def assert_logp(found, expected):
    assert found == expected or abs(found - expected) <= 1e-9 * max(1, abs(found)) < np.inf


def assert_gradient(found, expected, scales):
    """`scales` puts parameters on the log scale."""
    for name in PARAMETERS:
        scale = np.array(scales.get(name, 1))
        np.testing.assert_allclose(
            found[name] * scale,
            np.array(np.array(expected[name]) * scale, float),
            rtol=1e-6,
            atol=1e-9,
            equal_nan=False,
            err_msg=name,
        )


def log_slopes(function, arguments):
    value, slopes = function(**arguments), exact.slopes(function, arguments)
    return {name: np.array(slope) / value for name, slope in slopes.items()}


def check_against_exact(trial, integral=False):
    logp, gradient = value_and_gradient(**trial, integral=integral)
    probability = exact.report_probability(**trial)
    assert all(np.isfinite(slope).all() for slope in gradient.values())
    assert_logp(logp, float(mp.log(probability)))
    if probability:
        scales = {name: trial[name] for name in ("rates", "m")}
        assert_gradient(gradient, log_slopes(exact.report_probability, trial), scales)


def extreme_trial(rng, most_items=5):
    """A trial in which any of the parameters may be far from what people show."""

    def spread(low, high, size=None):
        return 10 ** rng.uniform(low, high, size)

    items = rng.integers(1, most_items + 1)
    role = rng.choice(3, items, p=rng.dirichlet([2, 1, 2]))
    m = spread(rng.choice([-1, -12]), 0, rng.integers(max(2, sum(role == 0) + 1), items + 3))
    m[rng.random(len(m)) < rng.choice([0, 0.6])] = 0
    m[rng.integers(sum(role == 0), len(m))] += 0.1
    return {
        "rates": spread(*[(0.5, 1.5), (-6, 3), (-6, -2), (2, 4)][rng.integers(4)], items).tolist(),
        "distractor": (role == 1).tolist(),
        "reported": (role == 0).tolist(),
        "exposure": rng.choice([spread(1, 2.3), spread(-2, 1), spread(3, 5)], p=[0.6, 0.2, 0.2]),
        "m": (m / m.sum()).tolist(),
        "mu0": rng.choice([rng.uniform(0, 40), rng.uniform(-200, 300)], p=[0.7, 0.3]),
        "sigma0": rng.choice([0, spread(0, 1.5), spread(-8, 0), spread(1.5, 3.5)]),
        "threshold": str(rng.choice(THRESHOLDS)),
    }
