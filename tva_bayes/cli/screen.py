"""The options that say which displays can be shown, and what they are to measure."""

import argparse
from typing import Any

from tva_bayes.cli.reading import Once, name_list
from tva_bayes.cli.terminal import warn
from tva_bayes.common.errors import InputError

_USUAL_RATE = 100


def add_screen_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the displays").add_argument
    add("--refresh-rate", type=float, metavar="HZ", help="the screen's (default: 100)")
    add("--frame", type=float, metavar="MS", help="or the length of one of its frames")
    add("--longest", type=float, default=200, metavar="MS", help="exposure (default: 200)")
    add("--locations", type=int, default=6, metavar="N", help="positions (default: 6)")
    add(
        "--measure",
        action=Once,
        type=name_list,
        metavar="NAMES",
        help="any of K,C,t0,alpha,laterality (default: the first four)",
    )


def screen_from_options(args: argparse.Namespace) -> dict[str, Any]:
    """As arguments of `AdaptiveTest` and `best_design`."""
    from tva_bayes.analysis.adaptive.menu import USUAL_MEASURES
    from tva_bayes.data.parsing.exposures import ms_per_unit

    frame, rate = args.frame, args.refresh_rate
    if frame is None and rate is None:
        warn(f"Note: the screen is taken to run at {_USUAL_RATE} Hz. If not, give --refresh-rate.")
        rate = _USUAL_RATE
    if rate is not None:
        if frame is not None:
            raise InputError("Give either --refresh-rate or --frame.")
        frame = ms_per_unit("frames", rate)
    measure = USUAL_MEASURES if args.measure is None else args.measure
    return {
        "frame": frame,
        "longest": args.longest,
        "measure": measure,
        "locations": args.locations,
    }
