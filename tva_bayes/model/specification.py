"""`Model`: the one specification behind every fit, prediction and simulation."""

import dataclasses
import json
import math
import numbers
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import xarray as xr

from tva_bayes.common.advice import option as spelt
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.families.capacities import CAPACITIES
from tva_bayes.families.priors import Prior
from tva_bayes.families.thresholds import THRESHOLDS
from tva_bayes.families.variation import VARIATIONS
from tva_bayes.model.formulas.formula import Formula
from tva_bayes.race.displays import MOST_ITEMS
from tva_bayes.tasks.catalogue import REPORT, TASKS, task_name, task_named
from tva_bayes.tasks.change_detection import TESTS
from tva_bayes.tasks.options import OPTIONAL, Options
from tva_bayes.tasks.task import Task

METHODS = ("nuts", "ml")
_PRIOR_PARTS = ("effect", "spread")
_CHOICES: dict[str, Collection[str]] = {
    "task": TASKS,
    "variation": ("none", *VARIATIONS),
    "test": TESTS,
    "capacity": CAPACITIES,
    "threshold": THRESHOLDS,
    "weights": ("location", "equal", "region"),
    "speed": ("shared", "location", "region"),
    "selectivity": ("shared", "location", "region"),
    "method": METHODS,
}


@dataclass(frozen=True, kw_only=True)
class Model(Options):
    """A TVA model. By default K and t0 vary between trials, as in Dyrholm et al. (2011), and
    people may lapse and guess.

    Parameters
    ----------
    task
        "report", "change_detection" or "order". A model that does not say takes the trials' task.
    capacity
        K: "free", "traditional", "binomial", "betabinomial", "hypergeometric", "probit", or a
        family from `register_capacity`.
    threshold
        t0: "gaussian", "constant", "exponential" or "shifted_exponential".
    weights
        Attentional weights by "location", by "region", or "equal".
    speed, selectivity
        C and alpha: "shared", by "location" or by "region".
    regions
        Positions by name, such as ``{"left": [1, 2, 3], "right": [4, 5, 6]}``.
    lapses
        Whether K is 0 on some trials. By default, wherever the displays can reveal it.
    max_k
        An upper bound on K. The largest display is one too.
    guessing
        Whether letters are also guessed, from an `alphabet` of that many. By default, wherever
        the responses are letters, and from the letters that the displays use.
    variation
        What else varies from trial to trial: "none", "C", or "w" between two `regions`.
    test
        In change detection, whether the test is one "probe" or the "whole" display.
    timed
        In change detection, whether it has C and t0. By default, if there are brief exposures of
        several lengths.
    tau, window, simultaneous
        In temporal order, whether the thresholds differ, whether order cannot be told within a
        window, and whether the answer is then "simultaneous" or a guess. By default the last two
        hold if that answer was ever given.
    priors, fixed, bounds
        By parameter: ``{"C": "lognormal(50, 1)"}``, ``{"t0": 0}``, ``{"t0": (0, math.inf)}``.
    formulas
        Such as ``["C ~ group * condition + (1 + condition | subject)"]``.
    reference
        The level of a factor that the others are compared with, such as ``{"group": "control"}``.
    method
        How `fit` estimates it unless told otherwise: "nuts" or "ml".
    name
        What reports call it.
    """

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            if getattr(self, option) not in list(choices):
                raise unknown(f"{option} option", getattr(self, option), choices)
        for option in (*OPTIONAL.values(), "simultaneous", "timed"):
            if not isinstance(getattr(self, option), bool | None):
                raise InputError(f"{option} must be true or false.")
        formulas = [self.formulas] if isinstance(self.formulas, str) else self.formulas
        if not isinstance(formulas, Sequence):
            raise InputError('formulas must be a list, such as ["C ~ group"].')
        plain = {
            "name": str(self.name),
            "max_k": _whole("max_k", self.max_k, 1, MOST_ITEMS),
            "alphabet": _whole("alphabet", self.alphabet, 2, 10_000),
            "formulas": tuple(map(str, formulas)),
            "regions": {k: _positions(k, v) for k, v in self._entries("regions")},
            "priors": {k: str(Prior.parse(str(v))) for k, v in self._entries("priors")},
            "fixed": {k: _fixed(k, v) for k, v in self._entries("fixed")},
            "bounds": {k: _bounds(k, v) for k, v in self._entries("bounds")},
            "reference": {k: str(v) for k, v in self._entries("reference")},
        }
        for option, value in plain.items():
            object.__setattr__(self, option, value)
        if "region" in (self.weights, self.speed, self.selectivity) and not self.regions:
            raise InputError("Name the regions, such as left = [1, 2, 3] and right = [4, 5, 6].")
        if self.variation == "w" and len(self.regions) != 2:
            raise InputError(
                "Name the two regions that attention drifts between, as in "
                f"{spelt('regions', {'left': [1, 2, 3], 'right': [4, 5, 6]})}."
            )
        self._check_task()
        self._check_names()

    def _check_task(self) -> None:
        for task in TASKS:
            for option in set(task_named(task).own_options) - set(self.kind.own_options):
                if getattr(self, option) and getattr(self, option) != getattr(Options(), option):
                    raise InputError(
                        f"{spelt(option)} is for {spelt('task', task)}, not for "
                        f"{self.kind.form.title}."
                    )

    def _unknown(self, kind: str, name: str, valid: Iterable[str]) -> InputError:
        for task in (task for task in TASKS if task != self.task):
            own = task_named(task).parameter_names(Options(tau=True, window=True))
            if name.partition(".")[0] in set(own) - set(self.kind.parameter_names(Options())):
                return InputError(f"{name} needs {spelt('task', task)}, with a model that has it.")
        return unknown(kind, name, valid)

    def _check_names(self) -> None:
        options = ("lapses", *self.kind.own_options)
        undecided = [n for n, o in OPTIONAL.items() if o in options and getattr(self, o) is None]
        valid = [*self.parameter_names, *undecided]
        if self.capacity != "traditional" and "K" in (*self.fixed, *self.bounds, *self.priors):
            raise InputError(
                f"With {self.capacity} capacity, K is not one number. Limit it with max_k, or "
                'choose capacity = "traditional".'
            )
        for name in (*self.fixed, *self.bounds):
            if name not in valid:
                raise self._unknown("parameter", name, valid)
        for name in {"w", "m"} & set(self.bounds):
            raise InputError(f"{name} can be fixed, but has no single range to bound.")
        priors = [*valid, "m", *(f"{n}.{part}" for n in valid for part in _PRIOR_PARTS)]
        if self.capacity == "free":
            priors.append("K_width.spread")
        if "kappa" in self.priors:
            raise InputError(
                "Group models no longer have kappa. Remove its prior: K.spread and K_width.spread "
                "now say how much people's histograms differ."
            )
        for name, text in self.priors.items():
            if name not in priors:
                raise self._unknown("prior on", name, dict.fromkeys(priors))
            wanted = "dirichlet" if name == "m" else "normal" if _needs_normal(name) else None
            family = Prior.parse(text).family
            if family != wanted and (wanted or family == "dirichlet"):
                raise InputError(
                    f"The prior on {name} cannot be {text}." + (f" Use {wanted}." if wanted else "")
                )
        for name in self.formula_by_parameter():
            if name not in valid or name == "m":
                raise self._unknown(
                    "parameter", name, dict.fromkeys("K" if n == "m" else n for n in valid)
                )
            if name in self.fixed:
                raise InputError(f"{name} is fixed, so it cannot have a formula.")

    @property
    def kind(self) -> type[Task[Any, Any]]:
        """The class of its task."""
        return task_named(self.task)

    def for_trials(self, trials: xr.Dataset) -> Self:
        """With the trials' task, and the choices that all of their subjects must share."""
        task = task_name(trials, self.task)
        model = self if task == self.task else self.replace(task=task)
        return model.kind.for_study(model, trials)

    @property
    def parameter_names(self) -> list[str]:
        """Its parameters. The trials may leave some out, and may add `lapse` and `guess`."""
        return self.kind.parameter_names(self)

    @property
    def columns(self) -> list[str]:
        """The names of the trials' columns that it uses, as they are written."""
        in_formulas = (name for text in self.formulas for name in Formula.parse(text).columns)
        return list(dict.fromkeys([*in_formulas, *self.reference]))

    def formula_by_parameter(self) -> dict[str, Formula]:
        aliases = self.kind.aliases(self)
        formulas: dict[str, Formula] = {}
        for formula in map(Formula.parse, self.formulas):
            for name in formula.parameters:
                if formulas.setdefault(aliases.get(name, name), formula) is not formula:
                    raise InputError(f"{name} has two formulas. Join them into one.")
        return formulas

    def as_in_the_paper(self, *, group: bool = False) -> Self:
        """Without the guessing, and outside a group the lapses, that it does not ask for."""
        lapses = self.lapses if group else bool(self.wants("lapse"))
        return self.replace(lapses=lapses, guessing=bool(self.wants("guess")))

    def rivals(self, *, group: bool = False) -> list[Self]:
        """The models that its task compares by default, with the rest of its options."""
        if self.task == REPORT:
            base = self.as_in_the_paper(group=group)
            return [base.variant(**options) for options in self.kind.rivals]
        found, stated = [], {o for name, o in OPTIONAL.items() if self.wants(name) is not None}
        for options in self.kind.rivals:
            capacity = options.get("capacity", self.capacity)
            switches = {k: v for k, v in options.items() if k not in (*stated, "capacity")}
            model = self.variant(capacity=capacity, threshold=self.threshold)
            found.append(model.replace(**switches))
        return list(dict.fromkeys(found))

    def variant(self, *, capacity: str, threshold: str) -> Self:
        """This model with other families, less whatever it says of parameters that they lack."""
        bare = self.replace(
            capacity=capacity, threshold=threshold, priors={}, fixed={}, bounds={}, formulas=()
        )
        lost = set(self.parameter_names) - set(bare.parameter_names)
        lost_value = lost if capacity == "traditional" else lost | {"K"}
        formulas = []
        for text in self.formulas:
            kept = [n for n in Formula.parse(text).parameters if n not in lost - {"K", "t0"}]
            if kept:
                formulas.append(f"{' + '.join(kept)} ~{text.partition('~')[2]}")
        return bare.replace(
            name="",
            formulas=formulas,
            fixed={k: v for k, v in self.fixed.items() if k not in lost_value},
            bounds={k: v for k, v in self.bounds.items() if k not in lost_value},
            priors={
                k: v
                for k, v in self.priors.items()
                if k == "m" or not (k in lost_value or k.partition(".")[0] in lost)
            },
        )

    def _entries(self, option: str) -> list[tuple[str, Any]]:
        table = getattr(self, option)
        if not isinstance(table, Mapping):
            raise InputError(f"{option} must be a table of names and values, not {table!r}.")
        entries = []
        for name, value in table.items():  # TOML reads C.effect as a table within a table.
            inner = value.items() if isinstance(value, Mapping) else [("", value)]
            entries += [(f"{name}.{part}" if part else str(name), entry) for part, entry in inner]
        if option in ("priors", "fixed", "bounds"):  # The paper's name for the mean of t0.
            return [(re.sub(r"^mu0\b", "t0", name), value) for name, value in entries]
        return entries

    def __hash__(self) -> int:
        return hash(json.dumps(self.to_dict(), sort_keys=True))

    def __repr__(self) -> str:
        default = Model().to_dict()
        if self.task == REPORT:
            default |= {"capacity": None, "threshold": None}
        changed = (f"{k}={v!r}" for k, v in self.to_dict().items() if v != default[k])
        return f"Model({', '.join(changed)})"

    @property
    def label(self) -> str:
        return self.name or self.kind.label(self)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> Self:
        valid = [option.name for option in dataclasses.fields(cls)]
        for name in options:
            if name not in valid:
                raise unknown("model option", name, valid)
        return cls(**options)

    @classmethod
    def from_toml(cls, path: str | PathLike[str], task: str = REPORT) -> Self:
        """Read a model file, whose keys are this class's arguments. It need not name its `task`."""
        try:
            options = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            return cls.from_dict({"task": task} | options)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: save the model file as UTF-8 text.") from error
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise InputError(f"{path}: {error}") from error

    def to_pymc(self, trials: xr.Dataset, *, group: bool | None = None) -> Any:
        """A plain `pm.Model`: hierarchical if `group`, which by default means several subjects."""
        from tva_bayes.model.bound import bound_model
        from tva_bayes.model.pymc_model import build_model

        if group is None:
            group = len(set(trials["subject"].values)) > 1
        return build_model(bound_model(self, trials, group=group))


