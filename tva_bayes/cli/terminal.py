"""What the commands print, and the statuses they end with."""

import enum
import re
import sys

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Status(enum.IntEnum):
    """Exit statuses. 1 is left to Python, for a fault in this program."""

    OK = 0
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    SYSTEM = 4
    WORKER_DIED = 5
    INTERRUPTED = 130


def _harmless(text: object) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(text: object = "") -> None:
    print(_harmless(text))


def warn(text: object) -> None:
    print(_harmless(text), file=sys.stderr)
