"""Where a patient falls among controls like them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.comparing import (
    Scale,
    Tally,
    control_values,
    interval_columns,
    rows_of,
)
from tva_bayes.analysis.clinic.norms import MOST_DRAWS, Norms
from tva_bayes.analysis.clinic.patients import Patient, as_fits, checked_plan, patient_rows, record
from tva_bayes.analysis.clinic.shrinking import shrunk
from tva_bayes.analysis.effects.values import quantity_names
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.advice import option
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data.values import label
from tva_bayes.inference.many_subjects import fit_subjects
from tva_bayes.inference.view import FitView, sampled_view
from tva_bayes.model.conditions import describe
from tva_bayes.tasks.report import as_report


def place_patient(
    fit: xr.DataTree | Norms,
    patient: str | xr.Dataset | xr.DataTree | Iterable[xr.DataTree],
    controls: Mapping[str, Any] | None = None,
    *,
    shrink: bool = False,
    sampler: Sampler | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Where people fall among controls with the same covariates, in each condition.

    `percentile` is the share of controls, in per cent, whose true value is lower, and `z` the
    distance from their mean in standard deviations. Their intervals hold the uncertainty about
    both the patient and the controls. `outside_norms` says how the patient is unlike any control,
    and both are blank if that is by much.

    Parameters
    ----------
    fit
        A group fit, or norms from `load_norms`.
    patient
        The name of a subject in the fit; or other people's trials, which are fitted one by one with
        the same model; or such fits.
    controls
        Which subjects are the controls, as in ``{"group": "control"}``.
    shrink
        Whether the norms serve as the patient's prior. That suits people who are thought to be like
        the controls, and understates a deficit.
    """
    check_seed(seed)
    norms = Norms.of(fit)
    as_report(norms.bound.task)
    chosen = norms.controls(controls)
    if isinstance(patient, xr.Dataset):
        model, by, _ = checked_plan(norms, patient, [], chosen)
        patient = fits = fit_subjects(
            patient, model, by=by, sampler=sampler, seed=seed, progress=False
        )
        for who, why in fits.failures.items():
            raise InputError(f"For {who}: {why}")
    if isinstance(patient, str) or not isinstance(patient, Iterable):
        return _place_subject(fit, norms, label(patient), controls or {})
    tables = [place_outsider(norms, own, chosen, shrink, seed) for own in as_fits(patient)]
    if not tables:
        raise InputError("There are no fits to place.")
    return pd.concat(tables, ignore_index=True)


def place_outsider(
    norms: Norms, fit: xr.DataTree, controls: Mapping[str, Any], shrink: bool, seed: int
) -> pd.DataFrame:
    view, rng = sampled_view(fit), np.random.default_rng(seed)
    rows = patient_rows(norms, view.bound, controls)
    patient = Patient.alone(view, norms.drawn.count, rng)
    outside = (patient.outside(norms, record(rows, i), controls) for i in range(len(rows)))
    if shrink and not any(own.is_too_far for own in outside):
        patient = shrunk(norms, patient, rows, rng)
    return _table(norms, patient, rows, controls)


def _place_subject(
    fit: xr.DataTree | Norms, norms: Norms, subject: str, controls: Mapping[str, Any]
) -> pd.DataFrame:
    if isinstance(fit, Norms):
        raise InputError("Norms hold no subjects. Give the patient's trials or their fit.")
    if subject not in norms.bound.subjects:
        raise unknown("fitted subject", subject, norms.bound.subjects)
    if not controls and (groups := set(norms.between) & set(norms.bound.factors)):
        example = option("controls", {min(groups): norms.conditions.levels[min(groups)][0]})
        raise InputError(f"Say who the controls are, as in {example}.")
    patient = Patient.in_group(FitView(fit), subject, MOST_DRAWS)
    chosen = norms.conditions.checked(controls)
    return _table(norms, patient, patient.units.assign(**chosen), chosen)


def compared_quantities(norms: Norms, patient: Patient) -> list[str]:
    names = quantity_names(norms.bound, norms.drawn)
    return [name for name in names if name in patient.values and name not in norms.unidentified]


def controls_in_words(norms: Norms, row: Mapping[str, Any]) -> str:
    levels = {name: row[name] for name in norms.between if name in norms.bound.factors}
    return describe(levels) or "the whole population"


def _table(
    norms: Norms, patient: Patient, rows: pd.DataFrame, controls: Mapping[str, Any]
) -> pd.DataFrame:
    bound = norms.bound
    tallies = {n: Tally(Scale.for_quantity(bound, n)) for n in compared_quantities(norms, patient)}
    for draws, others in control_values(norms, rows):
        for name, tally in tallies.items():
            theirs, scaled = patient.values[name][draws], tally.scale.of
            tally.add(scaled(theirs), scaled(others[name]), others[name].mean(axis=1))

    records = [record(rows, i) for i in range(len(rows))]
    outside = [patient.outside(norms, row, controls) for row in records]
    is_placed = np.array([not own.is_too_far for own in outside])
    conditions = [patient.units.iloc[i].to_dict() | row for i, row in enumerate(records)]
    varying = [name for name, own in pd.DataFrame(conditions).items() if own.nunique() > 1]
    fitted_apart = {k: v for k, v in patient.key.items() if k not in ("subject", *norms.key)}
    table = []
    for name, tally in tallies.items():
        used = bound.factors_of(name) | patient.bound.factors_of(name)
        moves = [str(column) for column in varying if column in used]
        own = rows_of(interval_columns("patient", patient.values[name]))
        for i, standing in enumerate(tally.columns(is_placed=is_placed)):
            within = describe(fitted_apart | {column: conditions[i][column] for column in moves})
            about = {
                "controls_are": controls_in_words(norms, records[i]),
                "controls_mark": norms.population_marks.get(name, ""),
                "outside_norms": outside[i].text,
                "mark": patient.mark(name, i),
                "converged": norms.converged and patient.converged,
            }
            what = {"parameter": name, "within": within}
            table.append(norms.key | patient.key | what | own[i] | standing | about)
    # Conditions that differ in nothing that matters to a quantity are one.
    return pd.DataFrame(table).drop_duplicates(["parameter", "within"], ignore_index=True)
