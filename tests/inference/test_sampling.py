import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import tva_bayes as tva
from tva_bayes.backend import machine_code as native
from tva_bayes.inference import sampling
from tva_bayes.inference.diagnostics import Verdict, diagnose, judge
from tva_bayes.inference.view import FitView

TRUTH = {"m": [0.05, 0.25, 0.4, 0.25, 0.05, 0], "C": 55, "t0": 16, "sigma0": 8, "alpha": 0.5}


@pytest.fixture(scope="module")
def trials():
    return tva.simulate("combitva", TRUTH, seed=0)


@pytest.fixture(scope="module")
def fit(trials):
    return tva.fit(trials, cores=2)


def test_the_posterior_finds_the_truth_and_passes_arviz_checks(fit):
    row = tva.estimates(fit).iloc[0]
    for name, value in {"K": 3, "C": 55, "t0": 16, "sigma0": 8, "alpha": 0.5}.items():
        assert abs(row[name] - value) < 3 * row[f"{name}_sd"]
        assert row[name] == pytest.approx(fit["posterior"][name].mean().item())
    summary = az.summary(fit, round_to="none")
    assert row["converged"]
    assert fit["posterior"].sizes["chain"] == 4
    assert row["r_hat"] == pytest.approx(summary["r_hat"].max())
    assert row["ess_bulk"] == pytest.approx(summary["ess_bulk"].min())
    assert summary["r_hat"].max() <= 1.01
    assert summary[["ess_bulk", "ess_tail"]].min(axis=None) >= 400


def test_the_posterior_agrees_with_importance_sampling_from_the_prior():
    """On few trials the prior is a good proposal, and needs none of the model's code."""
    trials = tva.simulate(tva.paradigm("combitva", trials=36), TRUTH, seed=1).isel(
        trial=slice(0, 36, 3)
    )
    fit = tva.fit(trials, tva.Model(lapses=False, guessing=False))
    rng, count = np.random.default_rng(0), 100_000
    m = rng.dirichlet(np.array([1, 1, 1, 1, 0.5, 0.25]) * 2 / 4.75, count)
    c, alpha = rng.lognormal(np.log([50, 0.6]), 1, (count, 2)).T
    t0, sigma0 = rng.normal(20, 30, count), stats.truncnorm(-0.5, np.inf, 5, 10).rvs(count, rng)
    w = rng.lognormal(0, 1, (count, 1, 6))
    w = w * (trials["target"].values + alpha[:, None, None] * trials["distractor"].values)
    logp = tva.report_logp(
        rates=c[:, None, None] * w / w.sum(axis=-1, keepdims=True),
        distractor=trials["distractor"],
        reported=trials["reported"],
        exposure=trials["exposure"],
        m=np.pad(m, ((0, 0), (1, 0)))[:, None],
        mu0=t0[:, None],
        sigma0=sigma0[:, None],
    ).sum(axis=1)
    weight = np.exp(logp - logp.max())
    effective = weight.sum() ** 2 / (weight**2).sum()
    assert effective > 100
    for name, values in {"K": m @ np.arange(1, 7), "C": c, "t0": t0, "sigma0": sigma0}.items():
        draws = fit["posterior"][name]
        error = draws.std().item() * np.sqrt(1 / effective + 1 / fit.attrs["ess_bulk"])
        assert abs(draws.mean().item() - np.average(values, weights=weight)) < 4 * error


def test_a_seed_gives_the_same_fit_however_the_work_is_split(trials, fit, monkeypatch):
    monkeypatch.setattr(native.NativeFunction, "__init__", None)  # Nothing may compile again.
    other = tva.simulate("combitva", TRUTH | {"subject": "other"}, seed=5)
    together = tva.fit_subjects(xr.concat([other, trials], "trial"), cores=1, progress=False)
    xr.testing.assert_identical(together[1]["posterior"].dataset, fit["posterior"].dataset)
    assert not together[0]["posterior"].dataset.equals(fit["posterior"].dataset)
    assert not tva.fit(trials, seed=1)["posterior"].dataset.equals(fit["posterior"].dataset)


