"""Fitting one subject, by NUTS or by maximum likelihood."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tva_bayes.backend.densities import Densities
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.advice import option
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.common.workers import available_cores
from tva_bayes.data.values import listing
from tva_bayes.families.capacities import CAPACITIES
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import NUMPY
from tva_bayes.inference.diagnostics import advice
from tva_bayes.inference.estimates import summarise_draws, summarise_maximum
from tva_bayes.inference.marks import Marks, mark_maximum, mark_posterior, mark_sentences
from tva_bayes.inference.maximum.capacity_summary import shifted_binomial
from tva_bayes.inference.maximum.curvature import curvature
from tva_bayes.inference.maximum.search import maximise
from tva_bayes.inference.mistakes import check_design
from tva_bayes.inference.sampling import Sampled, sample
from tva_bayes.inference.saved.storage import FORMAT_VERSION
from tva_bayes.inference.view import estimates_dataset
from tva_bayes.model.bound import BoundModel, bound_model
from tva_bayes.model.coordinates.for_maximum import Coordinates
from tva_bayes.model.identification import Identification, identify
from tva_bayes.model.results import fit_quality, result_columns, row_values
from tva_bayes.model.specification import METHODS, Model
from tva_bayes.model.variables import posterior_draws
from tva_bayes.tasks.catalogue import task_of

_VERSION = version("tva-bayes")
_LIBRARIES = ("PyMC", "PyTensor", "nutpie", "Numba", "NumPy", "SciPy")
_DRAWS_FOR_QUALITY, _DRAWS_FOR_MARKS = 50, 1000


class Outcome(NamedTuple):
    groups: dict[str, xr.Dataset]
    attrs: dict[str, Any]
    problems: list[str]
    notes: list[str]
    marks: Marks


def trials_digest(trials: xr.Dataset, names: list[str] | None = None) -> str:
    """A fingerprint of some variables: by default, all but where the trials were read from."""
    digest = hashlib.sha256()
    for name in names or sorted(set(map(str, trials.data_vars)) - {"file", "line"}):
        values = trials.variables[name].values
        is_text = values.dtype.kind in "OUT"
        digest.update(f"{name}{values.shape}".encode())
        digest.update(
            json.dumps(values.ravel().tolist()).encode()
            if is_text
            else values.astype(float).tobytes()
        )
    return digest.hexdigest()


def seed_for(trials: xr.Dataset, seed: int) -> np.random.SeedSequence:
    """Random numbers that depend on a subject's own trials, and not on who else is fitted."""
    check_seed(seed)
    task = task_of(trials)
    digest = trials_digest(trials, [task.shown_columns[0], task.response_column])
    return np.random.SeedSequence([int(seed), int(digest, 16)])


