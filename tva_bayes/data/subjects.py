"""Whose trials they are, and the separate table of what is known about each subject."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from tva_bayes.data.cells import open_sheets
from tva_bayes.data.names import RESERVED, covariate_name, match_column
from tva_bayes.data.sources import PathName
from tva_bayes.data.values import count, labels, listing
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


def read_subject_table(
    source: PathName | pd.DataFrame, key: object, encoding: str | None
) -> pd.DataFrame:
    """Text cells indexed by subject, from a column named subject or as in the trials (`key`)."""
    keys = [key, "subject"] if isinstance(key, str) else ["subject"]

    def key_column(header: list[str]) -> str | None:
        named = (match_column(name, header) for name in keys)
        return next(filter(None, named), None) or next(
            filter(_LIKE_SUBJECT.fullmatch, header), None
        )

    if isinstance(source, pd.DataFrame):
        name, frame = "The table of subjects", source.reset_index(drop=source.index.name is None)
        cells = zip(*(labels(column) for _, column in frame.items()), strict=True)
        candidates = [list(enumerate([list(map(str, frame.columns)), *map(list, cells)]))]
    else:
        name = Path(source).name
        ways = (way for ways in open_sheets(Path(source), encoding).values() for way in ways)
        candidates = [
            list(sheet.rows())
            for sheet in (way() for way in ways)
            if any(len(row) > 1 and key_column(row) for _, row in sheet.head)
        ][:1]
    rows = candidates[0] if candidates else []
    headers = [i for i, (_, row) in enumerate(rows) if sum(map(bool, row)) > 1 and key_column(row)]
    if not headers:
        raise InputError(f"{name} needs a column named {keys[0]}, and at least one other.")
    header = rows[headers[0]][1]
    index = header.index(str(key_column(header)))
    lines: dict[str, int] = {}
    records = {}
    for line, row in rows[headers[0] + 1 :]:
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
    for name in set(table.columns) & set(rows.columns) - RESERVED:
        differ = (labels(rows[name]) != columns[name]) & rows["subject"].isin(table.index)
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
