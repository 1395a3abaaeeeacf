import math

import arviz as az
import numpy as np
import pytest
from group import study
from group.made_up import HISTOGRAM, made_up_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tva_bayes as tva
from tva_bayes.analysis.effects.contrasts import compare
from tva_bayes.analysis.effects.summaries import savage_dickey
from tva_bayes.inference.view import FitView

K = np.arange(1, 7)
# In `speeds`, the cue's deviation is added half to one level and taken half from the other.
UNCUED_SD, CUED_SD = (math.sqrt(0.2**2 + 0.05**2 + side * 0.2 * 0.05) for side in (-1, 1))


def model(*formulas, **options):
    return tva.Model(formulas=formulas, **{"lapses": False, "guessing": False} | options)


def mean_capacities(place, width):
    """E[K] under the ordinal model, for people whose typical histogram is `HISTOGRAM`."""
    cutpoints = stats.norm.ppf(HISTOGRAM.cumsum()[:-1])
    return 1 + stats.norm.sf(cutpoints, place, 0.4 + 0.6 * np.exp(width)).sum(axis=1)


def terms(fit, column="estimate"):
    return tva.population(fit).set_index(["parameter", "term"])[column]


def contrast(table, **wanted):
    (row,) = table[(table[list(wanted)] == list(wanted.values())).all(axis=1)].itertuples()
    return row


@pytest.fixture(scope="module")
def speeds(trials):
    """Controls have 60 Hz and patients half. A cue doubles it for controls only."""
    effects = np.log([0.5, 2, 0.5, 1.01])
    patients = 5 / 12
    centre = np.array([patients, 0.5, patients / 2, 0])
    return made_up_fit(
        trials,
        model("C ~ group * cue + age + (1 + cue | subject)"),
        C=60 * math.exp(centre @ effects),
        C_effect=effects,
        C_spread=[0.2, 0.1],
        correlation1=[[1, 0.5], [0.5, 1]],
    )


def test_the_intercept_is_at_the_reference_levels(speeds):
    found = terms(speeds)["C"]
    assert found["Intercept"] == pytest.approx(math.log(60))
    assert found["group[patient]"] == pytest.approx(math.log(0.5))
    assert found["sd(cue[valid])"] == pytest.approx(0.1)
    assert found["cor(Intercept, cue[valid])"] == pytest.approx(0.5)


def test_contrasts_are_in_hertz(speeds):
    table = tva.contrasts(speeds).query("parameter == 'C'")
    for wanted, value in [
        ({"kind": "mean", "within": "cue = valid, group = control"}, 120),
        ({"kind": "mean", "within": ""}, 60),
        ({"contrast": "patient - control", "within": ""}, -60),
        ({"contrast": "patient - control", "within": "cue = none"}, -30),
        ({"contrast": "valid - none", "within": "group = patient"}, 0),
        ({"kind": "interaction"}, -60),
        ({"kind": "slope"}, 60 * math.log(1.01)),
    ]:
        assert contrast(table, **wanted).estimate == pytest.approx(value, abs=1e-5)


def test_the_reference_level_is_the_users(trials):
    fit = made_up_fit(trials, model("t0 ~ group", reference={"group": "patient"}), t0_effect=[5])
    assert contrast(tva.contrasts(fit), contrast="control - patient").estimate == pytest.approx(5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 99))
def test_additive_effects_are_the_same_in_every_stratum(sizes, seed):
    rng = np.random.default_rng(seed)
    effects = {f"f{i}": rng.normal(size=size) for i, size in enumerate(sizes)}
    levels = {name: list(range(len(values))) for name, values in effects.items()}
    values = sum(np.ix_(*effects.values()))[None]
    for row in compare(values, {}, levels, [frozenset(levels)]):
        if row.kind == "difference":
            a, b = map(int, row.contrast.split(" - "))
            assert row.draws == pytest.approx(effects[row.factor][a] - effects[row.factor][b])
        elif row.kind == "interaction":
            assert row.draws == pytest.approx(0)


def test_a_move_of_the_histogram_becomes_a_difference_in_items_with_no_noise_of_its_own(trials):
    fit = made_up_fit(trials, model("K ~ cue + (1 + cue | subject)", lapses=True), K_effect=[0.8])
    rng = np.random.default_rng(1)
    place, slope, width = rng.normal(0, 0.3, (3, 400_000, 1))
    lapse = 1 / (1 + np.exp(-rng.normal(terms(fit)["lapse", "Intercept"], 0.3, 400_000)))
    before, after = (
        (1 - lapse) * mean_capacities(place + side * (0.8 + slope), width) for side in (-0.5, 0.5)
    )
    found = terms(fit)["K"]
    assert found["Intercept"] == pytest.approx(before.mean(), abs=0.005)
    assert found["cue[valid]"] == pytest.approx((after - before).mean(), abs=0.005)
    assert found["sd(Intercept)"] == pytest.approx(before.std(), rel=0.03)
    assert found["sd(cue[valid])"] == pytest.approx((after - before).std(), rel=0.05)
    # The population is known exactly here. A plain mean over as many people would have 0.05.
    assert (terms(fit, "sd")["K"][["Intercept", "cue[valid]"]] < 0.01).all()


