"""The right side of a formula as a tree. It is parsed here, and never run as Python."""

import re
from typing import NamedTuple

from tva_bayes.common.errors import InputError

MOST_TOKENS = 400
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))
        | `(?P<quoted>[^`]+)`
        | (?P<name>\w[\w.]*)
        | (?P<sign>\*\*|\S)
    )""",
    re.VERBOSE,
)
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3, "**": 5}
_NEGATION = 4


class Node(NamedTuple):
    """`text` is the number, the column, the operator, the function or the argument's name."""

    kind: str
    """number, column, operator, brackets, call or argument."""
    text: str
    parts: tuple[Node, ...] = ()

    def __str__(self) -> str:
        inside = ", ".join(map(str, self.parts))
        match self.kind, self.parts:
            case "operator", (left, right):
                return f"{left} {self.text} {right}"
            case "brackets" | "call", _:
                return f"{self.text}({inside})"
            case "argument", _:
                return f"{self.text}={inside}"
        return f"{self.text}{inside}"


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        found = [(str(match.lastgroup), match) for match in _TOKEN.finditer(text)]
        if len(found) > MOST_TOKENS:
            raise InputError(f"A formula can have at most {MOST_TOKENS} names and signs.")
        self.tokens = [(kind, "**" if match[kind] == "^" else match[kind]) for kind, match in found]
        self.tokens.append(("end", ""))

    def unexpected(self) -> InputError:
        kind, text = self.tokens[0]
        cause = "they end too soon" if kind == "end" else f"{text!r} is out of place"
        return InputError(f"The terms {self.text!r} of a formula cannot be read: {cause}.")

    def takes(self, sign: str) -> bool:
        if is_next := self.tokens[0] == ("sign", sign):
            del self.tokens[0]
        return is_next

    def expression(self, above: int = 0) -> Node:
        left = self.operand()
        while self.tokens[0][0] == "sign" and _PRECEDENCE.get(self.tokens[0][1], 0) > above:
            _, sign = self.tokens.pop(0)
            # Powers group from the right, and may be negative.
            right = self.expression(_NEGATION if sign == "**" else _PRECEDENCE[sign])
            left = Node("operator", sign, (left, right))
        return left

    def operand(self) -> Node:
        for sign in "+-":
            if self.takes(sign):
                return Node("operator", sign, (self.expression(_NEGATION),))
        if self.takes("("):
            return Node("brackets", "", (self.closed(self.expression()),))
        if self.tokens[0][0] in ("sign", "end"):
            raise self.unexpected()
        kind, text = self.tokens.pop(0)
        if kind == "name" and self.takes("("):
            arguments = [self.argument()]
            while self.takes(","):
                arguments.append(self.argument())
            return self.closed(Node("call", text, tuple(arguments)))
        return Node("number" if kind == "number" else "column", text)

    def argument(self) -> Node:
        node = self.expression()
        if node.kind == "column" and self.takes("="):
            return Node("argument", node.text, (self.expression(),))
        return node

    def closed(self, node: Node) -> Node:
        if not self.takes(")"):
            raise self.unexpected()
        return node


def parse(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.expression()
    if parser.tokens[0][0] != "end":
        raise parser.unexpected()
    return tree


def columns_in(node: Node) -> list[str]:
    if node.kind == "column":
        return [node.text]
    return list(dict.fromkeys(name for part in node.parts for name in columns_in(part)))
