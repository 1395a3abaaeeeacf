"""Each case study's quick mode, run as a reader would run it."""

import ast
import itertools
import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tva_bayes as tva
from case_studies.calibration import ranks
from case_studies.paper import summaries

STUDIES = Path(__file__).parents[1] / "case_studies"
ORIGINAL_HEADER = (
    "TrialID,Font,FontSize,Letters,Positions,WordCondition,WaitingDisplay_ms,WaitingDisplay_chrono,"
    "TargetDisplay_ms,TargetDisplay_chrono,MaskDisplay_ms,MaskDisplay_chrono,Responses,"
    "NumberResponses,NumberCorrect,ItemsCorrect,ExpectedScore,GuessCorrection,ParticipantID,"
    "GroupCondition,Participants_ID"
)


def run_study(name, out, *arguments):
    """Gives a reader of its tables, once it has drawn exactly the figures of its page."""
    words = [name, *arguments, "--quick", "--cores", "1", "--out", str(out)]
    with mock.patch.object(sys, "argv", words):
        runpy.run_module(f"case_studies.{name}", run_name="__main__")
    drawn = sorted(out.glob("*.png"))
    assert [path.name for path in drawn] == sorted(p.name for p in (STUDIES / name).glob("*.png"))
    for path in drawn:
        assert f"]({path.name})" in (STUDIES / name / "README.md").read_text(encoding="utf-8")
        with Image.open(path) as image:
            darkest, lightest = image.convert("L").getextrema()
        assert darkest < 128 < lightest
    return lambda table: pd.read_csv(out / f"{table}.csv")


