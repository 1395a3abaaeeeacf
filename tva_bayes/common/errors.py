"""The errors that users can put right themselves."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad data, model or option. The command line prints the message, with no traceback."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """An error for a name that does not exist, listing those that do."""
    names = [str(option) for option in valid]
    close = difflib.get_close_matches(str(name), names, n=len(names) or 1)
    close.sort(key=names.index)  # Of names that are as close, the first is the most usual.
    close.sort(key=lambda each: -difflib.SequenceMatcher(None, each, str(name)).ratio())
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


class WorkerError(RuntimeError):
    """A process that was doing part of the work has died."""