def test_a_failed_fit_is_rerun_more_carefully_and_marked_if_it_still_fails(trials):
    short = {"draws": 150, "tune": 150}
    failed = tva.fit(trials, sampler=tva.Sampler(retries=0, **short))
    row = tva.estimates(failed).iloc[0]
    assert not row["converged"]
    assert "draws=10000" in row["problems"]
    rerun = tva.fit(trials, sampler=tva.Sampler(**short))
    assert rerun.attrs["converged"]
    assert rerun.attrs["attempts"] > 1


@pytest.mark.parametrize(("r_hat", "is_kept"), [(1.02, True), (1.2, False)])
def test_a_run_that_was_only_short_is_extended(trials, monkeypatch, r_hat, is_kept):
    first = tva.fit(trials, sampler=tva.Sampler(draws=50, retries=0))["posterior"]["C"]
    monkeypatch.setattr(sampling, "judge", lambda *_: Verdict(r_hat, 90.0, 90.0, 0, ["Too few."]))
    longer = tva.fit(trials, sampler=tva.Sampler(draws=50, retries=1))["posterior"]["C"]
    assert longer["draw"].values.tolist() == list(range(100))
    assert np.array_equal(longer[:, :50], first) == is_kept
    assert not np.array_equal(longer[:, 50:], first)


def test_divergences_alone_fail_a_fit_and_shorten_the_steps():
    table = pd.DataFrame([[1.0, 900, 900]], ["C"], ["r_hat", "ess_bulk", "ess_tail"])
    assert not judge(table).problems
    verdict = judge(table, divergences=1)
    assert "diverged" in verdict.problems[0]
    careful = sampling._more_careful(tva.Sampler(), verdict, 15)
    assert careful.target_accept > tva.Sampler().target_accept
    assert careful.draws == tva.Sampler().draws


@pytest.mark.parametrize("damage", ["stuck", "apart", "nan", "all stuck"])
def test_bad_chains_never_pass(damage):
    draws = np.random.default_rng(0).standard_normal((4, 1000, 1))
    draws[0] = {"stuck": 0, "apart": draws[0] + 0.5, "nan": np.nan, "all stuck": 0}[damage]
    draws *= damage != "all stuck"
    assert judge(pd.DataFrame(diagnose(draws), ["C"], ["r_hat", "ess_bulk", "ess_tail"])).problems


def test_a_loaded_fit_is_the_fresh_one(fit, tmp_path):
    tva.save_fit(fit, tmp_path / "fit.nc")
    loaded = tva.load_fit(tmp_path / "fit.nc")
    assert loaded.drop_nodes("trials").identical(fit.drop_nodes("trials"))
    assert loaded["trials"].equals(fit["trials"])
    assert FitView(loaded).stated_model == tva.Model()
    assert FitView(loaded).model == tva.Model(lapses=True, guessing=True, alphabet=20)
    pd.testing.assert_frame_equal(tva.estimates(loaded), tva.estimates(fit))
    points = loaded["sample_stats"]["unconstrained_draw"].values
    density = FitView(loaded).densities.posterior().values(points)
    np.testing.assert_allclose(density, fit["sample_stats"]["lp"], rtol=1e-12)
    with pytest.raises(tva.InputError, match="already exists"):
        tva.save_fit(fit, tmp_path / "fit.nc")


@pytest.mark.filterwarnings("error::UserWarning")
def test_any_text_in_the_trials_survives_being_saved_twice(trials, tmp_path):
    odd = np.resize(np.array(["", "Ærø 東京 ", "a\nb", " x", "😀"], object), trials.sizes["trial"])
    columns = {"string1": odd, "visit2": odd.astype(str), "blank": np.full_like(odd, "")}
    found = tva.fit(trials.assign({k: ("trial", v) for k, v in columns.items()}), method="ml")
    for path in tmp_path / "first.nc", tmp_path / "second.nc":
        tva.save_fit(found, path, keep=list(columns))
        found = tva.load_fit(path)
        for name, values in (columns | {"letters": trials["letters"].values}).items():
            assert found["trials"][name].dtype.kind == "U"
            assert found["trials"][name].values.tolist() == values.tolist()


def test_the_compiled_gradient_matches_differences(fit):
    density = FitView(fit).densities.posterior()
    x = fit["sample_stats"]["unconstrained_draw"].values[0, 0]
    steps = 1e-5 * np.eye(len(x))
    expected = (density.values(x + steps) - density.values(x - steps)) / 2e-5
    np.testing.assert_allclose(density(x)[1], expected, rtol=1e-5, atol=1e-5)
