"""Building trials, and getting them back from what is written."""

import csv

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tva_bayes.common.errors import InputError
from tva_bayes.data import (
    covariate_frame,
    has_letters,
    make_trials,
    safe_file_name,
    split_trials,
    write_dat,
    write_table,
)
from tva_bayes.tasks.files import read_trials, write_csv

SUBJECTS = ["007", "7", "P1", "p1", "=1+1", "'=x", "../up", "con", "#3", 'Søren "S", jr']


def awkward_trials(with_letters):
    rng = np.random.default_rng(1)
    size = 4 * len(SUBJECTS)
    kind = rng.integers(3, size=(size, 5))
    kind[:, 1] = 1
    return make_trials(
        exposure=rng.uniform(10, 200, size),
        target=kind == 1,
        distractor=kind == 2,
        reported=(kind == 1) & (rng.random(kind.shape) < 0.5),
        subject=np.repeat(SUBJECTS, 4),
        masked=rng.random(size) < 0.5,
        condition=rng.choice(["low", "-high", ""], size),
        letters=list("NAØ37") if with_letters else None,
        covariates={"age": rng.choice([-1.25, np.nan], size), "a/b": rng.choice(["@x", ""], size)},
    )


def content(trials):
    """The trials in a fixed order, without where they came from."""
    return trials.drop_vars(["file", "line"]).sortby("exposure")


@pytest.mark.parametrize("with_letters", [True, False])
def test_exports_read_back_equal(tmp_path, with_letters):
    trials = awkward_trials(with_letters)
    assert has_letters(trials) == with_letters
    write_csv(trials, tmp_path / "all.csv")
    paths = write_dat(trials, tmp_path / "dat", keep=["age", "a/b"])
    assert {path.parent for path in paths} == {tmp_path / "dat"}
    assert len({path.name.lower() for path in paths}) == len(SUBJECTS)
    for name in ("all.csv", "dat"):
        xr.testing.assert_equal(content(read_trials(tmp_path / name)), content(trials))


def test_plain_dat_is_written_back_as_it_was(write, tmp_path):
    text = "2\n1\t50\tAB0\t00C\tCCX\n2\t16.7\tNAB\t000\t-\n"
    trials = read_trials(write("P01.dat", text))
    write_dat(trials, tmp_path / "out")
    assert {p.name: p.read_text() for p in (tmp_path / "out").iterdir()} == {"P01.dat": text}
    with pytest.raises(InputError, match="exists already"):
        write_dat(trials, tmp_path / "out")


def test_dat_codes_tell_masking_apart_and_edits_are_noticed(tmp_path):
    trials = make_trials(
        exposure=50, target=1, distractor=0, reported=[[1], [0]], masked=[1, 0], condition=1
    )
    (path,) = write_dat(trials, tmp_path)
    assert len({line.split()[0] for line in path.read_text().splitlines()[1:]}) == 2
    path.write_text(path.read_text().replace("50", "60"))
    with pytest.raises(InputError, match="has changed"):
        read_trials(path)


@pytest.mark.parametrize("with_letters", [True, False])
def test_netcdf_round_trip(tmp_path, with_letters):
    trials = read_trials(awkward_trials(with_letters), where="subject != 7")
    trials.to_netcdf(tmp_path / "trials.nc")
    loaded = xr.load_dataset(tmp_path / "trials.nc")
    xr.testing.assert_identical(loaded, trials)
    pd.testing.assert_frame_equal(covariate_frame(loaded), covariate_frame(trials))


def test_split_keeps_the_order_of_first_appearance():
    trials = make_trials(
        exposure=[10, 20, 30, 40],
        target=1,
        distractor=0,
        reported=np.zeros((4, 2)),
        subject=["b", "a", "b", "b"],
        covariates={"session": [2, 1, 1, 2]},
    )
    assert [
        (key, part.exposure.values.tolist()) for key, part in split_trials(trials, "session")
    ] == [
        ({"subject": "b", "session": "2"}, [10, 40]),
        ({"subject": "a", "session": "1"}, [20]),
        ({"subject": "b", "session": "1"}, [30]),
    ]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"reported": [[0, 1]]}, "holds no target"),
        ({"reported": [1, 0]}, "must have shape"),
        ({"distractor": [1, 1]}, "both target and distractor"),
        ({"target": [2, 0]}, "true and false"),
        ({"exposure": [50, 60]}, "shape"),
        ({"exposure": np.nan}, "must be above 0"),
        ({"letters": ["A", "a"]}, "shown twice"),
        ({"letters": ["A", "BC"]}, "one character"),
        ({"letters": ["A", "B"], "response": "B"}, "disagree"),
        ({"response": "A"}, "letters are given too"),
    ],
)
def test_make_trials_refuses(change, message):
    valid = {"exposure": 50, "target": [1, 0], "distractor": [0, 1], "reported": [[1, 0]]}
    with pytest.raises(InputError, match=message):
        make_trials(**valid | change)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("aA1~+./ é-", max_size=4) | st.text(max_size=90), max_size=20))
@example(["", "+", "nul", "NUL", "a", "A", "A~1", "x" * 300, "x" * 301, "/", "+2f"])
def test_safe_file_names(texts):
    names = {safe_file_name(text).lower() for text in texts}
    assert len(names) == len(set(texts))
    for name in names:
        assert name.isascii() and 0 < len(name) <= 120 and name != "nul"
        assert not set(name) & set('<>:"/\\|?*. \0')


def test_tables_hold_no_formulas(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@é", None], "t0": [-1.5, 2, np.nan]})
    write_table(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", "t0"], ["'=1+1", "-1.5"], ["'@é", "2.0"], ["", ""]]
    assert frame.iloc[0, 0] == "=1+1"
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
