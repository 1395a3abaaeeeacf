"""A fit is a plain `xarray.DataTree`. `FitView` reads one, fresh or loaded alike.

| Group | Holds |
| --- | --- |
| `trials` | the trials, as `read_trials` gives them |
| `estimates` | each quantity and fixed effect with its statistics, and the marks |
| `posterior`, `sample_stats`, `observed_data` | from NUTS, as ArviZ expects them |
| `maximum` | from maximum likelihood: the point and its covariance, in `Coordinates` |
"""

import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.backend.densities import Densities
from tva_bayes.common.arrays import Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data.names import apart
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.estimates import STATISTICS
from tva_bayes.inference.marks import Marks
from tva_bayes.inference.saved import format1
from tva_bayes.model.bound import BoundModel, bound_model
from tva_bayes.model.coordinates.deviations import Centring
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.draws import Draws
from tva_bayes.model.specification import Model
from tva_bayes.model.variables import posterior_draws

MARK = "_mark"
_SUFFIXES = ("", "_sd", "_lower", "_upper")
_QUALITY = ("trials", "error_rate", "r_squared", "K_min", "K_max", "p_inc")
_SCALARS = ("loglik", "parameters", "aic", "bic", "r_hat", "ess_bulk", "ess_tail", "divergences")
ABOUT_THE_FIT = {*_SCALARS, *_QUALITY, "alphabet_size", "converged", "problems", "notes"}
"""The columns of the estimates that neither name a person nor estimate a parameter."""


def estimates_dataset(
    summaries: Mapping[str, Any], unidentified: list[str], quality: pd.DataFrame, marks: Marks
) -> xr.Dataset:
    """From (unit, statistic) arrays by column. What the design cannot tell becomes NaN."""
    shown = {k: np.full_like(v, np.nan) if k in unidentified else v for k, v in summaries.items()}
    effects = {name: shown.pop(name)[0] for name in list(shown) if Column.of(name).term}
    variables: dict[str, Any] = {
        "value": (("quantity", "unit", "statistic"), np.stack(list(shown.values())))
    }
    coords = {"quantity": list(shown), "statistic": list(STATISTICS)}
    if effects:
        variables["fixed_effect"] = ("effect", "statistic"), np.stack(list(effects.values()))
        coords["effect"] = list(effects)
    variables |= {f"{name}{MARK}": ("unit", own.astype(object)) for name, own in marks.items()}
    return xr.Dataset(variables | {k: ("unit", v.to_numpy()) for k, v in quality.items()}, coords)


