"""What a study holds, and what looks wrong, without fitting."""

import functools
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.data.dataset import errors_known
from tva_bayes.data.summaries import display_types, exposure_levels
from tva_bayes.data.suspects import suspects
from tva_bayes.data.symbols import joined
from tva_bayes.data.telling import notes

_ROWS_PRINTED = 100


@dataclass(frozen=True, eq=False)
class TrialCheck:
    """The tables of a check. `str()` gives them all as text.

    `design` has a row for each condition, display type and masking; `scores` for each display
    type, masking and exposure; `subjects` for each subject. All are split by the `by` columns.
    """

    notes: tuple[str, ...]
    design: pd.DataFrame
    scores: pd.DataFrame
    subjects: pd.DataFrame
    problems: tuple[str, ...]

    def __str__(self) -> str:
        sections = {
            "What was read": _bullets(self.notes),
            "Design (times in ms)": _table(self.design),
            "Mean scores": _table(self.scores),
            "Subjects": _table(self.subjects),
            "What looks wrong": _bullets(self.problems) or "Nothing.",
        }
        return "\n\n".join(f"{title}\n{text}" for title, text in sections.items() if text)


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(
        textwrap.fill(
            text, 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
        )
        for text in sentences
    )


def _table(frame: pd.DataFrame) -> str:
    shown = frame.head(_ROWS_PRINTED).to_string(
        index=False, na_rep="-", float_format="{:.2f}".format
    )
    more = len(frame) - _ROWS_PRINTED
    return f"{shown}\n... and {more:,} more rows" if more > 0 else shown


def summarised(
    rows: pd.DataFrame, keys: pd.DataFrame, names: list[str], **columns: tuple[str, str]
) -> pd.DataFrame:
    """A row for each level of the further `keys` and of some columns, with its trials."""
    splits = list(keys.columns[1:])
    groups = [*(keys[n] for n in splits), *(rows[n] for n in names if n not in splits)]
    # Subjects and conditions keep the order of the files, where 10 does not precede 2.
    is_by_number = rows[names[-1]].dtype.kind in "iuf"
    table = rows.groupby(groups, sort=is_by_number).agg(trials=("score", "size"), **columns)
    clashes = {name: f"{name}_" for name in table.columns if name in table.index.names}
    return table.rename(columns=clashes).reset_index()


def check_reports(trials: xr.Dataset, keys: pd.DataFrame) -> TrialCheck:
    kinds = np.where(trials["target"].values, "T", np.where(trials["distractor"].values, "D", "0"))
    rows = pd.DataFrame(
        {
            **{
                name: trials[name].values for name in ("subject", "condition", "masked", "response")
            },
            **{name: trials[name].values for name in ("file", "line", "errors", "intrusions")},
            "measured": trials["exposure"].values,
            "exposure": exposure_levels(trials["exposure"].values),
            "display": display_types(trials),
            "arrangement": pd.factorize(joined(kinds))[0],
            "score": trials["reported"].values.sum(axis=1),
            "items": (kinds != "0").sum(axis=1),
            "known": errors_known(trials),
        }
    )
    summarise = functools.partial(summarised, rows, keys)
    design = summarise(
        (["condition"] if (rows["condition"] != "").any() else []) + ["display", "masked"],
        subjects=("subject", "nunique"),
        exposures=("exposure", "nunique"),
        shortest=("measured", "min"),
        longest=("measured", "max"),
    )
    scores = summarise(["display", "masked", "exposure"], mean_score=("score", "mean"))
    subjects = summarise(
        ["subject"],
        mean_score=("score", "mean"),
        best_score=("score", "max"),
        errors=("errors", "sum"),
        intrusions=("intrusions", "sum"),
        _hits=("score", "sum"),
        _known=("known", "all"),
    )
    known, hits = subjects.pop("_known"), subjects.pop("_hits")
    subjects["errors"] = subjects["errors"] if known.all() else subjects["errors"].where(known)
    subjects["error_rate"] = subjects["errors"] / (subjects["errors"] + hits)
    return TrialCheck(tuple(notes(trials)), design, scores, subjects, tuple(suspects(trials, rows)))
