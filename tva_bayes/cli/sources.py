"""Designs and tables of parameters, as the command line names them."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tva_bayes.cli.reading import (
    Once,
    add_reading_options,
    read_from_options,
    reading_options,
    refuse_reading_options,
)
from tva_bayes.cli.terminal import say
from tva_bayes.common.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from tva_bayes.analysis.clinic.norms import Norms
    from tva_bayes.data.files.tables import TextTable
    from tva_bayes.model.specification import Model

_FOR_DESIGNS = ("where", "unmasked", "recode", "exposure_offset", "exposure_unit", "refresh_rate")


def add_design_options(parser: argparse.ArgumentParser, *, required: bool) -> None:
    about = (
        "the design: combitva, whole_report, hemifield, change_detection or order; a design "
        "table; or files of trials"
    )
    add_reading_options(parser, required=required, about=about)
    parser.add_argument("--locations", type=int, metavar="N", help="for a built-in paradigm")


def design_from_options(args: argparse.Namespace) -> xr.Dataset:
    from tva_bayes.analysis.prediction.design_tables import design_from_table
    from tva_bayes.analysis.prediction.paradigms import PARADIGM_NAMES, paradigm

    name, path = args.files[0], Path(args.files[0])
    is_missing = not path.exists() and not set(name) & set("*?")
    if len(args.files) == 1 and not path.is_file() and (name in PARADIGM_NAMES or is_missing):
        if name not in PARADIGM_NAMES:
            raise unknown("file or paradigm", name, PARADIGM_NAMES)
        refuse_reading_options(args, "by", "encoding")
        return paradigm(name, locations=args.locations)
    if args.locations is not None:
        raise InputError("--locations is only for a built-in paradigm.")
    if (table := _design_table(args)) is None:
        return read_from_options(args)
    refuse_reading_options(args, "by", "encoding", "column", *_FOR_DESIGNS)
    options = reading_options(args)
    wanted = ("task", "columns", *_FOR_DESIGNS)
    return design_from_table(table, **{name: options[name] for name in wanted})


def _design_table(args: argparse.Namespace) -> TextTable | None:
    """None if the files hold trials, or anything else that the reader of trials should judge."""
    from tva_bayes.analysis.prediction.design_tables import is_design_title, task_of_design
    from tva_bayes.data.files.header import standard_role
    from tva_bayes.data.files.tables import RaggedRowError, read_text_table
    from tva_bayes.data.names import match_column

    path, columns = Path(args.files[0]), reading_options(args)["columns"]
    if len(args.files) > 1 or not path.is_file() or path.suffix.lower() == ".dat":
        return None
    try:
        table = read_text_table(path, args.encoding, is_design_title)
    except RaggedRowError as error:
        if {"exposure", "targets"} <= set(roles := list(map(standard_role, error.header))) and (
            "response" not in (*roles, *columns)
        ):
            raise
        return None
    except InputError:
        return None
    titles = {match_column(title, table.cells.columns): role for role, title in columns.items()}
    renamed = table._replace(cells=table.cells.rename(columns=titles))
    if "response" in columns or not task_of_design(renamed.cells.columns, args.task):
        return None
    args.column = [option for option in args.column if option.lower().endswith("=none")]
    return renamed


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter for everyone, as in t0=15, or its mean and SD between people, as in "
        "K=3,0.8; may be repeated",
    )


def set_values(args: argparse.Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for option in args.set:
        name, _, text = (part.strip() for part in option.partition("="))
        try:
            values = [float(part) for part in text.split(",")]
        except ValueError:
            raise InputError(f"--set {option} should look like t0=15 or K=3,0.8.") from None
        if name in settings or name in ("subjects", "model", "seed", "locations"):
            raise InputError(f"--set cannot set {name}{' twice' if name in settings else ''}.")
        settings[name] = values[0] if len(values) == 1 else values
    return settings


def add_population_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the people (default: healthy young adults)").add_argument
    add("--population", action=Once, metavar="FILE.nc", help="norms, or a pilot's group fit")
    add("--controls", action=Once, metavar="COLUMN=LEVEL", help="which of those people")
    add_set_option(parser)


def population_from_options(args: argparse.Namespace) -> Norms | dict[str, Any]:
    from tva_bayes.analysis.clinic.norms_file import load_norms

    if args.population and args.set:
        raise InputError("Choose one of --population and --set.")
    return load_norms(args.population) if args.population else set_values(args)


def refuse_unused_options(args: argparse.Namespace, people: pd.DataFrame, model: Model) -> None:
    """Given people have their values already, whatever a formula or a fixed value says."""
    from tva_bayes.analysis.prediction.given import flatten

    if args.formulas:
        raise InputError("--formula has no effect on given parameters. Give a row a condition.")
    for name, value in flatten(model.fixed, model).items() if args.fixed else ():
        if name in people and (people[name].dropna() != value).any():
            raise InputError(f"{name} is fixed at {value:g}, but the people have other values.")


def read_parameters(args: argparse.Namespace) -> pd.DataFrame:
    from tva_bayes.analysis.prediction.given import describes_person
    from tva_bayes.analysis.prediction.parameter_tables import (
        is_parameter_title,
        parameters_from_table,
    )
    from tva_bayes.data.files.tables import read_text_table

    table = read_text_table(args.parameters, args.encoding, is_parameter_title)
    people = parameters_from_table(table)
    if others := [name for name in people.columns if describes_person(name) and name != "subject"]:
        say(f"These columns are not parameters, and are copied to the trials: {', '.join(others)}.")
    return people
