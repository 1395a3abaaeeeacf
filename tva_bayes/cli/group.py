"""Fit all subjects in one hierarchical model, and test groups, conditions and covariates.

It writes estimates.csv, population.csv, contrasts.csv, new_subject.csv, report.html and the fit.
Example: tva-bayes group trials.csv --formula "C + K ~ group * cue + (1 + cue | subject)"
FILE may also be one saved group fit (.nc), whose trials and model are then fitted again.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tva_bayes.cli import options
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import (
    Once,
    add_reading_options,
    read_from_options,
    refuse_reading_options,
)
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from tva_bayes.inference.fits import FitView
    from tva_bayes.inference.nuts import Sampler
    from tva_bayes.model.specification import Model


class _Part(NamedTuple):
    """One group fit: of all the trials, or of one level of --by."""

    key: dict[str, str]
    trials: "xr.Dataset"
    inside: list[str]
    """Patients who are among its subjects."""
    outside: "dict[str, tuple[xr.Dataset, Model]]"
    """Patients who are fitted alone."""

    def file(self, patient: str | None = None) -> str:
        from tva_bayes.inference.subjects import file_stem

        if patient is None:
            return f"{file_stem({'': 'group'} | self.key)}.nc"
        return f"patients/{file_stem({'': patient} | self.key)}.nc"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser)
    parser.add_argument("--method", choices=["nuts", "ml"], help=argparse.SUPPRESS)
    options.add_model_options(parser)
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


def _controls(args: argparse.Namespace) -> dict[str, str]:
    if args.controls is None:
        return {}
    column, _, level = (part.strip() for part in args.controls.partition("="))
    if not (level and args.patient):
        raise InputError("--controls goes with --patient, and looks like --controls group=control.")
    return {column: level}


def _parts(args: argparse.Namespace, trials: "xr.Dataset", model: "Model") -> list[_Part]:
    """Everything is checked here, before anything is compiled."""
    from tva_bayes.data import covariate_frame
    from tva_bayes.data.dataset import group_keys, refuse_unclear_levels
    from tva_bayes.inference.mistakes import refuse_split_subjects
    from tva_bayes.inference.subjects import describe_key

    keys = group_keys(trials, args.by)
    for name in set(args.patient) - set(keys["subject"]):
        raise unknown("subject", name, keys["subject"].unique())
    refuse_unclear_levels(trials, args.by)
    for column in args.by:
        advice = "If it is none, fit each level in a run of its own, with --where."
        refuse_split_subjects(covariate_frame(trials), column, advice)
    parts = []
    for levels, rows in keys.groupby(args.by, sort=False) if args.by else [((), keys)]:
        key = dict(zip(args.by, map(str, levels), strict=True))
        try:
            parts.append(_part(args, key, trials.isel(trial=rows.index.to_numpy()), model))
        except InputError as error:
            raise InputError(f"For {describe_key(key)}: {error}" if key else error) from error
    return parts


def _part(
    args: argparse.Namespace, key: dict[str, str], trials: "xr.Dataset", model: "Model"
) -> _Part:
    import numpy as np

    from tva_bayes.effects.individuals import model_for_one, patient_rows
    from tva_bayes.inference.fitting import prepare
    from tva_bayes.inference.group import prepare_group
    from tva_bayes.model.conditions import Conditions

    subject, controls = trials["subject"].values, _controls(args)
    patients = [name for name in dict.fromkeys(args.patient) if name in subject]
    inside, alone = (patients, []) if controls else ([], patients)
    if (is_alone := np.isin(subject, alone)).all():
        raise InputError("Everyone is a --patient, so there are no controls.")
    design = prepare_group(model, trials.isel(trial=~is_alone)).design
    conditions = Conditions(design)
    conditions.checked(controls)
    for name in (*design.parameters, "K", "t0"):
        conditions.factors_of(name)
    outside = {}
    for name in alone:
        own = trials.isel(trial=subject == name)
        if not own["reported"].values.any():
            raise InputError(f"{name} reported no target on any trial, so cannot be fitted alone.")
        outside[name] = own, model_for_one(design, own)
        patient_rows(design, prepare(outside[name][1], own).design, {})
    return _Part(key, design.trials, inside, outside)


def _analyse(
    args: argparse.Namespace, part: _Part, model: "Model", sampler: "Sampler", folder: Path
) -> "tuple[FitView, pd.DataFrame | None]":
    import pandas as pd

    from tva_bayes.effects.individuals import place_patient
    from tva_bayes.inference.fits import FitView
    from tva_bayes.inference.fitting import fingerprint, fit
    from tva_bayes.inference.group import fit_group
    from tva_bayes.inference.storage import is_saved, load_fit, save_fit

    run = {"sampler": sampler, "seed": args.seed, "cores": args.cores}

    tree = fit_group(
        part.trials, model, path=folder / part.file(), key=part.key, keep=args.keep, **run
    )
    placed = [place_patient(tree, name, _controls(args), seed=args.seed) for name in part.inside]
    for name, (trials, own_model) in part.outside.items():
        path = folder / part.file(name)
        if not is_saved(path, fingerprint(trials, own_model, "nuts", sampler, args.seed), False):
            # Placing them again needs the covariates of the controls' model.
            save_fit(fit(trials, own_model, **run), path, keep=[*args.keep, *model.columns])
        placed.append(place_patient(tree, load_fit(path), seed=args.seed))
    return FitView(tree), pd.concat(placed, ignore_index=True) if placed else None


def files_of(fit: str) -> list[str]:
    """A group fit's file, with its log and the chains that are kept until it is saved."""
    from tva_bayes.inference.group import companions

    log, chains = companions(Path(fit))
    return [fit, log.as_posix(), f"{chains.as_posix()}/*.npz"]


