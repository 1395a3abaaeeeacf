import pandas as pd
import pytest

import tva_bayes as tva
from tva_bayes.cli import main


@pytest.fixture(scope="module")
def results(two_people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    assert main(["fit", str(two_people), "--method", "ml", "--out", str(folder)]) == 0
    return folder


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_simulate_writes_what_the_library_gives(cli):
    options = "--people", 3, "--trials", 70, "--set", "K=2.5", "--set", "C=80,5", "--seed", 4
    assert cli("simulate", "whole_report", "--locations", 4, *options).status == 0
    people = pd.read_csv("simulated/parameters.csv")
    expected = tva.draw_population(3, seed=4, K=2.5, C=(80, 5), locations=4)
    pd.testing.assert_frame_equal(people, expected)
    trials = tva.read_trials("simulated/trials.csv")
    assert dict(trials.sizes) == {"trial": 210, "location": 4}
    assert trials["masked"].sum() == 150


def test_simulate_takes_a_design_and_parameters_from_spreadsheets(cli, tmp_path):
    (tmp_path / "design.csv").write_text("Exposure;Targets;Trials\n5000;0111;5\n")
    (tmp_path / "people.csv").write_text("subject;K;C;t0;group\n007;2,0;100;0;patient\n")
    assert cli("simulate", "design.csv", "--parameters", "people.csv").status == 0
    trials = tva.read_trials("simulated/trials.csv")
    assert list(trials["reported"].sum("location")) == [2] * 5
    assert not trials["target"][:, 0].any()
    assert (trials["subject"][0], trials["group"][0]) == ("007", "patient")

    (tmp_path / "people.csv").write_text("subject,K,C,t0\n007,two,100,0\n")
    assert (
        "people.csv, line 2: K must be"
        in cli("simulate", "design.csv", "--parameters", "people.csv").err
    )


def test_precision_has_a_row_for_each_number_of_trials(cli, tmp_path):
    options = "--precision", "--people", 4, "--trials", "216,648", "--method", "ml"
    assert cli("simulate", "combitva", *options).status == 0
    width = pd.read_csv("simulated/precision.csv").query("parameter == 'C'")["interval_width"]
    assert width.iloc[0] > width.iloc[1]
    assert "rmse" in (tmp_path / "simulated/report.html").read_text()


def test_precision_goes_on_from_its_saved_fits(monkeypatch):
    options = {"subjects": 2, "method": "ml", "folder": "fits", "progress": False}
    first = tva.precision("combitva", [108, 216], **options)
    monkeypatch.setattr("tva_bayes.inference.many_subjects.fit", None)
    pd.testing.assert_frame_equal(tva.precision("combitva", [108, 216], **options), first)


def test_a_capacity_beyond_the_display_is_cut_to_it(cli):
    assert cli("simulate", "hemifield", "--set", "K=5", "--people", 1).status == 0
    assert pd.read_csv("simulated/parameters.csv")["K"].item() == 4


def test_parameters_may_differ_with_masking(cli, tmp_path):
    (tmp_path / "people.csv").write_text(
        "masked,K,C,t0,persistence\nTRUE,1,900,0,50\n0,3,900,0,50\n"
    )
    assert cli("predict", "whole_report", "--parameters", "people.csv").status == 0
    scores = pd.read_csv("predictions/predicted_scores.csv").groupby("masked")["mean_score"].max()
    assert list(scores) == pytest.approx([3, 1])
    outcome = cli("predict", "whole_report", "--parameters", "people.csv", "--fix", "C=5")
    assert "C is fixed at 5" in outcome.err


@pytest.mark.parametrize("name", ["masked", "exposure", "display", "position", "score", "role"])
def test_a_column_may_have_the_name_of_a_results_column(name):
    design = tva.paradigm("whole_report", 28)
    if name not in design:
        design[name] = "trial", ["a", "b"] * 14
    check = tva.prior_check(design, by=name, draws=5)
    assert check.scores["trials"].sum() == 28
    assert check.scores.iloc[:, 0].nunique() == len(set(design[name].values))
    assert tva.plot_score_check(check).axes
    if name not in ("masked", "exposure"):
        people = pd.DataFrame({name: ["a", "b"], "K": [1, 3], "C": 900, "t0": 0, "persistence": 9})
        scores = tva.predict(people, design).scores
        assert list(scores.groupby(f"{name}_column")["mean_score"].max()) == pytest.approx([1, 3])


def test_where_chooses_among_saved_fits(cli, results):
    assert cli("export", "--fits", results, "--where", "subject != s1").status == 0
    assert list(pd.read_csv("exported/libtva_fits.txt", sep="\t")["ID"]) == ["s2"]
    assert cli("predict", "combitva", "--fits", results, "--where", "subject == s1").status == 0
    assert set(pd.read_csv("predictions/predicted_scores.csv")["subject"]) == {"s1"}
    for command in "export", "predict":
        assert "only some trials" in cli(command, "--fits", results, "--where", "exposure > 20").err
        assert "--unmasked is for" in cli(command, "--fits", results, "--unmasked", "6").err


def test_someone_who_was_not_fitted_is_not_dropped_in_silence(cli, tmp_path):
    people = pd.DataFrame(
        {"subject": ["ok", "silent"], "K": 3, "C": 50, "t0": [15, 500], "alpha": 1}
    )
    tva.write_csv(tva.simulate("combitva", people, seed=1), "two.csv")
    assert cli("fit", "two.csv", "--method", "ml").status == 3
    for command in "export", "predict":
        status, _, err = cli(command, "--fits", "results")
        assert (status, "silent.nc" in err) == (3, True)
    with pytest.warns(UserWarning, match="silent, who was not fitted"):
        scores = tva.predict(pd.read_csv("results/estimates.csv"), "combitva").scores
    assert set(scores["subject"]) == {"ok"}

    record = tmp_path / "results" / ".tva-bayes.json"
    record.write_text(record.read_text().replace('"status": 3', '"status": null'))
    assert "has not finished" in cli("export", "--fits", "results", "--out", "other").err


def test_writers_replace_nothing_unasked(results, tmp_path):
    fit = tva.load_fit(results / "fits" / "s1.nc")
    for write, content in (tva.write_libtva, fit), (tva.write_csv, fit["trials"].to_dataset()):
        (tmp_path / "mine").write_text("notes")
        with pytest.raises(tva.InputError, match="already exists"):
            write(content, "mine")
        assert (tmp_path / "mine").read_text() == "notes"
        write(content, "mine", overwrite=True)
        assert "s1" in (tmp_path / "mine").read_text()


def test_predict_agrees_between_fits_and_their_estimates(cli, results, tmp_path):
    assert cli("predict", "--fits", results).status == 0
    given = "--parameters", results / "estimates.csv", "--out", "given"
    assert cli("predict", "combitva", *given).status == 0
    fitted, given = (pd.read_csv(f"{f}/predicted_scores.csv") for f in ("predictions", "given"))
    assert list(fitted["mean_score"]) == pytest.approx(list(given["mean_score"]))
    assert pd.read_csv("predictions/check_scores.csv")["trials"].sum() == 648
    assert (tmp_path / "predictions/report.html").read_text().count("<img") == 4


def test_predict_checks_priors(cli):
    assert (
        cli(
            "predict",
            "combitva",
            "--from-prior",
            "--fix",
            "t0=30",
            "--threshold",
            "constant",
            "--no-guessing",
        ).status
        == 0
    )
    scores = pd.read_csv("predictions/check_scores.csv")
    assert list(scores["upper"] > 0) == list(scores["exposure"] > 30)


def test_export_writes_trials_and_estimates(cli, two_people, results):
    assert cli("export", two_people, "--fits", results).status == 0
    back = tva.read_trials(["exported/s1.dat", "exported/s2.dat"])
    assert back["response"].equals(tva.read_trials(two_people)["response"])
    table = pd.read_csv("exported/libtva_fits.txt", sep="\t")
    assert list(table["K"]) == pytest.approx(list(pd.read_csv(results / "estimates.csv")["K"]))


def test_reliability_compares_sessions(cli, tmp_path):
    people = tva.draw_population(5, seed=1)
    sessions = pd.concat(people.assign(session=session) for session in ("pre", "post"))
    tva.write_csv(tva.simulate("combitva", sessions, seed=1), "two.csv")
    options = "--by", "session", "--method", "ml", "--where", "subject != s5"
    assert cli("reliability", "two.csv", *options).status == 0
    assert "left out 648 trials" in (tmp_path / "reliability/report.html").read_text()
    k = pd.read_csv("reliability/estimates.csv").pivot(index="subject", columns="session")["K"]
    row = pd.read_csv("reliability/reliability.csv").set_index("parameter").loc["K"]
    assert row["r"] == pytest.approx(k["pre"].corr(k["post"]))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate combi", "Did you mean 'combitva'"),
        ("simulate combitva --trials 10,20", "need --precision"),
        ("simulate combitva --subjects 20", "use --people"),
        ("simulate combitva --set speed=3", "no parameter to set 'speed'"),
        ("simulate combitva --set lapse=0.1 --no-lapses", "the model has none"),
        ("simulate combitva --set sigma0=3 --threshold constant", "model lacks or fixes it"),
        ("simulate combitva --set K=3 --from-prior", "Choose one"),
        ("simulate combitva --people 0", "from 1 to"),
        ("simulate combitva --precision --trials 0", "from 1 to"),
        ("predict combitva", "Choose one"),
        ("predict --from-prior", "Name a design"),
        ("predict --fits nowhere", "no saved fits"),
        ("export", "Name files"),
        ("simulate combitva --set pK=0.2", "free capacity has none"),
        ("simulate combitva --set K=2 --fix K=4 --capacity traditional", "the model fixes it"),
        ("simulate combitva --formula C~dose", "no effect on given parameters"),
    ],
)
def test_mistakes_are_explained_and_leave_nothing_behind(cli, tmp_path, command, message):
    outcome = cli(*command.split())
    assert outcome.status == 2
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["predict", "export"])
def test_the_fits_are_never_overwritten(cli, results, command):
    for fits in results, results / "fits":
        assert cli(command, "--fits", fits, "--out", results, "--overwrite").status == 2
    assert len(list(results.glob("fits/*.nc"))) == 2
