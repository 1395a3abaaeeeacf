"""The options with which every command reads trials."""

import argparse
from typing import TYPE_CHECKING

from tva_bayes.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_reading_options(
    parser: argparse.ArgumentParser,
    *,
    required: bool = True,
    about: str = ".dat files, tables, Excel workbooks or folders",
) -> None:
    """Add FILE... and the reading options. `args.by` is a list, for `split_trials`."""
    parser.add_argument("files", nargs="+" if required else "*", metavar="FILE", help=about)
    add = parser.add_argument_group("reading the trials").add_argument
    add(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="your name for exposure, targets, response, subject, condition, distractors or "
        "masked, as in exposure=Duration; may be repeated",
    )
    add(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help='keep only some trials, as in "block != practice", "subject != 3,17" or "trial > 10" '
        "(with the quotation marks); may be repeated",
    )
    add(
        "--by",
        action="extend",
        type=_names,
        default=[],
        metavar="COLUMN",
        help="treat each level of this column separately, such as each session",
    )
    add(
        "--unmasked",
        action="extend",
        type=_names,
        default=[],
        metavar="CONDITIONS",
        help="the conditions without a mask, as in 6,7",
    )
    add("--pattern", help='take columns from file names, as in "{group}_{subject}_{session}.dat"')
    add("--subjects", metavar="FILE", help="a table with a row a subject, such as group and age")
    add(
        "--exposure-offset",
        type=float,
        default=0.0,
        metavar="MS",
        help="a known timing error, added to every exposure",
    )
    add("--exposure-unit", choices=["ms", "s"], help="the unit of the exposures (default: ms)")
    add(
        "--positions",
        metavar="COLUMNS",
        help="with one column a letter (--column targets=L1..L6): as-listed if the first is "
        "position 1 and so on, or the columns that hold the positions, as in pos1..pos6",
    )
    add("--encoding", help="for text other than UTF-8, UTF-16 or Western Windows, such as cp1250")


def refuse_reading_options(args: argparse.Namespace, *allowed: str) -> None:
    """For when no trials are read."""
    add_reading_options(reading := argparse.ArgumentParser())
    for name, default in vars(reading.parse_args(["FILE"])).items():
        if name not in ("files", *allowed) and getattr(args, name) != default:
            hint = " For a number of people, use --people." * (
                name == "subjects" and "people" in args
            )
            raise InputError(f"--{name.replace('_', '-')} is for reading files of trials.{hint}")


def read_from_options(args: argparse.Namespace) -> "xr.Dataset":
    """Read the trials that the options describe."""
    from tva_bayes.data import read_trials
    from tva_bayes.data.dataset import trial_columns
    from tva_bayes.data.names import find_column

    columns: dict[str, str] = {}
    for option in args.column:
        role, _, name = (part.strip() for part in option.partition("="))
        if not name:
            raise InputError(f"--column {option} should be ROLE=NAME, as in exposure=Duration.")
        if columns.setdefault(role.lower(), name) != name:
            raise InputError(f"--column names two columns for the {role}.")
    trials = read_trials(
        args.files,
        columns=columns,
        where=args.where,
        unmasked=args.unmasked,
        pattern=args.pattern,
        exposure_offset=args.exposure_offset,
        exposure_unit=args.exposure_unit,
        positions=args.positions,
        subjects=args.subjects,
        encoding=args.encoding,
    )
    # A misspelt --by is refused here, before any slow work, and the rest see the true names.
    args.by = [find_column(name, trial_columns(trials)) for name in args.by]
    return trials
