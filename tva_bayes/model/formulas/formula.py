"""lme4-style formulas: `C ~ group * condition + age + (1 + condition | subject)`."""

import dataclasses
import functools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tva_bayes.common.errors import InputError
from tva_bayes.model.formulas.functions import check_call
from tva_bayes.model.formulas.syntax import Node, columns_in, parse

MOST_COLUMNS = 100
_NESTED = r"(?:[^()|]|\((?:[^()]|\([^()]*\))*\))*"
_RANDOM_TERM = re.compile(rf"\(({_NESTED})\|(?:\s*(\w*)\s*\|)?({_NESTED})\)")

type Term = tuple[Node, ...]
"""The columns and functions of columns that one term multiplies."""


class RandomTerm(NamedTuple):
    terms: str
    block: str
    """Effects with the same block are correlated; "" is no block."""

    def __str__(self) -> str:
        bar = "|" if self.block.startswith("#") else f"| {self.block} |" if self.block else "||"
        return f"({self.terms} {bar} subject)"


@dataclass(frozen=True)
class Formula:
    """The parts of a formula. `(x || subject)` leaves effects uncorrelated, and `(x | p | subject)`
    correlates them with all others marked `p`, on any parameter."""

    text: str
    parameters: tuple[str, ...]
    fixed: str
    random: tuple[RandomTerm, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        left, _, right = (part.strip() for part in text.partition("~"))
        if not left or not right or "~" in right:
            raise InputError(f"The formula {text!r} should look like 'C ~ group + age'.")
        random = []
        for position, match in enumerate(_RANDOM_TERM.finditer(right)):
            if match[3].strip().lower() != "subject":
                raise InputError(f"In {text!r}, effects can vary only by subject: (1 | subject).")
            random.append(
                RandomTerm(match[1].strip(), f"#{position}" if match[2] is None else match[2])
            )
        fixed = _RANDOM_TERM.sub("1", right)
        if "|" in fixed:
            raise InputError(f"In {text!r}, write a random term as (1 + condition | subject).")
        for part in (fixed, *(term.terms for term in random)):
            expand(part)
        return cls(text, tuple(name.strip() for name in left.split("+")), fixed, tuple(random))

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def right_side(self) -> str:
        """Written anew from its parts."""
        is_plain = not set(self.fixed) & set("(`")  # Else a 1 may be arithmetic, or in a name.
        terms = [term.strip() for term in self.fixed.split("+")] if is_plain else [self.fixed]
        needed = [term for term in terms if term != "1"] or ["1"]
        return " + ".join([*needed, *map(str, self.random)])

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it uses, as they are written."""
        parts = self.fixed, *(term.terms for term in self.random)
        return list(dict.fromkeys(name for part in parts for name in expand(part).columns))


class Expansion(NamedTuple):
    terms: tuple[Term, ...]
    has_intercept: bool

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        return sorted({name for variable in self.variables for name in columns_in(variable)})


@functools.lru_cache(maxsize=256)
def expand(text: str) -> Expansion:
    """The terms that some text stands for, as in R: `a * b` is a + b + a:b."""
    return _expand(parse(text))


def _expand(node: Node) -> Expansion:
    if node.kind == "number" and node.text in ("0", "1"):
        return Expansion((), node.text == "1")
    if node.kind == "brackets":
        return _expand(node.parts[0])
    if node.kind != "operator" or node.text not in "+-":
        return Expansion(_products(node), True)
    left = _expand(node.parts[0]) if len(node.parts) == 2 else Expansion((), True)
    right = _expand(node.parts[-1])
    if node.text == "+":
        has_intercept = left.has_intercept and right.has_intercept
        return Expansion(_distinct(*left.terms, *right.terms), has_intercept)
    removed = set(map(frozenset, right.terms))
    kept = tuple(term for term in left.terms if frozenset(term) not in removed)
    return Expansion(kept, left.has_intercept and right != Expansion((), True))


def _products(node: Node) -> tuple[Term, ...]:
    if node.kind == "number":
        raise InputError(f"{node} is no term of a formula. Put arithmetic in I(), as in I(x / 2).")
    if node.kind == "call":
        check_call(node)
    if node.kind != "operator":
        return ((node,),)
    left = _operand(node.parts[0])
    if node.text == "**":
        return _power(node, left)
    right = _operand(node.parts[1])
    if node.text == "/":  # The right side within every combination of the left.
        return _distinct(*left, *_crossed((sum(left, ()),), right))
    crossed = _crossed(left, right)
    return crossed if node.text == ":" else _distinct(*left, *right, *crossed)


def _operand(node: Node) -> tuple[Term, ...]:
    if not (terms := _expand(node).terms):
        raise InputError(f"{node} cannot be part of an interaction. Put arithmetic in I().")
    return terms


def _power(node: Node, base: tuple[Term, ...]) -> tuple[Term, ...]:
    """`(a + b + c)^2` has every interaction of two."""
    if len(base) == 1 or not re.fullmatch("[1-9]", str(node.parts[1])):
        raise InputError(f"Put arithmetic in a formula inside I(), as in I({node}).")
    terms = base
    for _ in range(int(node.parts[1].text) - 1):
        terms = _distinct(*terms, *_crossed(terms, base))
    return terms


def _crossed(left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
    return _distinct(*(tuple(dict.fromkeys(a + b)) for a in left for b in right))


def _distinct(*terms: Term) -> tuple[Term, ...]:
    found: dict[frozenset[Node], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    if len(found) > MOST_COLUMNS:
        raise InputError(f"A formula can have at most {MOST_COLUMNS} terms.")
    return tuple(found.values())
