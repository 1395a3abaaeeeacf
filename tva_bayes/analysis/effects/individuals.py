"""One person against the population: what to expect of a new one, and where a patient falls."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from tva_bayes.analysis.effects.summaries import as_table
from tva_bayes.analysis.effects.values import NUMBERS_A_ROW, quantity_names
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.arrays import Floats
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.values import label, listing
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import NUMPY, Arrays
from tva_bayes.inference.estimates import STATISTICS, summarise_draws
from tva_bayes.inference.one_subject import fit as fit_subject
from tva_bayes.inference.one_subject import trials_digest
from tva_bayes.inference.view import FitView, group_view
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.conditions import Conditions, describe
from tva_bayes.model.draws import Draws
from tva_bayes.model.people import balanced_scores, for_each, new_subjects, representative
from tva_bayes.model.results import row_columns
from tva_bayes.model.specification import Model
from tva_bayes.tasks.report.defaults import letters_shown

_NEW_DRAWS = 8000
_PATIENT_DRAWS, _CONTROL_PAIRS = 2000, 256
_SAME_OPTIONS = ("capacity", "threshold", "lapses", "guessing", "weights", "speed", "selectivity")


def new_subject(
    fit: xr.DataTree, at: Mapping[str, Any] | None = None, *, seed: int = 0
) -> pd.DataFrame:
    """What to expect of someone new from the same population, in each condition.

    95% of such people lie between `lower` and `upper`. `at` says what is known of them, as in
    ``{"group": "control", "age": 70}``. Other covariates are at their mean.
    """
    check_seed(seed)
    view = group_view(fit)
    bound, conditions = view.bound, Conditions(view.bound)
    given = conditions.checked(at or {})
    drawn = new_subject_draws(bound, view.draws(), _NEW_DRAWS, np.random.default_rng(seed))
    rows = []
    for name in quantity_names(bound, drawn):
        factors = conditions.factors_of(name)
        grid = conditions.grid(f for f in factors if f not in given).assign(**given)
        named = [*factors, *(c for c in conditions.covariates_of(name) if c in given)]
        parts = drawn.batches(NUMBERS_A_ROW * len(grid))
        draws = np.concatenate([row_columns(bound, part, grid)[name] for part in parts])
        found = summarise_draws(draws) * (math.nan if name in view.unidentified else 1)
        for (_, row), values in zip(grid.iterrows(), found, strict=True):
            about = {"parameter": name, "within": describe({c: row[c] for c in named})}
            rows.append(about | dict(zip(STATISTICS, values, strict=True)))
    return as_table(view, rows)


def new_subject_draws(
    bound: BoundModel, drawn: Draws, count: int, rng: np.random.Generator
) -> Draws:
    """`count` draws of one new person, who is subject 0, with the population's uncertainty."""
    chosen = rng.choice(drawn.count, count, replace=count > drawn.count)
    return new_subjects(bound, drawn.only_subject(0)[chosen], 1, rng)


def model_for_one(bound: BoundModel, trials: xr.Dataset) -> Model:
    """A group's model for one person alone, with the columns that vary within their trials."""
    formulas = []
    for name, predictor in bound.predictors.items():
        columns = dict.fromkeys(c for terms in predictor.terms for c in terms.columns.values())
        varying = [c for c in columns if c in trials and len(set(trials[c].values)) > 1]
        factors = [
            c if trials[c].dtype.kind not in "iuf" else f"C({c})"
            for c in varying
            if c in bound.factors
        ]
        terms = [" * ".join(factors), *(c for c in varying if c in bound.covariates)]
        if varying:
            formulas.append(f"{name} ~ {' + '.join(filter(None, terms))}")
    # A patient may have been shown letters that no control was.
    alphabet = bound.model.guessing and max(bound.model.alphabet or 0, letters_shown(trials))
    return bound.model.replace(
        formulas=formulas, reference={}, method="nuts", alphabet=alphabet or None
    )


