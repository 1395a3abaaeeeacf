"""Draws of everything that a model estimates, or a single value of each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tva_bayes.families.maths import Array, Arrays

_NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Draws:
    """Arrays, whose leading axes are any draws, or the tensors of a graph."""

    base: Arrays
    """By parameter, as (label,): its value for the average trial of the typical person. A group's
    histogram comes with its `cutpoints`."""
    effects: Array | None = None
    """The coefficients of all the formulas, end to end. See `Structure.effects_on`."""
    deviation: Array | None = None
    """(subject, column), on the link scales. See `Structure.deviation_columns`."""
    spreads: Arrays = field(default_factory=dict)
    """By parameter, as (effect,): the SD between subjects of each of its varying effects."""
    correlations: tuple[Array, ...] = ()
    """A matrix for each of `Structure.correlated_blocks`."""

    def each(self, change: Callable[[Array], Array]) -> Self:
        """With every array changed."""
        return type(self)(
            {name: change(value) for name, value in self.base.items()},
            None if self.effects is None else change(self.effects),
            None if self.deviation is None else change(self.deviation),
            {name: change(value) for name, value in self.spreads.items()},
            tuple(map(change, self.correlations)),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after another, along the first axis."""
        arrays: list[list[Array]] = [[] for _ in parts]
        for part, own in zip(parts, arrays, strict=True):
            part.each(own.append)
        alike = zip(*arrays, strict=True)
        return parts[0].each(lambda _: np.concatenate(next(alike)))

    def __getitem__(self, chosen: Any) -> Self:
        return self.each(lambda value: value[chosen])

    @property
    def count(self) -> int:
        """The number of draws."""
        return len(next(iter(self.base.values()), self.effects))  # type: ignore[arg-type]

    def batches(self, size: int) -> Iterator[Self]:
        """The draws, a few at a time, when each makes about `size` numbers."""
        step = max(1, _NUMBERS_AT_ONCE // max(size, 1))
        return (self[start : start + step] for start in range(0, self.count, step))

    def mean(self) -> Self:
        """As a single draw."""
        return self.each(lambda value: value.mean(axis=0, keepdims=True))

    def with_base(self, changes: Arrays) -> Self:
        return replace(self, base=self.base | changes)

    def with_people(self, deviation: Array) -> Self:
        return replace(self, deviation=deviation)

    def only_subject(self, subject: int) -> Self:
        """With this subject as the first and only one."""
        return (
            self if self.deviation is None else self.with_people(self.deviation[:, subject, None])
        )
