"""Estimate each subject's parameters separately.

It writes estimates.csv, report.html and a saved fit for each subject. If it is interrupted, the
same command goes on where it stopped. With --norms it also writes patients.csv and a page for each
person, and with --change, changes.csv.
"""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tva_bayes.cli import options
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import Once, add_reading_options, read_from_options
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from tva_bayes.analysis.clinic.cases import Cases, Questions
    from tva_bayes.inference.many_subjects import Fits
    from tva_bayes.model.specification import Model

_MOST_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser)
    options.add_method_option(parser)
    options.add_model_options(parser)
    add = parser.add_argument_group("single cases").add_argument
    add("--norms", action=Once, metavar="FILE.nc", help="place each person among these controls")
    add("--controls", action=Once, metavar="COLUMN=LEVEL", help="which of the norms' people")
    add("--shrink", action="store_true", help="pull the placed estimates towards the norms")
    add("--change", action=Once, metavar="COLUMN", help="compare each person's sessions")
    options.add_keep_option(parser)
    options.add_run_options(parser)


def _questions(args: argparse.Namespace, trials: xr.Dataset, model: Model) -> Questions:
    from tva_bayes.analysis.clinic.cases import questions
    from tva_bayes.analysis.clinic.norms_file import load_norms
    from tva_bayes.model.specification import Model

    if args.norms and model.replace(reference={}) != Model(task=model.task):
        raise InputError(
            "People are fitted as the norms were, so leave out --method and the model's options."
        )
    norms = load_norms(args.norms) if args.norms else None
    if norms and not norms.converged:
        raise InputError(f"The fit in {args.norms} did not converge, so it cannot serve as norms.")
    controls = options.controls_from_options(args)
    return questions(trials, model, norms, controls, shrink=args.shrink, sessions=args.change)


def run(args: argparse.Namespace) -> int:
    model = options.model_from_options(args)
    return fit_and_report(args, read_from_options(args), model)


def fit_and_report(
    args: argparse.Namespace, trials: xr.Dataset, model: Model, methods: Sequence[str] = ()
) -> int:
    """`methods` are further sentences for the report's methods paragraph."""
    from tva_bayes.data import notes, write_table
    from tva_bayes.data.keeping import kept_columns
    from tva_bayes.inference.many_subjects import checked_parts, file_stem, fit_parts
    from tva_bayes.report.clinic.cases import page_of, write_patient_pages
    from tva_bayes.report.digests import MOST_WITH_PDF, digest
    from tva_bayes.report.separate_fits import fit_report
    from tva_bayes.tasks.files import check_trials

    sampler = options.sampler_from_options(args, method=model.method)
    asked = _questions(args, trials, model)
    model, by, needed = asked.plan(trials, model, args.by)
    model = model.for_trials(trials)
    parts = checked_parts(trials, [model], by)

    def work(folder: Path) -> int:
        for note in notes(trials):
            say(note)
        for problem in check_trials(trials, by).problems:
            warn(f"Note: {problem}")
        warn("The first fit of a new kind of model takes up to a minute longer, to compile it.")
        where = {"cores": args.cores, "scheduler": args.scheduler, "folder": folder / "fits"}
        fits = fit_parts(
            parts,
            model,
            sampler=sampler,
            seed=args.seed,
            kept=kept_columns(trials, [*args.keep, *needed]),
            digest=functools.partial(digest, pdf=len(parts) <= MOST_WITH_PDF),
            **where,
        )
        write_table(fits.estimates, folder / "estimates.csv")
        cases = asked.answer(fits, args.seed)
        for name, table in ("patients", cases.patients), ("changes", cases.changes):
            if table is not None:
                write_table(table, folder / f"{name}.csv")
        write_patient_pages(fits, cases, folder)
        fit_report(fits, [trials], cases, methods).write(folder / "report.html")
        return _summarise(fits, cases, folder)

    settings = {"trials": trials, "--by": by, "model": model, "sampler": sampler}
    settings |= {"seed": args.seed, "--keep": args.keep, "--change": [asked.sessions, asked.first]}
    settings["--norms"] = asked.norms and [asked.norms.fingerprint, args.controls, args.shrink]
    writes = ["estimates.csv", "report.html", *(f"fits/{file_stem(key)}.nc" for key, _ in parts)]
    if asked.sessions:
        writes.append("changes.csv")
    if asked.norms:
        writes += ["patients.csv", "patients/figures/*.pdf"]
        writes += dict.fromkeys(page_of(key["subject"]) for key, _ in parts)
    return run_in_folder(args, settings, writes, work)


def _summarise(fits: Fits, cases: Cases, folder: Path) -> Status:
    from tva_bayes.inference.many_subjects import describe_key
    from tva_bayes.report.clinic.sentences import change_sentences, patient_sentences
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
    elif estimated(table[table["converged"]]):
        summary = summary_table(table, splits_of(table, key_columns(table)))
        summary["quantity"] = summary["quantity"].map(label)
        say("\n" + summary.to_string(index=False, float_format=number, na_rep="-"))
    for note in shared_notes(fits.results):
        say(note)
    for sentence in marks_by_subject(table):
        warn(sentence)
    for found, sentences in (cases.patients, patient_sentences), (cases.changes, change_sentences):
        if found is not None and found["subject"].nunique() <= _MOST_LISTED:
            say("\n" + "\n".join(sentences(found)))
    unsound = [result for result in fits.results if not result.table["converged"].all()]
    say(f"\n{len(fits.results) - len(unsound)} of {len(fits.results)} fits converged.")
    for result in unsound[:_MOST_LISTED]:
        verdict = "FAILED" if result.error else "NOT CONVERGED"
        warn(f"{verdict}: {describe_key(result.key)}. {result.table['problems'].iloc[0]}")
    if len(unsound) > _MOST_LISTED:
        warn(f"The report lists {len(unsound) - _MOST_LISTED} more.")
    say(f"Open {folder / 'report.html'}. The numbers are in {folder / 'estimates.csv'}.")
    if cases.patients is not None:
        say(f"The placings are in {folder / 'patients.csv'}.")
        say(f"The pages to print are in {folder / 'patients'}.")
    if fits.is_worth_retrying:
        return Status.SYSTEM
    return Status.NOT_CONVERGED if unsound else Status.OK