def place_patient(
    fit: xr.DataTree,
    patient: str | xr.Dataset | xr.DataTree,
    controls: Mapping[str, Any] | None = None,
    *,
    sampler: Sampler | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Where one person falls among controls with the same covariates, in each condition.

    `percentile` is the share of controls, in per cent, whose true value is lower, and `z` the
    distance from their mean in standard deviations. Their intervals hold the uncertainty about
    both the patient and the controls.

    Parameters
    ----------
    patient
        The name of a subject in the fit; or someone else's trials, which are fitted alone with the
        same model; or such a fit.
    controls
        Which subjects are the controls, as in ``{"group": "control"}``.
    """
    check_seed(seed)
    view = group_view(fit)
    bound, conditions = view.bound, Conditions(view.bound)
    chosen = conditions.checked(controls or {})
    drawn = view.some_draws(_PATIENT_DRAWS)
    if isinstance(patient, xr.Dataset):
        patient = fit_subject(patient, model_for_one(bound, patient), sampler=sampler, seed=seed)
    if isinstance(patient, xr.DataTree):
        if (own := FitView(patient)).method != "nuts":
            raise InputError('The patient\'s fit needs a posterior. Fit with method="nuts".')
        rows = patient_rows(bound, own.bound, chosen)
        # Pairs of independent draws, in an order that owes nothing to either chain.
        order = np.random.default_rng(seed).permutation(drawn.count)
        values = row_columns(own.bound, own.draws(len(order), seed)[order], rows)
        converged = own.converged
        marks = own.marks
    else:
        if label(patient) not in bound.subjects:
            raise unknown("fitted subject", patient, bound.subjects)
        if not chosen and (groups := set(conditions.between_subjects()) & set(bound.factors)):
            name = min(groups)
            raise InputError(
                f"Say who the controls are, as in {{{name!r}: {conditions.levels[name][0]!r}}}."
            )
        own, is_own = view, (bound.units["subject"] == label(patient)).to_numpy()
        rows = bound.units[is_own]
        values = row_columns(bound, drawn, rows, bound.subject_index(rows))
        converged = bool(view.table()["converged"][is_own].all())
        marks = {name: found[is_own] for name, found in view.marks.items()}

    blank = {*view.unidentified, *own.unidentified}
    names = [n for n in quantity_names(bound, drawn) if n in values and n not in blank]
    found = _standing(bound, drawn, rows.assign(**chosen), {n: values[n] for n in names})
    varying = [name for name in rows if name != "subject" and rows[name].nunique() > 1]
    table = []
    for name in names:
        predictors = (d.predictors[n] for d in (bound, own.bound) for n in d.sources(name))
        used = {column for p in predictors for terms in p.terms for column in terms.factors}
        moves = [column for column in varying if column in used]
        for i, (_, row) in enumerate(rows.iterrows()):
            record = {"subject": row["subject"], "parameter": name}
            record["within"] = describe({column: row[column] for column in moves})
            for title, draws in found[name].items():
                mean, _, lower, upper = summarise_draws(draws[:, i])
                # z has no mean where the controls' spread may be near 0.
                mean = np.median(draws[:, i]) if title == "z" else mean
                record |= {title: mean, f"{title}_lower": lower, f"{title}_upper": upper}
            record["controls_are"] = describe(chosen) or "the whole population"
            record["controls_mark"] = view.population_marks.get(name, "")
            table.append(record | {"mark": marks[name][i] if name in marks else ""})
    result = as_table(view, table).assign(converged=view.converged and converged)
    # Conditions that differ in nothing that matters to a quantity are one.
    return result.drop_duplicates(["parameter", "within"], ignore_index=True)


def patient_rows(bound: BoundModel, own: BoundModel, chosen: Mapping[str, Any]) -> pd.DataFrame:
    """An outsider's conditions, with the columns that the group's formulas need."""
    if own.is_group:
        raise InputError("The patient's fit must be of one person, not of a group.")
    ours, theirs = bound.model, own.model
    advice = "Give the patient's trials instead of a fit, and they are fitted to match."
    if differ := [n for n in _SAME_OPTIONS if getattr(ours, n) != getattr(theirs, n)]:
        raise InputError(f"The two models differ in {listing(differ)}. {advice}")
    if own.task.max_k != bound.task.max_k or own.task.reported_as != bound.task.reported_as:
        raise InputError("The patient and the controls saw different displays or exposures.")
    name, seen = own.frame["subject"].iloc[0], ["exposure", "reported"]
    inside = bound.trials.isel(trial=(bound.frame["subject"] == name).to_numpy())
    if trials_digest(inside, seen) == trials_digest(own.trials, seen):
        raise InputError(f"{name} is among the controls. Fit them again without that subject.")

    rows = own.units.copy()
    for column in (*bound.factors, *bound.covariates):
        if column in rows or column in chosen:
            continue
        if column not in own.frame:
            raise InputError(f"The patient's trials lack {column}, which the model needs.")
        values = own.frame[column].groupby(own.unit_of_trial)
        if column in bound.factors and values.nunique().max() > 1:
            raise InputError(f"The patient's fit does not tell {column} apart. {advice}")
        is_number = column in bound.covariates and own.frame[column].dtype.kind in "iuf"
        rows[column] = (values.mean() if is_number else values.first()).to_numpy()
    Conditions(bound).checked({c: rows[c].iloc[0] for c in bound.covariates if c in rows})
    bound.place(rows.assign(**chosen), np.zeros(len(rows), np.int64))  # Refuses unknown levels.
    return rows


def _on_normal_scale(bound: BoundModel, name: str, values: Floats) -> Floats | None:
    """The values on the scale on which the population is normal, if there is one."""
    found = bound.sources(name)
    if len(found) != 1 or found[0] in ("w", "m") or name.startswith("K"):
        return None
    parameter = bound.parameters[found[0]]
    quantity, factor = bound.task.reported_as.get(parameter.name, (parameter.name, 1))
    if Column.of(name).quantity != quantity:
        return None
    values = values / factor
    inside = np.clip(values, np.nextafter(parameter.lower, 1e9), np.nextafter(parameter.upper, 0))
    return np.asarray(parameter.link(inside, NUMPY))


def _standing(
    bound: BoundModel, drawn: Draws, rows: pd.DataFrame, patient: Arrays
) -> dict[str, Arrays]:
    """The patient's value, the controls' mean, z and the percentile, each as (draw, row)."""
    scores = balanced_scores(bound, _CONTROL_PAIRS)
    frame, whose = for_each(rows, len(scores))
    parts: dict[str, list[Floats]] = {name: [] for name in patient}
    start = 0
    for batch in drawn.batches(NUMBERS_A_ROW * len(frame) // 4):
        columns = row_columns(bound, representative(bound, batch, scores), frame, whose)
        stop = start + batch.count
        for name, draws in patient.items():
            own, others = draws[start:stop], columns[name].reshape(-1, len(scores), len(rows))
            mean, below = others.mean(axis=1), (others < own[:, None]).mean(axis=1)
            mine, theirs = (_on_normal_scale(bound, name, v) for v in (own, others))
            if mine is None or theirs is None:
                z = (own - mean) / others.std(axis=1)
            else:
                below = ndtr(z := (mine - theirs.mean(axis=1)) / theirs.std(axis=1))
            parts[name].append(np.stack([own, mean, z, 100 * below]))
        start = stop
    titles = "patient", "controls", "z", "percentile"
    return {
        name: dict(zip(titles, np.concatenate(found, axis=1), strict=True))
        for name, found in parts.items()
    }
