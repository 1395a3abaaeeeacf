"""Change detection: its files, its likelihood against races and the field's formulas, and fits."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva
from tests.tasks.races import (
    RUNS,
    assert_gradient_is_exact,
    assert_like_shares,
    assert_recovered,
    chances,
    stored,
)
from tva_bayes.cli import main
from tva_bayes.model.bound import bound_model
from tva_bayes.model.identification import identify

TASK = "change_detection"
M = [0.1, 0.2, 0.4, 0.2, 0.1]
BOTH = pd.DataFrame(itertools.product([1, 0], [1, 0]), columns=["change", "response"])


def read(text, **options):
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    return tva.read_trials(table, task=TASK, **options)


@pytest.mark.parametrize("test", ["probe", "whole"])
@pytest.mark.parametrize("exposure", [None, 60])
@pytest.mark.parametrize("displays", [False, True])
def test_the_likelihood_is_that_of_a_race(test, exposure, displays):
    rng, table, weights = np.random.default_rng(2), BOTH.assign(set_size=5), np.ones(5)
    person = {"m": M, "lapse": 0.1, "bias": 0.3}
    if displays:
        table = BOTH.assign(targets="RG0R0", distractors="00B0B", probe=2)
        person |= {"w": [1, 2, 1, 0.5, 1], "alpha": 0.6}
        weights = np.array([1, 2, 0.6, 0.5, 0.6])
    duration = np.full(RUNS, np.inf)
    if exposure:
        table, duration = table.assign(exposure=exposure), rng.normal(exposure - 20, 10, RUNS)
        person |= {"C": 50, "t0": 20, "sigma0": 10}
    capacity = (rng.choice(5, RUNS, p=M) + 1) * (rng.random(RUNS) > 0.1)
    rates = np.tile(50 * weights / weights.sum(), (RUNS, 1))
    knows, guess = stored(rng, rates, duration, capacity)[:, 1], rng.random(RUNS) < 0.3
    hits, alarms = (knows | guess).mean(), (guess & ~knows if test == "probe" else guess).mean()
    model = tva.Model(task=TASK, test=test)
    found = chances(tva.read_trials(table, task=TASK), person, model)
    assert_like_shares(found, [hits, 1 - hits, alarms, 1 - alarms])


def test_without_lapses_it_gives_the_formulas_of_cowan_and_pashler():
    trials, person = tva.read_trials(BOTH.assign(set_size=6), task=TASK), {"K": 2.7, "bias": 0.4}
    hits, _, alarms, _ = chances(trials, person)
    assert 6 * (hits - alarms) == pytest.approx(2.7)
    hits, _, alarms, _ = chances(trials, person, tva.Model(task=TASK, test="whole"))
    assert 6 * (hits - alarms) / (1 - alarms) == pytest.approx(2.7)


def test_simulated_answers_follow_the_likelihood():
    design = pd.DataFrame({"set_size": 6, "change": [1, 0], "trials": 50_000})
    trials = tva.simulate(design, {"K": 3, "bias": 0.4}, seed=1)
    shares = trials["response"].to_series().groupby(trials["change"].values).mean()
    assert list(shares) == pytest.approx([0.2, 0.7], abs=0.008)


def test_answers_can_be_words_and_unanswered_trials_are_left_out():
    trials = read("SetSize,change,response\n4,yes,Different\n2,FALSE,same\n3,1.0,\n3,1,0")
    assert trials["set_size"].values.tolist() == [4, 2, 3]
    assert trials["change"].values.tolist() == [1, 0, 1]
    assert trials["response"].values.tolist() == [1, 0, 0]
    assert "Left out 1 trial without a response (first: Row 3)." in tva.notes(trials)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("set_size,change,response\n4,1,1\n4,1,2", "Row 2: response is '2'"),
        ("set_size,change,response\n4,,1", "Row 1: change is ''"),
        ("set_size,change,response\n2.5,1,1", "whole number from 1 to 20"),
        ("set_size,change,response\n21,1,1", "whole number from 1 to 20"),
        ("set_size,response\n4,1", "no column 'change'"),
        ("targets,change,response\nRG0,1,1", "need the probe's position"),
        ("targets,probe,change,response\nRG0,3,1,1", "position of a target"),
        ("targets,probe,change,response\nRG0,,1,1", "position of a target"),
        ("targets,probe,set_size,change,response\nRG0,1,3,1,1", "not the number of items"),
        ("set_size,n_distractors,change,response\n2,2,1,1", "there were distractors"),
        ("set_size,exposure,change,response\n2,0.1,1,1", "looks like seconds"),
    ],
)
def test_bad_files_are_refused_with_their_cause(text, message):
    with pytest.raises(tva.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "subject,set_size,change,response,age\n007,4,1,0,31\n8,2,0,1,40",
        "targets,distractors,probe,exposure,masked,change,response\n0RR,G00,2,50,0,1,0",
    ],
)
def test_written_trials_read_back_equal(text, tmp_path):
    tva.write_csv(trials := read(text), tmp_path / "trials.csv")
    again = tva.read_trials(tmp_path / "trials.csv", task=TASK)
    assert again.drop_vars(["file", "line"]).equals(trials.drop_vars(["file", "line"]))


def test_a_column_probe_without_displays_is_a_covariate():
    trials = read("set_size,change,response,probe\n4,1,1,left\n4,0,1,right")
    assert [key["probe"] for key, _ in tva.split_trials(trials, "probe")] == ["left", "right"]


@pytest.mark.slow
def test_a_model_that_is_added_to_saved_fits_has_their_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tva.Model(task=TASK, test="whole")
    trials = tva.simulate(TASK, {"K": 3, "bias": 0.3}, model, seed=1)
    tva.save_fit(tva.fit(trials, model), "whole.nc")
    assert main(["compare", "whole.nc", "--capacity", "binomial", "--out", "out"]) == 0
    assert list(pd.read_csv("out/evidence.csv")["K"]) == pytest.approx([3, 3], abs=0.7)


def test_a_file_without_its_task_is_told_which(tmp_path, capsys):
    BOTH.assign(set_size=4).to_csv(tmp_path / "a.csv", index=False)
    assert main(["check", str(tmp_path / "a.csv")]) == 2
    assert "use --task change_detection" in capsys.readouterr().err


def test_swapped_answers_are_noticed_and_not_fitted():
    trials = tva.simulate(TASK, tva.draw_population(3, tva.Model(task=TASK), seed=1), seed=1)
    assert not tva.check_trials(trials).problems
    swapped = trials.assign(response=trials["response"] ^ (trials["subject"] == "s2"))
    assert "than with one, for s2." in tva.check_trials(swapped).problems[0]
    with pytest.raises(tva.InputError, match="for s2"):
        tva.fit_group(swapped)


def test_three_set_sizes_identify_three_summaries_of_a_histogram():
    design = pd.DataFrame(itertools.product([2, 5, 8], [0, 1]), columns=["set_size", "change"])
    trials = tva.simulate(design, {"K": 3, "bias": 0.5}, seed=1)
    found = identify(bound_model(tva.Model(lapses=False), trials))
    assert found.rank == 3 + 1
    assert found.unidentified == [f"m{k}" for k in range(2, 9)]


def test_long_or_equal_exposures_leave_out_speed_and_threshold():
    for exposure, timed in (500, set()), (100, set()), ([50, 100] * 2, {"C", "t0", "sigma0"}):
        trials = tva.read_trials(BOTH.assign(set_size=4, exposure=exposure), task=TASK)
        assert set(bound_model(tva.Model(), trials).parameters) == {"m", "lapse", "bias"} | timed


def test_an_error_that_the_model_rules_out_is_refused():
    trials = read("set_size,change,response\n4,1,1\n1,1,0")
    with pytest.raises(tva.InputError, match=r"Row 2: .* lapses"):
        tva.fit(trials, tva.Model(lapses=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": TASK, "guessing": True}, "not for change detection"),
        ({"test": "whole"}, "is for task='change_detection'"),
        ({"formulas": "bias ~ block"}, "bias needs task='change_detection'"),
    ],
)
def test_options_of_another_task_are_refused(options, message):
    with pytest.raises(tva.InputError, match=message):
        tva.Model(**options)


def test_power_grows_with_the_people():
    found = tva.power(TASK, {"K": -0.8}, [8, 30])["power"]
    assert 0.15 < found[0] < 0.6 < 0.9 < found[1]


@pytest.mark.slow
def test_rouders_model_gives_their_results(shared_data, tmp_path):
    options = ["--method", "ml", "--capacity", "traditional", "--lapses", "--task", TASK]
    options += ["--formula", "bias ~ C(p_change)", "--out", str(tmp_path / "out")]
    assert main(["fit", str(shared_data / "change_detection.csv"), *options]) == 0
    means = pd.read_csv(tmp_path / "out" / "estimates.csv")[["K_attentive", "lapse"]].mean()
    assert means["K_attentive"] == pytest.approx(3.38, abs=0.05)
    assert means["lapse"] == pytest.approx(0.12, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"capacity": "traditional", "test": "whole"}], ids=str)
def test_posteriors_recover_capacity_and_bias(options, tmp_path):
    model = tva.Model(task=TASK, **options)
    people = tva.draw_population(40, model, seed=1, locations=8)
    trials = tva.simulate(tva.paradigm(TASK, 640), people, model, seed=1)
    fits = tva.fit_subjects(trials, model, cores=1, folder=tmp_path)
    assert_recovered(fits.estimates, people, ["K", "bias"])
    assert_gradient_is_exact(saved := tva.load_fit(min(tmp_path.glob("*.nc"))))
    assert tva.loo(saved).reliable
    tva.write_report(saved, tmp_path / "report.html")


@pytest.mark.slow
def test_brief_displays_with_distractors_recover_the_race():
    rows = itertools.product([20, 50, 100, 200], ["TT0000", "TTTTTT", "TT0000 00DDDD"], [0, 1])
    design = pd.DataFrame(rows, columns=["exposure", "targets", "change"])
    design[["targets", "distractors"]] = design["targets"].str.split(expand=True).fillna("0")
    model = tva.Model(task=TASK, weights="equal", threshold="constant", lapses=False)
    people = tva.draw_population(20, model, seed=1, alpha=(0.7, 0.5), C=(55, 25), t0=(16, 10))
    trials = tva.simulate(design.assign(probe=1, trials=150), people, model, seed=1)
    fits = tva.fit_subjects(trials, model, cores=1)
    assert_recovered(fits.estimates, people, ["K", "C", "t0", "alpha", "bias"])
    assert_gradient_is_exact(fits[0])
    assert "exposure" in tva.posterior_check(fits[0]).scores


@pytest.mark.slow
def test_a_group_finds_a_difference_in_capacity(tmp_path):
    model = tva.Model(task=TASK, formulas="K ~ group")
    groups = [tva.draw_population(10, model, seed=k, K=(k, 0.5), locations=8) for k in (4, 2)]
    people = pd.concat(groups).assign(subject=range(20), group=np.repeat(["a", "b"], 10))
    fit = tva.fit_group(tva.simulate(TASK, people, seed=1), model, cores=1, progress=False)
    assert_recovered(tva.estimates(fit), people.astype({"subject": str}), ["K", "bias"])
    found = tva.contrasts(fit).query("parameter == 'K' and kind == 'difference'").iloc[0]
    assert found["lower"] < groups[1]["K"].mean() - groups[0]["K"].mean() < found["upper"] < 0
    tva.write_report(fit, tmp_path / "report.html")
