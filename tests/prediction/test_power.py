import math

import pandas as pd
import pytest
from scipy import stats

import tva_bayes as tva
from tva_bayes.cli import main

PLAIN = tva.Model(capacity="probit", weights="equal", lapses=False, guessing=False)
ENDLESS = 100_000  # Trials, so that people are measured without error.


def t_test_power(effect, people, groups):
    freedom = groups * (people - 1)
    return stats.nct(freedom, effect * math.sqrt(people / groups)).sf(stats.t(freedom).ppf(0.975))


def test_without_measurement_error_it_is_a_t_tests():
    options = {"trials": [54, ENDLESS], "population": {"t0": (16, 8)}, "model": PLAIN}
    table = tva.power("combitva", {"t0": 4}, [30, 80], **options).set_index(["trials", "people"])
    for people, row in table.loc[ENDLESS].iterrows():
        assert row["power"] == pytest.approx(t_test_power(0.5, people, 2), abs=0.03)
        assert row["sd"] == pytest.approx(8 * math.sqrt(2 / people), rel=0.05)
    assert (table.loc[54]["power"] < table.loc[ENDLESS]["power"] - 0.05).all()


@pytest.mark.parametrize(("study", "groups"), [("within", 1), ("mixed", 2)])
def test_people_tested_twice_are_compared_by_their_changes(study, groups):
    options = {"trials": ENDLESS, "change_sd": 0.25, "model": PLAIN, "study": study}
    found = tva.power("combitva", {"t0": "0.8 ms", "C": 0}, 50, **options).set_index("parameter")
    assert found["power"]["t0"] == pytest.approx(t_test_power(0.4, 50, groups), abs=0.04)
    assert found["power"]["C"] == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"speed": 3}, "speed"),
        ({"C": "fast"}, "should look like"),
        ({"K": 9}, "cannot change by 9"),
        ({"C": "-100%"}, "cannot change"),
    ],
)
def test_an_impossible_effect_is_refused(effects, message):
    with pytest.raises(tva.InputError, match=message):
        tva.power("combitva", effects, 10)


def test_the_command(tmp_path):
    words = ["power", "combitva", "--effect", "C=-20%", "--people", "10,20,40"]
    assert main([*words, "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "power.csv")
    assert list(table["people"]) == [10, 20, 40]
    assert table["power"].is_monotonic_increasing
    assert table["effect"][0] == pytest.approx(-0.2 * 55**2 / math.hypot(55, 20), rel=0.03)
    assert table["power_se"].between(0.001, 0.01).all()
    assert (tmp_path / "figures" / "report-power.pdf").exists()
