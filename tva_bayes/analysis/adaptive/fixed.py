"""The best fixed design for a population, from each display's Fisher information.

A person's posterior covariance is taken to be the inverse of their trials' information plus the
prior's precision. The design minimises the geometric mean, over the measures, of the mean variance.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.adaptive.menu import USUAL_MEASURES, Menu
from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.analysis.planning.populations import Population
from tva_bayes.analysis.prediction.paradigms import apportion
from tva_bayes.common.arrays import Floats
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.families.catalogue import Column
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.draws import Draws
from tva_bayes.model.priors import draw_from_prior
from tva_bayes.model.specification import Model

FEWEST_TRIALS, MOST_TRIALS = 40, 5000
_PEOPLE, _ROUNDS, _STEP = 100, 200, 1e-3
_EASY = 0.04
_RAREST_DISPLAY = 0.025  # Of the trials. A lab cannot use dozens of conditions.
_LEAST_SHARE = 0.005  # Of a histogram, since a share of 0 would seem to be known exactly.


class Information(NamedTuple):
    """For some people, in coordinates of the model's parameters."""

    of_kinds: Floats
    """(person, kind, ·, ·), for one trial."""
    of_prior: Floats
    slopes: Floats
    """(person, ·, measure)."""

    @classmethod
    def of(cls, menu: Menu, people: pd.DataFrame) -> Self:
        coordinates = Coordinates(menu.bound)
        prior = coordinates.point(draw_from_prior(menu.bound, 4000, np.random.default_rng(0)))
        steps = _STEP * np.eye(coordinates.size)
        outcomes = [menu.kind_of_outcome == kind for kind in range(len(menu.kinds))]
        of_kinds, slopes = [], []
        for point in coordinates.point(_as_draws(menu, people)):
            drawn = coordinates.draws(point + np.vstack([steps, -steps]))
            # Twice the slope of a probability's root is its slope over that root.
            roots, measured = np.sqrt(menu.chances(drawn)), menu.measured(drawn)
            scores = np.subtract(*np.split(roots, 2)) / _STEP
            of_kinds.append([scores[:, own] @ scores[:, own].T for own in outcomes])
            slopes.append(np.subtract(*np.split(measured, 2)) / (2 * _STEP))
        return cls(np.array(of_kinds), np.linalg.inv(np.cov(prior.T)), np.array(slopes))

    def _leverage(self, counts: Floats) -> Floats:
        precision = np.einsum("k,pkij->pij", counts, self.of_kinds) + self.of_prior
        return np.asarray(np.linalg.solve(precision, self.slopes))

    def variances(self, counts: Floats) -> Floats:
        """Of each measure, averaged over the people, with these numbers of trials of each kind."""
        return np.asarray((self.slopes * self._leverage(counts)).sum(axis=1).mean(axis=0))

    def best(self, start: Floats, required: Floats) -> Floats:
        """Share out the trials in `start` anew, beside the `required` ones.

        In each round, a kind's count grows with what one more such trial would gain.
        """
        used = np.flatnonzero(start + required)
        own, counts = self._replace(of_kinds=self.of_kinds[:, used]), start[used]
        for _ in range(_ROUNDS):
            leverage = own._leverage(counts + required[used])
            leverage /= np.sqrt((self.slopes * leverage).sum(axis=(0, 1)))
            gains = np.einsum("pkij,pij->k", own.of_kinds, leverage @ leverage.mT)
            counts = counts * gains * start.sum() / (counts @ gains)
        return np.bincount(used, counts, len(start))


def _as_draws(menu: Menu, people: pd.DataFrame) -> Draws:
    """From the columns of `estimates.csv`. What they lack is at a typical value."""
    base = {}
    for name, parameter in menu.bound.parameters.items():
        columns = [Column(name, label) for label in parameter.labels or [""]]
        if parameter.is_histogram:
            shares = people.reindex(columns=columns).fillna(0).to_numpy() + _LEAST_SHARE
            base[name] = shares / shares.sum(axis=1, keepdims=True)
        else:
            own = people.reindex(columns=[] if name == "w" else columns).reindex(columns=columns)
            margin = 0.01 * parameter.magnitude
            values = own.astype(float).fillna(parameter.start[0]).to_numpy()
            base[name] = values.clip(parameter.lower + margin, parameter.upper - margin)
    return Draws(base, np.empty((len(people), 0)))


def best_design(
    trials: int,
    frame: float,
    longest: float = 200,
    *,
    population: xr.DataTree | Norms | Mapping[str, Any] | pd.DataFrame | None = None,
    controls: Mapping[str, Any] | None = None,
    measure: str | Iterable[str] = USUAL_MEASURES,
    locations: int = 6,
    seed: int = 0,
) -> pd.DataFrame:
    """The design table that measures a population's people best, under the default model.

    `population` and `controls` are as in `power`, or `population` is a table with a row a person.
    The other arguments are those of `AdaptiveTest`. `attrs["precision"]` has the SDs to expect.
    """
    check_seed(seed)
    check_count("trials", trials, FEWEST_TRIALS, MOST_TRIALS)
    menu, rng = Menu(frame, longest, measure, locations, Model()), np.random.default_rng(seed)
    if isinstance(population, pd.DataFrame):
        people = population.iloc[rng.permutation(len(population))[:_PEOPLE]]
    else:
        design = menu.bound.trials
        people = Population.of(population, design, None, controls).people(design, _PEOPLE, rng)
    for name in "m1", "C", "t0":
        if name not in people or people[name].isna().any() or people.empty:
            raise InputError(
                f"A design needs {name} for each person, and this population lacks it."
            )

    information, required = Information.of(menu, people), np.zeros(len(menu.kinds))
    required[menu.easy()[0]] = _EASY * trials
    free = trials - required.sum()
    counts = information.best(np.full(len(required), free / len(required)), required)
    while (is_rare := (counts > 0) & (counts < _RAREST_DISPLAY * trials)).any():
        counts[counts <= np.median(counts[is_rare])] = 0
        counts = information.best(counts * free / counts.sum(), required)
    whole = apportion(counts + required, trials)
    table = _as_table(menu, whole, rng)
    sds = np.sqrt(information.variances(whole.astype(float)))
    table.attrs["precision"] = dict(zip(menu.measure, sds.tolist(), strict=True))
    return table


def _as_table(menu: Menu, counts: Iterable[int], rng: np.random.Generator) -> pd.DataFrame:
    """Displays go by their counts, such as 2T4D, unless those would not say where items lie."""
    shown = [kind for kind, count in zip(menu.kinds, counts, strict=True) for _ in range(count)]
    is_full = any(sum(kind.targets + kind.distractors) == menu.locations for kind in shown)
    rows = Counter[tuple[float, int, str]]()
    for kind in shown:
        name = f"{sum(kind.targets)}T{sum(kind.distractors)}D".removesuffix("0D")
        if len(menu.sides) > 1 or not is_full:
            name = "".join(menu.layout(kind, rng))
        rows[round(kind.frames * menu.frame, 3), kind.frames, name] += 1
    columns = ["exposure", "frames", "targets", "trials"]
    return pd.DataFrame([(*row, count) for row, count in rows.items()], columns=columns)
