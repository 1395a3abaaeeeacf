import argparse
import json

import pytest

from tva_bayes import InputError
from tva_bayes.cli.folder import RECORD, run_in_folder


def run(folder, names, text="new", *, seed=0, overwrite=False, then=lambda: 0, files=()):
    """Write `text` to each of `names` that is not there yet, as a resumable command would."""

    def work(folder):
        for path in (folder / name for name in names):
            path.parent.mkdir(exist_ok=True)
            if not path.exists():
                path.write_text(text)
        return then()

    args = argparse.Namespace(command="fit", out=folder, overwrite=overwrite, files=files)
    return run_in_folder(args, {"seed": seed}, names, work)


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def interrupt():
    raise KeyboardInterrupt


def test_a_finished_run_is_left_alone_and_keeps_its_status(tmp_path):
    assert run(tmp_path, ["a.csv"], then=lambda: 3) == 3
    assert run(tmp_path, ["a.csv"], then=interrupt) == 3


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_same_command_goes_on_after_an_interruption(tmp_path, overwrite):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, ["fits/1.nc"], "old", overwrite=overwrite, then=interrupt)
    (tmp_path / "fits" / f".{'0' * 32}.partial").write_text("half")
    assert run(tmp_path, ["fits/1.nc"], overwrite=overwrite) == 0
    assert contents(tmp_path) == {"fits/1.nc": "old"}
    assert not list(tmp_path.rglob("*.partial"))


def test_changed_settings_are_refused_by_name(tmp_path):
    run(tmp_path, ["a.csv"], "old")
    with pytest.raises(InputError, match="changed: seed"):
        run(tmp_path, ["b.csv"], seed=1)
    assert contents(tmp_path) == {"a.csv": "old"}


def test_overwrite_removes_all_old_results_and_nothing_else(tmp_path):
    run(tmp_path, ["a.csv", "b.csv", "fits/1.nc", "more/2.nc"], "old")
    (tmp_path / "fits" / "mine.nc").write_text("mine")
    run(tmp_path, ["a.csv"], seed=1, overwrite=True)
    assert contents(tmp_path) == {"a.csv": "new", "fits/mine.nc": "mine"}
    assert not (tmp_path / "more").exists()


def test_a_file_from_elsewhere_is_not_replaced(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run(tmp_path, ["a.csv"])


def test_a_deleted_file_is_made_again_unless_another_was_edited(tmp_path):
    run(tmp_path, ["a.csv", "b.csv"], "old")
    (tmp_path / "b.csv").unlink()
    run(tmp_path, ["a.csv", "b.csv"])
    assert contents(tmp_path) == {"a.csv": "old", "b.csv": "new"}
    (tmp_path / "b.csv").unlink()
    (tmp_path / "a.csv").write_text("my notes")
    with pytest.raises(InputError, match="edited"):
        run(tmp_path, ["a.csv", "b.csv"])


def test_overwrite_never_removes_the_input(tmp_path):
    run(tmp_path, ["trials.csv"], "old")
    with pytest.raises(InputError, match="among the input"):
        run(tmp_path, ["a.csv"], seed=1, overwrite=True, files=[tmp_path / "trials.csv"])
    assert contents(tmp_path) == {"trials.csv": "old"}


def test_a_record_cannot_point_outside_its_folder(tmp_path):
    (outside := tmp_path / "thesis.txt").write_text("mine")
    (folder := tmp_path / "out").mkdir()
    record = {"settings": {}, "writes": ["../thesis.txt", str(outside)]}
    (folder / RECORD).write_text(json.dumps(record))
    run(folder, ["a.csv"], overwrite=True)
    assert outside.exists()


def test_two_runs_cannot_share_a_folder(tmp_path):
    with pytest.raises(InputError, match="Another run"):
        run(tmp_path, ["a.csv"], then=lambda: run(tmp_path, ["a.csv"], overwrite=True))


def test_out_must_not_be_a_file(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        run(tmp_path / "out", ["a.csv"], overwrite=True)
