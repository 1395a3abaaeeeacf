"""ArviZ's own functions work on either kind of fit."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest

import tva_bayes as tva

GROUPS = {"posterior", "prior", "log_prior", "log_likelihood", "posterior_predictive"}


@pytest.fixture(scope="module")
def single_fit():
    return tva.fit(tva.simulate("combitva", tva.draw_population(1, seed=0), seed=0))


@pytest.fixture(params=["single_fit", "study_fit"])
def fit(request):
    return request.getfixturevalue(request.param)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_summarises_plots_and_compares(fit):
    data = tva.to_arviz(fit, draws=100)
    assert set(data.children) >= GROUPS
    names = " ".join(az.summary(data).index)
    assert not any(word in names for word in ("latent", "standardized", "contrast", "deviation"))
    az.plot_trace(data, var_names=["K", "C"], backend="matplotlib")
    az.plot_ppc_rootogram(data, backend="matplotlib")
    az.plot_prior_posterior(data, var_names=["t0"], backend="matplotlib")
    plt.close("all")
    assert np.isfinite(az.psense(data, var_names=["C"])["C"]).all()
    worse = data.copy()
    worse["log_likelihood"] = data["log_likelihood"].dataset - 0.1
    assert az.compare({"worse": worse, "ours": data}).index[0] == "ours"


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_its_loo_and_scores_agree_with_ours(fit):
    data = tva.to_arviz(fit)
    assert az.loo(data).elpd == pytest.approx(tva.loo(fit).elpd, abs=1)
    observed = fit["trials"]["reported"].sum("location")
    assert (data["observed_data"]["score"] == observed).all()
    predicted = data["posterior_predictive"]["score"].mean().item()
    assert predicted == pytest.approx(observed.mean().item(), abs=0.1)


def test_each_persons_draws_are_in_their_own_units(study_fit):
    posterior, table = tva.to_arviz(study_fit)["posterior"], tva.estimates(study_fit)
    for name in "K", "C", "t0", "alpha":
        means = posterior[f"{name}_subject"].mean(["chain", "draw"])
        np.testing.assert_allclose(means, table[name], rtol=1e-4)


def test_contrasts_take_one_subjects_fit(single_fit):
    found = tva.contrasts(single_fit).set_index("parameter")["estimate"]
    assert found["K"] == pytest.approx(tva.estimates(single_fit)["K"][0])
