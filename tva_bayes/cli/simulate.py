"""Simulate people in a paradigm, or find the precision that a number of trials buys.

It writes trials.csv and parameters.csv, or with --precision, precision.csv and report.html.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tva_bayes.cli import options, sources
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import Once
from tva_bayes.cli.terminal import Status, say, warn
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from tva_bayes.model.specification import Model

_USUAL_PEOPLE = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_design_options(parser, required=True)
    add = parser.add_argument_group("the simulation").add_argument
    add("--people", type=int, metavar="N", help="how many (default: 20, or 50 with --precision)")
    add(
        "--trials",
        action=Once,
        type=options.counts,
        metavar="N",
        help="for each person (default: the design's); with --precision, as in 108,216,324",
    )
    sources.add_set_option(parser)
    add(
        "--parameters",
        action=Once,
        metavar="FILE",
        help="a table with a row a person, such as estimates.csv",
    )
    add("--from-prior", action="store_true", help="draw the people from the model's priors")
    add("--precision", action="store_true", help="fit the people, and compare with the truth")
    options.add_method_option(parser)
    options.add_model_options(parser)
    options.add_run_options(parser, default="simulated")


def _people(args: argparse.Namespace, design: xr.Dataset, model: Model) -> pd.DataFrame:
    from tva_bayes.analysis.planning.precision import USUAL_SUBJECTS
    from tva_bayes.analysis.prediction.people import people_for
    from tva_bayes.analysis.prediction.priors import draw_prior

    if sum(map(bool, (args.parameters, args.from_prior, args.set))) > 1:
        raise InputError("Choose one of --parameters, --from-prior and --set.")
    if args.parameters:
        if args.people is not None:
            raise InputError("--parameters has a row for each person, so leave out --people.")
        return sources.read_parameters(args)
    count = args.people
    if count is None:
        count = USUAL_SUBJECTS if args.precision else _USUAL_PEOPLE
    if args.from_prior:
        return draw_prior(design, count, model, seed=args.seed)
    return people_for(design, count, model, args.seed, sources.set_values(args))


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.prediction.paradigms import first_subject, resized
    from tva_bayes.analysis.prediction.simulation import refuse_too_many, simulate

    model = options.model_from_options(args)
    sampler = options.sampler_from_options(args, method=model.method)
    design = sources.design_from_options(args)
    model = model.for_trials(design)
    if args.by:
        raise InputError("simulate has no use for --by.")
    if args.people and not args.precision:
        refuse_too_many(args.people * max(args.trials or [first_subject(design).sizes["trial"]]))
    people = _people(args, design, model)
    if not (args.precision or args.from_prior):
        sources.refuse_unused_options(args, people, model)
    design = design if args.parameters else first_subject(design)
    settings = {"design": design, "people": people.to_csv(), "model": model, "seed": args.seed}
    settings |= {"--trials": args.trials, "--precision": args.precision}
    if args.precision:
        fitting = {"sampler": sampler, "cores": args.cores, "scheduler": args.scheduler}
        settings["sampler"] = sampler
        return _precision(args, design, people, model, settings, fitting)
    if args.trials and len(args.trials) > 1:
        raise InputError("Several numbers of --trials need --precision.")

    from tva_bayes.data import write_table
    from tva_bayes.tasks.files import write_csv

    design = resized(design, args.trials[0]) if args.trials else design
    trials = simulate(design, people, model, seed=args.seed)

    def work(folder: Path) -> int:
        write_csv(trials, folder / "trials.csv", overwrite=True)
        write_table(people, folder / "parameters.csv")
        say(f"Simulated {trials.sizes['trial']:,} trials. They are in {folder / 'trials.csv'}.")
        return Status.OK

    return run_in_folder(args, settings, ["trials.csv", "parameters.csv"], work)


def _precision(
    args: argparse.Namespace,
    design: xr.Dataset,
    people: pd.DataFrame,
    model: Model,
    settings: dict[str, Any],
    fitting: dict[str, Any],
) -> int:
    from tva_bayes.analysis.planning.precision import as_truth, precision, trial_counts, true_values
    from tva_bayes.data import write_table
    from tva_bayes.report.formats import number
    from tva_bayes.report.glossary import main_rows
    from tva_bayes.report.planning import precision_report

    counts = trial_counts(design, args.trials)
    # Bad parameters are refused before --out is touched.
    true_values(design, people, as_truth(model))

    def work(folder: Path) -> int:
        table = precision(
            design, counts, people, model, seed=args.seed, folder=folder / "fits", **fitting
        )
        write_table(table, folder / "precision.csv")
        write_table(people, folder / "parameters.csv")
        precision_report(table, model, design).write(folder / "report.html")
        say(main_rows(table).to_string(index=False, float_format=number, na_rep="-"))
        if some_failed := (table["converged"] < table["subjects"]).any():
            warn("Some fits did not converge and are left out, which flatters those designs.")
        say(f"Open {folder / 'report.html'}. The numbers are in {folder / 'precision.csv'}.")
        return Status.NOT_CONVERGED if some_failed else Status.OK

    writes = ["precision.csv", "parameters.csv", "report.html"]
    return run_in_folder(args, settings, writes + [f"fits/{n}/*.nc" for n in counts], work)
