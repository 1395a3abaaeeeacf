"""Compiled code is run only from a private cache, and only if it is whole and meant for us."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytensor
import pytest

import tva_bayes as tva
from tva_bayes.common.cache import cache_entry, cache_folder
from tva_bayes.common.locks import locked
from tva_bayes.inference.compiled import Compiled
from tva_bayes.inference.pytensor_settings import pytensor_settings
from tva_bayes.model.design import Design

KERNEL = """
import sys
import numba
from tva_bayes.race.compiling import KERNEL_DIGEST, entry_point

@entry_point(numba.float64)
def doubled(x):
    return 2 * x

print(doubled(21.0), sum(doubled._dispatcher.stats.cache_hits.values()), KERNEL_DIGEST)
"""


@pytest.fixture
def base(tmp_path, monkeypatch):
    monkeypatch.setenv("TVA_BAYES_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run(tmp_path, before="", **environment):
    (script := tmp_path / "kernel.py").write_text(KERNEL)
    code = f"{before}\nimport kernel"
    done = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=script.parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout.split()


def test_the_cache_is_private_even_in_a_shared_sticky_folder(base):
    base.mkdir()
    base.chmod(0o1777)
    assert cache_folder().parent == base
    assert cache_folder().stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("opened", ["own", "parent"])
def test_a_folder_that_others_can_change_is_not_used(base, opened):
    own = cache_folder()
    {"own": own, "parent": base}[opened].chmod(0o777)
    with pytest.warns(UserWarning, match="other users can change"):
        assert base not in cache_folder().parents


def test_kernels_use_the_cache_and_survive_its_damage(base, tmp_path):
    assert run(tmp_path)[:2] == ["42.0", "0"]
    assert run(tmp_path)[:2] == ["42.0", "1"]
    assert not (tmp_path / "__pycache__").exists()
    (code,) = base.rglob("*.nbc")
    content = bytearray(code.read_bytes())
    content[len(content) // 3] ^= 1
    code.write_bytes(content)
    assert run(tmp_path)[:2] == ["42.0", "0"]


def test_code_for_another_vector_width_is_not_loaded(base, tmp_path):
    def with_width(width):
        return run(tmp_path, f"import tva_bayes.race.lanes as lanes; lanes.WIDTH = {width}")

    assert [with_width(width)[1] for width in (4, 8, 4)] == ["0", "0", "1"]


def test_an_entry_that_was_never_finished_is_emptied(base):
    with pytest.raises(KeyboardInterrupt), cache_entry("model") as folder:
        (folder / "half.py").write_text("def f(")
        raise KeyboardInterrupt
    with cache_entry("model") as folder:
        assert not list(folder.iterdir())


def test_floatx_does_not_change_a_model():
    trials = tva.simulate("whole_report", tva.draw_population(1, seed=0), seed=0)
    with pytensor.config.change_flags(floatX="float32"), pytensor_settings():
        graph = Compiled(Design(tva.Model(), trials))._graphs.density()
    assert graph.x.dtype == graph.number.dtype == graph.vector.dtype == "float64"


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_share_without_locks(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with locked(Path(tmp_path, "lock"), wait=False), locked(Path(tmp_path, "lock"), wait=False):
        (tmp_path / "result").write_text("done")
    assert (tmp_path / "result").read_text() == "done"
