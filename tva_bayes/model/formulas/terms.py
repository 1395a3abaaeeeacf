"""The columns of effects that the terms of a formula make of a table."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.names import find_column
from tva_bayes.data.values import label, labels, numbers
from tva_bayes.model.formulas.formula import MOST_COLUMNS, Term, expand
from tva_bayes.model.formulas.functions import Summaries, fitted_function, is_factor_call
from tva_bayes.model.formulas.syntax import Node, columns_in

_OUTCOMES = ("response", "errors", "intrusions")

type Codes = Callable[[list[Any], bool], tuple[Floats, list[str]]]
"""Takes a factor's levels, and whether each needs a column. Gives a row a level, and names."""


def against_reference(levels: list[Any], every_level: bool) -> tuple[Floats, list[str]]:
    first = 0 if every_level else 1
    return np.eye(len(levels))[:, first:], [str(level) for level in levels[first:]]


class _Block(NamedTuple):
    """Some columns of a term: the products of those of its variables."""

    variables: Term
    every_level: frozenset[Node]
    """The factors that have a column for their first level too."""

    def __str__(self) -> str:
        return ":".join(map(str, self.variables))


class Terms:
    """The columns, other than the intercept, that the right side of a formula makes of a table.

    Numbers that enter as they are get centred, so that the intercept and the terms they interact
    with refer to their mean. `columns` has the table's column for each name in the formula, and
    `used_by` those of each term.
    """

    def __init__(
        self, text: str, frame: pd.DataFrame, reference: Mapping[str, str], summaries: Summaries
    ) -> None:
        expansion = expand(text)
        available = [name for name in frame.columns if name not in _OUTCOMES]
        self.columns = {name: find_column(name, available) for name in expansion.columns}
        calls = [variable for variable in expansion.variables if variable.kind == "call"]
        in_calls = {name for call in calls for name in columns_in(call)}
        as_factor = {call.parts[0].text for call in calls if is_factor_call(call)}

        self.levels: dict[str, list[str]] = {}
        self.centres: dict[str, float] = {}
        self.factors: list[str] = []
        self.indicators: list[str] = []
        for name, column in self.columns.items():
            values = _complete(frame, column)
            if values.dtype.kind != "f" or column in reference:
                self.levels[column] = _levels(labels(values), column, reference.get(column))
            elif name not in in_calls and values.isin([0, 1]).all():
                self.indicators.append(name)
            elif name not in in_calls:
                mean = summaries.setdefault(f"mean of {column}", np.asarray(values.mean()))
                self.centres[column] = float(mean)
            if column in self.levels or name in as_factor or values.nunique() <= 2:
                self.factors.append(column)
            if values.nunique() == 1:
                raise InputError(f"{column!r} has one value throughout, so it can have no effect.")

        self._levels_of: dict[Node, list[Any]] = {}
        self._functions = {}
        sample = self._values(frame)
        for variable in expansion.variables:
            if levels := self._factor_levels(variable, frame):
                self._levels_of[variable] = levels
            else:
                with np.errstate(all="ignore"):
                    self._functions[variable] = fitted_function(variable, sample, summaries)
        self._first_row = {name: values[:1] for name, values in sample.items()}

        # A factor with a column for each level holds the intercept, so 0 + cue is 1 + cue.
        holds_intercept = any(set(term) <= self._levels_of.keys() for term in expansion.terms)
        self.has_intercept = expansion.has_intercept or holds_intercept
        self._blocks = _blocks(expansion.terms, self._levels_of)
        self.used_by = {
            str(block): frozenset(
                self.columns[name] for variable in block.variables for name in columns_in(variable)
            )
            for block in self._blocks
        }
        self.names = self.column_names(against_reference)

    def _factor_levels(self, variable: Node, frame: pd.DataFrame) -> list[Any]:
        """Empty for numbers."""
        columns = [self.columns[name] for name in columns_in(variable)]
        if is_factor_call(variable):
            return self.levels.get(columns[0]) or _levels(_complete(frame, columns[0]), columns[0])
        if variable.kind == "column":
            return self.levels.get(columns[0], [])
        for column in columns:
            if column in self.levels:
                raise InputError(f"{variable} needs numbers, but {column} is a factor.")
        return []

    def _values(self, frame: pd.DataFrame) -> dict[str, Any]:
        """By their names in the formula: text for `levels`, and else numbers, less any centre."""
        values: dict[str, Any] = {}
        for name, column in self.columns.items():
            cells = _complete(frame, find_column(column, list(frame.columns)))
            if column in self.levels:
                values[name] = labels(cells).to_numpy()
                continue
            own = cells.to_numpy(float) if cells.dtype.kind in "fb" else numbers(labels(cells))
            for row in np.flatnonzero(np.isnan(own)):
                raise InputError(f"{column} must be a number, not {cells.iloc[row]!r}.")
            values[name] = own - self.centres.get(column, 0.0)
        return values

    def _coded(
        self, variable: Node, block: _Block, values: Mapping[str, Any], codes: Codes
    ) -> tuple[Floats, list[str]]:
        """A variable's columns, and their names."""
        if variable in self._functions:
            found = self._functions[variable](values)
            if found.ndim == 1 or found.shape[1] == 1:
                return found.reshape(-1, 1), [str(variable)]
            return found, [f"{variable}[{i}]" for i in range(found.shape[1])]
        levels, (name,) = self._levels_of[variable], columns_in(variable)
        index = pd.Index(levels).get_indexer(values[name])
        for stranger in values[name][index < 0]:
            kind = f"level of {self.columns[name]} called"
            raise unknown(kind, label(stranger), map(label, levels))
        matrix, names = codes(levels, variable in block.every_level)
        return matrix[index], [f"{variable}[{name}]" for name in names]

    def column_names(self, codes: Codes) -> list[str]:
        return [name for name, _ in self._named(codes)]

    @property
    def columns_behind(self) -> list[frozenset[str]]:
        """For each of `names`, the table's columns that it is made from."""
        return [self.used_by[term] for _, term in self._named(against_reference)]

    def _named(self, codes: Codes) -> list[tuple[str, str]]:
        """Each column's name, and its term's."""
        names: list[tuple[str, str]] = []
        for block in self._blocks:
            with np.errstate(all="ignore"):
                parts = [self._coded(v, block, self._first_row, codes)[1] for v in block.variables]
            if len(names) + math.prod(map(len, parts)) > MOST_COLUMNS:
                raise InputError(f"A formula can make at most {MOST_COLUMNS} effects.")
            names += [(":".join(own), str(block)) for own in itertools.product(*parts)]
        return names

    def evaluate(
        self, frame: pd.DataFrame, codes: Codes = against_reference, halved: Iterable[str] = ()
    ) -> Floats:
        """The 0 and 1 of `halved` columns become ±½."""
        values = self._values(frame)
        values |= {name: values[name] - 0.5 for name in halved}
        parts = [np.empty((len(frame), 0))]
        with np.errstate(all="ignore"):
            for block in self._blocks:
                coded = (self._coded(v, block, values, codes)[0] for v in block.variables)
                parts.append(functools.reduce(_products, coded))
        matrix = np.hstack(parts)
        for column in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
            raise InputError(
                f"The term {self.names[column]} is not a finite number on every trial."
            )
        return matrix


