"""Fit a small simulated CombiTVA study that comes with the program."""

import argparse
from pathlib import Path

from tva_bayes.cli import fit, options
from tva_bayes.cli.terminal import say

STUDY = Path(__file__).parents[1] / "demo" / "trials.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_method_option(parser)
    options.add_output_options(parser, default="tva-demo")


def run(args: argparse.Namespace) -> int:
    say(f'This is the same as: tva-bayes fit "{STUDY}"')
    say(f"The values that the trials were simulated from are in {STUDY.with_name('truth.csv')}.")
    parser = argparse.ArgumentParser()
    fit.add_arguments(parser)
    return fit.run(parser.parse_args([str(STUDY)], namespace=args))
