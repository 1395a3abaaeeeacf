"""A model made concrete for some trials: its parameters, predictors and the arrays they need."""

import functools
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from tva_bayes.data import covariate_frame
from tva_bayes.data.dataset import refuse_dropped
from tva_bayes.data.names import find_column
from tva_bayes.errors import InputError, unknown
from tva_bayes.model.inventory import ONE_EXPOSURE, Inventory
from tva_bayes.model.maths import Arrays
from tva_bayes.model.predictors import Effect, Predictor
from tva_bayes.model.specification import Model
from tva_bayes.race.rows import Floats, Integers, distinct_rows

MOST_TRIALS = 100_000
MOST_GROUP_TRIALS = 2_000_000
RATE_PARAMETERS = ("C", "alpha", "w")


class Tables(NamedTuple):
    """What the equations need to make the tables of rates, m and thresholds for some trials."""

    data: Arrays
    index: Integers  # type: ignore[assignment]
    """(trial, 3): each trial's row in the three tables."""
    lengths: tuple[int, ...]
    exposure: Floats
    target: NDArray[np.bool_]
    distractor: NDArray[np.bool_]


class Design(Inventory):
    """With `group` the subjects are partially pooled. Without, all trials count as one person's."""

    def __init__(self, model: Model, trials: xr.Dataset, *, group: bool = False) -> None:
        limit = MOST_GROUP_TRIALS if group else MOST_TRIALS
        if trials.sizes["trial"] > limit:
            raise InputError(
                f"One fit takes at most {limit:,} trials, not {trials.sizes['trial']:,}."
            )
        super().__init__(model, trials, group=group)
        self.trials = trials
        refuse_dropped(trials, model.columns)
        self.frame = covariate_frame(trials)
        self.subjects = list(self.frame["subject"].unique()) if group else []
        columns = list(self.frame.columns)
        reference = {find_column(name, columns): level for name, level in model.reference.items()}
        self.predictors = {
            name: Predictor(parameter, self.formulas.get(name), self.frame, reference, group=group)
            for name, parameter in self.parameters.items()
        }

    @functools.cached_property
    def effects(self) -> list[Effect]:
        return [effect for predictor in self.predictors.values() for effect in predictor.effects]

    @functools.cached_property
    def deviation_columns(self) -> dict[str, slice]:
        """Where each parameter's deviations lie in a subject's row: by effect, then by label."""
        columns, start = {}, 0
        for name, predictor in self.predictors.items():
            count = len(predictor.effects) * predictor.parameter.deviations
            columns[name] = slice(start, start + count)
            start = columns[name].stop
        return columns

    @functools.cached_property
    def signature(self) -> str:
        """Designs with the same signature differ only in data, and share compiled code."""
        model = self.model.replace(name="", method="nuts", reference={}, alphabet=None).to_dict()
        terms = {name: predictor.contrasts for name, predictor in self.predictors.items()}
        fixed = {name: value.tolist() for name, value in self.fixed.items()}
        parts = self.parameters, self.sharing, self.effects, self.max_k, len(self.subjects)
        return json.dumps(
            [model, terms, fixed, repr(parts), bool(self.own_exposure)], sort_keys=True
        )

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

    @functools.cached_property
    def unit_of_trial(self) -> Integers:
        codes = [pd.factorize(self.frame[name], sort=True)[0] for name in self.factors]
        return distinct_rows(np.column_stack([pd.factorize(self.frame["subject"])[0], *codes]))[1]

    @functools.cached_property
    def units(self) -> pd.DataFrame:
        """A row for each subject and combination of factors, with covariates at their mean."""
        unit = self.unit_of_trial
        table = self.frame[["subject", *self.factors]].iloc[np.unique(unit, return_index=True)[1]]
        means = {n: np.bincount(unit, self.frame[n]) / np.bincount(unit) for n in self.covariates}
        return table.reset_index(drop=True).assign(**means)

    def subject_index(self, frame: pd.DataFrame) -> Integers:
        if not self.group:
            return np.zeros(len(frame), np.int64)
        index = pd.Index(self.subjects).get_indexer(pd.Index(frame["subject"]))
        for row in np.flatnonzero(index < 0):
            raise unknown("fitted subject", frame["subject"].iloc[row], self.subjects)
        return np.asarray(index, np.int64)

    def cells(self, frame: pd.DataFrame, subject: Integers | None = None) -> Arrays:
        """The data with which `parameter_values` gives a value for each row of `frame`."""
        subject = self.subject_index(frame) if subject is None else subject
        return {k: v for p in self.predictors.values() for k, v in p.cells(frame, subject).items()}

    @functools.cached_property
    def own_tables(self) -> Tables:
        return self.tables(self.trials)

    def tables(self, trials: xr.Dataset, subject: Integers | None = None) -> Tables:
        """Arrange any trials, fitted or not, so that nothing is computed twice."""
        frame = self.frame if trials is self.trials else covariate_frame(trials)
        target, distractor = trials["target"].values, trials["distractor"].values
        unmasked = ~trials["masked"].values
        data = self.cells(frame, subject) | self._places(target, distractor, unmasked)

        threshold = [*(parameter.name for parameter in self.threshold.parameters), "persistence"]
        groups = [
            (RATE_PARAMETERS, {"target": target, "distractor": distractor}),
            ((*self.capacity.names, "lapse"), {}),
            (threshold, {"unmasked": unmasked}),
        ]
        index, lengths = [], []
        for names, inputs in groups:
            cells = {key: data[key] for name in names if (key := f"{name}_cell") in data}
            columns = [np.zeros(len(frame), np.int64), *cells.values(), *inputs.values()]
            first, row = distinct_rows(np.column_stack(columns))
            data |= {key: cell[first] for key, cell in cells.items()}
            data |= {key: flags[first].astype(float) for key, flags in inputs.items()}
            index.append(row)
            has_rows = cells or "target" in inputs or (inputs and self.has("persistence"))
            lengths.append(len(first) if has_rows else 1)
            index[-1] *= bool(has_rows)
        for name, predictor in self.predictors.items():
            if predictor.names:
                data |= {f"{name}_step": predictor.step, f"{name}_unit": predictor.unit_effects}
                data[f"{name}_to_reference"] = predictor.to_reference
        return Tables(
            data, np.column_stack(index), tuple(lengths), self._exposure(frame), target, distractor
        )

    def has(self, name: str) -> bool:
        return name in self.parameters or name in self.fixed

    def _places(
        self, target: NDArray[np.bool_], distractor: NDArray[np.bool_], unmasked: NDArray[np.bool_]
    ) -> Arrays:
        if distractor.any() and not self.has("alpha"):
            raise InputError("The fit saw no distractors, so it cannot predict displays with them.")
        if unmasked.any() and not self.has("persistence") and self.trials["masked"].values.all():
            raise InputError("The fit saw no unmasked displays, so it cannot predict them.")
        shown, data = (target | distractor).any(axis=0), {}
        for name, used in ("C", shown), ("alpha", distractor.any(axis=0)), ("w", shown):
            if self.has(name) and self.sharing[name].labels:
                data[f"{name}_place"] = self.sharing[name].groups_of(used, name)
        if "w_place" in data:
            data["w_basis"] = np.ascontiguousarray(
                self.sharing["w"].contrasts()[:, data.pop("w_place")]
            )
        return data

    def _exposure(self, frame: pd.DataFrame) -> Floats:
        exposure = frame["exposure"].to_numpy(float)
        if not self.own_exposure:
            return exposure
        typical = np.median(list(self.own_exposure.values()))
        ratio = exposure / frame["subject"].map(self.own_exposure).fillna(typical).to_numpy(float)
        if frame is not self.frame and abs(np.median(ratio) - 1) > 0.1:
            raise InputError("The fit saw one exposure, so it cannot predict others.")
        return np.asarray(ONE_EXPOSURE * ratio)
