"""The PyMC models against densities written out by hand, evaluated without compiling."""

import numpy as np
import pytensor
import pytest
from scipy import special, stats

import tva_bayes as tva
from tva_bayes.evidence.pointwise import pointwise
from tva_bayes.model.design import Design
from tva_bayes.model.graph import build_model
from tva_bayes.model.histograms import _draw, _log_mass, _logp
from tva_bayes.model.maths import NUMPY
from tva_bayes.model.random_variables import Lead, Softplus
from tva_bayes.model.variables import raw_from_variables

PYTHON = pytensor.compile.mode.Mode("py", "fast_compile")


def log_mass(z, a):
    return _log_mass(z, a, lambda x: np.logaddexp(0, x), NUMPY)[0]


def jacobian(function, x, step=1e-6):
    return np.array([function(x + h) - function(x - h) for h in step * np.eye(len(x))]) / (2 * step)


@pytest.mark.parametrize("seed", range(5))
def test_the_latent_histogram_has_a_dirichlet_density(seed):
    rng = np.random.default_rng(seed)
    a, z = rng.uniform(0.05, 3, 4), rng.normal(1, 2, 4)

    def parts(z):
        mass = np.exp(log_mass(z, a))
        return np.append((mass / mass.sum())[:-1], mass.sum())

    mass = np.exp(log_mass(z, a))
    expected = stats.dirichlet(a).logpdf(mass / mass.sum()) + stats.gamma(64, 0, 1 / 64).logpdf(
        mass.sum()
    )
    expected += np.linalg.slogdet(jacobian(parts, z))[1]
    found = _logp(*map(pytensor.tensor.as_tensor, (z, a))).eval(mode=PYTHON)
    assert found == pytest.approx(expected, abs=1e-5)


def test_latent_draws_give_dirichlet_histograms():
    a = np.array([0.02, 0.4, 2.0])
    z = _draw(a, np.random.default_rng(0), (20_000,))
    m = special.softmax(log_mass(z, a), axis=1)
    for k in range(3):
        assert stats.kstest(m[:, k], stats.beta(a[k], a.sum() - a[k]).cdf).pvalue > 0.001


def evaluator(model, variables):
    outputs = model.replace_rvs_by_values([model[name] for name in variables])
    return model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore", mode=PYTHON)


def random_point(model, seed):
    rng = np.random.default_rng(seed)
    with pytensor.config.change_flags(mode=PYTHON):
        point = model.initial_point(0)
    return {name: value + rng.normal(0, 0.4, value.shape) for name, value in point.items()}


def test_the_traditional_prior_is_not_renormalised_to_its_edges():
    trials = tva.simulate("combitva", {"K": 3.6, "C": 60, "t0": 14, "alpha": 0.5}, seed=0)
    specification = tva.Model(capacity="traditional", threshold="constant", weights="equal")
    model = specification.to_pymc(trials)
    point = random_point(model, 0)
    k, c, t0, alpha = evaluator(model, ["K", "C", "t0", "alpha"])(point)
    score = trials["reported"].values.sum(axis=1)
    assert k > score.max() - 1
    assert t0 < trials["exposure"].values[score > 0].min()

    weights = trials["target"].values + alpha * trials["distractor"].values
    likelihood = tva.report_logp(
        rates=c * weights / weights.sum(axis=1, keepdims=True),
        distractor=trials["distractor"],
        reported=trials["reported"],
        exposure=trials["exposure"],
        m=np.maximum(0, 1 - abs(np.arange(7) - k)),
        mu0=t0,
    )
    mean, sd = Design(specification, trials).parameters["K"].prior.arguments
    prior = stats.truncnorm((1 - mean) / sd, (6 - mean) / sd, mean, sd).logpdf(k)
    prior += stats.norm(20, 30).logpdf(t0) + stats.lognorm(1, 0, 50).logpdf(c)
    prior += stats.lognorm(1, 0, 0.6).logpdf(alpha)
    found = model.compile_logp(jacobian=False, mode=PYTHON)(point)
    assert found == pytest.approx(likelihood.sum() + prior, abs=1e-7)


@pytest.mark.parametrize("max_k", [2, 3, 6])
def test_a_groups_cutpoints_give_its_histogram_a_dirichlet_density(max_k):
    trials = tva.simulate(tva.paradigm("combitva", 36), tva.draw_population(2, seed=0, K=2), seed=0)
    design = Design(tva.Model(max_k=max_k, lapses=False), trials, group=True)
    model = build_model(design)
    point, histogram = random_point(model, max_k), evaluator(model, ["m"])
    change = jacobian(
        lambda y: histogram(point | {"cutpoints_gaps__": y})[0][:-1], point["cutpoints_gaps__"]
    )
    prior = stats.dirichlet(design.parameters["m"].prior.concentrations(max_k))
    expected = prior.logpdf(histogram(point)[0]) + np.linalg.slogdet(change)[1]
    found = model.compile_logp([model["cutpoints"]], mode=PYTHON)(point)
    assert found == pytest.approx(expected, abs=1e-5)
    assert design.has("K_width") == (max_k > 2)


