import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from scipy import signal, special

from tva_bayes.analysis.evidence import bridge
from tva_bayes.analysis.evidence.bridge import bridge_estimate
from tva_bayes.common.errors import InputError


def normal_chains(rng, dim, *, rho=0.0, chains=4, length=1000):
    """Stationary AR(1) chains of standard normals."""
    noise = rng.standard_normal((chains, length, dim))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def normal_kernel(points):
    return -0.5 * (points**2).sum(axis=1)


def normal_constant(dim):
    return dim / 2 * np.log(2 * np.pi)


class Skewed:
    """Correlated, skewed and heavy-tailed: a linear map of sinh-arcsinh normals."""

    def __init__(self, dim, log_evidence=-1234.5):
        rng = np.random.default_rng(dim)
        self.skew = rng.uniform(-0.6, 0.6, dim)
        self.mixing = (np.eye(dim) + 0.3 * rng.standard_normal((dim, dim))) * np.geomspace(
            0.01, 100, dim
        )
        self.log_evidence = log_evidence

    def from_normal(self, normals):
        return np.sinh((np.arcsinh(normals) + self.skew) / 0.9) @ self.mixing + 5

    def __call__(self, points):
        plain = (points - 5) @ np.linalg.inv(self.mixing)
        normals = np.sinh(0.9 * np.arcsinh(plain) - self.skew)
        log_slopes = np.log(0.9) + 0.5 * (np.log1p(normals**2) - np.log1p(plain**2))
        return (
            self.log_evidence
            + normal_kernel(normals)
            - normal_constant(self.skew.size)
            + log_slopes.sum(axis=1)
            - np.linalg.slogdet(self.mixing)[1]
        )


def assert_recovers(result, truth, max_se):
    assert result.reliable, result.reason
    assert result.reason == ""
    assert 0 < result.se < max_se
    assert abs(result.log_evidence - truth) < 3 * result.se


def assert_flagged(result, reason):
    assert not result.reliable
    assert reason in result.reason


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("dim", "log_evidence"), [(1, 0.0), (3, 1e7), (12, -1e7)])
def test_recovers_a_known_constant(rng, dim, log_evidence):
    target = Skewed(dim, log_evidence)
    draws = target.from_normal(normal_chains(rng, dim))
    assert_recovers(bridge_estimate(draws, target, rng=rng), log_evidence, 0.02)


@pytest.mark.parametrize("rho", [-0.7, 0.0, 0.8])
def test_stated_error_matches_the_spread_over_seeds(rho):
    target, n_seeds = Skewed(12), 100
    results = []
    for rng in np.random.default_rng(1).spawn(n_seeds):
        draws = target.from_normal(normal_chains(rng, 12, rho=rho))
        results.append(bridge_estimate(draws, target, rng=rng))
    scores = np.array([(r.log_evidence - target.log_evidence) / r.se for r in results])
    # Three standard errors of the mean and spread of 100 standard normals.
    assert abs(scores.mean()) < 0.3
    assert 0.79 < scores.std() < 1.21
    assert np.mean([r.reliable for r in results]) > 0.95


def test_zero_density_outside_an_edge(rng):
    def half_normal(points):
        return np.where((points > 0).all(axis=1), normal_kernel(points), -np.inf)

    result = bridge_estimate(np.abs(normal_chains(rng, 3)), half_normal, rng=rng)
    assert_recovers(result, normal_constant(3) - 3 * np.log(2), 0.03)


def test_constant_density_from_one_chain_of_odd_length(rng):
    def box(points):
        return np.where((np.abs(points) < 2).all(axis=1), 0.0, -np.inf)

    result = bridge_estimate(rng.uniform(-2, 2, (1, 2001, 2)), box, rng=rng)
    assert_recovers(result, np.log(16), 0.03)


def test_shrinkage_keeps_a_narrow_ridge(rng):
    mixing = np.eye(12)
    mixing[:2, 1] = 1, 1e-4
    result = bridge_estimate(
        normal_chains(rng, 12) @ mixing,
        lambda points: normal_kernel(points @ np.linalg.inv(mixing)),
        rng=rng,
    )
    assert_recovers(result, normal_constant(12) + np.log(1e-4), 0.01)


