import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva

SIDES = {"left": [1, 2, 3], "right": [4, 5, 6]}
MODEL = tva.Model(threshold="constant", weights="region", regions=SIDES, bounds={"t0": (0, np.inf)})
PERSON = {"K": 3.3, "C": 60, "t0": 12, "alpha": 0.5, "laterality": 0.4}


def combitva_as_libtva_codes_it(exposures):
    pairs = [pair for pair in ("TT0000", "000TT0", "T00T00") for _ in range(3)]
    rows = [("TTTTTT", "", 27)] * 6 + [(pair, "", 9) for pair in pairs]
    rows += [(pair, pair.translate(str.maketrans("T0", "0D")), 9) for pair in pairs]
    table = pd.DataFrame(rows, columns=["targets", "distractors", "trials"])
    return table.assign(exposure=exposures, condition=range(1, 25))


@pytest.fixture(scope="module")
def exported():
    design = combitva_as_libtva_codes_it([17, 33, 67, 100, 150, 200] + [83] * 18)
    guesser = PERSON | {"guess": 0.3, "subject": "=007"}
    trials = tva.simulate(design, guesser, tva.Model(regions=SIDES, alphabet=20), seed=1)
    fit = tva.fit(trials, MODEL, method="ml")
    return trials, fit, tva.libtva_table(fit).iloc[0]


def test_the_columns_are_libtvas(exported, shared_data):
    theirs = pd.read_csv(shared_data / "libtva_fits.txt", sep="\t", nrows=0)
    assert list(exported[2].index) == list(theirs.columns)


def test_libtvas_own_estimates_predict_its_scores(shared_data):
    theirs = pd.read_csv(shared_data / "libtva_fits.txt", sep="\t")[::10]
    for _, row in theirs.iterrows():
        names = ["C", "t0", "alpha", *(f"m{k}" for k in range(1, 7))]
        person = row[names].to_dict() | {"w": [row["w1"]] * 3 + [row["w2"]] * 3}
        design = combitva_as_libtva_codes_it([row[f"ExpDurC{c}"] for c in range(1, 25)])
        found = tva.predict(person, design).scores.set_index(["layout", "exposure"])["mean_score"]
        for _, cell in design.iterrows():
            layout = cell["targets"].replace("0", "D") if cell["distractors"] else cell["targets"]
            expected = row[f"PredMeanScoreC{cell['condition']}"]
            assert found[layout, cell["exposure"]] == pytest.approx(expected, abs=0.006)


def test_each_column_means_what_it_does_in_libtva(exported):
    trials, fit, row = exported
    ours = tva.estimates(fit).iloc[0]
    assert (row["w1"], row["sigma0"], row["Plapse"], row["SPD"]) == (1, 0, 0, 0)
    assert row["w2"] == pytest.approx(ours["w_right"] / ours["w_left"])
    assert row["w2_err"] == pytest.approx(ours["w_left_sd"] / ours["w_left"] ** 2, rel=0.05)
    assert (row["C_err"], row["LogLik"]) == (ours["C_sd"], ours["loglik"])
    assert row["ErrorRate"] == pytest.approx(ours["error_rate"])
    assert row["normg"] < 1e-3

    own = trials.isel(trial=trials["condition"] == "22")
    letters = np.strings.str_len(own["response"].values).mean()
    counts = {"Trials": 9, "ExpDur": 83, "Targets": 18, "Distractors": 36, "MeanReported": letters}
    counts["MeanScore"] = own["reported"].values.sum() / 9
    assert {name: row[f"{name}C22"] for name in counts} == pytest.approx(counts)
    assert row["MeanErrors"] + row["MeanIntrusions"] == pytest.approx(trials["errors"].mean())
    assert row["MeanIntrusions"] == pytest.approx(trials["intrusions"].mean())
    predicted = tva.predict(fit).scores.query("layout == 'TDDTDD'")["mean_score"].item()
    assert row["PredMeanScoreC22"] == pytest.approx(predicted)


def test_the_file_is_plain_and_marks_a_bad_fit(exported, tmp_path):
    bad = exported[1].copy()
    bad.attrs = bad.attrs | {"converged": 0}
    tva.write_libtva([exported[1], bad], tmp_path / "fits.txt")
    table = pd.read_csv(tmp_path / "fits.txt", sep="\t", dtype=str, keep_default_na=False)
    assert list(table["SPD"]) == ["0.000000", "1.000000"]
    assert (table["ID"][0], table["w1_err"][0]) == ("'=007", "NaN")


def test_unmasked_exposures_stay_raw_and_codes_match_the_dat_files(tmp_path):
    model = tva.Model(threshold="constant", weights="equal", bounds={"t0": (0, np.inf)})
    trials = tva.simulate("whole_report", tva.draw_population(1, model, seed=1), seed=1)
    fit = tva.fit(trials, model, method="ml")
    row = tva.libtva_table(fit).iloc[0]
    assert row["mu"] == tva.estimates(fit)["persistence"].item()
    dat = pd.read_csv(tva.write_dat(trials, tmp_path)[0], sep="\t", skiprows=1, header=None)
    for code, exposure in dat.groupby(0)[1].mean().items():
        assert row[f"ExpDurC{code}"] == exposure
