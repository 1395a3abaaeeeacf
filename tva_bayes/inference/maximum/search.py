"""The global maximum of one subject's likelihood."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tva_bayes.backend.densities import Densities
from tva_bayes.common.arrays import Floats
from tva_bayes.families.maths import NUMPY
from tva_bayes.inference.maximum.ascent import ascend
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues

_ROUGH, _FOR_THE_HEIGHT, _FINE = 1e-4, 1e-6, 1e-11
_MOST_PIECES = 6
_HOPS = 24


class Maximum(NamedTuple):
    x: Floats
    """In `Coordinates`."""
    loglik: float
    finished: bool


class _Search:
    def __init__(self, densities: Densities) -> None:
        self.model, self.objective = densities.bound, densities.likelihood()
        self.coordinates = Coordinates(self.model)
        self.variance = 1 / max(1, self.model.trials.sizes["trial"])
        self.best = Maximum(np.zeros(self.coordinates.size), -math.inf, True)

    def climb(self, start: Floats, tolerance: float = _ROUGH) -> None:
        found = Maximum(*ascend(self.objective.handle, start, self.variance, tolerance))
        if found.loglik >= self.best.loglik:
            self.best = found

    def off_the_bounds(self, x: Floats) -> Floats:
        """The gradient vanishes on a bound, so a search that began there would stay there."""
        bound = self.coordinates.nearest_bound(x)
        return np.where(abs(x - bound) < 0.1, bound + 0.1, x)

    def pieces(self, near: Draws, name: str, kinks: Floats) -> Floats:
        """A value between each pair of neighbouring kinks, within the bounds and the edge."""
        model = self.model
        lower, upper = model.parameters[name].lower, model.parameters[name].upper
        if edge := model.task.edges.get(name):
            values = CellValues(model, near, model.arranged.cells, NUMPY)
            limits = values.limits(edge, model.observed).value
            lower, upper = (lower, limits.min()) if edge.is_upper else (limits.max(), upper)
        if math.isinf(lower):
            lower = kinks.min(initial=upper) - 10
        last = min(upper, kinks.max(initial=lower) + 10)
        cuts = np.unique([lower, *kinks[(kinks > lower) & (kinks < upper)], last])
        middles = (cuts[1:] + cuts[:-1]) / 2
        return np.asarray(middles[np.argsort(abs(middles - near.base[name][0]))[:_MOST_PIECES]])

    def starts(self, near: Draws) -> Iterator[Floats]:
        model, pieces = self.model, functools.partial(self.pieces, near)
        known = self.coordinates.parameters, model.trials, model.arranged.shown
        for changes in model.task.starts(near.base, pieces, *known):
            yield self.coordinates.point(near.with_base(changes))

    def around_best(self) -> Draws:
        best = self.coordinates.draws(self.off_the_bounds(self.best.x))
        return self.coordinates.typical().with_base(best.base)

    def polished(self) -> Floats:
        """The best point, with any coordinate that might as well be on its bound put there."""
        self.climb(self.best.x, _FINE)
        x, bound = self.best.x.copy(), self.coordinates.nearest_bound(self.best.x)
        for i in np.flatnonzero(abs(x - bound) < 0.1):
            on_bound = np.where(np.arange(len(x)) == i, bound, x)
            if self.objective.values(on_bound) > self.best.loglik - 1e-7:
                x = on_bound
        return x


def maximise(densities: Densities, seed: np.random.SeedSequence, *, polish: bool = True) -> Maximum:
    """Search from every smooth piece of the likelihood, then refine the best result.

    Without `polish`, only its height is to be relied on, and not its place.
    """
    search = _Search(densities)
    for start in search.starts(search.coordinates.typical()):
        search.climb(start)
        if search.best.loglik > -math.inf:
            break
    for start in search.starts(search.around_best()):
        search.climb(start)
    if densities.bound.with_effects or densities.bound.task.has_many_peaks:
        # Each condition has pieces of its own, too many to list. With guesses, hops find a higher
        # peak for about one in thirty short tests or erratic people.
        rng = np.random.default_rng(seed)
        for size in np.resize([0.1, 0.2, 0.4], _HOPS):
            search.climb(search.best.x + size * rng.standard_normal(len(search.best.x)))
    search.climb(search.off_the_bounds(search.best.x), _FINE if polish else _FOR_THE_HEIGHT)
    x = search.polished() if polish else search.best.x
    loglik = float(search.objective.values(x) + search.coordinates.penalty(x))
    return Maximum(x, loglik, search.best.finished)
