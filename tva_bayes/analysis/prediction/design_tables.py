"""Designs that users write as a table, with a row a display."""

import itertools
import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.letters import alphabet_of
from tva_bayes.common.errors import InputError
from tva_bayes.data import MAX_ITEMS
from tva_bayes.data.files.header import standard_role
from tva_bayes.data.files.layout import is_summary
from tva_bayes.data.files.tables import TextTable, read_text_table
from tva_bayes.data.symbols import MAX_LOCATIONS, compact
from tva_bayes.data.values import MISSING, numbers
from tva_bayes.model.structure import MOST_TRIALS
from tva_bayes.tasks.catalogue import REPORT, TASKS
from tva_bayes.tasks.files import form_of, read_trials

_COUNTS = re.compile(r"([0-9]{1,2}) ?T(?:[ +/,-]*([0-9]{1,2}) ?D)?", re.IGNORECASE)
_REPEATS = re.compile(r"(n|num|number_of)?[_ .]?(trials|reps|repeats|repetitions)", re.IGNORECASE)
# Signs, and what may be counts, such as 6, 12, 4D or T2D4.
_UNCLEAR = r".*[^\w-].*|[2-9]|1[0-9]|20|[TD0]*[2-9][TD0-9]*[TD][0-9]*|[TD]+[1-9][TD0-9]*|[1-9]+D"
_MOST_ARRANGEMENTS = 1000


def _role(title: str, task: str = REPORT) -> str:
    if _REPEATS.fullmatch(title.strip()):
        return "trials"
    return standard_role(title, form_of(task).roles) or title


def _shown_roles(task: str) -> list[tuple[str, ...]]:
    """A design needs one of each."""
    return [either for either in form_of(task).roles.needed if "response" not in either]


def is_design_title(title: str) -> bool:
    return any(_role(title, task) in either for task in TASKS for either in _shown_roles(task))


def task_of_design(titles: Collection[str], stated: str | None = None) -> str | None:
    """The task whose displays a table describes, if it has no responses."""
    found = []
    for task in [stated] if stated else TASKS:
        roles = {_role(title, task) for title in titles}
        if roles & set(form_of(task).roles.needed[-1]):
            return None
        if all(roles & set(either) for either in _shown_roles(task)):
            found.append(task)
    # Change detection's displays look like a report's, apart from the column change.
    return "change_detection" if "change_detection" in found else next(iter(found), None)


def design_from_table(
    source: pd.DataFrame | TextTable, task: str | None = None, **reading: Any
) -> xr.Dataset:
    """Each row is repeated `trials` times. `reading` holds options of `read_trials`."""
    if isinstance(source, pd.DataFrame):
        for title in source.columns:
            is_display = _role(str(title)) in ("targets", "distractors")
            if is_display and not all(isinstance(cell, str) for cell in source[title].dropna()):
                raise InputError(f"The design's {_role(title)} must be text, such as TT0000.")
        source = read_text_table(source, None, is_design_title)
    task = task or task_of_design(source.cells.columns) or REPORT
    table = source.cells.rename(columns=lambda title: _role(title, task))
    places = source.places
    for name in table.columns[table.columns.duplicated()]:
        raise InputError(f"Two columns of the design give its {name}.")
    if "targets" in table:  # A row of totals has no display.
        table = table[(table["targets"] != "") | ~table.iloc[:, 0].map(is_summary).astype(bool)]
        places = source._replace(cells=table).places
    for either in _shown_roles(task):
        if not set(either) & set(table.columns):
            raise InputError(f"The design has no column {either[0]}.")
    repeats = numbers(table.pop("trials")) if "trials" in table else np.ones(len(table))
    places.refuse(~((repeats >= 1) & (repeats % 1 == 0)), "trials must be a whole number from 1.")
    if repeats.sum() > MOST_TRIALS:
        raise InputError(f"The design's number of trials must be at most {MOST_TRIALS:,}.")

    row = np.repeat(np.arange(len(table)), repeats.astype(int))
    rows = table.iloc[row].assign(response="0")
    if task == REPORT:
        targets, distractors = _displays(source._replace(cells=table), repeats)
        rows = rows.assign(targets=targets, distractors=distractors, response="-")
    try:
        trials = read_trials(rows.reset_index(drop=True), task=task, **reading)
    except InputError as error:
        text = re.sub(r"^Row (\d+)", lambda n: places.name(row[int(n[1]) - 1]), str(error))
        raise InputError(text.partition(" The same goes for")[0]) from error
    return trials.drop_attrs()


def _displays(table: TextTable, repeats: np.typing.NDArray[np.float64]) -> list[list[str]]:
    """The targets and distractors of each trial, with a letter for each item."""
    cells, places = table.cells, table.places
    others = cells.get("distractors", pd.Series("", cells.index))
    given = [compact(cells["targets"]), compact(others.mask(others.str.lower().isin(MISSING), ""))]
    is_layout = (
        given[0].str.fullmatch("[TD0_-]*D[TD0_-]*") & given[0].str.contains("T") & (given[1] == "")
    )
    given[1] = given[1].mask(is_layout, given[0].str.replace("T", "0"))
    given[0] = given[0].mask(is_layout, given[0].str.replace("D", "0"))
    counts = cells["targets"].str.extract(f"(?i)^{_COUNTS.pattern}$").astype(float)
    is_counted, counts = counts[0].notna(), counts.fillna(0).astype(int)
    places.refuse(
        (~is_counted & given[0].str.fullmatch(_UNCLEAR)) | given[1].str.fullmatch(_UNCLEAR),
        "write a display by position, such as TT0000, or by its counts, such as 2T4D.",
    )
    places.refuse(
        is_counted & ~given[1].str.fullmatch("[0_-]*"), "with counts, write distractors as in 2T4D."
    )
    places.refuse(counts.sum(axis=1) > MAX_ITEMS, f"a display can have at most {MAX_ITEMS} items.")
    width = int(max(counts.sum(axis=1).max(), given[0].str.len().mask(is_counted, 0).max()))
    places.refuse(
        given[0].str.len() > MAX_LOCATIONS, f"a display has at most {MAX_LOCATIONS} positions."
    )

    rng, kinds = np.random.default_rng(0), list[tuple[str, str]]()
    for row, times in enumerate(repeats.astype(int)):
        own = [(given[0].iloc[row], given[1].iloc[row])]
        if is_counted.iloc[row]:
            own = _arrangements(width, counts[0].iloc[row], counts[1].iloc[row], rng)
        kinds += itertools.islice(itertools.cycle(own), times)
    symbols = alphabet_of(2 * MAX_LOCATIONS).reshape(-1, 2).T
    lettered = {
        kind: [
            "".join(old if old in "0-_" else new for old, new in zip(text, own, strict=False))
            for text, own in zip(kind, symbols, strict=True)
        ]
        for kind in set(kinds)
    }
    return [[lettered[kind][part] for kind in kinds] for part in (0, 1)]


def _arrangements(
    width: int, targets: int, distractors: int, rng: np.random.Generator
) -> list[tuple[str, str]]:
    """The ways to place some items, in random order: all of them, or else a sample."""
    ways = math.comb(width, targets) * math.comb(width - targets, distractors)
    items = list("T" * targets + "D" * distractors + "0" * (width - targets - distractors))
    found: dict[str, None] = {}
    while len(found) < min(ways, _MOST_ARRANGEMENTS):
        found["".join(rng.permutation(items))] = None
    return [(way.replace("D", "0"), way.replace("T", "0")) for way in found]
