import numpy as np
import pytest
from evidence import small
from evidence.small import KINDS, QUADRATURE_ERROR, log_integral, logp_over_prior
from scipy import differentiate, optimize, special, stats

import tva_bayes as tva
from tva_bayes.analysis.evidence.marginal import METHODS, bridge_of
from tva_bayes.backend.densities import Densities
from tva_bayes.inference.sampling import sample
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import bound_model
from tva_bayes.model.draws import Draws
from tva_bayes.model.results import trial_log_likelihoods


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["bridge", "laplace_mcmc"])
def test_agrees_with_quadrature(small_fit, kind, method):
    """The edges cut off most of the traditional prior, so renormalising it would show here."""
    found = tva.log_evidence(small_fit(kind), method)
    assert found.reliable
    assert found.se < (0.03 if method == "bridge" else 0.15)
    truth = log_integral(logp_over_prior(kind))
    assert found.log_evidence == pytest.approx(truth, abs=3 * np.hypot(found.se, QUADRATURE_ERROR))


@pytest.mark.parametrize("kind", [*KINDS, "ornate", "default"])
def test_without_trials_the_log_evidence_is_zero(small_fit, ornate_fit, kind):
    if kind == "default":
        bound = bound_model(
            tva.Model(), tva.simulate("combitva", tva.draw_population(1, seed=0), seed=0)
        )
    else:
        bound = FitView(ornate_fit if kind == "ornate" else small_fit(kind)).bound
    densities = Densities(bound.subset([]))
    sampled = sample(densities, tva.Sampler(retries=0), np.random.SeedSequence(0), cores=1)
    found = bridge_of(densities, sampled.statistics, np.random.default_rng(0))
    assert found.se < 0.03
    assert abs(found.log_evidence) < 4 * found.se


def test_any_model_agrees_with_averaging_over_its_prior(ornate_fit):
    view, rng, count = FitView(ornate_fit), np.random.default_rng(0), 100_000
    bound = view.bound.subset(np.arange(0, 140, 14))
    base = {name: p.draw(rng, count) for name, p in bound.parameters.items()}
    priors = {"C": (0.1, 0.4), "guess": (0, bound.parameters["guess"].effect_size)}
    effects = [
        rng.normal(*priors[name], (count, predictor.parameter.size)) / predictor.step
        for name, predictor in bound.with_effects.items()
    ]
    likelihood = np.exp(trial_log_likelihoods(bound, Draws(base, np.hstack(effects))).sum(axis=1))
    error = stats.sem(likelihood) / likelihood.mean()

    densities = Densities(bound)
    sampled = sample(densities, tva.Sampler(retries=0), np.random.SeedSequence(0), cores=1)
    found = bridge_of(densities, sampled.statistics, rng)
    assert error < 0.05
    assert abs(found.log_evidence - np.log(likelihood.mean())) < 4 * np.hypot(error, found.se)


def test_the_split_serves_any_model(ornate_fit):
    bridge, split, paper = (
        tva.log_evidence(ornate_fit, method) for method in ("bridge", "laplace_mcmc", "paper")
    )
    assert abs(split.log_evidence - bridge.log_evidence) < 3 * np.hypot(split.se, bridge.se) < 0.5
    assert bridge.log_evidence < paper.log_evidence < bridge.log_evidence + 4


# Trials at 10 ms put a kink beside the mode, where no one Hessian is the right one.
SMOOTH = small.REPEATS * (small.EXPOSURE > 10)


def laplace_over_speed_and_threshold(k):
    """In the sampler's coordinates: log C, and the log of t0's distance from the edge at 20 ms."""

    def density(x):
        speed, t0 = np.exp(x[0]).ravel(), 20 - np.exp(x[1]).ravel()
        value = small.logp(speed, t0, 0 * t0, small.two_point(k + 0 * t0)) @ SMOOTH
        value += stats.norm(np.log(40), 0.6).logpdf(np.log(speed)) + stats.norm(20, 20).logpdf(t0)
        return value.reshape(x[1].shape) + x[1]

    peak = optimize.minimize(lambda x: -density(x), [3.0, 2.0])
    curvature = differentiate.hessian(density, peak.x, maxiter=2).ddf
    return -peak.fun + np.log(2 * np.pi) - 0.5 * np.linalg.slogdet(-curvature)[1]


