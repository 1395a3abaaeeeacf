"""Wall time and memory of each command, and time of its Python call, on simulated subjects.

python benchmarks/commands.py [--subjects 1 347 3470] [--only NAME ...] [--skip NAME ...] [--cold]

With --cold, each command starts from empty compile caches. Without it, run twice for warm times.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import empty_caches

import tva_bayes as tva

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--subjects", type=int, nargs="+", default=[1])
parser.add_argument("--only", nargs="+")
parser.add_argument("--skip", nargs="+", default=[])
parser.add_argument("--cold", action="store_true")
parser.add_argument("--no-calls", action="store_true", help="time the commands only")
parser.add_argument("--keep", type=Path, help="a folder for the results")
args = parser.parse_args()


def run_command(words, folder):
    """Seconds, and the largest process's peak memory in GB."""
    with tempfile.TemporaryDirectory() as caches, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "tva_bayes", *words.split()],
            cwd=folder,
            env=empty_caches(caches) if args.cold else None,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if code := os.waitstatus_to_exitcode(status):
            output.seek(0)
            print(f"{words} ended with status {code}:\n{output.read().decode()[-600:]}")
        return seconds, usage.ru_maxrss / 2**20


def jobs(count, folder):
    """Each job's command and call, in an order in which each has what it needs."""
    people = tva.draw_population(count, seed=count)
    tva.write_csv(trials := tva.simulate("combitva", people, seed=0), folder / "trials.csv")
    quiet = {"progress": False}

    @functools.cache
    def maxima():
        return tva.fit_subjects(trials, method="ml", **quiet)

    def save():
        for number, fit in enumerate(maxima()):
            tva.save_fit(fit, folder / "saved" / f"{number}.nc")

    return {
        "help": ("--help", None),
        "simulate": (
            f"simulate combitva --people {count} --out simulated",
            lambda: tva.simulate("combitva", people, seed=0),
        ),
        "read": (None, lambda: tva.read_trials(folder / "trials.csv")),
        "check": ("check trials.csv", lambda: tva.check_trials(trials)),
        "ml": ("fit trials.csv --method ml --out ml", maxima),
        "predict": (
            "predict combitva --fits ml --out predicted",
            lambda: tva.predict(maxima(), "combitva"),
        ),
        "report": (None, lambda: tva.write_report(maxima(), folder / "report.html")),
        "save": (None, save),
        "load": (None, lambda: [tva.load_fit(path).attrs for path in folder.glob("saved/*.nc")]),
        "nuts": ("fit trials.csv --out nuts", lambda: tva.fit_subjects(trials, **quiet)),
        "compare": ("compare trials.csv --out compared", lambda: tva.compare(trials, **quiet)),
        "group": ("group trials.csv --out group", lambda: tva.fit_group(trials, **quiet)),
    }


print(f"{'subjects':>8} {'job':10} {'command (s)':>12} {'memory (GB)':>12} {'call (s)':>10}")
for count in args.subjects:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (args.keep or Path(scratch)) / str(count)).mkdir(parents=True)
        for name, (words, call) in jobs(count, folder).items():
            if (
                name in args.skip
                or name not in (args.only or [name])
                or (name, count) == ("group", 1)
            ):
                continue
            seconds, memory = run_command(words, folder) if words else (float("nan"),) * 2
            called = float("nan")
            if call and not (args.cold or args.no_calls):
                start = time.perf_counter()
                call()
                called = time.perf_counter() - start
            print(f"{count:8} {name:10} {seconds:12.2f} {memory:12.2f} {called:10.2f}", flush=True)
