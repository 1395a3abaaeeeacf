import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from group import study
from group.made_up import made_up_fit

import tva_bayes as tva
from tva_bayes.backend.machine_code import NativeFunction
from tva_bayes.cli import main
from tva_bayes.cli.folder import RECORD
from tva_bayes.inference.group.fit import prepare_group


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture
def no_compiling(monkeypatch):
    monkeypatch.setattr(NativeFunction, "__init__", lambda *_: pytest.fail("It compiled."))


def edited(path, tmp_path, change):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    change(table).to_csv(tmp_path / "edited.csv", index=False)
    return tmp_path / "edited.csv"


def set_cell(column, row, value):
    return lambda table: table.assign(**{column: table[column].mask(table.index == row, value)})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, ["--formula=C ~ grop"], "Did you mean 'group'"),
        (set_cell("group", 3, ""), ["--formula=C ~ group"], "line 5: 'group' is missing"),
        (lambda t: t.assign(site=t["group"]), ["--formula=C ~ group + site"], "rank-deficient"),
        (
            set_cell("group", 7, "patient"),
            ["--formula=C ~ group * visit"],
            r"edited.csv, line 9: subject s1 has group 'patient' here, but 'control'",
        ),
        (set_cell("group", 7, "patient"), ["--by=group"], "line 9: subject s1 has group"),
        (None, ["--method=ml"], "no maximum-likelihood method"),
        (None, ["--patient=s9"], "no subject 's9'"),
        (None, ["--controls=group=control"], "goes with --patient"),
        (None, ["--formula=C ~ group", "--patient=s8", "--controls=group=well"], "no level"),
        (None, ["--where=subject == s1"], "at least two subjects"),
    ],
)
@pytest.mark.usefixtures("no_compiling")
def test_bad_input_is_refused_before_compiling(
    small_file, tmp_path, capsys, change, options, message
):
    path = edited(small_file, tmp_path, change) if change else small_file
    assert run("group", path, *options, "--out", tmp_path / "out") == 2
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("left_out", "formula"),
    [
        (lambda s, cued: cued & np.isin(s, ["s01", "s02", "s08"]), "C ~ cue"),
        (lambda s, cued: cued & ~np.isin(s, ["s01", "s08"]), "C ~ cue"),
        (lambda s, cued: (cued == (s < "s07")) & (s != "s01"), "C ~ cue + (1 + cue | subject)"),
    ],
    ids=["some drop out", "a few come back", "a random slope says so"],
)
def test_unbalanced_within_subject_factors_pass(trials, left_out, formula):
    kept = ~left_out(trials["subject"].values, trials["cue"].values == "valid")
    design = prepare_group(tva.Model(formulas=formula), trials.isel(trial=kept)).bound
    assert design.predictors["C"].names == ["cue[valid]"]


@pytest.mark.slow
def test_the_command_finds_the_effect_and_writes_everything(small_runs):
    folder = small_runs[0]
    table = pd.read_csv(folder / "population.csv")
    assert " ".join(table).startswith("parameter term estimate sd lower upper r_hat ess ")
    row = table.set_index(["parameter", "term"]).loc["C", "group[patient]"]
    assert row["lower"] < -np.log(3) < row["upper"] < 0
    assert row["bf10"] > 30
    assert pd.read_csv(folder / "estimates.csv")["converged"].tolist() == [True] * 8
    assert pd.read_csv(folder / "patients.csv").set_index("parameter").loc["C", "z_upper"] < -2
    again = tva.contrasts(tva.load_fit(folder / "group.nc"))["estimate"]
    np.testing.assert_allclose(again, pd.read_csv(folder / "contrasts.csv")["estimate"])
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert re.search(r"C differs with group \(patient against control\): it is .* Hz lower", page)
    assert "s8&#39;s C is below the range" in page


@pytest.mark.slow
def test_an_interrupted_run_uses_its_saved_fit(small_runs, small_file, tmp_path, monkeypatch):
    folder = shutil.copytree(small_runs[1], tmp_path / "out")
    record = json.loads((folder / RECORD).read_text())
    (folder / RECORD).write_text(json.dumps(record | {"status": None, "written": {}}))
    (folder / "report.html").unlink()
    monkeypatch.setattr(
        "tva_bayes.inference.group.fit.sample_group", lambda *_, **__: pytest.fail()
    )
    fit = tva.load_fit(folder / "group.nc")
    fit["estimates"]["problems"] = xr.Variable("unit", ["The chains disagree.", *[""] * 7])
    tva.save_fit(fit, folder / "group.nc", overwrite=True)
    # One subject's failure is enough for the status.
    assert run("group", small_file, *study.SMALL, "--out", folder) == 3
    assert "Do not use the estimates of s1." in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_by_fits_each_level_and_a_short_run_is_not_passed_off(small_file, tmp_path, capsys):
    short = "--draws=40", "--tune=100", "--chains=2", "--retries=0", "--by=visit"
    assert run("group", small_file, *study.SMALL, *short, "--out", tmp_path) == 3
    table = pd.read_csv(tmp_path / "population.csv")
    assert set(table["visit"]) == {"first", "second"}
    assert not table["converged"].any()
    assert "Hz" not in capsys.readouterr().out
    assert "No conclusion is drawn" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_patient_is_kept_out_of_the_controls(small_runs, small_file, tmp_path):
    def add_patient(table):
        slow = table[table["subject"] == "s8"].assign(subject="../case")
        return pd.concat([table, slow.assign(exposure=slow["exposure"].astype(float) * 10)])

    path = edited(small_file, tmp_path, add_patient)
    assert run("group", path, *study.SMALL, "--patient=../case", "--out", tmp_path / "out") == 0
    for name in "population.csv", "estimates.csv":
        assert (tmp_path / "out" / name).read_bytes() == (small_runs[1] / name).read_bytes()
    found = pd.read_csv(tmp_path / "out" / "patients.csv").set_index("parameter")
    assert found.loc["C", "percentile"] < 2.5
    assert len(list((tmp_path / "out" / "patients").glob("*.nc"))) == 1


@pytest.mark.slow
def test_reports_and_figures_from_python(trials, tmp_path):
    odd = np.where(trials["group"].values == "patient", "<b>$x^$", "=1+1").astype(object)
    trials = trials.assign(group=("trial", odd))
    model = tva.Model(formulas="C ~ group * age + cue", lapses=False)
    fit = made_up_fit(trials, model, noise=0.01)
    tva.write_report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x^$" in page
    assert "<b>$" not in page
    assert page.count("data:image/") > 12

    points = tva.plot_forest(fit).axes[0].collections[1].get_offsets()[:, 0]
    assert np.asarray(points) == pytest.approx([50] * 4, rel=0.01)
    assert len(tva.plot_group_check(fit).axes) == 4
    alone = tva.estimates(fit).assign(C=lambda table: table["C"] + 0.001)
    panel = tva.plot_shrinkage(fit, alone).axes[0]
    x, y = np.asarray(panel.collections[0].get_offsets()).T
    assert x - y == pytest.approx([0.001] * 12)
    assert tva.plot_forest(made_up_fit(trials, model, problems=["Bad."])).get_suptitle()
