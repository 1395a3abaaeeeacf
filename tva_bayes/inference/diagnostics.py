"""Whether chains can be trusted: R-hat, effective sample sizes and divergences."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.inference.mixing import FEWEST_DRAWS, mixing

LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
_NUMBERS_AT_ONCE = 200_000
DIAGNOSTICS = ("r_hat", "ess_bulk", "ess_tail")


def diagnose(draws: Floats) -> Floats:
    """R-hat, bulk ESS and tail ESS on the last axis, for draws of shape (chain, draw, ...).

    They are NaN for a constant, and as bad as can be for draws that are not all finite.
    """
    series = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    result = np.full((len(series), 3), np.nan)
    finite = np.isfinite(series).all(axis=(1, 2))
    result[~finite] = np.inf, 0, 0
    varies = finite & (np.ptp(series, axis=(1, 2)) > 1e-12 * abs(series).max(axis=(1, 2)))
    chosen = np.flatnonzero(varies & (series.shape[-1] >= FEWEST_DRAWS))
    for part in itertools.batched(chosen, max(1, _NUMBERS_AT_ONCE // series[0].size), strict=False):
        with np.errstate(all="ignore"):
            result[list(part)] = mixing(series[list(part)].astype(float))
    return result.reshape(*draws.shape[2:], 3)


def diagnose_variables(posterior: xr.Dataset) -> pd.DataFrame:
    """A row for each value of each variable."""
    rows = {}
    for name, variable in posterior.data_vars.items():
        labels = [posterior[dim].values for dim in variable.dims[2:]]
        found = diagnose(variable.values)
        for index in np.ndindex(found.shape[:-1]):
            where = ", ".join(str(axis[i]) for axis, i in zip(labels, index, strict=True))
            rows[f"{name}[{where}]" if where else str(name)] = found[index]
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(DIAGNOSTICS))


class Verdict(NamedTuple):
    """The worst of each diagnostic, and what is wrong in plain words."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    problems: list[str]

    @property
    def mixed(self) -> bool:
        return self.r_hat <= LARGEST_R_HAT and min(self.ess_bulk, self.ess_tail) >= SMALLEST_ESS


def judge(table: pd.DataFrame, divergences: int = 0, tolerated: float = 1) -> Verdict:
    """Fewer divergences than `tolerated` are no problem."""
    if table.isna().all(axis=None):
        return Verdict(np.nan, np.nan, np.nan, divergences, ["The chains never moved."])
    r_hat, ess = table["r_hat"], table[["ess_bulk", "ess_tail"]].min(axis=1)
    problems = []
    if r_hat.max() > LARGEST_R_HAT:
        problems.append(
            f"The chains disagree about {r_hat.idxmax()} (R-hat {r_hat.max():.3f}; "
            f"it should be at most {LARGEST_R_HAT})."
        )
    if ess.min() < SMALLEST_ESS:
        problems.append(
            f"There are too few independent draws of {ess.idxmin()} ({int(ess.min())}; "
            f"at least {SMALLEST_ESS} are needed)."
        )
    if divergences and divergences >= tolerated:
        problems.append(
            f"The sampler diverged on {divergences} draws, so it may have missed a region."
        )
    worst = table.min()
    return Verdict(float(r_hat.max()), worst["ess_bulk"], worst["ess_tail"], divergences, problems)


def advice(verdict: Verdict) -> str:
    steps = [] if verdict.mixed else [f"more draws ({option('draws', 10000)})"]
    if verdict.divergences:
        steps.append(f"smaller steps ({option('target_accept', 0.999)})")
    return f"Check the trials, then try {', '.join(steps)}, or a simpler model."