class FitView:
    """What the rest of the package needs from a fit."""

    def __init__(self, tree: xr.DataTree) -> None:
        if not isinstance(tree, xr.DataTree) or "format_version" not in tree.attrs:
            raise InputError(f"Expected a fit from tva_bayes, not {type(tree).__name__}.")
        self.tree = tree
        self.method: str = tree.attrs["method"]
        self.is_group = tree.attrs["kind"] == "group"
        self.converged = bool(tree.attrs["converged"])
        self.key: dict[str, str] = json.loads(tree.attrs["key"])
        self.problems: list[str] = json.loads(tree.attrs["problems"])
        self.notes: list[str] = json.loads(tree.attrs["notes"])
        self.unidentified: list[str] = json.loads(tree.attrs["unidentified"])
        self.population_marks: dict[str, str] = json.loads(tree.attrs.get("marks", "{}"))
        self.format = int(tree.attrs["format_version"])

    def group(self, name: str) -> xr.Dataset:
        return self.tree.children[name].to_dataset()

    @functools.cached_property
    def model(self) -> Model:
        """With the choices that were left to the trials as they were made."""
        if self.format == 1:
            return format1.with_older_defaults(self.stated_model, group=self.is_group)
        return Model.from_dict(json.loads(self.tree.attrs["model"]))

    @functools.cached_property
    def stated_model(self) -> Model:
        """As it was given. Subjects with different trials have it in common."""
        if self.format == 1:
            return Model.from_dict(format1.older_options(json.loads(self.tree.attrs["model"])))
        return Model.from_dict(json.loads(self.tree.attrs["stated_model"]))

    @property
    def marks(self) -> Marks:
        found = {str(name): own.values for name, own in self.group("estimates").data_vars.items()}
        return {k.removesuffix(MARK): v.astype(str) for k, v in found.items() if k.endswith(MARK)}

    @functools.cached_property
    def trials(self) -> xr.Dataset:
        return self.group("trials")

    @functools.cached_property
    def bound(self) -> BoundModel:
        return bound_model(self.model, self.trials, group=self.is_group)

    @functools.cached_property
    def densities(self) -> Densities:
        """With the coordinates of `statistics`, except for a group in format 1."""
        densities = Densities(self.bound)
        if self.is_group:
            format1.check_draws_are_usable(self.format, self.bound)
        if self.is_group and self.format > 1:
            densities.recentre(
                Centring(*(self.tree["recentring"][k].values for k in Centring._fields))
            )
        return densities

    @functools.cached_property
    def statistics(self) -> xr.Dataset:
        """The sampler's, with its draws in the coordinates of `densities`."""
        found = self.group("sample_stats")
        if self.format > 1:
            return found
        return format1.in_current_coordinates(self.densities, self.group("posterior"), found)

    @functools.cached_property
    def maximum(self) -> xr.Dataset:
        """The point and its covariance, in `Coordinates`."""
        return self.group("maximum").isel(coordinate=self._order, other=self._order)

    @property
    def _order(self) -> Integers | slice:
        return slice(None) if self.format > 1 else format1.current_order(self.bound)

    @property
    def chains(self) -> int:
        return self.tree["posterior"].sizes["chain"]

    def point(self) -> Draws:
        """The maximum of the likelihood, as a single draw."""
        return Coordinates(self.bound).draws(self.maximum["x"].values[None])

    def draws(self, count: int | None = None, seed: int = 0) -> Draws:
        """As `posterior_draws`, or from the normal approximation at a maximum of the likelihood."""
        if self.method == "ml":
            x, covariance = (self.group("maximum")[name].values for name in ("x", "covariance"))
            points = np.random.default_rng(seed).multivariate_normal(
                x, covariance, count or 4000, check_valid="ignore", method="eigh"
            )
            return Coordinates(self.bound).draws(points[:, self._order])
        format1.check_draws_are_usable(self.format, self.bound)
        return posterior_draws(self.bound, self.group("posterior"), count)

    def some_draws(self, most: int) -> Draws:
        """Of the posterior: evenly spaced, equally many from each chain, and none twice."""
        each = min(self.tree["posterior"].sizes["draw"], max(10, most // self.chains))
        return self.draws(self.chains * each)

    def table(self) -> pd.DataFrame:
        """A row for each subject, and each condition that a formula tells apart."""
        found, units = self.group("estimates"), self.bound.units
        table: dict[str, Any] = dict(self.key) | {k: units[k].to_numpy() for k in units.columns}
        taken = {f"{q}{suffix}" for q in found["quantity"].values for suffix in _SUFFIXES}
        marks = {f"{name}{MARK}": own for name, own in self.marks.items()}
        taken |= {*ABOUT_THE_FIT, *marks}
        table = {apart(name, taken): v for name, v in table.items()}
        for quantity, values in zip(found["quantity"].values, found["value"].values, strict=True):
            table |= {
                f"{quantity}{end}": column for end, column in zip(_SUFFIXES, values.T, strict=True)
            }
        if "fixed_effect" in found and not self.is_group:
            for effect, values in zip(
                found["effect"].values, found["fixed_effect"].values, strict=True
            ):
                table |= {
                    f"{effect}{end}": value for end, value in zip(_SUFFIXES, values, strict=True)
                }
        table["converged"] = self.converged
        table |= marks
        table |= {name: self.tree.attrs[name] for name in _SCALARS if name in self.tree.attrs}
        table |= {name: found[name].values for name in _QUALITY if name in found}
        if self.format > 1 and self.model.guessing:
            table["alphabet_size"] = self.model.alphabet
        table |= {"problems": " ".join(self.problems), "notes": " ".join(self.notes)}
        if self.is_group:  # A subject's own chains can fail where the population's pass.
            table |= {name: found[name].values for name in ("r_hat", "ess_bulk", "ess_tail")}
            own = found["problems"].values.astype(str)
            table["converged"] = self.converged & (own == "")
            table["problems"] = [" ".join([*self.problems, text]).strip() for text in own]
        return pd.DataFrame(table)


def group_view(fit: xr.DataTree) -> FitView:
    view = FitView(fit)
    if not view.is_group:
        raise InputError("This takes a fit from fit_group, not one subject's fit.")
    return view


def sampled_view(fit: xr.DataTree) -> FitView:
    view = FitView(fit)
    if view.method != "nuts":
        raise InputError('This needs draws from the posterior. Fit with method="nuts".')
    return view