@pytest.mark.parametrize(
    ("capacity", "first", "in_items"),
    [("traditional", "K", lambda p: 1 + 5 * p), ("binomial", "pK", lambda p: 6 * p)],
)
def test_other_families_report_items_too(trials, capacity, first, in_items):
    middle = {first: 3.5 if first == "K" else 0.5, f"{first}_effect": [1.0]}
    found = terms(made_up_fit(trials, model("K ~ cue", capacity=capacity), **middle))["K"]
    before, after = (
        stats.norm(mean, 0.3).expect(lambda x: in_items(stats.logistic.cdf(x)))
        for mean in (-0.5, 0.5)
    )
    assert found["Intercept"] == pytest.approx(before, abs=0.002)
    assert found["cue[valid]"] == pytest.approx(after - before, abs=0.002)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("K + C ~ scale(age) * group", {"capacity": "probit"}),
        ("K ~ age + I(age * age) + cue", {"capacity": "betabinomial"}),
        ("K + t0 ~ C(block) + np.log(age)", {"threshold": "shifted_exponential"}),
        ("w + alpha + lapse ~ cue + (1 + cue | subject)", {"lapses": True, "speed": "location"}),
        ("K + C ~ 1 + (1 + cue | p | subject)", {"capacity": "traditional"}),
    ],
)
def test_without_effects_any_formula_shows_none(trials, formula, options):
    trials = trials.assign(block=("trial", np.arange(trials.sizes["trial"]) % 3 + 1.0))
    fit = made_up_fit(trials, model(formula, **options), draws=20)
    table, found = tva.population(fit), tva.contrasts(fit)
    assert table["estimate"].notna().all()
    assert not table.duplicated(["parameter", "term"]).any()
    assert (abs(table.query("kind == 'effect'")["estimate"]) < 1e-6).all()
    assert (abs(found.query("kind != 'mean'")["estimate"]) < 0.02).all()
    assert (found["kind"] != "mean").any()


def test_what_the_design_cannot_tell_is_blank(trials):
    shown = trials["distractor"].values.any(axis=1)
    uncued = trials.isel(trial=~shown | (trials["cue"].values == "none"))
    fit = made_up_fit(uncued, model("alpha + C ~ cue"), noise=0.1)
    table = tva.population(fit).set_index(["parameter", "term"])
    assert table.loc[("alpha", "cue[valid]"), ["estimate", "p_direction", "bf10"]].isna().all()
    assert table.loc[("C", "cue[valid]"), ["estimate", "p_direction", "bf10"]].notna().all()
    assert tva.contrasts(fit).query("parameter == 'alpha'")["estimate"].isna().all()


def test_one_exposure_gives_effectiveness_and_no_speed(trials):
    fit = made_up_fit(trials.isel(trial=trials["exposure"].values == 80), model(), C=40)
    assert terms(fit)["effectiveness", "Intercept"] == pytest.approx(math.log(4))
    assert "C" not in terms(fit)
    assert contrast(tva.contrasts(fit), parameter="effectiveness").estimate == pytest.approx(4)


@pytest.mark.parametrize(
    "posterior",
    [stats.norm(0, 0.2), stats.norm(-0.4, 0.2), stats.t(8, 0.3, 0.2), stats.skewnorm(2, 0.1, 0.3)],
)
def test_bayes_factors_match_the_known_density(posterior):
    found = savage_dickey(posterior.rvs(20_000, np.random.default_rng(0)), 0.4, 20_000)
    assert not found.is_bound
    assert found.value == pytest.approx(0.4 / posterior.pdf(0), rel=0.1)


@pytest.mark.parametrize("shift", [4, 6, 12])
@pytest.mark.parametrize("shape", [stats.norm(), stats.t(10)])
def test_beyond_the_draws_a_bayes_factor_is_a_true_bound(shape, shift):
    found = savage_dickey(shift + shape.rvs(1000, np.random.default_rng(0)), 0.1, 1000)
    assert found.is_bound
    assert 3 < found.value < 0.1 / shape.pdf(shift)


def test_the_tables_bayes_factor_uses_the_effects_own_prior(trials):
    priors = {"t0.effect": "normal(2, 10)"}
    fit = made_up_fit(trials, model("t0 ~ age", priors=priors), 2000, 0.1, t0_effect=[0.1])
    step = 2 * trials["age"].values.std()
    truth = stats.norm(2 / step, 10 / step).pdf(0) / stats.norm(0.1, 0.1).pdf(0)
    assert terms(fit, "bf10")["t0", "age"] == pytest.approx(truth, rel=0.1)


