"""The options with which every command reads trials."""

import argparse
import functools
import re
from typing import TYPE_CHECKING, Any

from tva_bayes.cli.folder import note_input
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


class Once(argparse.Action):
    """An option whose second use would silently undo the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        args: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        if getattr(args, self.dest) not in (self.default, value):
            parser.error(f"{flag} can be given only once.")
        setattr(args, self.dest, value)


def name_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def position_list(text: str) -> list[int]:
    """As in 1,2,3 or 1-3 or 6..4."""
    positions: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d{1,3})\s*(?:(?:-|\.\.)\s*(\d{1,3})\s*)?", part)
        if span is None:
            raise ValueError(text)
        first, last = int(span[1]), int(span[2] or span[1])
        positions += range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return positions


def _conditions(text: str) -> list[str]:
    return [text] if re.search("[=<>]", text) else name_list(text)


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
        "--task",
        action=Once,
        choices=["report", "change_detection", "order"],
        help="whole and partial report (the default), change detection, or temporal order",
    )
    add(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="your name for exposure, targets, response, subject, condition, distractors, "
        "masked, is_target, set_size, change, probe or soa, as in exposure=Duration; "
        "may be repeated",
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
        type=name_list,
        default=[],
        metavar="COLUMN",
        help="treat each level of this column separately, such as each session",
    )
    add(
        "--unmasked",
        action="extend",
        type=_conditions,
        default=[],
        metavar="CONDITIONS",
        help='the conditions without a mask, as in 6,7, or the trials, as in "Mask == 0"',
    )
    add(
        "--pattern",
        action="append",
        default=[],
        help='take columns from file names, as in "{subject}_{session}.dat"; may be repeated',
    )
    add(
        "--recode",
        action="append",
        default=[],
        metavar="CHANGE",
        help='replace values, as in "session: Pre,PRE = pre"; may be repeated',
    )
    once = functools.partial(add, action=Once)
    once("--subjects", metavar="FILE", help="a table with a row a subject, such as group and age")
    once(
        "--exposure-offset",
        type=float,
        default=0.0,
        metavar="MS",
        help="a known timing error, added to every exposure",
    )
    once(
        "--exposure-unit",
        choices=["ms", "s", "us", "frames"],
        help="that of exposures or SOAs (default: ms)",
    )
    once("--refresh-rate", type=float, metavar="HZ", help="the screen's, for exposures in frames")
    add(
        "--reverse-soa", action="store_true", help="if a positive SOA means that the probe is first"
    )
    once(
        "--positions",
        metavar="COLUMNS",
        help="with one column a letter (--column targets=L1..L6): as-listed if the first is "
        "position 1 and so on, or the columns that hold the positions, as in pos1..pos6",
    )
    add(
        "--screen",
        action="append",
        default=[],
        metavar="WHICH=LOCATIONS",
        help='where smaller displays lie among the locations, as in 4=1,3,4,6 or "wr_*=1,3,4,6"; '
        "may be repeated",
    )
    once("--encoding", help="for text other than UTF-8, UTF-16 or Western Windows, such as cp1250")


def refuse_reading_options(args: argparse.Namespace, *allowed: str) -> None:
    """For when no trials are read."""
    add_reading_options(reading := argparse.ArgumentParser())
    for name, default in vars(reading.parse_args(["FILE"])).items():
        if name not in ("files", "task", *allowed) and getattr(args, name) != default:
            meant_people = name == "subjects" and "people" in args
            hint = " For a number of people, use --people." if meant_people else ""
            raise InputError(f"--{name.replace('_', '-')} is for reading files of trials.{hint}")


def _columns(options: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for option in options:
        role, _, name = (part.strip() for part in option.partition("="))
        if not name:
            raise InputError(f"--column {option} should be ROLE=NAME, as in exposure=Duration.")
        if columns.setdefault(role.lower(), name) != name:
            raise InputError(f"--column names two columns for the {role}.")
    return columns


def _recoding(options: list[str]) -> dict[str, dict[str, str]]:
    from tva_bayes.data.where import split_values

    recode: dict[str, dict[str, str]] = {}
    for option in options:
        if not (parts := re.fullmatch("([^:]+):(.+)=(.*)", option)):
            raise InputError(f'--recode {option} should look like --recode "session: Pre = pre".')
        column, old, new = (part.strip() for part in parts.groups())
        for value in (old, *split_values(old)):  # A logged list has commas of its own.
            if recode.setdefault(column, {}).setdefault(value, new) != new:
                raise InputError(f"--recode gives two values for {value!r} in {column}.")
    return recode


def _screen(options: list[str]) -> dict[str, list[int]]:
    screen: dict[str, list[int]] = {}
    for option in options:
        which, _, text = (part.strip() for part in option.rpartition("="))
        try:
            locations = position_list(text if which else "")
        except ValueError:
            raise InputError(f"--screen {option} should look like --screen 4=1,3,4,6.") from None
        if screen.setdefault(which, locations) != locations:
            raise InputError(f"--screen gives two maps for {which}.")
    return screen


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """As `read_trials` takes them."""
    same = ["where", "unmasked", "pattern", "exposure_offset", "exposure_unit", "refresh_rate"]
    same += ["positions", "subjects", "encoding", "task", "reverse_soa"]
    return {name: getattr(args, name) for name in same} | {
        "columns": _columns(args.column),
        "recode": _recoding(args.recode),
        "screen": _screen(args.screen),
    }


def read_from_options(args: argparse.Namespace) -> xr.Dataset:
    """Read the trials that the options describe."""
    from tva_bayes.data.dataset import find_trial_column
    from tva_bayes.data.keeping import kept_columns
    from tva_bayes.tasks.files import read_trials

    trials = read_trials(args.files, **reading_options(args))
    note_input(args, trials.encoding["files"])
    # A misspelt name is refused here, before any slow work, and the rest see the true ones.
    args.by = [find_trial_column(name, trials) for name in args.by]
    if "keep" in args:
        args.keep = kept_columns(trials, args.keep)
    return trials
