"""Norms: what a group fit says of its population, apart from any of its people."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import pandas as pd
import xarray as xr

from tva_bayes.common.errors import InputError
from tva_bayes.data import display_types
from tva_bayes.data.names import PER_TRIAL, match_column
from tva_bayes.data.values import label, labels, listing
from tva_bayes.inference.view import group_view
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.conditions import Conditions, describe
from tva_bayes.model.draws import Draws

MOST_DRAWS = 2000
_CONTROLS = re.compile(r"(healthy[ _-]?)?(controls?|ctrl)|healthy|hc", re.IGNORECASE)
_MARGIN = 0.1
"""How far beyond the norms, as a share of their range, someone is still placed."""


class Sample(NamedTuple):
    """Some of the people behind the norms."""

    people: int
    ranges: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: Iterable[str]) -> Self:
        known = {name: frame[name].dropna() for name in columns}
        ranges = {k: (float(v.min()), float(v.max())) for k, v in known.items() if len(v)}
        return cls(frame["subject"].nunique(), ranges)


class Outside(NamedTuple):
    """How someone differs from all of the people behind the norms."""

    reasons: list[str]
    is_too_far: bool

    @property
    def text(self) -> str:
        return "; ".join(self.reasons)


@dataclass(frozen=True, eq=False, repr=False)
class Norms:
    """A population that people can be placed in. `load_norms` gives one."""

    bound: BoundModel
    """Norms from a file have made-up trials, which only stand for the design."""
    samples: dict[str, Sample]
    """Everyone under "", and each level of a factor between subjects as in "group = control"."""
    between: list[str]
    """The columns in the formulas that vary within nobody."""
    means: dict[str, float]
    """Of the covariates."""
    drawn: Draws = field(default_factory=lambda: Draws({}))
    converged: bool = False
    key: dict[str, str] = field(default_factory=dict)
    unidentified: list[str] = field(default_factory=list)
    population_marks: dict[str, str] = field(default_factory=dict)
    fingerprint: str = ""

    @classmethod
    def planned(cls, bound: BoundModel) -> Norms:
        """Without draws, to check patients against before anything is fitted."""
        conditions, columns = Conditions(bound), _described_columns(bound)
        between, samples = conditions.between_subjects(), {"": Sample.of(bound.frame, columns)}
        for name in (name for name in between if name in bound.factors):
            for level, own in bound.frame.groupby(name):
                samples[describe({name: level})] = Sample.of(own, columns)
        means = {name: conditions.reference[name] for name in bound.covariates}
        return cls(bound, samples, between, means)

    @classmethod
    def of(cls, source: xr.DataTree | Norms) -> Norms:
        if isinstance(source, Norms):
            return source
        view = group_view(source)
        return replace(
            cls.planned(view.bound),
            drawn=view.some_draws(MOST_DRAWS),
            converged=view.converged,
            key=view.key,
            unidentified=view.unidentified,
            population_marks=view.population_marks,
            fingerprint=source.attrs["fingerprint"],
        )

    def __repr__(self) -> str:
        return f"<Norms: {self.in_words({})}>"

    @functools.cached_property
    def conditions(self) -> Conditions:
        conditions = Conditions(self.bound)
        conditions.reference |= self.means
        return conditions

    def controls(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        """The levels that the user gave, or else any that is called something like control."""
        if given:
            return self.conditions.checked(given)
        found = {}
        for name in (name for name in self.between if name in self.bound.factors):
            named = [x for x in self.conditions.levels[name] if _CONTROLS.fullmatch(label(x))]
            if len(named) == 1:
                found[name] = named[0]
        return found

    def sample(self, controls: Mapping[str, Any]) -> Sample:
        """The smallest that holds all of these controls."""
        levels = (describe({name: level}) for name, level in controls.items())
        found = [self.samples[level] for level in ("", *levels) if level in self.samples]
        return min(found, key=lambda sample: sample.people)

    def in_words(self, controls: Mapping[str, Any]) -> str:
        people, ranges = self.sample(controls)
        who = [describe(controls)] if controls else []
        who += [f"{name} {low:.4g} to {high:.4g}" for name, (low, high) in ranges.items()]
        return f"{people:,} people" + (f" ({', '.join(who)})" if who else "")

    def outside(self, known: Mapping[str, Any], controls: Mapping[str, Any]) -> Outside:
        """For someone of whom these values are known."""
        reasons, is_too_far = [], False
        own_group = {name: known[name] for name in self.between if name in known}
        ranges = self.sample(own_group | dict(controls)).ranges
        if match_column("age", known) and not match_column("age", ranges):
            reasons.append("the controls' ages are not known")
        for name, (low, high) in ranges.items():
            column = match_column(name, known)
            value = pd.to_numeric(label(known[column]), errors="coerce") if column else low
            if (beyond := max(low - value, value - high)) > 1e-9 * max(abs(low), abs(high)):
                reasons.append(f"{name} is {value:.4g}, and the norms have {low:.4g} to {high:.4g}")
                is_too_far |= beyond > _MARGIN * (high - low)
        for name, level in self.key.items():
            if name in known and label(known[name]) != level:
                reasons.append(f"{name} is {label(known[name])}, and the norms are for {level}")
        return Outside(reasons, is_too_far)

    def other_displays(self, trials: xr.Dataset) -> Iterator[str]:
        """The model carries a person's values over to these, but no control has tested that."""
        ours = self.bound.trials
        if unseen := sorted(_displays(trials) - _displays(ours)):
            yield f"the norms have no displays of {listing(unseen)}"
        longest, most = (float(each["exposure"].quantile(0.98)) for each in (trials, ours))
        if longest > (1 + _MARGIN) * most and not self.bound.task.reported_as:
            yield f"exposures reach {longest:.0f} ms, and those of the norms {most:.0f} ms"

    def refuse_other_design(self, own: BoundModel) -> None:
        ours, theirs = self.bound, own
        sizes = [each.trials.sizes["location"] for each in (theirs, ours)]
        if sizes[0] != sizes[1]:
            cause = f"its displays have {sizes[0]} positions, and theirs {sizes[1]}"
        elif theirs.task.max_k != ours.task.max_k:
            cause = f"its K can reach {theirs.task.max_k}, and theirs {ours.task.max_k}"
        elif theirs.task.reported_as != ours.task.reported_as:
            cause = "one has a single exposure, and the other several"
        elif differ := [n for n in ("w", "C", "alpha") if _labels_differ(ours, theirs, n)]:
            cause = f"{listing(differ)} would be for other positions"
        else:
            return
        raise InputError(
            f"This test cannot be compared with the controls', since {cause}. "
            "They saw different displays or exposures."
        )


def _described_columns(bound: BoundModel) -> list[str]:
    """The covariates, and age, which matters to anyone who uses norms even if no formula has it."""
    frame, found = bound.frame, [n for n in bound.covariates if n not in PER_TRIAL]
    age = match_column("age", frame.columns)
    if age and frame[age].dtype.kind in "iuf" and age not in found:
        return [*found, age]
    return found


def _displays(trials: xr.Dataset) -> set[str]:
    kinds = labels(pd.Series(display_types(trials)))
    return set(kinds.where(trials["masked"].values, kinds + " unmasked"))


def _labels_differ(ours: BoundModel, theirs: BoundModel, name: str) -> bool:
    both = [each.parameters[name].labels for each in (ours, theirs) if name in each.parameters]
    return len(both) == 2 and both[0] != both[1]
