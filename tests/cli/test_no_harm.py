"""Commands lose no file, pass on no one's details, and mend what is damaged."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import tva_bayes as tva
from tva_bayes.common.errors import InputError
from tva_bayes.inference import many_subjects as subjects
from tva_bayes.inference.saved import integrity

FAULTS = Path(__file__).parents[1] / "data" / "faults"
OLD_FIT = sorted((Path(__file__).parents[1] / "saved" / "format1").glob("*.nc"))[0]
QUICK = "--method", "ml", "--capacity", "traditional", "--threshold", "constant", "--cores", 1
SECRETS = b"Bertram", b"Lovelace", b"1815-12-10", b"1872-05-18", b"ward_nine"


@pytest.fixture
def clinic(two_people, tmp_path):
    """The options that read two people's trials, with their names and birth dates."""
    table = pd.read_csv(two_people, dtype=str, keep_default_na=False)
    table.replace({"subject": {"s2": "Bertram"}}).to_csv(tmp_path / "ward_nine.csv", index=False)
    (tmp_path / "people.csv").write_text(
        "subject,name,born,group\ns1,Lovelace,1815-12-10,a\nBertram,Russell,1872-05-18,b\n"
    )
    return tmp_path / "ward_nine.csv", "--subjects", tmp_path / "people.csv"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "given",
    [
        ["{d}/*.dat"],
        ["{d}/..", "--pattern", "d/{{subject}}.dat"],
        ["{d}/../link.dat", "--pattern", "{{x}}", "--recode", "subject: link = s1"],
    ],
)
def test_export_never_replaces_what_it_read(cli, tmp_path, given):
    (folder := tmp_path / "d").mkdir()
    (raw := folder / "s1.dat").write_text(text := "2\n1\t50\tBK\t00\tB\n2\t80\tBK\t00\tK\n")
    (tmp_path / "link.dat").hardlink_to(raw)
    given = [part.format(d=folder) for part in given]
    outcome = cli("export", *given, "--where", "condition == 1", "--out", folder, "--overwrite")
    assert outcome.status == 2
    assert "among the input" in outcome.err
    assert raw.read_text() == text


@pytest.mark.parametrize("command", [("fit", *QUICK), ("export",)])
@pytest.mark.parametrize("where", ["subject != Bertram", "born != 1872-05-18"])
def test_what_is_saved_names_nobody_else(cli, clinic, tmp_path, command, where):
    outcome = cli(command[0], *clinic, *command[1:], "--where", where, "--out", tmp_path / "out")
    assert outcome.status == 0
    assert "Bertram" in outcome.out
    for path, content in contents(tmp_path / "out").items():
        assert not [secret for secret in SECRETS if secret in content], path


def test_keep_saves_a_column_and_the_error_names_it(cli, clinic, tmp_path):
    assert cli("fit", *clinic, *QUICK, "--keep", "group", "--out", tmp_path / "out").status == 0
    saved = tva.load_fit(tmp_path / "out" / "fits" / "s1.nc")
    assert set(saved["trials"]["group"].values) == {"a"}
    tva.save_fit(saved, tmp_path / "again.nc")
    assert "group" in tva.load_fit(tmp_path / "again.nc")["trials"]

    predict = "predict", "--fits", tmp_path / "out", "--draws", 20, "--out", tmp_path / "p"
    for more in ("--by", "born"), ("--where", "born == 1815-12-10"):
        assert "--keep born" in cli(*predict, *more).err
    with pytest.raises(InputError, match=r"keep=\['born'\]"):
        tva.compare([saved], [tva.Model(formulas="C ~ born")])
    assert cli(*predict, "--by", "group").status == 0


def test_fits_in_memory_keep_every_column(clinic, tmp_path):
    trials = tva.read_trials(clinic[0], subjects=clinic[2])
    model = tva.Model(capacity="traditional", threshold="constant", method="ml")
    fits = tva.fit_subjects(trials, model, folder=tmp_path / "fits", cores=1, progress=False)
    assert set(fits[0]["trials"]["name"].values) == {"Lovelace"}
    assert "name" not in tva.load_fit(tmp_path / "fits" / "s1.nc")["trials"]


