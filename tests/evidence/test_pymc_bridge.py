import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from arviz_base import from_dict
from scipy import special, stats

from tva_bayes.analysis.evidence.pymc_bridge import bridge_sampling
from tva_bayes.common.errors import InputError

SIZE = (4, 500)
ORDERED = pm.distributions.transforms.ordered


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def uncompiled():
    """These graphs are small enough to interpret in less time than they take to compile."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def posterior(**draws):
    return from_dict({"posterior": draws})


def assert_recovers(result, truth):
    assert result.reliable, result.reason
    assert result.se < 0.04
    assert abs(result.log_evidence - truth) < 3 * result.se


@pytest.fixture(scope="module")
def sampled():
    """Three conjugate models in one, sampled as a user would, and their evidence."""
    counts, scores, events = np.array([7, 2, 0, 11]), np.array([0.3, 1.9, 1.2]), 4
    with pm.Model() as model:
        pm.Multinomial("counts", 20, pm.Dirichlet("p", np.ones(4)), observed=counts)
        pm.Normal("scores", pm.Normal("mean", 0, 2), 1, observed=pm.Data("data", scores))
        rate = pm.Exponential("rate", 0.5)
        pm.Potential("events", pm.logp(pm.Poisson.dist(rate), events))
        idata = pm.sample(500, tune=300, chains=4, cores=1, random_seed=0, progressbar=False)
    truth = (
        -np.log(special.comb(23, 3))
        + stats.multivariate_normal(cov=np.eye(3) + 4).logpdf(scores)
        + stats.nbinom.logpmf(events, 1, 1 / 3)
    )
    return idata, model, truth


def test_an_ordinary_sample(sampled):
    idata, model, truth = sampled
    assert_recovers(bridge_sampling(idata, model), truth)


def test_flags_divergences_stray_chains_and_other_data(sampled):
    idata, model, _ = sampled
    idata, model = idata.copy(deep=True), model.copy()
    idata["sample_stats"]["diverging"][0, :100] = True
    idata["posterior"]["mean"][1] += 2
    model.set_data("data", np.array([0.3, 1.9, 1.4]))
    result = bridge_sampling(idata, model)
    assert not result.reliable
    for reason in ("5.0% of the draws diverged", "have not converged", "other data"):
        assert reason in result.reason


def cholesky_of_correlations(rng, n):
    """LKJ with eta = 2 is the correlation matrix of a Wishart with n + 3 degrees of freedom."""
    factors = np.linalg.cholesky(stats.wishart(n + 3, np.eye(n)).rvs(SIZE, random_state=rng))
    return factors / np.linalg.norm(factors, axis=-1, keepdims=True)


@pytest.mark.slow
def test_matrix_priors_integrate_to_one(rng):
    with pm.Model() as model:
        pm.LKJCorr("corr", n=3, eta=2)
        pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=pm.LogNormal.dist(0, 0.3), compute_corr=False)
        pm.Wishart("scatter", nu=6, V=np.eye(2))
        pm.ZeroSumNormal("effects", sigma=3, shape=(2, 3), n_zerosum_axes=2)
    factors = rng.lognormal(0, 0.3, (*SIZE, 3, 1)) * cholesky_of_correlations(rng, 3)
    effects = rng.normal(0, 3, (*SIZE, 2, 3))
    for axis in (-1, -2):
        effects -= effects.mean(axis=axis, keepdims=True)
    idata = posterior(
        corr=cholesky_of_correlations(rng, 3),
        cov=factors[..., *np.tril_indices(3)],
        scatter=stats.wishart(6, np.eye(2)).rvs(SIZE, random_state=rng),
        effects=effects,
    )
    assert_recovers(bridge_sampling(idata, model), 0)


@pytest.mark.slow
def test_dependent_circular_and_ordered_priors_integrate_to_one(rng):
    with pm.Model() as model:
        pm.Uniform("inner", 0, pm.Gamma("outer", 3, 1))
        pm.VonMises("angle", mu=3, kappa=[0.3, 8])
        pm.Normal("cuts", 0, 1, shape=(2, 3), transform=ORDERED)
        pm.LogNormal("scales", 0, 1, shape=2, transform=ORDERED)
    outer = rng.gamma(3, size=SIZE)
    idata = posterior(
        outer=outer,
        inner=rng.uniform(0, outer),
        angle=rng.vonmises(3, [0.3, 8], (*SIZE, 2)),
        cuts=np.sort(rng.normal(size=(*SIZE, 2, 3))),
        scales=np.sort(rng.lognormal(size=(*SIZE, 2))),
    )
    assert_recovers(bridge_sampling(idata, model), 0)


def test_an_ordered_prior_with_unlike_elements_is_normalised(rng, uncompiled):
    with pm.Model() as model:
        pm.Normal("cuts", [0, 1], 1, transform=ORDERED)
    pairs = rng.normal([0, 1], size=(4000, 2))
    in_order = pairs[pairs[:, 0] < pairs[:, 1]][:2000].reshape(*SIZE, 2)
    assert_recovers(bridge_sampling(posterior(cuts=in_order), model), 0)


def test_an_interval_does_not_renormalise_the_prior(rng, uncompiled):
    with pm.Model() as model:
        pm.Normal("t0", transform=pm.distributions.transforms.Interval(upper=-0.5))
    draws = stats.truncnorm(-np.inf, -0.5).rvs(SIZE, random_state=rng)
    assert_recovers(bridge_sampling(posterior(t0=draws), model), stats.norm.logcdf(-0.5))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: None, "no free variables"),
        (lambda: pm.Poisson("x", 3), "discrete x"),
        (lambda: pm.Normal("y", pm.Flat("x")), "x has a flat"),
        (lambda: pm.HalfFlat("x"), "x has a flat"),
        (lambda: pm.ICAR("x", W=1 - np.eye(3, dtype=int)), "x has a flat"),
        (lambda: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=3), "x has a flat"),
        (lambda: pm.Normal("y"), "no draws of y"),
        (lambda: pm.Normal("x", shape=3), "draws of x have shape"),
    ],
)
def test_refusals(rng, declare, message):
    with pm.Model() as model:
        declare()
    with pytest.raises(InputError, match=message):
        bridge_sampling(posterior(x=rng.normal(size=SIZE)), model)


def test_needs_a_posterior():
    with pm.Model() as model:
        pm.Normal("x")
    with pytest.raises(InputError, match="posterior draws"):
        bridge_sampling(xr.DataTree(), model)
