"""Find the fixed design that measures some people best.

It writes design.csv, which simulate and power take.
Example: tva-bayes design --trials 200 --refresh-rate 60 --population norms.nc
"""

import argparse
from pathlib import Path

from tva_bayes.cli import options, screen, sources
from tva_bayes.cli.folder import run_in_folder
from tva_bayes.cli.terminal import Status, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trials", type=int, required=True, metavar="N", help="for each person")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    screen.add_screen_options(parser)
    sources.add_population_options(parser)
    options.add_output_options(parser, default="design")


def run(args: argparse.Namespace) -> int:
    from tva_bayes.analysis.adaptive.fixed import best_design
    from tva_bayes.data import write_table
    from tva_bayes.families.catalogue import Column
    from tva_bayes.report.formats import number, with_unit

    table = best_design(
        args.trials,
        **screen.screen_from_options(args),
        population=sources.population_from_options(args),
        controls=options.controls_from_options(args),
        seed=args.seed,
    )

    def work(folder: Path) -> int:
        write_table(table, folder / "design.csv")
        say(table.to_string(index=False))
        say("\nExpect one person's estimates to have about these errors (SD):")
        for name, sd in table.attrs["precision"].items():
            is_ratio = Column.of(name).about.kind == "positive"
            say(f"  {name:<12}{f'{sd:.0%}' if is_ratio else with_unit(number(sd), name)}")
        say(f"The design is in {folder / 'design.csv'}. Show its trials in random order.")
        return Status.OK

    return run_in_folder(args, {"design": table.to_csv()}, ["design.csv"], work)
