import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tva_bayes as tva
from tva_bayes.data import covariate_frame, display_types

PERSON = {"K": 3.2, "C": 50, "t0": 15, "alpha": 0.5, "persistence": 100}
SIDES = tva.Model(regions={"left": [1, 2, 3], "right": [4, 5, 6]})


def cells(trials):
    frame = covariate_frame(trials).assign(display=display_types(trials))
    return frame.groupby(["display", "exposure", "masked"]).size().to_dict()


def scores(trials):
    return trials["reported"].values.sum(axis=1)


def design(targets, exposure, trials=4000, **columns):
    return pd.DataFrame([{"exposure": exposure, "targets": targets, "trials": trials, **columns}])


def test_combitva_is_the_papers_design():
    trials = tva.paradigm("combitva")
    whole = {("6T", exposure, True): 27 for exposure in (10, 20, 50, 80, 140, 200)}
    assert cells(trials) == whole | {("2T", 80, True): 81, ("2T4D", 80, True): 81}
    assert not trials["reported"].any()
    assert tva.data.has_letters(trials)
    assert cells(tva.paradigm("combitva", 108)) == {k: n // 3 for k, n in cells(trials).items()}


def test_the_clinical_paradigms():
    assert set(tva.paradigm("whole_report")["masked"].values) == {True, False}
    hemifield = tva.paradigm("hemifield")
    assert cells(hemifield) == {("1T", 80, True): 72, ("2T", 80, True): 72, ("1T1D", 80, True): 144}
    assert len(set(hemifield["target"].sum("trial").values)) == 1


@pytest.mark.parametrize("name", ["combitva", "whole_report", "hemifield"])
@pytest.mark.parametrize("count", [1, 7, 101, 1000])
def test_a_paradigm_has_the_size_asked_for(name, count):
    assert dict(tva.paradigm(name, count, locations=8).sizes) == {"trial": count, "location": 8}


def test_one_item_follows_the_exponential_law():
    for masked, ms in (True, 30 - 15), (False, 30 - 15 + 100):
        hits = scores(tva.simulate(design("T0", 30, masked=masked), PERSON | {"C": 12}, seed=1))
        assert stats.binomtest(hits.sum(), 4000, 1 - np.exp(-12 * ms / 1000)).pvalue > 1e-3


def test_long_exposures_show_the_histogram_of_k():
    m = np.array([0.1, 0.2, 0.3, 0.4])
    person = {"m": m, "lapse": 0.2, "C": 100, "t0": 0}
    counts = np.bincount(scores(tva.simulate(design("TTTTTT", 5000), person, seed=1)))
    assert stats.chisquare(counts, 4000 * np.array([0.2, *0.8 * m])).pvalue > 1e-3
    folded = np.bincount(scores(tva.simulate(design("TT", 5000), person, seed=1)))
    assert stats.chisquare(folded, 4000 * np.array([0.2, 0.08, 0.72])).pvalue > 1e-3


def test_laterality_is_the_left_share_of_a_single_slot():
    person = {"K": 1, "C": 100, "t0": 0, "laterality": 0.3}
    left = tva.simulate(design("T0000T", 5000), person, SIDES, seed=1)["reported"][:, 0]
    assert stats.binomtest(int(left.sum()), 4000, 0.3).pvalue > 1e-3


def test_guesses_fall_on_every_letter_alike():
    blind = design("TT00", 10, distractors="00D0")
    trials = tva.simulate(blind, PERSON | {"guess": 2}, tva.Model(alphabet=30), seed=1)
    for count, letters in (scores(trials), 2), (trials["intrusions"], 1), (trials["errors"], 28):
        assert stats.binomtest(int(count.sum()), 4000 * letters, 2 / 32).pvalue > 1e-3


def test_the_seed_decides():
    first, again, other = (tva.simulate("combitva", PERSON, seed=seed) for seed in (1, 1, 2))
    assert first.identical(again)
    assert not first["reported"].equals(other["reported"])


def test_rows_become_subjects_conditions_and_covariates(tmp_path):
    rows = [("007", "slow", 70, 5), ("007", "fast", 70, 200), ("8", "fast", 31, 200)]
    table = pd.DataFrame(rows, columns=["subject", "condition", "age", "C"]).assign(K=4, t0=0)
    trials = tva.simulate(design("TTTT", 100, 50), table, seed=1)
    frame = covariate_frame(trials).assign(score=scores(trials))
    means = frame.groupby(["subject", "condition", "age"], sort=False)["score"].mean()
    assert list(means.index) == [row[:3] for row in rows]
    assert list(means > 3) == [False, True, True]

    # Given these trials as the design, each row finds its own, in whatever order.
    assert len(scores(tva.simulate(trials, table[::-1], seed=2))) == 150
    with pytest.raises(tva.InputError, match="trials of subject 8"):
        tva.simulate(trials, table[:2], seed=2)
    tva.write_csv(trials, tmp_path / "trials.csv")
    assert tva.read_trials(tmp_path / "trials.csv")["reported"].equals(trials["reported"])


def test_fits_and_their_estimates_make_the_same_trials(study, fits):
    direct, from_table = (tva.simulate(study, each, seed=1) for each in (fits, fits.estimates))
    assert direct.identical(from_table)
    assert set(direct.data_vars) == set(study.data_vars)


def test_parameters_that_did_not_converge_are_announced():
    with pytest.warns(UserWarning, match="did not converge for subject a"):
        tva.simulate(
            "combitva", pd.DataFrame([PERSON | {"subject": "a", "converged": False}]), seed=1
        )


@pytest.mark.parametrize(
    ("change", "model", "message"),
    [
        ({"sigma": 3}, None, "Did you mean 'sigma0'"),
        ({"alpha": np.nan}, None, "need a value for alpha"),
        ({"C": -1}, None, "C cannot be -1"),
        ({"C": "fast"}, None, "C must be a number"),
        ({"K": 0.5}, None, "K cannot be 0.5"),
        ({"m": [0.5, 0.2]}, None, "sum to 1"),
        ({"m": [0.5, 0.5]}, None, "mean of m is 1.50"),
        ({"w": [1, 2]}, None, "2 values of w for 6 positions"),
        ({"laterality": 0.3}, None, "names the regions"),
        ({"laterality": 0.3, "w": [1] * 6}, SIDES, "weights make it 0.50"),
        ({"guess": 1}, tva.Model(alphabet=2), "alphabet"),
        ({"guess": 1}, tva.Model(guessing=False), "the model has none"),
        ({"sigma0": 5}, tva.Model(threshold="constant"), "constant threshold has none"),
        ({}, tva.Model(capacity="binomial"), "need a value for pK"),
        ({"effectiveness": 2}, None, "one exposure"),
    ],
)
def test_bad_parameters_are_named(change, model, message):
    with pytest.raises(tva.InputError, match=message):
        tva.simulate("combitva", PERSON | change, model, seed=1)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("combi", "no paradigm"),
        (design("6", 50), "by position"),
        (design(110, 50), "must be text"),
        (design("TT", 50, 0), "whole number"),
        (design("TT", 50, 10**9), "100,000"),
        (design("TT", 50, distractors="D0"), "both"),
        (pd.DataFrame({"targets": ["T"]}), "no column exposure"),
    ],
)
def test_bad_designs_are_named(bad, message):
    with pytest.raises(tva.InputError, match=message):
        tva.simulate(bad, PERSON, seed=1)


