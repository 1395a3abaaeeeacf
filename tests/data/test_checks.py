"""Checks find planted faults, and nothing in clean studies."""

import numpy as np
import pandas as pd
import pytest

from tva_bayes.data import display_types, error_rate, exposure_levels, make_trials
from tva_bayes.tasks.files import check_trials, read_trials

EXPOSURES = np.array([16.7, 33.3, 50, 50, 100, 200])


def study(seed=0, subjects=8, bonus=0):
    """Whole report, where conditions 3 and 4 share an exposure and 4 gains `bonus` ms."""
    rng = np.random.default_rng(seed)
    condition = np.tile(np.arange(6), 25 * subjects)
    exposure = EXPOSURES[condition] + rng.normal(0, 0.4, condition.size)
    chance = 0.6 * -np.expm1(-(exposure + bonus * (condition == 3)) / 80)
    return make_trials(
        exposure=exposure,
        target=True,
        distractor=False,
        reported=rng.random((condition.size, 6)) < chance[:, None],
        subject=np.repeat([f"s{number}" for number in range(subjects)], 150),
        condition=condition + 1,
        letters=list("ABCDEF"),
    )


@pytest.mark.parametrize("subjects", [1, 8])
def test_clean_studies_raise_no_alarm(subjects):
    for seed in range(5):
        assert check_trials(study(seed, subjects)).problems == ()


@pytest.mark.parametrize(
    "name, rows, value, phrase",
    [
        ("exposure", slice(0, 150), np.tile(4 * EXPOSURES, 25), "not for s0 (220 ms)"),
        ("exposure", 6, 95, "Row 7 (95 ms)"),
        ("reported", slice(150, 300), False, "ever reported by s1"),
        ("errors", slice(0, 150), 3, "wrong for s0"),
        ("subject", slice(0, 6), "s9", "far fewer for s9 (6)"),
        ("subject", slice(0, 150), "S1", "S1, s1"),
    ],
)
def test_planted_faults(name, rows, value, phrase):
    trials = study()
    trials[name].values[rows] = value
    (problem,) = check_trials(trials).problems
    assert phrase in problem


def test_a_copied_subject():
    trials = study()
    for name in ("exposure", "reported"):
        trials[name].values[:150] = trials[name].values[150:300]
    (problem,) = check_trials(trials).problems
    assert problem.endswith("s0, s1.")


def test_an_unmasked_condition_is_suspect_until_named():
    trials = study(bonus=100)
    (problem,) = check_trials(trials).problems
    assert problem.endswith("unmasked=['4'].")
    assert check_trials(read_trials(trials, unmasked="4")).problems == ()


def test_tables():
    rows = {"targets": ["ABC", "ABC", "A00"], "distractors": ["", "", "0BC"]}
    rows |= {"exposure": 50, "response": ["ABX", "A", "B"], "day": [1, 2, 2]}
    trials = read_trials(pd.DataFrame(rows))
    check = check_trials(trials)
    assert display_types(trials).tolist() == ["3T", "3T", "1T2D"]
    assert check.scores.set_index("display")["mean_score"].to_dict() == {"3T": 1.5, "1T2D": 0}
    assert check.subjects["error_rate"].item() == error_rate(trials) == 2 / 5
    assert check_trials(trials, "day").subjects["error_rate"].tolist() == [1 / 3, 1 / 2]
    assert "1T2D" in str(check_trials(trials, ["condition", "exposure"]))


def test_exposure_levels():
    rng = np.random.default_rng(0)
    nominal = rng.choice([10, 16.7, 20, 33.3, 50, 80, 190, 200], 2000)
    np.testing.assert_array_equal(exposure_levels(nominal), nominal)
    nominal = rng.choice([16.7, 33.3, 50, 200], 2000)
    levels = exposure_levels(nominal + rng.normal(0, 0.8, 2000))
    assert len(set(levels)) == 4
    np.testing.assert_allclose(levels, nominal, atol=0.3)
    levels = exposure_levels(np.linspace(10, 300, 5000))
    assert len(set(levels)) == 12
    assert (np.diff(levels) >= 0).all()


def test_published_studies(shared_data):
    assert check_trials(read_trials(shared_data / "rstantva_recovery.csv")).problems == ()
    columns = {
        "subject": "Participants_ID",
        "exposure": "TargetDisplay_chrono",
        "targets": "Letters",
    }
    problems = check_trials(
        read_trials(shared_data / "type_designers.csv", columns=columns)
    ).problems
    assert "not for R17_Novice (168 ms)." in problems[0]
    assert len(problems) <= 3