def test_a_colleagues_fit_runs_no_code(cli, tmp_path):
    fit, proof = tva.load_fit(OLD_FIT), tmp_path / "ran"
    trials = fit["trials"].to_dataset()
    code = f"open({str(proof)!r}, 'w')"
    fit["trials"] = xr.DataTree(
        trials.assign(note=("trial", [code, ""] * (trials.sizes["trial"] // 2)))
    )
    formulas = {"formulas": ["C ~ re.enum.bltns.exec(np.max(note))"]}
    fit.attrs["model"] = json.dumps(json.loads(fit.attrs["model"]) | formulas)
    fit.to_netcdf(tmp_path / "theirs.nc")
    for command in "predict", "export":
        outcome = cli(command, "--fits", tmp_path / "theirs.nc", "--out", tmp_path / command)
        assert (outcome.status, "A formula cannot use" in outcome.err) == (2, True)
    assert not proof.exists()


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b[:5000] + bytes(4096) + b[9096:], lambda b: b""],
)
def test_a_damaged_fit_is_made_again(cli, two_people, tmp_path, damage):
    command = "fit", two_people, *QUICK, "--out", tmp_path
    assert cli(*command).status == 0
    estimates, path = (tmp_path / "estimates.csv").read_bytes(), tmp_path / "fits" / "s1.nc"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        tva.load_fit(path)
    outcome = cli(*command)
    assert (outcome.status, "s1.nc is damaged" in outcome.err) == (0, True)
    assert tva.estimates(tva.load_fit(path))["converged"].all()
    assert (tmp_path / "estimates.csv").read_bytes() == estimates


def test_damage_that_makes_hdf5_loop_is_an_error(tmp_path, monkeypatch):
    """An entry of no length in a heap of strings is read for ever."""
    monkeypatch.setattr(integrity, "_LEAST_SECONDS", 2)
    content = bytearray(OLD_FIT.read_bytes())
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 48] = bytes(32)
    (tmp_path / "old.nc").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        tva.load_fit(tmp_path / "old.nc")
    monkeypatch.undo()
    assert "estimates" in tva.load_fit(shutil.copy(OLD_FIT, tmp_path / "old.nc"))


