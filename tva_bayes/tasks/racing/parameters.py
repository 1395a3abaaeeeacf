"""The parameters of the race on some displays, and what follows from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.data import exposure_levels
from tva_bayes.families import rates
from tva_bayes.families.capacities import CAPACITIES, HISTOGRAM_PRIOR, LAPSE, ORDINAL, TYPICAL_LAPSE
from tva_bayes.families.catalogue import Quantity
from tva_bayes.families.maths import Array, Arrays, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.priors import Prior
from tva_bayes.families.rates import Sharing
from tva_bayes.families.thresholds import THRESHOLDS, Threshold
from tva_bayes.families.variation import VARIATIONS
from tva_bayes.tasks.options import Options
from tva_bayes.tasks.task import Task

RACE_OPTIONS = ("capacity", "threshold", "weights", "speed", "selectivity", "regions", "max_k")
ONE_EXPOSURE = 100.0
"""What a subject's only exposure counts as, from t0 on, so that C stands for effectiveness."""

_FEWEST_TARGETS_FOR_LAPSES = 3
# A cell that is all but empty puts its cutpoints far out, so a group's prior is less sparse.
_TYPICAL_HISTOGRAM_PRIOR = Prior("dirichlet", (6.0,))
_LEAST_TYPICAL_CONCENTRATION = 0.3
# One subject's prior rules out more, but a population on the log scale would not. A threshold that
# varied by 100 ms could then stand in for lapses, and give the posterior a second peak.
_LARGEST_POOLED_SIGMA0 = 50.0
_NO_THRESHOLD = Threshold("gaussian", None, None, "")
_SHARING = {"location": "by position", "region": "by region"}


def lapses_by_default(options: Options, trials: xr.Dataset, *, group: bool) -> bool:
    """The other families include K = 0 already, and a traditional K alone is the paper's model."""
    can_lapse = CAPACITIES[options.capacity].lowest > 0
    most_targets = trials["target"].values.sum(axis=1).max(initial=0)
    is_wanted = group or options.capacity != "traditional"
    return bool(can_lapse and is_wanted and most_targets >= _FEWEST_TARGETS_FOR_LAPSES)


def has_one_exposure(exposure: Floats) -> bool:
    """Whether, apart from jitter and a few mistimed trials, all exposures are the same."""
    if not len(exposure) or np.subtract(*np.percentile(exposure, [90, 10])) > 0.5 * exposure.mean():
        return False
    counts = np.unique(exposure_levels(exposure), return_counts=True)[1]
    return bool(counts.max() >= 0.95 * len(exposure))


def single_exposures(trials: xr.Dataset) -> dict[str, float]:
    """Each subject's, if every one of them had just one."""
    subject, names = pd.factorize(trials["subject"].values, sort=True)
    order = subject.argsort(kind="stable")
    parts = np.split(trials["exposure"].values[order], np.bincount(subject).cumsum()[:-1])
    if not all(map(has_one_exposure, parts)):
        return {}
    return {str(name): float(np.median(own)) for name, own in zip(names, parts, strict=True)}


