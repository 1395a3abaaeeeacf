"""The options that say which model to use, and how to run it."""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tva_bayes.cli.reading import Once, name_list, position_list
from tva_bayes.common.errors import InputError

if TYPE_CHECKING:
    from tva_bayes.backend.nuts import Sampler
    from tva_bayes.model.specification import Model

# `Model` checks the values: importing it to list them would slow --help down.
_FAMILIES = {
    "capacity": "K: free (default), traditional, binomial, betabinomial, hypergeometric or probit",
    "threshold": "t0: gaussian (default), constant, exponential or shifted_exponential",
    "weights": "attentional weights: location (default), region or equal",
    "speed": "C: shared (default), location or region",
    "selectivity": "alpha: shared (default), location or region",
    "variation": "what else varies between trials: none (default), C, or w between two regions",
    "test": "in change detection: one probe (default), or the whole display",
}
_FOR_ORDER = {
    "tau": "let the two thresholds differ",
    "window": "let order be unclear within a window (default: if there are simultaneous answers)",
    "simultaneous": "whether that answer is allowed (default: if it was ever given)",
}
_SINGLE = (
    *_FAMILIES,
    *_FOR_ORDER,
    "timed",
    "lapses",
    "max_k",
    "guessing",
    "alphabet",
    "name",
    "method",
)
_SAMPLER = {
    "draws": (int, "draws to keep from each chain"),
    "tune": (int, "warm-up steps in each chain"),
    "chains": (int, "number of chains"),
    "target_accept": (float, "nearer to 1 gives smaller, safer steps"),
    "retries": (int, "how often to rerun, more carefully, a fit that fails its checks"),
}


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def counts(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} should look like 324 or 108,216,324") from None


def _ends(text: str) -> list[float | None]:
    lower, upper = text.split(",")
    return [float(end) if end.strip() else None for end in (lower, upper)]


# By `Model` field: the flag, how to read its value, an example, and what it means.
_NAMED: dict[str, tuple[str, Callable[[str], Any], str, str]] = {
    "regions": ("--region", position_list, "left=1,2,3", "name some positions"),
    "priors": ("--prior", str, '"C=lognormal(50, 1)"', "a parameter's prior"),
    "fixed": ("--fix", _numbers, "t0=0", "hold a parameter at a value"),
    "bounds": ("--bound", _ends, "t0=0,inf", "keep a parameter within a range"),
    "reference": ("--reference", str, "group=control", "the level that others are compared with"),
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--model",
        action=Once,
        metavar="FILE.toml",
        help="a model file; the options below change what it says",
    )
    for name, about in _FAMILIES.items():
        add(f"--{name}", metavar="KIND", help=about)
    switch = argparse.BooleanOptionalAction
    add("--lapses", action=switch, help="let K be 0 on some trials (default: with 3+ targets)")
    add("--max-k", type=int, metavar="N", help="an upper bound on K")
    add("--guessing", action=switch, help="let letters be guessed (default: if they are recorded)")
    add(
        "--alphabet", type=int, metavar="N", help="how many letters can appear (default: all shown)"
    )
    add("--timed", action=switch, help="in change detection: estimate C and t0 too")
    for name, about in _FOR_ORDER.items():
        add(f"--{name}", action=switch, help=f"in temporal order: {about}")
    add(
        "--formula",
        action="append",
        default=[],
        dest="formulas",
        metavar="FORMULA",
        help='let a parameter vary, as in "C ~ condition"; may be repeated',
    )
    for name, (flag, _, example, about) in _NAMED.items():
        about = f"{about}, as in {example}; may be repeated"
        add(flag, action="append", default=[], dest=name, metavar="NAME=VALUE", help=about)
    add("--name", help="what the report calls the model")


def named_values(
    flag: str, options: list[str], parse: Callable[[str], Any], example: str
) -> dict[str, Any]:
    """From a repeated option that looks like NAME=VALUE."""
    values: dict[str, Any] = {}
    for option in options:
        key, _, text = (part.strip() for part in option.partition("="))
        if key in values:
            raise InputError(f"{flag} is given twice for {key}.")
        try:
            if not (key and text):
                raise ValueError(option)
            values[key] = parse(text)
        except ValueError:
            raise InputError(f"{flag} {option} should look like {flag} {example}.") from None
    return values


