"""The parameters that a model has for a given design, with their priors, bounds and values."""

import math
from dataclasses import replace

import numpy as np
import xarray as xr

from tva_bayes.data import exposure_levels
from tva_bayes.errors import InputError
from tva_bayes.model.capacities import CAPACITIES, HISTOGRAM_PRIOR, ORDINAL
from tva_bayes.model.defaults import resolve
from tva_bayes.model.parameters import Parameter, lognormal, normal
from tva_bayes.model.places import Sharing
from tva_bayes.model.priors import Prior
from tva_bayes.model.specification import Model
from tva_bayes.model.thresholds import THRESHOLDS
from tva_bayes.race.rows import Floats

ONE_EXPOSURE = 100.0
"""What a subject's only exposure counts as, from t0 on, so that C stands for effectiveness."""

# A slow person's empty reports look like lapses, so one person's prior leans toward none.
_LAPSE_PRIOR = Prior("beta", (0.5, 12))
_TYPICAL_LAPSE_PRIOR = Prior("beta", (1, 15))
# A cell that is all but empty puts its cutpoints far out, so a group's prior is less sparse.
_TYPICAL_HISTOGRAM_PRIOR = Prior("dirichlet", (6.0,))
_LEAST_TYPICAL_CONCENTRATION = 0.3
# One subject's prior rules out more, but a population on the log scale would not. A threshold that
# varied by 100 ms could then stand in for lapses, and give the posterior a second peak.
_LARGEST_POOLED_SIGMA0 = 50.0


def has_one_exposure(exposure: Floats) -> bool:
    """Whether, apart from jitter and a few mistimed trials, all exposures are the same."""
    if not len(exposure) or np.subtract(*np.percentile(exposure, [90, 10])) > 0.5 * exposure.mean():
        return False
    counts = np.unique(exposure_levels(exposure), return_counts=True)[1]
    return bool(counts.max() >= 0.95 * len(exposure))


