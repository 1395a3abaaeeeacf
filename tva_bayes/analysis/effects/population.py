"""The table of `population.csv`: effects, spreads and correlations."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy.linalg import block_diag

from tva_bayes.analysis.effects.summaries import as_table, savage_dickey, summary
from tva_bayes.common.arrays import Floats
from tva_bayes.families.catalogue import DESCRIPTIONS, Column
from tva_bayes.families.maths import NUMPY
from tva_bayes.families.parameter import Parameter
from tva_bayes.inference.diagnostics import diagnose
from tva_bayes.inference.view import FitView, group_view
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.formulas.predictors import INTERCEPT
from tva_bayes.model.people import capacity_in_items, deviation_factor
from tva_bayes.model.results import label_columns, reported_effects

type Row = dict[str, Any]


def population(fit: xr.DataTree) -> pd.DataFrame:
    """A row for each intercept, effect, between-subject spread and correlation of a group fit.

    `scale` says what a row is measured in: K in items, t0 in ms, C in logs. `Intercept` is the
    value at the reference levels, with covariates at their mean. `bf10` is the Bayes factor for an
    effect against its being 0, or a lower bound on it where `bf10_is_bound`.
    """
    view = group_view(fit)
    table = _Table(view)
    first = [name for name, about in DESCRIPTIONS.items() if about.is_main or about.unit == "ms"]
    names = sorted(view.bound.parameters, key=lambda name: (*first, name).index(name))
    rows = [*table.capacity(), *(row for name in names for row in table.parameter(name))]
    return as_table(view, [*rows, *table.correlations()])


def _scale(parameter: Parameter) -> str:
    if parameter.is_offset:
        return parameter.offset_scale
    if parameter.link_name == "identity":
        return "log" if parameter.name == "w" else parameter.unit or "identity"
    if (parameter.lower, parameter.upper) in ((0, math.inf), (0, 1)):
        return parameter.link_name
    return f"{parameter.link_name} within {parameter.lower:g} to {parameter.upper:g}"


def _covariance(bound: BoundModel, drawn: Draws) -> Floats:
    """(draw, effect, effect) between people, for each predictor's `varying_terms` in turn."""
    first = np.searchsorted(bound.varying_of_column, np.arange(len(bound.varying)))
    change = block_diag(*(p.to_varying_terms for p in bound.predictors.values() if p.varying))
    factor = change @ deviation_factor(bound, drawn)[:, first]
    return np.asarray(factor @ factor.mT)


