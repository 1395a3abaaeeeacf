"""The `tva-bayes` command. Its modules import the library inside `run`, so --help is instant."""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from tva_bayes.cli.terminal import Status, as_flag, warn
from tva_bayes.common.advice import spell_options
from tva_bayes.common.errors import InputError, WorkerError
from tva_bayes.common.process import collect_garbage_rarely

# Each is a module here, with `add_arguments(parser)`, `run(args)` and a docstring for --help.
COMMANDS = (
    "demo",
    "check",
    "fit",
    "group",
    "compare",
    "simulate",
    "predict",
    "reliability",
    "power",
    "design",
    "adaptive",
    "export",
)  # fmt: skip

_GO_ON = "Run the same command again to go on from what was finished."


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"tva-bayes {version('tva-bayes')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tva-bayes",
        description="Bayesian modelling of Bundesen's Theory of Visual Attention.",
        epilog="For a command's options: tva-bayes COMMAND --help",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(
            name, help=about.partition("\n")[0], description=about, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its `Status`."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Any name must print in any terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(argv)
    spell_options(as_flag)
    collect_garbage_rarely()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(f"Note: {message}")
            status = int(args.run(args))
        sys.stdout.flush()
        return status
    except InputError as error:
        warn(f"Error: {error}")
        return Status.BAD_INPUT
    except BrokenPipeError:  # As in `tva-bayes check ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.SYSTEM
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        warn(f"Error: {error.strerror or error}{where}. Put that right first. {_GO_ON}")
        return Status.SYSTEM
    except MemoryError:
        warn(f"Error: there is not enough memory. Try fewer --cores or --draws. {_GO_ON}")
        return Status.SYSTEM
    except WorkerError as error:
        warn(f"Error: {error} {_GO_ON}")
        return Status.WORKER_DIED
    except KeyboardInterrupt:
        warn(f"Interrupted. {_GO_ON}")
        return Status.INTERRUPTED
    finally:
        spell_options()
