"""The probability of each report, and the edges beyond which some report would be impossible."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.data.values import Places
from tva_bayes.families.maths import NUMPY, Array, Arrays, Maths, tensor_maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.families.variation import NODES
from tva_bayes.race.rows import Rows, arrange, distinct_rows, roles_of
from tva_bayes.tasks.racing.displays import (
    HISTOGRAMS,
    RATES,
    THRESHOLDS,
    Shown,
    Tables,
    race,
    varied_rates,
)
from tva_bayes.tasks.racing.kernel import log_probabilities
from tva_bayes.tasks.report.guessing import Luck, guess_chances, luck_of, lucky_hits
from tva_bayes.tasks.report.parameters import ReportParameters
from tva_bayes.tasks.task import Edge, Limits, by_row

_NO_LIMIT = 1000.0  # ms past the longest exposure, for rows without a hit.
_BLUR_OF_GUESSING = 2.0  # ms. Even a constant t0 can pass a hit, if that may have been luck.
# A mixture needs only seven digits. At its slowest nodes, the sums cancel much and count little.
_CANCELLATION_AT_NODES = 10**9
_SPREADS_TO_TRY = (1.5, 6.0, 20.0)


class Mixture(NamedTuple):
    """With a `Variation`, each row of rates and each distinct trial comes once for every node."""

    row: Array
    """This and the next two say where each row of the longer table of rates comes from."""
    cell: Array
    node: Array
    cell_of_kind: Array
    kind: Array
    """Each trial's place among the distinct ones."""


class Observed(NamedTuple):
    tables: Tables
    rows: Rows
    luck: Luck | None
    limit: Arrays
    """For each edge, its place in each row of its table."""
    mixture: Mixture | None = None


def observe(task: ReportParameters, shown: Shown, trials: xr.Dataset) -> Observed:
    reported = trials["reported"].values
    score, index, sizes = reported.sum(axis=1), shown.row, (*shown.lengths, task.max_k + 1)
    luck, limit = None, {}
    if task.has("guess"):
        first, luck = luck_of(task, shown, trials)
        index, sizes = np.column_stack([index, first]), (*sizes, len(luck.label))
    else:
        _refuse_impossible(task, trials, shown.exposure)
    for name, edge in {**task.edges, **task.blurred_edges}.items():
        if edge.is_upper:
            limit[name] = _shortest_seen(task, shown, trials)
        else:
            limit[name] = np.zeros(shown.lengths[HISTOGRAMS])
            np.maximum.at(limit[name], shown.row[:, HISTOGRAMS], score - 1.0)
    roles = roles_of(shown.target | shown.distractor, shown.distractor, reported)
    if not task.variation:
        return Observed(shown.tables, arrange(roles, index, shown.exposure, sizes), luck, limit)

    first, kind = distinct_rows(np.column_stack([shown.exposure, index, roles]))
    repeated = np.repeat(first, NODES)
    at_nodes = index[repeated]
    at_nodes[:, RATES] = NODES * at_nodes[:, RATES] + np.arange(len(repeated)) % NODES
    rows = arrange(
        roles[repeated], at_nodes, shown.exposure[repeated], (NODES * sizes[0], *sizes[1:])
    )
    row, node = np.divmod(np.arange(NODES * sizes[0]), NODES)
    cell = shown.tables.cell_of_row.get(task.variation.parameter.name, np.zeros(sizes[0], np.int64))
    mixture = Mixture(row, cell[row], node, cell[index[first, RATES]], kind)
    return Observed(shown.tables, rows.tolerating(_CANCELLATION_AT_NODES), luck, limit, mixture)


def _log_probabilities(
    task: ReportParameters, values: Arrays, observed: Observed, maths: Maths
) -> Array:
    """Of each trial, or with a mixture, of each distinct one."""
    mixture, variation = observed.mixture, task.variation

    def nodes(values: Arrays) -> tuple[Array, Array]:
        assert variation is not None
        return variation.nodes(maths.array(values[variation.parameter.name]), maths)

    def tables_of(values: Arrays) -> list[Array]:
        rates, *others = race(task, values, observed.tables, maths)
        if mixture:
            amount = nodes(values)[0][..., mixture.cell, mixture.node][..., None]
            rates = varied_rates(values, observed.tables, rates, mixture.row, amount, maths)
        if observed.luck:
            return [rates, *others, observed.luck.chances(maths.array(values["guess"]), maths)]
        return [rates, *others, np.empty(0)]

    logp = log_probabilities(task, values, tables_of, observed.rows, maths)
    if not mixture:
        return logp
    leading = (len(logp),) if maths is NUMPY else ()
    chances = maths.exp(logp).reshape((*leading, mixture.cell_of_kind.shape[0], NODES))
    with np.errstate(divide="ignore"):
        return maths.log((chances * nodes(values)[1][..., mixture.cell_of_kind, :]).sum(axis=-1))


def log_likelihood(
    task: ReportParameters, values: Arrays, observed: Observed, maths: Maths
) -> Array:
    logp = _log_probabilities(task, values, observed, maths)
    return logp[..., observed.mixture.kind] if observed.mixture else logp


