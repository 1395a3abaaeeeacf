"""Parameters that the user gives, under the names of `estimates.csv`, as a model's own."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.letters import USUAL_ALPHABET
from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.families.capacities import CAPACITIES
from tva_bayes.families.catalogue import DESCRIPTIONS, STATISTIC_ENDINGS, Column
from tva_bayes.families.maths import NUMPY
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.variation import VARIATIONS
from tva_bayes.inference.view import ABOUT_THE_FIT
from tva_bayes.model.draws import Draws
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Structure
from tva_bayes.tasks.options import OPTIONAL
from tva_bayes.tasks.racing.parameters import RaceTask

type Numbers = dict[str, float]

_BY_PLACE = {"C": "speed", "effectiveness": "speed", "alpha": "selectivity", "w": "weights"}
_ROUGHLY = 0.15  # A product's mean is not the product of the means.
_ROUNDING = 0.03  # What copying a table by hand, or averaging draws, can add.


def is_parameter(column: str) -> bool:
    return column == "mu0" or Column.of(column).is_estimate


def describes_person(column: str) -> bool:
    is_statistic = column.endswith(STATISTIC_ENDINGS) or Column.of(column).term
    return not (is_parameter(column) or is_statistic or column in ABOUT_THE_FIT)


def flatten(parameters: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """One entry a number: ``m=[0.4, 0.6]`` becomes m1 and m2, and ``w={"left": 2}`` w_left."""
    flat = {}
    for name, value in parameters.items():
        if not isinstance(value, Mapping) and not np.ndim(value):
            flat[name] = value
            continue
        if not isinstance(value, Mapping):
            labels: Iterable[object] = range(1, len(value) + 1)
            if name == "guess":
                labels = [*range(len(value) - 1), "all"]
            elif name in _BY_PLACE and getattr(model, _BY_PLACE[name]) == "region":
                labels = model.regions
                if len(value) != len(model.regions):
                    raise InputError(f"{name} needs one value for each of {', '.join(labels)}.")
            value = dict(zip(labels, value, strict=True))
        flat |= {Column(name, str(label)): entry for label, entry in value.items()}
    return flat


def as_table(parameters: Mapping[str, Any] | pd.DataFrame, model: Model) -> pd.DataFrame:
    """A row a set of parameters, with a subject."""
    if isinstance(parameters, pd.DataFrame):
        rows = parameters.rename(columns=str).to_dict("records")
        return pd.DataFrame([flatten({str(k): v for k, v in r.items()}, model) for r in rows])
    flat = flatten(parameters, model)
    for name in flat:
        if name not in ("subject", "condition") and describes_person(name):
            raise unknown("parameter", name, DESCRIPTIONS)
    return pd.DataFrame([flat])


def given_numbers(row: Mapping[str, Any], model: Model) -> Numbers:
    """A row's parameters and alphabet, unless blank, and the parameters that the model fixes."""
    found = {}
    for name, value in row.items():
        if (is_parameter(name) or name == "alphabet_size") and not pd.isna(value) and value != "":
            try:
                found["t0" if name == "mu0" else name] = float(value)
            except ValueError:
                raise InputError(f"{name} must be a number, not {value!r}.") from None
    regions = list(model.regions)
    for name in _BY_PLACE:  # libTVA numbers its regions.
        numbered = [f"{name}{number}" for number in range(1, len(regions) + 1)]
        if regions and [name + label for label in _labels(found, name)] == numbered:
            found |= {Column(name, r): found.pop(n) for r, n in zip(regions, numbered, strict=True)}
    if _labels(found, "w") == ["1"]:  # Its one weight, where all are equal.
        del found["w1"]
    for name, value in model.fixed.items():
        if name not in found and not _labels(found, name):
            found |= flatten({"K_attentive" if name == "K" else name: value}, model)
    return found


def _labels(given: Numbers, name: str) -> list[str]:
    return [c.label for c in map(Column.of, given) if c.quantity == name and c.label]