def _products(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _blocks(terms: tuple[Term, ...], factors: Mapping[Node, object]) -> list[_Block]:
    """Each term gets the columns that simpler terms do not supply, so that none is redundant.

    In a + a:b, the second term has to supply both b and a:b. That is b's effect at each a.
    """
    supplied = {frozenset[Node]()}
    blocks: dict[Term, list[_Block]] = {}
    for term in sorted(terms, key=len):
        own = [variable for variable in term if variable in factors]
        if 2 ** len(own) > 2 * MOST_COLUMNS:
            raise InputError(f"A formula can make at most {MOST_COLUMNS} effects.")
        slopes = frozenset(term) - set(own)
        sizes = range(len(own) + 1)
        subsets = [slopes.union(part) for n in sizes for part in itertools.combinations(own, n)]
        needed = [(subset, frozenset[Node]()) for subset in subsets if subset not in supplied]
        supplied.update(subsets)
        while pair := _joinable(needed):
            (smaller, every_level), (larger, _) = (needed[i] for i in pair)
            needed[pair[1]] = larger, every_level | (larger - smaller)
            del needed[pair[0]]
        blocks[term] = [
            _Block(tuple(variable for variable in term if variable in subset), every_level)
            for subset, every_level in needed
        ]
    ordered: list[Term] = []
    for term in terms:  # As written, but factors come before their own interactions.
        later = (i for i, other in enumerate(ordered) if set(term) < set(other) <= factors.keys())
        ordered.insert(next(later, len(ordered)), term)
    return [block for term in ordered for block in blocks[term]]


def _joinable(needed: list[tuple[frozenset[Node], frozenset[Node]]]) -> tuple[int, int] | None:
    """Two blocks that differ by one factor. With a column for its every level, they are one."""
    for (i, (smaller, own)), (j, (larger, other)) in itertools.combinations(enumerate(needed), 2):
        if smaller < larger and len(larger - smaller) == 1 and own == other:
            return i, j
    return None


def _complete(frame: pd.DataFrame, column: str) -> pd.Series[Any]:
    values = frame[column]
    missing = values.isna() | (values == "")
    if missing.any():
        row = frame[missing].iloc[0]
        place = f"{row['file']}, line {row['line']}: " if row.get("file") else ""
        raise InputError(
            f"{place}{column!r} is missing for subject {row.get('subject', '')!r} "
            f"({missing.sum()} trials in all). Fill it in, or leave those out with "
            f"{option('where')}."
        )
    return values.astype(float) if values.dtype.kind in "iu" else values


def _levels(values: pd.Series[Any], column: str, reference: str | None = None) -> list[Any]:
    levels = sorted(values.unique().tolist())
    if len(levels) > MOST_COLUMNS:
        raise InputError(
            f"{column!r} has {len(levels)} different labels, and a factor can have {MOST_COLUMNS}. "
            "If it holds numbers, look for text among them."
        )
    if reference is None:
        return levels
    if reference not in levels:
        raise unknown(f"level of {column} called", reference, levels)
    return [reference, *(level for level in levels if level != reference)]


def spread_of(matrix: Floats) -> Floats:
    """The step in each column that a prior's scale refers to: 1 for indicators, else two sd."""
    indicator = np.isin(matrix, (-1, 0, 1)).all(axis=0)
    return np.asarray(np.where(indicator, 1.0, 2 * matrix.std(axis=0)))


def refuse_redundancy(matrix: Floats, names: list[str], formula: str) -> None:
    """Name the first column that the intercept and the earlier columns already determine."""
    centred = matrix - matrix.mean(axis=0)
    left = np.zeros(len(names))
    diagonal = abs(np.diag(np.linalg.qr(centred, mode="r")))
    left[: len(diagonal)] = diagonal
    for column in np.flatnonzero(left <= 1e-8 * np.linalg.norm(matrix, axis=0)):
        raise InputError(
            f"The design of {formula!r} is rank-deficient: {names[column]} adds nothing to the "
            "terms before it. Two columns may say the same, or a combination of levels may have "
            "no trials. Remove a term."
        )
