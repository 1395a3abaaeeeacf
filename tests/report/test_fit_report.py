import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

import tva_bayes as tva
from tva_bayes.analysis.prediction.curves import figure_draws, score_series
from tva_bayes.inference.view import FitView
from tva_bayes.report import style
from tva_bayes.report.formats import interval, number

PERSON = {"K": 3.2, "C": 50, "t0": 15, "sigma0": 8, "alpha": 0.5}
SIDES = {"left": [1, 2], "right": [3, 4]}
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x>',
    r"$\nope{$",
    "_{{ 7*7 }}",
    "=1+1",
    "被験者",
]


def fit_all(trials, model=None):
    return tva.fit_subjects(trials, model, method="ml", progress=False)


def page_of(fits, folder):
    tva.write_report(fits, folder / "report.html")
    return BeautifulSoup((folder / "report.html").read_text(encoding="utf-8"), "html.parser")


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.fixture(scope="module")
def fit():
    return tva.fit(tva.simulate("combitva", PERSON, seed=1), method="ml")


@pytest.mark.filterwarnings("error::UserWarning")
def test_hostile_names_stay_text_and_nothing_is_fetched(tmp_path):
    people = pd.DataFrame({"subject": HOSTILE, **PERSON})
    page = page_of(fit_all(tva.simulate("combitva", people, seed=1)), tmp_path)
    assert {name.text for name in page.select("summary b")} >= set(HOSTILE)
    assert not page.select("script, link, iframe")
    assert all(image["src"].startswith("data:image/") for image in page.select("img"))
    assert all(page.find(id=link["href"].removeprefix("#")) for link in page.select("a"))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text(r"$\{}^_a ", min_size=1, max_size=8))
def test_any_label_is_drawn_as_it_is_written(text):
    figure, _ = style.new_figure()
    drawn, is_math = figure.text(0, 0, "")._preprocess_math(style.plain(text))
    assert not is_math
    assert drawn.lstrip("\u200b") == " ".join(text.split())


def test_the_points_are_the_observed_means(fit):
    trials = fit["trials"].to_dataset()
    whole = trials.isel(trial=trials["target"].all("location"))
    means = whole["reported"].sum("location").to_series().groupby(whole["exposure"].values).mean()
    (axes,) = tva.plot_scores(fit).axes
    assert legend(axes) == ["2T", "2T4D", "6T"]
    (points,) = (line for line in axes.lines if line.get_label() == "6T")
    np.testing.assert_allclose(points.get_xydata(), means.reset_index())


def test_the_curves_match_races_run_at_the_estimates(fit):
    view = FitView(fit)
    row = view.table().iloc[0]
    weights = row[[f"w{i}" for i in range(1, 7)]].to_numpy(float)
    race = {"m": [0, *row[[f"m{k}" for k in range(1, 7)]]], "mu0": row.t0, "sigma0": row.sigma0}
    series = score_series(view, row.subject, figure_draws(view))[-1]
    exposure = np.broadcast_to(series.grid, (20_000, len(series.grid)))
    reports = tva.simulate_reports(rates=row.C * weights, exposure=exposure, **race, seed=1)
    # A score's SD is under 1.5, so this is over four standard errors.
    np.testing.assert_allclose(series.predicted, reports.sum(-1).mean(0), atol=0.045)
    assert ((series.band[0] <= series.predicted) & (series.predicted <= series.band[1])).all()


def test_the_bars_are_the_histogram_behind_k(fit):
    (axes,) = tva.plot_capacity(fit).axes
    mean = sum(bar.get_center()[0] * bar.get_height() for bar in axes.patches)
    assert mean == pytest.approx(tva.estimates(fit)["K"].item())


