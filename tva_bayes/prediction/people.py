"""Tables of parameters to simulate from: plausible people, or a model's priors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special, stats

from tva_bayes.data import MAX_ITEMS
from tva_bayes.errors import InputError
from tva_bayes.inference.fitting import check_seed
from tva_bayes.model.design import Design
from tva_bayes.model.maths import Arrays
from tva_bayes.model.results import effect_columns, unit_columns
from tva_bayes.model.specification import Model
from tva_bayes.model.variables import effect_prior
from tva_bayes.prediction.paradigms import DesignLike, as_trials, check_count
from tva_bayes.race.rows import Floats

MOST_SUBJECTS = 100_000

type Spread = float | Sequence[float]


def subject_names(count: int) -> list[str]:
    """Names that sort as text in their numerical order."""
    return [f"s{number:0{len(str(count))}}" for number in range(1, count + 1)]


def draw_population(
    subjects: int,
    *,
    seed: int,
    K: Spread = (3.0, 0.8),
    K_within: float = 0.9,
    C: Spread = (55.0, 20.0),
    t0: Spread = (16.0, 8.0),
    sigma0: Spread = 8.0,
    alpha: Spread = (0.6, 0.25),
    persistence: Spread = (100.0, 30.0),
    weight_spread: float = 0.3,
    locations: int = 6,
) -> pd.DataFrame:
    """Plausible people, a row each, for `simulate`.

    Each parameter is one number for all, or (mean, sd) between people. K is normal, cut to
    [1, locations]; t0 is normal; the rest are log-normal. `K_within` is the sd of K between
    trials, as far as the range allows, and 0 gives the traditional model. `weight_spread` is the
    sd of log weights between positions.
    """
    check_seed(seed)
    count = check_count("subjects", subjects, 1, MOST_SUBJECTS)
    locations = check_count("locations", locations, 1, MAX_ITEMS)
    # A stream each, so that changing one parameter leaves the others' values as they were.
    streams = iter(np.random.default_rng(seed).spawn(7))
    mean, sd = _mean_and_sd("K", K)
    if not 1 <= mean <= locations:
        raise InputError(f"K must lie between 1 and the {locations} locations, not at {mean:g}.")
    quantile = next(streams).random(count)
    capacity = np.full(count, mean)
    if sd and locations > 1:
        capacity = stats.truncnorm.ppf(quantile, (1 - mean) / sd, (locations - mean) / sd, mean, sd)
    table = {"subject": subject_names(count), "K": capacity}
    spreads = {"C": C, "t0": t0, "sigma0": sigma0, "alpha": alpha, "persistence": persistence}
    for name, spread in spreads.items():
        (mean, sd), z = _mean_and_sd(name, spread), next(streams).standard_normal(count)
        if name == "t0" or not sd:
            table[name] = mean + sd * z
        elif mean <= 0:
            raise InputError(f"The mean of {name} must be above 0.")
        else:
            variance = np.log1p((sd / mean) ** 2)
            table[name] = mean * np.exp(np.sqrt(variance) * z - variance / 2)
    for name, value in ("weight_spread", weight_spread), ("K_within", K_within):
        _mean_and_sd(name, (0, value))
    w = special.softmax(weight_spread * next(streams).standard_normal((count, locations)), axis=1)
    for stem, values in ("w", w), ("m", _histograms(capacity, K_within, locations)):
        table |= {f"{stem}{i}": column for i, column in enumerate(values.T, 1)}
    return pd.DataFrame(table)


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


def prior_raw(design: Design, count: int, rng: np.random.Generator) -> Arrays:
    """Draws from a single-subject model's priors, on the first axis."""
    raw = {}
    for name, parameter in design.parameters.items():
        predictor = design.predictors[name]
        if not parameter.is_tilt:
            raw[name] = parameter.draw_prior(rng, count)
        if predictor.names:
            mean, sd = effect_prior(design, name).arguments
            steps = rng.normal(mean, sd, (count, len(predictor.names), parameter.size))
            raw[f"{name}_effect"] = steps / predictor.step[:, None]
    return raw


def draw_prior(
    design: DesignLike, subjects: int, model: Model | None = None, *, seed: int
) -> pd.DataFrame:
    """People drawn from a single-subject model's priors, for `simulate`.

    The columns are those that fitting `design` would estimate, with a row for each condition
    that a formula tells apart.
    """
    check_seed(seed)
    count, trials = check_count("subjects", subjects, 1, MOST_SUBJECTS), as_trials(design)
    first = trials.isel(trial=trials["subject"].values == trials["subject"].values[0])
    found = Design(model or Model(), first)
    if found.covariates:
        raise InputError(
            f"A table cannot hold parameters that change with {found.covariates[0]} from trial "
            "to trial. Use prior_check."
        )
    raw, units = prior_raw(found, count, np.random.default_rng(seed)), found.units
    columns = unit_columns(found, raw) | effect_columns(found, raw)
    if found.own_exposure and "sigma0" in raw:
        columns["sigma0"] = raw["sigma0"]
    table = units.iloc[np.tile(np.arange(len(units)), count)].reset_index(drop=True)
    table["subject"] = np.repeat(subject_names(count), len(units))
    shape = count, len(units)
    return table.assign(**{k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()})
