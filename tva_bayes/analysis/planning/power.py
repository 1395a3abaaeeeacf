"""The chance that a planned study finds an effect.

Thousands of group fits would take days. But a group fit sees each person's value, or change, as
normal around the truth, with an error that the Fisher information of their trials gives. So many
studies of such values are simulated, and each gets its posterior under the group model's priors.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, softmax

from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.planning.effects import Effect
from tva_bayes.analysis.planning.planned_study import PlannedStudy
from tva_bayes.analysis.planning.populations import Population
from tva_bayes.analysis.planning.precision import trial_counts
from tva_bayes.analysis.prediction.paradigms import DesignLike, as_trials, first_subject
from tva_bayes.common.checking import check_count
from tva_bayes.common.errors import InputError
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.model.coordinates.deviations import MOST_SUBJECTS
from tva_bayes.model.specification import Model

SIMULATED_STUDIES = 4000
MOST_SIZES = 30
_GRID = 400


def power(
    design: DesignLike,
    effects: Mapping[str, float | str],
    people: int | Iterable[int],
    *,
    study: str = "between",
    trials: int | Iterable[int] | None = None,
    population: xr.DataTree | Norms | Mapping[str, Any] | None = None,
    controls: Mapping[str, Any] | None = None,
    model: Model | None = None,
    change_sd: float | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """The chance that a group fit's 95% interval for an effect excludes 0, on the right side.

    Parameters
    ----------
    effects
        Such as ``{"C": "-20%", "K": -0.5, "t0": 8}``, in per cent or in Hz, items and ms.
    people
        The numbers to try, in each group.
    study
        "between" groups, "within" subjects, or "mixed" for group × time.
    trials
        The numbers to try, for each person in each condition. By default the design's own.
    population
        A pilot group fit or norms, with `controls` as in `place_patient`; or arguments of
        `draw_population`, such as ``{"C": (30, 10)}``.
    change_sd
        How much people differ in their change, as a share of how much they differ. By default
        what the pilot found, or else 0.5.

    `power_se` is the error from simulating a limited number of studies, and `sd` how much the
    estimated effect would vary between them, in the same units as `effect`.
    """
    template = first_subject(as_trials(design))
    sizes, counts = sizes_to_try(template, people, trials)
    source = Population.of(population, template, model, controls)
    planned = PlannedStudy(source, template, effects, study, change_sd, seed)
    return power_of(planned, sizes, counts, seed)


def sizes_to_try(
    design: xr.Dataset, people: int | Iterable[int], trials: int | Iterable[int] | None
) -> tuple[list[int], list[int]]:
    each = people if isinstance(people, Iterable) else [people]
    sizes = sorted({check_count("people", size, 2, MOST_SUBJECTS // 2) for size in each})
    counts = trial_counts(design, trials)
    if not 0 < len(sizes) <= MOST_SIZES or not 0 < len(counts) <= MOST_SIZES:
        raise InputError(f"Try from 1 to {MOST_SIZES} numbers of people, and of trials.")
    return sizes, counts


def power_of(planned: PlannedStudy, sizes: list[int], counts: list[int], seed: int) -> pd.DataFrame:
    rows = []
    for effect, count, size in itertools.product(planned.effects, counts, sizes):
        about = {"parameter": effect.quantity, "effect": effect.size, "study": planned.study}
        found = _simulate(planned, effect, count, size, np.random.default_rng([seed, 1]))
        rows.append(about | {"trials": count, "people": size} | found)
    return pd.DataFrame(rows)


def _simulate(
    planned: PlannedStudy, effect: Effect, trials: int, people: int, rng: np.random.Generator
) -> dict[str, float]:
    """Each study comes down to its estimate of the effect, and the scatter of its people."""
    groups = 1 if planned.study == "within" else 2
    freedom, error = groups * (people - 1), planned.error_variance(effect, trials, people)
    true_variance = rng.choice(planned.spread_of(effect), SIMULATED_STUDIES)[:, None] ** 2 + error
    observed = rng.normal(effect.offset, np.sqrt(true_variance * groups / people))
    scatter = true_variance * rng.chisquare(freedom, true_variance.shape)

    # The posterior, on a grid of SDs between people that are evenly spaced under their prior.
    mean, sd = planned.structure.effect_prior(effect.parameter).arguments
    spread = planned.structure.spread_of(effect.parameter)
    variance = spread.prior_quantile((np.arange(_GRID) + 0.5) / _GRID) ** 2 + error
    noise = variance * groups / people
    misfit = scatter / variance + (observed - mean) ** 2 / (noise + sd**2)
    weights = softmax(-(freedom * np.log(variance) + np.log(noise + sd**2) + misfit) / 2, axis=1)
    trust = sd**2 / (noise + sd**2)
    estimate = mean + trust * (observed - mean)
    above = (weights * ndtr(estimate / np.sqrt(trust * noise))).sum(axis=1)

    is_higher, is_lower = above > INTERVAL[1], above < INTERVAL[0]
    is_found = is_higher | is_lower
    if effect.offset:
        is_found = is_higher if effect.offset > 0 else is_lower
    share = float(is_found.mean())
    return {
        "power": share,
        "power_se": math.sqrt(share * (1 - share) / SIMULATED_STUDIES),
        "sd": effect.slope * float((weights * estimate).sum(axis=1).std()),
    }