def test_the_population_has_the_moments_asked_for():
    table = tva.draw_population(20_000, seed=1, K=(3.5, 0.5), C=(60, 15), laterality=(0.4, 0.05))
    for name, moments in {"K": (3.5, 0.5), "C": (60, 15), "laterality": (0.4, 0.05)}.items():
        assert (table[name].mean(), table[name].std()) == pytest.approx(moments, rel=0.02)
    m, k = table[[f"m{k}" for k in range(1, 7)]].to_numpy(), np.arange(1, 7)
    assert m @ k == pytest.approx(table["K"].to_numpy(), abs=1e-9)
    assert np.sqrt(m @ k**2 - table["K"] ** 2).mean() == pytest.approx(0.9, abs=0.02)
    assert table["t0"].equals(tva.draw_population(20_000, seed=1, sigma0=4)["t0"])


@pytest.mark.parametrize(
    "options",
    [
        {"capacity": "traditional", "threshold": "constant", "max_k": 4},
        {"capacity": "binomial", "threshold": "exponential", "weights": "equal"},
        {"capacity": "betabinomial", "threshold": "shifted_exponential"},
        {"capacity": "hypergeometric", "weights": "region", "regions": SIDES.regions},
        {"capacity": "probit", "guessing": True, "alphabet": 20},
        {"lapses": True, "fixed": {"t0": 5}, "bounds": {"C": (40, 60)}},
    ],
)
def test_every_model_has_plausible_people_and_prior_draws(options):
    model = tva.Model(**options)
    table = tva.draw_population(3, model, seed=1, K=3.0, C=200, lapse=0)
    ceiling = tva.predict(table, design("TTTTTT", 5000, 1), model).scores["mean_score"]
    assert list(ceiling) == pytest.approx([3] * 3, abs=0.15)
    drawn = tva.draw_prior("combitva", 3, model, seed=1)
    assert tva.simulate("combitva", drawn, model, seed=1).sizes["trial"] == 3 * 324


