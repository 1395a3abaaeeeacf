"""How a parameter varies over conditions and subjects: its linear predictor."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tva_bayes.errors import InputError
from tva_bayes.model.formulas import Formula, Terms, refuse_redundancy, spread_of
from tva_bayes.model.maths import Arrays
from tva_bayes.model.parameters import Parameter
from tva_bayes.race.rows import Floats, Integers, distinct_rows

INTERCEPT = "Intercept"


class Effect(NamedTuple):
    """Something that differs between subjects."""

    parameter: str
    term: str
    block: str
    step: float
    """The change in its column that the prior on its spread refers to."""


class Predictor:
    """link(value) = link(base) + x·effects + z·the subject's deviations.

    The columns x are centred, so the base is the value for the average trial. In a group every
    parameter has a random intercept, whatever its formula says. A free histogram is K's.
    """

    def __init__(
        self,
        parameter: Parameter,
        formula: Formula | None,
        frame: pd.DataFrame,
        reference: Mapping[str, str],
        *,
        group: bool,
    ) -> None:
        self.parameter, self.group = parameter, group
        self.fixed = Terms(formula.fixed, frame, reference) if formula else None
        self.random: list[Terms] = []
        self.names = self.fixed.names if self.fixed else []
        self.centre = self.step = np.empty(0)
        if formula and self.fixed:
            if not self.fixed.has_intercept:
                raise InputError(f"Take the 0 or -1 out of {formula.text!r}: the intercept stays.")
            x = self.fixed.evaluate(frame)
            refuse_redundancy(x, self.names, formula.text)
            self.centre, self.step = x.mean(axis=0), spread_of(x)
        self.effects = self._read_effects(formula, frame, reference) if group else []

    def _read_effects(
        self, formula: Formula | None, frame: pd.DataFrame, reference: Mapping[str, str]
    ) -> list[Effect]:
        name, intercept_block, slopes = self.parameter.name, "", []
        for random in formula.random if formula else ():
            terms = Terms(random.terms, frame, reference)
            block = f"{name}{random.block}" if random.block.startswith("#") else random.block
            if terms.has_intercept:
                intercept_block = block
            z = terms.evaluate(frame)
            varies = pd.DataFrame(z).groupby(frame["subject"].to_numpy()).nunique().max() > 1
            for column in np.flatnonzero(~varies):
                raise InputError(
                    f"{terms.names[column]} does not vary within any subject, so it cannot be in "
                    f"a random term for {name}."
                )
            slopes += [
                Effect(name, t, block, s) for t, s in zip(terms.names, spread_of(z), strict=True)
            ]
            self.random.append(terms)
        effects = [
            Effect(name, INTERCEPT, intercept_block, 1.0)
        ] * self.has_random_intercept + slopes
        if formula and slopes:
            z = self._z(frame)[:, self.has_random_intercept :]
            refuse_redundancy(z, [effect.term for effect in slopes], formula.text)
        if self.parameter.size > 1:  # One spread serves all labels, and they are independent.
            if any(effect.block and "#" not in effect.block for effect in effects):
                raise InputError(f"{name} has several values, so it cannot be in a named block.")
            effects = [effect._replace(block="") for effect in effects]
        return effects

    @property
    def has_random_intercept(self) -> bool:
        return self.group and not (self.parameter.is_tilt or self.parameter.is_histogram)

    @property
    def has_slopes(self) -> bool:
        return len(self.effects) > self.has_random_intercept

    @property
    def terms(self) -> list[Terms]:
        return [terms for terms in (self.fixed, *self.random) if terms]

    def x(self, frame: pd.DataFrame) -> Floats:
        return self.fixed.evaluate(frame) - self.centre if self.fixed else np.empty((len(frame), 0))

    def _z(self, frame: pd.DataFrame) -> Floats:
        intercept = np.ones((len(frame), int(self.has_random_intercept)))
        return np.hstack([intercept, *(terms.evaluate(frame) for terms in self.random)])

    def cells(self, frame: pd.DataFrame, subject: Integers) -> Arrays:
        """The distinct predictor values among the rows of `frame`, and each row's among them."""
        name = self.parameter.name
        if not self.names and not self.has_slopes:
            return {f"{name}_cell": subject} if self.group and not self.parameter.is_tilt else {}
        x, z = self.x(frame), self._z(frame)
        first, cell = distinct_rows(np.column_stack([subject, x, z]))
        arrays: Arrays = {f"{name}_cell": cell}
        if self.names:
            arrays[f"{name}_x"] = x[first]
        if self.effects:
            arrays |= {f"{name}_subject": subject[first], f"{name}_z": z[first]}
        return arrays

    def absorbed(self, frame: pd.DataFrame, subject: Integers) -> Floats:
        """(subject, effect, 1 + column): how much of the base and of each fixed effect a subject's
        own deviations can stand in for."""
        x, z = np.column_stack([np.ones(len(frame)), self.x(frame)]), self._z(frame)
        rows = np.split(np.argsort(subject, kind="stable"), np.cumsum(np.bincount(subject))[:-1])
        return np.stack([np.linalg.lstsq(z[own], x[own])[0] for own in rows])
