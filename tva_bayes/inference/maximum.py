"""The global maximum of one subject's likelihood."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tva_bayes.inference.ascent import ascend
from tva_bayes.inference.compiled import Compiled
from tva_bayes.model.coordinates import Coordinates
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.observations import edges, limit
from tva_bayes.race.rows import Floats

_ROUGH, _FINE = 1e-4, 1e-11
_MOST_PIECES = 6
_SPREADS = (1.5, 6.0, 20.0)
_HOPS = 24


class Maximum(NamedTuple):
    x: Floats
    """In `Coordinates`."""
    loglik: float
    finished: bool


class _Search:
    def __init__(self, compiled: Compiled) -> None:
        self.design, self.data = compiled.design, compiled.data
        self.coordinates, self.objective = Coordinates(self.design), compiled.likelihood()
        self.variance = 1 / max(1, self.design.trials.sizes["trial"])
        self.best = Maximum(np.zeros(self.coordinates.size), -math.inf, True)

    def climb(self, start: Floats, tolerance: float = _ROUGH) -> None:
        found = Maximum(*ascend(self.objective.handle, start, self.variance, tolerance))
        if found.loglik >= self.best.loglik:
            self.best = found

    def off_the_bounds(self, x: Floats) -> Floats:
        """The gradient vanishes on a bound, so a search that began there would stay there."""
        bound = self.coordinates.nearest_bound(x)
        return np.where(abs(x - bound) < 0.1, bound + 0.1, x)

    def pieces(self, name: str, kinks: Floats, raw: Arrays) -> Floats:
        """A value between each pair of neighbouring kinks, within the bounds and the edge."""
        parameter, edge = self.design.parameters[name], edges(self.design).get(name)
        lower, upper = parameter.lower, parameter.upper
        if edge:
            bound = limit(self.design, edge, raw, self.data, NUMPY)
            lower, upper = (lower, bound.min()) if edge.side > 0 else (bound.max(), upper)
        lower = lower if math.isfinite(lower) else min(kinks.min(initial=upper), upper) - 10
        cuts = np.unique(
            [
                lower,
                *kinks[(kinks > lower) & (kinks < upper)],
                min(upper, max(lower, kinks.max()) + 10),
            ]
        )
        middles = (cuts[1:] + cuts[:-1]) / 2
        return np.asarray(middles[np.argsort(abs(middles - raw[name][0]))[:_MOST_PIECES]])

    def shortest_hit(self) -> float:
        hit = self.design.trials["reported"].values.any(axis=1)
        return float(self.data["exposure"][hit].min(initial=math.inf))

    def capacity_starts(self, raw: Arrays) -> list[Arrays]:
        if self.design.model.capacity != "traditional" or "K" not in raw:
            return [{}]
        return [
            {"K": np.array([k])} for k in self.pieces("K", np.arange(self.design.max_k + 1.0), raw)
        ]

    def threshold_starts(self, raw: Arrays) -> list[Arrays]:
        """Every piece of a constant threshold, which the others contain, and some spreads."""
        _, location, spread = self.design.threshold
        starts: list[Arrays] = [{}]
        if location and location.name in raw:
            exposure = np.unique(self.data["exposure"])
            if location.name not in edges(self.design) and not self.design.model.guessing:
                exposure = exposure[exposure <= self.shortest_hit()]
            starts = [
                {location.name: np.array([t])} for t in self.pieces(location.name, exposure, raw)
            ]
        if not spread or spread.name not in raw:
            return starts
        bounded = self.coordinates.parameters[spread.name]
        spreads = [s for s in _SPREADS if bounded.lower < s < bounded.upper] or [
            raw[spread.name][0]
        ]
        wide = [start | {spread.name: np.array([s])} for start in starts[:2] for s in spreads]
        return (
            wide
            + [start | {spread.name: np.array([bounded.lower])} for start in starts]
            * bounded.attainable
        )

    def starts(self, raw: Arrays) -> Iterator[Floats]:
        for capacity, threshold in itertools.product(
            self.capacity_starts(raw), self.threshold_starts(raw)
        ):
            yield self.coordinates.point(raw | capacity | threshold)

    def around_best(self) -> Arrays:
        raw = self.coordinates.raw(self.off_the_bounds(self.best.x), self.data, NUMPY)
        return {name: value for name, value in raw.items() if name in self.design.parameters}


def maximise(compiled: Compiled, seed: np.random.SeedSequence) -> Maximum:
    """Search from every smooth piece of the likelihood, then refine the best result."""
    search = _Search(compiled)
    for start in search.starts(search.coordinates.typical()):
        search.climb(start)
        if search.best.loglik > -math.inf:
            break
    for start in search.starts(search.around_best()):
        search.climb(start)
    if compiled.design.formulas or compiled.design.model.guessing:
        # Each condition has pieces of its own, too many to list.
        rng = np.random.default_rng(seed)
        for size in np.resize([0.1, 0.2, 0.4], _HOPS):
            search.climb(search.best.x + size * rng.standard_normal(len(search.best.x)))
    search.climb(search.off_the_bounds(search.best.x), _FINE)
    search.climb(search.best.x, _FINE)

    x, bound = search.best.x.copy(), search.coordinates.nearest_bound(search.best.x)
    for i in np.flatnonzero(abs(x - bound) < 0.1):
        on_bound = np.where(np.arange(len(x)) == i, bound, x)
        if search.objective.numbers(on_bound) > search.best.loglik - 1e-7:
            x = on_bound
    loglik = float(search.objective.numbers(x) + search.coordinates.penalty(x))
    return Maximum(x, loglik, search.best.finished)
