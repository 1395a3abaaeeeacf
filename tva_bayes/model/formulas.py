"""lme4-style formulas: `C ~ group * condition + age + (1 + condition | subject)`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tva_bayes.data.names import find_column
from tva_bayes.data.values import labels
from tva_bayes.errors import InputError, unknown
from tva_bayes.race.rows import Floats

MOST_COLUMNS = 100
_NESTED = r"(?:[^()|]|\((?:[^()]|\([^()]*\))*\))*"
_RANDOM_TERM = re.compile(rf"\(({_NESTED})\|(?:\s*(\w*)\s*\|)?({_NESTED})\)")
_OUTCOMES = ("response", "errors", "intrusions")


class RandomTerm(NamedTuple):
    terms: str
    block: str
    """Effects with the same block are correlated; "" is no block."""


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
        return cls(text, tuple(name.strip() for name in left.split("+")), fixed, tuple(random))


def _describe(terms: str) -> Any:
    import formulae

    try:
        return formulae.model_description(terms)
    except Exception as error:  # Its scanner, parser and resolver share no base class.
        raise InputError(f"The terms {terms!r} of a formula cannot be read: {error}") from error


class Terms:
    """The columns, other than the intercept, that the right side of a formula makes of a table.

    Numbers that enter as they are get centred, so that the intercept and the terms they interact
    with refer to their mean.
    """

    def __init__(self, terms: str, frame: pd.DataFrame, reference: Mapping[str, str]) -> None:
        self.text, description = terms, _describe(terms)
        self.has_intercept = any(term.name == "Intercept" for term in description.common_terms)
        available = [name for name in frame.columns if name not in _OUTCOMES]
        self.columns = {
            name: find_column(name, available) for name in sorted(description.var_names)
        }
        parts = [
            part for term in description.common_terms for part in getattr(term, "components", [])
        ]
        calls = [part for part in parts if hasattr(part, "call")]
        in_calls = {name for call in calls for name in call.var_names}
        as_factor = {n for call in calls if call.call.callee in "CTS" for n in call.var_names}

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
                self.centres[column] = float(values.mean())
            if column in self.levels or name in as_factor or values.nunique() <= 2:
                self.factors.append(column)
            if values.nunique() == 1:
                raise InputError(f"{column!r} has one value throughout, so it can have no effect.")

        self.names: list[str] = []
        self.term_of: list[str] = []
        if self.columns:
            self._matrix = self.new_matrix(frame)
            self.names = list(self._matrix.as_dataframe().columns[self.has_intercept :])
            slices = self._matrix.slices.items()
            terms_by_column = [term for term, part in slices for _ in range(part.start, part.stop)]
            self.term_of = terms_by_column[self.has_intercept :]

    def new_matrix(self, frame: pd.DataFrame) -> Any:
        """formulae's object for these terms, with each factor coded against its reference."""
        import formulae

        table = self._prepare(frame)
        try:
            return formulae.design_matrices(self.text, table, na_action="error").common
        except Exception as error:
            raise InputError(f"The terms {self.text!r} cannot be evaluated: {error}") from error

    def _prepare(self, frame: pd.DataFrame) -> pd.DataFrame:
        table: dict[str, Any] = {}
        for name, column in self.columns.items():
            values = _complete(frame, find_column(column, list(frame.columns)))
            if column in self.levels:
                text = labels(values)
                for stranger in text[~text.isin(self.levels[column])]:
                    raise unknown(f"level of {column} called", stranger, self.levels[column])
                table[name] = pd.Categorical(text, self.levels[column], ordered=True)
            else:
                table[name] = values.to_numpy(float) - self.centres.get(column, 0.0)
        return pd.DataFrame(table)

    def evaluate(
        self, frame: pd.DataFrame, matrix: Any = None, halved: Iterable[str] = ()
    ) -> Floats:
        """`matrix` is a recoded `new_matrix`. The 0 and 1 of `halved` columns become ±½."""
        if not self.names:
            return np.empty((len(frame), 0))
        table = self._prepare(frame)
        for name in halved:
            table[name] -= 0.5
        with np.errstate(all="ignore"):
            matrix = (matrix or self._matrix).evaluate_new_data(table).design_matrix
        values = np.asarray(matrix, dtype=float)[:, self.has_intercept :]
        for column in np.flatnonzero(~np.isfinite(values).all(axis=0)):
            raise InputError(
                f"The term {self.names[column]} is not a finite number on every trial."
            )
        return values


def _complete(frame: pd.DataFrame, column: str) -> "pd.Series[Any]":
    values = frame[column]
    missing = values.isna() | (values == "")
    if missing.any():
        row = frame[missing].iloc[0]
        place = f"{row['file']}, line {row['line']}: " if row.get("file") else ""
        raise InputError(
            f"{place}{column!r} is missing for subject {row.get('subject', '')!r} "
            f"({missing.sum()} trials in all). Fill it in, or leave those out with --where."
        )
    return values.astype(float) if values.dtype.kind in "iu" else values


def _levels(values: "pd.Series[str]", column: str, reference: str | None) -> list[str]:
    levels = sorted(values.unique())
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
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{formula!r} makes {len(names)} effects; at most {MOST_COLUMNS} fit.")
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