def trials_and_model(args: argparse.Namespace) -> "tuple[xr.Dataset, Model]":
    """From files of trials, or from a saved fit whose model the options then change."""
    from tva_bayes.data.keeping import kept_columns
    from tva_bayes.effects.people import group_view
    from tva_bayes.inference.storage import load_fit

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
    from tva_bayes.data import check_trials, notes, write_table
    from tva_bayes.inference.subjects import join_tables
    from tva_bayes.report.group import Results, add_group, new_page

    sampler = options.sampler_from_options(args)
    trials, model = trials_and_model(args)
    parts = _parts(args, trials, model)
    tables: dict[str, list[pd.DataFrame]] = {
        name: [] for name in (*Results._fields, *["patients"] * bool(args.patient))
    }

    def work(folder: Path) -> int:
        for note in notes(trials):
            say(note)
        for problem in check_trials(trials, args.by).problems:
            warn(f"Note: {problem}")
        page, sound = new_page(trials, model.label), True
        for part in parts:
            view, patients = _analyse(args, part, model, sampler, folder)
            results = Results.of(view)
            for name, table in (results._asdict() | {"patients": patients}).items():
                if table is not None:
                    tables[name].append(table)
                    write_table(join_tables(tables[name]), folder / f"{name}.csv")
                    sound &= bool(table["converged"].all())
            add_group(page, view, results, patients)
            _summarise(view, results.contrasts, patients)
        page.write(folder / "report.html")
        say(f"\nOpen {folder / 'report.html'}. The numbers are in the CSV files beside it.")
        return Status.OK if sound else Status.NOT_CONVERGED

    settings = {"trials": trials, "model": model, "sampler": sampler, "seed": args.seed}
    settings |= {"--by": args.by, "--patient": args.patient, "--controls": args.controls}
    settings["--keep"] = args.keep
    fits = [name for part in parts for name in files_of(part.file())]
    fits += [part.file(patient) for part in parts for patient in part.outside]
    return run_in_folder(
        args, settings, ["report.html", *(f"{n}.csv" for n in tables), *fits], work
    )


def _summarise(view: "FitView", contrasts: "pd.DataFrame", patients: "pd.DataFrame | None") -> None:
    from tva_bayes.data.values import listing
    from tva_bayes.inference.subjects import describe_key
    from tva_bayes.report.estimates import marks_by_subject
    from tva_bayes.report.group import unsound_subjects
    from tva_bayes.report.group_conclusion import conclusion, patient_sentences

    say(f"\nFor {describe_key(view.key)}:" * bool(view.key))
    if not view.converged:
        warn(f"NOT CONVERGED: do not use these results. {' '.join(view.problems)}")
        return
    for sentence in (
        *conclusion(contrasts),
        *(() if patients is None else patient_sentences(patients)),
    ):
        say(sentence)
    for sentence in (*view.notes, *marks_by_subject(view.table())):
        warn(sentence)
    if unsound := unsound_subjects(view):
        warn(f"NOT CONVERGED: the estimates of {listing(unsound)}. Try more --draws.")