def test_hundreds_of_weakly_related_dimensions(rng):
    def log_gamma_kernel(points):
        return (20 * points - np.exp(points)).sum(axis=1)

    draws = np.log(rng.gamma(20, size=(4, 1000, 400)))
    result = bridge_estimate(draws, log_gamma_kernel, rng=rng)
    assert_recovers(result, 400 * special.gammaln(20), 0.05)


def test_more_proposals_reduce_the_error(rng):
    target = Skewed(12)
    draws = target.from_normal(normal_chains(rng, 12))
    few, many = (bridge_estimate(draws, target, rng=rng, n_proposals=n) for n in (200, 20_000))
    assert many.se < few.se / 2


def test_a_seed_fixes_the_result_and_nothing_is_changed(rng):
    draws = normal_chains(rng, 2)
    draws.setflags(write=False)
    first, second = (
        bridge_estimate(draws, normal_kernel, rng=np.random.default_rng(5)) for _ in range(2)
    )
    assert first == second
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.reliable = False


def test_flags_poor_overlap_and_its_large_error(rng):
    draws = np.log(rng.gamma(0.5, size=(4, 1000, 400)))
    result = bridge_estimate(draws, lambda x: (0.5 * x - np.exp(x)).sum(axis=1), rng=rng)
    assert_flagged(result, "poor overlap")
    assert_flagged(result, "large Monte Carlo error")


def test_refuses_too_few_draws_before_evaluating_anything(rng):
    result = bridge_estimate(normal_chains(rng, 1500), None, rng=rng)
    assert_flagged(result, "1500 dimensions need at least 6000")
    assert np.isnan(result.log_evidence)


def test_flags_slow_chains(rng):
    result = bridge_estimate(normal_chains(rng, 3, rho=0.995), normal_kernel, rng=rng)
    assert_flagged(result, "too few effective draws")


@pytest.mark.parametrize(("shift", "scale"), [(2, 1), (0, 0.2)])
def test_flags_a_chain_that_disagrees(rng, shift, scale):
    draws = normal_chains(rng, 3)
    draws[0] = shift + scale * draws[0]
    assert_flagged(bridge_estimate(draws, normal_kernel, rng=rng), "have not converged")


def test_flags_an_unfinished_iteration(rng, monkeypatch):
    monkeypatch.setattr(bridge, "MAX_ITERATIONS", 1)
    result = bridge_estimate(normal_chains(rng, 3), normal_kernel, rng=rng)
    assert_flagged(result, "iteration did not converge")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda draws: np.ones(draws.shape[:2]), "do not vary"),
        (lambda draws: 1 - draws[..., 1], "do not vary"),
        (lambda draws: np.where(draws[..., 0] > 3, np.nan, draws[..., 0]), "not finite"),
    ],
)
def test_flags_degenerate_draws(rng, spoil, reason):
    draws = normal_chains(rng, 3)
    draws[..., 0] = spoil(draws)
    assert_flagged(bridge_estimate(draws, normal_kernel, rng=rng), reason)


def test_flags_undefined_densities(rng):
    def undefined_below_zero(points):
        return np.where(points[:, 0] > 0, normal_kernel(points), np.nan)

    draws = normal_chains(rng, 1)
    assert_flagged(bridge_estimate(draws, undefined_below_zero, rng=rng), "at some of the draws")
    assert_flagged(bridge_estimate(abs(draws), undefined_below_zero, rng=rng), "% of the points")


def test_bad_arguments(rng):
    draws = normal_chains(rng, 2)
    with pytest.raises(InputError, match="chain, draw, dim"):
        bridge_estimate(draws[0], normal_kernel, rng=rng)
    with pytest.raises(InputError, match="n_proposals"):
        bridge_estimate(draws, normal_kernel, rng=rng, n_proposals=0)
    with pytest.raises(InputError, match="log_density gave shape"):
        bridge_estimate(draws, lambda points: points, rng=rng)


def test_importing_loads_no_slow_library():
    code = (
        "import sys, tva_bayes.analysis.evidence.bridge;"
        "assert not {'pymc', 'pytensor', 'arviz_stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
