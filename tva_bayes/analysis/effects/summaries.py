"""From the draws of a number to a row of a table."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import scipy

from tva_bayes.common.arrays import Floats
from tva_bayes.inference.diagnostics import diagnose
from tva_bayes.inference.estimates import STATISTICS, summarise_draws
from tva_bayes.inference.view import FitView

_BANDWIDTH = 0.6  # In standard deviations. Wide, since the fit is exact for a normal.
_FEWEST_BEYOND = 3  # Effective draws beyond a point, for its density to be estimated.
_MARGIN, _TAIL_DF = 2.0, 4


def summary(view: FitView, draws: Floats, *, signed: bool, known: bool = True) -> dict[str, float]:
    """`signed` values also get the probability of their likelier sign. Unless the design makes a
    value `known`, the row is blank."""
    names = (*STATISTICS, "r_hat", "ess", "p_direction")
    if not known:
        return dict.fromkeys(names, math.nan)
    r_hat, *sizes = diagnose(draws.reshape(view.chains, -1))
    direction = max((draws > 0).mean(), (draws < 0).mean()) if signed else math.nan
    values = (*summarise_draws(draws), r_hat, min(sizes), direction)
    return dict(zip(names, map(float, values), strict=True))


class Source(Protocol):
    """A fit or norms."""

    @property
    def key(self) -> dict[str, str]: ...
    @property
    def converged(self) -> bool: ...
    @property
    def population_marks(self) -> dict[str, str]: ...


def as_table(view: Source, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A row's `mark` is the population's for its parameter, unless it has one of its own."""
    about = ({"converged": view.converged, "mark": _mark(view, row)} for row in rows)
    return pd.DataFrame([view.key | row | more for row, more in zip(rows, about, strict=True)])


def _mark(view: Source, row: dict[str, Any]) -> str:
    return str(row.get("mark", view.population_marks.get(row["parameter"], "")))


class BayesFactor(NamedTuple):
    value: float
    """For the effect, against its being 0."""
    is_bound: bool
    """Whether the draws do not reach 0, so that the Bayes factor is at least `value`."""


def _density(draws: Floats, point: float) -> float:
    """A local log-quadratic fit with a normal kernel, which has a closed form."""
    width = _BANDWIDTH * min(draws.std(), scipy.stats.iqr(draws, scale="normal"))
    kernel = scipy.stats.norm.pdf(draws, point, width)
    mean = np.average(draws, weights=kernel)
    variance = np.average((draws - mean) ** 2, weights=kernel)
    shape = width / math.sqrt(variance) * math.exp(-((mean - point) ** 2) / (2 * variance))
    return float(kernel.mean() * shape)


def savage_dickey(draws: Floats, prior_density: float, ess: float) -> BayesFactor:
    """The prior's density at 0 over the posterior's, from draws worth `ess` independent ones.

    Where the draws do not reach 0, the density is taken at their edge, with a margin, and carried
    on by a tail far heavier than a posterior has under normal priors.
    """
    draws = draws if np.median(draws) > 0 else -draws
    share = _FEWEST_BEYOND / min(ess, len(draws))
    if not share < 0.25:
        return BayesFactor(math.nan, False)
    if (edge := float(np.quantile(draws, share))) <= 0:
        return BayesFactor(prior_density / _density(draws, 0), False)
    tail = scipy.stats.t(_TAIL_DF, np.median(draws), draws.std() / scipy.stats.t.std(_TAIL_DF))
    most = _MARGIN * _density(draws, edge) * tail.pdf(0) / tail.pdf(edge)
    return BayesFactor(prior_density / float(most), True)
