"""Measure split-half reliability, or with --by session, retest reliability.

It fits each half or session separately, and writes reliability.csv, estimates.csv and report.html.
"""

import argparse
from pathlib import Path

from tva_bayes.cli import options
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import add_reading_options, read_from_options
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_options(parser)
    options.add_method_option(parser)
    options.add_model_options(parser)
    options.add_keep_option(parser)
    options.add_run_options(parser, default="reliability")


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.planning.reliability import parts_to_compare, reliability
    from tva_bayes.data import write_table
    from tva_bayes.inference.many_subjects import checked_parts, file_stem, fit_subjects
    from tva_bayes.inference.view import FitView
    from tva_bayes.report.formats import number
    from tva_bayes.report.glossary import main_rows
    from tva_bayes.report.methods import fitting_sentences, procedure
    from tva_bayes.report.planning import reliability_report
    from tva_bayes.report.sections import add_trials

    model, trials = options.model_from_options(args), read_from_options(args)
    sampler = options.sampler_from_options(args, method=model.method)
    if len(args.by) > 1:
        raise InputError("Give --by one column: the one that tells the sessions apart.")
    trials, by = parts_to_compare(trials, args.by[0] if args.by else None)
    parts = checked_parts(trials, [model], by)

    def work(folder: Path) -> int:
        where = {"cores": args.cores, "scheduler": args.scheduler, "folder": folder / "fits"}
        fits = fit_subjects(
            trials,
            model,
            by=by,
            sampler=sampler,
            seed=args.seed,
            keep=args.keep,
            digest=lambda fit: procedure(FitView(fit)),
            **where,
        )
        estimates = fits.estimates
        write_table(estimates, folder / "estimates.csv")
        table = reliability(estimates, by=by)
        write_table(table, folder / "reliability.csv")
        about = fitting_sentences([result.digest for result in fits.results if result.digest])
        page = reliability_report(table, estimates, by, model, about)
        page.section("The trials")
        add_trials(page, trials, args.by)
        page.write(folder / "report.html")
        say(main_rows(table).to_string(index=False, float_format=number, na_rep="-"))
        say(f"Open {folder / 'report.html'}. The numbers are in {folder / 'reliability.csv'}.")
        if estimates["converged"].all():
            return Status.OK
        warn("Subjects with a fit that did not converge are left out: see estimates.csv.")
        return Status.SYSTEM if fits.is_worth_retrying else Status.NOT_CONVERGED

    settings = {"trials": trials, "--by": by, "model": model, "sampler": sampler, "seed": args.seed}
    settings["--keep"] = args.keep
    writes = ["reliability.csv", "estimates.csv", "report.html"]
    return run_in_folder(
        args, settings, writes + [f"fits/{file_stem(k)}.nc" for k, _ in parts], work
    )
