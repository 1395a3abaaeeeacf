"""Every option of `Model` recovers known parameters, with a likelihood written out by hand here.

Each case is one compiled structure, so each combines several options.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import tva_bayes as tva
from tva_bayes.model.bound import bound_model
from tva_bayes.model.identification import identify

SIDES = {"left": [1, 2], "right": [3, 4]}
ROWS = {"top": [1, 4], "bottom": [2, 3]}
TRIALS = 12_000


class Case(NamedTuple):
    paradigm: str
    model: tva.Model
    truth: dict | list[dict]


CASES = {
    "binomial, exponential, unmasked, equal weights": Case(
        "whole_report",
        tva.Model(capacity="binomial", threshold="exponential", weights="equal"),
        {"pK": 0.7, "C": 45, "t0": 22, "persistence": 130},
    ),
    "betabinomial, shifted exponential, sides": Case(
        "combitva",
        tva.Model(
            capacity="betabinomial",
            threshold="shifted_exponential",
            weights="region",
            regions=SIDES,
        ),
        {"aK": 4, "bK": 1.5, "C": 90, "shift": 6, "sigma0": 14, "alpha": 0.4, "laterality": 0.35},
    ),
    "hypergeometric, all by location": Case(
        "combitva",
        tva.Model(
            capacity="hypergeometric",
            threshold="constant",
            speed="location",
            selectivity="location",
        ),
        {"gK": 6, "bK": 3.5, "t0": 14, "w1": 0.4, "w2": 0.3, "w3": 0.2, "w4": 0.1}
        | {"C1": 70, "C2": 50, "C3": 90, "C4": 110}
        | {"alpha1": 0.3, "alpha2": 0.9, "alpha3": 0.5, "alpha4": 1.4},
    ),
    "probit, all by region, bounds": Case(
        "combitva",
        tva.Model(
            capacity="probit",
            weights="region",
            speed="region",
            selectivity="region",
            regions=ROWS,
            bounds={"t0": (0, math.inf), "C": (10, 200)},
        ),
        {"mK": 3.1, "sK": 0.9, "t0": 18, "sigma0": 7, "w_top": 0.65, "w_bottom": 0.35}
        | {"C_top": 90, "C_bottom": 55, "alpha_top": 0.3, "alpha_bottom": 0.8},
    ),
    "lapses, max_k, fixed": Case(
        "combitva",
        tva.Model(lapses=True, max_k=3, fixed={"t0": 15, "w": [1, 2, 1, 4]}),
        {"m0": 0.1, "m1": 0.1, "m2": 0.35, "m3": 0.45, "C": 70, "sigma0": 9, "alpha": 0.5},
    ),
    "guessing": Case(
        "combitva",
        tva.Model(
            capacity="traditional", threshold="constant", weights="equal", guessing=True, alphabet=8
        ),
        {"K": 2.4, "C": 60, "t0": 14, "alpha": 0.5}
        | {"guess0": 0.4, "guess1": 1.0, "guess2": 0.7, "guess3": 0.3, "guess_all": 0.1},
    ),
    "one exposure": Case(
        "hemifield",
        tva.Model(
            threshold="constant",
            weights="region",
            speed="region",
            selectivity="region",
            regions=SIDES,
            fixed={"m": [0, 1]},
        ),
        {"C_left": 15, "C_right": 25, "t0": 20, "laterality": 0.3}
        | {"alpha_left": 0.8, "alpha_right": 0.3},
    ),
    "formulas": Case(
        "whole_report",
        tva.Model(
            capacity="traditional",
            threshold="constant",
            weights="equal",
            lapses=True,
            formulas=["C + K + t0 ~ condition"],
        ),
        [
            {
                "condition": "a",
                "K_attentive": 2.4,
                "C": 40,
                "t0": 25,
                "persistence": 90,
                "lapse": 0.05,
            },
            {
                "condition": "b",
                "K_attentive": 3.3,
                "C": 70,
                "t0": 8,
                "persistence": 90,
                "lapse": 0.05,
            },
        ],
    ),
}


# Each case has just the lapses and guesses that it names.
CASES = {name: case._replace(model=case.model.as_in_the_paper()) for name, case in CASES.items()}


def simulated(case, trials=TRIALS):
    design = tva.paradigm(case.paradigm, trials, locations=4)
    truth = pd.DataFrame(case.truth) if isinstance(case.truth, list) else case.truth
    return tva.simulate(design, truth, case.model, seed=1)


@functools.cache
def fitted(name):
    trials = simulated(CASES[name])
    return trials, tva.estimates(tva.fit(trials, CASES[name].model, method="ml"))


def expected_columns(name):
    truth = CASES[name].truth
    if name == "one exposure":
        truth = dict(truth)
        seconds = (80 - truth.pop("t0")) / 1000
        truth |= {f"effectiveness_{side}": truth.pop(f"C_{side}") * seconds for side in SIDES}
    return truth if isinstance(truth, list) else [truth]


def assert_recovered(table, truths):
    assert table["converged"].all(), table["problems"].iloc[0]
    for (_, row), truth in zip(table.iterrows(), truths, strict=True):
        for name, value in truth.items():
            if name != "condition":
                assert abs(row[name] - value) < 4 * row[f"{name}_sd"], name


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_maximum_likelihood_recovers_the_parameters(name):
    table, truths = fitted(name)[1], expected_columns(name)
    assert_recovered(table, truths)
    for column in set(truths[0]) - {"condition"}:
        assert table[f"{column}_sd"].iloc[0] < 0.35 * truths[0][column], column


def histogram(model, row, largest):
    k = np.arange(largest + 1)
    if model.capacity == "binomial":
        return stats.binom.pmf(k, largest, row["pK"])
    if model.capacity == "betabinomial":
        return stats.betabinom.pmf(k, largest, row["aK"], row["bK"])
    if model.capacity == "hypergeometric":
        ways = special.binom(row["gK"], k) * special.binom(row["bK"], largest - k)
        return ways / special.binom(row["gK"] + row["bK"], largest)
    if model.capacity == "probit":
        return np.diff([0, *stats.norm.cdf(k[1:], row["mK"], row["sK"]), 1])
    if model.capacity == "traditional":
        whole, part = divmod(row.get("K_attentive", row["K"]), 1)
        lapse = row.get("lapse", 0)
        return lapse * (k == 0) + (1 - lapse) * (
            (k == whole) * (1 - part) + (k == whole + 1) * part
        )
    return np.array([row.get(f"m{each}", 0) for each in k])


def by_position(model, row, name):
    region = {position: r for r, members in model.regions.items() for position in members}
    names = ((name, f"{name}{p}", f"{name}_{region.get(p)}") for p in range(1, 5))
    return np.array([next((row[n] for n in own if n in row), 1.0) for own in names])


def race_by_hand(model, row, trials):
    target, distractor = trials["target"].values, trials["distractor"].values
    weight = by_position(model, row, "w") * (target + by_position(model, row, "alpha") * distractor)
    share = weight / weight.sum(axis=1, keepdims=True)
    race = {"distractor": distractor, "m": histogram(model, row, 4)}
    if "effectiveness_left" in row:
        rates = by_position(model, row, "effectiveness") * share
        return race | {"rates": rates, "exposure": 1000, "mu0": 0}
    race["rates"] = by_position(model, row, "C") * share
    race["exposure"] = (
        trials["exposure"].values + row.get("persistence", 0) * ~trials["masked"].values
    )
    if model.threshold == "exponential":
        return race | {"mu0": 0, "sigma0": row["t0"], "threshold": "exponential"}
    if model.threshold == "shifted_exponential":
        return race | {"mu0": row["shift"], "sigma0": row["sigma0"], "threshold": "exponential"}
    return race | {"mu0": row["t0"], "sigma0": row.get("sigma0", 0)}


def guessing_loglik(model, row, trials):
    """Sum over what may have been stored, letter by letter, for the set of letters reported."""
    race, total = race_by_hand(model, row, trials), 0
    hits, targets = trials["reported"].values, trials["target"].values.sum(axis=1)
    said, errors = np.strings.str_len(trials["response"].values), trials["errors"].values
    for stored in itertools.product([False, True], repeat=4):
        count = sum(stored)
        guess = np.where(targets == count, row["guess_all"], row.get(f"guess{count}", 0))
        chance = guess / (guess + model.alphabet)
        guessed = np.maximum(said - count, 0)
        letters = chance**guessed * (1 - chance) ** (model.alphabet - said)
        possible = (hits | ~np.array(stored)).all(axis=1)
        total += possible * np.exp(tva.report_logp(**race, reported=hits & stored)) * letters
    # The data are the number of wrong letters, not which they were.
    return np.log(total * special.comb(model.alphabet - targets, errors)).sum()


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "guessing" else pytest.mark.slow) for name in CASES],
)
def test_the_likelihood_is_the_one_written_out_by_hand(name):
    (trials, table), model, total = fitted(name), CASES[name].model, 0
    for _, row in table.iterrows():
        own = trials.isel(trial=trials["condition"].values == row.get("condition", ""))
        if model.guessing:
            total += guessing_loglik(model, row, own)
        else:
            race = race_by_hand(model, row, own)
            total += tva.report_logp(**race, reported=own["reported"].values).sum()
    assert total == pytest.approx(table["loglik"].iloc[0], abs=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_estimates_simulate_as_they_are(name):
    trials, table = fitted(name)
    again = tva.simulate(trials, table, CASES[name].model, seed=2)
    scores = [each["reported"].values.sum(axis=1) for each in (trials, again)]
    assert abs(scores[0].mean() - scores[1].mean()) < 4 * scores[0].std() * math.sqrt(2 / TRIALS)


def test_hypergeometric_with_whole_numbers_is_scipys():
    row = {"gK": 6, "bK": 4}
    model = tva.Model(capacity="hypergeometric")
    assert histogram(model, row, 4) == pytest.approx(stats.hypergeom.pmf(range(5), 10, 6, 4))


def test_laterality_needs_named_sides():
    row = fitted("betabinomial, shifted exponential, sides")[1].iloc[0]
    assert row["laterality"] == pytest.approx(row["w_left"] / (row["w_left"] + row["w_right"]))
    for name in ("probit, all by region, bounds", "hypergeometric, all by location"):
        assert "laterality" not in fitted(name)[1]


def test_one_exposure_reports_neither_speed_nor_threshold():
    table = fitted("one exposure")[1]
    assert not {"C", "C_left", "t0"} & set(table)
    assert "cannot be told apart" in table["notes"].iloc[0]


def test_fixed_values_and_max_k_hold():
    row = fitted("lapses, max_k, fixed")[1].iloc[0]
    assert row["t0"] == 15
    assert list(row[["w1", "w2", "w3", "w4"]]) == pytest.approx([1 / 8, 2 / 8, 1 / 8, 4 / 8])
    assert "m4" not in row
    assert row["lapse"] == pytest.approx(row["m0"])


def test_a_bound_holds_against_the_data():
    case = CASES["probit, all by region, bounds"]
    trials = simulated(case._replace(truth=case.truth | {"t0": -15}), 2000)
    row = tva.estimates(tva.fit(trials, case.model, method="ml")).iloc[0]
    assert row["t0"] == 0
    assert "t0" in row["notes"]


@pytest.mark.parametrize("name", ["guessing", "formulas"])
@pytest.mark.slow
def test_the_posterior_recovers_the_parameters(name):
    case = CASES[name]
    table = tva.estimates(tva.fit(simulated(case, 600), case.model, cores=1))
    assert_recovered(table, expected_columns(name))


def design_of(*rows, **columns):
    table = pd.DataFrame(rows, columns=["exposure", "targets", "distractors"]).assign(**columns)
    truth = {"K": 2.5, "C": 50, "t0": 10, "alpha": 0.5, "persistence": 100}
    return tva.simulate(table.assign(trials=20), truth, seed=1)


def flags(trials, **options):
    design = bound_model(tva.Model(**options), trials)
    return set(design.parameters), set(identify(design).unidentified)


def test_a_full_design_identifies_everything():
    assert flags(tva.paradigm("combitva"))[1] == set()
    assert flags(tva.paradigm("whole_report"))[1] == set()


def test_there_is_no_alpha_without_distractors():
    assert "alpha" not in flags(tva.paradigm("whole_report"))[0]


def test_weights_that_never_compete_are_flagged():
    rows = [(t, display, "") for t in (30, 60, 150) for display in ("TT00", "00TT")]
    assert flags(design_of(*rows))[1] == {"w1", "w2", "w3", "w4"}


def test_single_items_say_nothing_of_capacity_or_weights():
    rows = [(t, display, "") for t in (30, 60, 150) for display in ("T0", "0T")]
    parameters, unidentified = flags(design_of(*rows))
    assert "w" not in parameters
    assert "K" in unidentified
    assert not {"C", "t0"} & unidentified


def test_one_exposure_leaves_out_the_threshold():
    parameters, unidentified = flags(design_of((80, "TTTT", "")), threshold="constant")
    assert "t0" not in parameters
    assert "effectiveness" not in unidentified


def test_unmasked_trials_alone_cannot_tell_persistence_from_the_threshold():
    trials = design_of(*[(t, "TTTT", "") for t in (20, 60, 150)], masked=False)
    assert flags(trials, threshold="constant")[1] == {"t0", "persistence"}


@pytest.mark.slow
def test_pymc_can_draw_from_the_model_and_score_each_trial():
    case = CASES["binomial, exponential, unmasked, equal weights"]
    trials = simulated(case, 70)
    with case.model.to_pymc(trials):
        prior = pm.sample_prior_predictive(50, random_seed=1)
        prior["posterior"] = prior["prior"]
        predicted = pm.sample_posterior_predictive(prior, random_seed=1, progressbar=False)
        scored = pm.compute_log_likelihood(prior, progressbar=False)
    draws = prior["prior"].to_dataset().isel(chain=0).to_dataframe().groupby("draw").first()
    races = [race_by_hand(case.model, row, trials) for _, row in draws.iterrows()]
    by_hand = [tva.report_logp(**race, reported=trials["reported"].values) for race in races]
    assert scored["log_likelihood"]["report"].values[0] == pytest.approx(np.array(by_hand))

    means = [
        tva.encoding_probability(**{k: v for k, v in race.items() if k != "distractor"}).mean()
        for race in races
    ]
    for drawn in prior["prior_predictive"], predicted["posterior_predictive"]:
        assert drawn["report"].values[0].mean(axis=(1, 2)) == pytest.approx(means, abs=0.12)


def test_pymc_can_draw_lucky_hits_from_the_default_model():
    design = pd.DataFrame({"exposure": [10, 100], "targets": "TTT0", "distractors": "000D"})
    trials = tva.simulate(
        design.assign(trials=200), {"K": 2, "C": 50, "t0": 20, "alpha": 1}, seed=1
    )
    given = {"C": 50, "t0": 20, "sigma0": 1, "alpha": 0.5, "lapse": 0.1, "guess": [8, 4, 0, 0]}
    model = tva.Model(weights="equal", fixed=given | {"m": [0.5, 0.5, 0, 0]})
    with model.to_pymc(trials):
        drawn = pm.sample_prior_predictive(100, random_seed=1)["prior_predictive"]["report"]
    reports = drawn.values[0]
    assert not reports[..., 3].any()
    for _, row in tva.predict({"C": 50}, design, model).scores.iterrows():
        scores = reports[:, trials["exposure"].values == row["exposure"]].sum(axis=-1)
        assert scores.mean() == pytest.approx(row["mean_score"], abs=4 * stats.sem(scores, None))
    assert row["mean_score"] > 3 * 8 / 28