def test_new_subjects_have_the_populations_spread(speeds, trials):
    age = float(trials["age"].mean()) + 10
    table = tva.new_subject(speeds, {"group": "control", "age": age})
    row = table[(table["parameter"] == "C") & table["within"].str.contains("valid")].iloc[0]
    people = stats.lognorm(CUED_SD, scale=120 * 1.01**10)
    assert [row["lower"], row["upper"]] == pytest.approx(people.ppf([0.025, 0.975]), rel=0.03)
    k = mean_capacities(*np.random.default_rng(0).normal(0, 0.3, (2, 100_000, 1)))
    row = contrast(table, parameter="K")
    assert [row.lower, row.upper] == pytest.approx(np.quantile(k, [0.025, 0.975]), abs=0.03)
    with pytest.raises(tva.InputError, match="Did you mean 'control'"):
        tva.new_subject(speeds, {"group": "controls"})


def test_a_patient_in_the_fit_is_placed_among_the_controls(speeds):
    table = tva.place_patient(speeds, "s12", {"group": "control"})
    z = math.log(0.5) / UNCUED_SD
    row = contrast(table, parameter="C", within="cue = none")
    assert (row.z, row.percentile) == pytest.approx((z, 100 * stats.norm.cdf(z)))
    cued = contrast(table, parameter="C", within="cue = valid")
    assert cued.z == pytest.approx(math.log(0.25) / CUED_SD)
    assert contrast(table, parameter="t0").percentile == pytest.approx(50)
    with pytest.raises(tva.InputError, match="who the controls are"):
        tva.place_patient(speeds, "s12")


def test_a_patient_fitted_alone_is_placed_among_controls(trials):
    controls = trials.isel(trial=trials["group"].values == "control")
    own = trials.isel(trial=trials["subject"].values == "s12")
    group = made_up_fit(controls, model(), 1000, t0=10, t0_spread=[5])
    sampler = tva.Sampler(chains=2, retries=0)  # As many draws as the group.
    alone = tva.fit(own, model(), sampler=sampler)
    row = contrast(tva.place_patient(group, alone), parameter="t0")
    draws = alone["posterior"]["t0"].values
    expected = (np.quantile(draws, [0.025, 0.5, 0.975]) - 10) / 5
    assert [row.z_lower, row.z, row.z_upper] == pytest.approx(expected, abs=0.01)
    assert row.percentile == pytest.approx(100 * stats.norm(10, 5).cdf(draws).mean(), abs=1)
    with pytest.raises(tva.InputError, match="differ in lapses"):
        tva.place_patient(made_up_fit(controls, model(lapses=True)), alone)
    with pytest.raises(tva.InputError, match="among the controls"):
        tva.place_patient(made_up_fit(trials, model()), alone)
    with pytest.raises(tva.InputError, match="fit_group"):
        tva.population(alone)


def test_a_real_fit_finds_the_simulated_effects(study_fit):
    table = tva.population(study_fit).set_index(["parameter", "term"])
    for term, ratio in ("group[patient]", study.PATIENT_C), ("cue[valid]", study.CUE_C):
        row = table.loc["C", term]
        assert row["lower"] < math.log(ratio) < row["upper"]
        assert row["p_direction"] > 0.975
    assert table.loc[("K", "group[patient]"), "estimate"] < -0.3
    assert table.loc[("C", "age"), "bf10"] < 1
    assert (table["converged"] == bool(study_fit.attrs["converged"])).all()


def test_the_tables_agree_with_arviz_on_the_same_draws(study_fit):
    table = tva.population(study_fit).set_index(["parameter", "term"])
    names = ["K_items", "K_items_spread", "C_effect", "t0_spread"]
    theirs = az.summary(study_fit, names, ci_prob=0.95, ci_kind="eti", round_to="none")
    for row, name in {
        ("K", "Intercept"): "K_items[Intercept]",
        ("K", "group[patient]"): "K_items[group[patient]]",
        ("K", "sd(cue[valid])"): "K_items_spread[cue[valid]]",
        ("C", "cue[valid]"): "C_effect[cue[valid]]",
        ("t0", "sd(Intercept)"): "t0_spread[Intercept]",
    }.items():
        ours = table.loc[row, ["estimate", "sd", "lower", "upper", "r_hat"]].to_numpy(float)
        wanted = theirs.loc[name, ["mean", "sd", "eti95_lb", "eti95_ub", "r_hat"]].to_numpy(float)
        np.testing.assert_allclose(ours, wanted, rtol=1e-6, err_msg=name)


def test_k_can_correlate_with_other_parameters(trials):
    wanted = np.array([[1, -0.4], [-0.4, 1]])
    fit = made_up_fit(trials, model("C + K ~ 1 + (1 | both | subject)"), correlation1=wanted)
    assert terms(fit)["C, K", "cor(Intercept, Intercept)"] == pytest.approx(-0.4)
    assert FitView(fit).draws().correlations[0].shape == (200, 2, 2)


def test_spreads_of_three_levels_are_those_of_differences_from_the_reference(trials):
    trials = trials.assign(block=("trial", np.resize(["a", "b", "c"], trials.sizes["trial"])))
    options = model("C ~ block + (1 + block || subject)", reference={"block": "b"})
    found = terms(made_up_fit(trials, options, C_spread=[0.3, 0.2, 0.2]))["C"]
    assert list(found[["sd(block[a])", "sd(block[c])"]]) == pytest.approx([0.2, 0.2])