class RaceTask(Task[Any, Any], ABC):
    """`own_exposure` has each subject's exposure, if one each is all there is and t0 is unknown."""

    is_timed = True
    """If not, every race finishes, so that C and t0 have no part."""

    def __init__(
        self, options: Options, trials: xr.Dataset, *, group: bool, is_given: bool = False
    ) -> None:
        super().__init__(options, trials, group=group)
        self.capacity, self.variation = (
            CAPACITIES[options.capacity],
            VARIATIONS.get(options.variation),
        )
        self.threshold = THRESHOLDS[options.threshold] if self.is_timed else _NO_THRESHOLD
        self.has_kinks = options.capacity == "traditional" or options.threshold != "gaussian"
        if group and options.capacity == "free" and "m" not in options.fixed:
            self.capacity = ORDINAL
        target, distractor = trials["target"].values, trials["distractor"].values
        shown = target | distractor
        largest = int(shown.sum(axis=1).max(initial=1)) if len(shown) else shown.shape[1]
        self.max_k = min(largest, options.max_k or largest)
        self.most_targets = int(target.sum(axis=1).max(initial=1))
        self.saw_unmasked = self.is_timed and not trials["masked"].values.all()

        positions = np.flatnonzero(shown.any(axis=0) | (len(shown) == 0)) + 1
        with_distractor = np.flatnonzero(distractor.any(axis=0)) + 1
        for region, members in options.regions.items():
            if not members or max(members) > shown.shape[1]:
                raise InputError(
                    f"The region {region} must list positions from 1 to {shown.shape[1]}."
                )
        self.sharing = {
            "w": Sharing.of(options.weights, positions, options.regions),
            "C": Sharing.of(options.speed, positions, options.regions),
            "alpha": Sharing.of(options.selectivity, with_distractor, options.regions),
        }
        if options.variation == "w":
            self.sharing["drift"] = Sharing.of("region", positions, options.regions)
        self.own_exposure = {} if is_given else self.own_exposures(trials)
        self.include(self._for_rates(has_distractors=bool(distractor.any()), largest=largest))
        self.include(self._for_timing())
        self.include(self._for_capacity())
        self._note_missing()
        if self.own_exposure and self.threshold.location:
            self.fixed[self.threshold.location.name] = np.zeros(1)
            self.reported_as = {"C": ("effectiveness", ONE_EXPOSURE / 1000)}

    @staticmethod
    def parameter_names(options: Options) -> list[str]:
        threshold = [parameter.name for parameter in THRESHOLDS[options.threshold].parameters]
        found = [*CAPACITIES[options.capacity].names, "C", *threshold, "alpha", "persistence"]
        if options.weights != "equal":
            found.append("w")
        if options.variation in VARIATIONS:
            found.append(VARIATIONS[options.variation].parameter.name)
        return [*found, "lapse"] if options.lapses else found

    @property
    def families(self) -> dict[str, str]:
        threshold = self.options.threshold if self.is_timed else ""
        return {"capacity": self.options.capacity, "threshold": threshold}

    @property
    def variability(self) -> tuple[str, ...]:
        spreads = self.threshold.spread, self.variation and self.variation.parameter
        return (*super().variability, *(spread.name for spread in spreads if spread))

    @staticmethod
    def aliases(options: Options) -> dict[str, str]:
        threshold = THRESHOLDS[options.threshold].parameters[0].name
        return {"K": CAPACITIES[options.capacity].names[0], "t0": threshold, "mu0": threshold}

    def own_exposures(self, trials: xr.Dataset) -> dict[str, float]:
        location = self.threshold.location
        if not location or location.name in self.options.fixed:
            return {}
        if len(set(trials["masked"].values)) != 1:
            return {}
        return single_exposures(trials)

    @abstractmethod
    def for_responses(self) -> list[Parameter]:
        """The parameters that take what was stored to an answer."""

    def _for_rates(self, *, has_distractors: bool, largest: int) -> list[Parameter]:
        found = [replace(rates.SPEED, labels=self.sharing["C"].labels)] if self.is_timed else []
        if has_distractors:
            found.append(replace(rates.SELECTIVITY, labels=self.sharing["alpha"].labels))
        if len(self.sharing["w"].labels) > 1 and largest > 1:
            found.append(replace(rates.WEIGHTS, labels=self.sharing["w"].labels[1:]))
        if "drift" in self.sharing and (len(self.sharing["drift"].labels) < 2 or largest < 2):
            raise InputError("For attention to drift, items in the two regions must compete.")
        if self.variation:
            found.append(self.variation.parameter)
        if self.options.lapses:
            found.append(TYPICAL_LAPSE if self.is_group else LAPSE)
        return [*found, *self.for_responses()]

    def _for_timing(self) -> list[Parameter]:
        """The location of the threshold comes last, since its edge depends on the others."""
        options = self.options
        found = [rates.PERSISTENCE] if self.saw_unmasked and not self.own_exposure else []
        for parameter in reversed(self.threshold.parameters):
            is_left_to_us = parameter.name not in (*options.priors, *options.bounds, *options.fixed)
            if self.is_group and parameter.name == "sigma0" and is_left_to_us:
                found.append(replace(parameter, upper=_LARGEST_POOLED_SIGMA0, is_upper_remote=True))
            elif not (self.own_exposure and parameter is self.threshold.location):
                found.append(parameter)
        return found

    def _for_capacity(self) -> list[Parameter]:
        options, prior = self.options, HISTOGRAM_PRIOR
        if self.max_k <= self.capacity.lowest:
            return []
        if "m" in options.priors:
            prior = Prior.parse(options.priors["m"])
        elif self.capacity is ORDINAL:
            shares = _TYPICAL_HISTOGRAM_PRIOR.concentrations(self.max_k)
            prior = Prior("dirichlet", tuple(shares.clip(_LEAST_TYPICAL_CONCENTRATION).tolist()))
        # Models with any formula share compiled code, so they all have the tilt.
        can_tilt = "K" in options.with_formulas or (options.formulas and "m" not in options.fixed)
        found = []
        for parameter in self.capacity.parameters_for(self.max_k, prior):
            if options.lapses and parameter.key in ("K", "m"):
                parameter = replace(parameter, variable=f"{parameter.name}_attentive")
            if can_tilt or not parameter.is_tilt:
                found.append(parameter)
        return found

    def fixed_value(self, parameter: Parameter, value: Floats) -> Floats:
        if parameter.name != "w":
            return super().fixed_value(parameter, value)
        if len(value) not in (1, count := parameter.size + 1):
            raise InputError(f"w is fixed at {len(value)} values, but has {count} here.")
        if (value <= 0).any():
            raise InputError("Fixed weights must be above 0.")
        return np.asarray(self.sharing["w"].contrasts() @ np.log(np.resize(value, count)))

    def _note_missing(self) -> None:
        options, aliases = self.options, self.aliases(self.options)
        reasons = dict.fromkeys(self.capacity.names, "K is at most 1") | {
            "alpha": "no display has distractors",
            "persistence": "there is no mix of masked and unmasked exposures",
            "w": "no two weights compete",
        }
        for name in self.parameter_names(options):
            if self.has(name) or (name == "K" and self.max_k > 1):
                continue
            reason = reasons.get(
                name, "there is one exposure" if self.is_timed else "every race finishes"
            )
            if name in (aliases.get(each, each) for each in options.with_formulas):
                raise InputError(f"{name} cannot have a formula here, because {reason}.")
            if name in (*options.fixed, *options.bounds, *options.priors):
                self.notes.append(f"What the model says of {name} is not used, because {reason}.")
        if self.own_exposure:
            self.notes.append(
                "With one exposure, C cannot be told apart from t0. The results give their product "
                "instead: the sensory effectiveness, C × (exposure − t0)."
            )

    @property
    def signature(self) -> object:
        shapes = self.threshold.distribution, self.max_k, self.edges, self.blurred_edges
        return self.options.capacity, self.capacity.fingerprint, self.sharing, shapes

    def threshold_parts(self, values: Arrays) -> tuple[Array, Array]:
        parts = self.threshold.location, self.threshold.spread
        location, spread = (values[part.name] if part else np.zeros((1, 1)) for part in parts)
        return location, spread

    def quantities(self, values: Arrays, maths: Maths) -> dict[str, Quantity]:
        k, m = np.arange(self.max_k + 1.0), self.histogram(values, maths)
        found = {"K": Quantity((m * k).sum(axis=-1, keepdims=True))}
        name, factor = self.reported_as.get("C", ("C", 1))
        if self.is_timed:
            found[name] = Quantity(values["C"] * factor, self.sharing["C"].labels)
        if self.is_timed and not self.own_exposure:
            location, spread = self.threshold_parts(values)
            is_delay = self.threshold.distribution == "exponential"
            found["t0"] = Quantity(location + spread if is_delay else location)
            found |= {p.name: Quantity(values[p.name]) for p in self.threshold.parameters[::-1]}
        if "alpha" in values:
            found["alpha"] = Quantity(values["alpha"], self.sharing["alpha"].labels)
        for name in "sigmaC", "sigmaw", "persistence", "lapse":
            if name in values:
                found[name] = Quantity(values[name])
        if "lapse" in values:
            attentive = self.histogram(values, maths, lapses=False)
            found["K_attentive"] = Quantity((attentive * k).sum(axis=-1, keepdims=True))
        if "w" in values:
            found |= self._weights(values["w"], maths)
        for name in self.capacity.names:
            if name in values and name not in ("K", "m", "K_width"):
                found[name] = Quantity(values[name])
        lowest = 0 if "lapse" in values else self.capacity.lowest
        found["m"] = Quantity(m[..., lowest:], tuple(map(str, range(lowest, self.max_k + 1))))
        return found

    def _weights(self, contrasts: Array, maths: Maths) -> dict[str, Quantity]:
        sharing, regions = self.sharing["w"], self.options.regions
        w = maths.softmax((contrasts[..., None] * sharing.contrasts()).sum(axis=-2))
        found = {"w": Quantity(w, sharing.labels)}
        sides = {name.lower(): sharing.share_of(positions) for name, positions in regions.items()}
        if all(side in sides and sides[side].any() for side in ("left", "right")):
            left, right = ((w * sides[s]).sum(axis=-1, keepdims=True) for s in ("left", "right"))
            return {"laterality": Quantity(left / (left + right))} | found
        return found

    def sources(self, quantity: str) -> list[str]:
        distribution, location, spread, _ = self.threshold
        threshold = [location, spread if distribution == "exponential" else None]
        derived = {
            "K": [*self.capacity.names, "lapse"],
            "K_attentive": list(self.capacity.names),
            "t0": [parameter.name for parameter in threshold if parameter],
            "effectiveness": ["C"],
            "laterality": ["w"],
        }
        return [name for name in derived.get(quantity, [quantity]) if name in self.parameters]

    def capacity_starts(
        self, base: Arrays, pieces: Callable[[str, Floats], Floats]
    ) -> list[Arrays]:
        """One in every smooth piece of a traditional K."""
        if self.options.capacity == "traditional" and "K" in base:
            return [{"K": k} for k in pieces("K", np.arange(self.max_k + 1.0))[:, None]]
        return [{}]

    def judge_unidentified(self, columns: list[str]) -> list[str]:
        if self.max_k > 1:
            return columns
        return ["K", "m1", "K_attentive", *columns] if self.has("lapse") else ["K", "m1", *columns]

    def sentences(self) -> list[str]:
        options = self.options
        found = [f"The capacity K {self.capacity.summary}, and is at most {self.max_k}."]
        if options.lapses:
            found[0] += " On some trials (lapses) it is 0."
        if self.is_timed:
            found.append(f"The threshold t0 {self.threshold.summary}.")
        if options.weights == "equal":
            found.append("Attentional weights are equal.")
        elif self.has("w"):
            found.append(f"Attentional weights differ {_SHARING[options.weights]}.")
        for name, what, choice in (
            ("C", "The speed C", options.speed),
            ("alpha", "The distractors' weight alpha", options.selectivity),
        ):
            how = (
                "is shared by all positions"
                if choice == "shared"
                else f"differs {_SHARING[choice]}"
            )
            if self.has(name):
                found.append(f"{what} {how}.")
        for name, positions in options.regions.items():
            found.append(f"The region {name} is positions {', '.join(map(str, positions))}.")
        if self.has("persistence"):
            found.append("Unmasked displays last longer in effect, by the persistence.")
        return [*found, self.variation.summary] if self.variation else found
