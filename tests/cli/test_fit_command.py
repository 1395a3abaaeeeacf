import pandas as pd
from bs4 import BeautifulSoup

import tva_bayes as tva
from tva_bayes.cli.demo import STUDY

ML = ("--method", "ml")


def report(folder):
    return BeautifulSoup((folder / "report.html").read_text(encoding="utf-8"), "html.parser")


def test_the_demo_finds_the_values_it_was_simulated_from(cli, tmp_path):
    status, out, _ = cli("demo", "--out", tmp_path)
    assert status == 0
    assert "4 of 4 fits converged" in out
    found = pd.read_csv(tmp_path / "estimates.csv", index_col="subject")
    truth = pd.read_csv(STUDY.with_name("truth.csv"), index_col="subject")
    for name in "K", "C", "t0", "sigma0", "alpha":
        assert (abs(found[name] - truth[name]) < 4 * found[f"{name}_sd"]).all(), name
        assert found[name].between(found[f"{name}_lower"], found[f"{name}_upper"]).all()
    page = report(tmp_path)
    assert not page.select(".bad")
    assert len(page.select("details img")) == 4
    assert "lognormal(" in page.text


def test_saved_fits_give_the_same_table_and_report(cli, two_people, tmp_path):
    assert cli("fit", two_people, *ML, "--out", tmp_path).status == 0
    fits = [tva.load_fit(tmp_path / "fits" / f"{name}.nc") for name in ("s1", "s2")]
    numbers = ["K", "C", "t0", "alpha", "C_lower", "loglik"]
    table = pd.read_csv(tmp_path / "estimates.csv")
    pd.testing.assert_frame_equal(tva.estimates(fits)[numbers], table[numbers])
    tva.write_report(fits, tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "report.html").read_bytes()


def test_not_converged_is_marked_everywhere(cli, two_people, tmp_path):
    hurried = "--draws", 20, "--tune", 20, "--retries", 0, "--cores", 1
    status, out, err = cli("fit", two_people, *hurried, "--out", tmp_path)
    assert status == 3
    assert "0 of 2 fits converged" in out
    assert "NOT CONVERGED: subject s1" in err
    table = pd.read_csv(tmp_path / "estimates.csv")
    assert not table["converged"].any()
    assert table["problems"].str.contains("--draws").all()
    page = report(tmp_path)
    assert "2 of 2 fits did not converge" in page.select_one(".box").text
    assert [mark.text for mark in page.select("summary mark")] == ["NOT CONVERGED"] * 2
    assert sum("NOT CONVERGED" in row.text for row in page.select("tr.bad")) == 2
    assert not page.select(".good")


def test_one_failing_subject_does_not_stop_the_rest(cli, two_people, tmp_path):
    rows = pd.read_csv(two_people, dtype=str, keep_default_na=False)
    silent = rows[rows["subject"] == "s1"].assign(subject="silent", response="-")
    pd.concat([silent, rows]).to_csv(tmp_path / "three.csv", index=False)
    status, _, err = cli("fit", tmp_path / "three.csv", *ML, "--cores", 2, "--out", tmp_path)
    assert status == 3
    assert "FAILED: subject silent" in err
    table = pd.read_csv(tmp_path / "estimates.csv", index_col="subject")
    assert table["converged"].to_dict() == {"silent": False, "s1": True, "s2": True}
    assert table["K"].isna().tolist() == [True, False, False]
    assert sorted(path.name for path in (tmp_path / "fits").iterdir()) == ["s1.nc", "s2.nc"]
    assert "NOT FITTED" in report(tmp_path).select_one("tr.bad").text


def test_where_and_by_are_fitted_and_counted(cli, two_people, tmp_path):
    rows = pd.read_csv(two_people, dtype=str, keep_default_na=False)
    both = pd.concat([rows.assign(session=session) for session in ("am", "pm")])
    both.to_csv(tmp_path / "both.csv", index=False)
    options = "--by", "session", "--where", "subject != s2"
    assert cli("fit", tmp_path / "both.csv", *ML, *options, "--out", tmp_path).status == 0
    table = pd.read_csv(tmp_path / "estimates.csv")
    assert table[["subject", "session"]].to_numpy().tolist() == [["s1", "am"], ["s1", "pm"]]
    assert any("left out 648 trials" in item.text for item in report(tmp_path).select("li"))


def test_old_results_go_only_when_asked_and_for_valid_input(cli, two_people, tmp_path):
    command = "fit", two_people, *ML, "--out", tmp_path
    cli(*command)
    before = (tmp_path / "estimates.csv").read_bytes()
    fewer = "--where", "subject == s2"
    status, _, err = cli(*command, *fewer)
    assert (status, "changed: trials" in err) == (2, True)
    assert cli(*command, "--formula", "C ~ nope", "--overwrite").status == 2
    assert (tmp_path / "estimates.csv").read_bytes() == before
    assert cli(*command, *fewer, "--overwrite").status == 0
    assert [path.name for path in (tmp_path / "fits").iterdir()] == ["s2.nc"]
