import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bs4 import BeautifulSoup
from evidence.small import BASE, KINDS, log_integral, logp_over_prior, small_trials

import tva_bayes as tva
from tva_bayes.analysis.comparison import running as comparing
from tva_bayes.analysis.comparison.candidates import labelled
from tva_bayes.cli import main
from tva_bayes.report.comparison.conclusion import conclusion

ODD_NAME = "=<b>$x$"
PAIR = KINDS["traditional-constant"], KINDS["free-constant"]
QUIET = {"cores": 1, "progress": False, "replicates": 3}


@pytest.fixture(scope="module")
def study():
    """The small subject, one whose capacity varies widely, and one who reports nothing."""
    exposure = np.resize([10, 20, 50, 100, 200, 400], 360)
    rates = np.full((len(exposure), 3), 20.0)
    reported = tva.simulate_reports(
        rates=rates, exposure=exposure, m=[0, 0.5, 0, 0.5], mu0=15, seed=0
    )
    parts = [
        tva.make_trials(exposure=exposure, target=True, distractor=False, reported=r, subject=name)
        for name, r in ((ODD_NAME, reported), ("silent", reported & False))
    ]
    return xr.concat([small_trials(), *parts], "trial")


@pytest.fixture(scope="module")
def inputs(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    tva.write_csv(study, folder / "trials.csv")
    priors = "\n".join(f'{name} = "{prior}"' for name, prior in BASE.priors.items())
    (folder / "base.toml").write_text(f'weights = "equal"\n[priors]\n{priors}')
    return folder


def run(*arguments):
    return main(["compare", *map(str, arguments), "--cores", "1", "--replicates", "3"])


@pytest.fixture(scope="module")
def out(inputs):
    assert run(inputs / "trials.csv", "--model", inputs / "base.toml", "--out", inputs / "out") == 3
    return inputs / "out"


def test_the_evidence_table(out):
    table = pd.read_csv(out / "evidence.csv")
    assert {"bridge_se", "laplace_mcmc", "paper", "elpd_loo", "K_min"} <= set(table)
    small, varied, silent = (table.iloc[i : i + 4] for i in (0, 4, 8))
    assert list(small["capacity"] + "-" + small["threshold"]) == list(KINDS)
    truth = np.array([log_integral(logp_over_prior(kind)) for kind in KINDS])
    np.testing.assert_allclose(small["bridge"], truth, atol=0.1)
    np.testing.assert_allclose(small["probability"], np.exp(truth) / np.exp(truth).sum(), atol=0.03)
    assert list(small["parameters"]) == [3, 4, 4, 5]
    np.testing.assert_allclose(small["bic"], small["parameters"] * np.log(48) - 2 * small["loglik"])
    assert varied["subject"].iloc[0] == f"'{ODD_NAME}"
    assert varied["probability"].iloc[2:].sum() > 0.999
    assert varied[["K_min", "K_max"]].iloc[2].tolist() == [1, 3]
    assert silent[["bridge", "probability", "bic"]].isna().all(axis=None)
    assert silent["problems"].str.contains("No target was reported").all()


def test_the_other_tables(out):
    evidence = pd.read_csv(out / "evidence.csv").set_index(["subject", "model"])
    tests = pd.read_csv(out / "tests.csv")
    larger, simpler = (
        evidence["loglik"].loc[list(zip(tests["subject"], tests[side], strict=True))].to_numpy()
        for side in ("larger", "simpler")
    )
    np.testing.assert_allclose(tests["chi2"], 2 * (larger - simpler), atol=0.02)
    summed = pd.read_csv(out / "summed_tests.csv")
    np.testing.assert_allclose(summed["chi2"], tests["chi2"].to_numpy().reshape(2, 4).sum(axis=0))
    assert pd.read_csv(out / "selection.csv")["best_for"].sum() == 2

    factors = pd.read_csv(out / "bayes_factors.csv").set_index(
        ["subject", "model", "against", "prior"]
    )
    found = factors.loc[("1", PAIR[1].label, PAIR[0].label, "capacity narrower")]
    free, traditional = (
        log_integral(logp_over_prior(f"{kind}-constant", total=4.8))
        for kind in ("free", "traditional")
    )
    assert found["log_bf"] == pytest.approx(free - traditional, abs=0.1)

    curves = pd.read_csv(out / "curves.csv")
    longest = curves[curves["exposure"] == 400].set_index("model")["score"]
    assert longest[PAIR[1].label] == pytest.approx(2, abs=0.2)


def test_the_report(out):
    page = BeautifulSoup((out / "report.html").read_text(encoding="utf-8"), "html.parser")
    text = page.get_text(" ")
    for part in (
        "1 of 3 are left out",
        "of 2 subjects",
        "Table 1",
        "protected exceedance",
        ODD_NAME,
    ):
        assert part in text
    assert not re.search(r"\bnan\b", text)
    assert not page.find("b", string="$x$")
    assert len(page.find_all("img")) == 5  # Probabilities, K, t0 and two subjects' curves.


def test_a_run_goes_on_where_it_stopped(study, tmp_path, monkeypatch):
    trials, examine, calls = study.isel(trial=slice(0, 120)), comparing.examine, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return examine(*arguments)

    whole = tva.compare(trials, PAIR, **QUIET)
    monkeypatch.setattr(comparing, "examine", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tva.compare(trials, PAIR, folder=tmp_path, **QUIET)
    resumed = tva.compare(trials, PAIR, folder=tmp_path, **QUIET)
    assert len(calls) == 3
    for table in "evidence", "bayes_factors", "summed_tests", "curves":
        pd.testing.assert_frame_equal(getattr(resumed, table), getattr(whole, table))
    with pytest.raises(tva.InputError, match="other trials or settings"):
        tva.compare(trials, PAIR, folder=tmp_path, seed=1, **QUIET)
    found = whole.to_xarray()["bridge"].sel(subject="1")
    assert found.values.tolist() == whole.evidence["bridge"][:2].tolist()


def test_saved_fits_give_the_same_as_trials(small_fit, out, tmp_path, capsys):
    for kind in "traditional-constant", "free-constant":
        tva.save_fit(small_fit(kind), tmp_path / kind / "1.nc")
    folders = tmp_path / "traditional-constant", tmp_path / "free-constant"
    assert run(*folders, "--out", tmp_path / "out") == 0
    assert "log Bayes factor" in capsys.readouterr().out
    found, expected = (pd.read_csv(f / "evidence.csv") for f in (tmp_path / "out", out))
    for column in "bridge", "elpd_loo", "bic":
        np.testing.assert_allclose(found[column], expected[column][[0, 2]])
    assert run(*folders, "--where", "exposure > 10", "--out", tmp_path / "other") == 2


@pytest.mark.slow
def test_model_files_and_by(study, tmp_path):
    shared = {name: prior for name, prior in BASE.priors.items() if name != "sigma0"}
    priors = "\n".join(f"{name} = {json.dumps(prior)}" for name, prior in shared.items())
    options = []
    for capacity in "traditional", "free":
        (tmp_path / f"{capacity}.toml").write_text(f'capacity = "{capacity}"\n[priors]\n{priors}')
        options += ["--model", tmp_path / f"{capacity}.toml"]
    trials = study.isel(trial=slice(48, 408))
    tva.write_csv(trials.assign(model=("trial", np.repeat([1.0, 2], 180))), tmp_path / "t.csv")
    options += ["--weights", "equal", "--threshold", "constant", "--by", "model"]
    assert run(tmp_path / "t.csv", *options, "--out", tmp_path / "out") == 0
    table = pd.read_csv(tmp_path / "out" / "evidence.csv")
    assert table["model_column"].tolist() == [1, 1, 2, 2]
    assert table["capacity"].tolist() == ["traditional", "free"] * 2


def test_an_unconverged_fit_decides_nothing(small_fit, stuck_fit, tmp_path):
    found = tva.compare([stuck_fit, small_fit("free-constant")], **QUIET)
    assert found.evidence["bridge_reliable"].tolist() == [False, True]
    assert found.evidence[["log_bf", "probability"]].isna().all(axis=None)
    assert not found.bayes_factors["reliable"].any()
    assert found.selection()["best_for"].sum() == 0
    assert conclusion(found)[0].startswith("No conclusion")
    tva.write_comparison(found, tmp_path)
    with pytest.raises(tva.InputError, match="already exists"):
        tva.write_comparison(found, tmp_path)


def test_only_the_same_observations_compare(small_fit):
    fewer = tva.fit(small_trials().isel(trial=slice(1, None)), PAIR[0], method="ml")
    with pytest.raises(tva.InputError, match="not of the same trials"):
        tva.compare([small_fit("free-constant"), fewer])


def test_models_are_told_apart():
    trials, plain = tva.paradigm("combitva"), tva.Model(lapses=False, guessing=False)
    models = [plain, tva.Model(), plain.replace(formulas=["C ~ dose"])]
    endings = [label.removeprefix(plain.label) for label in labelled(models, trials)]
    assert endings == ["", ", lapses, guessing", ", C ~ dose"]
    with pytest.raises(tva.InputError, match="given twice"):
        labelled([tva.Model(), tva.Model(lapses=True, alphabet=20)], trials)
    with pytest.raises(tva.InputError, match="given twice"):
        labelled([BASE, BASE.replace(name="again")], trials)
    with pytest.raises(tva.InputError, match="from 2 to"):
        labelled([BASE], trials)


def test_the_reports_figures_are_functions():
    models = [KINDS["traditional-constant"], KINDS["free-constant"]]
    found = tva.compare(small_trials(), models, replicates=0, progress=False)
    point = tva.plot_shift(found, "K").axes[2].collections[0].get_offsets()[0]
    assert list(point) == list(found.evidence["K_ml"])
    heights = [
        patch.get_data().values[0] for patch in tva.plot_probabilities(found).axes[0].patches
    ]
    assert heights == pytest.approx(list(found.evidence["probability"].cumsum()))
    observed = tva.plot_curves(found, "1").axes[0].lines[-1].get_ydata()
    assert list(observed) == list(found.observed["score"])
    with pytest.raises(tva.InputError, match="no subject"):
        tva.plot_curves(found, "2")
