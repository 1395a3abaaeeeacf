"""How a parameter varies over conditions and subjects: its linear predictor."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.families.parameter import Parameter
from tva_bayes.model.formulas.coding import Coding
from tva_bayes.model.formulas.formula import Formula
from tva_bayes.model.formulas.functions import Summaries
from tva_bayes.model.formulas.terms import Terms, refuse_redundancy
from tva_bayes.race.rows import distinct_rows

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

    `contrasts` name the columns x. `to_reference` turns their coefficients into the effects that
    are reported, which `names` name.
    """

    def __init__(
        self,
        parameter: Parameter,
        formula: Formula | None,
        frame: pd.DataFrame,
        reference: Mapping[str, str],
        summaries: Summaries,
        *,
        group: bool,
    ) -> None:
        self.parameter, self.group, self._summaries = parameter, group, summaries
        self.fixed = Terms(formula.fixed, frame, reference, summaries) if formula else None
        self.random: list[Coding] = []
        self.names = self.fixed.names if self.fixed else []
        self.contrasts: list[str] = []
        self.centre = self.step = self.at_reference = np.empty(0)
        self.to_reference = np.eye(0)
        if formula and self.fixed:
            if not self.fixed.has_intercept:
                raise InputError(f"Take the 0 or -1 out of {formula.text!r}: the intercept stays.")
            refuse_redundancy(self.fixed.evaluate(frame), self.names, formula.text)
            self._coding = coding = Coding(self.fixed, frame, balanced=group)
            centre = coding.evaluate(frame).mean(axis=0)
            self.centre = summaries.setdefault(f"centres of {formula.fixed}", centre)
            self.step = summaries.setdefault(f"steps of {formula.fixed}", coding.step)
            self.contrasts, self.to_reference = coding.names, coding.to_reference
            self.at_reference = coding.at_reference - self.centre
        self.varying = self._read_effects(formula, frame, reference) if group else []

    def _read_effects(
        self, formula: Formula | None, frame: pd.DataFrame, reference: Mapping[str, str]
    ) -> list[Effect]:
        name, intercept_block, slopes = self.parameter.name, "", []
        for random in formula.random if formula else ():
            terms = Terms(random.terms, frame, reference, self._summaries)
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
            refuse_redundancy(z, terms.names, formula.text if formula else "")
            self.random.append(coding := Coding(terms, frame, balanced=True))
            steps = self._summaries.setdefault(f"steps of {random.terms} by subject", coding.step)
            slopes += [Effect(name, t, block, s) for t, s in zip(coding.names, steps, strict=True)]
        intercept = Effect(name, INTERCEPT, intercept_block, 1.0)
        effects = [intercept, *slopes] if self.has_random_intercept else slopes
        if formula and slopes:
            z = self._z(frame)[:, self.has_random_intercept :]
            refuse_redundancy(z, self.varying_terms[self.has_random_intercept :], formula.text)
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
        return len(self.varying) > self.has_random_intercept

    @property
    def terms(self) -> list[Terms]:
        return [terms for terms in (self.fixed, *(c.terms for c in self.random)) if terms]

    @property
    def unit_effects(self) -> Floats:
        """The coefficients, in steps, that make every reported effect one step."""
        return np.asarray(self.step * np.linalg.solve(self.to_reference, 1 / self.step))

    @property
    def varying_terms(self) -> list[str]:
        """What `varying` are reported as: a person's average, and differences from a reference."""
        slopes = [name for coding in self.random for name in coding.terms.names]
        return [INTERCEPT, *slopes] if self.has_random_intercept else slopes

    @property
    def to_varying_terms(self) -> Floats:
        intercept = np.eye(int(self.has_random_intercept))
        return np.asarray(block_diag(intercept, *(coding.to_reference for coding in self.random)))

    def x(self, frame: pd.DataFrame) -> Floats:
        if not self.fixed:
            return np.empty((len(frame), 0))
        return self._coding.evaluate(frame) - self.centre

    def _z(self, frame: pd.DataFrame) -> Floats:
        intercept = np.ones((len(frame), int(self.has_random_intercept)))
        return np.hstack([intercept, *(coding.evaluate(frame) for coding in self.random)])

    def cells(
        self, frame: pd.DataFrame, subject: Integers
    ) -> tuple[Integers, Integers, Floats, Floats]:
        """One row of `frame` for each distinct value, each row's among them, and their x and z."""
        x, z = self.x(frame), self._z(frame)
        first, cell = distinct_rows(
            np.column_stack([subject if self.varying else 0 * subject, x, z])
        )
        return first, cell, x[first], z[first]

    def absorbed(self, frame: pd.DataFrame, subject: Integers, subjects: int) -> Floats:
        """(subject, effect, 1 + column): how much of the base and of each fixed effect a subject's
        own deviations can stand in for."""
        x, z = np.column_stack([np.ones(len(frame)), self.x(frame)]), self._z(frame)
        stops = np.cumsum(np.bincount(subject, minlength=subjects))
        rows = np.split(np.argsort(subject, kind="stable"), stops[:-1])
        return np.stack([np.linalg.lstsq(z[own], x[own])[0] for own in rows])
