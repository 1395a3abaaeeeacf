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
from tva_bayes.race import likelihood as kernels
from tva_bayes.race.rows import Rows, arrange, distinct_rows, roles_of
from tva_bayes.race.thresholds import family_code
from tva_bayes.tasks.report.displays import HISTOGRAMS, RATES, THRESHOLDS, Shown, Tables, race
from tva_bayes.tasks.report.guessing import Luck, guess_chances, luck_of, lucky_hits
from tva_bayes.tasks.report.parameters import ReportParameters
from tva_bayes.tasks.task import Edge, Limits, by_row

_NO_LIMIT = 1000.0  # ms past the longest exposure, for rows without a hit.
_BLUR_OF_GUESSING = 2.0  # ms. Even a constant t0 can pass a hit, if that may have been luck.
_INPUTS_AT_ONCE = 200_000
_SPREADS_TO_TRY = (1.5, 6.0, 20.0)


class Observed(NamedTuple):
    tables: Tables
    rows: Rows
    luck: Luck | None
    limit: Arrays
    """For each edge, its place in each row of its table."""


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
    return Observed(shown.tables, arrange(roles, index, shown.exposure, sizes), luck, limit)


def _kernel_tables(
    task: ReportParameters, values: Arrays, observed: Observed, maths: Maths
) -> list[Array]:
    luck = (
        observed.luck.chances(maths.array(values["guess"]), maths) if observed.luck else np.empty(0)
    )
    return [*race(task, values, observed.tables, maths), luck]


def log_likelihood(
    task: ReportParameters, values: Arrays, observed: Observed, maths: Maths
) -> Array:
    family = family_code(task.threshold.distribution)
    if maths is not NUMPY:
        from tva_bayes.ops.kernels import ReportLogp

        return ReportLogp()(family, *_kernel_tables(task, values, observed, maths), *observed.rows)[
            0
        ]

    # The kernel takes one set of tables, so those of several draws are stacked.
    count = max((len(value) for value in values.values() if value.ndim == 3), default=1)
    batch = min(count, max(1, _INPUTS_AT_ONCE // max(1, observed.rows.source.size)))
    result, rows = np.empty((count, len(observed.rows.slot))), None
    for start in range(0, count, batch):
        start = min(start, count - batch)  # The last batch overlaps, so that all are equally long.
        some = {k: v[start : start + batch] if v.ndim == 3 else v for k, v in values.items()}
        tables = _kernel_tables(task, some, observed, NUMPY)
        tables = [_stack(t, batch, ndim) for t, ndim in zip(tables, (2, 2, 1, 1, 1), strict=True)]
        rows = rows or _repeat(observed.rows, [table.size // batch for table in tables], batch)
        result[start : start + batch] = kernels.log_likelihood(family, *tables, *rows)[0].reshape(
            batch, -1
        )
    return result


def _stack(table: Floats, count: int, ndim: int) -> Floats:
    """Each draw's table below the last one's."""
    shape = table.shape[-ndim:]
    return np.ascontiguousarray(np.broadcast_to(table, (count, *shape))).reshape(-1, *shape[1:])


def _repeat(rows: Rows, table_sizes: list[int], count: int) -> Rows:
    """The rows once for each draw, pointing into the stacked tables."""
    sizes, draw = np.array([*table_sizes, 0]), np.arange(count)
    starts = np.cumsum(sizes) - sizes
    table = np.searchsorted(starts, rows.source, side="right") - 1
    source = rows.source + (count - 1) * starts[table] + np.multiply.outer(draw, sizes[table])
    return Rows(
        np.tile(rows.counts, (count, 1)),
        np.concatenate(source).astype(np.uint32),
        np.tile(rows.exposure, (count, 1)),
        np.add.outer(draw * rows.exposure.size, rows.slot).ravel(),
        np.array([count * sizes.sum() + 1, *rows.sizes[1:3], count * table_sizes[-1]]),
    )


def observe_in_pymc(
    task: ReportParameters, values: Arrays, observed: Observed, shown: Shown, trials: xr.Dataset
) -> None:
    import pymc as pm

    from tva_bayes.ops.distribution import GuessedReports, ObservedReports

    maths, reported = tensor_maths(), trials["reported"].values.astype(np.int64)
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
    capacities: list[Arrays] = [{}]
    if task.options.capacity == "traditional" and "K" in base:
        capacities = [{"K": k} for k in pieces("K", np.arange(task.max_k + 1.0))[:, None]]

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
