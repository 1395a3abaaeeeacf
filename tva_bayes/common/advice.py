"""How a message names an option: as a Python argument, or as the running command spells it."""

from collections.abc import Callable

from tva_bayes.common.process import in_every_worker

type Spelling = Callable[[str, object], str]


def _as_argument(name: str, value: object) -> str:
    return f"the argument {name}" if value is None else f"{name}={value!r}"


_spelling: Spelling = _as_argument


def option(name: str, value: object = None) -> str:
    """`name` and `value` are as Python takes them."""
    return _spelling(name, value)


def spell_options(spelling: Spelling = _as_argument) -> None:
    global _spelling
    _spelling = spelling
    in_every_worker("spelling", spell_options, spelling)
