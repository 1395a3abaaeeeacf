"""Partial report's accuracy on each side, by what else was shown. Extinction shows here."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.observers import observers
from tva_bayes.common.arrays import Floats, Integers
from tva_bayes.inference.estimates import INTERVAL
from tva_bayes.inference.view import FitView
from tva_bayes.model.conditions import describe
from tva_bayes.model.results import simulated

SIDES = ("left", "right")
COMPANY = (
    "alone",
    "target, same side",
    "target, other side",
    "distractor, same side",
    "distractor, other side",
)
_REPLICATIONS = 200

type Regions = Mapping[str, Sequence[int]]


def target_kinds(trials: xr.Dataset, regions: Regions) -> Integers:
    """(trial, location): a target's side × 5 + its `COMPANY`, or −1 where neither applies."""
    target, distractor = trials["target"].values, trials["distractor"].values
    named = {name.lower(): positions for name, positions in regions.items()}
    side = np.full(target.shape[1], -1)
    for index, name in enumerate(SIDES):
        side[np.isin(trials["location"].values, named.get(name, ()))] = index
    shown = target | distractor
    items = shown.sum(axis=1, keepdims=True)
    is_sided = ~(shown & (side < 0)).any(axis=1, keepdims=True)
    is_split = (shown & (side == 0)).any(axis=1) & (shown & (side == 1)).any(axis=1)
    company = np.where(items[:, 0] == 1, 0, 1 + is_split + 2 * distractor.any(axis=1))
    return np.where(target & is_sided & (items <= 2), len(COMPANY) * side + company[:, None], -1)


def has_sides(view: FitView, regions: Regions | None = None) -> bool:
    """Whether each side has targets in at least three kinds of company."""
    if "reported" not in view.trials:
        return False
    kinds = np.unique(target_kinds(view.trials, regions or view.model.regions))
    return bool(np.bincount(kinds[kinds >= 0] // len(COMPANY), minlength=2).min() >= 3)


def accuracy_by_side(
    view: FitView, regions: Regions | None = None, by: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each level of `by`, side and company, with the columns of a predictive check."""
    rng, count = np.random.default_rng(0), len(SIDES) * len(COMPANY)
    totals: dict[str, Floats] = {}
    for observer in observers(view.tree, None, None, _REPLICATIONS):
        kind = target_kinds(observer.trials, regions or view.model.regions)
        members = (kind[kind >= 0] == np.arange(count)[:, None]).astype(float)
        again = simulated(observer.structure, observer.drawn, observer.arranged(), rng)["reported"]
        hits = np.vstack([observer.trials["reported"].values[kind >= 0], again[:, kind >= 0]])
        whose = describe({name: observer.key[name] for name in by})
        sums = np.column_stack([members.sum(axis=1), members @ hits.T])
        totals[whose] = totals.get(whose, 0) + sums
    rows = []
    for whose, sums in totals.items():
        for row in np.flatnonzero(sums[:, 0]):
            observed, *again = sums[row, 1:] / sums[row, 0]
            lower, upper = np.quantile(again, INTERVAL)
            side, company = divmod(int(row), len(COMPANY))
            rows.append(
                {"within": whose, "side": SIDES[side], "with": COMPANY[company]}
                | {"targets": int(sums[row, 0]), "observed": observed, "predicted": np.mean(again)}
                | {"lower": lower, "upper": upper, "converged": view.converged}
            )
    return pd.DataFrame(rows)
