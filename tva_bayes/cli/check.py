"""Show what the files hold and what looks wrong, without fitting."""

import argparse

from tva_bayes.cli.reading import add_reading_options, read_from_options
from tva_bayes.cli.terminal import Status, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser)


def run(args: argparse.Namespace) -> int:
    from tva_bayes.tasks.files import check_trials

    trials = read_from_options(args)
    say(check_trials(trials, args.by))
    return Status.OK
