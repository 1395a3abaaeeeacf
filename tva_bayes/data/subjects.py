"""Whose trials they are, and the separate table of what is known about each subject."""

import itertools
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from tva_bayes.data.cells import Row, open_sheets
from tva_bayes.data.names import covariate_name, match_column
from tva_bayes.data.sources import PathName
from tva_bayes.data.values import count, labels, listing, numbers
from tva_bayes.errors import InputError

_LIKE_SUBJECT = re.compile(
    r"(participants?|subjects?|subj|sub|observer|person|patient|pp|vp)_?(id|nr|no|num|number|code"
    r"|name)?|p?id",
    re.IGNORECASE,
)
_LIKE_SESSION = re.compile(r"session|visit|day|run|block|condition|sheet", re.IGNORECASE)


def refuse_pooled_people(rows: pd.DataFrame) -> None:
    """A table whose subject column goes unrecognised would be fitted as one person."""
    unnamed = rows[rows["@unnamed"] != ""]
    for name in filter(_LIKE_SUBJECT.fullmatch, rows.columns.drop("subject")):
        values = unnamed.groupby("@source")[name].agg(["nunique", "size"])
        if ((values["nunique"] > 1) & (values["nunique"] < values["size"])).any():
            raise InputError(
                f"There is no subject column, but {name} looks like one. Use --column "
                f"subject={name}; or, if each file is one person, --pattern {{subject}}."
            )


def refuse_double_claims(
    rows: pd.DataFrame, sources: Sequence[str], pattern_names: Iterable[str], notes: list[str]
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
            "--pattern {subject}_{session} or {session}/{subject}; otherwise remove or rename one."
        )
    notes.append(f"Joined several files for {count(len(shared), 'subject')}: {listing(shared)}.")


def table_rows(source: PathName | pd.DataFrame, encoding: str | None) -> list[Row]:
    """The rows of the first table of two columns or more, from its header on."""
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(drop=source.index.name is None)
        cells = zip(*(labels(column) for _, column in frame.items()), strict=True)
        return list(enumerate([list(map(str, frame.columns)), *map(list, cells)]))
    for way in itertools.chain.from_iterable(open_sheets(Path(source), encoding).values()):
        sheet = way()
        filled = [sum(map(bool, row)) for _, row in sheet.head]
        if filled and (usual := statistics.median_high(filled)) > 1:
            return list(sheet.rows())[next(i for i, n in enumerate(filled) if n >= usual) :]
    return []


def read_subject_table(
    source: PathName | pd.DataFrame, key: object, encoding: str | None
) -> pd.DataFrame:
    """Text cells by subject: the column named as in the trials (`key`), `subject`, or the first."""
    name = "The table of subjects" if isinstance(source, pd.DataFrame) else Path(source).name
    rows = table_rows(source, encoding)
    if not rows or len(header := rows[0][1]) < 2:
        raise InputError(f"{name} needs a column of subjects, and at least one other.")
    named = (key, "subject", *filter(_LIKE_SUBJECT.fullmatch, header))
    found = (match_column(column, header) for column in named if isinstance(column, str))
    index = header.index(next(filter(None, found), header[0]))
    lines: dict[str, int] = {}
    records = {}
    for line, row in rows[1:]:
        if any(row[len(header) :]):
            raise InputError(f"{name}, line {line}: the row has more cells than the header.")
        row = (row + [""] * len(header))[: len(header)]
        if subject := row.pop(index):
            if lines.setdefault(subject, line) != line:
                raise InputError(
                    f"{name} lists subject {subject} twice, on lines {lines[subject]} and {line}."
                )
            records[subject] = row
    names: list[str] = []
    for number, cell in enumerate(header):
        if number != index:
            names.append(covariate_name(cell or f"column{number + 1}", names))
    return pd.DataFrame(list(records.values()), index=list(records), columns=names, dtype="str")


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


def refuse_unlisted(subjects: pd.Series, table: pd.DataFrame, notes: list[str]) -> None:
    present = pd.Index(subjects.unique())
    missing, spare = present.difference(table.index), table.index.difference(present)
    if len(missing):
        hint = f" It has {listing(spare)}; names must match exactly." if len(spare) else ""
        raise InputError(f"The table of subjects lacks {listing(missing)}.{hint}")
    if len(spare):
        notes.append(f"No trials were read for {listing(spare)} in the table of subjects.")
