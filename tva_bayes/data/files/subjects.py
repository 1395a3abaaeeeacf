"""Whose trials they are, and the separate table of what is known about each subject."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from tva_bayes.common.advice import option
from tva_bayes.common.errors import InputError
from tva_bayes.data.files.sources import PathName
from tva_bayes.data.files.tables import read_text_table
from tva_bayes.data.names import covariate_name, match_column, safe_name
from tva_bayes.data.telling import Notes
from tva_bayes.data.values import count, labels, listing, numbers

LIKE_SUBJECT = re.compile(
    r"(participants?|subjects?|subj|sub|observer|person|patient|pp|vp)_?(id|nr|no|num|number|code"
    r"|name)?|p?id",
    re.IGNORECASE,
)
_LIKE_SESSION = re.compile(r"session|visit|day|run|block|condition|sheet", re.IGNORECASE)


def refuse_pooled_people(rows: pd.DataFrame) -> None:
    """A table whose subject column goes unrecognised would be fitted as one person."""
    unnamed = rows[rows["@unnamed"] != ""]
    for name in filter(LIKE_SUBJECT.fullmatch, rows.columns.drop("subject")):
        values = unnamed.groupby("@source")[name].agg(["nunique", "size"])
        if ((values["nunique"] > 1) & (values["nunique"] < values["size"])).any():
            raise InputError(
                f"There is no subject column, but {name} looks like one. Use "
                f"{option('columns', {'subject': name})}; or, if each file is one person, "
                f"{option('pattern', '{subject}')}."
            )


def refuse_double_claims(
    rows: pd.DataFrame, sources: Sequence[str], pattern_names: Iterable[str], notes: Notes
) -> None:
    """Files may share a subject only if their names or a session column tell them apart."""
    claims = rows[["subject", "@source"]].drop_duplicates()
    shared = claims["subject"][claims["subject"].duplicated()].unique()
    if not len(shared):
        return
    marks = dict.fromkeys(["subject", *pattern_names, *filter(_LIKE_SESSION.match, rows.columns)])
    cells = rows.loc[rows["subject"].isin(shared), [*marks, "@source"]].drop_duplicates()
    clashes = cells[cells.duplicated(list(marks), keep=False)]
    if len(clashes):
        subject = clashes["subject"].iloc[0]
        files = clashes["@source"][clashes["subject"] == subject].unique()
        raise InputError(
            f"Subject {subject} is in more than one file: {listing(sources[i] for i in files)}. "
            "If they are sessions, tell them apart with a session column or a pattern such as "
            f"{option('pattern', '{subject}_{session}')} or {{session}}/{{subject}}; otherwise "
            "remove or rename one."
        )
    notes.add_listing(f"Joined several files for {count(len(shared), 'subject')}", listing(shared))


def read_subject_table(
    source: PathName | pd.DataFrame, key: object, encoding: str | None
) -> pd.DataFrame:
    """Text cells by subject: the column named as in the trials (`key`), `subject`, or the first."""

    def names_subjects(title: str) -> bool:
        return bool(LIKE_SUBJECT.fullmatch(safe_name(title)) or match_column(str(key), [title]))

    table = read_text_table(source, encoding, names_subjects)
    cells = table.cells
    if cells.shape[1] < 2:
        raise InputError(f"{table.name} needs a column of subjects, and at least one other.")
    # A column such as patient may hold yes and no instead.
    alike = [t for t in cells.columns if names_subjects(t) and cells[t][cells[t] != ""].is_unique]
    named = (key, "subject", *alike)
    found = (match_column(column, cells.columns) for column in named if isinstance(column, str))
    subjects = cells.pop(next(filter(None, found), cells.columns[0]))
    for subject in subjects[subjects.duplicated() & (subjects != "")]:
        first, second = subjects.index[subjects == subject][:2]
        raise InputError(
            f"{table.name} lists subject {subject} twice, on lines {first} and {second}."
        )
    names: list[str] = []
    for title in cells.columns:
        names.append(covariate_name(title, names))
    return cells.set_axis(names, axis=1).set_axis(subjects.tolist())[(subjects != "").to_numpy()]


def subject_columns(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The table's columns for each trial, with "" for a subject that it lacks."""
    columns = table.reindex(rows["subject"]).fillna("").set_axis(rows.index)
    for name in table.columns.intersection(rows.columns):
        own = labels(rows[name])
        same = (own == columns[name]) | (numbers(own) == numbers(columns[name]))
        differ = ~same & rows["subject"].isin(table.index)
        if differ.any():
            raise InputError(
                f"The trials and the table of subjects both have a column {name}, and disagree "
                f"for subject {rows['subject'][differ].iloc[0]}. Rename or correct one."
            )
    return columns


def refuse_unlisted(subjects: pd.Series, table: pd.DataFrame, notes: Notes) -> None:
    present = pd.Index(subjects.unique())
    missing, spare = present.difference(table.index), table.index.difference(present)
    if len(missing):
        hint = f" It has {listing(spare)}; names must match exactly." if len(spare) else ""
        raise InputError(f"The table of subjects lacks {listing(missing)}.{hint}")
    if len(spare):
        text = "No trials were read for {} in the table of subjects."
        notes.add(text.format(listing(spare)), anonymous=text.format(count(len(spare), "name")))
