"""A model's structure: its parameters and their predictors, apart from any responses.

It is worked out once, from real trials or from planned ones, and serves any others afterwards.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data import covariate_frame
from tva_bayes.data.dataset import refuse_dropped
from tva_bayes.data.names import find_column
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import Array
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.priors import Prior, normal
from tva_bayes.model.draws import Draws
from tva_bayes.model.formulas.functions import Summaries
from tva_bayes.model.formulas.predictors import Effect, Predictor
from tva_bayes.tasks.task import Task

if TYPE_CHECKING:  # `Model.to_pymc` needs this module.
    from tva_bayes.model.specification import Model

MOST_TRIALS = 100_000
MOST_GROUP_TRIALS = 2_000_000


class Cells(NamedTuple):
    """What formulas and deviations add to one parameter, for each set of trials that share it."""

    place: Array
    """(cell, term, label): in the effects and then the deviations, all end to end."""
    weight: Array
    """(cell, term)."""


class Placement(NamedTuple):
    """For some rows of a table, by parameter. A model with one cell throughout has none."""

    cells: dict[str, Cells]
    cell_of_row: dict[str, Integers]


class Arranged(NamedTuple):
    """Some trials, ready for the equations."""

    cells: dict[str, Cells]
    shown: Any
    """As the task has arranged them."""


def _end_to_end(sizes: Mapping[str, int]) -> dict[str, slice]:
    stops = np.cumsum(list(sizes.values()), dtype=int).tolist()
    return {name: slice(stop - sizes[name], stop) for name, stop in zip(sizes, stops, strict=True)}


@dataclass(frozen=True, eq=False)
class Structure:
    stated: Model
    """As it was given."""
    model: Model
    """With the choices that it left to the trials."""
    is_group: bool
    """Whether subjects are partially pooled. If not, all trials count as one person's."""
    task: Task[Any, Any]
    predictors: Mapping[str, Predictor]
    notes: tuple[str, ...]
    summaries: Summaries

    @staticmethod
    def of(
        stated: Model, trials: xr.Dataset, *, group: bool = False, is_given: bool = False
    ) -> Structure:
        """`is_given` is for parameters that are known, and need not be told apart by the trials."""
        limit = MOST_GROUP_TRIALS if group else MOST_TRIALS
        if (count := trials.sizes["trial"]) > limit and not is_given:
            raise InputError(f"One fit takes at most {limit:,} trials, not {count:,}.")
        refuse_dropped(trials, stated.columns)
        stated = stated.for_trials(trials)
        model, notes = stated.kind.resolve(stated, trials, group=group)
        task = model.kind(model, trials, group=group, is_given=is_given)
        return Structure.around(task, stated, model, trials, notes)

    @staticmethod
    def around(
        task: Task[Any, Any],
        stated: Model,
        model: Model,
        trials: xr.Dataset,
        notes: list[str],
        summaries: Summaries | None = None,
    ) -> Structure:
        summaries, group = dict(summaries or {}), task.is_group
        formulas, frame = model.formula_by_parameter(), covariate_frame(trials)
        reference = {find_column(name, frame.columns): v for name, v in model.reference.items()}
        predictors = {
            name: Predictor(parameter, formulas.get(name), frame, reference, summaries, group=group)
            for name, parameter in task.parameters.items()
        }
        return Structure(stated, model, group, task, predictors, (*notes, *task.notes), summaries)

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """Those that are estimated."""
        return self.task.parameters

    @property
    def has_cells(self) -> bool:
        """Whether parameters can differ between trials. If one can, all are treated alike."""
        return self.is_group or bool(self.model.formulas)

    @functools.cached_property
    def signature(self) -> str:
        """Structures with the same signature share compiled code, whatever their formulas say."""
        fixed = {name: value.tolist() for name, value in self.task.fixed.items()}
        spreads = [self.spread_of(name).prior for name in self.pooled]
        kind = type(self.task).__name__, self.is_group, self.has_cells
        return repr((kind, self.parameters, fixed, spreads, self.task.signature))

    def sources(self, column: str) -> list[str]:
        """The estimated parameters that a column of the estimates follows from."""
        return self.task.sources(Column.of(column).quantity)

    # Formulas

    @functools.cached_property
    def factors(self) -> list[str]:
        """The columns whose levels the formulas tell apart."""
        names = (name for p in self.predictors.values() for t in p.terms for name in t.factors)
        return [name for name in dict.fromkeys(names) if name != "subject"]

    @functools.cached_property
    def covariates(self) -> list[str]:
        """The other columns in the formulas."""
        names = (n for p in self.predictors.values() for t in p.terms for n in t.columns.values())
        return [name for name in dict.fromkeys(names) if name not in ("subject", *self.factors)]

    def factors_of(self, column: str) -> set[str]:
        """Those that a column of the estimates depends on."""
        predictors = (self.predictors[name] for name in self.sources(column))
        return {name for p in predictors for terms in p.terms for name in terms.factors}

    @property
    def with_effects(self) -> dict[str, Predictor]:
        return {name: predictor for name, predictor in self.predictors.items() if predictor.names}

    @functools.cached_property
    def effect_places(self) -> dict[str, slice]:
        """Where each parameter's lie among the `effects`: by column of its formula, then label."""
        return _end_to_end({k: len(p.names) * p.parameter.size for k, p in self.predictors.items()})

    def effects_on(self, name: str, drawn: Draws) -> Array:
        """(column, label): the coefficients of a parameter's formula."""
        place = self.effect_places[name]
        index = np.arange(place.start, place.stop).reshape(-1, self.parameters[name].size)
        assert drawn.effects is not None
        return drawn.effects[..., index]

    def for_each_effect(self, values: Mapping[str, Floats]) -> Floats:
        """Numbers for each column of each formula, spread out like the `effects`."""
        parts = (np.repeat(values[k], p.parameter.size) for k, p in self.with_effects.items())
        return np.concatenate([np.empty(0), *parts])

    def effect_prior(self, name: str) -> Prior:
        """The prior on each fixed effect, for a step of `Predictor.step` in its column."""
        text = self.model.priors.get(f"{name}.effect")
        return Prior.parse(text) if text else normal(0, self.parameters[name].effect_size)

    @functools.cached_property
    def effect_priors(self) -> tuple[Floats, Floats]:
        """The mean and SD of each of the `effects`."""
        means, sds = {}, {}
        for name, predictor in self.with_effects.items():
            mean, sd = self.effect_prior(name).arguments
            means[name] = mean * predictor.unit_effects / predictor.step
            sds[name] = sd / predictor.step
        return self.for_each_effect(means), self.for_each_effect(sds)

    # Differences between subjects

    @functools.cached_property
    def varying(self) -> list[Effect]:
        """All that differs between subjects."""
        return [effect for predictor in self.predictors.values() for effect in predictor.varying]

    @property
    def pooled(self) -> list[str]:
        """The parameters that differ between subjects."""
        return [name for name, predictor in self.predictors.items() if predictor.varying]

    @functools.cached_property
    def deviation_columns(self) -> dict[str, slice]:
        """Where each parameter's deviations lie in a subject's row: by effect, then by label."""
        predictors = self.predictors.items()
        return _end_to_end({k: len(p.varying) * p.parameter.deviations for k, p in predictors})

    @functools.cached_property
    def varying_of_column(self) -> Integers:
        """For each of a subject's deviations, its position in `varying`."""
        sizes = [self.parameters[effect.parameter].deviations for effect in self.varying]
        return np.repeat(np.arange(len(sizes)), sizes)

    @functools.cached_property
    def correlated_blocks(self) -> list[list[int]]:
        """Sets of correlated effects, as positions in `varying`."""
        blocks: dict[str, list[int]] = {}
        for position, effect in enumerate(self.varying):
            blocks.setdefault(effect.block, []).append(position)
        return [members for block, members in blocks.items() if block and len(members) > 1]

    def spread_of(self, name: str) -> Parameter:
        """The SDs between subjects of a parameter's varying effects, each for its step."""
        text = self.model.priors.get(f"{name}.spread")
        prior = Prior.parse(text) if text else normal(0, self.parameters[name].effect_size)
        labels = tuple(effect.term for effect in self.predictors[name].varying)
        return Parameter(f"{name}_spread", prior, 0, labels=labels)

    # Any trials

    def place(self, frame: pd.DataFrame, subject: Integers) -> Placement:
        """The cells of some rows. `subject` is each row's position among the deviations."""
        found = Placement({}, {})
        effects = max(place.stop for place in self.effect_places.values()) if self.has_cells else 0
        for name, predictor in self.predictors.items() if self.has_cells else ():
            if (parameter := predictor.parameter).is_histogram:
                continue
            first, found.cell_of_row[name], x, z = predictor.cells(frame, subject)
            fixed = np.arange(effects)[self.effect_places[name]].reshape(-1, parameter.size)
            columns = self.deviation_columns[name]
            own = np.arange(columns.start, columns.stop).reshape(-1, parameter.deviations)
            own = own[:, list(parameter.deviation_of or range(parameter.size))]
            own = effects + own + len(self.varying_of_column) * subject[first, None, None]
            place = np.concatenate(
                [np.broadcast_to(fixed, (len(first), *fixed.shape)), own], axis=1
            )
            found.cells[name] = Cells(place, np.hstack([x, z]))
        return found

    def arrange(self, trials: xr.Dataset, subject: Integers | None = None) -> Arranged:
        """By default, the trials are those of the first person among the deviations."""
        subject = np.zeros(trials.sizes["trial"], np.int64) if subject is None else subject
        placed = (
            self.place(covariate_frame(trials), subject) if self.has_cells else Placement({}, {})
        )
        return Arranged(placed.cells, self.task.arrange(trials, placed.cell_of_row))
