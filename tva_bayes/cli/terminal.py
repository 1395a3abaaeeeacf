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


def as_flag(name: str, value: object) -> str:
    """One of the library's arguments, as the commands take it."""
    flag = "--" + {"columns": "column", "regions": "region"}.get(name, name).replace("_", "-")
    if value is None:
        return flag
    if name == "recode" and isinstance(value, dict):
        texts = [f"{c}: {old} = {new}" for c, own in value.items() for old, new in own.items()]
    elif isinstance(value, dict):
        texts = [f"{key}={_with_commas(own)}" for key, own in value.items()]
    else:
        texts = [_with_commas(value)]
    return " ".join(f'{flag} "{text}"' if " " in text else f"{flag} {text}" for text in texts)


def _with_commas(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def say(text: object = "") -> None:
    print(_harmless(text))


def warn(text: object) -> None:
    print(_harmless(text), file=sys.stderr)
