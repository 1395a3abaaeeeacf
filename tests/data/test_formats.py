"""Files as labs write them give the trials that they hold."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tva_bayes.common.errors import InputError
from tva_bayes.data import error_rate, has_letters, notes
from tva_bayes.tasks.files import read_trials

LAB_FILES = Path(__file__).parent / "lab_files"
CLEAN = (LAB_FILES / "clean.dat").read_text()
HEADER = "condition\texposure\ttargets\tdistractors\tresponse"
TABLE = CLEAN.replace("6", HEADER, 1)


def bits(array):
    return ["".join(str(int(flag)) for flag in row) for row in array.values]


def assert_the_six_trials(trials):
    assert trials.exposure.values.tolist() == [50, 80, 80, 16.7, 200, 50]
    assert bits(trials.target) == ["111111", "010010", "100100", "111111", "111111", "111111"]
    assert bits(trials.distractor) == ["000000", "000000", "011011", "000000", "000000", "000000"]
    assert bits(trials.reported) == ["110000", "010010", "100000", "000000", "111000", "110000"]
    assert trials.response.values.tolist() == ["BK", "NA", "SP", "", "INF", "RRTZ"]
    assert trials.errors.values.tolist() == [0, 0, 1, 0, 0, 1]
    assert trials.intrusions.values.tolist() == [0, 0, 1, 0, 0, 0]
    assert trials.condition.values.tolist() == list("123451")


@pytest.mark.parametrize(
    "name",
    sorted({p.name for p in LAB_FILES.glob("[a-z]*")} - {"digits.csv", "four_targets.dat"}),
)
def test_lab_files(name):
    trials = read_trials(LAB_FILES / name)
    assert_the_six_trials(trials)
    assert set(trials.subject.values) == {Path(name).stem}
    told = any("count line" in note for note in notes(trials))
    assert told == (name in ("aborted_run.dat", "count_too_low.dat"))


def test_digits_and_fewer_locations_together():
    trials = read_trials([LAB_FILES / "four_targets.dat", LAB_FILES / "digits.csv"])
    assert bits(trials.target) == ["111100", "111100", "001100", "100001"]
    assert bits(trials.reported) == ["101000", "000100", "000100", "100001"]
    assert trials.line.values.tolist() == [2, 3, 2, 3]
    assert trials.location.values.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("name, text", [("s.dat", CLEAN), ("s.csv", TABLE)], ids=["dat", "csv"])
@pytest.mark.parametrize(
    "change",
    [
        *(lambda text, mark=mark: text.replace("\t", mark) for mark in (",", ", ", "|", "  ")),
        lambda text: text.replace("\t", ";").replace(".", ","),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\t\n"),
        lambda text: text.swapcase(),
        lambda text: "Session 2 of 3\n\n" + text,
        lambda text: "# exposure targets response\n" + text.replace("\n3", "\n# pause\n3"),
        lambda text: text.replace("\t-", "\t[]").replace("\tBK\n", "\t['b', 'k', 'return']\n"),
        lambda text: text.replace("\t16.7", "\t16.7 ms").replace("\t", ";"),
    ],
)
def test_other_ways_to_write_them(write, name, text, change):
    assert_the_six_trials(read_trials(write(name, change(text))))


def test_dat_without_a_count_line(write):
    assert_the_six_trials(read_trials(write("s.dat", CLEAN.removeprefix("6\n"))))


@pytest.mark.parametrize(
    "saved, named, subject",
    [
        *((saved, None, "Søren") for saved in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        ("cp1250", "cp1250", "Łucja"),
    ],
)
def test_encodings(write, saved, named, subject):
    path = write("s.csv", f"subject,exposure,targets,response\n{subject},50,AB,A\n", saved)
    assert read_trials(path, encoding=named).subject.item() == subject


def test_workbook_with_a_sheet_a_subject(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    for name in ("007", "008"):
        sheet = book.create_sheet(name)
        sheet.append(["Exposure", "Targets", "Response"])
        sheet.append([16.7, 3700, 7])
        sheet.append([50, "ANB000", "NA"])
        sheet["B2"].number_format = "000000"
    book.save(tmp_path / "study.xlsx")
    trials = read_trials(tmp_path / "study.xlsx")
    assert trials.subject.values.tolist() == ["007", "007", "008", "008"]
    assert bits(trials.reported) == ["000100", "110000"] * 2
    assert any("sheets without trials" in note for note in notes(trials))


def test_dataframe_is_read_and_left_alone():
    frame = pd.DataFrame(
        {"subject": [7, 7], "exposure": 50.0, "targets": "ABC", "response": [["c", "a"], None]}
    )
    before = frame.copy()
    trials = read_trials(frame.set_index("subject"))
    assert trials.subject.values.tolist() == ["7", "7"]
    assert bits(trials.reported) == ["101", "000"]
    read_trials(frame)
    pd.testing.assert_frame_equal(frame, before)


def test_indicators_beside_letters(write):
    indicators = write("a.csv", "T,S1,S2,S3,D1,D2,D3,R1,R2,R3\n50,1,1,0,0,1,NA,1,1,NA\n")
    trials = read_trials([indicators, write("b.dat", "1\t80\tAB\t00\tBX\n")])
    assert bits(trials.target) == ["100", "110"]
    assert bits(trials.reported) == ["100", "010"]
    assert trials.intrusions.values.tolist() == [1, 0]
    assert trials.letters.values.tolist() == [["", "", ""], ["A", "B", ""]]
    assert not has_letters(trials)
    assert np.isnan(error_rate(trials))
    assert error_rate(trials.isel(trial=[1])) == 0.5


@pytest.mark.parametrize(
    "targets, responses, expected",
    [
        ("NOEB", ["None", "NONE", "A"], ["", "NONE", "A"]),
        ("ABCD", ["none", "nan", "NA", "-"], ["", "", "NA", ""]),
        ("ABCD", ["NA", "NA", "NA", "B"], ["", "", "", "B"]),
        ("ABCD", ["NA", "NA", "NA", "-"], ["NA", "NA", "NA", ""]),
    ],
)
def test_words_for_nothing(targets, responses, expected):
    frame = pd.DataFrame({"exposure": 50, "targets": targets, "response": responses})
    assert read_trials(frame).response.values.tolist() == expected


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.permutations("BCDFGHÆ7"),
    st.text("TD0", min_size=1, max_size=8).filter(lambda kinds: "T" in kinds),
    st.text("BCDFGHÆ7bcdæxy", max_size=9),
)
def test_scoring_agrees_with_sets(letters, kinds, response):
    shown = {
        kind: "".join(c if k == kind else "0" for c, k in zip(letters, kinds, strict=False))
        for kind in "TD"
    }
    row = {"exposure": 50, "targets": shown["T"], "distractors": shown["D"], "response": response}
    trials = read_trials(pd.DataFrame([row]))
    said = set(response.upper())
    assert trials.reported.values[0].tolist() == [letter in said for letter in shown["T"]]
    assert trials.errors.item() == len(said - set(shown["T"]))
    assert trials.intrusions.item() == len(said & set(shown["D"]))


HEAD = "exposure,targets,distractors,response\n50,ABC,0,A\n"


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("s.csv", HEAD + "50,ABA,0,A", "s.csv, line 3: A is shown twice"),
        ("s.csv", HEAD + "50,AB0,0CD,A", "line 3: a position is both target and distractor"),
        ("s.csv", HEAD + "50,AB0,C,A", "line 3: .* differ in length"),
        ("s.csv", HEAD + "soon,ABC,0,A", "line 3: the exposure 'soon' is not a number"),
        ("s.csv", HEAD + "-5,ABC,0,A", "line 3: the exposure comes to -5 ms"),
        ("s.csv", HEAD + "0.05,ABC,0,A", "line 3: .* looks like seconds"),
        ("s.csv", HEAD + "1.000,ABC,0,A", "line 3: .* thousands"),
        ("s.csv", HEAD + "16,7,ABC,0,A", "line 3: the row has 5 cells"),
        ("s.csv", HEAD + "50,ABC", "line 3: the row has 2 cells"),
        ("s.csv", HEAD + '50,ABC,0,"A\n50,ABC,0,B', "line 3: a quotation mark"),
        ("s.csv", HEAD + "50,A?C,0,A", "line 3: the display holds '\\?'"),
        ("s.csv", HEAD + "50,ABC,0,\"['a', 'left']\"", "line 3: the response"),
        ("s.csv", HEAD + "50,ABCDEFGHIJKLMNOPQRSTU,0,A", "line 3: the display has 21 items"),
        ("s.csv", "exposure,targets,response\n50,100005,1\n50,3700,7", "line 3: .*leading zeros"),
        ("s.csv", "exposure,targets,response,response\n50,AB,A,B", "two columns"),
        ("s.csv", "exposure,Letters,response\n50,AB,A", "columns={'targets': 'NAME'}"),
        ("s.csv", "n,ms,foils,letters,said\n1,50,AB0,00C,A", "no column 'exposure'"),
        (
            "s.csv",
            "id,exposure,targets,response\n" + "1,50,AB,A\n2,50,AB,A\n" * 2,
            "'subject': 'id'",
        ),
        ("s.csv", "T,S1,S2,R1,R2\n50,1,0,0,1", "line 2: .*reported .* not shown"),
        ("s.csv", "T,S1,S2,R1,R2\n50,1,1,0,", "line 2: R2 is ''"),
        ("s.csv", "exposure,targets,response\n", "no trials"),
        ("s.dat", "", "no trials"),
        ("s.dat", CLEAN + "1\t50\tBK", "line 8: the row has 3 fields"),
        ("s.dat", CLEAN.replace("\t50", "\t5O", 1), "line 2: the exposure '5O'"),
        ("s.dat", "1 50 AB 00 A 7\n1 50 AB 00 7\n", "line 2: the row has 5 fields"),
        ("s.dat", "\0\1\2", "not text"),
        ("s.xlsx", CLEAN, "cannot be read as an Excel workbook"),
        ("s.xls", CLEAN, "Save it as .xlsx"),
    ],
)
def test_bad_files_name_the_cause(write, name, text, message):
    with pytest.raises(InputError, match=message):
        read_trials(write(name, text))


def test_type_designers(shared_data):
    path = shared_data / "type_designers.csv"
    columns = {
        "subject": "Participants_ID",
        "exposure": "TargetDisplay_chrono",
        "targets": "Letters",
        "response": "Responses",
    }
    trials = read_trials(path, columns=columns)
    assert trials.sizes == {"trial": 5760, "location": 5}
    # The authors count a repeated letter twice, on 31 trials.
    surplus = trials.NumberCorrect - trials.reported.sum("location")
    assert (surplus >= 0).all()
    assert (surplus > 0).sum() == 31
    assert error_rate(trials) == pytest.approx(0.16, abs=0.005)


def test_rstantva_recovery(shared_data):
    table = pd.read_csv(shared_data / "rstantva_recovery.csv")
    trials = read_trials(shared_data / "rstantva_recovery.csv")
    shown, distractor, reported = (table.filter(regex=f"^{k}[1-6]").to_numpy() for k in "SDR")
    np.testing.assert_array_equal(trials.target, shown - distractor)
    np.testing.assert_array_equal(trials.reported, reported)
    np.testing.assert_array_equal(trials.exposure, table["T"])


def test_imports_stay_light():
    script = (
        "import sys, tva_bayes.cli.reading; assert 'pandas' not in sys.modules;"
        "from tva_bayes.tasks.files import *; str(check_trials(read_trials(sys.argv[1])));"
        "assert not {'pymc', 'numba', 'scipy', 'matplotlib', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, LAB_FILES / "clean.dat"], check=True)