def test_a_failure_that_was_not_the_datas_is_tried_again(cli, two_people, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("LLVM gave up")

    command = "fit", two_people, *QUICK, "--out", tmp_path
    with monkeypatch.context() as patch:
        patch.setattr(subjects, "fit", fail)
        outcome = cli(*command)
    assert (outcome.status, "The trials are not at fault" in outcome.err) == (4, True)
    assert cli(*command).status == 0
    assert pd.read_csv(tmp_path / "estimates.csv")["converged"].all()


def test_an_option_that_names_a_file_cannot_replace_itself(cli, clinic):
    outcome = cli("check", *clinic, "--subjects", "other.csv")
    assert (outcome.status, "only once" in outcome.err) == (2, True)


def test_files_of_four_and_six_positions_need_a_map_where_places_matter(cli, tmp_path):
    for locations in 4, 6:
        design = tva.paradigm("whole_report", locations=locations)
        people = tva.draw_population(1, seed=0, locations=locations)
        tva.write_dat(tva.simulate(design, people, seed=0), tmp_path / "in" / str(locations))
    command = "fit", tmp_path / "in", "--pattern", "{size}/{subject}", *QUICK
    assert "--screen 4=1,3,4,6" in cli(*command, "--out", tmp_path / "out").err
    assert cli(*command, "--screen", "4=1,3,4,6", "--out", tmp_path / "out").status == 0


@pytest.mark.parametrize(
    "name, displays", [("design_counts.csv", {"6T", "2T4D"}), ("design_spaces.csv", {"4T"})]
)
def test_designs_as_people_type_them(cli, tmp_path, name, displays):
    assert cli("simulate", FAULTS / name, "--people", 1, "--out", tmp_path).status == 0
    trials = tva.read_trials(tmp_path / "trials.csv")
    assert set(tva.data.display_types(trials)) == displays
    assert len(set(trials.target.sum("trial").values)) == 1  # No position is favoured.


@pytest.mark.parametrize(
    "name, expected",
    [
        ("parameters_capitals.csv", {"subject": "a", "sigma0": 30, "lapse": 0.3}),
        ("exported_fit.txt", {"subject": "u1", "C": 50, "m3": 1}),
    ],
)
def test_parameters_as_people_and_libtva_write_them(cli, tmp_path, name, expected):
    design = FAULTS / "design_spaces.csv"
    assert cli("simulate", design, "--parameters", FAULTS / name, "--out", tmp_path).status == 0
    (person,) = pd.read_csv(tmp_path / "parameters.csv").to_dict("records")
    assert expected.items() <= person.items()
    assert set(pd.read_csv(tmp_path / "trials.csv")).isdisjoint({"Sigma0", "Lapse", "C_err"})


@pytest.mark.parametrize(
    "display, expected",
    [("2T/4D", "2T4D"), ("TT00DD", "2T2D"), ("T2D4", None), ("6 targets", None), ("12", None)],
)
def test_a_design_is_read_rightly_or_refused(display, expected):
    design = pd.DataFrame({"exposure": [80], "targets": display, "distractors": "NA", "reps": 3})
    person = {"K": 3, "C": 50, "t0": 10, "alpha": 0.5}
    if expected:
        assert (
            tva.data.display_types(tva.simulate(design, person, seed=0)).tolist() == [expected] * 3
        )
    else:
        with pytest.raises(InputError, match="write a display by position"):
            tva.simulate(design, person, seed=0)


def test_only_final_rows_of_totals_are_no_people(cli, tmp_path):
    (table := tmp_path / "people.csv").write_text(
        "subject,ability,K,C (Hz),t0\n1,low,2,30,10\n2,average,3,50,10\nM,,2.5,40,10\nSD,,1,9,0\n"
    )
    outcome = cli(
        "simulate", FAULTS / "design_spaces.csv", "--parameters", table, "--out", tmp_path / "o"
    )
    assert "left out the rows M, SD" in outcome.err
    assert pd.read_csv(tmp_path / "o" / "parameters.csv")["C"].tolist() == [30, 50]


def test_libtvas_own_fits_predict_its_own_scores(cli, shared_data, tmp_path):
    (design := tmp_path / "design.csv").write_text("exposure,targets\n200.04,6T\n")
    given = "--parameters", shared_data / "libtva_fits.txt", "--out", tmp_path / "out"
    assert "--region left=1,2,3" in cli("predict", design, *given).err
    cli("predict", design, *given, "--region", "left=1-3", "--region", "right=4-6")
    theirs = pd.read_csv(shared_data / "libtva_fits.txt", sep="\t")
    ours = pd.read_csv(tmp_path / "out" / "predicted_scores.csv")
    assert ours["mean_score"][0] == pytest.approx(theirs["PredMeanScoreC6"][0], abs=1e-4)
    assert ours["converged"].tolist() == (theirs["SPD"] == 0).tolist()


def test_our_own_export_is_read_as_parameters(cli, two_people, tmp_path):
    assert cli("fit", two_people, *QUICK, "--out", tmp_path / "fit").status == 0
    assert cli("export", "--fits", tmp_path / "fit", "--out", tmp_path / "export").status == 0
    scores = []
    for table in tmp_path / "fit" / "estimates.csv", tmp_path / "export" / "libtva_fits.txt":
        out = tmp_path / table.stem
        assert cli("predict", "combitva", "--parameters", table, "--out", out).status == 0
        scores.append(pd.read_csv(out / "predicted_scores.csv")["mean_score"].to_numpy())
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


@pytest.mark.slow
def test_a_level_that_was_not_fitted_is_not_predicted(cli, tmp_path):
    fit = "fit", FAULTS / "two_fonts.csv", *QUICK, "--formula", "C ~ C(font)"
    assert cli(*fit, "--out", tmp_path / "fit").status == 0
    predict = "predict", "--fits", tmp_path / "fit", "--draws", 20, "--out", tmp_path / "out"
    outcome = cli(*predict, FAULTS / "unseen_font.csv")
    assert (outcome.status, "italic" in outcome.err) == (2, True)
    (design := tmp_path / "bold.csv").write_text("Font,exposure,targets\nbold,80,TTTT\n")
    assert cli(*predict, design).status == 0
    assert pd.read_csv(tmp_path / "out" / "predicted_scores.csv")["font"].tolist() == ["bold"]


def test_too_many_people_are_refused_before_any_is_simulated(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tva_bayes.analysis.prediction.simulation._respond", None)
    assert (
        "at most 2,000,000" in cli("simulate", "combitva", "--people", 7000, "--out", tmp_path).err
    )
    with pytest.raises(InputError, match="at most 2,000,000"):
        tva.simulate("combitva", tva.draw_population(7000, seed=0), seed=0)