def fingerprint(
    trials: xr.Dataset, model: Model, method: str, sampler: Sampler | None, seed: int
) -> str:
    """Equal for fits that come out the same."""
    settings = dataclasses.asdict(sampler or Sampler()) if method == "nuts" else None
    parts = [
        trials_digest(trials),
        model.for_trials(trials).replace(method=method).to_dict(),
        settings,
        int(seed),
        _VERSION,
        FORMAT_VERSION,
        CAPACITIES[model.capacity].fingerprint,
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def choose_method(model: Model, method: str | None) -> str:
    if (method := method or model.method) not in METHODS:
        raise unknown("method", method, METHODS)
    return method


def prepare(model: Model, trials: xr.Dataset) -> Densities:
    """Check one subject's trials against a model. Nothing is compiled yet."""
    subjects = dict.fromkeys(trials["subject"].values)
    if len(subjects) != 1:
        raise InputError(
            f"fit takes one subject's trials, and these are of {len(subjects)}. Use fit_subjects "
            "to fit each, or fit_group to fit them together."
        )
    for formula in model.formula_by_parameter().values():
        if formula.random:
            raise InputError(f"{formula.text!r} has a term for subjects, which needs a group fit.")
    check_design(bound := bound_model(model, trials))
    if not bound.parameters:
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    return Densities(bound)


def fit(
    trials: xr.Dataset,
    model: Model | None = None,
    *,
    method: str | None = None,
    sampler: Sampler | None = None,
    seed: int = 0,
    cores: int | None = None,
    key: Mapping[str, str] | None = None,
) -> xr.DataTree:
    """Fit one subject. `method` is "nuts" for the posterior or "ml" for maximum likelihood.

    The result's `attrs["converged"]` is 0 if it must not be trusted, and `attrs["problems"]` says
    why. `key` holds the columns that identify it in tables, by default the subject.
    """
    model = model or Model()
    method, densities = choose_method(model, method), prepare(model, trials)
    densities.bound.task.refuse_uninformative(trials)
    identification, seeds = identify(densities.bound), seed_for(trials, seed)
    if method == "ml":
        outcome = _maximum_outcome(densities, identification, seeds)
    else:
        sampled = sample(densities, sampler or Sampler(), seeds, cores=available_cores(cores))
        outcome = sampled_outcome(densities.bound, sampled, identification)
    key = key or {"subject": str(trials["subject"].values[0])}
    return assemble(densities.bound, outcome, identification, method, sampler, seed, key)


def sampled_outcome(bound: BoundModel, sampled: Sampled, identification: Identification) -> Outcome:
    columns = result_columns(bound, posterior_draws(bound, sampled.posterior))
    summaries = {name: summarise_draws(draws) for name, draws in columns.items()}
    quality = fit_quality(bound, posterior_draws(bound, sampled.posterior, _DRAWS_FOR_QUALITY))
    known = [name for name in columns if name not in identification.unidentified]
    marks = mark_posterior(
        bound, posterior_draws(bound, sampled.posterior, _DRAWS_FOR_MARKS), known
    )
    attrs = sampled.verdict._asdict() | {"attempts": sampled.attempts}
    attrs["sampler"] = json.dumps(dataclasses.asdict(sampled.sampler))
    problems = sampled.verdict.problems
    del attrs["problems"]
    responses = bound.trials[bound.task.response_column]
    groups = {
        "posterior": sampled.posterior,
        "sample_stats": sampled.statistics,
        "observed_data": xr.Dataset({bound.task.observed_name: responses.astype(np.int8)}),
        "estimates": estimates_dataset(summaries, identification.unidentified, quality, marks),
    }
    problems = [*problems, advice(sampled.verdict)] if problems else []
    return Outcome(groups, attrs, problems, [], marks)


def information_criteria(loglik: float, parameters: int, trials: int) -> dict[str, Any]:
    return {
        "loglik": loglik,
        "parameters": parameters,
        "aic": -2 * loglik + 2 * parameters,
        "bic": -2 * loglik + parameters * math.log(trials),
    }


def is_histogram_known(unidentified: list[str]) -> bool:
    return not any(Column.of(name).quantity == "m" for name in unidentified)


def _maximum_outcome(
    densities: Densities, identification: Identification, seed: np.random.SeedSequence
) -> Outcome:
    bound, maximum = densities.bound, maximise(densities, seed)
    if not math.isfinite(maximum.loglik):
        raise InputError("No values within the model's bounds can explain all of these trials.")
    coordinates = Coordinates(bound)
    found = curvature(densities.likelihood(), coordinates, maximum.x, identification.rank)
    summaries, errors, runaway = summarise_maximum(bound, maximum.x, found)
    runaway = [name for name in runaway if name not in identification.unidentified]

    problems, notes = [], []
    # A family's parameters run off when K's histogram nears a limiting shape, which is no fault.
    if faults := [name for name in runaway if name not in bound.task.capacity.names]:
        problems.append(
            f"The estimate of {listing(faults)} runs off to infinity, or these trials say nothing "
            f"about it. Bound or fix it, or sample the posterior ({option('method', 'nuts')})."
        )
    elif runaway:
        notes.append(f"K's histogram has a limiting shape, so {listing(runaway)} mean little.")
    if not maximum.finished and not runaway:
        problems.append(
            "The search for the maximum did not settle. Simplify the model, or sample the "
            f"posterior ({option('method', 'nuts')})."
        )
    main = [
        name
        for name in ("K", *bound.parameters)
        if name in summaries and Column.of(name).about.is_main
    ]
    settled = {*runaway, *identification.unidentified, *bound.task.fixed}
    if edge := [
        name
        for name in dict.fromkeys(main)
        if name not in settled and np.isnan(summaries[name][:, 1]).any()
    ]:
        notes.append(
            f"No standard error for {listing(edge)}: the maximum lies on a bound or a kink."
        )

    attrs = information_criteria(maximum.loglik, identification.rank, bound.trials.sizes["trial"])
    flags = {name: ("coordinate", getattr(found, name)) for name in ("on_bound", "on_kink", "flat")}
    point = {
        "x": ("coordinate", maximum.x),
        "covariance": (("coordinate", "other"), found.covariance),
    }
    drawn = coordinates.draws(maximum.x[None])
    quality = fit_quality(bound, drawn)
    if "m" in bound.parameters and is_histogram_known(identification.unidentified):
        m = bound.task.histogram(row_values(bound, drawn, bound.units), NUMPY, lapses=False)[0]
        quality = quality.assign(**shifted_binomial(np.resize(m, (len(quality), m.shape[1]))))
    errors = {name: own for name, own in errors.items() if name not in identification.unidentified}
    marks = mark_maximum(bound, drawn, errors)
    groups = {
        "maximum": xr.Dataset(point | flags),
        "estimates": estimates_dataset(summaries, identification.unidentified, quality, marks),
    }
    return Outcome(groups, attrs, problems, notes, marks)


@functools.cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def assemble(
    bound: BoundModel,
    outcome: Outcome,
    identification: Identification,
    method: str,
    sampler: Sampler | None,
    seed: int,
    key: Mapping[str, str],
) -> xr.DataTree:
    notes = [*bound.notes, *outcome.notes]
    if not bound.is_group:
        notes += mark_sentences(outcome.marks)
    if identification.unidentified:
        names = listing(identification.unidentified)
        notes.append(f"This design cannot inform {names}, so no estimate is given.")
    attrs = {
        "format_version": FORMAT_VERSION,
        "tva_bayes_version": _VERSION,
        "libraries": json.dumps(library_versions()),
        "kind": "group" if bound.is_group else "subject",
        "method": method,
        "model": json.dumps(bound.model.to_dict()),
        "stated_model": json.dumps(bound.stated.to_dict()),
        "key": json.dumps(dict(key)),
        "seed": int(seed),
        "fingerprint": fingerprint(bound.trials, bound.stated, method, sampler, seed),
        "converged": int(not outcome.problems),
        "problems": json.dumps(outcome.problems),
        "notes": json.dumps(notes),
        "unidentified": json.dumps(identification.unidentified),
    }
    root = xr.Dataset(attrs=attrs | outcome.attrs)
    return xr.DataTree.from_dict({"/": root, **outcome.groups, "trials": bound.trials})
