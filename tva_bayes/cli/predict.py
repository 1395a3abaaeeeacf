"""Predict scores, rates and p_E, and check a model against its trials.

With --fits it predicts the fitted displays, or those of a design, and runs posterior predictive
checks. With --parameters it predicts a design. With --from-prior it checks the priors.
"""

import argparse
from pathlib import Path

from tva_bayes.cli import options, sources
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import Once, refuse_reading_options
from tva_bayes.cli.saved import SavedFits, add_fits_option
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_design_options(parser, required=False)
    add_fits_option(parser)
    add = parser.add_argument
    add(
        "--parameters",
        action=Once,
        metavar="FILE",
        help="a table with a row a person, such as estimates.csv",
    )
    add("--from-prior", action="store_true", help="show what the model's priors expect")
    add("--draws", type=int, default=200, metavar="N", help="behind each interval (default: 200)")
    add("--seed", type=int, default=0, metavar="N", help="for random numbers (default: 0)")
    add("--cores", type=int, metavar="N", help="how many to use (default: all)")
    options.add_model_options(parser)
    options.add_output_options(parser, default="predictions")


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.prediction.checks import prior_check
    from tva_bayes.analysis.prediction.many_fits import predict_and_check
    from tva_bayes.analysis.prediction.predictions import predict
    from tva_bayes.data import write_table
    from tva_bayes.model.specification import Model
    from tva_bayes.report.checks import prediction_report
    from tva_bayes.report.methods import fitting_sentences, planning_sentences, procedure

    if sum(map(bool, (args.fits, args.parameters, args.from_prior))) != 1:
        raise InputError("Choose one of --fits, --parameters and --from-prior.")
    if not (args.fits or args.files):
        raise InputError("Name a design too, such as combitva.")
    model, by = options.model_from_options(args), args.by
    if args.fits and model != Model(task=model.task):
        raise InputError("A fit knows its own model, so leave out the model's options.")
    if args.parameters and by:
        raise InputError("--by splits the checks, and given parameters have none.")
    args.by = []  # These are columns of the fitted trials, which a design need not have.
    fits, prediction, check = SavedFits(args.fits, args), None, None
    if args.fits and not any(Path(name).exists() for name in args.files):
        fits.choose(args)
    if not args.files:
        refuse_reading_options(args)
        if args.locations is not None:
            raise InputError("--locations is only for a built-in paradigm.")
    design = sources.design_from_options(args) if args.files else None
    settings = {"design": design, "model": model, "fits": fits.fingerprints(), "--by": by}
    settings |= {"draws": args.draws, "seed": args.seed}
    drawing = {"draws": args.draws, "seed": args.seed}
    if args.parameters:
        people = sources.read_parameters(args)
        sources.refuse_unused_options(args, people, model)
        settings["parameters"] = people.to_csv()
        prediction = predict(people, design, model)
    elif args.from_prior and design is not None:
        check = prior_check(design, model, by=by, **drawing)
    else:
        prediction, check, procedures = predict_and_check(
            fits.paths, design, by, **drawing, cores=args.cores, digest=procedure
        )
    tables = {
        f"{prefix}_{name}.csv": table
        for prefix, found in (("predicted", prediction), ("check", check))
        for name, table in (found._asdict() if found else {}).items()
        if len(table)
    }

    def work(folder: Path) -> int:
        for name, table in tables.items():
            write_table(table, folder / name)
        if args.fits:
            about = list(fitting_sentences(procedures))
        else:
            assert design is not None
            about = list(planning_sentences(model, design, priors=args.from_prior))
        page = prediction_report(prediction, check, about, prior=args.from_prior)
        page.write(folder / "report.html")
        say(f"Open {folder / 'report.html'}. The numbers are in {', '.join(tables)}.")
        if all(table["converged"].all() for table in tables.values()):
            return Status.OK if fits.is_complete else Status.NOT_CONVERGED
        warn("NOT CONVERGED: do not trust the rows in which converged is False.")
        return Status.NOT_CONVERGED

    return run_in_folder(args, settings, [*tables, "report.html"], work)
