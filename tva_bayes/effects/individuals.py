"""One person against the population: what to expect of a new one, and where a patient falls."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from tva_bayes.data.values import label, listing
from tva_bayes.effects import people
from tva_bayes.effects.summaries import as_table
from tva_bayes.effects.values import NUMBERS_A_ROW, quantity_names
from tva_bayes.errors import InputError, unknown
from tva_bayes.inference.estimates import STATISTICS, summarise_draws
from tva_bayes.inference.fits import FitView
from tva_bayes.inference.fitting import check_seed, trials_digest
from tva_bayes.inference.fitting import fit as fit_subject
from tva_bayes.inference.nuts import Sampler
from tva_bayes.model.conditions import Conditions, describe, sources
from tva_bayes.model.defaults import letters_shown
from tva_bayes.model.design import Design
from tva_bayes.model.draws import batches, count_draws
from tva_bayes.model.inventory import ONE_EXPOSURE
from tva_bayes.model.maths import NUMPY, Arrays
from tva_bayes.model.people import balanced_scores, for_each, representative
from tva_bayes.model.results import label_names, unit_columns
from tva_bayes.model.specification import Model
from tva_bayes.race.rows import Floats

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
    view = people.group_view(fit)
    design, conditions = view.design, Conditions(view.design)
    given = conditions.checked(at or {})
    raw = people.new_subject_draws(design, view.draws(), _NEW_DRAWS, np.random.default_rng(seed))
    rows = []
    for name in quantity_names(design, raw):
        factors = conditions.factors_of(name)
        grid = conditions.grid(f for f in factors if f not in given).assign(**given)
        named = [*factors, *(c for c in conditions.covariates_of(name) if c in given)]
        only = np.zeros(len(grid), np.int64)
        parts = batches(raw, NUMBERS_A_ROW * len(grid))
        draws = np.concatenate([unit_columns(design, part, grid, only)[name] for part in parts])
        found = summarise_draws(draws) * (math.nan if name in view.unidentified else 1)
        for (_, row), values in zip(grid.iterrows(), found, strict=True):
            about = {"parameter": name, "within": describe({c: row[c] for c in named})}
            rows.append(about | dict(zip(STATISTICS, values, strict=True)))
    return as_table(view, rows)


def model_for_one(design: Design, trials: xr.Dataset) -> Model:
    """A group's model for one person alone, with the columns that vary within their trials."""
    formulas = []
    for name, predictor in design.predictors.items():
        columns = dict.fromkeys(c for terms in predictor.terms for c in terms.columns.values())
        varying = [c for c in columns if c in trials and len(set(trials[c].values)) > 1]
        factors = [
            c if trials[c].dtype.kind not in "iuf" else f"C({c})"
            for c in varying
            if c in design.factors
        ]
        terms = [" * ".join(factors), *(c for c in varying if c in design.covariates)]
        formulas += [f"{name} ~ {' + '.join(filter(None, terms))}"] * bool(varying)
    # A patient may have been shown letters that no control was.
    alphabet = design.model.guessing and max(design.model.alphabet or 0, letters_shown(trials))
    return design.model.replace(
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
    view = people.group_view(fit)
    design, conditions = view.design, Conditions(view.design)
    chosen = conditions.checked(controls or {})
    raw = people.population_draws(view, _PATIENT_DRAWS)
    if isinstance(patient, xr.Dataset):
        patient = fit_subject(patient, model_for_one(design, patient), sampler=sampler, seed=seed)
    if isinstance(patient, xr.DataTree):
        if (own := FitView(patient)).method != "nuts":
            raise InputError('The patient\'s fit needs a posterior. Fit with method="nuts".')
        rows = patient_rows(design, own.design, chosen)
        # Pairs of independent draws, in an order that owes nothing to either chain.
        order = np.random.default_rng(seed).permutation(count_draws(raw))
        own_raw = {name: value[order] for name, value in own.draws(len(order), seed).items()}
        values, converged = unit_columns(own.design, own_raw, rows), own.converged
        marks = own.marks
    else:
        if label(patient) not in design.subjects:
            raise unknown("fitted subject", patient, design.subjects)
        if not chosen and (groups := set(conditions.between_subjects()) & set(design.factors)):
            name = min(groups)
            raise InputError(
                f"Say who the controls are, as in {{{name!r}: {conditions.levels[name][0]!r}}}."
            )
        own, is_own = view, (design.units["subject"] == label(patient)).to_numpy()
        rows = design.units[is_own]
        values = unit_columns(design, raw, rows)
        converged = bool(view.table()["converged"][is_own].all())
        marks = {name: found[is_own] for name, found in view.marks.items()}

    blank = {*view.unidentified, *own.unidentified}
    names = [n for n in quantity_names(design, raw) if n in values and n not in blank]
    found = _standing(design, raw, rows.assign(**chosen), {n: values[n] for n in names})
    varying = [name for name in rows if name != "subject" and rows[name].nunique() > 1]
    table = []
    for name in names:
        predictors = (d.predictors[n] for d in (design, own.design) for n in sources(d, name))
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


def patient_rows(design: Design, own: Design, chosen: Mapping[str, Any]) -> pd.DataFrame:
    """An outsider's conditions, with the columns that the group's formulas need."""
    if own.group:
        raise InputError("The patient's fit must be of one person, not of a group.")
    ours, theirs = design.model, own.model
    advice = "Give the patient's trials instead of a fit, and they are fitted to match."
    if differ := [n for n in _SAME_OPTIONS if getattr(ours, n) != getattr(theirs, n)]:
        raise InputError(f"The two models differ in {listing(differ)}. {advice}")
    if own.max_k != design.max_k or bool(own.own_exposure) != bool(design.own_exposure):
        raise InputError("The patient and the controls saw different displays or exposures.")
    name, seen = own.frame["subject"].iloc[0], ["exposure", "reported"]
    inside = design.trials.isel(trial=(design.frame["subject"] == name).to_numpy())
    if trials_digest(inside, seen) == trials_digest(own.trials, seen):
        raise InputError(f"{name} is among the controls. Fit them again without that subject.")

    rows = own.units.copy()
    for column in (*design.factors, *design.covariates):
        if column in rows or column in chosen:
            continue
        if column not in own.frame:
            raise InputError(f"The patient's trials lack {column}, which the model needs.")
        values = own.frame[column].groupby(own.unit_of_trial)
        if column in design.factors and values.nunique().max() > 1:
            raise InputError(f"The patient's fit does not tell {column} apart. {advice}")
        is_number = column in design.covariates and own.frame[column].dtype.kind in "iuf"
        rows[column] = (values.mean() if is_number else values.first()).to_numpy()
    Conditions(design).checked({c: rows[c].iloc[0] for c in design.covariates if c in rows})
    design.cells(rows.assign(**chosen), np.zeros(len(rows), np.int64))  # Refuses unknown levels.
    return rows


def _on_normal_scale(design: Design, name: str, values: Floats) -> Floats | None:
    """The values on the scale on which the population is normal, if there is one."""
    found = sources(design, name)
    if len(found) != 1 or found[0] in ("w", "m") or name.startswith("K"):
        return None
    parameter, is_product = design.parameters[found[0]], name.startswith("effectiveness")
    if not is_product and name not in label_names(parameter):
        return None
    values = values * 1000 / ONE_EXPOSURE if is_product else values
    inside = np.clip(values, np.nextafter(parameter.lower, 1e9), np.nextafter(parameter.upper, 0))
    return np.asarray(parameter.link(inside, NUMPY))


def _standing(
    design: Design, raw: Arrays, rows: pd.DataFrame, patient: Arrays
) -> dict[str, Arrays]:
    """The patient's value, the controls' mean, z and the percentile, each as (draw, row)."""
    scores = balanced_scores(raw["deviation"].shape[-1], _CONTROL_PAIRS)
    frame, whose = for_each(rows, len(scores))
    parts: dict[str, list[Floats]] = {name: [] for name in patient}
    start = 0
    for batch in batches(raw, NUMBERS_A_ROW * len(frame) // 4):
        columns = unit_columns(design, representative(design, batch, scores), frame, whose)
        stop = start + count_draws(batch)
        for name, draws in patient.items():
            own, others = draws[start:stop], columns[name].reshape(-1, len(scores), len(rows))
            mean, below = others.mean(axis=1), (others < own[:, None]).mean(axis=1)
            mine, theirs = (_on_normal_scale(design, name, v) for v in (own, others))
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