def test_a_gaussian_thresholds_coordinate_has_the_right_jacobian():
    lead, inputs = Lead(), (20.0, 3.0)
    x = pytensor.tensor.as_tensor(np.linspace(-6, 4, 11))
    t0, ahead = (lead.backward(x + step, *inputs).eval(mode=PYTHON) for step in (0, 1e-7))
    found = lead.log_jac_det(x, *inputs).eval(mode=PYTHON)
    np.testing.assert_allclose(found, np.log((t0 - ahead) / 1e-7), atol=1e-5)
    np.testing.assert_allclose(lead.forward(t0, *inputs).eval(mode=PYTHON), x.data, atol=1e-9)
    assert t0.min() < 20 < t0.max()


@pytest.mark.parametrize("threshold", ["gaussian", "constant"])
def test_recentring_and_edges_leave_the_population_density_as_stated(threshold):
    """Whatever the coordinates, the deviations are multivariate normal, and not cut at an edge."""
    people = tva.draw_population(3, seed=0).merge(
        tva.draw_population(2, seed=0)[[]].assign(dose=["low", "high"]), how="cross"
    )
    trials = tva.simulate(tva.paradigm("combitva", trials=36), people, seed=0)
    formulas = ["C + t0 ~ dose + (1 + dose | p | subject)"]
    options = {"capacity": "traditional", "weights": "equal", "lapses": False}
    design = Design(
        tva.Model(threshold=threshold, formulas=formulas, **options), trials, group=True
    )
    model, rng = build_model(design), np.random.default_rng(1)
    shape = model["precision"].get_value().shape
    model["precision"].set_value(rng.gamma(1, 2, shape))
    model["pull"].set_value(rng.normal(0, 1, shape))
    trade_off = np.zeros((*shape, shape[1]))
    free = [i for i, effect in enumerate(design.effects) if not effect.block]
    trade_off[..., free[0]] = rng.normal(0, 1, shape)
    trade_off[:, free[0]] = 0
    model["trade_off"].set_value(trade_off)
    point = random_point(model, 2)

    names = list(dict.fromkeys(f"{effect.parameter}_spread" for effect in design.effects))
    values = evaluator(model, ["deviation", "correlation1", *names])
    deviation, block, *spreads = values(point)
    correlation = np.eye(shape[1])
    members = [i for i, effect in enumerate(design.effects) if effect.block == "p"]
    correlation[np.ix_(members, members)] = block
    sd = np.concatenate(spreads)
    expected = stats.multivariate_normal(cov=correlation * np.outer(sd, sd)).logpdf(deviation).sum()
    only_deviation = evaluator(model, ["deviation"])
    change = jacobian(
        lambda y: only_deviation(point | {"deviation_latent": y.reshape(shape)})[0].ravel(),
        point["deviation_latent"].ravel(),
    )
    expected += np.linalg.slogdet(change)[1]

    own = [model["deviation_latent"], model["deviation_prior"]]
    assert model.compile_logp(own, mode=PYTHON)(point) == pytest.approx(expected, abs=1e-4)
    assert np.isfinite(model.compile_logp(mode=PYTHON)(point))


@pytest.mark.parametrize(
    "options",
    [
        {"capacity": "free"},
        {"capacity": "binomial", "threshold": "exponential", "guessing": True, "alphabet": 20},
        {"capacity": "betabinomial", "threshold": "shifted_exponential", "max_k": 5},
        {"capacity": "hypergeometric", "fixed": {"sigma0": 8}, "bounds": {"alpha": (0, 2)}},
        {"capacity": "probit", "speed": "location", "selectivity": "location"},
    ],
    ids=lambda options: options["capacity"],
)
def test_a_group_of_any_family_has_its_subjects_likelihood(options):
    people = tva.draw_population(2, seed=0, K=2).assign(group=["a", "b"])
    trials = tva.simulate(tva.paradigm("combitva", trials=36), people, seed=0)
    design = Design(tva.Model(formulas="K + t0 + w ~ group", **options), trials, group=True)
    model = build_model(design)
    point = random_point(model, 1)
    names = [rv.name for rv in (*model.free_RVs, *model.deterministics)]
    raw = raw_from_variables(design, dict(zip(names, evaluator(model, names)(point), strict=True)))
    expected = pointwise(design, {name: value[None] for name, value in raw.items()}).sum()
    assert np.isfinite(expected)
    assert model.compile_logp([model["report"]], mode=PYTHON)(point) == pytest.approx(expected)


@pytest.mark.parametrize("upper", [50, np.inf])
def test_the_softplus_coordinate_has_the_right_jacobian(upper):
    transform, x = Softplus(0, 2, upper), pytensor.tensor.as_tensor(np.linspace(-6, 200, 30))
    value, ahead = (transform.backward(x + step).eval(mode=PYTHON) for step in (0, 1e-6))
    found = transform.log_jac_det(x).eval(mode=PYTHON)
    np.testing.assert_allclose(found, np.log((ahead - value) / 1e-6), atol=1e-5)
    np.testing.assert_allclose(transform.forward(value).eval(mode=PYTHON), x.data, atol=1e-9)
    assert 0 < value.min() < value.max() < upper