def test_the_studies_import_no_internals():
    trees = [ast.parse(path.read_bytes()) for path in STUDIES.rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert {name for name in modules if name.startswith("tva_bayes")} == {"tva_bayes"}


@pytest.mark.slow
def test_the_paper(tmp_path):
    table = run_study("paper", tmp_path)
    estimates = table("estimates")
    maxima = estimates[estimates["estimator"] == summaries.ML]
    loglik = maxima.pivot(index=["true_sigma0", "subject"], columns="model", values="loglik")
    assert loglik.shape == (3 * 4, 4)
    for between in "generalized K", "generalized t0":
        assert (loglik[between] > loglik["traditional"] - 1e-3).all()
        assert (loglik["both"] > loglik[between] - 1e-3).all()

    tests = table("tests")
    assert list(tests.query("source == 'published'")["z"].round(2)) == [56.80, 4.43]
    ours = tests.query("true_sigma0 == 8 and simpler == 'traditional'").set_index("larger")
    assert list(ours["df"]) == [4 * 1388 / 347, 4]
    gain = loglik.loc[8].sum() - loglik.loc[8].sum()["traditional"]
    assert list(ours["chi2"]) == pytest.approx(list(2 * gain[ours.index]))
    assert list(table("table1").set_index("measure").sum(axis=1)[:2]) == [347, 4]

    # The paper finds 0.5. One person's error is about 0.2, so the mean of 4 is good to 0.1.
    biases = table("biases").query("true_sigma0 == 8 and parameter == 'K'")
    bias = biases.set_index(["estimator", "model"])["bias"]
    for estimator in summaries.ML, summaries.POSTERIOR:
        assert bias[estimator, "traditional"] > 0.3
        assert abs(bias[estimator, "both"]) < 0.2

    sweep = table("sweep").set_index(["figure", "K_within"])
    published = sweep.xs(0.3, level=1)["published"].round(2)
    assert list(published[["K shift", "t0 shift", "K chi2", "t0 chi2"]]) == [0.48, 2.1, 12.62, 1.34]
    assert sweep["mean"]["K chi2", 0.75] == pytest.approx(ours["chi2"]["generalized K"] / 4)
    assert sweep["mean"]["K shift", 0.3] < sweep["mean"]["K shift", 0.75]

    spoiled = maxima.query("subject == 's3' and model == 'both' and true_sigma0 == 8").index
    maxima.loc[spoiled, ["converged", "K"]] = False, 1000.0
    found = summaries.summarise(maxima)
    assert list(found["not_converged"]["subject"]) == ["s3"]
    main = found["biases"].query("true_sigma0 == 8 and parameter == 'K'")
    assert list(main["subjects"]) == [3] * 4
    assert main["bias"].max() < 2


def test_peaks_allow_for_rounding():
    is_at_peak = summaries.is_at_peak
    assert list(is_at_peak("t0", pd.Series([20 + 1e-9, 9, 21, 30]))) == [True, True, False, False]
    assert list(is_at_peak("K", pd.Series([3.1, 3 + 1e-9, 3.9]))) == [True, False, False]


def file_like_the_original(path):
    """Five simulated people, who read Klimax at a third of the speed."""
    names = ["R17_Novice", "R1_Novice", "R2_Novice", "R1_Expert", "R2_Expert"]
    people = pd.DataFrame({"subject": names, "K": 3.4, "t0": 10, "guess": 0.3})
    fonts = [people.assign(Font="Helvetica", C=90), people.assign(Font="KlimaxStd-Plus", C=30)]
    design = pd.DataFrame({"exposure": [17, 33, 50, 100, 217], "targets": "TTTTT", "trials": 16})
    trials = tva.simulate(design, pd.concat(fonts), tva.Model(guessing=True, alphabet=26), seed=1)
    columns = dict.fromkeys(ORIGINAL_HEADER.split(","), 1) | {
        "Font": trials["Font"].values,
        "Letters": ["".join(row).lower() for row in trials["letters"].values],
        "TargetDisplay_chrono": trials["exposure"].values,
        "Responses": [response.lower() or "[]" for response in trials["response"].values],
        "GroupCondition": [name.partition("_")[2] for name in trials["subject"].values],
        "Participants_ID": trials["subject"].values,
    }
    pd.DataFrame(columns).to_csv(path, index=False)
    return str(path)


@pytest.mark.slow
def test_real_people(tmp_path):
    table = run_study("real_people", tmp_path, file_like_the_original(tmp_path / "data.csv"))
    assert set(table("estimates")["subject"]) == {
        "R1_Novice",
        "R2_Novice",
        "R1_Expert",
        "R2_Expert",
    }
    shifts = table("shifts").set_index(["method", "parameter", "to"])["change"]
    assert shifts["ml", "K", "traditional, guessing"] < 0
    font = table("effects").query("factor == 'Font' and parameter == 'C' and within.isna()")
    assert font["lower"].item() < -60 < font["upper"].item() < 0
    assert set(table("variation_recovery")["true"]) == {"nothing", "C"}
    scores = table("scores").set_index(["Font", "exposure"])["Novice"]
    assert (scores["Helvetica"] > scores["KlimaxStd-Plus"]).all()


@pytest.mark.slow
def test_change_detection(tmp_path):
    design = pd.DataFrame(
        itertools.product([2, 5, 8], [0, 1], [0.3, 0.7], [100]),
        columns=["set_size", "change", "p_change", "trials"],
    )
    people = pd.DataFrame({"K_attentive": [2.5, 3.5, 4.5], "lapse": 0.1, "bias": 0.5})
    tva.write_csv(tva.simulate(design, people, seed=1), tmp_path / "data.csv")
    table = run_study("change_detection", tmp_path, str(tmp_path / "data.csv"))
    stored = table("stored")
    assert (stored["histogram"] - stored["Cowan"]).abs().mean() < 0.2
    means = table("means").set_index(["model", "method"])
    assert means["K_attentive"]["lapses", "ml"] == pytest.approx(3.5, abs=0.4)
    assert table("bayes_factors")["people"].item() == 3


@pytest.mark.slow
def test_calibration(tmp_path):
    table = run_study("calibration", tmp_path)
    found = table("ranks")
    assert len(found) == 2 * (4 + 5 + 4 + 5) + 10
    # A truth that does not belong to its fit falls outside the draws.
    assert found["rank"].between(0, 1, inclusive="neither").all()
    assert list(table("choices")["true"]) == list(ranks.shared.MODELS)
    assert table("recovery").set_index("measure")["data_sets"]["bridge"] == 4


def test_coverage_tells_honest_ranks_from_overconfident_ones():
    even = (np.arange(200) + 0.5) / 200
    both = {"honest": even, "narrow": np.sin(even * np.pi / 2) ** 2}
    table = pd.DataFrame(both).melt(var_name="model", value_name="rank")
    found = ranks.coverage(table.assign(quantity="K", converged=True)).set_index("model")
    assert list(found.loc["honest", ["in_50", "in_95", "p_uniform"]]) == [0.5, 0.95, 1]
    assert found["in_95"]["narrow"] < 0.85
    assert found["p_uniform"]["narrow"] < 0.001


@pytest.mark.slow
def test_adaptive(tmp_path):
    summary = run_study("adaptive", tmp_path)("summary")
    assert set(summary["arm"]) == {"CombiTVA", "fixed", "adaptive"}
    assert list(summary.query("trials == 324")["ratio"]) == [1, 1]
    assert summary["K"].median() < 0.5


@pytest.mark.slow
def test_clinical(tmp_path):
    table = run_study("clinical", tmp_path)
    assert len(list((tmp_path / "whole_report").glob("*"))) == 6
    errors = table("errors").query("method == 'separate'").set_index(["parameter", "trials"])
    assert errors["width"]["K", 140] < errors["width"]["K", 70]
    assert errors["width"]["laterality", 288] < errors["width"]["laterality", 144]
    found = table("differences")
    assert len(found) == 12
    assert found["true"].between(found["lower"], found["upper"]).mean() > 0.8
    changes = table("changes").set_index("parameter")
    assert changes["change_lower"]["C"] < 45 - 18 < changes["change_upper"]["C"]
    assert changes["change_lower"]["laterality"] > 0
