"""Sentences agree with their numbers, and a report holds what a journal needs."""

import math
import re
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from group import study
from group.made_up import made_up_fit

import tva_bayes as tva
from tva_bayes.analysis.effects.group_tables import Results
from tva_bayes.analysis.prediction.sides import COMPANY, accuracy_by_side
from tva_bayes.inference.view import FitView
from tva_bayes.report.clinic.sentences import verdict
from tva_bayes.report.formats import interval, number
from tva_bayes.report.group.conclusion import conclusion
from tva_bayes.report.latex import latex_table
from tva_bayes.report.references import REFERENCES

PAPER = tva.Model(lapses=False, guessing=False)


@pytest.fixture(scope="module")
def fit():
    model = PAPER.replace(formulas="C ~ group + age", priors={"C": "lognormal(40, 0.7)"})
    return made_up_fit(study.trials(), model, 500, 0.001, C=60, C_effect=[math.log(0.5), 0])


def test_small_numbers_keep_their_sign_and_digits():
    assert number(-0.0003) == "−0.00030"
    assert interval(-0.0003, -0.0007, 0.0001) == "−0.00030 [−0.00070, 0.00010]"
    assert interval(0.4, -0.0003, 0.9) == "0.400 [−0.000, 0.900]"
    assert number(-1e-17, 2) == "0.00"


@pytest.mark.parametrize(
    ("percentiles", "z", "expected"),
    [
        ((0.2, 0, 2), -3, "is below"),
        ((2, 0, 10), -2.5, "may be below"),
        ((4, 0, 25), -2.1, "may be below"),
        ((20, 1, 60), -1, ""),
        ((99.5, 98, 100), 3, "is above"),
    ],
)
def test_a_patient_is_called_abnormal_only_if_the_interval_says_so(percentiles, z, expected):
    names = "percentile", "percentile_lower", "percentile_upper"
    assert verdict(pd.Series(dict(zip(names, percentiles, strict=True), z=z))) == expected


def test_a_median_is_not_called_a_mean(fit):
    opening = conclusion(Results.of(FitView(fit)))[0]
    assert "the mean K is" in opening
    assert "the median C is" in opening


@pytest.mark.parametrize(("factor", "bf10", "word"), [("age", 8, "an"), ("group", 0.1, "no")])
def test_an_interval_and_a_bayes_factor_that_disagree_are_called_mixed(fit, factor, bf10, word):
    results = Results.of(FitView(fit))
    assert not any("mixed" in sentence for sentence in conclusion(results))
    rows = results.population["factor"] == factor
    results.population.loc[rows, ["bf10", "bf10_is_bound"]] = bf10, False
    (sentence,) = (text for text in conclusion(results) if "is mixed" in text)
    assert f"effect of {factor} on C" in sentence
    assert f"({bf10}) favours {word} effect" in sentence


def test_the_report_describes_this_very_analysis(fit, tmp_path):
    tva.write_report(fit, tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    methods, references = re.search(r"Methods</h3>(.*)References</h3>(.*)", page, re.S).groups()
    for part in (
        "1,944 trials of 12 participants",
        "C ~ group + age",
        "C (Hz), lognormal(40, 0.7)",
        f"PyMC {version('pymc')}",
    ):
        assert part in methods
    cited = re.findall(r"[A-Z][\w-]+(?: et al\.| &amp; \w+)?, (?:19|20)\d\d", methods)
    assert len(set(cited)) == references.count("<li>") >= 6
    assert {citation.replace("&amp;", "&") for citation in cited} <= set(REFERENCES)
    assert r"\begin{tabular}" in page
    figures = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert {"study-effects.pdf", "study-covariates.pdf", "study-scores.pdf"} <= set(figures)
    assert all(b"/Type3" not in content for content in figures.values())


def test_users_text_stays_text_in_latex():
    found = latex_table(pd.DataFrame({"a_b": [r"[\input{x}] 5% & −1 [2, 3]"]}), "#1")
    assert r"{[}\textbackslash{}input\{x\}] 5\% \& $-$1 [2, 3] \\" in found
    assert r"a\_b \\" in found
    assert r"\caption{\#1}" in found


def test_the_panels_of_a_group_check_have_the_same_axes(fit):
    panels = tva.plot_group_check(fit).axes
    assert len(panels) == 2
    assert len({(*axes.get_xlim(), *axes.get_ylim()) for axes in panels}) == 1


def test_accuracy_by_side_counts_each_target_in_its_company():
    people = tva.draw_population(3, seed=1, locations=4)
    trials = tva.simulate("hemifield", people, seed=1)
    model = PAPER.replace(regions={"left": [1, 2], "right": [3, 4]})
    table = accuracy_by_side(FitView(fit := made_up_fit(trials, model))).set_index(["side", "with"])
    assert len(table) == 2 * len(COMPANY)
    target, reported = trials["target"].values, trials["reported"].values
    both_sides = target[:, :2].any(axis=1) & target[:, 2:].any(axis=1)
    row = table.loc["left", "target, other side"]
    assert row["targets"] == both_sides.sum()
    assert row["observed"] == pytest.approx(reported[both_sides, :2].any(axis=1).mean())
    assert table.loc["left", "alone"]["predicted"] > row["predicted"]
    drawn = tva.plot_sides(fit).axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(drawn, table.loc["left"]["observed"])
