"""Compiled code is run only from a private cache, and only if it is whole and meant for us."""

import errno
import fcntl
import operator
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytensor
import pytest

import tva_bayes as tva
from tva_bayes.backend import head_start
from tva_bayes.backend.densities import Densities
from tva_bayes.backend.gradients import density_graph
from tva_bayes.backend.settings import pytensor_settings
from tva_bayes.common.cache import cache_entry, cache_folder
from tva_bayes.common.locks import locked
from tva_bayes.common.workers import run_tasks
from tva_bayes.model.bound import bound_model
from tva_bayes.ops import substitution
from tva_bayes.race.by_name import CALLED_BY_NAME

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


def test_workers_share_a_temporary_cache(base):
    base.mkdir()
    base.chmod(0o777)
    with pytest.warns(UserWarning, match="other users"):
        own = cache_folder()
    assert [found for _, found in run_tasks(operator.call, [cache_folder] * 2, cores=2)] == [
        own
    ] * 2


def test_kernels_use_the_cache_and_survive_its_damage(base, tmp_path):
    assert run(tmp_path)[:2] == ["42.0", "0"]
    assert run(tmp_path)[:2] == ["42.0", "1"]
    assert not (tmp_path / "__pycache__").exists()
    (code,) = base.rglob("*.nbc")
    content = bytearray(code.read_bytes())
    content[len(content) // 3] ^= 1
    code.write_bytes(content)
    assert run(tmp_path)[:2] == ["42.0", "0"]


NESTED = """
import halving
import numba
from tva_bayes.race import compiling
from tva_bayes.race.linking import helpers_left_unfinished
halved = compiling.entry_point(numba.float64)(halving.halved).linked
helper = compiling.kernel(lambda x: halved((x,)))
with helpers_left_unfinished():
    assert numba.njit(lambda x: helper(x))(3.0) == 1.5
"""


def test_a_kernel_is_compiled_or_loaded_while_its_caller_compiles(base, tmp_path):
    (tmp_path / "halving.py").write_text("def halved(x):\n    return x / 2\n")
    for _ in range(2):
        assert subprocess.run([sys.executable, "-B", "-c", NESTED], cwd=tmp_path).returncode == 0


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
    densities = Densities(bound_model(tva.Model(), trials))
    arrays = {"model": densities.data, "places": densities.layout.places}
    with pytensor.config.change_flags(floatX="float32"), pytensor_settings():
        graph = density_graph(densities.bound, arrays, densities.layout)
    assert {part.dtype for part in graph} == {"float64"}


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_share_without_locks(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with locked(Path(tmp_path, "lock"), wait=False), locked(Path(tmp_path, "lock"), wait=False):
        (tmp_path / "result").write_text("done")
    assert (tmp_path / "result").read_text() == "done"


def test_an_edited_kernel_is_compiled_again(base, tmp_path):
    shutil.copytree(Path(tva.__file__).parent, copy := tmp_path / "tva_bayes")
    first = run(tmp_path)
    assert run(tmp_path)[1] == "1"
    with (copy / "race" / "special.py").open("a", encoding="utf-8") as file:
        file.write("# A kernel that others call has changed.\n")
    edited = run(tmp_path)
    assert edited[1] == "0"
    assert edited[2] != first[2]


def test_entries_that_are_long_unused_leave_the_cache(base):
    for name, days in ("old", 31), ("recent", 29), ("new", 0):
        with cache_entry(name) as folder:
            (folder / "code").write_text(name)
        os.utime(folder / "checksum", (time.time() - days * 86400,) * 2)
    assert {path.name for path in cache_folder().iterdir() if path.is_dir()} == {"recent", "new"}


@pytest.mark.slow
def test_both_vector_widths_give_the_same_likelihood():
    code = """
import sys
from llvmlite import binding

features = binding.get_host_cpu_features
binding.get_host_cpu_features = lambda: {"avx512f": sys.argv[1] == "8"}
from tva_bayes.race.lanes import WIDTH
binding.get_host_cpu_features = features

import numpy as np
import tva_bayes as tva

rng = np.random.default_rng(0)
distractor = rng.random((21, 12)) < 0.3
reported = ~distractor & (rng.random((21, 12)) < np.linspace(0, 0.8, 21)[:, None])
shared = {"rates": rng.uniform(1, 9, (21, 12)), "exposure": rng.uniform(10, 200, 21), "mu0": 15}
shared |= {"m": np.ones(13) / 13, "sigma0": 8}
found = tva.report_logp(distractor=distractor, reported=reported, **shared)
print(WIDTH, *found)
"""
    four, eight = (
        np.array(subprocess.check_output([sys.executable, "-c", code, width]).split(), float)
        for width in "48"
    )
    assert (four[0], eight[0]) == (4, 8)
    np.testing.assert_allclose(four[1:], eight[1:], rtol=1e-9)


PRODUCT = """
import numpy as np
from tva_bayes.backend.machine_code import NativeFunction

def build():
    import pytensor
    import pytensor.tensor as pt
    from tva_bayes.backend.gradients import Graph, to_numba

    x = pt.vector("x", shape=(3,))
    value = ((x @ np.arange(12.0).reshape(3, 4)) ** 2).sum()
    return to_numba(Graph(x, value, pytensor.grad(value, x)))

print(NativeFunction("a matrix product", build).bind({}, 3).values(np.ones(3)))
"""


def test_code_that_calls_back_into_python_also_runs_from_the_cache():
    """PyTensor finds BLAS that way, and a user's capacity family may well multiply matrices."""
    for _ in range(2):
        found = subprocess.check_output([sys.executable, "-c", PRODUCT])
        assert float(found) == 12**2 + 15**2 + 18**2 + 21**2


def test_every_kernel_of_an_op_is_loaded_with_a_cached_model():
    assert {op.kernel for op in substitution.KernelOp.__subclasses__()} == set(CALLED_BY_NAME)


def test_kernels_are_shared_only_from_the_folder_that_keys_the_cache():
    """Numba would not notice an edit to a kernel that it copied from any other file."""
    package = Path(tva.__file__).parent
    paths = [path for path in package.rglob("*.py") if path.parent.name != "race"]
    found = re.findall(r"@(?:kernel|numba.njit).*\ndef (\w+)", "".join(map(Path.read_text, paths)))
    assert found
    assert [name for name in found if not name.startswith("_")] == []


def test_the_head_start_ends_with_an_error_and_takes_any_search_path(base, monkeypatch):
    monkeypatch.setattr(head_start, "available_cores", lambda _: 2)
    monkeypatch.setattr(sys, "path", [*sys.path, base])
    with pytest.raises(KeyboardInterrupt), head_start.head_start() as helper:
        raise KeyboardInterrupt
    assert helper.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("name", "value"), [("executable", "/no/python"), ("frozen", True)])
def test_without_a_python_to_start_there_is_no_head_start(base, monkeypatch, name, value):
    monkeypatch.setattr(head_start, "available_cores", lambda _: 2)
    monkeypatch.setattr(sys, name, value, raising=False)
    with head_start.head_start() as helper:
        assert helper is None


@pytest.mark.slow
def test_the_head_start_leaves_the_kernels_in_the_cache(base, monkeypatch):
    monkeypatch.setattr(head_start, "available_cores", lambda _: 2)
    with head_start.head_start() as helper:
        assert helper.wait() == 0
    assert all(entry.is_on_disk for entry in CALLED_BY_NAME)
