"""The parts of reports that place people among controls or show their change."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from tva_bayes.common.files import safe_file_name
from tva_bayes.data.values import listing
from tva_bayes.report.clinic.figures import plot_change, plot_profile
from tva_bayes.report.clinic.sentences import change_sentences, patient_sentences
from tva_bayes.report.formats import decimals_for, intervals, marked_intervals, number
from tva_bayes.report.glossary import clinical_rows, label
from tva_bayes.report.page import Page

MOST_PROFILES = 12
_MOST_ROWS = 300
_PROFILE = (
    "The band holds 95% of controls, and lines are 95% intervals. Hollow points are marked, and "
    "triangles lie beyond the edge."
)


def _whose(table: pd.DataFrame) -> dict[str, Any]:
    """The first columns of a table, without those that would say nothing."""
    columns = {}
    if table["subject"].nunique() > 1 or not table["converged"].all():
        unsound = table["converged"].map({True: "", False: " NOT CONVERGED"})
        columns["subject"] = table["subject"] + unsound
    columns["quantity"] = table["parameter"].map(label)
    return columns | ({"condition": table["within"]} if table["within"].any() else {})


def standing_table(patients: pd.DataFrame) -> pd.DataFrame:
    shown = clinical_rows(patients)
    return pd.DataFrame(
        _whose(shown)
        | {"estimate": marked_intervals(shown, "patient"), "controls' mean": shown["controls"]}
        | {name: intervals(shown, name, 1) for name in ("z", "percentile")}
    )


def change_table(changes: pd.DataFrame) -> pd.DataFrame:
    changes = clinical_rows(changes)
    columns = _whose(changes) | {"sessions": changes["first"] + " to " + changes["second"]}
    columns |= {name: changes[name] for name in ("before", "after")}
    columns["change"] = marked_intervals(changes, "change")
    if "percentile" in changes:
        places = map(decimals_for, changes["change_upper"] - changes["change_lower"])
        columns["controls"] = list(map(number, changes["controls"], places, strict=True))
        columns["percentile"] = [number(value, 1) for value in changes["percentile"]]
        columns["beyond retest"] = changes["exceeds_retest"].astype("boolean")
    return pd.DataFrame(columns)


def add_patients(page: Page, patients: pd.DataFrame, *, as_text: bool = True) -> None:
    names = patients.dropna(subset="z")["subject"].unique()
    page.bullets(patient_sentences(patients) if as_text else ())
    for name in names if len(names) <= MOST_PROFILES else ():
        file = "profile" if len(names) == 1 else f"profile-{safe_file_name(name)}"
        page.figure(plot_profile(patients, name), _PROFILE, name=file)
    page.table(
        standing_table(patients),
        "Brackets hold 95% intervals. The percentile is the share of controls with a lower true "
        f"value. The controls are {listing(patients['controls_are'].unique())}, at the patient's "
        "values of any covariates.",
        flagged=~clinical_rows(patients)["converged"],
    )


def add_changes(page: Page, changes: pd.DataFrame) -> None:
    changes = clinical_rows(changes)
    is_few, has_norms = changes["subject"].nunique() <= MOST_PROFILES, "percentile" in changes
    page.bullets(change_sentences(changes) if is_few else ())
    if changes["converged"].any():
        caption = "A line a person. It is blue if the 95% interval of the change excludes 0"
        caption += ", and orange if the change is beyond retest variation." if has_norms else "."
        if changes["subject"].nunique() == 1:
            caption += " The bar shows that interval."
        page.figure(plot_change(changes), caption, name="change")
    caption = "Brackets hold 95% intervals."
    if has_norms:
        caption += (
            " Under controls is what practice would give someone who began there. The percentile is"
            " the share of controls who rise less or fall more. Of those who change as controls do,"
            " up to 5% are beyond retest, for each quantity."
        )
    if len(changes) > _MOST_ROWS:
        caption += " The rest are in changes.csv."
    shown = changes.head(_MOST_ROWS)
    with page.details("Each change", opened=len(changes) <= 20):
        page.table(change_table(shown), caption, flagged=~shown["converged"])


def placing_sentences(who: str, *, shrink: bool = False) -> Iterator[str]:
    yield (
        f"Each patient was compared with the population of a hierarchical model of {who}, at the "
        "patient's values of its covariates. Percentiles and z are of true values, and their "
        "intervals hold the uncertainty about both the patient and the population."
    )
    if shrink:
        yield "That population also served as the patient's prior, in a normal approximation."


def change_methods(changes: pd.DataFrame) -> Iterator[str]:
    yield "Each person's change is the posterior of the difference between their sessions."
    if "percentile" in changes:
        yield (
            "It counted as beyond retest variation if its percentile among the controls' changes, "
            "averaged over the posterior, was below 2.5 or above 97.5. Speeds and alpha were "
            "compared by their ratios."
        )
