"""Wall time and memory of each command, and time of its Python call, on simulated subjects.

python benchmarks/commands.py [--subjects 1 347 3470] [--only NAME ...] [--skip NAME ...] [--cold]

With --cold, each command starts from empty compile caches. Without it, run twice for warm times.
With --baseline, another installation does each job straight afterwards, on the same trials.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import empty_caches

import tva_bayes as tva

NAN = float("nan")
NOT_ALL_CONVERGED = 3
QUIET = {"progress": False}
IN_THE_FIRST_RELEASE = (
    *("help", "simulate", "read", "check", "ml", "predict"),
    *("report", "nuts", "compare", "group"),
)
NEEDS_A_SAMPLE = ("group", "reliability")
TAKES_NO_SUBJECTS = ("help", "power", "design")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--subjects", type=int, nargs="+", default=[1])
parser.add_argument("--only", nargs="+")
parser.add_argument("--skip", nargs="+", default=[])
parser.add_argument("--cold", action="store_true")
parser.add_argument("--no-calls", action="store_true", help="time the commands only")
parser.add_argument("--keep", type=Path, help="a folder for the results")
parser.add_argument("--baseline", metavar="PYTHON", help="that of an installation of 0.1.0")
parser.add_argument("--as-baseline", action="store_true", help=argparse.SUPPRESS)
args = parser.parse_args()


def run_command(words, folder, *, cold=args.cold):
    """Seconds, and the largest process's peak memory in GB."""
    with tempfile.TemporaryDirectory() as caches, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "tva_bayes", *words.split()],
            cwd=folder,
            env=empty_caches(caches) if cold else None,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if code := os.waitstatus_to_exitcode(status):
            output.seek(0)
            print(f"{words}: status {code}\n{output.read().decode()[-400:]}", file=sys.stderr)
        if code not in (0, NOT_ALL_CONVERGED):
            return NAN, NAN
        return seconds, usage.ru_maxrss / 2**20


def jobs(count, folder):
    """Each job's command, what its call needs, and its call. Each job has what it needs by then."""

    def read(kind="combitva", **options):
        return lambda: tva.read_trials(folder.parent / kind / "trials.csv", **options)

    trials, source = functools.cache(read()), "../combitva/trials.csv"

    def fit_maxima(found):
        return tva.fit_subjects(found, method="ml", **QUIET)

    maxima = functools.cache(lambda: fit_maxima(trials()))

    def fit_posteriors(found):
        return tva.fit_subjects(found, **QUIET)

    def nothing():
        return None

    return {
        "help": ("--help", None, None),
        "simulate": (
            f"simulate combitva --people {count} --out simulated",
            lambda: tva.draw_population(count, seed=0),
            lambda people: tva.simulate("combitva", people, seed=0),
        ),
        "read": (None, nothing, lambda _: read()()),
        "check": (f"check {source}", trials, lambda found: tva.check_trials(found)),
        "export": (
            f"export {source} --out exported",
            trials,
            lambda found: tva.write_dat(found, folder / "dat"),
        ),
        "ml": (f"fit {source} --method ml --out ml", trials, fit_maxima),
        "predict": (
            "predict combitva --fits ml --out predicted",
            maxima,
            lambda fits: tva.predict(fits, "combitva"),
        ),
        "report": (None, maxima, lambda fits: tva.write_report(fits, folder / "report.html")),
        "nuts": (f"fit {source} --out nuts", trials, fit_posteriors),
        "compare": (
            f"compare {source} --out compared",
            trials,
            lambda found: tva.compare(found, **QUIET),
        ),
        "group": (
            f"group {source} --out group",
            trials,
            lambda found: tva.fit_group(found, **QUIET),
        ),
        "reliability": (
            f"reliability {source} --method ml --out reliability",
            trials,
            lambda found: tva.reliability(found, method="ml", **QUIET),
        ),
        "power": (
            "power combitva --effect C=-20% --people 10,20,40 --out power",
            nothing,
            lambda _: tva.power("combitva", {"C": "-20%"}, [10, 20, 40]),
        ),
        "design": (
            "design --trials 170 --refresh-rate 100 --out design",
            nothing,
            lambda _: tva.best_design(170, frame=10),
        ),
        **{
            task: (
                f"fit ../{task}/trials.csv --task {task} --out {task}",
                read(task, task=task),
                fit_posteriors,
            )
            for task in ("change_detection", "order")
        },
    }


def measure(job, folder):
    words, prepare, call = job
    seconds, memory = run_command(words, folder) if words else (NAN, NAN)
    if not call or args.cold or (args.no_calls and words):
        return seconds, memory, NAN
    given, start = prepare(), time.perf_counter()
    call(given)
    return seconds, memory, time.perf_counter() - start


def baseline_of(name, count, root):
    """The baseline's times for the command and the call."""
    if not args.baseline or name not in IN_THE_FIRST_RELEASE:
        return NAN, NAN
    words = ["--as-baseline", "--subjects", str(count), "--only", name, "--keep", root]
    words += ["--cold"] if args.cold else []
    words += ["--no-calls"] if args.no_calls else []
    output = subprocess.check_output([args.baseline, __file__, *words], text=True)
    seconds, _, called = json.loads(output)
    return seconds, called


def is_wanted(name, count):
    if name in args.skip or name not in (args.only or [name]):
        return False
    return name not in (NEEDS_A_SAMPLE if count == 1 else TAKES_NO_SUBJECTS)


def run_all(count, root):
    folder = root / str(count) / ("baseline" if args.as_baseline else "results")
    folder.mkdir(parents=True, exist_ok=True)
    for name, job in jobs(count, folder).items():
        if not is_wanted(name, count):
            continue
        kind = name if name in ("change_detection", "order") else "combitva"
        if not (folder.parent / kind).exists():
            words = f"simulate {kind} --people {count} --seed {count} --out {kind}"
            run_command(words, folder.parent, cold=False)
        seconds, memory, called = measure(job, folder)
        if args.as_baseline:
            print(json.dumps([seconds, memory, called]))
            continue
        old_seconds, old_called = baseline_of(name, count, root)
        # The baseline's call starts in a fresh process, so commands are the fairer comparison.
        row = seconds, memory, called, old_seconds / seconds if job[0] else old_called / called
        print(f"{count:8} {name:16}", *(f"{value:13.2f}" for value in row), flush=True)


if not args.as_baseline:
    titles = "command (s)", "memory (GB)", "call (s)", "ratio"
    print(f"{'subjects':>8} {'job':16}", *(f"{title:>13}" for title in titles))
for count in args.subjects:
    with tempfile.TemporaryDirectory() as scratch:
        run_all(count, (args.keep or Path(scratch)).absolute())
