import itertools

import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva
from tva_bayes.common.nesting import arrays_in
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import bound_model
from tva_bayes.model.coordinates.for_sampler import ModelData
from tva_bayes.model.draws import Draws
from tva_bayes.model.priors import draw_from_prior
from tva_bayes.model.results import effect_columns, unit_columns


@pytest.fixture(scope="module")
def trials():
    people = tva.draw_population(4, seed=0)
    people = people.assign(group=["patient", "control"] * 2, age=[20.0, 30, 50, 80], site="x")
    people = people.merge(pd.DataFrame({"drug": ["placebo", "active"]}), how="cross")
    people = people.assign(cohort=people["group"].str.upper())
    return tva.simulate(tva.paradigm("combitva", trials=36), people, seed=0)


def bound_for(trials, *formulas, **options):
    return bound_model(
        tva.Model(formulas=formulas, lapses=False, guessing=False, **options), trials, group=True
    )


def model_data(bound):
    return arrays_in(ModelData.of(bound))


def test_a_formula_means_what_it_says(trials):
    reference = {"drug": "placebo"}
    bound = bound_for(trials, "C ~ group * drug + age + (1 + drug | subject)", reference=reference)
    names = bound.predictors["C"].names
    effects = {"group[patient]": -0.3, "drug[active]": 0.2, "age": -0.01}
    effects["group[patient]:drug[active]"] = 0.1
    deviation = np.zeros((4, bound.deviation_columns["K_width"].stop))
    deviation[:, :2] = own = np.random.default_rng(0).normal(0, 0.2, (4, 2))
    base = {name: np.ones(parameter.size) for name, parameter in bound.parameters.items()}
    base |= {"C": np.array([50.0]), "cutpoints": np.arange(5.0)}
    coded = np.linalg.solve(bound.predictors["C"].to_reference, [effects[name] for name in names])
    drawn = Draws(base, coded, deviation)

    units = bound.units
    patient, active = units["group"] == "patient", units["drug"] == "active"
    fixed = -0.3 * patient + 0.2 * active + 0.1 * patient * active - 0.01 * units["age"]
    subject = pd.factorize(units["subject"])[0]
    # A person's slope is the difference placebo − active, around their own average.
    own = own[subject, 0] + own[subject, 1] * (0.5 - active)
    expected = 50 * np.exp(fixed - fixed.mean() + own)
    np.testing.assert_allclose(unit_columns(bound, drawn)["C"], expected)


def test_k_has_random_slopes_like_any_other_parameter(trials):
    bound = bound_for(trials, "K ~ drug + (1 + drug | subject)")
    assert bound.predictors["K"].varying_terms == ["Intercept", "drug[placebo]"]
    assert [len(block) for block in bound.correlated_blocks] == [2]


def test_a_formula_tilts_one_subjects_histogram(trials):
    bound = bound_model(tva.Model(formulas="K ~ drug"), trials)
    m = np.array([[0.1, 0.2, 0.3, 0.2, 0.1, 0.1]])
    tilted = bound.task.capacity.histogram({"m": m, "K": np.array([[0.5]])}, 6, NUMPY)
    expected = m * np.exp(0.5 * np.arange(1, 7))
    np.testing.assert_allclose(tilted[:, 1:], expected / expected.sum())


@pytest.mark.parametrize(
    ("formulas", "sizes"),
    [
        (["C ~ drug + (1 + drug | subject)"], [2]),
        (["C ~ drug + (1 + drug || subject)"], []),
        (["C + t0 ~ drug + (drug | subject)"], [2, 2]),
        (["C ~ (1 + drug | p | subject)", "alpha ~ (1 | p | subject)"], [3]),
    ],
)
def test_random_terms_say_which_effects_are_correlated(trials, formulas, sizes):
    assert [len(block) for block in bound_for(trials, *formulas).correlated_blocks] == sizes


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("C ~ gruop", {}, "Did you mean 'group'"),
        ("C ~ group + cohort", {}, r"rank-deficient: cohort\[PATIENT\]"),
        ("C ~ site", {}, "one value throughout"),
        ("C ~ errors", {}, "no column 'errors'"),
        ("C ~ 0 + age", {}, "intercept stays"),
        ("C ~ group + (1 + group | subject)", {}, "does not vary within any subject"),
        ("C ~ group", {"reference": {"group": "Control"}}, "Did you mean 'control'"),
        ("C ~ group +", {}, "cannot be read"),
        ("persistence ~ group", {}, "masked and unmasked"),
    ],
)
def test_a_wrong_formula_is_explained(trials, formula, options, message):
    with pytest.raises(tva.InputError, match=message):
        bound_for(trials, formula, **options)


def test_a_missing_covariate_names_the_subject(trials):
    gaps = trials.assign(age=trials["age"].where(trials["subject"] != "s3"))
    with pytest.raises(tva.InputError, match="'age' is missing for subject 's3'"):
        bound_for(gaps, "C ~ age")


@pytest.mark.parametrize(
    "terms",
    [
        "group * drug + (1 + drug | subject)",
        "block * age + (1 + block | subject)",
        "group + group:block",
        "scale(age) * drug + block:drug",
    ],
)
def test_the_reference_changes_nothing_that_the_sampler_sees(trials, terms):
    trials = trials.assign(block=("trial", np.resize(["a", "b", "c"], trials.sizes["trial"])))
    first = bound_for(trials, f"C + K ~ {terms}")
    reference = {"group": "patient", "drug": "placebo", "block": "b"}
    second = bound_for(trials, f"C + K ~ {terms}", reference=reference)
    assert first.predictors["C"].names != second.predictors["C"].names
    assert first.signature == second.signature
    ours, theirs = model_data(first), model_data(second)
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def test_every_difference_between_two_levels_has_the_prior_of_an_effect(trials):
    trials = trials.assign(block=("trial", np.resize(list("abcd"), trials.sizes["trial"])))
    bound = bound_for(trials, "t0 ~ block", priors={"t0.effect": "normal(2, 5)"})
    drawn = draw_from_prior(bound, 40_000, np.random.default_rng(0))
    effects = np.hstack([np.zeros((40_000, 1)), *effect_columns(bound, drawn).values()])
    assert effects[:, 1:].mean(axis=0) == pytest.approx(2, abs=0.1)
    for a, b in itertools.combinations(range(4), 2):
        assert (effects[:, a] - effects[:, b]).std() == pytest.approx(5, rel=0.02)


def test_a_column_of_0_and_1_is_coded_like_a_factor(trials):
    trials = trials.assign(dosed=(trials["drug"] == "active") * 1.0)
    formula = "C ~ dosed * age + (1 + dosed | subject)"
    numbers = model_data(bound_for(trials, formula))
    levels = model_data(bound_for(trials, formula, reference={"dosed": 1}))
    for name in "cells.C.weight", "effect_sd", "pooling.step":
        np.testing.assert_allclose(numbers[name], levels[name])
