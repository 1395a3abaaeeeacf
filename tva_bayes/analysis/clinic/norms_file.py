"""Norms on disk: a netCDF file that can be passed on, since it says nothing of any one person.

| Group | Holds |
| --- | --- |
| `posterior` | the population's draws |
| `design` | each kind of display once, with its share of the trials, and no letters or responses |

The attributes have the model, the samples' sizes and ranges, and what formulas took from them.
"""

import json
from importlib.metadata import version
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.norms import Norms, Sample
from tva_bayes.common.errors import InputError
from tva_bayes.common.files import refuse_existing, write_bytes
from tva_bayes.data import exposure_levels, make_trials
from tva_bayes.families.maths import NUMPY
from tva_bayes.inference.saved.storage import netcdf_bytes, read_netcdf
from tva_bayes.model.bound import BoundModel, bind
from tva_bayes.model.conditions import Conditions
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Structure
from tva_bayes.model.variables import draws_of, variables_of
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.catalogue import REPORT

NORMS_FORMAT = 1
FEWEST_IN_A_GROUP = 3
_MOST_NUMBERS = 300_000  # Among the draws, at four bytes each.
_MOST_DISPLAYS = 5000
_ROWS_FOR_FORMULAS = 1000
_AS_THEY_ARE = ("between", "means", "converged", "key", "unidentified", "population_marks")


def obstacle_to_norms(bound: BoundModel) -> str:
    """Why this model cannot give norms, if so."""
    if bound.model.task != REPORT:
        return "norms are only for whole and partial report"
    used = (c for p in bound.predictors.values() for t in p.terms for c in t.columns.values())
    if naming := sorted({"subject", "file"} & set(used)):
        return f"a formula has an effect of {naming[0]}, which would name people"
    groups = [name for name in Conditions(bound).between_subjects() if name in bound.factors]
    sizes = bound.frame.groupby(groups)["subject"].nunique() if groups else [len(bound.subjects)]
    if min(sizes) < FEWEST_IN_A_GROUP:
        return f"a group has fewer than {FEWEST_IN_A_GROUP} people, whom they would give away"
    return ""


def save_norms(fit: xr.DataTree, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write the population of a group fit, with nobody's name, trials or estimates."""
    if not overwrite:
        refuse_existing(path)
    norms = Norms.of(fit)
    if obstacle := obstacle_to_norms(norms.bound):
        raise InputError(f"This fit cannot give norms, because {obstacle}.")
    if not norms.converged:
        raise InputError("This fit did not converge, so it cannot give norms.")
    groups = {"posterior": _population(norms), "design": _design(norms.bound)}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=_attributes(norms)), **groups})
    if _norms_in(tree).bound.signature != norms.bound.signature:
        raise InputError("These people's displays differ too much for their norms to be saved.")
    write_bytes(netcdf_bytes(tree), path)


def load_norms(path: str | PathLike[str]) -> Norms:
    """Read norms, or take them from a saved group fit."""
    tree = read_netcdf(path)
    if "norms_format" not in tree.attrs:
        if tree.attrs.get("kind") != "group":
            raise InputError(f"{path} holds no norms. A group fit writes them, as norms.nc.")
        return Norms.of(tree)
    if tree.attrs["norms_format"] > NORMS_FORMAT:
        raise InputError(f"{path} was saved by a newer tva_bayes. Upgrade to open it.")
    return _norms_in(tree)


def _attributes(norms: Norms) -> dict[str, Any]:
    bound = norms.bound
    used = {name.lower() for name in bound.factors}
    reference = {k: v for k, v in bound.model.reference.items() if k.lower() in used}
    parts = {name: getattr(norms, name) for name in _AS_THEY_ARE}
    parts["model"] = bound.model.replace(reference=reference).to_dict()
    parts["samples"] = {name: sample._asdict() for name, sample in norms.samples.items()}
    parts["summaries"] = {name: value.tolist() for name, value in bound.summaries.items()}
    # In sorted order, which says nothing of who came first.
    cells = bound.frame[bound.factors].drop_duplicates().sort_values(bound.factors)
    parts["cells"] = cells.to_dict("list")
    parts["ranges"] = Sample.of(bound.frame, bound.covariates).ranges
    return {name: json.dumps(part) for name, part in parts.items()} | {
        "kind": "norms",
        "norms_format": NORMS_FORMAT,
        "people": norms.samples[""].people,
        "tva_bayes_version": version("tva-bayes"),
        "fingerprint": norms.fingerprint,
    }


