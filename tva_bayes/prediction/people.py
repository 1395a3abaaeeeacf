"""Plausible people to simulate from."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from tva_bayes.data import MAX_ITEMS
from tva_bayes.errors import InputError, unknown
from tva_bayes.inference.fitting import check_seed
from tva_bayes.model.equations import column_name
from tva_bayes.model.maths import Arrays
from tva_bayes.model.specification import Model
from tva_bayes.prediction.given import SHAPES, is_parameter
from tva_bayes.prediction.paradigms import check_count
from tva_bayes.race.rows import Floats

MOST_SUBJECTS = 100_000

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
    C: Spread = (55.0, 20.0),
    t0: Spread = (16.0, 8.0),
    sigma0: Spread = 8.0,
    alpha: Spread = (0.6, 0.25),
    persistence: Spread = (100.0, 30.0),
    lapse: Spread | None = None,
    guess: Spread | None = None,
    weight_spread: float = 0.3,
    locations: int = 6,
    **others: Spread,
) -> pd.DataFrame:
    """Plausible people, a row each, with the parameters that `model` has, for `simulate`.

    Each parameter is one number for all, or (mean, sd) between people. K is normal, cut to
    [1, locations]; t0 is normal; the rest are log-normal. `K_within` is the sd of K between
    trials, as far as the range allows. `weight_spread` is the sd of log weights between positions.
    People lapse or guess only if given a `lapse` or `guess`, or if `model` asks for them: those are
    then 0.05 and (0.5, 0.3).
    `others`, such as ``laterality=(0.4, 0.05)`` or ``C_left=30``, are normal.
    """
    check_seed(seed)
    count, model = check_count("subjects", subjects, 1, MOST_SUBJECTS), model or Model()
    for option, rate in ("lapses", lapse), ("guessing", guess):
        if rate is not None and getattr(model, option) is False:
            raise InputError(f"A rate is given for {option}, but the model has none.")
    model = model.replace(
        lapses=lapse is not None or model.wants("lapse"),
        guessing=guess is not None or model.wants("guess"),
    )
    lapse, guess = 0.05 if lapse is None else lapse, (0.5, 0.3) if guess is None else guess
    locations = check_count("locations", locations, 1, MAX_ITEMS)
    for name, value in ("weight_spread", weight_spread), ("K_within", K_within):
        _mean_and_sd(name, (0, value))
    # A stream each, so that changing one parameter leaves the others' values as they were.
    streams = iter(np.random.default_rng(seed).spawn(9 + len(others)))
    max_k = min(locations, model.max_k or locations)
    capacity = _capacities(K, max_k, next(streams).random(count))
    spreads = {"C": C, "t0": t0, "sigma0": sigma0, "alpha": alpha, "persistence": persistence}
    table = {}
    for name, spread in (spreads | {"lapse": lapse, "guess": guess}).items():
        (mean, sd), z = _mean_and_sd(name, spread), next(streams).standard_normal(count)
        if not sd or (name == "t0" and model.threshold != "exponential"):
            table[name] = mean + sd * z
        elif mean <= 0:
            raise InputError(f"The mean of {name} must be above 0.")
        else:
            variance = np.log1p((sd / mean) ** 2)
            table[name] = mean * np.exp(np.sqrt(variance) * z - variance / 2)
    table["shift"] = table["t0"] - table["sigma0"]
    places = list(model.regions) if model.weights == "region" else range(1, locations + 1)
    table["w"] = special.softmax(
        weight_spread * next(streams).standard_normal((count, len(places))), axis=1
    )
    table = _capacity_columns(model, capacity, K_within, max_k) | table

    columns: dict[str, Any] = {"subject": subject_names(count)}
    for name, values in table.items():
        if name not in model.parameter_names or name in model.fixed:
            continue
        values = np.clip(values, *model.bounds.get(name, (None, None)))
        if values.ndim == 1:
            columns["K_attentive" if name == "K" and model.lapses else name] = values
        else:
            labels = places if name == "w" else range(1, max_k + 1)
            columns |= {column_name(name, str(x)): v for x, v in zip(labels, values.T, strict=True)}
    for name in others:
        if not is_parameter(name) or re.fullmatch(r"m\d+", name):
            raise unknown("parameter to set", name, ["K", "K_within", *spreads, "laterality", "w1"])
        if name in SHAPES and name not in model.parameter_names:
            raise InputError(f"{name} is not used, because {model.capacity} capacity has none.")
        # It takes the place of the same parameter in another form.
        stem = "w" if name == "laterality" else re.sub(r"(_.*|\d+)$", "", name)
        if name not in columns:
            columns = {
                k: v for k, v in columns.items() if not re.fullmatch(rf"{stem}(_.*|\d+)?", k)
            }
    for name, spread in others.items():
        mean, sd = _mean_and_sd(name, spread)
        columns[name] = mean + sd * next(streams).standard_normal(count)
    return pd.DataFrame(columns)


def _capacities(spread: Spread, max_k: int, quantile: Floats) -> Floats:
    mean, sd = _mean_and_sd("K", spread)
    if sd and max_k > 1:
        return np.asarray(
            stats.truncnorm.ppf(quantile, (1 - mean) / sd, (max_k - mean) / sd, mean, sd)
        )
    if mean < 1:
        raise InputError(f"K must be at least 1, not {mean:g}.")
    return np.full(len(quantile), min(mean, max_k), float)


def _capacity_columns(model: Model, mean: Floats, sd: float, max_k: int) -> Arrays:
    """The parameters of every family, with about this mean."""
    if "m" in model.fixed:
        return {}
    share = np.minimum(mean / max_k, 0.99)
    balls = max_k / np.minimum(share, 1 - share) if model.capacity == "hypergeometric" else 20
    urn = {"aK": balls * share, "gK": balls * share, "bK": balls * (1 - share), "pK": share}
    probit = {"mK": mean + 0.5, "sK": np.full(len(mean), max(sd, 0.1))}
    return {"K": mean, "m": _histograms(mean, sd, max_k)} | urn | probit


def _mean_and_sd(name: str, spread: Spread) -> tuple[float, float]:
    values = np.append(np.asarray(spread, float), [0.0] * (not np.ndim(spread)))
    if len(values) != 2 or not np.isfinite(values).all() or values[1] < 0:
        raise InputError(f"{name} must be a number or (mean, sd), with no negative spread.")
    return values[0], values[1]


def _histograms(mean: Floats, sd: float, max_k: int) -> Floats:
    """Bell-shaped histograms on 1..max_k with exactly these means."""
    k = np.arange(1, max_k + 1)
    if sd < 0.1:
        return np.asarray(np.maximum(1 - abs(mean[:, None] - k), 0))
    centre, step = mean[:, None].copy(), 64.0 * max(1, sd**2)
    while (step := step / 2) > 1e-12:
        m = special.softmax(-0.5 * ((k - centre) / sd) ** 2, axis=1)
        centre += step * np.sign(mean - m @ k)[:, None]
    return np.asarray(m)
