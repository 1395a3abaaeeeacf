import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva
from tva_bayes.model.design import Design
from tva_bayes.model.maths import NUMPY
from tva_bayes.model.pooling import correlated_blocks
from tva_bayes.model.results import unit_columns


@pytest.fixture(scope="module")
def trials():
    people = tva.draw_population(4, seed=0)
    people = people.assign(group=["patient", "control"] * 2, age=[20.0, 30, 50, 80], site="x")
    people = people.merge(pd.DataFrame({"drug": ["placebo", "active"]}), how="cross")
    people = people.assign(cohort=people["group"].str.upper())
    return tva.simulate(tva.paradigm("combitva", trials=36), people, seed=0)


def design_for(trials, *formulas, **options):
    return Design(tva.Model(formulas=formulas, lapses=False, **options), trials, group=True)


def test_a_formula_means_what_it_says(trials):
    reference = {"drug": "placebo"}
    design = design_for(
        trials, "C ~ group * drug + age + (1 + drug | subject)", reference=reference
    )
    names = design.predictors["C"].names
    effects = {"group[patient]": -0.3, "drug[active]": 0.2, "age": -0.01}
    effects["group[patient]:drug[active]"] = 0.1
    deviation = np.zeros((4, design.deviation_columns["m"].stop))
    deviation[:, :2] = own = np.random.default_rng(0).normal(0, 0.2, (4, 2))
    raw = {name: np.ones(parameter.size) for name, parameter in design.parameters.items()}
    raw |= {"C": np.array([50.0]), "C_effect": np.array([[effects[name]] for name in names])}
    raw |= {"deviation": deviation, "m_subject": np.full((4, 6), 1 / 6)}

    units = design.units
    patient, active = units["group"] == "patient", units["drug"] == "active"
    fixed = -0.3 * patient + 0.2 * active + 0.1 * patient * active - 0.01 * units["age"]
    subject = pd.factorize(units["subject"])[0]
    expected = 50 * np.exp(fixed - fixed.mean() + own[subject, 0] + own[subject, 1] * active)
    np.testing.assert_allclose(unit_columns(design, raw)["C"], expected)


def test_a_formula_on_a_free_capacity_tilts_it_and_adds_no_second_intercept(trials):
    design = design_for(trials, "K ~ drug + (1 + drug | subject)")
    assert [effect.term for effect in design.predictors["K"].effects] == ["drug[placebo]"]
    m = np.array([[0.1, 0.2, 0.3, 0.2, 0.1, 0.1]])
    tilted = design.capacity.histogram({"m": m, "K": np.array([[0.5]])}, 6, NUMPY)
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
    assert [len(block) for block in correlated_blocks(design_for(trials, *formulas))] == sizes


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("C ~ gruop", {}, "Did you mean 'group'"),
        ("C ~ group + cohort", {}, r"rank-deficient: cohort\[PATIENT\]"),
        ("C ~ site", {}, "one value throughout"),
        ("C ~ errors", {}, "no column 'errors'"),
        ("C ~ 0 + group", {}, "intercept stays"),
        ("C ~ group + (1 + group | subject)", {}, "does not vary within any subject"),
        ("C ~ group", {"reference": {"group": "Control"}}, "Did you mean 'control'"),
        ("C ~ group +", {}, "cannot be read"),
        ("persistence ~ group", {}, "masked and unmasked"),
    ],
)
def test_a_wrong_formula_is_explained(trials, formula, options, message):
    with pytest.raises(tva.InputError, match=message):
        design_for(trials, formula, **options)


def test_a_missing_covariate_names_the_subject(trials):
    gaps = trials.assign(age=trials["age"].where(trials["subject"] != "s3"))
    with pytest.raises(tva.InputError, match="'age' is missing for subject 's3'"):
        design_for(gaps, "C ~ age")
