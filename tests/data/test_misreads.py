"""Files that could pass for something else give their true trials, or stop and say why."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from tva_bayes.common.errors import InputError
from tva_bayes.data import error_rate, has_letters, notes, split_trials
from tva_bayes.tasks.files import check_trials, read_trials, write_csv

FAULTS = Path(__file__).parent / "faults"
LETTER_COLUMNS = {"columns": {"targets": "A1..A3"}, "positions": "P1..P3"}


def hits(trials):
    return trials.reported.sum("location").values.tolist()


def table(**columns):
    return pd.DataFrame({"exposure": 50, "targets": "BKTFXR", "response": "B"} | columns)


@pytest.mark.parametrize(
    "name, options, expected",
    [
        ("enter_key.csv", {}, [2, 1, 0]),
        ("key_names.csv", {}, [1, 2, 2, 0]),
        ("json_answer.csv", {}, [2, 1, 0]),
        ("status_words.csv", {"recode": {"response": {"timeout": "-", "missing": "-"}}}, [0] * 6),
        ("key_log.dat", {}, [2, 0]),
        ("one_item_list.csv", {}, [1, 1]),
        ("cut_off.csv", {"where": "line != 4"}, [1, 2]),
        ("named_positions.csv", {"columns": {"targets": "A1,A2"}, "positions": "P1,P2"}, [1, 1]),
        ("named_distractors.csv", {"columns": {"distractors": "DistractorText"}}, [2, 1]),
        ("wide_blank.xlsx", {}, [1]),
    ],
)
def test_files_that_are_read(name, options, expected):
    trials = read_trials(FAULTS / name, **options)
    assert hits(trials) == expected
    assert not trials.errors.any()
    assert not any("columns=" in note for note in notes(trials))


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("status_words.csv", {}, "line 4: the response 'timeout' is a word.*recode="),
        ("cut_off.csv", {}, "line 4: the file seems to be cut off"),
        ("masking_column.csv", {}, "line 62: .*unmasked='Masking == 0'"),
        ("target_flags.csv", LETTER_COLUMNS, "IsTarget2 .*columns={'is_target'"),
        ("unsaved_formula.xlsx", {}, "line 2: .*Open the workbook in Excel"),
        ("date_response.xlsx", {}, "line 2: .*turned into a date"),
        ("far_row.xlsx", {}, "more rows than Excel allows"),
    ],
)
def test_files_that_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        read_trials(FAULTS / name, **options)


LOGGERS = {
    "E-Prime": lambda keys: "".join(k if len(k) == 1 else f"{{{k.upper()}}}" for k in keys),
    "PsychoPy": str,
    "joined": "".join,
    "spaced": " ".join,
    "OpenSesame": ";".join,
    "jsPsych": lambda keys: str([k.capitalize() if len(k) > 1 else k for k in keys]).replace(
        "'", '"'
    ),
}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"bktfz", "backspace", "shift"]), max_size=7),
    st.sampled_from(["return", "space", "enter"]),
)
def test_every_logger_gives_what_was_typed(keys, closing):
    typed = []
    for key in keys:
        typed = typed[:-1] if key == "backspace" else typed + [key] * (key != "shift")
    logged = [log([*keys, closing]) for log in LOGGERS.values()]
    found = read_trials(table(response=logged)).response.values.tolist()
    assert found == ["".join(typed).upper()] * len(LOGGERS)


@pytest.mark.parametrize(
    "targets, response, expected",
    [
        ("SPACEK", "space", "SPACE"),
        ("SPACEK", "{SPACE}", ""),
        ("BKTENR", "bkenter", "BK"),
        ("TABXYZ", "tab", "TAB"),
        ("PASKLM", "p a s s", "PASS"),
        ("357912", "['num_3', 'num_5', 'num_enter']", "35"),
        ("BKTFXR", "['KeyB', 'KeyK']", "BK"),
        ("BKTFXR", "{'Q0': 'b', 'Q1': 'k', 'Q2': ''}", "BK"),
        ("BKTFXR", "['bk']", "BK"),
        ("BKTFXR", "bk{SPACE}{BACKSPACE}t{ENTER}", "BKT"),
        ("BKTFXR", "[u'b', u'u', u'k']", "BUK"),
        ("BKTFXR", 'c("b", "k")', "BK"),
        ("BKTFXR", "bkcommanum_enter", "BK"),
    ],
)
def test_words_that_are_letters_and_keys(targets, response, expected):
    assert read_trials(table(targets=[targets], response=response)).response.item() == expected


@pytest.mark.parametrize(
    "response", ["-99", "999", "b{LEFTARROW}k", '{"Q0": "bk", "Q1": "sure"}', "02-Apr", "skipped"]
)
def test_responses_that_are_no_reports(response):
    with pytest.raises(InputError, match="Row 2: the response"):
        read_trials(table(response=["B", response]))


def test_a_word_in_any_language_is_named():
    displays = ["BKTFXR", "SDPLGH", "MJVZOQ", "BDFGHJ"]
    with pytest.raises(InputError, match="'keine' keeps coming"):
        read_trials(table(targets=displays, response="keine"))
    (problem,) = check_trials(read_trials(table(targets=displays, response="ulyc"))).problems[-1:]
    assert "ULYC (Row 1)" in problem


@pytest.mark.parametrize(
    "name, values, test",
    [
        ("Masking", [1, 0], "Masking == 0"),
        ("mask.duration", [500, 0], "mask_duration == 0"),
        ("MaskVisible", ["ja", "nein"], "MaskVisible == nein"),
        ("NoMask", ["no", "yes"], "NoMask == yes"),
        ("mask_image", ["noise.png", ""], "mask_image == ''"),
        ("condition", ["masked", "unmasked"], "condition == unmasked"),
    ],
)
def test_the_advice_on_masking_works(name, values, test):
    frame = table(**{name: values})
    with pytest.raises(InputError, match=f"Row 2: .*unmasked={test!r}"):
        read_trials(frame)
    assert read_trials(frame, unmasked=test).masked.values.tolist() == [True, False]
    assert read_trials(frame, columns={"masked": "none"}).masked.all()


def test_columns_about_masks_that_were_always_there_pass():
    frame = table(mask=range(5), mask_ms=500, **{"Mask.OnsetError": [0, 1, 0, 0, 0]})
    assert read_trials(frame).masked.all()


@pytest.mark.parametrize(
    "columns",
    [
        {"mask.stopped": "None", "Mask.PreRelease": 0, "mask_ori": [0, 90, 180]},
        {"Mask": ["a.png", "b.png", "a.png"], "distractor_size": 2, "count_distractor": [1, 2, 3]},
        {"n_targets": 6, "Target.ACC": [0, 1, 1], "distractor.started": [1.2, 3.4, 5.6]},
    ],
)
def test_a_programs_bookkeeping_stops_nothing(columns):
    assert read_trials(table(**columns)).sizes["trial"] == 3


@pytest.mark.parametrize(
    "name, values",
    [
        ("Letter1IsTarget", [True, False]),
        ("TargetMask", ["111111", "110000"]),
        ("n_targets", [6, 2]),
        ("target_positions", ["1,2,3,4,5,6", "2,5"]),
        ("foils", ["", "00TFXR"]),
    ],
)
def test_other_ways_to_say_that_there_were_distractors(name, values):
    with pytest.raises(InputError, match=f"the column {name} seems to say"):
        read_trials(table(**{name: values}))


def test_the_advice_names_every_unmasked_condition():
    with pytest.raises(InputError, match="condition == wr_unmasked,pr_unmasked"):
        read_trials(table(condition=["masked", "wr_unmasked", "pr_unmasked"]))


def test_row_numbers_are_not_taken_for_subjects(write):
    trials = table(subject=[1, 2, 3])
    text = '"","Code","patient"\n"1",3,"yes"\n"2",1,"no"\n"3",2,"no"\n'
    with pytest.raises(InputError, match="could be in the first column"):
        read_trials(trials, subjects=write("p.csv", text.replace("patient", "ill")))
    named = write("p.csv", "Code,patient\n3,yes\n1,no\n2,no\n")
    assert read_trials(trials, subjects=named).patient.values.tolist() == ["no", "no", "yes"]


def test_flags_say_which_items_are_targets():
    columns = {"targets": "A1..A3", "is_target": "IsTarget1..IsTarget3"}
    trials = read_trials(FAULTS / "target_flags.csv", columns=columns, positions="P1..P3")
    assert trials.target.values.tolist() == [[1, 1, 1], [0, 0, 1]]
    assert trials.distractor.values.tolist() == [[0, 0, 0], [1, 1, 0]]
    assert (hits(trials), trials.intrusions.values.tolist()) == ([2, 1], [0, 1])

    frame = table(targets="BK0F", kinds=["1001", "TD0T", "[True, False, False, True]"])
    found = read_trials(frame, columns={"is_target": "kinds"})
    assert found.distractor.values.tolist() == [[0, 1, 0, 0]] * 3
    assert found.target.values.tolist() == [[1, 0, 0, 1]] * 3


@pytest.mark.parametrize(
    "logged, looks_like, options",
    [
        ([1, 2, 5, 8], "frames", {"exposure_unit": "frames", "refresh_rate": 100}),
        ([10_000, 20_000, 50_000, 80_000], "microseconds", {"exposure_unit": "us"}),
        ([0.01, 0.02, 0.05, 0.08], "seconds", {"exposure_unit": "s"}),
    ],
)
def test_other_units_of_exposure(logged, looks_like, options):
    with pytest.raises(InputError, match=f"looks like {looks_like}"):
        read_trials(table(exposure=logged))
    assert read_trials(table(exposure=logged), **options).exposure.values.tolist() == [
        10,
        20,
        50,
        80,
    ]


def test_frames_show_in_impossible_scores_and_in_the_columns_name():
    with pytest.raises(InputError, match="looks like frames"):
        read_trials(table(exposure=[6, 12, 18] * 10, response="BKT"))
    assert read_trials(table(exposure=[6, 12, 18] * 10, response="")).sizes["trial"] == 30
    with pytest.raises(InputError, match="looks like frames"):
        read_trials(table(nFrames=[10, 48]), columns={"exposure": "nFrames"})


def test_hidden_sheets_and_totals_are_no_people(tmp_path):
    book = openpyxl.Workbook()
    for sheet in book.active, book.create_sheet("old"):
        sheet.append(["subject", "exposure", "targets", "response"])
        sheet.append(["anna", 50, "BKT", "B"])
        sheet.append(["Total", 50])
    sheet.sheet_state = "hidden"
    book.save(tmp_path / "study.xlsx")
    trials = read_trials(tmp_path / "study.xlsx")
    assert trials.subject.values.tolist() == ["anna"]
    assert any("1 hidden sheet" in note for note in notes(trials))


def test_levels_are_merged_or_refused_and_missing_ones_are_no_level():
    frame = table(Time=["pre", "Pre", "post"], cue=["none", "valid", "NA"])
    trials = read_trials(frame)
    assert trials.cue.values.tolist() == ["none", "valid", ""]
    assert "recode={'Time': {'Pre': 'pre'}}" in check_trials(trials).problems[-1]
    for column, message in ("Time", "Row 2: Time is 'Pre'"), ("cue", "Row 3: cue is missing"):
        with pytest.raises(InputError, match=message):
            split_trials(trials, column)
    recode = {"time": {"Pre": "pre"}}
    merged = read_trials(frame, columns={"condition": "Time"}, recode=recode)
    assert merged.condition.values.tolist() == merged.Time.values.tolist() == ["pre", "pre", "post"]
    assert len(split_trials(read_trials(trials, recode=recode), "Time")) == 2


def test_one_number_written_in_two_ways_is_flagged():
    assert "1, 1.0" in check_trials(read_trials(FAULTS / "float_ids.csv")).problems[0]


def test_rstantvas_wrong_letters(write):
    path = write("s.csv", "T,S1,S2,D1,D2,R1,R2,E,I\n50,1,1,0,1,1,1,2,20\n80,1,1,0,0,1,0,0,20\n")
    trials = read_trials(path)
    assert has_letters(trials)
    assert (trials.errors.values.tolist(), trials.intrusions.values.tolist()) == ([3, 0], [1, 0])
    assert error_rate(trials) == 3 / 5
    write_csv(trials, copy := path.with_name("copy.csv"))
    xr.testing.assert_equal(*(t.drop_vars(["file", "line"]) for t in (trials, read_trials(copy))))


def test_several_patterns_and_files_that_fit_none(write):
    for name in "anna_s1.dat", "s2-anna.dat", "pilot.dat":
        folder = write(name, "1\t50\tBK\t00\tB\n").parent
    trials = read_trials(folder, pattern=["{subject}_s{session}", "s{session}-{subject}"])
    assert trials.subject.values.tolist() == ["anna"] * 2
    assert trials.session.values.tolist() == [1, 2]
    assert any("1 file whose name does not fit the pattern: pilot.dat" in n for n in notes(trials))
    with pytest.raises(InputError, match=r"pilot\.dat does not fit"):
        read_trials(folder / "pilot.dat", pattern="{subject}_s{session}")


@pytest.mark.parametrize("key", [4, "four_*"])
def test_each_file_has_its_own_map_to_the_screen(write, key):
    write("four_a.dat", "1\t50\tBKTF\t0000\tT\n")
    folder = write("six_a.dat", "1\t50\tBKTFXR\t000000\tT\n").parent
    assert "screen={4: [1, 3, 4, 6]}" in check_trials(read_trials(folder)).problems[0]
    trials = read_trials(folder, screen={key: [1, 3, 4, 6]})
    assert trials.letters.values[0].tolist() == ["B", "", "K", "T", "", "F"]
    assert np.nonzero(trials.reported.values)[1].tolist() == [3, 2]
    assert check_trials(trials).problems == ()


@pytest.mark.parametrize(
    "text",
    [
        (FAULTS / "subjects_from_r.csv").read_text(),
        ",name,group,age\n0,anna,control,61\n1,bert,patient,70\n2,carl,control,55\n",
        "subject group age\n1 anna control 61\n2 bert patient 70\n3 carl control 55\n",
        "# Our sample, as of May\nName;group;age\nanna;control;61\n# moved\nbert;patient;70\n"
        "Name;group;age\ncarl;control;55\nMean;;62\nSD;;7,5\n",
    ],
)
def test_tables_of_subjects_as_programs_and_people_write_them(write, text):
    trials = read_trials(table(subject=["carl", "anna", "bert"]), subjects=write("p.csv", text))
    assert trials.age.values.tolist() == [55, 61, 70]
    assert trials.group.values.tolist() == ["control", "control", "patient"]