def test_paper_is_the_posterior_mean_of_the_integrated_likelihood():
    grid = 2 + (np.arange(20) + 0.5) / 20
    integrated = np.array([laplace_over_speed_and_threshold(k) for k in grid])
    posterior = special.softmax(integrated + small.capacity_prior().logpdf(grid))
    trials = small.small_trials()
    fit = tva.fit(trials.isel(trial=trials["exposure"].values > 10), KINDS["traditional-constant"])
    found = tva.log_evidence(fit, "paper")
    assert found.reliable
    assert found.log_evidence == pytest.approx(special.logsumexp(integrated, b=posterior), abs=0.1)
    # Eq. 13 averages over the prior instead, and so comes out lower.
    prior_mean = special.logsumexp(integrated + small.capacity_prior().logpdf(grid), b=1 / 20)
    gap = special.logsumexp(integrated, b=posterior) - prior_mean
    assert gap > 0.5
    assert found.log_evidence - tva.log_evidence(fit).log_evidence == pytest.approx(gap, abs=0.2)


def test_paper_hardly_charges_for_a_free_histogram(small_fit):
    paper, bridge = (
        tva.log_evidence(small_fit("free-gaussian"), method) for method in ("paper", "bridge")
    )
    assert paper.log_evidence > bridge.log_evidence + 1


def long_session(m):
    rng, exposure = np.random.default_rng(0), np.resize([30, 50, 100, 200], 2000)
    rates = np.full((len(exposure), 3), 15.0)
    reported = tva.simulate_reports(rates=rates, exposure=exposure, m=m, mu0=12, seed=rng)
    return tva.make_trials(exposure=exposure, target=True, distractor=False, reported=reported)


@pytest.mark.parametrize(
    ("kind", "m"),
    [("traditional-constant", [0, 0, 0.5, 0.5]), ("free-constant", [0, 0.3, 0.4, 0.3])],
)
def test_laplace_is_right_for_a_sharp_smooth_peak(kind, m):
    fit = tva.fit(long_session(m), KINDS[kind], cores=1)
    found = tva.log_evidence(fit, "laplace")
    assert found.reliable
    assert found.log_evidence == pytest.approx(tva.log_evidence(fit).log_evidence, abs=0.1)


def test_laplace_gives_no_number_on_a_bound():
    trials = long_session([0, 0.5, 0.5, 0])
    found = tva.log_evidence(tva.fit(trials, KINDS["free-constant"], method="ml"), "laplace")
    assert np.isnan(found.log_evidence)
    assert (found.reliable, found.reason) == (False, "the maximum lies on a bound")


@pytest.mark.parametrize("kind", KINDS)
def test_laplace_is_close_or_flagged(small_fit, kind):
    found = tva.log_evidence(small_fit(kind), "laplace")
    assert not found.reliable or abs(found.log_evidence - log_integral(logp_over_prior(kind))) < 0.7


@pytest.mark.parametrize("method", [method for method in METHODS if method != "laplace"])
def test_nothing_from_an_unconverged_fit_is_reliable(stuck_fit, method):
    found = tva.log_evidence(stuck_fit, method)
    assert not found.reliable
    assert "did not converge" in found.reason


def test_refuses_draws_of_other_trials(small_fit):
    fit = small_fit("free-constant").copy(deep=True)
    fit["trials"]["exposure"] = fit["trials"]["exposure"] + 5
    with pytest.raises(tva.InputError, match="fit it again"):
        tva.log_evidence(fit)


def test_says_what_a_method_needs():
    fit = tva.fit(small.small_trials(), KINDS["free-constant"], method="ml")
    with pytest.raises(tva.InputError, match="needs draws"):
        tva.log_evidence(fit)
    with pytest.raises(tva.InputError, match="Did you mean 'bridge'"):
        tva.log_evidence(fit, "brige")
