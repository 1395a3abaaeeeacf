"""The options of a model. `Model` documents and checks them, and tasks act on them."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

OPTIONAL = {"lapse": "lapses", "guess": "guessing", "tau": "tau", "window": "window"}
"""The parameters that the trials decide on unless the model does, and the option for each."""


@dataclass(frozen=True, kw_only=True)
class Options:
    task: str = "report"
    capacity: str = "free"
    threshold: str = "gaussian"
    weights: str = "location"
    speed: str = "shared"
    selectivity: str = "shared"
    regions: Mapping[str, Sequence[int]] = field(default_factory=dict)
    lapses: bool | None = None
    max_k: int | None = None
    guessing: bool | None = None
    alphabet: int | None = None
    variation: str = "none"
    test: str = "probe"
    timed: bool | None = None
    tau: bool | None = None
    window: bool | None = None
    simultaneous: bool | None = None
    priors: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, float | Sequence[float]] = field(default_factory=dict)
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    formulas: Sequence[str] = ()
    reference: Mapping[str, str] = field(default_factory=dict)
    method: str = "nuts"
    name: str = ""

    @property
    def with_formulas(self) -> list[str]:
        """The names on the left of its formulas."""
        return [name.strip() for text in self.formulas for name in text.split("~")[0].split("+")]

    def wants(self, name: str) -> bool | None:
        """Whether it has an `OPTIONAL` parameter: as its option says, or since it speaks of it."""
        if (stated := getattr(self, OPTIONAL[name])) is not None:
            return bool(stated)
        if name == "window" and self.simultaneous:
            return True
        named = [*self.fixed, *self.bounds, *self.priors, *self.with_formulas]
        return True if any(each.partition(".")[0] == name for each in named) else None

    def replace(self, **changes: Any) -> Self:
        """This model with some options changed."""
        return dataclasses.replace(self, **changes)
