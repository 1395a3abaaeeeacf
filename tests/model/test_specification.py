import json
import math
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import tva_bayes as tva
from tva_bayes.families.capacities import HISTOGRAM_PRIOR
from tva_bayes.families.priors import Prior, matching_capacity_prior
from tva_bayes.model.bound import bound_model

RICH = tva.Model(
    capacity="traditional",
    weights="region",
    regions={"left": [1, 2, 3], "right": [4, 5, 6]},
    priors={"mu0": "Normal( 12.5, 9 )", "C": {"effect": "normal(0, 0.2)"}},
    fixed={"alpha": 0.5},
    bounds={"t0": (0, None), "K": [1, 4]},
    formulas="C + sigma0 ~ condition",
)


def test_a_model_survives_json_and_pickle():
    assert tva.Model.from_dict(json.loads(json.dumps(RICH.to_dict()))) == RICH
    assert hash(pickle.loads(pickle.dumps(RICH))) == hash(RICH)
    assert RICH.priors == {"t0": "normal(12.5, 9)", "C.effect": "normal(0, 0.2)"}
    assert RICH.bounds["t0"] == (0, math.inf)


def test_a_variant_drops_only_what_no_longer_applies():
    variant = RICH.variant(capacity="free", threshold="constant")
    assert variant.formulas == ("C ~ condition",)
    assert variant.bounds == {"t0": (0, math.inf)}
    assert (variant.fixed, variant.priors) == (RICH.fixed, RICH.priors)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": "fre"}, "Did you mean 'free'"),
        ({"priors": {"c": "normal(1, 1)"}}, "no prior on 'c'"),
        ({"priors": {"C": "normal(50)"}}, r"normal\(mean, sd\)"),
        ({"priors": {"C": "normal(50, -1)"}}, "above 0"),
        ({"priors": {"C": "50"}}, "should look like"),
        ({"priors": {"m": "normal(0, 1)"}}, "Use dirichlet"),
        ({"threshold": "constant", "fixed": {"sigma0": 3}}, "no parameter 'sigma0'"),
        ({"bounds": {"K": (1, 4)}}, "max_k"),
        ({"bounds": {"t0": (5, 0)}}, r"\[lower, upper\]"),
        ({"weights": "region"}, "Name the regions"),
        ({"priors": {"kappa": "lognormal(5, 1)"}}, "no longer have kappa"),
        ({"max_k": 2.5}, "whole number"),
        ({"formulas": ["speed ~ group"]}, "no parameter 'speed'"),
        ({"formulas": ["C ~ a", "C ~ b"]}, "two formulas"),
        ({"formulas": ["C ~ (1 | site)"]}, "only by subject"),
        ({"formulas": ["C = group"]}, "should look like"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(tva.InputError, match=message):
        tva.Model(**options)


def test_an_error_in_a_model_file_names_the_file_and_line(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('capacity = "free"\nthreshold = constant\n')
    with pytest.raises(tva.InputError, match=r"mine\.toml.*line 2"):
        tva.Model.from_toml(path)
    path.write_text('\ufeffcapacity = "traditional"\r\n[bounds]\r\nt0 = [0, inf]\r\n', "utf-8")
    assert tva.Model.from_toml(path) == tva.Model(capacity="traditional", bounds={"t0": (0, None)})


@pytest.mark.parametrize("max_k", [2, 6, 12, 20])
def test_the_traditional_prior_matches_the_dirichlets_mean_capacity(max_k):
    k = np.arange(1, max_k + 1)
    histogram = stats.dirichlet(HISTOGRAM_PRIOR.concentrations(max_k))
    mean, sd = matching_capacity_prior(HISTOGRAM_PRIOR, max_k).arguments
    matched = stats.truncnorm((1 - mean) / sd, (max_k - mean) / sd, mean, sd)
    assert matched.mean() == pytest.approx(histogram.mean() @ k, abs=0.01)
    assert matched.std() == pytest.approx(np.sqrt(k @ histogram.cov() @ k), abs=0.01)


def test_the_dirichlets_total_does_not_grow_with_the_display():
    six, twenty = (HISTOGRAM_PRIOR.concentrations(size) for size in (6, 20))
    assert six.sum() == pytest.approx(twenty.sum())
    assert twenty[8:].sum() < 0.05 * twenty.sum()


@pytest.mark.parametrize(
    "prior", ["normal(40, 30)", "lognormal(40, 1)", "gamma(40, 20)", "uniform(5, 90)"]
)
def test_a_bounded_prior_integrates_to_one(prior):
    model = tva.Model(priors={"C": prior}, bounds={"C": (20, 70)})
    parameter = bound_model(model, tva.paradigm("combitva")).parameters["C"]
    assert parameter.prior == Prior.parse(prior)
    mass = integrate.quad(lambda c: np.exp(parameter.log_prior(np.array([c]))), 20, 70)[0]
    assert mass == pytest.approx(1)


def test_lapses_are_on_by_default_where_the_displays_can_reveal_them():
    people = tva.draw_population(2, seed=0)
    trials = tva.simulate("combitva", people, seed=0)
    pairs = trials.isel(trial=trials["target"].values.sum(axis=1) == 2)
    for group in False, True:
        assert bound_model(tva.Model(), trials, group=group).task.has("lapse")
        assert not bound_model(tva.Model(), pairs, group=group).task.has("lapse")
        assert not bound_model(tva.Model(lapses=False), trials, group=group).task.has("lapse")
        assert (
            bound_model(tva.Model(capacity="traditional"), trials, group=group).task.has("lapse")
            == group
        )
        assert not bound_model(tva.Model(capacity="probit"), trials, group=group).task.has("lapse")