def test_prior_draws_follow_the_priors():
    model = tva.Model(
        priors={"C": "lognormal(70, 0.3)", "t0": "normal(10, 20)", "C.effect": "normal(0, 0.2)"},
        bounds={"t0": (0, np.inf)},
        formulas=["C ~ condition"],
    )
    two = pd.concat([design("TT", t, 1, condition=c) for t in (20, 90) for c in "ab"])
    table = tva.draw_prior(two, 2000, model, seed=1)
    a, b = (np.log(table["C"][table["condition"] == level].to_numpy()) for level in "ab")
    assert stats.kstest((a + b) / 2, stats.norm(np.log(70), 0.3).cdf).pvalue > 1e-3
    assert stats.kstest(b - a, stats.norm(0, 0.2).cdf).pvalue > 1e-3
    assert stats.kstest(table["t0"][::2], stats.truncnorm(-0.5, np.inf, 10, 20).cdf).pvalue > 1e-3


def test_a_groups_prior_draw_has_the_population_that_it_reports():
    many = pd.DataFrame({"subject": range(400)}).merge(
        design("TTT", [20, 90], 1).explode("exposure"), how="cross"
    )
    trials = tva.simulate(many, PERSON, seed=1)
    model = tva.Model(weights="equal", formulas=["C + t0 ~ 1 + (1 | both | subject)"])
    people, population = tva.draw_group_prior(trials, model, seed=1)
    speed = stats.norm(np.log(population["C"]), population["C_spread"][0])
    assert stats.kstest(np.log(people["C"]), speed.cdf).pvalue > 1e-3
    interval = stats.pearsonr(np.log(people["C"]), people["t0"]).confidence_interval(0.999)
    assert interval.low < population["correlation1"][0, 1] < interval.high
    # People placed below the first cutpoint have K = 1 on most trials, whatever their width.
    more_ones = people["m1"] / (1 - people["lapse"]) > 0.5
    cutpoint = stats.norm.ppf(population["m_attentive"][0])
    expected = stats.norm.cdf(cutpoint, scale=population["K_spread"][0])
    assert stats.binomtest(more_ones.sum(), len(people), expected).pvalue > 1e-3
    assert tva.simulate(trials, people, seed=1).sizes["trial"] == 800

    few = trials.isel(trial=slice(4))
    draws = [tva.draw_group_prior(few, model, seed=seed).population for seed in range(100)]
    correlations = [draw["correlation1"][0, 1] for draw in draws]
    assert stats.kstest(correlations, stats.beta(2, 2, -1, 2).cdf).pvalue > 1e-3


def test_people_lapse_and_guess_only_when_given_a_rate():
    plain = tva.draw_population(3, seed=1)
    assert not {"lapse", "guess"} & set(plain)
    assert not tva.simulate("combitva", plain, seed=1)["errors"].values.any()
    faulty = tva.draw_population(3, seed=1, lapse=0.2, guess=0.5)
    assert list(faulty["C"]) == list(plain["C"])
    assert set(faulty["lapse"]) == {0.2}
    assert tva.simulate("combitva", faulty, seed=1)["errors"].values.mean() > 0.2
    with pytest.raises(tva.InputError, match="the model has none"):
        tva.draw_population(3, tva.Model(lapses=False), seed=1, lapse=0.2)


def test_a_table_of_estimates_brings_its_alphabet_to_larger_displays():
    row = PERSON | {"t0": 50, "guess0": 3.0, "guess1": 0.0, "guess_all": 0.0, "alphabet_size": 30}
    blind = tva.predict(pd.DataFrame([row]), design("TTTTT", 10, 1)).scores
    assert blind["mean_score"].item() == pytest.approx(5 * 3 / 33)
