"""What can be said of a patient, and no more than the intervals allow."""

from collections.abc import Iterator

import pandas as pd
from scipy.special import ndtri

from tva_bayes.analysis.clinic.change import ORDINARY
from tva_bayes.data.values import listing
from tva_bayes.inference.marks import MEANINGS
from tva_bayes.report.formats import interval, number, with_unit
from tva_bayes.report.glossary import clinical_rows

ORDINARY_Z = float(ndtri(ORDINARY[1] / 100))


def name_of(row: pd.Series) -> str:
    return f"{row['parameter']} ({row['within']})" if row["within"] else str(row["parameter"])


def _interval(row: pd.Series, name: str, decimals: int | None = None) -> str:
    return interval(row[name], row[f"{name}_lower"], row[f"{name}_upper"], decimals)


def verdict(row: pd.Series) -> str:
    """Whether someone is outside the range of 95% of controls: "is below", "may be above" or ""."""
    low, high = ORDINARY
    if row["percentile_upper"] < low or row["percentile_lower"] > high:
        return "is below" if row["percentile_upper"] < low else "is above"
    if row["percentile"] < low or row["percentile"] > high or abs(row["z"]) > ORDINARY_Z:
        return "may be below" if row["percentile"] < 50 else "may be above"
    return ""


def patient_sentences(patients: pd.DataFrame) -> Iterator[str]:
    for subject, rows in clinical_rows(patients).groupby("subject", sort=False):
        if not rows["converged"].all():
            yield f"NOT CONVERGED: do not use the placing of {subject}."
            continue
        placed = rows.dropna(subset="percentile")
        for reason in filter(None, rows["outside_norms"].unique()):
            so = "Read the percentiles with care" if len(placed) else "No percentile is given"
            yield f"The norms may not apply to {subject}: {reason}. {so}."
        unusual = [row for _, row in placed.iterrows() if verdict(row)]
        for row in unusual:
            yield (
                f"{subject}'s {name_of(row)} {verdict(row)} the range of 95% of controls: "
                f"z = {_interval(row, 'z', 1)}, percentile {_interval(row, 'percentile', 1)}."
            )
        if len(placed) and not unusual:
            yield f"No estimate of {subject} is outside the range of 95% of controls."
        yield from _on_marks(str(subject), rows)


def _on_marks(subject: str, rows: pd.DataFrame) -> Iterator[str]:
    for _, row in rows[rows["mark"] != ""].drop_duplicates("parameter").iterrows():
        mark = row["mark"]
        yield f"{subject}'s {row['parameter']} is marked {mark}, since {MEANINGS[mark]}."
    for _, row in rows[rows["controls_mark"] != ""].drop_duplicates("parameter").iterrows():
        yield (
            f"The controls' {row['parameter']} is marked {row['controls_mark']}, so "
            f"{subject}'s place among them is rough."
        )


def is_clear(changes: pd.DataFrame) -> pd.Series[bool]:
    return (changes["change_lower"] > 0) | (changes["change_upper"] < 0)


def exceeds(changes: pd.DataFrame) -> pd.Series[bool]:
    return changes.get("exceeds_retest", pd.Series(False, changes.index)).eq(True)


def change_sentences(changes: pd.DataFrame) -> Iterator[str]:
    steady = []
    for subject, rows in clinical_rows(changes).groupby("subject", sort=False):
        if not rows["converged"].all():
            yield f"NOT CONVERGED: do not use the change of {subject}."
            continue
        for _, row in rows[is_clear(rows) | exceeds(rows)].iterrows():
            mark = f" (marked {row['mark']})" if row["mark"] else ""
            yield (
                f"From {row['first']} to {row['second']}, {subject}'s {name_of(row)} changed by "
                f"{with_unit(_interval(row, 'change'), row['parameter'])}{mark}.{_beside(row)}"
            )
        if not (is_clear(rows) | exceeds(rows)).any():
            steady.append(str(subject))
    if steady:
        yield f"No estimate changed clearly for {listing(steady, 12)}."


def _beside(row: pd.Series) -> str:
    if pd.isna(row.get("percentile")):
        return ""
    how = "beyond" if row["exceeds_retest"] else "within"
    practice = with_unit(number(row["controls"]), row["parameter"])
    return (
        f" Controls change by {practice}, and the gap is {how} ordinary retest variation "
        f"(percentile {number(row['percentile'], 1)})."
    )