def _needs_normal(prior_name: str) -> bool:
    return prior_name == "w" or prior_name.endswith(".effect")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)


def _whole(name: str, value: Any, lowest: int, highest: int) -> int | None:
    if value is None:
        return None
    if not (_is_number(value) and lowest <= value <= highest and value == int(value)):
        raise InputError(
            f"{name} must be a whole number from {lowest} to {highest}, not {value!r}."
        )
    return int(value)


def _positions(region: str, values: Any) -> tuple[int | None, ...]:
    if not region.replace("_", "").isalnum() or region in ("sd", "lower", "upper", "mark"):
        raise InputError(f"Give the region {region!r} a name of letters and digits, such as left.")
    positions = {_whole(f"A position in region {region}", v, 1, 1000) for v in _listed(values)}
    return tuple(sorted(filter(None, positions)))


def _fixed(name: str, value: Any) -> float | tuple[float, ...]:
    values = _listed(value)
    if not values or not all(_is_number(v) and math.isfinite(v) for v in values):
        raise InputError(f"{name} must be fixed at a number or a list of numbers, not {value!r}.")
    return float(values[0]) if len(values) == 1 else tuple(map(float, values))


def _bounds(name: str, value: Any) -> tuple[float, ...]:
    ends = _listed(value)
    if len(ends) == 2:
        ends = [
            far if end is None else end
            for end, far in zip(ends, (-math.inf, math.inf), strict=True)
        ]
    if len(ends) != 2 or not all(map(_is_number, ends)) or not ends[0] < ends[1]:
        raise InputError(f"The bounds of {name} must be [lower, upper], such as [0, inf].")
    return tuple(map(float, ends))
