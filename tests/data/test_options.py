"""Choosing trials, and saying what files do not."""

import argparse

import numpy as np
import pandas as pd
import pytest

from tva_bayes.cli.reading import add_reading_options, read_from_options
from tva_bayes.common.errors import InputError
from tva_bayes.data import notes, split_trials
from tva_bayes.tasks.files import read_trials

STUDY = """Who,trial,block,condition,Time (ms),targets,response,errors
007,1,practice,1,junk,??,A,0
007,2,main,1,50,AB,A,0
007,3,main,2,80,AB,B,0
7,1,Practice,1,50,AB,,0
7,2,main,2,20,AB,AB,9
"""
COLUMNS = {"subject": "Who", "exposure": "Time (ms)"}
DAT = "1\n1\t50\tAB\t00\tA\n"


@pytest.fixture
def study(write):
    path = write("study.csv", STUDY)
    return lambda *where, **options: read_trials(
        path, columns=COLUMNS, where=["block != practice", *where], **options
    )


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(
    "where, lines",
    [
        ("subject != 007", [6]),
        ("Who = 007, 7", [3, 4, 6]),
        ("trial > 2", [4]),
        ("Time (ms) <= 50", [3, 6]),
        ("exposure == 80.0", [4]),
        ("masked == no", [4, 6]),
        ('response != "B"', [3, 6]),
    ],
)
def test_where(study, where, lines, again):
    trials = read_trials(study(unmasked=[2]), where=where) if again else study(where, unmasked=[2])
    assert trials.line.values.tolist() == lines
    assert "The condition 'block != practice' left out 2 trials." in notes(trials)


@pytest.mark.parametrize(
    "where, message",
    [
        ("blok == main", "Did you mean 'block'"),
        ("block != mian", "Did you mean 'main'"),
        ("subject != 07", "no subject '07'"),
        ("trial > 99", "No trials are left"),
        ("block > 1", "block is not one"),
        ("trial > 1 and trial < 3", "each condition by itself"),
        ("trial", "Cannot understand"),
    ],
)
def test_bad_where(study, where, message):
    with pytest.raises(InputError, match=message):
        study(where)


def test_covariates_never_replace_standard_columns(study):
    trials = study()
    assert trials.errors.values.tolist() == [0, 0, 0]
    assert trials.errors_column.values.tolist() == [0, 0, 9]
    assert trials.Time_ms.values.tolist() == [50, 80, 20]
    assert trials.Who.values.tolist() == ["007", "007", "7"]


def test_covariates_across_files(write):
    first = write("a.csv", "exposure;targets;response;Age;Line;dose\n50;AB;A;3,5;x;2\n")
    second = write("b.csv", "exposure,targets,response,age,dose\n50,AB,A,NA,two\n")
    trials = read_trials([first, second])
    np.testing.assert_array_equal(trials.Age, [3.5, np.nan])
    assert trials.Line.values.tolist() == ["x", ""]
    assert "Kept dose as text, since 'two' is not a number." in notes(trials)


def test_unmasked_and_offset(study):
    trials = study(unmasked="2", exposure_offset=-4)
    assert trials.masked.values.tolist() == [True, False, False]
    assert trials.exposure.values.tolist() == [46, 76, 16]
    with pytest.raises(InputError, match="no condition '9'"):
        study(unmasked="9")
    with pytest.raises(InputError, match="line 6: the exposure comes to -10 ms"):
        read_trials(study(), exposure_offset=-30)


def test_seconds(write):
    path = write("s.dat", "1\t0.0167\tAB\t00\tA\n1\t1.5\tAB\t00\tA\n")
    assert read_trials(path, exposure_unit="s").exposure.values.tolist() == [16.7, 1500]


def test_catch_trials_and_other_rows_are_counted(write):
    text = "n,exposure,targets,response\n1,,,\n2,50,00,\nn,exposure,targets,response\n3,50,AB,\n"
    told = " ".join(notes(read_trials(write("s.csv", text))))
    for phrase in ("1 trial-less row", "1 trial without targets", "1 repeated header", "ever"):
        assert phrase in told


