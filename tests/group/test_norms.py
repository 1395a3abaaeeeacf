"""Norms, and a person's place and change against them, where the population is known."""

import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from group.made_up import made_up_fit
from scipy import stats

import tva_bayes as tva
from tva_bayes.analysis.clinic.shrinking import with_other_prior
from tva_bayes.cli import main
from tva_bayes.model.extending import extended, in_order_of_time

PAPER = tva.Model(lapses=False, guessing=False)
AGES = np.arange(53, 81, 2)
PRACTICE, SLOPE, SPREAD, CHANGE_SD = math.log(1.3), -0.02, 0.3, 0.1


def visits(people, seed, later=1.3):
    both = [people.assign(session="pre"), people.assign(session="post", C=people["C"] * later)]
    return tva.simulate("combitva", pd.concat(both), seed=seed)


def someone(name, age, speed):
    return tva.draw_population(1, seed=3, C=speed).assign(subject=name, age=age, born="1950-03-09")


@pytest.fixture(scope="module")
def group():
    """C is 50 Hz at 66 years, over both sessions."""
    names = [f"secret{i}" for i in range(len(AGES))]
    trials = visits(tva.draw_population(len(AGES), seed=1).assign(subject=names, age=AGES), 1)
    model = extended(PAPER.replace(formulas="C ~ age"), trials, "session", None)
    given = {"C": 50, "C_effect": [SLOPE, PRACTICE], "C_spread": [SPREAD, CHANGE_SD]}
    return made_up_fit(trials, model, 500, t0=15, t0_spread=[8, 4], **given)


@pytest.fixture(scope="module")
def path(group, tmp_path_factory):
    tva.save_norms(group, path := tmp_path_factory.mktemp("norms") / "norms.nc")
    return path


@pytest.fixture(scope="module")
def patient_trials():
    """Slow for their age, and slower still at the second visit."""
    return visits(someone("P1", 76, 25), 2, later=0.5)


@pytest.fixture(scope="module")
def patient_fits(patient_trials):
    return tva.fit_subjects(patient_trials, PAPER, by="session", cores=1, progress=False)


def speeds(fit):
    return fit["posterior"]["C"].values.ravel()


def row_of(table, name="C"):
    return table[table["parameter"] == name].iloc[0]


def test_norms_hold_the_population_and_nothing_of_its_people(group, path):
    assert path.stat().st_size < 2e6
    tree = xr.open_datatree(path)
    assert "secret" not in str(tree.attrs) + repr(tree)
    assert b"secret" not in path.read_bytes()
    assert not {"subject", "trial"} & {dim for node in tree.subtree for dim in node.dims}
    tree.close()
    ours, theirs = (tva.new_subject(each, {"age": 60}) for each in (tva.load_norms(path), group))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4)


def test_norms_are_neither_replaced_unasked_nor_made_from_a_failed_fit(group, path, tmp_path):
    with pytest.raises(tva.InputError, match="already exists"):
        tva.save_norms(group, path)
    failed = group.copy()
    failed.attrs = group.attrs | {"converged": 0}
    with pytest.raises(tva.InputError, match="did not converge"):
        tva.save_norms(failed, tmp_path / "norms.nc")
    with pytest.raises(tva.InputError, match="norms"):
        tva.load_fit(path)


def test_a_percentile_is_among_controls_of_the_same_age_and_session(path, patient_fits):
    row = row_of(tva.place_patient(tva.load_norms(path), patient_fits[0]))
    mean = math.log(50) + SLOPE * (76 - 66) - PRACTICE / 2
    z = (np.log(speeds(patient_fits[0])) - mean) / math.hypot(SPREAD, CHANGE_SD / 2)
    assert row["z"] == pytest.approx(np.median(z), abs=0.05)
    assert row["percentile"] == pytest.approx(100 * stats.norm.cdf(z).mean(), abs=0.5)
    assert row["patient"] == pytest.approx(speeds(patient_fits[0]).mean(), rel=0.01)
    assert row["outside_norms"] == ""


def test_a_patient_is_pulled_towards_the_norms_only_if_asked(group, patient_fits):
    alone, pulled = (row_of(tva.place_patient(group, patient_fits[1], shrink=s)) for s in (0, 1))
    assert alone["patient"] * 1.05 < pulled["patient"] < alone["controls"]


def test_exchanging_priors_is_exact_for_normal_ones():
    scores = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    # Data of 3 ± 1 under a prior of 0 ± 2, and then under one of 1 ± 1.
    found = with_other_prior(2.4 + math.sqrt(0.8) * scores, 2 * scores, 1 + scores)
    assert (found.mean(), found.std()) == pytest.approx((2, math.sqrt(0.5)), abs=0.002)


@pytest.mark.parametrize(("age", "is_placed"), [(25, False), (81, True)])
def test_an_age_outside_the_norms_is_marked_or_refused(group, patient_fits, age, is_placed):
    fit = patient_fits[0].copy(deep=True)
    fit["trials"]["age"].values[:] = age
    row = row_of(tva.place_patient(group, fit))
    assert f"age is {age}, and the norms have 53 to 79" in row["outside_norms"]
    assert np.isfinite(row["percentile"]) == np.isfinite(row["z"]) == is_placed
    if not is_placed:
        with pytest.raises(tva.InputError, match="53 to 79"):
            tva.new_subject(group, {"age": age})


def test_another_design_or_a_missing_age_is_refused(group, patient_trials):
    person = tva.draw_population(1, seed=1, locations=4).assign(age=60, session="pre")
    with pytest.raises(tva.InputError, match="4 positions, and theirs 6"):
        tva.place_patient(group, tva.simulate("hemifield", person, seed=1))
    with pytest.raises(tva.InputError, match="lack age"):
        tva.place_patient(group, patient_trials.drop_vars("age"))