def _has(given: Numbers, name: str) -> bool:
    return name in given or bool(_labels(given, name))


def implied_model(given: Numbers, model: Model) -> Model:
    """The model that has just these parameters. `model` says what their names cannot."""
    options: dict[str, Any] = {}
    for name, setting in _BY_PLACE.items():
        if labels := _labels(given, name):
            if name in given:
                raise InputError(f"Give {name} once for all positions or for each, but not both.")
            options[setting] = "location" if labels[0].isdecimal() else "region"
    if "laterality" in given:
        options.setdefault("weights", "region")
    if "region" in options.values() and not model.regions:
        raise InputError("Parameters by region need a model that names the regions' positions.")

    capacity, threshold = model.capacity, model.threshold
    if capacity == "free" and not _labels(given, "m"):
        fitting = (name for name, f in CAPACITIES.items() if given.keys() >= set(f.names))
        capacity = next((name for name in fitting if name != "traditional"), "traditional")
    if threshold == "gaussian" and "shift" in given:
        threshold = "shifted_exponential"
    elif "sigma0" not in given and (threshold == "gaussian" or _has(given, "effectiveness")):
        threshold = "constant"
    for name, switch in OPTIONAL.items():
        is_given = _has(given, name) or (name == "lapse" and capacity == "free" and "m0" in given)
        if is_given and getattr(model, switch) is False:
            raise InputError(f"The parameters have a rate for {switch}, but the model has none.")
        options[switch] = is_given or bool(
            getattr(model, switch) or (name == "window" and model.simultaneous)
        )
    varying = [kind for kind, each in VARIATIONS.items() if each.parameter.name in given]
    if len({*varying, model.variation} - {"none"}) > 1:
        raise InputError("Either C or the weights can vary between trials, but not both.")
    options = (
        {"weights": "equal", "capacity": capacity, "threshold": threshold, "test": model.test}
        | {"timed": _has(given, "C") or _has(given, "effectiveness") or _has(given, "t0")}
        | {"regions": model.regions, "max_k": model.max_k}
        | {"alphabet": model.alphabet or given.get("alphabet_size") or USUAL_ALPHABET}
        | {"variation": varying[0] if varying else model.variation}
        | {"simultaneous": options["window"] and model.simultaneous is not False}
        | options
    )
    own = {name: options[name] for name in ("lapses", *model.kind.own_options) if name in options}
    found = Model.from_dict(own | {"task": model.task})
    for name in ("sigma0", "shift"):
        if given.get(name) and name not in found.parameter_names:
            raise InputError(f"{name} is given, but a {threshold} threshold has none.")
    return found


def given_structure(model: Model, given: Numbers, trials: xr.Dataset) -> Structure:
    if not _has(given, "effectiveness"):
        return Structure.of(model, trials, is_given=True)
    structure = Structure.of(model, trials)
    if not structure.task.reported_as:
        raise InputError("Effectiveness belongs to one exposure. For several, give C and t0.")
    return structure


def given_draw(structure: Structure, given: Numbers) -> Draws:
    task, base = structure.task, {}
    if isinstance(task, RaceTask):
        given = _with_capacity(task, given)
    for name, parameter in task.parameters.items():
        if name == "m":
            value = _histogram(given, task.max_k)
        elif name == "w" and isinstance(task, RaceTask):
            value = _weight_contrasts(task, given)
        elif name == "guess" and (stored := [int(x) for x in _labels(given, name) if x != "all"]):
            # Beyond the largest report that the values are for, the last one holds.
            beyond = (f"guess{s}" for s in range(max(stored), parameter.size - 1))
            value = _values(
                dict.fromkeys(beyond, given[f"guess{max(stored)}"]) | given, parameter, name
            )
        else:
            quantity, factor = task.reported_as.get(name, (name, 1))
            value = _values(given, parameter, quantity) / factor
        base[name] = value[None]
    if "laterality" in given and (implied := task.quantities(base, NUMPY).get("laterality")):
        stated, found = given["laterality"], implied.value.item()
        if abs(stated - found) > _ROUNDING:
            raise InputError(f"Laterality is {stated:g}, but the weights make it {found:.2f}.")
    for name in given.keys() & {"v_probe", "v_reference"}:
        implied = task.quantities(base, NUMPY).get(name)
        if implied and abs(given[name] / (found := implied.value.item()) - 1) > _ROUGHLY:
            raise InputError(f"{name} is {given[name]:g}, but C and w_probe make it {found:.3g}.")
    return Draws(base)