def _population(norms: Norms) -> xr.Dataset:
    variables = variables_of(norms.bound, norms.drawn.with_people(None), NUMPY)
    shapes = {name: tuple(map(len, own.coords.values())) for name, own in variables.items()}
    count = min(norms.drawn.count, _MOST_NUMBERS // sum(map(np.prod, shapes.values())))
    chosen = np.linspace(0, norms.drawn.count - 1, int(count)).round().astype(int)
    arrays, coords = {}, dict[str, Any]()
    for name, (value, own) in variables.items():
        draws = np.broadcast_to(value, (norms.drawn.count, *shapes[name]))[chosen]
        arrays[name] = ("draw", *own), draws.astype(np.float32)
        coords |= own
    return xr.Dataset(arrays, coords)


def _design(bound: BoundModel) -> xr.Dataset:
    trials = bound.trials
    exposure = exposure_levels(trials["exposure"].values)
    if bound.task.reported_as:  # Each person's own exposure would say something of them.
        exposure = np.full(len(exposure), np.median(exposure))
    flags = {name: trials[name].values for name in ("masked", "target", "distractor")}
    first, kind = distinct_rows(np.column_stack([exposure, *flags.values()]))
    chosen = np.random.default_rng(0).permutation(len(first))[:_MOST_DISPLAYS]
    columns = {name: values[first[chosen]] for name, values in flags.items()}
    columns |= {"exposure": exposure[first[chosen]], "share": np.bincount(kind)[chosen] / len(kind)}
    dims = "display", "location"
    return xr.Dataset({name: (dims[: v.ndim], v) for name, v in columns.items()})


def _norms_in(tree: xr.DataTree) -> Norms:
    names = (*_AS_THEY_ARE, "model", "samples", "summaries", "cells", "ranges")
    parts = {name: json.loads(tree.attrs[name]) for name in names}
    model, design = Model.from_dict(parts["model"]), _planned_trials(tree["design"].to_dataset())
    summaries = {name: np.array(value, float) for name, value in parts["summaries"].items()}
    task = model.kind(model, design, group=True)
    trials = _with_covariates(design, pd.DataFrame(parts["cells"]), parts["ranges"])
    bound = bind(Structure.around(task, model, model, trials, [], summaries), trials)
    posterior = tree["posterior"].to_dataset().data_vars
    return Norms(
        bound=bound,
        drawn=draws_of(bound, {name: own.values.astype(float) for name, own in posterior.items()}),
        samples={name: Sample(**own) for name, own in parts["samples"].items()},
        fingerprint=tree.attrs["fingerprint"],
        **{name: parts[name] for name in _AS_THEY_ARE},
    )


def _planned_trials(design: xr.Dataset) -> xr.Dataset:
    repeats = np.ceil(design["share"].values * _ROWS_FOR_FORMULAS).astype(int)
    rows = design.drop_vars("share").isel(display=np.repeat(np.arange(len(repeats)), repeats))
    shown: dict[str, Any] = {str(name): own.values for name, own in rows.data_vars.items()}
    return make_trials(reported=np.zeros_like(shown["target"]), **shown)


def _with_covariates(
    design: xr.Dataset, cells: pd.DataFrame, ranges: dict[str, list[float]]
) -> xr.Dataset:
    """Made-up values, from which the formulas learn their levels and nothing else."""
    count, rng = max(design.sizes["trial"], 10 * len(cells)), np.random.default_rng(0)
    columns = {str(name): np.resize(cells[name].to_numpy(), count) for name in cells}
    columns |= {name: rng.uniform(low, high, count) for name, (low, high) in ranges.items()}
    trials = design.isel(trial=np.arange(count) % design.sizes["trial"])
    return trials.assign({name: ("trial", values) for name, values in columns.items()})
