"""Run an adaptive test for an experiment program, in JSON lines on standard input and output.

Each answer is saved at once, and the same command goes on where an interrupted test stopped. It
ends with trials.csv and the results of fit. docs/adaptive.md has the messages.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tva_bayes.cli import fit, options, screen
from tva_bayes.cli.conversation import converse, send
from tva_bayes.cli.folder import RECORD, reserved
from tva_bayes.cli.reading import Once
from tva_bayes.cli.terminal import Status, warn
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    from tva_bayes.analysis.adaptive.answers import Answer
    from tva_bayes.analysis.adaptive.testing import AdaptiveTest

SAVED_TEST, TRIALS = "test.json", "trials.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    screen.add_screen_options(parser)
    add = parser.add_argument_group("the test").add_argument
    add("--out", required=True, metavar="DIR", help="a folder for this one test")
    add("--subject", metavar="NAME", help="who is tested (default: the folder's name)")
    add("--trials", type=int, default=200, metavar="N", help="at most this many (default: 200)")
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "NAME=VALUE"}
    add("--precision", **repeated, help="stop at this SD, as in K=0.15 or C=0.15; may be repeated")
    add("--norms", action=Once, metavar="FILE.nc", help="start from these people")
    add("--person", **repeated, help="what the norms need to know, as in age=70; may be repeated")
    add("--shrink", action="store_true", help="use the norms as the prior, too")
    add("--seed", type=int, metavar="N", help="for random numbers (default: a new one)")
    options.add_model_options(parser)


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `AdaptiveTest` that are plain numbers and text."""
    return screen.screen_from_options(args) | {
        "subject": args.subject or Path(args.out).resolve().name,
        "trials": args.trials,
        "precision": options.named_values("--precision", args.precision, float, "K=0.15"),
        "person": options.named_values("--person", args.person, str, "age=70"),
        "shrink": args.shrink,
    }


def _administer(args: argparse.Namespace, folder: Path, replies: TextIO) -> AdaptiveTest:
    from tva_bayes.analysis.adaptive.saving import SavedTest
    from tva_bayes.analysis.adaptive.testing import AdaptiveTest
    from tva_bayes.analysis.clinic.norms_file import load_norms
    from tva_bayes.tasks.files import write_csv

    arguments, model = _settings(args), options.model_from_options(args)
    norms = load_norms(args.norms) if args.norms else None
    more = {"model": model.to_dict(), "norms": norms and norms.fingerprint, "seed": args.seed}
    settings, path = json.loads(json.dumps(arguments | more)), folder / SAVED_TEST
    saved = SavedTest.read(path) if path.exists() else None
    if saved is None:
        for name in (TRIALS, RECORD, "estimates.csv", "report.html"):
            if (folder / name).exists():
                raise InputError(f"{folder} holds other trials or results. Choose another --out.")
    elif changed := [name for name in settings if settings[name] != saved.settings.get(name)]:
        raise InputError(
            f"{folder} holds another test (changed: {', '.join(changed)}). Choose another --out."
        )
    elif saved.is_over and (folder / "report.html").exists():
        raise InputError(f"{folder} holds a finished test. Each test needs a folder of its own.")
    warn("Getting ready. The first time takes up to a minute.")
    test = AdaptiveTest(
        **arguments, model=model, norms=norms, seed=saved.seed if saved else args.seed
    )
    for answer in saved.answers if saved else ():
        test.record(answer)
    if saved and saved.is_over:
        warn(f"The test in {folder} is over, and only its report is still to be made.")
        test.stop()

    def save(answers: list[Answer]) -> None:
        SavedTest(settings, test.seed, answers).write(path)

    try:
        converse(test, sys.stdin.buffer, replies, save)
    finally:
        is_written = saved and saved.is_over and (folder / TRIALS).exists()
        if test.count and not is_written:
            write_csv(test.trials, folder / TRIALS, overwrite=True)
    if test.done:
        SavedTest(settings, test.seed, test.answers, is_over=True).write(path)
    return test


def _run(args: argparse.Namespace, replies: TextIO) -> int:
    from tva_bayes.data.names import PLANNED_EXPOSURE

    folder = Path(args.out)
    with reserved(folder):
        test = _administer(args, folder, replies)
    if not test.done:
        warn(f"The test broke off after {test.count} trials. The same command goes on with it.")
        return Status.INTERRUPTED
    # The program that was listening may have left by now, and the report is still wanted.
    with contextlib.suppress(BrokenPipeError):
        send(replies, "done", trials=test.count, precision=test.precision)
    trials, parser = test.trials, argparse.ArgumentParser()
    fit.add_arguments(parser)
    usual = parser.parse_args([str(folder.absolute() / TRIALS), f"--out={folder}"])
    usual.command, usual.keep = "adaptive", [PLANNED_EXPOSURE]
    status = fit.fit_and_report(usual, trials, test.model, test.methods())
    send(replies, "results", converged=status == Status.OK, report=str(folder / "report.html"))
    return status


def run(args: argparse.Namespace) -> int:
    replies = sys.stdout
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Only JSON may reach the experiment program.
            return _run(args, replies)
    except (InputError, OSError) as error:
        send(replies, "failed", message=str(error))
        raise
