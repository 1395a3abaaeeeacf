"""The PyMC models against densities written out by hand, evaluated without compiling."""

from functools import partial

import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import stats

import tva_bayes as tva
from tva_bayes.backend.densities import Densities
from tva_bayes.backend.gradients import density_graph, likelihood_graph
from tva_bayes.families.histograms import LatentMasses
from tva_bayes.families.maths import NUMPY
from tva_bayes.families.transforms import Lead, Softplus, Within
from tva_bayes.model.bound import bound_model
from tva_bayes.model.coordinates.deviations import Centring
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.coordinates.for_sampler import SUBJECTS, at_coordinates, free_variables
from tva_bayes.model.pymc_model import build_model
from tva_bayes.model.results import trial_log_likelihoods
from tva_bayes.model.variables import draws_of

PYTHON = pytensor.compile.mode.Mode("py", "fast_compile")


def jacobian(function, x, step=1e-6):
    return np.array([function(x + h) - function(x - h) for h in step * np.eye(len(x))]) / (2 * step)


@pytest.mark.parametrize("seed", range(5))
def test_the_latent_histogram_has_a_dirichlet_density(seed):
    rng = np.random.default_rng(seed)
    a, z = rng.uniform(0.05, 3, 4), rng.normal(1, 2, 4)

    def masses(z):
        return np.exp(LatentMasses(a).log_mass(z, NUMPY)[0])

    def parts(z):
        mass = masses(z)
        return np.append((mass / mass.sum())[:-1], mass.sum())

    mass = masses(z)
    expected = stats.dirichlet(a).logpdf(mass / mass.sum()) + stats.gamma(64, 0, 1 / 64).logpdf(
        mass.sum()
    )
    expected += np.linalg.slogdet(jacobian(parts, z))[1]
    assert LatentMasses(a).log_density(z, NUMPY) == pytest.approx(expected, abs=1e-5)


def test_latent_draws_give_dirichlet_histograms():
    a = np.array([0.02, 0.4, 2.0])
    m = LatentMasses(a).histogram(LatentMasses(a).draw(np.random.default_rng(0), 20_000), NUMPY)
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
    mean, sd = bound_model(specification, trials).parameters["K"].prior.arguments
    prior = stats.truncnorm((1 - mean) / sd, (6 - mean) / sd, mean, sd).logpdf(k)
    prior += stats.norm(20, 30).logpdf(t0) + stats.lognorm(1, 0, 50).logpdf(c)
    prior += stats.lognorm(1, 0, 0.6).logpdf(alpha)
    found = model.compile_logp(jacobian=False, mode=PYTHON)(point)
    assert found == pytest.approx(likelihood.sum() + prior, abs=1e-7)


@pytest.mark.parametrize("max_k", [2, 3, 6])
def test_a_groups_cutpoints_give_its_histogram_a_dirichlet_density(max_k):
    trials = tva.simulate(tva.paradigm("combitva", 36), tva.draw_population(2, seed=0, K=2), seed=0)
    bound = bound_model(tva.Model(max_k=max_k, lapses=False), trials, group=True)
    model = build_model(bound)
    point, histogram = random_point(model, max_k), evaluator(model, ["m"])
    change = jacobian(
        lambda y: histogram(point | {"cutpoints_gaps__": y})[0][:-1], point["cutpoints_gaps__"]
    )
    prior = stats.dirichlet(bound.parameters["m"].prior.concentrations(max_k))
    expected = prior.logpdf(histogram(point)[0]) + np.linalg.slogdet(change)[1]
    found = model.compile_logp([model["cutpoints"]], mode=PYTHON)(point)
    assert found == pytest.approx(expected, abs=1e-5)
    assert bound.task.has("K_width") == (max_k > 2)


@pytest.mark.parametrize(
    ("transform", "ends"),
    [
        (Lead(20.0, 3.0), (-6, 4)),
        (Softplus(0, 2, 50), (-6, 200)),
        (Softplus(0, 2, np.inf), (-6, 200)),
        (Within(1.0, 6.0), (-5, 5)),
        (Within(None, 6.0), (-5, 3)),
        (Within(1.0, None), (-5, 3)),
    ],
)
def test_a_coordinate_has_the_right_jacobian(transform, ends):
    x = np.linspace(*ends, 30)
    behind, value, ahead = (transform.value(x + step, NUMPY) for step in (-1e-6, 0, 1e-6))
    slope = abs(ahead - behind) / 2e-6
    np.testing.assert_allclose(transform.log_jacobian(x, NUMPY), np.log(slope), atol=1e-5)
    np.testing.assert_allclose(transform.coordinate(value, NUMPY), x, atol=1e-9)


