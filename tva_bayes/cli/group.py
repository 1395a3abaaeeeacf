"""Fit all subjects in one hierarchical model, and test groups, conditions and covariates.

It writes estimates.csv, population.csv, contrasts.csv, new_subject.csv, report.html, the fit, and
norms.nc, which holds the population without its people.
Example: tva-bayes group trials.csv --formula "C + K ~ group * cue + (1 + cue | subject)"
FILE may also be one saved group fit (.nc), whose trials and model are then fitted again.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tva_bayes.cli import options
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import (
    Once,
    add_reading_options,
    name_list,
    read_from_options,
    refuse_reading_options,
)
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from tva_bayes.analysis.effects.group_tables import Results
    from tva_bayes.inference.view import FitView
    from tva_bayes.model.specification import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser)
    parser.add_argument("--method", choices=["nuts", "ml"], help=argparse.SUPPRESS)
    options.add_model_options(parser)
    add = parser.add_argument_group("change and correlations").add_argument
    add("--change", action=Once, metavar="COLUMN", help="give each person's change over sessions")
    add(
        "--correlate",
        action=Once,
        nargs="?",
        const=[],
        type=name_list,
        metavar="COLUMNS",
        help="correlate the parameters with each other, and with any measures, as in age,fatigue",
    )
    add = parser.add_argument_group("single cases").add_argument
    add(
        "--patient",
        action="append",
        default=[],
        metavar="SUBJECT",
        help="fit this subject alone, and place them among the others; may be repeated",
    )
    add(
        "--controls",
        action=Once,
        metavar="COLUMN=LEVEL",
        help="keep each --patient in the group model instead, and place them among these "
        "subjects, as in group=control",
    )
    options.add_keep_option(parser)
    options.add_run_options(parser, scheduler=False)


def files_of(fit: str) -> list[str]:
    """A group fit's file, with its log and the chains that are kept until it is saved."""
    from tva_bayes.inference.group.fit import companions

    log, chains = companions(Path(fit))
    return [fit, log.as_posix(), f"{chains.as_posix()}/*.npz"]


def trials_and_model(args: argparse.Namespace) -> tuple[xr.Dataset, Model]:
    """From files of trials, or from a saved fit whose model the options then change."""
    from tva_bayes.data.keeping import kept_columns
    from tva_bayes.inference.saved.storage import load_fit
    from tva_bayes.inference.view import group_view

    if not any(Path(name).suffix.lower() == ".nc" for name in args.files):
        model = options.model_from_options(args)
        return read_from_options(args), model
    if len(args.files) > 1:
        raise InputError("Give either one saved group fit, or files of trials.")
    refuse_reading_options(args, "by")
    view = group_view(load_fit(args.files[0]))
    model = options.model_from_options(args, view.stated_model)
    if model.guessing is False and args.guessing is None:
        warn("The saved model leaves guessing out. Add --guessing to allow for it.")
    args.keep = kept_columns(view.trials, args.keep)
    return view.trials, model


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.effects.group_tables import Results
    from tva_bayes.analysis.effects.study import plan_parts
    from tva_bayes.data import notes, write_table
    from tva_bayes.inference.many_subjects import join_tables
    from tva_bayes.model.extending import extended
    from tva_bayes.report.group.page import add_group, new_page
    from tva_bayes.tasks.catalogue import REPORT
    from tva_bayes.tasks.files import check_trials

    sampler = options.sampler_from_options(args)
    trials, model = trials_and_model(args)
    if (controls := options.controls_from_options(args)) and not args.patient:
        raise InputError("--controls goes with --patient.")
    model = extended(model, trials, args.change, args.correlate)
    parts = plan_parts(trials, model, args.by, args.patient, controls)
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in Results._fields}
    if args.patient:
        tables["patients"] = []

    def work(folder: Path) -> int:
        for note in notes(trials):
            say(note)
        for problem in check_trials(trials, args.by).problems:
            warn(f"Note: {problem}")
        page, sound = new_page(trials, model.label), True
        for part in parts:
            view, patients = part.fit(model, sampler, args.seed, args.cores, args.keep, folder)
            results = Results.of(view, args.change)
            for name, table in (results._asdict() | {"patients": patients}).items():
                if table is not None:
                    tables[name].append(table)
                    write_table(join_tables(tables[name]), folder / f"{name}.csv")
                    sound &= bool(table["converged"].all())
            add_group(page, view, results, patients)
            _summarise(view, results, patients)
            if model.task == REPORT:
                _save_norms(view, folder / part.norms_file)
        page.write(folder / "report.html")
        say(f"\nOpen {folder / 'report.html'}. The numbers are in the CSV files beside it.")
        return Status.OK if sound else Status.NOT_CONVERGED

    settings = {"trials": trials, "model": model, "sampler": sampler, "seed": args.seed}
    settings |= {"--by": args.by, "--patient": args.patient, "--controls": args.controls}
    settings |= {"--keep": args.keep, "--change": args.change}
    fits = [name for part in parts for name in files_of(part.file())]
    fits += [part.file(patient) for part in parts for patient in part.outside]
    fits += [part.norms_file for part in parts]
    return run_in_folder(
        args, settings, ["report.html", *(f"{n}.csv" for n in tables), *fits], work
    )


def _save_norms(view: FitView, path: Path) -> None:
    from tva_bayes.analysis.clinic.norms_file import save_norms

    try:
        save_norms(view.tree, path, overwrite=True)
    except InputError as error:
        warn(f"There is no {path.name}. {error}")


def _summarise(view: FitView, results: Results, patients: pd.DataFrame | None) -> None:
    from tva_bayes.data.values import listing
    from tva_bayes.inference.many_subjects import describe_key
    from tva_bayes.report.clinic.sentences import patient_sentences
    from tva_bayes.report.estimates import marks_by_subject
    from tva_bayes.report.group.conclusion import conclusion
    from tva_bayes.report.group.page import unsound_subjects

    say(f"\nFor {describe_key(view.key)}:" if view.key else "")
    if not view.converged:
        warn(f"NOT CONVERGED: do not use these results. {' '.join(view.problems)}")
        return
    for sentence in (
        *conclusion(results),
        *(() if patients is None else patient_sentences(patients)),
    ):
        say(sentence)
    for sentence in (*view.notes, *marks_by_subject(view.table())):
        warn(sentence)
    if unsound := unsound_subjects(view):
        warn(f"NOT CONVERGED: the estimates of {listing(unsound)}. Try more --draws.")
