"""Find how many people and trials a study needs.

It writes power.csv, and report.html with a figure.
Example: tva-bayes power combitva --effect C=-20% --people 10,20,40
"""

import argparse
from pathlib import Path
from typing import Any

from tva_bayes.cli import options, sources
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.reading import Once
from tva_bayes.cli.terminal import Status, say
from tva_bayes.common.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_design_options(parser, required=True)
    add = parser.add_argument_group("the planned study").add_argument
    add(
        "--effect",
        action="append",
        required=True,
        metavar="NAME=SIZE",
        help="in per cent, as in C=-20%%, or in Hz, items and ms, as in K=-0.5; may be repeated",
    )
    counts: dict[str, Any] = {"action": Once, "type": options.counts, "metavar": "N,N"}
    add("--people", **counts, required=True, help="in each group, as in 10,20,40")
    add("--trials", **counts, help="for each person and condition (default: the design's)")
    add(
        "--study",
        choices=["between", "within", "mixed"],
        default="between",
        help="two groups (between, the default), two conditions (within), or group × time (mixed)",
    )
    add(
        "--change-sd",
        type=float,
        metavar="SHARE",
        help="how much people differ in their change, as a share of how much they differ "
        "(default: the pilot's, or 0.5)",
    )
    add("--seed", type=int, default=0, metavar="N", help="for random numbers (default: 0)")
    sources.add_population_options(parser)
    options.add_model_options(parser)
    options.add_output_options(parser, default="power")


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.planning.planned_study import PlannedStudy
    from tva_bayes.analysis.planning.populations import Population
    from tva_bayes.analysis.planning.power import power_of, sizes_to_try
    from tva_bayes.analysis.prediction.paradigms import first_subject
    from tva_bayes.data import write_table
    from tva_bayes.model.specification import Model
    from tva_bayes.report.planning import power_report, power_table

    if args.by:
        raise InputError("power has no use for --by. Choose the comparison with --study.")
    effects = options.named_values("--effect", args.effect, str, "C=-20%")
    model = options.model_from_options(args)
    design = first_subject(sources.design_from_options(args))
    sizes, counts = sizes_to_try(design, args.people, args.trials)
    source, is_usual = sources.population_from_options(args), model == Model(task=model.task)
    controls = options.controls_from_options(args)
    population = Population.of(source, design, None if is_usual else model, controls)
    planned = PlannedStudy(population, design, effects, args.study, args.change_sd, args.seed)
    table = power_of(planned, sizes, counts, args.seed)

    def work(folder: Path) -> int:
        write_table(table, folder / "power.csv")
        power_report(table, planned).write(folder / "report.html")
        for sentence in planned.assumptions():
            say(sentence)
        say(f"\nPower\n{power_table(table).to_string(index=False)}\n")
        say(f"Open {folder / 'report.html'}. The numbers are in {folder / 'power.csv'}.")
        return Status.OK

    return run_in_folder(args, {"study": table.to_csv()}, ["power.csv", "report.html"], work)