@pytest.mark.parametrize("threshold", ["gaussian", "constant"])
def test_recentring_and_edges_leave_the_population_density_as_stated(threshold):
    """Whatever the coordinates, the deviations are multivariate normal, and not cut at an edge."""
    people = tva.draw_population(3, seed=0).merge(
        tva.draw_population(2, seed=0)[[]].assign(dose=["low", "high"]), how="cross"
    )
    trials = tva.simulate(tva.paradigm("combitva", trials=36), people, seed=0)
    formulas = ["C + t0 ~ dose + (1 + dose | p | subject)"]
    options = {"capacity": "traditional", "weights": "equal", "lapses": False}
    bound = bound_model(
        tva.Model(threshold=threshold, formulas=formulas, **options), trials, group=True
    )
    densities, rng = Densities(bound), np.random.default_rng(1)
    shape = densities.pooling.centring.precision.shape
    trade_off = np.zeros((*shape, shape[1]))
    free = [i for i, effect in enumerate(bound.varying) if not effect.block]
    trade_off[..., free[0]] = rng.normal(0, 1, shape)
    trade_off[:, free[0]] = 0
    densities.recentre(Centring(rng.gamma(1, 2, shape), rng.normal(0, 1, shape), trade_off))
    places, start = densities.layout.places, densities.layout.start
    x = start + rng.normal(0, 0.4, len(start))

    def supplied(latent):
        moved = x.copy()
        moved[places[SUBJECTS].ravel()] = latent
        return free_variables(
            bound,
            densities.data,
            lambda free: free.transform.value(moved[places[free.name]], NUMPY),
            NUMPY,
        )

    latent = x[places[SUBJECTS].ravel()]
    drawn, correction = supplied(latent)
    correlation = np.eye(shape[1])
    members = [i for i, effect in enumerate(bound.varying) if effect.block == "p"]
    correlation[np.ix_(members, members)] = drawn.correlations[0]
    sd = np.concatenate(list(drawn.spreads.values()))
    population = stats.multivariate_normal(cov=correlation * np.outer(sd, sd))
    change = jacobian(lambda y: supplied(y).drawn.deviation.ravel(), latent)
    expected = population.logpdf(drawn.deviation).sum() + np.linalg.slogdet(change)[1]
    assert stats.norm.logpdf(latent).sum() + correction == pytest.approx(expected, abs=1e-4)
    assert np.isfinite(trial_log_likelihoods(bound, drawn[None])).all()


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
    bound = bound_model(tva.Model(formulas="K + t0 + w ~ group", **options), trials, group=True)
    model = build_model(bound)
    point = random_point(model, 1)
    names = [rv.name for rv in (*model.free_RVs, *model.deterministics)]
    values = (value[None] for value in evaluator(model, names)(point))
    drawn = draws_of(bound, dict(zip(names, values, strict=True)))
    expected = trial_log_likelihoods(bound, drawn).sum()
    assert np.isfinite(expected)
    assert model.compile_logp([model["report"]], mode=PYTHON)(point) == pytest.approx(expected)


SIDES = {"left": [1, 2, 3], "right": [4, 5, 6]}


@pytest.mark.parametrize("formula", ["", "C + K + t0 ~ cue * age"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"capacity": "traditional", "threshold": "constant", "weights": "equal"},
        {"capacity": "probit", "threshold": "exponential", "guessing": False},
        {"fixed": {"sigma0": 8, "guess": 0.2, "w": [1, 2, 1, 1, 1, 1]}, "bounds": {"C": (5, 300)}},
        {"weights": "region", "speed": "region", "selectivity": "location", "regions": SIDES},
    ],
    ids=["default", "traditional", "probit", "fixed", "regions"],
)
def test_every_graph_that_is_compiled_agrees_with_numpy(options, formula, monkeypatch):
    """Tensors, unlike arrays, broadcast only along axes that are known to have length 1."""
    # Rewriting makes sums of more terms than PyTensor can add in Python.
    monkeypatch.setattr("tva_bayes.backend.gradients.rewrite_graph", lambda value, **_: value)
    people = tva.draw_population(2, seed=0).merge(pd.DataFrame({"cue": ["a", "b"]}), how="cross")
    trials = tva.simulate(tva.paradigm("combitva", 36), people, seed=0)
    trials["age"] = "trial", np.arange(trials.sizes["trial"]) % 5.0
    trials["masked"] = "trial", np.arange(trials.sizes["trial"]) % 7 > 0
    model = tva.Model(formulas=[formula] if formula else [], **options)

    def evaluated(graph, x):
        as_written = pytensor.compile.mode.Mode("py", None)
        value, gradient = pytensor.function([graph.x], graph[1:], mode=as_written)(x)
        assert np.isfinite(gradient).all()
        return value

    for group in True, False:
        densities = Densities(bound := bound_model(model, trials, group=group))
        places, x = densities.layout.places, densities.layout.start + 0.1
        graph = density_graph(bound, {"model": densities.data, "places": places}, densities.layout)
        expected = at_coordinates(bound, densities.data, partial(cut, x, places), NUMPY)[1]()
        assert evaluated(graph, x) == pytest.approx(expected)

    coordinates = Coordinates(bound)
    x = coordinates.point(densities.draws(x[None])[0])
    graph = likelihood_graph(bound, {"model": densities.data, "scales": coordinates.scales})
    expected = trial_log_likelihoods(bound, coordinates.draws(x[None])).sum()
    assert evaluated(graph, x) == pytest.approx(expected)


def cut(x, places, free):
    return x[places[free.name]]
