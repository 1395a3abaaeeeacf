"""Temporal-order judgement: its files, its likelihood against races, and fits."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tva_bayes as tva
from tests.tasks.races import (
    RUNS,
    assert_gradient_is_exact,
    assert_like_shares,
    assert_recovered,
    chances,
)
from tva_bayes.cli import main
from tva_bayes.model.bound import bound_model

ORDER = tva.Model(task="order")
COUNTS = (
    ",participant_id,condition_id,SOA,repetitions,probe_first_count\n0,0,1,-50.0,3,2\n1,0,1,50,2,0"
)


def read(text, **options):
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    return tva.read_trials(table, task="order", **options)


@pytest.mark.parametrize("soa", [-80, -10, 0, 25, 120])
@pytest.mark.parametrize(
    ("more", "simultaneous"),
    [
        ({}, None),
        ({"tau": 12, "lapse": 0.1}, None),
        ({"tau": -8, "window": 20, "lapse": 0.1}, True),
        ({"window": 30}, False),
    ],
    ids=str,
)
def test_the_likelihood_and_the_simulation_are_those_of_a_race(soa, more, simultaneous):
    rng, answers = np.random.default_rng(3), 3 if simultaneous else 2
    probe = soa + more.get("tau", 0) + rng.exponential(1000 / (60 * 0.65), RUNS)
    reference = rng.exponential(1000 / (60 * 0.35), RUNS)
    unclear = 2 if simultaneous else rng.integers(2, size=RUNS)
    said = np.where(abs(probe - reference) < more.get("window", 0), unclear, probe < reference)
    said = np.where(rng.random(RUNS) < more.get("lapse", 0), rng.integers(answers, size=RUNS), said)

    table = pd.DataFrame({"soa": soa, "response": ["0", "1", "simultaneous"][:answers]})
    trials = tva.read_trials(table, task="order", exposure_unit="ms")
    person, model = {"C": 60, "w_probe": 0.65} | more, ORDER.replace(simultaneous=simultaneous)
    found = chances(trials, person, model)
    assert found.sum() == pytest.approx(1)
    assert_like_shares(found, np.bincount(said) / RUNS)
    again = tva.simulate(trials.isel(trial=np.zeros(RUNS, int)), person, model, seed=1)
    assert_like_shares(found, np.bincount(again["response"].values) / RUNS)


def test_unlikely_answers_keep_their_digits():
    trials = read("soa,response\n2000,1\n-2000,0\n2000,same\n-2000,same")
    found = chances(trials, {"C": 80, "w_probe": 0.5, "window": 10})
    assert found[:2] == pytest.approx([0.5 * np.exp(-0.04 * 2010)] * 2, rel=1e-9, abs=0)
    assert found[2:] == pytest.approx([np.exp(-80) * np.sinh(0.4)] * 2, rel=1e-9, abs=0)


def test_the_fields_counts_become_trials(tmp_path):
    (tmp_path / "counts.csv").write_text(COUNTS, encoding="utf-8")
    trials = tva.read_trials(tmp_path / "counts.csv", task="order")
    assert trials["soa"].values.tolist() == [-50, -50, -50, 50, 50]
    assert trials["response"].groupby(trials["soa"]).sum().values.tolist() == [2, 0]
    assert {*trials["subject"].values, *trials["condition"].values} == {"0", "1"}


def test_halves_of_counts_are_not_copies_of_each_other():
    counts = pd.DataFrame({"soa": range(100, 500), "repetitions": 40, "probe_first_count": 20})
    halves = tva.split_halves(tva.read_trials(counts, task="order")).to_dataframe()
    first = halves.query("split_half == '1'").groupby("soa")["response"].sum()
    assert first.std() == pytest.approx(stats.hypergeom(40, 20, 20).std(), rel=0.15)


def test_everyone_may_answer_simultaneous_if_anyone_did():
    trials = read("subject,soa,response\na,50,same\nb,50,0\nb,-50,1")
    second = tva.split_trials(trials)[1][1]
    assert "window" in bound_model(tva.Model().for_trials(trials), second).parameters


def test_the_rates_cannot_be_set_apart_from_their_sources(tmp_path):
    with pytest.raises(tva.InputError, match="make it 30"):
        tva.simulate("order", {"C": 60, "w_probe": 0.5, "v_probe": 50}, seed=1)
    with pytest.raises(tva.InputError, match="Choose from: C, w_probe"):
        tva.power("order", {"v_probe": 10}, 10)
    assert main(["simulate", "order", "--set", "v_probe=30", "--out", str(tmp_path)]) == 2


def test_a_model_file_need_not_name_its_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.toml").write_text("tau = true", encoding="utf-8")
    assert main(["simulate", "order", "--model", "model.toml"]) == 0
    people = pd.read_csv("simulated/parameters.csv").assign(**{"w_probe ~ cue[on]": 0.1})
    assert set(tva.simulate("order", people, seed=1)["subject"].values) == set(people["subject"])
    assert people["tau"].std() > 0


def test_units_and_direction_can_be_given():
    text = "soa,response\n0.05,1\n-0.0167,0"
    assert read(text, exposure_unit="s", reverse_soa=True)["soa"].values.tolist() == [-50, 16.7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("soa,response\n50,1\n-50,2", "Row 2: response is '2'"),
        ("soa,response\nearly,1", "Row 1: the SOA 'early' is not a number"),
        ("soa,response\n0.05,1", "look like seconds"),
        ("soa,response\n-6,1", "look like frames"),
        ("soa,response\n50000,1", "at most 5,000 ms"),
        ("soa,probe_first_count\n50,1", "number of trials"),
        ("soa,repetitions,probe_first_count\n50,4,5", "more answers than repetitions"),
        ("soa,repetitions,probe_first_count\n50,4,0.75", "whole number"),
        ("soa,repetitions,probe_first_count\n50,1e12,1", "2,000,000"),
    ],
)
def test_bad_files_are_refused_with_their_cause(text, message):
    with pytest.raises(tva.InputError, match=message):
        read(text)


def test_written_trials_read_back_equal(tmp_path):
    trials = read("subject,soa,response,cue\na,-50,probe,x\nb,33.3,Simultaneous,y\nb,0,0,y")
    tva.write_csv(trials, tmp_path / "trials.csv")
    again = tva.read_trials(tmp_path / "trials.csv", task="order")
    assert again.drop_vars(["file", "line"]).equals(trials.drop_vars(["file", "line"]))


def test_soas_that_run_the_other_way_are_noticed_and_not_fitted(tmp_path, capsys):
    trials = tva.simulate("order", tva.draw_population(3, ORDER, seed=1), seed=1)
    assert not tva.check_trials(trials).problems
    tva.write_csv(trials.assign(soa=-trials["soa"]), path := tmp_path / "trials.csv")
    assert main(["check", str(path), "--task", "order"]) == 0
    assert "the study as a whole" in " ".join(capsys.readouterr().out.split())
    assert main(["fit", str(path), "--task", "order", "--out", str(tmp_path / "out")]) == 2
    assert "--reverse-soa" in capsys.readouterr().err
    assert not tva.check_trials(tva.read_trials(path, task="order", reverse_soa=True)).problems


def test_one_reversed_condition_is_noticed():
    people = pd.DataFrame({"subject": "a", "condition": ["x", "y"], "C": 60, "w_probe": 0.5})
    trials = tva.simulate("order", people, seed=1)
    turned = trials.assign(soa=trials["soa"].where(trials["condition"] == "x", -trials["soa"]))
    assert "for a (condition y)" in tva.check_trials(turned).problems[0]


def test_what_is_only_for_reports_says_so(tmp_path):
    trials = read(COUNTS)
    with pytest.raises(tva.InputError, match="Only whole and partial report"):
        tva.write_dat(trials, tmp_path)
    with pytest.raises(tva.InputError, match="not for temporal-order judgement"):
        tva.fit(trials, tva.Model(capacity="traditional"))
    with pytest.raises(tva.InputError, match="these are trials of order"):
        tva.fit(trials, tva.Model(task="change_detection"))


def test_power_and_simulation_run_as_commands(tmp_path):
    effect = ["--effect", "w_probe=0.05", "--people", "4,30", "--study", "within"]
    assert main(["power", "order", *effect, "--out", str(tmp_path / "power")]) == 0
    few, many = pd.read_csv(tmp_path / "power" / "power.csv")["power"]
    assert few < 0.4 < 0.95 < many
    assert main(["simulate", "order", "--set", "window=30", "--out", str(tmp_path / "new")]) == 0
    assert set(pd.read_csv(tmp_path / "new" / "trials.csv")["response"]) == {
        "0",
        "1",
        "simultaneous",
    }


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"tau": (0, 15), "window": (25, 10)}], ids=str)
def test_posteriors_recover_the_parameters(more, tmp_path):
    people = tva.draw_population(40, ORDER, seed=1, lapse=0.03, w_probe=(0.5, 0.1), **more)
    trials = tva.simulate(tva.paradigm("order", 1500), people, seed=1)
    model = ORDER.replace(tau=bool(more))
    fits = tva.fit_subjects(trials, model, cores=1, folder=tmp_path)
    assert_recovered(fits.estimates, people, ["C", "w_probe", *more])
    assert_gradient_is_exact(saved := tva.load_fit(min(tmp_path.glob("*.nc"))))
    tva.write_report(saved, tmp_path / "report.html")
    maxima = tva.fit_subjects(trials, model, method="ml", cores=1).estimates
    assert_recovered(maxima, people, ["C", "w_probe", *more])


@pytest.mark.slow
def test_groups_find_prior_entry(tmp_path):
    model, studies = ORDER.replace(formulas="C + w_probe ~ condition"), []
    for seed in range(1, 21):
        neutral = tva.draw_population(15, ORDER, seed=seed).assign(condition="neutral")
        cued = neutral.assign(condition="precued", w_probe=neutral["w_probe"] + 0.1)
        trials = tva.simulate("order", pd.concat([neutral, cued]), seed=seed)
        fit = tva.fit_group(trials, model, cores=1, progress=False)
        assert fit.attrs["converged"]
        studies.append(tva.contrasts(fit).query("kind == 'difference'"))
    found = pd.concat(studies).groupby("parameter")
    for name, truth in ("w_probe", 0.1), ("C", 0):
        own = found.get_group(name)
        held = ((own["lower"] < truth) & (truth < own["upper"])).mean()
        assert held >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(own)), name
        assert abs(own["estimate"].mean() - truth) < 3 * own["estimate"].sem(), name
    assert (found.get_group("w_probe")["lower"] > 0).all()
    tva.write_report(fit, tmp_path / "report.html")