def test_a_change_is_the_difference_of_two_posteriors(patient_fits):
    row, (before, after) = row_of(tva.change(patient_fits, "session")), map(speeds, patient_fits)
    differences = (after - before[:, None]).ravel()
    expected = [differences.mean(), *np.quantile(differences, [0.025, 0.975])]
    assert (row["first"], row["second"]) == ("pre", "post")
    found = row[["change", "change_lower", "change_upper"]].tolist()
    assert found == pytest.approx(expected, abs=0.2 * differences.std())
    backwards = row_of(tva.change(patient_fits, "session", first="post"))
    assert backwards["change"] == pytest.approx(-row["change"])


def test_a_change_is_judged_against_practice_and_retest_variation(path, patient_fits):
    table = tva.change(patient_fits, "session", tva.load_norms(path))
    row, (before, after) = row_of(table), map(speeds, patient_fits)
    z = (np.log(after[::8] / before[::8, None]) - PRACTICE) / CHANGE_SD
    assert row["z"] == pytest.approx(np.median(z), abs=0.2)
    assert row["controls"] == pytest.approx(0.3 * before.mean(), rel=0.02)
    assert row["exceeds_retest"]
    assert not row_of(table, "t0")["exceeds_retest"]


def test_norms_without_a_retest_cannot_judge_a_change(trials, patient_fits):
    with pytest.raises(tva.InputError, match="tested twice"):
        tva.change(patient_fits, "session", made_up_fit(trials, PAPER))


def test_sessions_come_in_order_of_time():
    assert in_order_of_time(["post", "Pre"]) == ["Pre", "post"]
    assert in_order_of_time(["T10", "T2", "T1"]) == ["T1", "T2", "T10"]
    assert in_order_of_time([2.0, 1.0], first="2") == ["2", "1"]
    for order in (
        ["pre-op", "post-op", "follow-up"],
        ["visit_pre", "visit_post"],
        ["6 months", "12 months"],
        ["1.5", "10"],
        ["first", "second", "third"],
        ["test", "retest"],
        ["2025-12-01", "2026-01-15"],
    ):
        assert in_order_of_time(order[::-1]) == order
    with pytest.raises(tva.InputError, match="year first"):
        in_order_of_time(["01.12.2025", "15.01.2026"])


def test_controls_of_one_session_do_not_take_practice_away(path, patient_fits):
    usual, named = (
        tva.change(patient_fits, "session", tva.load_norms(path), controls)
        for controls in (None, {"session": "pre"})
    )
    pd.testing.assert_frame_equal(usual, named)
    with pytest.raises(tva.InputError, match="typo"):
        tva.change(patient_fits, "session", first="typo")


def test_a_crossover_has_changes():
    people = tva.draw_population(4, seed=1).assign(order=["ab", "ba"] * 2)
    both = (people.assign(session=str(i), drug=people["order"].str[i]) for i in (0, 1))
    trials = tva.simulate(tva.paradigm("combitva", 24), pd.concat(both), seed=1)
    model = PAPER.replace(formulas="C ~ factor(session) + drug + (1 + drug | subject)")
    table = tva.change(made_up_fit(trials, model, C=50, C_effect=[0, math.log(2)]), "drug")
    np.testing.assert_allclose(table["after"] / table["before"], [2] * 4)


def test_small_groups_are_not_given_away_and_each_group_has_its_own_ages(patient_fits, tmp_path):
    people = tva.draw_population(6, seed=1).assign(age=[20, 25, 60, 65, 70, 75])
    people["group"] = np.where(people["age"] > 50, "old", "young")
    fit = made_up_fit(tva.simulate("combitva", people, seed=1), PAPER.replace(formulas="C ~ group"))
    with pytest.raises(tva.InputError, match="fewer than 3 people"):
        tva.save_norms(fit, tmp_path / "norms.nc")
    own = patient_fits[0].copy(deep=True)
    own["trials"]["age"].values[:] = 22
    own["trials"] = own["trials"].to_dataset().assign(group=("trial", ["old"] * 324))
    assert "60 to 75" in row_of(tva.place_patient(fit, own))["outside_norms"]


def test_the_command_writes_a_page_for_each_patient(path, patient_trials, tmp_path, capsys):
    young = tva.simulate("combitva", someone("<young>", 25, 60).assign(session="pre"), seed=4)
    tva.write_csv(xr.concat([patient_trials, young], "trial"), file := tmp_path / "new.csv")
    words = ["fit", str(file), "--norms", str(path), "--cores=1", "--out", str(tmp_path / "out")]
    assert main([*words, "--no-lapses", "--capacity=probit"]) == 2
    assert main(words) == 0
    said = capsys.readouterr().out
    assert "P1's C (session = post) is below the range" in said
    assert "may not apply to <young>: age is 25" in said
    assert "beyond ordinary retest variation" in said

    placed = pd.read_csv(tmp_path / "out" / "patients.csv").groupby("subject")["percentile"]
    assert placed.count().astype(bool).to_dict() == {"<young>": False, "P1": True}
    assert set(pd.read_csv(tmp_path / "out" / "changes.csv")["subject"]) == {"P1"}
    pages = {p.name: p.read_text("utf-8") for p in (tmp_path / "out" / "patients").glob("*.html")}
    assert len(pages) == 2
    assert "2 separate fits for 1 participant," in pages["P1~1.html"]
    assert "young" not in pages["P1~1.html"]
    assert sum("s age is 25." in page for page in pages.values()) == 1
    assert not any("1950-03" in page or "<young>" in page for page in pages.values())
    assert (tmp_path / "out/patients/figures/P1~1-profile.pdf").read_bytes().startswith(b"%PDF")
