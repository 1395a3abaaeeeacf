"""The JSON lines that pass between an experiment program and an adaptive test.

Every line that comes in gets exactly one reply.
"""

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO

from tva_bayes.common.errors import InputError, unknown

if TYPE_CHECKING:
    from tva_bayes.analysis.adaptive.answers import Answer
    from tva_bayes.analysis.adaptive.testing import AdaptiveTest

_LONGEST_LINE = 10_000
_FIELDS = ("trial", "response", "exposure", "command")
_COMMANDS = ("repeat", "skip", "stop")
_EXAMPLE = '{"trial": 1, "response": "ABD"}'


def send(stream: TextIO, kind: str, **parts: Any) -> None:
    print(json.dumps({"type": kind, **parts}), file=stream, flush=True)


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Of an overlong line only the start is kept, which is no JSON. Empty lines are passed over."""
    while line := stream.readline(_LONGEST_LINE):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(_LONGEST_LINE)
        if line.strip():
            yield line


def _message(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except ValueError, RecursionError:
        message = None
    if not isinstance(message, dict) or ("response" in message) == ("command" in message):
        raise InputError(f"A line must be JSON with a response or a command, such as {_EXAMPLE}.")
    for name in message.keys() - _FIELDS:
        raise unknown("field", name, _FIELDS)
    if message.get("command", _COMMANDS[0]) not in _COMMANDS:
        raise unknown("command", str(message["command"]), _COMMANDS)
    return message


def _act(test: AdaptiveTest, message: dict[str, Any], save: Callable[[list[Answer]], None]) -> None:
    waiting = test.next().trial
    if message.get("trial", waiting) != waiting:
        raise InputError(f"Trial {waiting} is waiting for its response, not {message['trial']!r}.")
    match message.get("command"):
        case "stop" if not test.count:
            raise InputError("No trial has been answered yet. To give up, close the input.")
        case "stop":
            test.stop()
        case "skip":
            test.skip()
            save(test.answers)
        case None:
            answer = test.answer(message["response"], message.get("exposure"))
            save([*test.answers, answer])
            test.record(answer)


def converse(
    test: AdaptiveTest, source: BinaryIO, replies: TextIO, save: Callable[[list[Answer]], None]
) -> None:
    """Until the test is done or the lines end. Each answer is saved before anything follows it."""
    if test.done:
        return
    send(replies, "display", **test.next()._asdict(), alphabet=test.alphabet)
    for line in _lines(source):
        try:
            _act(test, _message(line), save)
        except InputError as error:
            send(replies, "error", message=str(error), waiting=test.next()._asdict())
            continue
        if test.done:
            return
        send(replies, "display", **test.next()._asdict(), alphabet=test.alphabet)
