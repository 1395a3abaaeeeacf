"""What norms and sessions add to a report on separate fits, and the page that each patient gets."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tva_bayes.analysis.clinic.cases import Cases
from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.common.files import safe_file_name
from tva_bayes.data import covariate_frame
from tva_bayes.data.names import match_column
from tva_bayes.data.values import label as value_label
from tva_bayes.inference.many_subjects import Fits, SubjectResult, describe_key
from tva_bayes.report.clinic.parts import (
    MOST_PROFILES,
    add_changes,
    add_patients,
    change_methods,
    change_table,
    placing_sentences,
    standing_table,
)
from tva_bayes.report.digests import add_figures
from tva_bayes.report.glossary import clinical_rows, label, meaning
from tva_bayes.report.methods import add_methods, fitting_sentences
from tva_bayes.report.page import Page
from tva_bayes.tasks.files import check_trials

_SHRUNK = "The placed estimates are pulled toward the norms. Changes and scores are not."


def page_of(subject: str) -> str:
    return f"patients/{safe_file_name(subject)}.html"


def add_cases(page: Page, cases: Cases) -> None:
    norms, patients = cases.asked.norms, cases.patients
    if norms and patients is not None:
        page.section("Against the norms")
        page.text(
            f"The norms are from {norms.in_words(cases.asked.controls)}.",
            "Each person has a page to print, in the folder patients.",
            _SHRUNK if cases.asked.shrink else "",
        )
        add_patients(page, patients)
    if cases.changes is not None:
        page.section("Change")
        add_changes(page, cases.changes)


def case_methods(cases: Cases | None) -> Iterator[str]:
    if cases and (norms := cases.asked.norms):
        yield from placing_sentences(
            norms.in_words(cases.asked.controls), shrink=cases.asked.shrink
        )
    if cases and cases.changes is not None:
        yield from change_methods(cases.changes)


def case_tables(cases: Cases | None) -> dict[str, pd.DataFrame]:
    """For a paper on a few single cases."""
    tables = {}
    if cases and cases.patients is not None and _is_few(cases.patients):
        tables["Patients among the controls, with 95% intervals."] = standing_table(cases.patients)
    if cases and cases.changes is not None and _is_few(cases.changes):
        tables["Changes, with 95% intervals."] = change_table(cases.changes)
    return tables


def _is_few(table: pd.DataFrame) -> bool:
    return table["subject"].nunique() <= MOST_PROFILES


def write_patient_pages(fits: Fits, cases: Cases, folder: Path) -> None:
    results = defaultdict(list)
    for result in fits.results:
        results[result.key["subject"]].append(result)
    for name in () if cases.patients is None else cases.patients["subject"].unique():
        patients, changes = (t if t is None else t[t["subject"] == name] for t in cases[1:])
        own = cases._replace(patients=patients, changes=changes)
        _patient_page(name, results[name], own).write(folder / page_of(name))


def _covariates(name: str, norms: Norms, results: list[SubjectResult]) -> Iterator[str]:
    """The person's age and the like, so that a printed page can be checked against their file."""
    frames = [covariate_frame(result.trials) for result in results if result.trials is not None]
    frame = pd.concat(frames)
    for covariate in norms.samples[""].ranges:
        if (column := match_column(covariate, frame.columns)) and frame[column].nunique() == 1:
            yield f"{name}'s {covariate} is {value_label(frame[column].dropna().iloc[0])}."


def _patient_page(name: str, results: list[SubjectResult], cases: Cases) -> Page:
    """It names nobody else."""
    (norms, controls, *_), patient, changes = cases
    assert norms and patient is not None
    page = Page(f"TVA profile of {name}", f"Against norms from {norms.in_words(controls)}")
    if not patient["converged"].all():
        page.warning("A fit did not converge. Do not use any number on this page.")
    for result in results:
        if result.error:
            page.warning(f"There is no fit for {describe_key(result.key)}.", [result.error])
        elif result.trials is not None and (doubts := check_trials(result.trials).problems):
            page.caution("Some things in the trials deserve a look", doubts)
    page.text(*_covariates(name, norms, results))
    if cases.asked.shrink:
        page.text(_SHRUNK)
    add_patients(page, patient)
    page.bullets(f"{label(q)}: {meaning(q)}." for q in clinical_rows(patient)["parameter"].unique())
    if changes is not None and len(changes):
        page.heading("Change")
        add_changes(page, changes)
    page.heading("The test")
    fitted = [result for result in results if result.digest]
    for result in fitted:
        whose = describe_key(result.key)
        add_figures(page, result, f"Observed and predicted scores, and capacity, for {whose}.")
    procedures = [result.digest.procedure for result in fitted]
    add_methods(page, [*fitting_sentences(procedures), *case_methods(cases)])
    return page
