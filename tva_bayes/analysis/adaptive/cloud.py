"""One person's posterior as a cloud of weighted draws, which is kept up to date trial by trial.

Each response reweights the draws. Weights alone would soon leave a single draw, so after each trial
the oldest few are also replaced by new ones. Those start from draws that are picked by weight, and
move by Hamiltonian Monte Carlo under the posterior of all the trials so far.
"""

import numpy as np
import xarray as xr

from tva_bayes.analysis.adaptive.menu import Menu
from tva_bayes.backend.densities import Densities
from tva_bayes.backend.machine_code import BoundFunction
from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.families.maths import NUMPY, Array, Arrays
from tva_bayes.model.bound import bind
from tva_bayes.model.coordinates.for_sampler import Free, ModelData, coordinates_of, free_variables
from tva_bayes.model.draws import Draws
from tva_bayes.model.results import trial_log_likelihoods

_DRAWS, _RENEWED = 512, 16
_MOVES, _LEAPS = 2, 6
_FIRST_STEP, _ACCEPTANCE = 0.3, 0.75
_FURTHEST = 30  # In the sampler's coordinates. Only draws with no weight left lie beyond.


class Cloud:
    """`chances` and `measured` have a row for each draw, as `Menu` gives them."""

    def __init__(self, menu: Menu, start: Arrays, rng: np.random.Generator) -> None:
        """The first draws are from the priors, except for the parameters in `start`."""
        self._menu, self._data = menu, ModelData.of(menu.bound)
        self._values: Arrays = {}

        def supply(free: Free) -> Array:
            own = free.law.draw(rng, _DRAWS)
            if free.name in start:
                ends = np.quantile(own, [0, 1])  # So that any bounds hold.
                own = rng.choice(start[free.name], own.shape).clip(*ends)
            return self._values.setdefault(free.name, own)

        drawn = free_variables(menu.bound, self._data, supply, NUMPY).drawn
        self.chances, self.measured = menu.chances(drawn), menu.measured(drawn)
        self._weights, self._step, self._oldest = np.ones(_DRAWS), _FIRST_STEP, 0
        # Whatever has to be compiled or loaded is so now, and not between two trials.
        densities = Densities(menu.bound)
        densities.posterior()(densities.layout.start)

    @property
    def shares(self) -> Floats:
        return np.asarray(self._weights / _DRAWS)

    @property
    def sd(self) -> Floats:
        shares = self.shares
        squares = (self.measured - shares @ self.measured) ** 2
        return np.asarray(np.sqrt(shares @ squares / (1 + 1e-9 - shares @ shares)))

    def _draws(self, values: Arrays) -> Draws:
        return free_variables(self._menu.bound, self._data, lambda f: values[f.name], NUMPY).drawn

    def learn(self, trials: xr.Dataset, rng: np.random.Generator) -> None:
        """`trials` are all so far, of which the last is new."""
        latest = bind(self._menu.bound, trials.isel(trial=slice(-1, None)))
        log_chance = trial_log_likelihoods(latest, self._draws(self._values))[:, 0]
        log_weights = np.nan_to_num(np.log(self._weights + 1e-300) + log_chance, nan=-np.inf)
        self._weights = np.exp(log_weights - log_weights.max())
        self._weights /= self._weights.mean()

        renewed = slice(self._oldest, self._oldest + _RENEWED)
        self._oldest = renewed.stop % _DRAWS
        values = self._moved(Densities(bind(self._menu.bound, trials)), rng)
        for name, own in values.items():
            self._values[name][renewed] = own
        drawn = self._draws(values)
        self.chances[renewed] = self._menu.chances(drawn)
        self.measured[renewed] = self._menu.measured(drawn)
        self._weights[renewed] = 1
        self._weights /= self._weights.mean()

    def _moved(self, densities: Densities, rng: np.random.Generator) -> Arrays:
        bound, data = densities.bound, densities.data
        with np.errstate(all="ignore"):
            found = coordinates_of(bound, data, lambda free: self._values[free.name])
        points = np.nan_to_num(np.hstack([x for _, x in found.values()])).clip(
            -_FURTHEST, _FURTHEST
        )
        # Capped weights keep the cloud's shape from collapsing after a surprising response.
        covariance = np.cov(points.T, aweights=self._weights.clip(1e-6, 1))
        shape = np.linalg.cholesky(0.9 * covariance + 0.1 * np.diag(covariance.diagonal() + 1e-3))
        x = self._hamiltonian(densities.posterior(), points[self._picked(rng)], shape, rng)
        values, places = {}, densities.layout.places

        def supply(free: Free) -> Array:
            values[free.name] = free.transform.value(x[:, places[free.name]], NUMPY)
            return values[free.name]

        free_variables(bound, data, supply, NUMPY)
        return values

    def _picked(self, rng: np.random.Generator) -> Integers:
        evenly = (np.arange(_RENEWED) + rng.random()) / _RENEWED
        return np.searchsorted(self.shares.cumsum(), evenly).clip(max=_DRAWS - 1)

    def _hamiltonian(
        self, density: BoundFunction, x: Floats, shape: Floats, rng: np.random.Generator
    ) -> Floats:
        value, slope = density(x)
        for _ in range(_MOVES):
            step = self._step * rng.uniform(0.5, 1.5, (len(x), 1))
            momentum = rng.standard_normal(x.shape)
            ahead, new_slope, energy = x, slope, (momentum**2).sum(axis=1) / 2 - value
            with np.errstate(all="ignore"):
                for _ in range(_LEAPS):
                    momentum = momentum + step / 2 * (new_slope @ shape)
                    ahead = (ahead + step * (momentum @ shape.T)).clip(-1e3, 1e3)
                    new_value, new_slope = density(ahead)
                    momentum = momentum + step / 2 * (new_slope @ shape)
                lost = (momentum**2).sum(axis=1) / 2 - new_value - energy
            is_accepted = lost < rng.exponential(size=len(x))
            x, slope = (
                np.where(is_accepted[:, None], *both) for both in ((ahead, x), (new_slope, slope))
            )
            value = np.where(is_accepted, new_value, value)
            self._step *= np.exp(0.3 * (is_accepted.mean() - _ACCEPTANCE))
        return x

    def gains(self) -> Floats:
        """(measure, kind): the share of the posterior variance that one trial would remove.

        That is the variance, over the outcomes, of the posterior mean after each. Noise in the
        draws misleads a choice more than their age does, so the weights are softened, and what the
        noise adds to a square is taken off.
        """
        shares = np.sqrt(self._weights) / np.sqrt(self._weights).sum()
        deviations = self.measured - shares @ self.measured
        weights = shares * (deviations / np.sqrt(shares @ deviations**2)).T
        # Matrix products would start threads, which must not compete with the experiment.
        chance = np.einsum("d,do->o", shares, self.chances)
        gaps = self.chances - chance
        links = np.einsum("md,do->mo", weights, gaps)
        noise = np.einsum("md,do->mo", weights**2, np.square(gaps, out=gaps))
        by_outcome = (links**2 - noise) / chance
        return np.stack([np.bincount(self._menu.kind_of_outcome, own) for own in by_outcome])