def test_figures_save_and_leave_matplotlib_alone(fit, tmp_path):
    before = dict(matplotlib.rcParams)
    for plot in tva.plot_subject, tva.plot_estimates:
        plot(fit).savefig(file := io.BytesIO(), format="pdf")
        assert file.getvalue().startswith(b"%PDF")
    page_of(fit, tmp_path)
    assert dict(matplotlib.rcParams) == before
    code = (
        "import sys, tva_bayes; tva_bayes.write_report; print('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.slow
def test_one_exposure_with_regions(tmp_path):
    model = tva.Model(threshold="constant", weights="region", speed="region", regions=SIDES)
    fits = fit_all(tva.simulate("hemifield", PERSON, seed=1), model)
    page = page_of(fits, tmp_path)
    assert {"effectiveness_left", "laterality"} <= {cell.text for cell in page.select("th")}
    assert "C cannot be told apart from t0" in page.text
    assert legend(tva.plot_scores(fits[0]).axes[0]) == ["1T", "1T1D", "2T"]


def test_what_the_design_cannot_tell_is_not_shown(tmp_path):
    design = pd.DataFrame({"exposure": [20, 40, 80], "targets": "T", "trials": 60})
    fits = fit_all(tva.simulate(design, {"K": 1, "C": 40, "t0": 10}, seed=1))
    page = page_of(fits, tmp_path)
    assert "cannot inform K" in page.text
    assert "K (items)" not in {cell.text for cell in page.select("th")}
    assert [text.get_text() for text in tva.plot_capacity(fits[0]).axes[0].texts] == ["?"]


@pytest.mark.slow
def test_formula_conditions_masking_and_guessing(tmp_path):
    model = tva.Model(guessing=True, alphabet=20, weights="equal", formulas=["C + K ~ font"])
    person = {"subject": "1", "K": 3.2, "t0": 15, "sigma0": 8, "persistence": 100, "guess": 0.4}
    conditions = pd.DataFrame(person | {"font": ["$a^$", "b"], "C": [30, 60]})
    truth = tva.Model(guessing=True, alphabet=20)
    fits = fit_all(tva.simulate("whole_report", conditions, truth, seed=1), model)
    page = page_of(fits, tmp_path)
    assert "C ~ font[b]" in page.text
    assert "alphabet of 20" in page.text
    scores, capacity = tva.plot_subject(fits[0]).axes
    assert legend(scores)[2:] == ["6T, font b", "6T unmasked, font b"]
    assert len(legend(capacity)) == 2


def test_a_figure_says_when_its_fit_did_not_converge(fit):
    failed = fit.copy()
    failed.attrs = fit.attrs | {"converged": 0}
    assert [text.get_text() for text in tva.plot_scores(failed).texts] == ["NOT CONVERGED"]
    assert not tva.plot_scores(fit).texts


def test_a_report_on_nobody_who_could_be_fitted(tmp_path):
    page = page_of(fit_all(tva.paradigm("combitva")), tmp_path)
    assert "No target was reported" in page.select_one(".box.bad").text


def test_write_report_refuses_to_replace_or_mix(fit, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(tva.InputError, match="already exists"):
        tva.write_report(fit, tmp_path / "mine.html")
    other = fit.copy()
    for name in "model", "stated_model":
        other.attrs = other.attrs | {name: fit.attrs[name].replace('"name": ""', '"name": "b"')}
    with pytest.raises(tva.InputError, match="differ in model"):
        tva.write_report([fit, other], tmp_path / "both.html")


def test_numbers_read_well():
    assert [number(x) for x in (3.14159, 1234.5, -0.0001, np.nan, -np.inf)] == [
        "3.14", "1,234", "−0.00010", "–", "−∞",
    ]  # fmt: skip
    assert interval(16.04, -2.5, 30) == "16.0 [−2.5, 30.0]"
    assert interval(0, np.nan, np.nan) == "0.00"


def test_a_mistimed_trial_is_drawn_apart():
    trials = tva.simulate("combitva", PERSON, seed=1)
    trials["exposure"][int(trials["target"].all("location").argmax("trial"))] = 400
    (axes,) = tva.plot_scores(tva.fit(trials, method="ml")).axes
    hollow = [line for line in axes.lines if line.get_markerfacecolor() == "none"]
    assert [line.get_xdata().tolist() for line in hollow] == [[400]]


def test_a_capacity_at_the_ceiling_and_an_early_threshold_are_pointed_out(fit, tmp_path):
    odd = PERSON | {"subject": "odd", "K": 6, "C": 150, "t0": -20}
    other = tva.fit(tva.simulate("combitva", pd.DataFrame([odd]), seed=1), method="ml")
    advice = page_of([fit, other], tmp_path).find(string="Read some people's estimates with care")
    ceiling, early = (item.text for item in advice.find_next("ul").select("li"))
    assert ceiling.startswith("Marked ceiling")
    assert "K of odd" in ceiling
    assert "below 0 for odd." in early
