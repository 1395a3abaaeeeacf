"""Real processes, stopped in the ways that long runs are stopped."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from evidence.small import KINDS, small_trials

import tva_bayes as tva
from tva_bayes.cli import main

psutil = pytest.importorskip("psutil")
distributed = pytest.importorskip("distributed")
resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

SUBJECTS = 14
PATIENCE = 600  # Seconds. It only turns a hang into a failure.


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "study.csv"
    tva.write_csv(tva.simulate("combitva", tva.draw_population(SUBJECTS, seed=3), seed=3), path)
    return ["fit", str(path), "--method", "ml"]


@pytest.fixture(scope="module")
def undisturbed(command, tmp_path_factory):
    """The status and table of one run in one process."""
    folder = tmp_path_factory.mktemp("undisturbed")
    status = main([*command, "--cores", "1", "--out", str(folder)])
    assert len(saved(folder)) == SUBJECTS
    return status, (folder / "estimates.csv").read_bytes()


@pytest.fixture
def start():
    """Start the program in a process group of its own, which is cleared up afterwards."""
    started = []

    def launch(*arguments, **options):
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        program = [sys.executable, "-m", "tva_bayes", *map(str, arguments)]
        # A shell's background jobs inherit an ignored Ctrl-C.
        options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        started.append(subprocess.Popen(program, start_new_session=True, **pipes, **options))
        return started[-1]

    yield launch
    for process in started:
        if not process.stderr.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def finish(process):
    """Workers share the pipe, so this returns only when none of them is left."""
    errors = process.communicate(timeout=PATIENCE)[1]
    assert "Traceback" not in errors, errors
    return process.returncode, errors


def saved(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("fits/*.nc")}


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.005)


def workers(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "popen_loky" in " ".join(child.cmdline())]


def assert_goes_on(command, folder, undisturbed):
    kept = saved(folder)
    assert not (folder / "report.html").exists()
    status = main([*command, "--out", str(folder)])
    assert (status, (folder / "estimates.csv").read_bytes()) == undisturbed
    assert kept.items() <= saved(folder).items()
    assert not list(folder.rglob("*.partial"))


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        pytest.param(
            lambda run: os.killpg(run.pid, signal.SIGINT), 130, id="ctrl-c", marks=pytest.mark.slow
        ),
        pytest.param(lambda run: run.kill(), -signal.SIGKILL, id="kill-9"),
        pytest.param(
            lambda run: workers(run)[0].kill(), 5, id="dead-worker", marks=pytest.mark.slow
        ),
    ],
)
def test_a_stopped_run_goes_on(start, command, undisturbed, tmp_path, stop, status):
    run = start(*command, "--cores", 2, "--out", tmp_path)
    wait_until(lambda: len(saved(tmp_path)) >= 2, run)
    stop(run)
    assert finish(run)[0] == status
    assert len(saved(tmp_path)) < SUBJECTS
    assert_goes_on(command, tmp_path, undisturbed)


def test_ctrl_c_while_workers_start_is_quiet(start, command, tmp_path):
    run = start(*command, "--cores", 2, "--out", tmp_path)
    wait_until(lambda: len(workers(run)) == 2, run)
    os.killpg(run.pid, signal.SIGINT)
    assert finish(run)[0] == 130


def test_a_partial_trace_is_never_saved(start, two_people, tmp_path):
    trials = tva.read_trials(two_people, where=["subject == s1"])
    tva.fit(trials, sampler=tva.Sampler(draws=10, tune=10, retries=0))  # Now it is compiled.
    endless = "--where", "subject == s1", "--draws", 200_000, "--cores", 1
    run = start("fit", two_people, *endless, "--out", tmp_path)
    watched = psutil.Process(run.pid)
    wait_until(lambda: any("nutpie" in part.path for part in watched.memory_maps()), run)
    loaded = watched.cpu_times().user
    wait_until(lambda: watched.cpu_times().user > loaded + 4, run)
    run.send_signal(signal.SIGINT)
    assert finish(run)[0] == 130
    assert not saved(tmp_path)


@pytest.mark.slow
def test_a_full_disk_is_explained(start, command, undisturbed, tmp_path):
    """The system refuses to write a fit, and then, once the fits are there, the report."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    for fits in 0, SUBJECTS:
        if fits:
            trials = tva.read_trials(command[1])
            tva.fit_subjects(trials, method="ml", folder=tmp_path / "fits", progress=False)
        status, errors = finish(start(*command, "--cores", 2, "--out", tmp_path, preexec_fn=limit))
        assert status == 4
        assert str(tmp_path) in errors
        assert len(saved(tmp_path)) == fits
        assert (tmp_path / "estimates.csv").exists() == bool(fits)
        assert not list(tmp_path.rglob("*.partial"))
    assert_goes_on(command, tmp_path, undisturbed)


@pytest.mark.slow
def test_two_runs_share_a_cold_cache(start, command, undisturbed, tmp_path):
    environment = os.environ | {"TVA_BAYES_CACHE": str(tmp_path / "cache")}
    runs = {name: start(*command, "--out", tmp_path / name, env=environment) for name in "ab"}
    for name, run in runs.items():
        assert (finish(run)[0], (tmp_path / name / "estimates.csv").read_bytes()) == undisturbed
    assert list((tmp_path / "cache").rglob("*.py"))


@pytest.fixture
def cluster(tmp_path):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "dask",
    ) as local:
        yield local


@pytest.mark.slow
def test_a_cluster_survives_a_killed_worker(start, command, undisturbed, cluster, tmp_path):
    run = start(*command, "--scheduler", cluster.scheduler_address, "--out", tmp_path)
    wait_until(lambda: len(saved(tmp_path)) >= 2, run)
    os.kill(cluster.workers[0].pid, signal.SIGKILL)
    assert len(saved(tmp_path)) < SUBJECTS
    assert (finish(run)[0], (tmp_path / "estimates.csv").read_bytes()) == undisturbed


@pytest.mark.slow
def test_simulations_and_comparisons_come_out_the_same_on_a_cluster(cluster):
    def results(**where):
        options = {"progress": False, **where}
        precision = tva.precision("combitva", 108, subjects=2, method="ml", **options)
        models = [KINDS["traditional-constant"], KINDS["free-constant"]]
        return precision, tva.compare(small_trials(), models, replicates=1, **options).evidence

    for far, near in zip(
        results(scheduler=cluster.scheduler_address), results(cores=1), strict=True
    ):
        assert far.equals(near)


@pytest.mark.slow
def test_a_run_goes_on_after_its_cluster_ends(start, command, undisturbed, cluster, tmp_path):
    run = start(*command, "--scheduler", cluster.scheduler_address, "--out", tmp_path)
    wait_until(lambda: len(saved(tmp_path)) >= 2, run)
    cluster.sync(cluster.scheduler.close)
    assert finish(run)[0] == 5
    for nanny in cluster.workers.values():  # They would wait half a minute for the scheduler.
        cluster.sync(nanny.close, timeout=1)
    assert_goes_on(command, tmp_path, undisturbed)


def test_a_wrong_scheduler_costs_no_results(cli, two_people, tmp_path):
    import dask

    command = "fit", two_people, "--method", "ml", "--out", tmp_path, "--overwrite"
    cli(*command)
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        deaf.bind(("127.0.0.1", 0))
        status, _, err = cli(*command, "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert (status, "No Dask scheduler" in err) == (2, True)
    assert len(saved(tmp_path)) == 2
