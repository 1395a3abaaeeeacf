"""Formulas of every shape make the right columns, and none can run anything else."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tva_bayes as tva
from tva_bayes.common.errors import InputError
from tva_bayes.common.nesting import arrays_in
from tva_bayes.model.bound import bound_model
from tva_bayes.model.conditions import Conditions
from tva_bayes.model.coordinates.for_sampler import ModelData
from tva_bayes.model.formulas.coding import Coding
from tva_bayes.model.formulas.terms import Terms

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    list(itertools.product("pqr", "uv", [1.0, 2.0, 3.0])) * 12, columns=["a", "b", "s"]
).assign(**{name: RNG.uniform(1, 5, 216) for name in "xyz"}, subject=np.repeat(list("123456"), 36))
# What each may be written as, and the columns that it stands for beside a constant.
VARIABLES = {
    "a": pd.get_dummies(FRAME.a).to_numpy(float),
    "C(b)": pd.get_dummies(FRAME.b).to_numpy(float),
    "factor(s)": pd.get_dummies(FRAME.s).to_numpy(float),
    "log(x + 1)": np.log(FRAME[["x"]].to_numpy() + 1),
    "I(y^2)": FRAME[["y"]].to_numpy() ** 2,
    "scale(z)": FRAME[["z"]].to_numpy() - FRAME.z.mean(),
}


def combined(parts):
    """Text, and its terms as sets of variables, by the definitions in R's manual."""
    (left_text, left), sign, (right_text, right) = parts
    crossed = {a | b for a in left for b in right}
    nested = {frozenset().union(*left) | b for b in right}
    terms = {"+": left | right, ":": crossed, "*": left | right | crossed, "/": left | nested}
    return f"({left_text} {sign} {right_text})", terms[sign]


FORMULAS = st.recursive(
    st.sampled_from(list(VARIABLES)).map(lambda name: (name, {frozenset([name])})),
    lambda inner: st.tuples(inner, st.sampled_from("+:*/"), inner).map(combined),
    max_leaves=4,
)


def rank(*parts):
    return np.linalg.matrix_rank(np.column_stack([np.ones(len(FRAME)), *parts]))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(FORMULAS, st.booleans())
def test_columns_span_the_terms_with_none_to_spare(formula, balanced):
    text, expected = formula
    whole = [
        np.prod(columns, axis=0)
        for term in expected
        for columns in itertools.product(*(VARIABLES[name].T for name in term))
    ]
    coding = Coding(terms := Terms(text, FRAME, {"a": "q"}, {}), FRAME, balanced=balanced)
    found = coding.evaluate(FRAME)
    assert rank(found) == rank(*whole) == rank(found, *whole) == len(set(coding.names)) + 1
    np.testing.assert_allclose(
        found, coding.at_reference + terms.evaluate(FRAME) @ coding.to_reference, atol=1e-7
    )
    np.testing.assert_allclose(coding.evaluate(FRAME[5:8]), found[5:8])


@pytest.fixture(scope="module")
def trials():
    return tva.data.make_trials(
        exposure=RNG.choice([20, 80, 200], 216),
        target=1,
        distractor=0,
        reported=RNG.random((216, 4)) < 0.4,
        subject=FRAME.subject,
        covariates=FRAME.drop(columns="subject").to_dict("series"),
    )


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    FORMULAS,
    st.sampled_from(["", " + (1 + a | subject)", " + (0 + b | subject)", " + poly(s, 2):x"]),
)
def test_a_group_model_can_be_set_up_and_tabulated(trials, formula, more):
    text = formula[0] + more * ("factor(s)" not in formula[0])
    bound = bound_model(tva.Model(formulas=f"C + K + t0 + w ~ {text}"), trials, group=True)
    assert all(np.isfinite(values).all() for values in arrays_in(ModelData.of(bound)).values())
    terms = bound.predictors["C"].fixed
    rows, to_effects = Conditions(bound).basis(terms)
    np.testing.assert_allclose(
        to_effects[1:] @ terms.evaluate(rows), np.eye(len(terms.names)), atol=1e-5
    )


def test_names_and_values():
    terms = Terms("b/x + poly(y, 2) + I(-z**2 / 2) + C(s)", FRAME, {}, {})
    assert terms.names == [
        *("b[v]", "b[u]:x", "b[v]:x", "poly(y, 2)[0]", "poly(y, 2)[1]"),
        *("I(-z ** 2 / 2)", "C(s)[2.0]", "C(s)[3.0]"),
    ]
    values = terms.evaluate(FRAME)
    np.testing.assert_allclose(values[:, 5], -(FRAME.z**2) / 2)
    np.testing.assert_allclose(values[:, 3:5].T @ values[:, 3:5], np.eye(2), atol=1e-12)
    assert rank(values[:, 3:5], FRAME.y, FRAME.y**2) == 3
    assert Terms("0 + a", FRAME, {}, {}).names == Terms("a", FRAME, {}, {}).names
    assert (
        Terms("(a + b + x)^2 - a:x", FRAME, {}, {}).names
        == Terms("a+b+x+a:b+b:x", FRAME, {}, {}).names
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ("re.enum.bltns.exec(np.max(note))", "cannot use re.enum"),
        ("log(np.load(note))", "cannot use np.load"),
        ("offset(x)", "cannot use offset"),
        ("x + (1 + eval(note) | subject)", "cannot use eval"),
        ("np.log(x, out=y)", "just one thing"),
        ("I('a' * 9)", "out of place"),
        ("{x + 1}", "out of place"),
        ("x^2", r"I\(x \*\* 2\)"),
        ("poly(x, 99)", "degree to 6"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "at most 100 terms"),
        ("(" * 500 + "x" + ")" * 500, "at most 400"),
    ],
)
def test_anything_else_is_refused_as_the_model_is_made(text, message):
    with pytest.raises(InputError, match=message):
        tva.Model(formulas=f"C ~ {text}")