class Inventory:
    """`parameters` are estimated and `fixed` are not. `notes` tell what the design left out.

    `stated` is the model as given, and `model` has the choices that it left to the trials.
    """

    def __init__(self, model: Model, trials: xr.Dataset, *, group: bool) -> None:
        self.stated, self.group = model, group
        model, self.notes = resolve(model, trials, group=group)
        self.model = model
        self.capacity, self.threshold = CAPACITIES[model.capacity], THRESHOLDS[model.threshold]
        self.formulas = model.formula_by_parameter()
        if group and model.capacity == "free" and "m" not in model.fixed:
            self.capacity = ORDINAL
        target, distractor = trials["target"].values, trials["distractor"].values
        shown = target | distractor
        largest = int(shown.sum(axis=1).max(initial=1)) if len(shown) else shown.shape[1]
        self.max_k = min(largest, model.max_k or largest)
        self.most_targets = int(target.sum(axis=1).max(initial=1))

        positions = np.flatnonzero(shown.any(axis=0) | (len(shown) == 0)) + 1
        with_distractor = np.flatnonzero(distractor.any(axis=0)) + 1
        for region, members in model.regions.items():
            if not members or max(members) > shown.shape[1]:
                raise InputError(
                    f"The region {region} must list positions from 1 to {shown.shape[1]}."
                )
        self.sharing = {
            "w": Sharing.of(model.weights, positions, model.regions),
            "C": Sharing.of(model.speed, positions, model.regions),
            "alpha": Sharing.of(model.selectivity, with_distractor, model.regions),
        }
        self.own_exposure = self._own_exposures(trials)

        self.parameters: dict[str, Parameter] = {}
        self.fixed: dict[str, Floats] = {}
        for parameter in self._candidates(trials, largest):
            if parameter.name in model.fixed:
                self.fixed[parameter.name] = self._fixed_value(parameter)
            else:
                self.parameters[parameter.name] = _customise(parameter, model)
        self._note_missing()
        if self.own_exposure and self.threshold.location:
            self.fixed[self.threshold.location.name] = np.zeros(1)

    @property
    def is_ordinal(self) -> bool:
        return self.capacity is ORDINAL

    def _own_exposures(self, trials: xr.Dataset) -> dict[str, float]:
        """Each subject's exposure, if one each is all there is and t0 is unknown."""
        location = self.threshold.location
        if (
            not location
            or location.name in self.model.fixed
            or len(set(trials["masked"].values)) != 1
        ):
            return {}
        exposures = {}
        for subject, exposure in trials["exposure"].to_series().groupby(trials["subject"].values):
            if not has_one_exposure(exposure.to_numpy()):
                return {}
            exposures[str(subject)] = float(exposure.median())
        return exposures

    def _candidates(self, trials: xr.Dataset, largest: int) -> list[Parameter]:
        model, sharing = self.model, self.sharing
        found = [Parameter("C", lognormal(50, 1), 0, labels=sharing["C"].labels)]
        if trials["distractor"].values.any():
            labels = sharing["alpha"].labels
            found.append(Parameter("alpha", lognormal(0.6, 1), 0, labels=labels, attainable=True))
        if len(sharing["w"].labels) > 1 and largest > 1:
            labels = sharing["w"].labels[1:]
            found.append(Parameter("w", normal(0, 1), labels=labels, variable="w_contrast"))
        if model.lapses:
            prior = _TYPICAL_LAPSE_PRIOR if self.group else _LAPSE_PRIOR
            found.append(Parameter("lapse", prior, 0, 1, scale=1.5, attainable=True))
        if model.guessing:
            labels = (*map(str, range(self.most_targets)), "all")
            guess = Parameter("guess", lognormal(0.2, 1.5), 0, labels=labels, attainable=True)
            # People differ in how much they guess blindly, and in how much they add to a report.
            found.append(replace(guess, scale=1, deviation_of=(0, *[1] * self.most_targets)))
        if not trials["masked"].values.all() and not self.own_exposure:
            found.append(Parameter("persistence", lognormal(100, 0.8), 0, attainable=True))
        for parameter in reversed(self.threshold.parameters):
            is_left_to_us = parameter.name not in (*model.priors, *model.bounds, *model.fixed)
            if self.group and parameter.name == "sigma0" and is_left_to_us:
                found.append(replace(parameter, upper=_LARGEST_POOLED_SIGMA0))
            elif not (self.own_exposure and parameter is self.threshold.location):
                found.append(parameter)
        if self.max_k > self.capacity.lowest:
            default = _typical_prior(self.max_k) if self.is_ordinal else HISTOGRAM_PRIOR
            histogram = Prior.parse(model.priors["m"]) if "m" in model.priors else default
            for parameter in self.capacity.parameters(self.max_k, histogram):
                if model.lapses and parameter.key in ("K", "m"):
                    parameter = replace(parameter, variable=f"{parameter.name}_attentive")
                if not parameter.is_offset or self.is_ordinal or "K" in self.formulas:
                    found.append(parameter)
        return found

    def _fixed_value(self, parameter: Parameter) -> Floats:
        name = parameter.name
        value = np.atleast_1d(np.array(self.model.fixed[name], dtype=float))
        count = parameter.size + (name == "w")
        if len(value) != count and (len(value) != 1 or name == "m"):
            raise InputError(f"{name} is fixed at {len(value)} values, but has {count} here.")
        value = np.broadcast_to(value, count)
        if name == "w":
            if (value <= 0).any():
                raise InputError("Fixed weights must be above 0.")
            return np.asarray(self.sharing["w"].contrasts() @ np.log(value))
        if name == "m":
            if (value < 0).any() or abs(value.sum() - 1) > 1e-3:
                raise InputError("A fixed m must hold probabilities, from K = 1, that sum to 1.")
            return np.asarray(value / value.sum())
        inside = (value > parameter.lower) & (value < parameter.upper)
        on_bound = parameter.attainable & np.isin(value, (parameter.lower, parameter.upper))
        if not (inside | on_bound).all():
            raise InputError(
                f"{name} cannot be fixed at {self.model.fixed[name]}: it lies between "
                f"{parameter.lower:g} and {parameter.upper:g}."
            )
        return value.copy()

    def _note_missing(self) -> None:
        reasons = {
            "alpha": "no display has distractors",
            "persistence": "there is no mix of masked and unmasked exposures",
            "w": "no two weights compete",
        }
        for name in self.model.parameter_names:
            if name in self.parameters or name in self.fixed or (name == "K" and self.max_k > 1):
                continue
            is_capacity = name in self.capacity.names
            reason = reasons.get(name, "K is at most 1" if is_capacity else "there is one exposure")
            if name in self.formulas:
                raise InputError(f"{name} cannot have a formula here, because {reason}.")
            if name in (*self.model.fixed, *self.model.bounds, *self.model.priors):
                self.notes.append(f"What the model says of {name} is not used, because {reason}.")
        if self.own_exposure:
            self.notes.append(
                "With one exposure, C cannot be told apart from t0. The results give their product "
                "instead: the sensory effectiveness, C × (exposure − t0)."
            )


def _typical_prior(max_k: int) -> Prior:
    concentrations = _TYPICAL_HISTOGRAM_PRIOR.concentrations(max_k)
    return Prior("dirichlet", tuple(concentrations.clip(_LEAST_TYPICAL_CONCENTRATION).tolist()))


def _customise(parameter: Parameter, model: Model) -> Parameter:
    """Apply the user's prior and bounds."""
    name = parameter.name
    if parameter.is_histogram:
        parameter.prior.concentrations(parameter.size)
        return parameter
    prior = Prior.parse(model.priors[name]) if name in model.priors else parameter.prior
    lower, upper = model.bounds.get(name, (-math.inf, math.inf))
    custom = replace(
        parameter,
        prior=prior,
        lower=max(parameter.lower, lower, prior.support[0]),
        upper=min(parameter.upper, upper, prior.support[1]),
    )
    if (custom.lower, custom.upper) == (
        parameter.lower,
        parameter.upper,
    ) and name not in model.priors:
        return custom
    if custom.lower >= custom.upper or custom.prior_mass() < 1e-6:
        raise InputError(
            f"{name} has nowhere to lie: its range is {parameter.lower:g} to {parameter.upper:g}, "
            f"its bounds are {lower:g} to {upper:g} and its prior is {prior}."
        )
    return replace(
        custom,
        scale=parameter.scale if custom.link_name == parameter.link_name else 1.0,
        attainable=parameter.attainable
        or custom.lower > parameter.lower
        or custom.upper < parameter.upper,
    )
