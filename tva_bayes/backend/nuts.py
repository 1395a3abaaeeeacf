"""One run of nutpie's NUTS on a compiled density."""

import functools
import importlib
import sys
import types
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import xarray as xr

from tva_bayes.backend.machine_code import BoundFunction
from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.race.compiling import c_function

_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}
MOST_DRAWS = 1_000_000
DEEPEST_TREE = 10
_MOST_CORRELATED = 40  # Up to this many parameters, warm-up is long enough to learn correlations.


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """How NUTS first runs. A fit that fails its checks is run again more carefully, `retries` times
    at most. `draws` and `tune` are for each chain."""

    draws: int = 1000
    tune: int = 300
    chains: int = 4
    target_accept: float = 0.85
    retries: int = 3

    def __post_init__(self) -> None:
        for name, lowest in ("draws", 10), ("tune", 10), ("chains", 2), ("retries", 0):
            value = getattr(self, name)
            if not isinstance(value, int) or value < lowest:
                raise InputError(f"{name} must be a whole number, at least {lowest}.")
        if (self.draws + self.tune) * self.chains > MOST_DRAWS:
            raise InputError(f"All chains together can take at most {MOST_DRAWS:,} draws.")
        if not 0 < self.target_accept < 1:
            raise InputError("target_accept must lie between 0 and 1.")


def _copy(dim: int, _length: int, x: Any, out: Any, _data: Any) -> int:
    for i in range(dim):
        out[i] = x[i]
    return 0


@functools.cache
def _keep_coordinates() -> Any:
    """What nutpie calls to store a draw. Named variables are worked out afterwards."""
    doubles = numba.types.CPointer(numba.float64)
    signature = numba.int64(numba.uint64, numba.uint64, doubles, doubles, numba.types.voidptr)
    return c_function(signature, _copy)


@functools.cache
def _nutpie() -> Any:
    """nutpie imports ArviZ, which takes a second, for results that we do not ask for.

    It gets a stand-in, which imports ArviZ if anyone uses it.
    """
    stand_in = types.ModuleType("arviz")
    vars(stand_in)["__getattr__"] = lambda name: getattr(importlib.import_module("arviz"), name)
    try:
        sys.modules.setdefault("arviz", stand_in)
        return importlib.import_module("nutpie")
    finally:
        if sys.modules["arviz"] is stand_in:
            del sys.modules["arviz"]


def _nutpie_model(density: BoundFunction, start: Floats, jitter: Floats | float) -> Any:
    def initial_point(seed: int) -> Floats:
        return start + jitter * np.random.default_rng(seed).uniform(-1, 1, len(start))

    return _nutpie().compile_pymc.CompiledPyMCModel(
        dims={},
        compiled_logp_func=types.SimpleNamespace(address=int(density.handle[0])),
        compiled_expand_func=_keep_coordinates(),
        initial_point_func=initial_point,
        shared_data={"density": density},
        shared_var_keys={},
        user_data=density.table,
        n_expanded=len(start),
        shape_info=(["x"], [slice(0, len(start))], [(len(start),)]),
        logp_func=None,
        expand_func=None,
        _n_dim=len(start),
        _shapes={"x": (len(start),)},
        _coords={},
    )


def _largest_jumps(batch: Any) -> Integers:
    """For each draw that diverged, the coordinate that moved most in its last step. Else −1."""
    import pyarrow

    starts, ends = (pyarrow.array(batch.column(f"divergence_{end}")) for end in ("start", "end"))
    found = np.full(len(starts), -1)
    for draw in np.flatnonzero(ends.is_valid().to_numpy(False)):
        found[draw] = abs(np.subtract(ends[draw].as_py(), starts[draw].as_py())).argmax()
    return found


class Run:
    """Chains that are under way in the background.

    `chains` replaces the sampler's number. One that `is_watched` notes progress and divergences.
    A draw takes fewer than 2^`depth` steps.
    """

    def __init__(
        self,
        density: BoundFunction,
        sampler: Sampler,
        *,
        start: Floats,
        jitter: Floats | float,
        seed: int,
        cores: int,
        chains: int | None = None,
        depth: int = DEEPEST_TREE,
        is_watched: bool = False,
    ) -> None:
        self.sampler, self.chains = sampler, chains or sampler.chains
        self._is_watched = is_watched
        # The callback must not hold on to this object, which holds the thread that calls it.
        self._finished = finished = [0]

        def count(chains: list[Any]) -> None:
            finished[0] = sum(chain.finished_draws for chain in chains)

        self._running = _nutpie().sample(
            _nutpie_model(density, start, jitter),
            draws=sampler.draws,
            tune=sampler.tune,
            chains=self.chains,
            target_accept=sampler.target_accept,
            cores=min(cores, self.chains),
            adaptation="low_rank" if len(start) <= _MOST_CORRELATED else "diag",
            maxdepth=depth,
            store_divergences=is_watched,
            seed=seed,
            progress_bar=False,
            progress_callback=count if is_watched else None,
            return_raw_trace=True,
            blocking=False,  # Blocking would turn Ctrl-C into a result.
        )

    @property
    def finished_draws(self) -> int:
        return self._finished[0]

    def cancel(self) -> None:
        self._running.cancel()

    def result(self, timeout: float | None = None) -> xr.Dataset:
        """The sampler's statistics, with the draws as `unconstrained_draw`. Never a partial run."""
        import pyarrow

        try:
            draws, statistics = self._running.wait(timeout=timeout).get_arrow_trace()
        except TimeoutError:
            raise
        except BaseException:
            self.cancel()
            raise

        def stack(batches: list[Any], name: str) -> Any:
            chains = [pyarrow.array(b.column(name)).slice(self.sampler.tune) for b in batches]
            return np.stack([(c.flatten() if name == "x" else c).to_numpy(False) for c in chains])

        sample = ("chain", "draw")
        found = {ours: (sample, stack(statistics, theirs)) for ours, theirs in _STATISTICS.items()}
        if self._is_watched:
            jumps = [_largest_jumps(batch)[self.sampler.tune :] for batch in statistics]
            found["diverging_coordinate"] = sample, np.stack(jumps)
        points = stack(draws, "x").reshape(self.chains, self.sampler.draws, -1)
        return xr.Dataset(
            found | {"unconstrained_draw": ((*sample, "unconstrained_parameter"), points)},
            {"chain": np.arange(self.chains), "draw": np.arange(self.sampler.draws)},
        )
