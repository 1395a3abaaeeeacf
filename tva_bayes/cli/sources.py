"""Designs and tables of parameters, as the command line names them."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tva_bayes.cli.reading import add_reading_options, read_from_options, refuse_reading_options
from tva_bayes.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from tva_bayes.model.specification import Model

_TEXT_COLUMNS = ("subject", "condition", "targets", "distractors")


def add_design_options(parser: argparse.ArgumentParser, *, required: bool) -> None:
    about = "the design: combitva, whole_report or hemifield; a design table; or files of trials"
    add_reading_options(parser, required=required, about=about)
    parser.add_argument("--locations", type=int, metavar="N", help="for a built-in paradigm")


def design_from_options(args: argparse.Namespace) -> "xr.Dataset":
    from tva_bayes.data.subjects import table_rows
    from tva_bayes.prediction.paradigms import PARADIGMS, as_trials, paradigm

    name, path = args.files[0], Path(args.files[0])
    if len(args.files) == 1 and not path.is_file() and (name in PARADIGMS or not path.exists()):
        if name not in PARADIGMS:
            raise unknown("file or paradigm", name, PARADIGMS)
        refuse_reading_options(args, "by", "encoding")
        return paradigm(name, locations=args.locations)
    if args.locations is not None:
        raise InputError("--locations is only for a built-in paradigm.")
    if (
        len(args.files) == 1
        and path.is_file()
        and path.suffix.lower() != ".dat"
        and not args.column
    ):
        header = {cell.lower() for _, row in table_rows(path, args.encoding)[:1] for cell in row}
        if {"exposure", "targets"} <= header and "response" not in header:
            refuse_reading_options(args, "by", "encoding")
            table = read_table(path, args.encoding)
            try:
                return as_trials(table)
            except InputError as error:
                raise InputError(f"{path.name}: {error}") from error
    return read_from_options(args)


def refuse_unused_options(args: argparse.Namespace, people: "pd.DataFrame", model: "Model") -> None:
    """Given people have their values already, whatever a formula or a fixed value says."""
    from tva_bayes.prediction.given import flatten

    if args.formulas:
        raise InputError("--formula has no effect on given parameters. Give a row a condition.")
    for name, value in flatten(model.fixed, model).items() if args.fixed else ():
        if name in people and (people[name].dropna() != value).any():
            raise InputError(f"{name} is fixed at {value:g}, but the people have other values.")


def read_table(path: Path, encoding: str | None) -> "pd.DataFrame":
    """Columns of numbers become numbers. Subject 007 and the display 0110 stay text."""
    import pandas as pd

    from tva_bayes.data.output import PROTECTED_FORMULA
    from tva_bayes.data.subjects import table_rows
    from tva_bayes.data.values import numbers
    from tva_bayes.prediction.given import is_parameter

    rows = [(line, row) for line, row in table_rows(path, encoding) if any(row)]
    if len(rows) < 2:
        raise InputError(f"{path.name} needs a header and at least one row.")
    header = rows[0][1]
    for name in (name for name in header if name and header.count(name) > 1):
        raise InputError(f"{path.name}: two columns are named {name!r}.")
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(f"{path.name}, line {line}: the row has more cells than the header.")
    columns = {}
    for index, name in enumerate(header):
        cells = pd.Series([row[index] if index < len(row) else "" for _, row in rows[1:]])
        values = pd.Series(numbers(cells))
        wrong = values.isna() & ~cells.isin(["", "NaN", "NA"])
        if is_parameter(name) and wrong.any():
            line, cell = rows[1 + int(wrong.argmax())][0], cells[wrong].iloc[0]
            raise InputError(f"{path.name}, line {line}: {name} must be a number, not {cell!r}.")
        is_text = name.lower() in _TEXT_COLUMNS or wrong.any()
        columns[name] = (
            cells.str.replace(PROTECTED_FORMULA, r"\1", regex=True) if is_text else values
        )
    columns.pop("", None)
    return pd.DataFrame(columns)


def protect_inputs(args: argparse.Namespace, *paths: str | Path | None) -> None:
    """Have `run_in_folder` refuse to replace these too."""
    args.files = [*args.files, *filter(None, paths)]
