"""The people whom a study is planned for, as the population of a group model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.prediction.people import people_for
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.data import covariate_frame
from tva_bayes.families.capacities import between_cutpoints, cutpoints_of
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import NUMPY, Arrays
from tva_bayes.families.parameter import Parameter
from tva_bayes.model.draws import Draws
from tva_bayes.model.formulas.predictors import INTERCEPT
from tva_bayes.model.people import new_subjects, typical_subject
from tva_bayes.model.results import row_columns, row_values
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Structure
from tva_bayes.tasks.catalogue import task_name
from tva_bayes.tasks.racing.parameters import ONE_EXPOSURE
from tva_bayes.tasks.task import Task

_PEOPLE = 4000
_LEAST_SPREAD = 0.2  # Of a large effect, for parameters in which simulated people are all alike.
_USUAL_WEIGHT_SPREAD = 0.3


class Population(NamedTuple):
    """Independent normal deviations around a typical person."""

    task: Task[Any, Any]
    model: Model
    """Without formulas."""
    base: Arrays
    """As (1, label)."""
    spreads: Arrays
    """By parameter, the SD between people: a pilot's draws of it, or else one value."""
    change_spreads: Arrays
    """Likewise for people's change between two conditions, where a pilot tells it."""
    about: str

    @classmethod
    def of(
        cls,
        source: xr.DataTree | Norms | Mapping[str, Any] | None,
        design: xr.Dataset,
        model: Model | None,
        controls: Mapping[str, Any] | None = None,
    ) -> Population:
        if not isinstance(source, xr.DataTree | Norms):
            if controls:
                raise InputError("Controls can only be chosen from a pilot fit or norms.")
            return _plausible(design, model or Model(), source or {})
        if model is not None:
            raise InputError("A pilot fit or norms know their own model, so leave the model out.")
        norms = Norms.of(source)
        if (task := task_name(design)) != norms.bound.model.task:
            raise InputError(f"The pilot is of {norms.bound.model.task}, but the design of {task}.")
        return _of_norms(norms, controls)

    def structure(self, trials: xr.Dataset, formulas: list[str]) -> Structure:
        model = self.model.replace(formulas=formulas)
        return Structure.around(self.task, model, model, trials, [])

    def typical(self, structure: Structure) -> Draws:
        """As one draw, with no effects."""
        return Draws(self.base, np.zeros((1, len(structure.effect_priors[0]))))

    def people(self, design: xr.Dataset, count: int, rng: np.random.Generator) -> pd.DataFrame:
        """Some of them, in the columns of `estimates.csv`."""
        structure = self.structure(design, [])
        spreads = {name: rng.choice(self.spreads[name], (count, 1)) for name in structure.pooled}
        drawn = replace(self.typical(structure)[np.zeros(count, int)], spreads=spreads)
        drawn = new_subjects(structure, drawn, 1, rng)
        columns = row_columns(structure, drawn, covariate_frame(design)[:1])
        return pd.DataFrame({k: v[:, 0] for k, v in columns.items() if structure.sources(k)})


def _of_norms(norms: Norms, controls: Mapping[str, Any] | None) -> Population:
    if not norms.converged:
        raise InputError("That group fit did not converge, so nothing can be planned from it.")
    bound, drawn, chosen = norms.bound, norms.drawn, norms.controls(controls)
    others = [name for name in bound.factors if name not in chosen]
    rows = norms.conditions.grid(others).assign(**chosen)
    values = row_values(bound, typical_subject(bound, drawn), rows)
    base = {}
    for name, parameter in bound.parameters.items():
        if not (parameter.is_offset or parameter.is_histogram):
            mean = parameter.link(values[name], NUMPY).mean(axis=(0, 1))
            base[name] = parameter.unlink(mean[None], NUMPY)
    if "cutpoints" in drawn.base:
        base |= _histogram(drawn.base["cutpoints"].mean(axis=0) - values["K"].mean())
    spreads, changes = {}, {}
    for name in bound.pooled:
        for effect, draws in zip(
            bound.predictors[name].varying, drawn.spreads[name].T, strict=True
        ):
            if effect.term == INTERCEPT:
                spreads[name] = draws
            elif effect.step == 1:
                changes[name] = draws
    model = bound.model.replace(formulas=(), reference={})
    return Population(bound.task, model, base, spreads, changes, norms.in_words(chosen))


