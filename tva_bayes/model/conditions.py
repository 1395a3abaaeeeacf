"""The conditions that a group model tells apart, as rows that its formulas can evaluate."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.names import find_column
from tva_bayes.data.values import label, labels, listing
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.formulas.terms import Terms

MOST_CONDITIONS = 1000
_SLOPE_STEP = 0.01  # In standard deviations of the covariate.


def describe(levels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {label(level)}" for name, level in levels.items())


class Conditions:
    """`levels` has each factor's, the reference first. `reference` has covariates at their mean."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        ordered = {
            column: levels
            for predictor in bound.predictors.values()
            for terms in predictor.terms
            for column, levels in terms.levels.items()
        }
        self.levels: dict[str, list[Any]] = {
            name: ordered.get(name) or sorted(bound.frame[name].astype(float).unique())
            for name in bound.factors
        }
        self.reference = {"subject": bound.frame["subject"].iloc[0]}
        self.reference |= {name: levels[0] for name, levels in self.levels.items()}
        self.reference |= {name: float(bound.frame[name].mean()) for name in bound.covariates}
        self.step = {n: _SLOPE_STEP * float(bound.frame[n].std()) for n in bound.covariates}

    def terms_of(self, quantity: str) -> list[frozenset[str]]:
        """The columns of each term that moves a quantity."""
        predictors = (self.bound.predictors[name] for name in self.bound.sources(quantity))
        return [used for p in predictors for t in p.terms for used in t.used_by.values()]

    def factors_of(self, quantity: str) -> tuple[str, ...]:
        used = frozenset[str]().union(*self.terms_of(quantity))
        factors = tuple(name for name in self.levels if name in used)
        if (size := math.prod(len(self.levels[name]) for name in factors)) > MOST_CONDITIONS:
            raise InputError(
                f"{listing(factors)} make {size:,} conditions for {quantity}, and a table can "
                f"have {MOST_CONDITIONS:,}. Remove a factor."
            )
        return factors

    def covariates_of(self, quantity: str) -> tuple[str, ...]:
        used = frozenset[str]().union(*self.terms_of(quantity))
        return tuple(name for name in self.step if name in used)

    def grid(self, columns: Iterable[str]) -> pd.DataFrame:
        """Every combination of these, with the rest at the reference. A covariate among them is
        at its mean, then a small step above."""
        values = {
            name: self.levels.get(name)
            or [self.reference[name], self.reference[name] + self.step[name]]
            for name in columns
        }
        rows = (dict(zip(values, row, strict=True)) for row in itertools.product(*values.values()))
        return pd.DataFrame([self.reference | row for row in rows])

    def between_subjects(self) -> list[str]:
        """The columns in the formulas that vary within nobody."""
        names = [*self.levels, *self.step]
        varies = self.bound.frame.groupby("subject")[names].nunique().max() > 1
        return [name for name in names if not varies[name]]

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A user's values for columns of the formulas, as the rows need them."""
        if given and not (self.levels or self.step):
            raise InputError(f"The model has no formula, so {listing(given)} has no part in it.")
        found = {}
        for name, value in given.items():
            column = find_column(name, [*self.levels, *self.step])
            if column in self.levels:
                known = {label(level): level for level in self.levels[column]}
                if label(value) not in known:
                    raise unknown(f"level of {column} called", label(value), known)
                found[column] = known[label(value)]
            else:
                found[column] = float(pd.to_numeric(label(value), errors="coerce"))
                if not math.isfinite(found[column]):
                    raise InputError(f"{column} must be a number, not {value!r}.")
        return found

    def basis(self, terms: Terms | None) -> tuple[pd.DataFrame, Floats]:
        """A row for the intercept and each effect, as near the reference as can be, and the matrix
        that turns any values at those rows into an intercept and effects.

        So a factor's effect is a difference from the reference, an interaction a difference of
        differences, and a covariate's a slope.
        """
        if terms is None or not terms.names:
            return self.grid([]), np.eye(1)
        used = sorted(terms.used_by.values(), key=len)
        tiers = [self.grid(sorted(columns - {"subject"})) for columns in (frozenset[str](), *used)]
        # Curves need more than two values of a covariate, and the trials have enough.
        seen = self.bound.frame[list(dict.fromkeys(terms.columns.values()))].drop_duplicates()
        text = {name: labels(seen[name]) for name in seen if name in terms.levels}
        others = {name: value for name, value in self.reference.items() if name not in seen}
        tiers.append(seen.assign(**text, **others))

        size = abs(terms.evaluate(tiers[-1])).max(axis=0)
        rows, directions = [], np.empty((0, len(size) + 1))
        for tier in tiers:
            x = np.column_stack([np.ones(len(tier)), terms.evaluate(tier) / size])
            x -= x @ directions.T @ directions
            while (length := np.linalg.norm(x, axis=1)).max() > 1e-9:
                rows.append(tier.iloc[[best := int(length.argmax())]])
                directions = np.vstack([directions, x[best] / length[best]])
                x -= np.outer(x @ directions[-1], directions[-1])
                if len(rows) > len(size):
                    break
            if len(rows) > len(size):
                break
        frame = pd.concat(rows, ignore_index=True)
        return frame, np.linalg.inv(np.column_stack([np.ones(len(frame)), terms.evaluate(frame)]))
