"""The part of `compare` that ranks group models."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.group import files_of
from tva_bayes.cli.options import add_keep_option, sampler_from_options
from tva_bayes.cli.reading import read_from_options
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    from tva_bayes.model.specification import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("group models").add_argument
    add("--group", action="store_true", help="fit and compare hierarchical models of all subjects")
    add_keep_option(parser)
    add(
        "--unit",
        choices=["trial", "subject"],
        help="what LOO leaves out (default: subjects, if between-subject terms differ)",
    )


def is_wanted(args: argparse.Namespace, fits: Sequence[Path]) -> bool:
    from tva_bayes.inference.saved.storage import load_fit

    wanted = bool(args.group or (fits and load_fit(fits[0]).attrs["kind"] == "group"))
    if args.unit and not wanted:
        raise InputError("--unit is for group models. Add --group.")
    if args.keep and (fits or not wanted):
        raise InputError("--keep is for saved fits, and only compare --group saves any.")
    return wanted


def run(args: argparse.Namespace, fits: Sequence[Path], models: Sequence[Model]) -> int:
    from tva_bayes.analysis.comparison.candidates import labelled
    from tva_bayes.analysis.comparison.groups import compare_groups, survey
    from tva_bayes.data import write_table
    from tva_bayes.inference.group.fit import fit_group, prepare_group
    from tva_bayes.inference.saved.storage import load_fit
    from tva_bayes.inference.view import FitView
    from tva_bayes.report.comparison.groups import comparison_page, conclusion, doubts
    from tva_bayes.report.methods import procedure
    from tva_bayes.report.sections import add_trials

    for flag in ("by", "replicates", "scheduler"):
        if getattr(args, flag) not in (None, []):
            raise InputError(f"--{flag} has no use in a comparison of group models.")
    sampler = sampler_from_options(args)
    settings: dict[str, object] = {"unit": args.unit, "seed": args.seed}
    to_fit = {f"fits/model{i}.nc": model for i, model in enumerate(models, 1)}
    if fits and models:
        raise InputError("Give either saved group fits, or trials and models, not both.")
    if fits:
        settings["fits"] = survey(fits).fingerprints
    else:
        trials = read_from_options(args)
        labelled([prepare_group(model, trials).bound.model for model in models], trials, group=True)
        settings |= {"trials": trials, "group models": list(models), "sampler": sampler}
        settings["--keep"] = args.keep

    def work(folder: Path) -> int:
        for name, model in to_fit.items():
            run = {"sampler": sampler, "seed": args.seed, "cores": args.cores}
            fit_group(trials, model, path=folder / name, keep=args.keep, **run)
        paths = [*fits, *(folder / name for name in to_fit)]
        comparison = compare_groups(paths, unit=args.unit, seed=args.seed, cores=args.cores)
        write_table(comparison.evidence, folder / "evidence.csv")
        write_table(comparison.pointwise, folder / "pointwise.csv")
        page = comparison_page(comparison, [procedure(FitView(load_fit(path))) for path in paths])
        if not fits:
            page.section("The trials")
            add_trials(page, trials)
        page.write(folder / "report.html")
        for sentence in conclusion(comparison):
            say(sentence)
        for problem in (problems := doubts(comparison)):
            warn(problem)
        say(f"The report is {folder / 'report.html'}.")
        return Status.NOT_CONVERGED if problems else Status.OK

    writes = ["evidence.csv", "pointwise.csv", "report.html"]
    writes += [name for fit in to_fit for name in files_of(fit)]
    return run_in_folder(args, settings, writes, work)