def _look_up(given: Numbers, name: str, labels: Iterable[str]) -> Floats:
    labels = list(labels)
    numbered = [label for label in _labels(given, name) if label.isdecimal()]
    if name in _BY_PLACE and 0 < len(numbered) < sum(map(str.isdecimal, labels)):
        raise InputError(
            f"There are {len(numbered)} values of {name} for {len(labels)} positions. If they are "
            "for sides, name those in their order, as in "
            f"{option('regions', {'left': [1, 2, 3], 'right': [4, 5, 6]})}."
        )
    columns = [name if name in given else Column(name, label) for label in labels] or [name]
    for column in columns:
        if column not in given:
            needed = column if _labels(given, name) else name
            raise InputError(f"This model and design need a value for {needed}.")
    return np.array([given[column] for column in columns])


def _values(given: Numbers, parameter: Parameter, name: str) -> Floats:
    value = _look_up(given, name, parameter.labels)
    for wrong in (each for each in value if not parameter.admits(each)):
        raise InputError(
            f"{name} cannot be {wrong:g}: it lies between {parameter.lower:g} and "
            f"{parameter.upper:g}."
        )
    return value


def _with_capacity(task: RaceTask, given: Numbers) -> Numbers:
    """Take lapses out of K, and cut K to the largest display."""
    lapse = given.get("lapse", 0.0)
    if task.options.capacity == "traditional" and given.keys() & {"K", "K_attentive"}:
        k = given["K_attentive"] if "K_attentive" in given else given["K"] / max(1 - lapse, 1e-9)
        return given | {"K": min(k, task.max_k)}
    if task.options.capacity != "free":
        return given
    lapse = given.get("m0", lapse)
    m = {int(label): given[f"m{label}"] for label in _labels(given, "m") if int(label)}
    total = sum(m.values())
    if not (
        total > 0
        and min(m.values()) >= 0
        and min(abs(total - 1), abs(total - 1 + lapse)) <= _ROUNDING
    ):
        raise InputError("m must hold probabilities, from K = 1, that sum to 1.")
    mean = np.average(list(m), weights=list(m.values()))
    if "K" in given and min(abs(given["K"] - mean * np.array([1, 1 - lapse]))) > _ROUNDING:
        raise InputError(f"K is {given['K']:g}, but the mean of m is {mean:.2f}. Give only one.")
    return given | {"lapse": lapse} if "m0" in given else given


def _histogram(given: Numbers, max_k: int) -> Floats:
    """Capacity beyond the largest display counts as that display's size."""
    k = np.array([int(label) for label in _labels(given, "m") if int(label)])
    m = np.bincount(np.minimum(k, max_k) - 1, [given[f"m{each}"] for each in k], max_k)
    return np.asarray(m / m.sum())


def _weight_contrasts(task: RaceTask, given: Numbers) -> Floats:
    sharing, left = task.sharing["w"], given.get("laterality")
    if left is not None and not _labels(given, "w"):
        sides = {"left": left, "right": 1 - left}
        if {label.lower() for label in sharing.labels} != set(sides):
            raise InputError("Laterality needs two regions, named left and right.")
        given = {Column("w", label): sides[label.lower()] for label in sharing.labels}
    w = _look_up(given, "w", sharing.labels)
    if not (np.isfinite(w) & (w > 0)).all():
        raise InputError("Weights must be above 0, and laterality between 0 and 1.")
    return np.asarray(sharing.contrasts() @ np.log(w))