def _histogram(cutpoints: Floats) -> Arrays:
    m = between_cutpoints(cutpoints, len(cutpoints) + 1, NUMPY)
    return {"cutpoints": cutpoints[None], "m": m[None]}


def _plausible(design: xr.Dataset, stated: Model, given: Mapping[str, Any]) -> Population:
    """The normal population nearest to the people of `draw_population`."""
    if stated.formulas:
        raise InputError("The planned study makes its own formulas, so leave them out.")
    structure = Structure.of(stated, design, group=True)
    model, task = structure.model, structure.task
    people = people_for(design, _PEOPLE, model.replace(max_k=task.max_k or None), 0, given)
    if task.reported_as and "C" in task.parameters:  # With one exposure, C stands for both.
        lead = np.median(design["exposure"]) - people.get("t0", 0)
        speeds = [name for name in people.columns if Column.of(name).quantity == "C"]
        people[speeds] = people[speeds].mul(np.maximum(lead, 1) / ONE_EXPOSURE, axis=0)
    base: Arrays = {}
    spreads = {}
    for name, parameter in structure.parameters.items():
        if parameter.is_histogram:
            cutpoints, spreads["K"] = _ordinal(people, parameter.size)
            base |= _histogram(cutpoints)
        elif not parameter.is_offset:
            linked = _on_link(people, parameter, given)
            base[name] = parameter.unlink(linked.mean(axis=0, keepdims=True), NUMPY)
            spreads[name] = linked.std(axis=0).mean(keepdims=True)
    for name in structure.pooled:
        if spreads.get(name, np.zeros(1)).max() < 1e-9:
            spreads[name] = np.array([_LEAST_SPREAD * structure.parameters[name].effect_size])
    return Population(task, model, base, spreads, {}, "")


def _ordinal(people: pd.DataFrame, max_k: int) -> tuple[Floats, Floats]:
    """The median person's cutpoints, and the SD of people's places among them."""
    m = people[[Column("m", str(k)) for k in range(1, max_k + 1)]].to_numpy()
    k = m @ np.arange(1, max_k + 1)
    shares = np.maximum(m[k.argsort()[len(k) // 2]], 1e-4)
    cutpoints, places = cutpoints_of(shares / shares.sum()), np.linspace(-6, 6, 241)
    mean_k = between_cutpoints(cutpoints - places[:, None], max_k, NUMPY) @ np.arange(1, max_k + 1)
    low, high = np.interp(np.quantile(k, [0.1587, 0.8413]), mean_k, places)
    return cutpoints, np.array([(high - low) / 2])


def _on_link(people: pd.DataFrame, parameter: Parameter, given: Mapping[str, Any]) -> Floats:
    """(person, label)."""
    if parameter.name == "w":
        if "laterality" in people and parameter.size == 1:
            left = people[["laterality"]].to_numpy().clip(0.01, 0.99)
            sign = 1 if parameter.labels[0].lower() == "right" else -1  # Its label is the second.
            return np.asarray(sign * np.log(left / (1 - left)) / np.sqrt(2))
        scores = np.array([[-1.0], [1.0]]).repeat(parameter.size, axis=1)
        return np.asarray(scores * given.get("weight_spread", _USUAL_WEIGHT_SPREAD), float)
    names = [Column(parameter.name, label) for label in parameter.labels or [""]]
    usual = people.get(parameter.name, people.get(parameter.key, parameter.start[0]))
    values = pd.DataFrame({name: people.get(name, usual) for name in names}, people.index)
    margin = 1e-3 * parameter.magnitude
    inside = values.to_numpy().clip(parameter.lower + margin, parameter.upper - margin)
    return np.asarray(parameter.link(inside, NUMPY))
