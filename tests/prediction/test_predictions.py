import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tva_bayes as tva

DISPLAY = pd.DataFrame([{"exposure": 60, "targets": "T0T0", "distractors": "0D00"}])
PERSON = {"K": 3, "C": 60, "t0": 20, "alpha": 0.5, "w": [1, 2, 3, 4]}


def test_with_room_for_all_items_race_independently():
    found = tva.predict(PERSON, DISPLAY)
    rates = 60 * np.array([1, 1, 3]) / 5
    a, _, b = chance = 1 - np.exp(-rates * 0.04)
    assert list(found.items["role"]) == ["target", "distractor", "target"]
    assert found.items["rate"].to_numpy() == pytest.approx(rates)
    assert found.items["p_encoded"].to_numpy() == pytest.approx(chance)
    expected = np.convolve([1 - a, a], [1 - b, b])
    assert found.distribution["probability"].to_numpy() == pytest.approx(expected)
    assert found.scores["mean_score"].item() == pytest.approx(a + b)
    assert found.scores["layout"].item() == "TDT0"
    assert found.scores["mean_score_lower"].isna().all()


def test_the_score_distribution_includes_lucky_guesses():
    person, model = PERSON | {"K": 1.5, "guess": [3, 1, 0]}, tva.Model(alphabet=6)
    trials = tva.simulate(DISPLAY.assign(trials=20_000), person, model, seed=1)
    expected = tva.predict(person, DISPLAY, model).distribution["probability"].to_numpy()
    counts = np.bincount(trials["reported"].values.sum(axis=1))
    assert stats.chisquare(counts, 20_000 * expected).pvalue > 1e-3


def test_intervals_from_fits_cover_the_truth(people, fits):
    found, truth = tva.predict(fits, "combitva").scores, tva.predict(people, "combitva").scores
    names = ["subject", "layout", "exposure"]
    assert found[names].equals(truth[names])
    lower, upper = found["mean_score_lower"], found["mean_score_upper"]
    assert truth["mean_score"].between(lower, upper).mean() > 0.85
    assert (upper - lower).median() < 0.35
    at_maximum = tva.predict(fits.estimates, "combitva").scores["mean_score"]
    assert found["mean_score"].to_numpy() == pytest.approx(at_maximum.to_numpy())


def test_a_posteriors_rate_is_its_share_of_c(study):
    fit = tva.fit(tva.split_trials(study)[0][1], cores=1)
    alone = pd.DataFrame([{"exposure": 50, "targets": "T00000"}])
    found, row = tva.predict(fit, alone, draws=4000).items.iloc[0], tva.estimates(fit).iloc[0]
    for end in ("", "_lower", "_upper"):
        assert found[f"rate{end}"] == pytest.approx(row[f"C{end}"], rel=0.03)
    assert tva.posterior_check(fit).scores["outside"].sum() <= 1
    assert tva.libtva_table(fit)["C"].item() == row["C"]


def test_a_fit_cannot_predict_what_it_has_no_parameter_for(fits):
    with pytest.raises(tva.InputError, match="no unmasked displays"):
        tva.predict(fits, "whole_report")
    with pytest.raises(tva.InputError, match="its own model"):
        tva.predict(fits, model=tva.Model())


def test_checks_count_the_observations(study, fits):
    check = tva.posterior_check(fits, by="group", draws=100)
    whole = study.isel(trial=study["target"].all("location") & (study["group"] == "b"))
    reported, score = whole["reported"].values, whole["reported"].values.sum(axis=1)
    scores, positions, distribution = (
        t.query("group == 'b' and display == '6T'") for t in check[:3]
    )
    by_exposure = pd.Series(score).groupby(whole["exposure"].values).mean()
    assert scores["observed"].to_numpy() == pytest.approx(by_exposure.to_numpy())
    assert positions["observed"].to_numpy() == pytest.approx(reported.mean(axis=0))
    shares = np.bincount(score, minlength=7) / len(score)
    assert distribution["observed"].to_numpy() == pytest.approx(shares)
    assert check.subjects.groupby("subject")["trials"].sum().tolist() == [324] * 12
    assert pd.concat(check)["outside"].mean() < 0.05
    for plot, panels in (tva.plot_score_check, 2), (tva.plot_position_check, 6):
        assert len(plot(check).axes) == panels


def test_a_check_finds_what_the_model_lacks():
    table = pd.DataFrame({"condition": ["easy", "hard"], "C": [120, 20]})
    trials = tva.simulate("combitva", table.assign(K=3, t0=10, alpha=0.5), seed=1)
    fit = tva.fit(trials, method="ml")
    assert tva.posterior_check(fit, by="condition").scores["outside"].mean() > 0.5


def test_the_prior_check_is_the_spread_of_people_drawn_from_the_prior():
    model = tva.Model(priors={"C": "lognormal(30, 0.2)", "t0": "normal(20, 3)"})
    check = tva.prior_check("combitva", model, draws=1000).scores.query("display == '6T'")
    people = tva.predict(tva.draw_prior("combitva", 150, model, seed=1), "combitva").scores
    means = people.query("display == '6T'").groupby("exposure")["mean_score"]
    assert (abs(check["predicted"].to_numpy() - means.mean()) < 4 * means.sem() + 0.01).all()
    assert check["observed"].isna().all()


def test_figures_say_when_a_fit_did_not_converge():
    found = tva.predict(pd.DataFrame([PERSON | {"converged": False}]), DISPLAY)
    assert "NOT CONVERGED" in tva.plot_prediction(found).get_suptitle()
