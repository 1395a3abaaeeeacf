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
            "predict", "combitva", "--from-prior", "--fix", "t0=30", "--threshold", "constant"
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


def test_reliability_compares_sessions(cli):
    people = tva.draw_population(5, seed=1)
    sessions = pd.concat(people.assign(session=session) for session in ("pre", "post"))
    tva.write_csv(tva.simulate("combitva", sessions, seed=1), "two.csv")
    assert cli("reliability", "two.csv", "--by", "session", "--method", "ml").status == 0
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
        ("simulate combitva --set lapse=0.1", "model lacks or fixes it"),
        ("simulate combitva --set K=3 --from-prior", "Choose one"),
        ("simulate combitva --people 0", "from 1 to"),
        ("simulate combitva --precision --trials 0", "from 1 to"),
        ("predict combitva", "Choose one"),
        ("predict --from-prior", "Name a design"),
        ("predict --fits nowhere", "no saved fits"),
        ("export", "Name files"),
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