def test_folders_and_patterns(write, tmp_path):
    for name in ("old/007_s1.dat", "old/007_s2.dat", "young/10_s1.dat", "young/9_s1.DAT"):
        write(name, DAT)
    write("old/README.txt", "Collected in the spring, by two students.")
    trials = read_trials(tmp_path, pattern="{group}/{subject}_s{session}")
    keys = [tuple(key.values()) for key, _ in split_trials(trials, ["group", "session"])]
    assert keys == [
        ("007", "old", "1"),
        ("007", "old", "2"),
        ("9", "young", "1"),
        ("10", "young", "1"),
    ]
    assert any("README.txt" in note for note in notes(trials))
    assert read_trials(tmp_path / "old" / "*.dat").sizes["trial"] == 2
    with pytest.raises(InputError, match="Subject 007 is in more than one file"):
        read_trials(tmp_path / "old", pattern="{subject}_*")
    with pytest.raises(InputError, match="does not fit"):
        read_trials(tmp_path / "old", pattern="{subject}-{session}")
    with pytest.raises(InputError, match="two ways"):
        read_trials(write("a_b_c.dat", DAT), pattern="{subject}_{session}")
    with pytest.raises(InputError, match="given twice"):
        read_trials([tmp_path / "old", tmp_path / "old/007_s1.dat"])
    with pytest.raises(InputError, match="no file or folder"):
        read_trials(tmp_path / "middle")


def test_a_session_column_lets_files_share_a_subject(write):
    text = "subject,session,exposure,targets,response\n1,{},50,AB,A\n"
    files = [write(f"{name}.csv", text.format(day)) for name, day in zip("abc", "121", strict=True)]
    assert read_trials(files[:2]).session.values.tolist() == [1, 2]
    with pytest.raises(InputError, match=r"a\.csv.*c\.csv"):
        read_trials(files)


def test_letter_columns_need_stated_positions(write):
    path = write("s.csv", "exposure,L1,L2,L3,pos1,pos2,pos3,response\n50,a,b,c,4,1,2,a\n")

    def letters(targets="L1..L3", **options):
        trials = read_trials(path, columns={"targets": targets}, **options)
        return trials.letters.values[0].tolist()

    assert letters(positions="pos1..pos3") == ["B", "C", "", "A"]
    assert letters(["L3", "L2", "L1"], positions="as-listed") == ["C", "B", "A"]
    with pytest.raises(InputError, match="drawing order"):
        letters()
    with pytest.raises(InputError, match="share one position"):
        letters(positions="pos1,pos1,pos2")
    with pytest.raises(InputError, match="no column 'targets'"):
        read_trials(path)


def test_distractor_columns_with_positions_from_zero(write):
    path = write("s.csv", "exposure,T1,T2,X1,X2,p1,p2,p3,p4,response\n50,a,b,c,,2,0,1,,ac\n")
    trials = read_trials(
        path, columns={"targets": "T1,T2", "distractors": "X1,X2"}, positions="p1..p4"
    )
    assert trials.letters.values[0].tolist() == ["B", "C", "A"]
    assert trials.distractor.values[0].tolist() == [False, True, False]


def test_table_of_subjects(study, write):
    table = write("people.csv", "Our sample\nWho;group;age\n7;patient;61,5\n007;control;30\n")
    assert study(subjects=table).age.values.tolist() == [30, 30, 61.5]
    assert read_trials(study(), subjects=table).age.values.tolist() == [30, 30, 61.5]
    assert study("group == patient", subjects=table).subject.values.tolist() == ["7"]

    partial = pd.DataFrame({"subject": [7], "group": ["patient"]})
    assert study("subject != 007", subjects=partial).group.values.tolist() == ["patient"]
    with pytest.raises(InputError, match="lacks 007"):
        study("group == patient", subjects=partial)
    with pytest.raises(InputError, match="subject 7 twice"):
        study(subjects=pd.concat([partial, partial]))
    with pytest.raises(InputError, match="disagree"):
        study(subjects=partial.assign(block="other"))


def test_command_line(write):
    parser = argparse.ArgumentParser()
    add_reading_options(parser)
    given = [str(write("study.csv", STUDY)), "--where", "block != practice", "--by", "BLOCK"]
    given += ["--column", "subject=Who", "--column", "exposure=Time (ms)"]
    args = parser.parse_args([*given, "--unmasked", "1,2", "--exposure-offset", "-2"])
    trials = read_from_options(args)
    assert trials.exposure.values.tolist() == [48, 78, 18]
    assert not trials.masked.any()
    assert args.by == ["block"]
    for extra, message in [("--by=day", "no column 'day'"), ("--column=masked", "ROLE=NAME")]:
        with pytest.raises(InputError, match=message):
            read_from_options(parser.parse_args([*given, extra]))
