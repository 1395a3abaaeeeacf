"""A planned study: its people, its effects, and how well its trials measure them."""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from tva_bayes.analysis.planning.effects import Effect, planned_effects
from tva_bayes.analysis.planning.information import information
from tva_bayes.analysis.planning.populations import Population
from tva_bayes.analysis.prediction.paradigms import resized
from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.families.catalogue import Column
from tva_bayes.model.bound import bind
from tva_bayes.model.extending import measured_parameters
from tva_bayes.model.formulas.predictors import INTERCEPT

STUDIES = {
    "between": "two groups, each tested once",
    "within": "one group, tested in two conditions",
    "mixed": "two groups, each tested twice, of which one changes",
}
USUAL_CHANGE_SD = 0.5
"""How much people differ in their change, as a share of how much they differ."""

_PEOPLE, _TRIALS = 100, 1000
_OCCASION = "planned_occasion"
_NO_INFORMATION = 1e4  # Error variance, over that between people.


class PlannedStudy:
    """Between groups, an effect is on people's values. Otherwise it is on their changes.

    The study's formulas are taken to test it on every measured parameter, as most studies' do.
    """

    def __init__(
        self,
        population: Population,
        design: xr.Dataset,
        effects: Mapping[str, float | str],
        study: str,
        change_sd: float | None,
        seed: int,
    ) -> None:
        check_seed(seed)
        if study not in STUDIES:
            raise unknown("kind of study", study, STUDIES)
        if change_sd is not None and (study == "between" or not 0 < change_sd <= 10):
            raise InputError(
                f"{option('change_sd')} is above 0, at most 10, and for people tested twice."
            )
        self.population, self.study, self.change_sd = population, study, change_sd
        self._trials = trials = resized(design, _TRIALS)
        self.structure = self.without_effects = once = population.structure(trials, [])
        once.task.refuse_to_predict(trials)
        spreads = {name: population.spreads[name].mean().reshape(1, 1) for name in once.pooled}
        drawn = dataclasses.replace(population.typical(once), spreads=spreads)
        self.effects = planned_effects(bind(once, trials), drawn, effects)
        affected = (effect.parameter for effect in self.effects)
        self.tested = list(dict.fromkeys([*measured_parameters(once), *affected]))
        if study != "between":
            trials = xr.concat(
                [trials.assign({_OCCASION: trials["line"] * 0.0 + i}) for i in (0, 1)], "trial"
            )
            formula = f"{' + '.join(self.tested)} ~ 1 + (1 + {_OCCASION} || subject)"
            self.structure = population.structure(trials, [formula])
        scales = [self._spread(e.parameter, e.term).mean() for e in self.structure.varying]
        self._scales = np.array(scales)[self.structure.varying_of_column]
        rng = np.random.default_rng(seed)
        affected_groups = [True] if study == "within" else [False, True]
        self._information = [self._measure(trials, each, rng) for each in affected_groups]

    def _spread(self, name: str, term: str) -> Floats:
        population = self.population
        if term == INTERCEPT:
            return np.asarray(population.spreads[name])
        if self.change_sd is None and name in population.change_spreads:
            return np.asarray(population.change_spreads[name])
        return np.asarray((self.change_sd or USUAL_CHANGE_SD) * population.spreads[name])

    def spread_of(self, effect: Effect) -> Floats:
        """The SD between people of what an effect is on: a pilot's draws of it, or one value."""
        return self._spread(effect.parameter, INTERCEPT if self.study == "between" else _OCCASION)

    def assumptions(self) -> Iterator[str]:
        """What the power rests on, in words."""
        people = self.population.people(self._trials, 4000, np.random.default_rng(0))
        ranges = []
        for name in people.columns:
            if Column.of(name).about.is_marked:
                low, middle, high = np.quantile(people[name], [0.16, 0.5, 0.84])
                unit = f" {Column.of(name).about.unit}".rstrip()
                ranges.append(f"{name} {middle:.3g}{unit} ({low:.3g} to {high:.3g})")
        if self.population.about:
            yield f"The population is that of a group fit of {self.population.about}."
        yield f"The median person, and the middle two thirds of people, have {', '.join(ranges)}."
        for effect in self.effects if self.study != "between" else ():
            share = self.spread_of(effect).mean() / self._spread(effect.parameter, INTERCEPT).mean()
            yield (
                f"The SD between people of the change in {effect.quantity} is {share:.2f} times "
                "that of its value."
            )

    def _columns(self, name: str) -> tuple[list[int], list[int]]:
        """A parameter's places among the deviations: of its value, and of what effects are on."""
        place = self.structure.deviation_columns[name]
        columns, width = range(place.start, place.stop), self.structure.parameters[name].deviations
        return list(columns[:width]), list(columns[-width:])

    def _measure(self, trials: xr.Dataset, is_affected: bool, rng: np.random.Generator) -> Floats:
        """For some people, the information in one trial of each condition."""
        scores = rng.standard_normal((_PEOPLE // 2, len(self._scales)))
        deviations = np.vstack([scores, -scores]) * self._scales
        for effect in self.effects if is_affected else ():
            value, changed = (own[effect.label] for own in self._columns(effect.parameter))
            deviations[:, changed] += effect.offset
            if value != changed:  # A person's value is their average over both conditions.
                deviations[:, value] += effect.offset / 2
        typical = self.population.typical(self.structure)
        found = information(self.structure, typical, deviations, self._scales, trials, rng)
        return found * trials.sizes["trial"] / _TRIALS

    def error_variance(self, effect: Effect, trials: int, people: int) -> float:
        """What measurement adds to one person's variance, as a group fit sees it.

        That includes what it loses by having to tell this effect from those on other parameters.
        """
        tested = [column for name in self.tested for column in self._columns(name)[1]]
        own = self._columns(effect.parameter)[1][effect.label]
        priors = [
            self.structure.effect_prior(name).arguments[1] ** -2.0
            for name in self.tested
            for _ in self._columns(name)[1]
        ]
        from_priors = np.diag(np.where(np.equal(tested, own), 1e-12, priors))
        variances, groups = [], len(self._information)
        for one_trial in self._information:
            each = trials * one_trial
            precision = np.linalg.solve(np.eye(len(self._scales)) + each * self._scales**2, each)
            of_effects = precision.mean(axis=0)[np.ix_(tested, tested)]
            covariance = np.linalg.inv(of_effects + from_priors * groups / people)
            variances.append(np.diag(covariance)[tested.index(own)])
        error = float(np.mean(variances) - self._scales[own] ** 2)
        if not error < _NO_INFORMATION * self._scales[own] ** 2:
            raise InputError(f"This design says next to nothing about {effect.quantity}.")
        return max(error, 1e-12)