class _Table:
    def __init__(self, view: FitView) -> None:
        self.view, self.bound = view, view.bound
        self.drawn = view.draws()
        self.covariance = _covariance(view.bound, self.drawn)
        self.leading = next(iter(self.bound.task.capacity.names), "")

    def _row(
        self, parameter: str, term: str, kind: str, scale: str, draws: Floats, known: bool
    ) -> Row:
        numbers = summary(self.view, draws, signed=kind in ("effect", "correlation"), known=known)
        more = {"bf10": math.nan, "bf10_is_bound": False, "scale": scale, "kind": kind}
        more["factor"] = ""
        return {"parameter": parameter, "term": term} | numbers | more

    def _is_known(self, name: str) -> bool:
        """Whether the design informs all of a parameter's values."""
        blank = self.view.unidentified
        if name in ("K", "m") and "K" in blank:
            return False
        return not any(self.bound.sources(q) == [name] for q in blank if not Column.of(q).term)

    def _effect(self, row: Row, name: str, position: int, label: int = 0) -> Row:
        """With the Bayes factor, which is that of the coefficient that the model has."""
        predictor = self.bound.predictors[name]
        assert predictor.fixed is not None
        row = row | {"factor": ":".join(sorted(predictor.fixed.columns_behind[position]))}
        if math.isnan(row["estimate"]):
            return row
        weights = predictor.to_reference[position]
        draws = reported_effects(self.bound, name, self.drawn)[:, position, label]
        mean, sd = self.bound.effect_prior(name).arguments
        prior = scipy.stats.norm(
            mean / predictor.step[position], sd * np.linalg.norm(weights / predictor.step)
        )
        ess = diagnose(draws.reshape(self.view.chains, -1))[1:].min()
        found = savage_dickey(draws, float(prior.pdf(0)), ess)
        return row | {"bf10": found.value, "bf10_is_bound": found.is_bound}

    def capacity(self) -> Iterator[Row]:
        """K in items, whatever the family and its link."""
        if not self.bound.sources("K_attentive"):
            return
        predictor = self.bound.predictors.get(self.leading)
        mean, spread = (draws.T for draws in capacity_in_items(self.bound, self.drawn))
        terms, blank = predictor.names if predictor else [], self.view.unidentified
        known = "K" not in blank
        yield self._row("K", INTERCEPT, "intercept", "items", mean[0], known)
        for i, term in enumerate(terms):
            told = known and f"{self.leading} ~ {term}" not in blank
            row = self._row("K", term, "effect", "items", mean[i + 1], told)
            yield self._effect(row, self.leading, i)
        random = {INTERCEPT, *(predictor.varying_terms if predictor else ())}
        for term, draws in zip([INTERCEPT, *terms], spread, strict=True):
            if term in random:
                yield self._row("K", f"sd({term})", "spread", "items", draws, known)

    def parameter(self, name: str) -> Iterator[Row]:
        predictor, known = self.bound.predictors[name], self._is_known(name)
        parameter = predictor.parameter
        if parameter.is_histogram:
            for k, draws in zip(parameter.labels, self.drawn.base[name].T, strict=True):
                yield self._row(
                    Column(parameter.key, k), "typical", "histogram", "share", draws, known
                )
            return
        if name not in ("K", "K_width"):  # K's own rows are in items.
            yield from self._coefficients(name)
        own = [i for i, effect in enumerate(self.bound.varying) if effect.parameter == name]
        for term, i in zip(predictor.varying_terms, own, strict=True):
            if name != "K" or term not in (INTERCEPT, *predictor.names):
                title = self._title(parameter.key if name == "w" else name)
                draws = np.sqrt(self.covariance[:, i, i])
                yield self._row(title, f"sd({term})", "spread", _scale(parameter), draws, known)

    def _title(self, name: str) -> str:
        column, renamed = Column.of(name), self.bound.task.reported_as
        return (
            Column(renamed[column.quantity][0], column.label)
            if column.quantity in renamed
            else name
        )

    def _coefficients(self, name: str) -> Iterator[Row]:
        predictor, blank = self.bound.predictors[name], self.view.unidentified
        parameter, scale = predictor.parameter, _scale(predictor.parameter)
        intercept = parameter.link(self.drawn.base[name], NUMPY)
        if predictor.names:
            intercept = intercept + predictor.at_reference @ self.bound.effects_on(name, self.drawn)
        for i, label in enumerate(label_columns(parameter)):
            title = self._title(label)
            known = self._is_known(name) if name == "w" else title not in blank
            if title != label:
                known &= scale == "log"
                intercept[:, i] += math.log(self.bound.task.reported_as[name][1])
            yield self._row(title, INTERCEPT, "intercept", scale, intercept[:, i], known)
            for position, term in enumerate(predictor.names):
                draws = reported_effects(self.bound, name, self.drawn)[:, position, i]
                row = self._row(
                    title, term, "effect", scale, draws, f"{label} ~ {term}" not in blank
                )
                yield self._effect(row, name, position, i)

    def correlations(self) -> Iterator[Row]:
        terms = [term for p in self.bound.predictors.values() for term in p.varying_terms]
        for block in self.bound.correlated_blocks:
            for i, j in itertools.combinations(block, 2):
                pair = self.bound.varying[i], self.bound.varying[j]
                names = list(dict.fromkeys(effect.parameter for effect in pair))
                yield self._row(
                    ", ".join(map(self._title, names)),
                    f"cor({terms[i]}, {terms[j]})",
                    "correlation",
                    "correlation",
                    self.covariance[:, i, j] / np.sqrt(self.covariance[:, [i, j], [i, j]].prod(1)),
                    all(map(self._is_known, names)),
                )