def observe_in_pymc(
    task: ReportParameters, values: Arrays, observed: Observed, shown: Shown, trials: xr.Dataset
) -> None:
    import pymc as pm

    from tva_bayes.ops.distribution import GuessedReports, ObservedReports

    maths, reported = tensor_maths(), trials["reported"].values.astype(np.int64)
    if task.variation:  # `TVAReport` would draw reports without the variation.
        pm.Potential("report", log_likelihood(task, values, observed, maths))
        return
    pm.modelcontext(None).add_coord("location", trials["location"].values)
    rates, m, mu0, spread = map(maths.array, race(task, values, observed.tables, maths))
    distribution, known = ObservedReports, [reported, log_likelihood(task, values, observed, maths)]
    if task.has("guess"):
        chances = guess_chances(task, maths.array(values["guess"]), shown.guess_cell, shown.target)
        distribution, known = GuessedReports, [chances, *known]
    distribution(
        "report",
        rates=rates[shown.row[:, RATES]],
        distractor=shown.distractor,
        exposure=shown.exposure,
        m=m[shown.row[:, HISTOGRAMS]],
        mu0=mu0[shown.row[:, THRESHOLDS]],
        sigma0=spread[shown.row[:, THRESHOLDS]],
        threshold=task.threshold.distribution,
        known=tuple(known),
        observed=reported,
        dims=("trial", "location"),
    )


def limits(
    task: ReportParameters,
    edge: Edge,
    value_of: Callable[[str], Array],
    observed: Observed,
    maths: Maths,
) -> Limits:
    value, tables = observed.limit[edge.name], observed.tables
    if edge.is_upper and task.has("persistence"):
        own = by_row({"persistence": value_of("persistence")}, tables.cell_of_row)
        value = value + own["persistence"][..., 0] * tables.unmasked
    return Limits(value, tables.cell_of_row.get(edge.name))


def blur(task: ReportParameters, base: Arrays) -> Array:
    sigma0 = base.get("sigma0", np.zeros(1))
    return sigma0 + _BLUR_OF_GUESSING if task.has("guess") else sigma0


def lone_trials(
    _task: ReportParameters, edge: Edge, observed: Observed, shown: Shown, trials: xr.Dataset
) -> tuple[Integers, Integers]:
    score = trials["reported"].values.sum(axis=1)
    row = shown.row[:, THRESHOLDS if edge.is_upper else HISTOGRAMS]
    demand = shown.exposure if edge.is_upper else score - 1
    at_limit = (score > 0) & (demand == observed.limit[edge.name][row])
    alone = np.flatnonzero(at_limit & (np.bincount(row, at_limit)[row] == 1))
    return alone, row[alone]


def _shortest_seen(task: ReportParameters, shown: Shown, trials: xr.Dataset) -> Floats:
    """For each threshold, the shortest exposure with a hit, or with more than luck could give."""
    score, row = trials["reported"].values.sum(axis=1), shown.row[:, THRESHOLDS]
    seen = score > 0
    if task.has("guess"):
        first, level = distinct_rows(np.column_stack([row, shown.exposure]))
        start = np.searchsorted(row[first], row[first])

        def so_far(values: Array) -> Floats:
            totals = np.append(0, np.bincount(level, values).cumsum())
            return np.asarray(totals[1:] - totals[start])

        lucky = so_far(lucky_hits(task, trials))
        seen &= (so_far(score) > 1 + lucky + 3 * np.sqrt(lucky))[level]
    shortest = np.full(shown.lengths[THRESHOLDS], shown.exposure.max(initial=0) + _NO_LIMIT)
    np.minimum.at(shortest, row[seen], shown.exposure[seen])
    return shortest


def _refuse_impossible(task: ReportParameters, trials: xr.Dataset, exposure: Floats) -> None:
    score, most = trials["reported"].values.sum(axis=1), task.max_k
    if task.options.capacity == "traditional" and task.has("K"):
        most = math.ceil(task.fixed["K"][0] if "K" in task.fixed else task.parameters["K"].upper)
    elif "m" in task.fixed:
        most = int(np.flatnonzero(task.fixed["m"])[-1]) + 1
    places, advice = Places.of(trials), "Loosen that limit, or let the model guess."
    places.refuse(
        score > most,
        lambda i: f"{score[i]} targets were reported, but K is at most {most}. {advice}",
    )

    if task.has(name := task.earliest_threshold):
        earliest = task.fixed[name][0] if name in task.fixed else task.parameters[name].lower
        persistence = math.inf if "persistence" in task.parameters else 0.0
        persistence = task.fixed.get("persistence", [persistence])[0]
        seen = exposure + np.where(trials["masked"].values, 0, persistence)
        places.refuse(
            (score > 0) & (seen <= earliest),
            f"a target was reported, but {name} is at least {earliest:g} ms and the exposure is no "
            f"longer. {advice}",
        )


def starts(
    task: ReportParameters,
    base: Arrays,
    pieces: Callable[[str, Floats], Floats],
    parameters: Mapping[str, Parameter],
    trials: xr.Dataset,
    shown: Shown,
) -> Iterator[Arrays]:
    """Every smooth piece of a traditional K and of a constant threshold, and some spreads."""
    capacities = task.capacity_starts(base, pieces)
    _, location, spread, _ = task.threshold
    thresholds: list[Arrays] = [{}]
    if location and location.name in base:
        kinks = np.unique(shown.exposure)
        if location.name not in task.edges and not task.has("guess"):
            has_hit = trials["reported"].values.any(axis=1)
            kinks = kinks[kinks <= shown.exposure[has_hit].min(initial=math.inf)]
        thresholds = [{location.name: t} for t in pieces(location.name, kinks)[:, None]]
    if spread and spread.name in base:
        own = parameters[spread.name]
        spreads = [np.array([s]) for s in _SPREADS_TO_TRY if own.lower < s < own.upper]
        wide = [t | {own.name: s} for t in thresholds[:2] for s in spreads or [base[own.name]]]
        sharp = [t | {own.name: np.array([own.lower])} for t in thresholds]
        thresholds = wide + sharp if own.attainable else wide
    for capacity, threshold in itertools.product(capacities, thresholds):
        yield capacity | threshold
