"""The functions that a formula may apply to its columns. There are no others."""

from collections.abc import Callable, Mapping

import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.model.formulas.syntax import Node, columns_in

type Numbers = Mapping[str, Floats]
type Function = Callable[[Numbers], Floats]
type Summaries = dict[str, Floats]
"""The means and spreads that formulas take from a sample. Those already there are used instead, so
that a model can be made again without its sample."""

AS_FACTOR = ("factor", "as.factor", "C")
HIGHEST_DEGREE = 6
_OF_EACH_VALUE: dict[str, Callable[[Floats], Floats]] = {
    "I": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "square": np.square,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
}
_OF_THE_SAMPLE = ("center", "scale", "standardize", "poly")
FUNCTIONS = (*AS_FACTOR, *_OF_EACH_VALUE, *_OF_THE_SAMPLE)
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}


def is_factor_call(node: Node) -> bool:
    return node.kind == "call" and node.text in AS_FACTOR


def _name(call: Node) -> str:
    plain = call.text.removeprefix("np.")
    return plain if plain in _OF_EACH_VALUE else call.text


def check_call(call: Node, *, is_nested: bool = False) -> None:
    """Refuse anything but the listed functions, and arithmetic inside them."""
    if _name(call) not in FUNCTIONS:
        raise InputError(
            f"A formula cannot use {call.text}(). Its functions are {', '.join(FUNCTIONS)}. "
            "For anything else, add a column to the trials."
        )
    if is_nested and call.text in (*AS_FACTOR, "poly"):
        raise InputError(f"{call} makes several effects, so it cannot be inside another function.")
    if call.text == "poly":
        _degree(call)
    elif len(call.parts) > 1:
        raise InputError(f"{call} should have just one thing between its brackets.")
    if is_factor_call(call) and call.parts[0].kind != "column":
        raise InputError(f"{call} should have just the name of a column between its brackets.")
    _check_arithmetic(call.parts[0], call)
    if not is_nested and not columns_in(call):
        raise InputError(f"{call} uses no column, so it can have no effect.")


def _check_arithmetic(node: Node, call: Node) -> None:
    if node.kind == "call":
        check_call(node, is_nested=True)
    elif node.kind == "argument" or (node.kind == "operator" and node.text not in _ARITHMETIC):
        raise InputError(f"{call} can hold only columns, numbers, functions and + - * / ^.")
    else:
        for part in node.parts:
            _check_arithmetic(part, call)


def _degree(call: Node) -> int:
    given = ", ".join(map(str, call.parts[1:])).removeprefix("degree=") or "1"
    if given not in map(str, range(1, HIGHEST_DEGREE + 1)):
        raise InputError(f"{call} should look like poly(x, 2), with a degree to {HIGHEST_DEGREE}.")
    return int(given)


def fitted_function(node: Node, sample: Numbers, summaries: Summaries) -> Function:
    """A checked node as a function of any values, with the means and SDs that `sample` has."""
    if node.kind == "number":
        return lambda _: np.asarray(float(node.text))
    if node.kind == "column":
        return lambda numbers: numbers[node.text]
    first = fitted_function(node.parts[0], sample, summaries)
    if node.kind == "brackets":
        return first
    if node.kind == "operator":
        operation = _ARITHMETIC[node.text]
        if len(node.parts) == 1:
            return lambda numbers: operation(0.0, first(numbers))
        second = fitted_function(node.parts[1], sample, summaries)
        return lambda numbers: operation(first(numbers), second(numbers))
    if _name(node) in _OF_EACH_VALUE:
        return lambda numbers: _OF_EACH_VALUE[_name(node)](first(numbers))

    values = first(sample)
    if not np.isfinite(values).all():
        raise InputError(f"{node.parts[0]} is not a finite number on every trial.")
    moments = np.array([values.mean(), 1.0 if node.text == "center" else values.std()])
    mean, sd = summaries.setdefault(f"moments of {node}", moments)
    if node.text != "poly":
        return lambda numbers: (first(numbers) - mean) / sd
    weights = _orthonormal_polynomials((values - mean) / sd, node)
    weights = summaries.setdefault(f"weights of {node}", weights)
    return lambda numbers: np.vander((first(numbers) - mean) / sd, len(weights), True) @ weights


def _orthonormal_polynomials(sample: Floats, call: Node) -> Floats:
    """The weights of the powers, as in R's poly: the columns are uncorrelated in the sample, and
    their squares sum to 1."""
    terms = _degree(call) + 1
    if len(np.unique(sample)) < terms:
        raise InputError(f"{call} needs at least {terms} different values of {call.parts[0]}.")
    triangle = np.linalg.qr(np.vander(sample, terms, increasing=True), mode="r")
    return np.asarray(np.linalg.inv(triangle * np.sign(np.diag(triangle))[:, None])[:, 1:])
