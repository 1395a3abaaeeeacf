"""Plausible people to simulate from."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy import special

from tva_bayes.analysis.prediction.given import is_parameter
from tva_bayes.common.arrays import Floats
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data import MAX_ITEMS
from tva_bayes.families.capacities import CAPACITIES, Capacity
from tva_bayes.families.catalogue import DESCRIPTIONS, Column
from tva_bayes.families.maths import NUMPY, Arrays
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.thresholds import THRESHOLDS
from tva_bayes.families.variation import VARIATIONS
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Structure
from tva_bayes.tasks.catalogue import REPORT
from tva_bayes.tasks.options import OPTIONAL

MOST_SUBJECTS = 100_000
_CANDIDATES = 400

type Spread = float | Sequence[float]


def subject_names(count: int) -> list[str]:
    """Names that sort as text in their numerical order."""
    return [f"s{number:0{len(str(count))}}" for number in range(1, count + 1)]


def draw_population(
    subjects: int,
    model: Model | None = None,
    *,
    seed: int,
    K: Spread = (3.0, 0.8),
    K_within: float = 0.9,
    weight_spread: float = 0.3,
    locations: int = 6,
    **given: Spread | None,
) -> pd.DataFrame:
    """Plausible people, a row each, with the parameters that `model` has, for `simulate`.

    Each parameter is one number for all, or (mean, sd) between people, as in ``C=(55, 20)``.
    The usual ones are in docs/prediction.md.
    K is normal, cut to [1, locations]. Parameters that cannot be negative are log-normal, and
    others, such as t0, ``laterality=(0.4, 0.05)`` or ``C_left=30``, are normal. `K_within` is the
    sd of K between trials, as far as the range allows. `weight_spread` is the sd of log weights
    between positions. People lapse or guess only if given a `lapse` or `guess`, or if `model` asks.
    """
    check_seed(seed)
    count, model = check_count("subjects", subjects, 1, MOST_SUBJECTS), model or Model()
    others = {name: spread for name, spread in given.items() if spread is not None}
    for name, option in OPTIONAL.items():
        if name in others and getattr(model, option) is False:
            raise InputError(f"A rate is given for {option}, but the model has none.")
    model = model.replace(
        **{option: n in others or model.wants(n) for n, option in OPTIONAL.items()}
    )
    for kind, variation in VARIATIONS.items():
        if variation.parameter.name in others and model.variation == "none":
            model = model.replace(variation=kind)
    locations = check_count("locations", locations, 1, MAX_ITEMS)
    for name, value in ("weight_spread", weight_spread), ("K_within", K_within):
        _mean_and_sd(name, (0, value))

    # A stream each, so that changing one parameter leaves the others' values as they were.
    root = np.random.default_rng(seed)
    streams = (root.spawn(1)[0] for _ in itertools.count())
    max_k, family = min(locations, model.max_k or locations), CAPACITIES[model.capacity]
    capacity = _capacities(K, max_k, next(streams).random(count))
    own = {p.name: p for p in THRESHOLDS[model.threshold].parameters}
    table = {
        name: _drawn(own.get(name, usual), others.pop(name, None), count, next(streams))
        for name, usual in _with_populations(model).items()
    }
    table["shift"] = table["t0"] - table["sigma0"]
    places = list(model.regions) if model.weights == "region" else range(1, locations + 1)
    table["w"] = special.softmax(
        weight_spread * next(streams).standard_normal((count, len(places))), axis=1
    )
    more = {name: next(streams).standard_normal(count) for name in others}
    if "m" not in model.fixed:
        matching = family.matching or functools.partial(_matched, family, next(streams))
        table = matching(capacity, K_within, max_k) | table

    columns: dict[str, Any] = {"subject": subject_names(count)}
    for name, values in table.items():
        if name not in model.parameter_names or name in model.fixed:
            continue
        values = np.clip(values, *model.bounds.get(name, (None, None)))
        if values.ndim == 1:
            columns["K_attentive" if name == "K" and model.lapses else name] = values
        else:
            labels = places if name == "w" else range(1, max_k + 1)
            columns |= {Column(name, str(x)): v for x, v in zip(labels, values.T, strict=True)}
    for name in others:
        _check_settable(Column.of(name), model)
        if name not in columns:  # It takes the place of the same parameter in another form.
            replaced = "w" if name == "laterality" else Column.of(name).quantity
            columns = {k: v for k, v in columns.items() if Column.of(k).quantity != replaced}
    for name, spread in others.items():
        mean, sd = _mean_and_sd(name, spread)
        columns[name] = mean + sd * more[name]
    return pd.DataFrame(columns)


def _family_names() -> set[str]:
    return {name for family in CAPACITIES.values() for name in family.names}


def _with_populations(model: Model | None = None) -> dict[str, Parameter]:
    """The parameters that say what people are like, other than those of K.

    With a model: its own and the default one's, so that a seed gives people the same values of
    those in every model.
    """
    found = {k: v for k, v in DESCRIPTIONS.items() if isinstance(v, Parameter) and v.population}
    usual = Model(lapses=True, guessing=True).parameter_names
    wanted = {*usual, *model.parameter_names} if model else set(found)
    return {name: found[name] for name in found if name in wanted - _family_names()}


def refuse_unused(names: Iterable[str], people: pd.DataFrame, model: Model) -> None:
    """For a user who set these parameters, and may believe that they had an effect."""
    for name in names:
        is_unused = name in _with_populations() and name not in people
        if is_unused and not (name == "t0" and "shift" in people):
            raise InputError(f"{name} is not used, because the model lacks or fixes it.")
        if name == "K" and {"K", "m"} & set(model.fixed):
            raise InputError("K is not used, because the model fixes it.")
        if name == "K" and "capacity" not in model.kind.own_options:
            raise InputError(f"K has no part in {model.kind.form.title}.")


def _check_settable(name: Column, model: Model) -> None:
    if not is_parameter(name) or name.quantity == "m":
        valid = ["K", "K_within", *_with_populations(), "laterality", "w1"]
        raise unknown("parameter to set", name, valid)
    if name in _with_populations():
        raise InputError(f"{name} is not used, because the model lacks it.")
    if name in _family_names() and name not in model.parameter_names:
        raise InputError(f"{name} is not used, because {model.capacity} capacity has none.")


def _drawn(
    parameter: Parameter, spread: Spread | None, count: int, rng: np.random.Generator
) -> Floats:
    usual = parameter.population or (parameter.start[0], 0)
    mean, sd = _mean_and_sd(parameter.name, usual if spread is None else spread)
    scores = rng.standard_normal(count)
    if not sd or parameter.lower < 0:
        return mean + sd * scores
    if mean <= 0:
        raise InputError(f"The mean of {parameter.name} must be above 0.")
    variance = np.log1p((sd / mean) ** 2)
    values = mean * np.exp(np.sqrt(variance) * scores - variance / 2)
    return np.asarray(np.minimum(values, 0.999 * parameter.upper))


def _matched(
    family: Capacity, rng: np.random.Generator, mean: Floats, _sd: float, max_k: int
) -> Arrays:
    """A family's parameters, with the first as near as it can bring people to their mean K."""
    leading, *rest = family.parameters_for(max_k)
    found = {p.name: np.clip(_drawn(p, None, len(mean), rng), p.lower, p.upper) for p in rest}
    likely = leading.prior_quantile(np.linspace(1e-4, 1 - 1e-4, _CANDIDATES))
    best, least = np.empty(len(mean)), np.full(len(mean), np.inf)
    for value in likely:
        values = {k: v[:, None] for k, v in found.items()} | {leading.name: np.full((1, 1), value)}
        error = abs(family.histogram(values, max_k, NUMPY) @ np.arange(max_k + 1) - mean)
        best[error < least], least = value, np.fmin(error, least)
    return {leading.name: best} | found