def model_from_options(args: argparse.Namespace, usual: Model | None = None) -> Model:
    """The model file, or else the `usual` or default model, as changed by the other options."""
    from tva_bayes.model.specification import Model
    from tva_bayes.tasks.catalogue import REPORT, TASKS

    task = getattr(args, "task", None)
    if not task and (name := next(iter(getattr(args, "files", ())), "")) in TASKS:
        task = None if Path(name).is_file() else name  # It names the task's usual paradigm.
    model = Model.from_toml(args.model, task or REPORT) if args.model else usual or Model()
    changes = {name: value for name in _SINGLE if (value := getattr(args, name, None)) is not None}
    changes["task"] = task or model.task
    for name, (flag, parse, example, _) in _NAMED.items():
        given = named_values(flag, getattr(args, name), parse, example)
        changes[name] = {**getattr(model, name), **given}
    if model.task not in (REPORT, changes["task"]):
        raise InputError(f"The model is for {model.task}, but the task is {task}.")
    model = model.replace(**changes, formulas=[*model.formulas, *args.formulas])
    if model.task != REPORT:  # A model file can say how the trials are to be read.
        args.task = model.task
    guessing = model.wants("guess")
    if args.alphabet is not None and not (
        guessing or (guessing is None and model.capacity != "traditional")
    ):
        raise InputError("--alphabet is only used with guessing. Add --guessing.")
    return model


def controls_from_options(args: argparse.Namespace) -> dict[str, str]:
    given = [] if args.controls is None else [args.controls]
    return named_values("--controls", given, str, "group=control")


def add_method_option(parser: argparse.ArgumentParser) -> None:
    """`model_from_options` puts it in `Model.method`."""
    parser.add_argument(
        "--method",
        choices=["nuts", "ml"],
        help="sample the posterior (nuts, the default), or maximise the likelihood (ml)",
    )


def add_output_options(parser: argparse.ArgumentParser, default: str = "results") -> None:
    add = parser.add_argument_group("the results").add_argument
    add("--out", default=default, metavar="DIR", help=f"their folder (default: {default})")
    add("--overwrite", action="store_true", help="replace earlier results in that folder")


def add_keep_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep",
        action="extend",
        type=name_list,
        default=[],
        metavar="COLUMNS",
        help="save these columns too, as in group,age (default: only those that are used)",
    )


def add_run_options(
    parser: argparse.ArgumentParser,
    *,
    sampler: bool = True,
    scheduler: bool = True,
    default: str = "results",
) -> None:
    """--out, --overwrite, --seed and --cores, with the sampler's options and --scheduler."""
    add_output_options(parser, default)
    add = parser.add_argument_group("running").add_argument
    add("--seed", type=int, default=0, metavar="N", help="for random numbers (default: 0)")
    add("--cores", type=int, metavar="N", help="how many to use (default: all)")
    if scheduler:
        add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    for name, (kind, about) in _SAMPLER.items() if sampler else ():
        add(_flag(name), type=kind, metavar="N" if kind is int else "P", help=about)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def sampler_from_options(
    args: argparse.Namespace, default: Sampler | None = None, *, method: str = "nuts"
) -> Sampler:
    """`default` as changed by the options. It also checks --seed and --cores, before any work."""
    from tva_bayes.backend.nuts import Sampler
    from tva_bayes.common.checking import check_seed
    from tva_bayes.common.workers import available_cores

    check_seed(args.seed)
    available_cores(args.cores)
    changes = {name: value for name in _SAMPLER if (value := getattr(args, name, None)) is not None}
    if changes and method == "ml":
        raise InputError(f"Maximum likelihood has no use for {', '.join(map(_flag, changes))}.")
    return dataclasses.replace(default or Sampler(), **changes)
