"""The columns that a model puts its priors and random slopes on.

People read effects as differences from a reference level. With priors on those, the reference
would vary less than the other levels, and choosing it would change the results. So a group model
uses centred, orthonormal contrasts (Rouder et al., 2012) of the levels in sorted order, scaled so
that a difference between two levels has the prior of one effect.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from tva_bayes.common.arrays import Floats
from tva_bayes.model.formulas.terms import Codes, Terms, against_reference, spread_of
from tva_bayes.race.rows import distinct_rows


class Coding:
    """The columns of some terms: `balanced` contrasts, or else differences from the reference.

    `to_reference` turns their coefficients into the effects in `terms.names`, and
    `at_reference` is their value at the reference. `step` is the change in each that a prior's
    scale refers to.
    """

    def __init__(self, terms: Terms, frame: pd.DataFrame, *, balanced: bool) -> None:
        self.terms, self.names = terms, terms.names
        self._codes: Codes = against_reference
        self._halved: list[str] = []
        plain = terms.evaluate(frame)
        self.to_reference, self.at_reference = np.eye(len(self.names)), np.zeros(len(self.names))
        self.step = spread_of(plain)
        if not (balanced and self.names and terms.has_intercept):
            return
        self._codes, self.names = _contrasts, terms.column_names(_contrasts)
        # A factor's step is one level, so only the numbers in a term have a size of their own.
        is_on = {terms.columns[name]: 1.0 for name in terms.indicators}
        self.step = spread_of(terms.evaluate(frame.assign(**is_on), _ones))

        first = distinct_rows(plain)[0]
        plain = np.column_stack([np.ones(len(first)), plain[first]])
        self._halved = terms.indicators
        own = self.evaluate(frame.iloc[first])
        # Centring a column of 0 and 1 must not change the model, as it would in a lone `a:b`.
        if not np.allclose(plain @ np.linalg.lstsq(plain, own)[0], own):
            self._halved = []
            own = self.evaluate(frame.iloc[first])
        change = np.linalg.lstsq(plain, own)[0].round(12)
        self.at_reference, self.to_reference = change[0], change[1:]

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        return self.terms.evaluate(frame, self._codes, self._halved)


def _contrasts(levels: list[Any], every_level: bool) -> tuple[Floats, list[str]]:
    """A factor's codes, a row a level, and their names."""
    ordered = sorted(levels)
    rows = [ordered.index(level) for level in levels]
    if every_level:  # A term without its main effect has a column for every level.
        return np.eye(len(levels))[rows], [str(level) for level in ordered]
    names = [f"contrast {number}" for number in range(1, len(levels))]
    if len(levels) == 2:
        return np.array([[-0.5], [0.5]])[rows], [f"{ordered[1]} - {ordered[0]}"]
    return -helmert(len(levels)).T[rows] / math.sqrt(2), names


def _ones(levels: list[Any], every_level: bool) -> tuple[Floats, list[str]]:
    codes, names = against_reference(levels, every_level)
    return np.ones_like(codes), names
