"""What whole and partial report adds to the race's parameters: guesses, and edges."""

from abc import ABC
from dataclasses import replace

import numpy as np
import xarray as xr

from tva_bayes.families.catalogue import Column, Quantity, describe
from tva_bayes.families.maths import Arrays, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.priors import lognormal
from tva_bayes.tasks.options import Options
from tva_bayes.tasks.racing.parameters import RaceTask
from tva_bayes.tasks.task import Edge

GUESS = Parameter(
    "guess",
    lognormal(0.2, 1.5),
    meaning="about how many letters are guessed, given how many were stored",
    typical=0.3,
    population=(0.5, 0.3),
    effect_size=1,
    attainable=True,
    label_kind="any",
)
describe(GUESS)


class ReportParameters(RaceTask, ABC):
    def __init__(
        self, options: Options, trials: xr.Dataset, *, group: bool, is_given: bool = False
    ) -> None:
        super().__init__(options, trials, group=group, is_given=is_given)
        self._find_edges()

    @staticmethod
    def parameter_names(options: Options) -> list[str]:
        return [*RaceTask.parameter_names(options), *(["guess"] if options.guessing else [])]

    @staticmethod
    def label(options: Options) -> str:
        varies = "" if options.variation == "none" else f", varying {options.variation}"
        return f"{options.capacity} K, {options.threshold.replace('_', ' ')} t0{varies}"

    @property
    def guess_labels(self) -> tuple[str, ...]:
        return (*map(str, range(self.most_targets)), "all")

    def for_responses(self) -> list[Parameter]:
        if not self.options.guessing:
            return []
        # People differ in how much they guess blindly, and in how much they add to a report.
        deviation_of = (0, *[1] * self.most_targets)
        return [replace(GUESS, labels=self.guess_labels, deviation_of=deviation_of)]

    @property
    def earliest_threshold(self) -> str:
        """The name of the earliest that t0 can be, if there is an earliest."""
        distribution, location, spread, _ = self.threshold
        is_constant = spread is None or not self.fixed.get(spread.name, np.ones(1)).any()
        return location.name if location and (is_constant or distribution == "exponential") else ""

    def _find_edges(self) -> None:
        """A traditional K exceeds the best score less 1, and a sharp threshold precedes every hit.

        Guesses can pass both.
        """
        guesses, is_traditional = self.has("guess"), self.options.capacity == "traditional"
        self.has_many_peaks = guesses
        edges = []
        if (earliest := self.parameters.get(self.earliest_threshold)) and not guesses:
            edges.append(
                Edge(earliest.name, True, 2.0 if earliest.link_name == "identity" else 0.2)
            )
        if is_traditional and "K" in self.parameters and not guesses:
            edges.append(Edge("K", False, 0.1))
        self.edges = {edge.name: edge for edge in edges}
        t0, is_blurred = self.parameters.get("t0"), guesses or "sigma0" in self.parameters
        if t0 and t0.link_name == "identity" and is_blurred and not self.is_group:
            self.blurred_edges = {"t0": Edge("t0", True)}

    def quantities(self, values: Arrays, maths: Maths) -> dict[str, Quantity]:
        found = super().quantities(values, maths)
        if "guess" in values:
            found["guess"] = Quantity(values["guess"], self.guess_labels)
        return found

    def judge_unidentified(self, columns: list[str]) -> list[str]:
        # A guess that cannot apply does no harm, and other displays may need it.
        return super().judge_unidentified(
            [c for c in map(Column.of, columns) if c.term or c.quantity != "guess"]
        )

    def sentences(self) -> list[str]:
        if self.options.guessing:
            last = f"Letters may be guessed, from an alphabet of {self.options.alphabet}."
        else:
            last = (
                "Guessing is not modelled: wrong letters are ignored, and lucky ones count as seen."
            )
        first = "The task is whole or partial report, whose parameters may vary between trials"
        return [f"{first} (Dyrholm et al., 2011).", *super().sentences(), last]