def _capacities(spread: Spread, max_k: int, quantile: Floats) -> Floats:
    mean, sd = _mean_and_sd("K", spread)
    if sd and max_k > 1:
        return np.asarray(
            scipy.stats.truncnorm.ppf(quantile, (1 - mean) / sd, (max_k - mean) / sd, mean, sd)
        )
    if mean < 1:
        raise InputError(f"K must be at least 1, not {mean:g}.")
    return np.full(len(quantile), min(mean, max_k), float)


def _mean_and_sd(name: str, spread: Spread) -> tuple[float, float]:
    values = np.append(np.asarray(spread, float), [] if np.ndim(spread) else [0.0])
    if len(values) != 2 or not np.isfinite(values).all() or values[1] < 0:
        raise InputError(f"{name} must be a number or (mean, sd), with no negative spread.")
    return values[0], values[1]


def people_for(
    design: xr.Dataset, count: int, model: Model | None, seed: int, given: Mapping[str, Any]
) -> pd.DataFrame:
    """`draw_population` for a design, whose task and number of locations it takes."""
    model = (model or Model()).for_trials(design)
    locations = design.sizes.get("location", 1)
    people = draw_population(count, model, seed=seed, locations=locations, **given)
    if model.task != REPORT:  # Its designs leave out many parameters: C and t0, say.
        wanted = {option: True for name, option in OPTIONAL.items() if name in people}
        structure = Structure.of(model.replace(**wanted), design, is_given=True)
        sources = {name: structure.sources(name) for name in people.columns}
        used = [n for n, own in sources.items() if own and (len(own) == 1 or n.startswith("K"))]
        people = people[["subject", *used]]
        for name in given.keys() & sources.keys() - {"K", *used}:
            raise InputError(f"{name} is not used, because the model lacks it or derives it.")
    refuse_unused(given, people, model)
    return people
