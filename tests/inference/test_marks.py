"""Estimates that say little are marked, by either method and wherever they are shown."""

import numpy as np
import pandas as pd
import pytest
from group.made_up import made_up_fit

import tva_bayes as tva
from tva_bayes.report.estimates import estimated, summary_table

PERSON = {"K": 3.2, "C": 60, "t0": 15, "sigma0": 6, "alpha": 0.5}
SHORT = tva.Sampler(draws=300, chains=2, retries=0)


def marks(trials, method, model=None):
    fit = tva.fit(trials, model, method=method, sampler=SHORT if method == "nuts" else None)
    row = tva.estimates(fit).iloc[0]
    found = {name.removesuffix("_mark"): word for name, word in row.items() if "_mark" in name}
    return {name: word for name, word in found.items() if word}, fit


def one_hit():
    design = tva.paradigm("combitva")
    reported = np.zeros(design["target"].shape, bool)
    reported[np.argmax(design["exposure"].values), 0] = True
    kept = {name: design[name].values for name in ("exposure", "target", "distractor", "letters")}
    return tva.make_trials(**kept, reported=reported)


def long_exposures():
    design = tva.paradigm("combitva")
    return tva.simulate(design.assign(exposure=950 + 5 * design["exposure"]), PERSON, seed=1)


@pytest.mark.parametrize("method", ["nuts", "ml"])
class TestByEitherMethod:
    def test_an_ordinary_person_has_no_marks(self, method):
        assert marks(tva.simulate("combitva", PERSON, seed=1), method)[0] == {}

    def test_one_hit_is_at_the_floor(self, method):
        assert marks(one_hit(), method)[0] == dict.fromkeys(["K", "C", "t0", "alpha"], "floor")

    def test_long_exposures_measure_k_but_not_speed_or_threshold(self, method):
        found, fit = marks(long_exposures(), method)
        assert found == {"C": "ceiling", "t0": "ceiling"}
        assert "ceiling" in tva.estimates(fit)["notes"].item()

    def test_a_capacity_that_fills_the_display_is_at_the_ceiling(self, method):
        trials = tva.simulate("combitva", PERSON | {"K": 6, "C": 200}, seed=1)
        assert marks(trials, method)[0]["K"] == "ceiling"

    def test_alpha_from_two_trials_with_distractors_is_weak(self, method):
        trials = tva.simulate("combitva", PERSON | {"alpha": 1.5}, seed=1)
        crowded = trials["distractor"].values.any(axis=1)
        scored = crowded & (trials["reported"].values.sum(axis=1) == 1)
        kept = ~crowded | (scored & (scored.cumsum() <= 1))
        assert marks(trials.isel(trial=kept), method)[0] == {"alpha": "weak"}


def test_marks_reach_the_report_its_figures_and_summaries(tmp_path):
    people = [long_exposures(), tva.simulate("combitva", PERSON, seed=1)]
    named = [
        p.assign(subject=("trial", [name] * 324)) for p, name in zip(people, "ab", strict=True)
    ]
    fits = [tva.fit(trials, cores=1) for trials in named]
    tva.write_report(fits, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "C of a; t0 of a" in html
    assert "] (ceiling)" in html
    summary = summary_table(tva.estimates(fits)).set_index("quantity")
    assert list(summary["marked"][["K", "t0"]]) == [0, 1]
    titles = [axes.get_title() for axes in tva.plot_estimates(fits).axes]
    assert titles[:3] == ["", "○ ceiling", "○ ceiling"]
    assert "t0: ceiling" in tva.plot_subject(fits[0]).texts[0].get_text()


def test_a_fixed_capacity_is_not_shown_as_an_estimate():
    trials = tva.simulate("hemifield", PERSON | {"K": 2}, seed=1)
    model = tva.Model(threshold="constant", weights="equal", fixed={"m": [0, 1]}, guessing=False)
    found, fit = marks(trials, "ml", model)
    assert found == {"K": "fixed"}
    assert "K" not in estimated(tva.estimates(fit))


def test_a_group_marks_those_who_only_repeat_it_and_those_who_disagree_with_it():
    """Each person's C is the exact posterior for an estimate of their own with a known error."""
    trials = tva.simulate(tva.paradigm("combitva", 54), tva.draw_population(4, seed=1), seed=1)
    own, error, spread = np.array([0.1, -1.5, 0.2, -1.5]), np.array([0.05, 0.05, 1, 0.3]), 0.3
    share = spread**2 / (spread**2 + error**2)
    deviation = np.random.default_rng(0).normal(0, 0.05, (2, 1000, 4, 5))
    deviation[..., 0] = share * own + np.sqrt(share) * error * deviation[..., 0] / 0.05
    model = tva.Model(capacity="traditional", weights="equal", lapses=False)
    fit = made_up_fit(trials, model, 1000, deviation=deviation)
    assert list(tva.estimates(fit)["C_mark"]) == ["", "", "pooled", "unusual"]


def test_a_groups_tables_and_report_carry_the_marks(tmp_path):
    people = pd.DataFrame([PERSON] * 3).assign(subject=list("abc"))
    trials = tva.simulate(long_exposures().isel(trial=slice(60)), people, seed=1)
    fit = made_up_fit(trials, tva.Model(), 20)
    for table in tva.contrasts(fit), tva.population(fit), tva.new_subject(fit):
        assert set(table.query("parameter == 't0'")["mark"]) == {"ceiling"}
    tva.write_report(fit, tmp_path / "report.html")
    conclusion = (
        (tmp_path / "report.html").read_text(encoding="utf-8").partition(">Subjects</h2>")[0]
    )
    assert "ms (marked ceiling)" in conclusion
    assert "t0 of a, b, c" in conclusion


def test_a_patient_does_not_inherit_the_controls_mark():
    trials = tva.simulate(tva.paradigm("combitva", 54), tva.draw_population(4, seed=1), seed=1)
    model = tva.Model(capacity="traditional", weights="equal", lapses=False)
    deviation = np.random.default_rng(0).normal(0, 0.05, (2, 100, 4, 5))
    deviation[:, :, 0, -1] -= 5
    fit = made_up_fit(trials, model, K=5.9, K_spread=[3.0], deviation=deviation)
    row = tva.place_patient(fit, "s1").query("parameter == 'K'").iloc[0]
    assert (row["mark"], row["controls_mark"]) == ("", "ceiling")
