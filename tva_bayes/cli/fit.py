"""Estimate each subject's parameters separately.

It writes estimates.csv, report.html and a saved fit for each subject. If it is interrupted, the
same command goes on where it stopped.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tva_bayes.cli import options
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import add_reading_options, read_from_options
from tva_bayes.cli.terminal import Status, say, warn

if TYPE_CHECKING:
    from tva_bayes.inference.many_subjects import Fits

_MOST_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser)
    options.add_method_option(parser)
    options.add_model_options(parser)
    options.add_keep_option(parser)
    options.add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    from tva_bayes.data import check_trials, notes, write_table
    from tva_bayes.inference.many_subjects import checked_parts, file_stem, fit_subjects

    model = options.model_from_options(args)
    trials = read_from_options(args)
    sampler = options.sampler_from_options(args, method=model.method)
    parts = checked_parts(trials, [model], args.by)

    def work(folder: Path) -> int:
        from tva_bayes.report.separate_fits import digest, fit_report

        for note in notes(trials):
            say(note)
        for problem in check_trials(trials, args.by).problems:
            warn(f"Note: {problem}")
        warn("The first fit of a new kind of model takes up to a minute longer, to compile it.")
        where = {"cores": args.cores, "scheduler": args.scheduler, "folder": folder / "fits"}
        fits = fit_subjects(
            trials,
            model,
            by=args.by,
            sampler=sampler,
            seed=args.seed,
            keep=args.keep,
            digest=digest,
            **where,
        )
        write_table(fits.estimates, folder / "estimates.csv")
        fit_report(fits, [trials]).write(folder / "report.html")
        return _summarise(fits, folder)

    settings = {"trials": trials, "--by": args.by, "model": model, "sampler": sampler}
    writes = ["estimates.csv", "report.html", *(f"fits/{file_stem(key)}.nc" for key, _ in parts)]
    return run_in_folder(args, settings | {"seed": args.seed, "--keep": args.keep}, writes, work)


def _summarise(fits: "Fits", folder: Path) -> Status:
    from tva_bayes.inference.many_subjects import describe_key
    from tva_bayes.report.estimates import (
        estimated,
        key_columns,
        marks_by_subject,
        splits_of,
        summary_table,
        with_intervals,
    )
    from tva_bayes.report.formats import number
    from tva_bayes.report.glossary import label
    from tva_bayes.report.separate_fits import shared_notes

    table = fits.estimates
    if len(table) == 1 and table["converged"].all():
        say("\nEstimates [95% interval]")
        for name in estimated(table):
            say(f"  {label(name):<18}{with_intervals(table, name)[0]}")
    elif table["converged"].any():
        summary = summary_table(table, splits_of(table, key_columns(table)))
        summary["quantity"] = summary["quantity"].map(label)
        say("\n" + summary.to_string(index=False, float_format=number, na_rep="-"))
    for note in shared_notes(fits.results):
        say(note)
    for sentence in marks_by_subject(table):
        warn(sentence)
    unsound = [result for result in fits.results if not result.table["converged"].all()]
    say(f"\n{len(fits.results) - len(unsound)} of {len(fits.results)} fits converged.")
    for result in unsound[:_MOST_LISTED]:
        verdict = "FAILED" if result.error else "NOT CONVERGED"
        warn(f"{verdict}: {describe_key(result.key)}. {result.table['problems'].iloc[0]}")
    if len(unsound) > _MOST_LISTED:
        warn(f"The report lists {len(unsound) - _MOST_LISTED} more.")
    say(f"Open {folder / 'report.html'}. The numbers are in {folder / 'estimates.csv'}.")
    if fits.is_worth_retrying:
        return Status.SYSTEM
    return Status.NOT_CONVERGED if unsound else Status.OK
