"""A fit with the groups that ArviZ expects."""

import math

import numpy as np
import xarray as xr

from tva_bayes.analysis.prediction.curves import condition_names
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import Array, Arrays
from tva_bayes.inference.view import FitView, sampled_view
from tva_bayes.model import results
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import capacity_in_items, new_subjects
from tva_bayes.model.priors import draw_from_prior, log_priors, with_population
from tva_bayes.model.variables import as_dataset, label_coords

MOST_STORED_VALUES = 250_000_000
_USUAL_STORED_VALUES = 50_000_000
_FEWEST_DRAWS = 100
_PRIOR_DRAWS = 1000


def to_arviz(fit: xr.DataTree, *, draws: int | None = None, seed: int = 0) -> xr.DataTree:
    """One subject's or a group's fit, for ArviZ's summaries, plots and checks.

    The posterior has every quantity in its own units. A group's also has each person's, such as
    `K_subject`, and one subject's with formulas has each condition's, such as `C_condition`. The
    observed variable is each trial's `score`, whose log-likelihood is that of the whole response.

    `draws` is how many to keep from each chain. By default that is all, or fewer for a large study.
    """
    check_seed(seed)
    view, rng = sampled_view(fit), np.random.default_rng(seed)
    bound, total = view.bound, fit["posterior"].sizes["draw"]
    if draws is None:
        draws = max(_FEWEST_DRAWS, _USUAL_STORED_VALUES // (view.chains * len(bound.frame)))
    kept = np.linspace(0, total - 1, min(check_count("draws", draws, 1, 10**9), total)).astype(int)
    _refuse_too_many(view.chains * len(kept) * len(bound.frame))
    drawn = view.draws()[(np.arange(view.chains)[:, None] * total + kept).ravel()]
    prior = with_population(bound, draw_from_prior(bound, _PRIOR_DRAWS, rng), rng)
    if view.is_group:
        prior = new_subjects(bound, prior, len(bound.subjects), rng)

    statistics = view.group("sample_stats").isel(draw=kept).assign_coords(draw=np.arange(len(kept)))
    log_prior = _by_draw(log_priors(bound, drawn), view.chains)
    trial = {"trial": np.arange(len(bound.frame))}
    by_trial = {"log_likelihood": results.trial_log_likelihoods(bound, drawn)}
    by_trial["posterior_predictive"] = _scores(bound, drawn, rng)
    groups = {
        name: _by_draw({"score": v}, view.chains).assign_coords(trial)
        for name, v in by_trial.items()
    }
    groups |= {
        "posterior": _quantities(view, drawn, view.chains),
        "sample_stats": statistics.drop_vars(
            ["unconstrained_draw", "diverging_coordinate"], errors="ignore"
        ),
        "prior": _quantities(view, prior, 1),
        "prior_predictive": _by_draw(
            {"score": _scores(bound, prior[:_FEWEST_DRAWS], rng)}, 1
        ).assign_coords(trial),
        "log_prior": log_prior.rename({"w_contrast": "w"} if "w_contrast" in log_prior else {}),
        "observed_data": xr.Dataset({"score": ("trial", bound.task.scores(view.trials))}, trial),
        "constant_data": view.trials[["subject", *bound.task.shown_columns, *bound.factors]]
        .assign_coords(trial)
        .drop_attrs(),
    }
    about = {name: fit.attrs[name] for name in ("converged", "problems", "notes", "model")}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=about), **groups})


def log_likelihood(fit: xr.DataTree) -> xr.DataTree:
    """The fit with only ArviZ's `log_likelihood` group added.

    ArviZ's own `loo` is wrong for a trial that alone sets an edge of the model. Use `loo` here.
    """
    view, result = sampled_view(fit), fit.copy()
    _refuse_too_many(view.chains * fit["posterior"].sizes["draw"] * view.trials.sizes["trial"])
    values = results.trial_log_likelihoods(view.bound, view.draws())
    result["log_likelihood"] = _by_draw({view.bound.task.observed_name: values}, view.chains)
    return result


def _refuse_too_many(values: int) -> None:
    if values > MOST_STORED_VALUES:
        raise InputError(
            f"That would store {values:,} values, and the limit is {MOST_STORED_VALUES:,}. Keep "
            "fewer draws. loo does not need them stored."
        )


def _by_draw(arrays: Arrays, chains: int) -> xr.Dataset:
    """From arrays by draw, and perhaps by trial."""
    shaped = {name: value.reshape(chains, -1, *value.shape[1:]) for name, value in arrays.items()}
    found = xr.Dataset({k: (("chain", "draw", "trial")[: v.ndim], v) for k, v in shaped.items()})
    return found.assign_coords({dim: np.arange(found.sizes[dim]) for dim in ("chain", "draw")})


def _scores(bound: BoundModel, drawn: Draws, rng: np.random.Generator) -> Array:
    parts = drawn.batches(math.prod(bound.trials.sizes.values()))
    scores = (
        bound.task.scores(results.simulated(bound, part, bound.arranged, rng)) for part in parts
    )
    return np.concatenate([part.astype(np.int8) for part in scores])


def _quantities(view: FitView, drawn: Draws, chains: int) -> xr.Dataset:
    """Without what only the sampler needs, or what the model fixes."""
    bound = view.bound
    found = as_dataset(bound, drawn, chains).drop_vars(
        ["deviation", "cutpoints", "w_contrast"], errors="ignore"
    )
    if view.is_group and "K_items" in view.tree["posterior"]:
        mean, _ = capacity_in_items(bound, drawn)
        terms = {"K_items_term": view.tree["posterior"]["K_items_term"].values}
        found["K_items"] = xr.DataArray(
            mean.reshape(chains, -1, mean.shape[1]), terms, ("chain", "draw", *terms)
        )
    if bound.is_group or bound.factors:
        found = found.merge(_units(bound, drawn, chains))
    varying = [
        name for name, own in found.data_vars.items() if np.ptp(own.values, axis=(0, 1)).any()
    ]
    return found[varying]


def _units(bound: BoundModel, drawn: Draws, chains: int) -> xr.Dataset:
    """Each subject's and condition's quantities."""
    whose = dim = "subject" if bound.is_group else "condition"
    names = condition_names(bound.units, bound.factors)
    if bound.is_group:
        subjects, is_split = bound.units["subject"].tolist(), not bound.units["subject"].is_unique
        names = (
            [f"{s}, {n}" for s, n in zip(subjects, names, strict=True)] if is_split else subjects
        )
        dim = "subject_condition" if is_split else dim
    columns, found = results.unit_columns(bound, drawn), xr.Dataset(coords={dim: names})
    for quantity in dict.fromkeys(Column.of(name).quantity for name in columns):
        own = [column for column in map(Column.of, columns) if column.quantity == quantity]
        coords = label_coords(
            f"{quantity}_{whose}", [column.label for column in own if column.label]
        )
        values = np.stack([columns[column] for column in own], axis=-1).astype(np.float32)
        shape = chains, -1, len(names), *map(len, coords.values())
        found[f"{quantity}_{whose}"] = ("chain", "draw", dim, *coords), values.reshape(shape)
        found = found.assign_coords({name: list(labels) for name, labels in coords.items()})
    return found
