"""A table of estimates as a report shows it: a summary, a figure and a row for each subject."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.data.values import labels, listing
from tva_bayes.inference.many_subjects import NOT_FITTED, estimates
from tva_bayes.inference.marks import MEANINGS
from tva_bayes.inference.view import MARK
from tva_bayes.report import style
from tva_bayes.report.formats import decimals_for, interval, number
from tva_bayes.report.glossary import label, main_quantities, meaning, quantities
from tva_bayes.report.methods import side_by_side
from tva_bayes.report.page import Page

_MOST_NAMED = 80
_MOST_SUMMARIES = 12
_ENDS = ("", "_lower", "_upper")


def estimated(table: pd.DataFrame) -> list[str]:
    """The main quantities that were estimated for anyone."""
    names = main_quantities(quantities(table))
    return [n for n in names if (table[n].notna() & (marks_of(table, n) != "fixed")).any()]


def marks_of(table: pd.DataFrame, name: str) -> pd.Series[str]:
    column = f"{name}{MARK}"
    return table[column].fillna("") if column in table else pd.Series("", table.index)


def marks_by_subject(table: pd.DataFrame) -> list[str]:
    """A sentence for each mark among the converged estimates, with whose they are."""
    sound, sentences = table[table["converged"]], []
    for word, explanation in MEANINGS.items():
        whose = {name: sound["subject"][marks_of(sound, name) == word] for name in estimated(sound)}
        parts = [f"{name} of {listing(own.unique())}" for name, own in whose.items() if len(own)]
        if parts:
            sentences.append(f"Marked {word}, since {explanation}: {'; '.join(parts)}.")
    return sentences


def key_columns(table: pd.DataFrame) -> list[str]:
    """The columns that say whose row it is, and of which condition."""
    first = next(iter(quantities(table)), "converged")
    return list(table.columns[: list(table.columns).index(first)])


def _row_names(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    columns = [labels(table[key]) for key in keys]
    return [", ".join(filter(None, row)) for row in zip(*columns, strict=True)]


def with_intervals(table: pd.DataFrame, name: str) -> list[str]:
    """A quantity for each row, such as 3.21 [2.90, 3.55], with like decimals and any mark."""
    values = np.column_stack([table[name + end].to_numpy(float) for end in _ENDS])
    return _intervals(values, marks_of(table, name))


def all_with_intervals(table: pd.DataFrame) -> dict[str, list[str]]:
    """`with_intervals` for every quantity. A report does this for every subject, so it is quick."""
    cells, found = dict(zip(table.columns, table.to_numpy().T, strict=True)), {}
    for name in quantities(table):
        values = np.column_stack([cells[name + end] for end in _ENDS]).astype(float)
        found[name] = _intervals(values, cells.get(name + MARK, [""] * len(table)))
    return found


def _intervals(values: Floats, marks: Iterable[str]) -> list[str]:
    sizes = abs(values[np.isfinite(values)])
    decimals = min(2, decimals_for(float(np.median(sizes)))) if len(sizes) else None
    texts = []
    for (value, lower, upper), mark in zip(values, marks, strict=True):
        text = (
            number(value, decimals) if mark == "fixed" else interval(value, lower, upper, decimals)
        )
        texts.append(f"{text} ({mark})" if mark else text)
    return texts


def summary_table(table: pd.DataFrame, splits: Sequence[str] = ()) -> pd.DataFrame:
    """The mean, SD and range of the converged estimates, for each level of `splits`."""
    sound = table[table["converged"]]
    names = np.array(_row_names(sound, splits) if splits else [""] * len(sound))
    rows = [
        {"quantity": name, "level": level, "n": len(values)}
        | {"mean": values.mean(), "SD": values.std(), "lowest": values.min()}
        | {"highest": values.max(), "marked": (marks_of(sound, name)[values.index] != "").sum()}
        for name in estimated(sound)
        for level, column in sound[name].groupby(names)
        if len(values := column.dropna())
    ]
    frame = pd.DataFrame(
        rows, columns=["quantity", "level", "n", "mean", "SD", "lowest", "highest", "marked"]
    )
    if not frame["marked"].any():
        frame = frame.drop(columns="marked")
    return (
        frame.rename(columns={"level": " × ".join(splits) + " "})
        if splits
        else frame.drop(columns="level")
    )


def table_for_paper(table: pd.DataFrame, keys: Sequence[str]) -> dict[str, pd.DataFrame]:
    """By its caption. A sample is summed up by means, and one person by their estimates."""
    sound, splits = table[table["converged"]], splits_of(table, keys)
    if sound["subject"].nunique() <= 1:
        columns = {label(name): with_intervals(sound, name) for name in estimated(sound)}
        return {
            "Estimates, with 95% intervals.": pd.DataFrame({"": _row_names(sound, keys)} | columns)
        }
    summary = summary_table(table, splits)
    levels = summary.iloc[:, 1] if splits else ["all"] * len(summary)
    sizes = summary["n"].groupby(np.array(levels)).transform("max")
    rows = [f"{level} (n = {size})" for level, size in zip(levels, sizes, strict=True)]
    cells = [
        f"{number(mean, places := decimals_for(mean))} ({number(sd, places)})"
        for mean, sd in zip(summary["mean"], summary["SD"], strict=True)
    ]
    compact = side_by_side(rows, summary["quantity"].map(label), cells)
    return {"The mean (SD) of the estimates, over the fits that converged.": compact}


def splits_of(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """The keys, other than the subject, that have few enough levels to summarise by."""
    sound = table[table["converged"]]
    return [key for key in keys if key != "subject" and sound[key].nunique() <= _MOST_SUMMARIES]


def plot_estimates(fits: pd.DataFrame | xr.DataTree | Iterable[xr.DataTree]) -> Figure:
    """Everyone's main estimates with 95% intervals, from fits or from their table.

    Fits that did not converge are red crosses, and do not set the scale. Marked estimates are
    grey and hollow.
    """
    table = fits if isinstance(fits, pd.DataFrame) else estimates(fits)
    if not (names := estimated(table)):
        raise InputError("These fits have no estimates to plot.")
    table = table.sort_values(names[0], na_position="first", kind="stable")
    count, sound = len(table), table["converged"].to_numpy(bool)
    named, y = count <= _MOST_NAMED, np.arange(count)
    columns = len(names) if len(names) <= 6 else 4
    height = 0.9 + 0.16 * count if named else 5
    figure, panels = style.new_figure(len(names), columns=columns, height=height)
    for index, (axes, name) in enumerate(zip(panels, names, strict=True)):
        value, lower, upper = (
            table[name + end].to_numpy(float) for end in ("", "_lower", "_upper")
        )
        marked = marks_of(table, name).to_numpy() != ""
        for rows, colour, face in (
            (sound & ~marked, style.colour(0), style.colour(0)),
            (sound & marked, style.MARKED, "white"),
        ):
            lines = axes.hlines(y[rows], lower[rows], upper[rows], color=colour)
            lines.set(linewidth=1.3 if named else 0.5, alpha=0.5)
            (points,) = axes.plot(value[rows], y[rows], "o", color=colour)
            points.set(markersize=4 if named else 1.5, markerfacecolor=face)
        if words := sorted(set(marks_of(table, name)[sound & marked])):
            axes.set_title(f"○ {', '.join(words)}", color=style.MARKED, fontsize=8)
        if np.isfinite(value[sound]).any():
            # One enormous interval must not squash all the others.
            low, high = np.nanmin(value[sound]), np.nanmax(value[sound])
            reach = np.nanmedian(np.nan_to_num(upper - lower)[sound]) + high - low or np.inf
            left, right = axes.get_xlim()
            axes.set_xlim(max(left, low - reach), min(right, high + reach))
            value = np.clip(value, *axes.get_xlim())
        (crosses,) = axes.plot(value[~sound], y[~sound], "x", color=style.ALARM)
        crosses.set(markersize=5, clip_on=False, in_layout=False)
        axes.set(xlabel=style.plain(label(name)), ylim=(-0.8, count - 0.2), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.grid(axis="x", color="#e8ecef")
        if index % columns == 0 and named:
            keys = key_columns(table)
            row_names = _row_names(table, ["subject", *splits_of(table, keys)])
            axes.set_yticks(y, map(style.plain, row_names), fontsize=8)
            for text, is_sound in zip(axes.get_yticklabels(), sound, strict=True):
                text.set_color(style.INK if is_sound else style.ALARM)
        elif index % columns == 0:
            axes.set_ylabel(style.plain(f"Subjects, in order of {names[0]}"))
    return figure


def cautions(table: pd.DataFrame) -> Iterator[str]:
    """Converged estimates that are easily misread."""
    table = table[table["converged"]]
    yield from marks_by_subject(table)

    def whose(rows: pd.Series) -> str:
        return listing(table["subject"][rows].unique())

    shares = table.filter(regex=r"^m\d+$")
    is_marked = f"K{MARK}" in table  # Fits saved by 0.1.0 have no marks.
    if not is_marked and shares.shape[1] > 1 and (at_top := shares.iloc[:, -1] > 0.5).any():
        yield (
            "K is at the most that the displays or the model allow on over half the trials of "
            f"{whose(at_top)}. The true capacity may be higher."
        )
    if "t0_upper" in table and (early := table["t0_upper"] < 0).any():
        yield (
            f"t0 is clearly below 0 for {whose(early)}. Guessing, a weak mask, or exposures that "
            "were longer than logged can cause that."
        )


def add_cautions(page: Page, table: pd.DataFrame) -> None:
    if found := list(cautions(table)):
        page.caution("Read some people's estimates with care", found)


def add_estimates(
    page: Page,
    table: pd.DataFrame,
    keys: Sequence[str],
    *,
    links: Iterable[str] | None = None,
    with_cautions: bool = True,
) -> None:
    """`keys` are the columns that identify a row. `links` are as for `Page.table`."""
    names, sound = estimated(table), table["converged"].to_numpy(bool)
    page.bullets(f"{label(name)}: {meaning(name)}." for name in names)
    if names and table["subject"][sound].nunique() > 1:
        summary = summary_table(table, splits_of(table, keys))
        summary["quantity"] = summary["quantity"].map(label)
        left_out = "" if sound.all() else " Fits that did not converge are left out."
        page.table(summary, f"The estimates, across subjects.{left_out}")
        crosses = "" if sound.all() else " Red marks fits that did not converge or failed."
        caption = f"Estimates with 95% intervals, in order of {names[0]}.{crosses}"
        if "marked" in summary:
            caption += " Hollow grey ones are marked."
        page.figure(plot_estimates(table), caption, name="estimates")
    if with_cautions:
        add_cautions(page, table)
    columns = [(key, labels(table[key]).tolist()) for key in keys]
    if not sound.all():
        failed = table["problems"].str.startswith(NOT_FITTED)
        verdict = np.where(sound, "", np.where(failed, "NOT FITTED", "NOT CONVERGED"))
        columns.append(("", verdict.tolist()))
    columns += [(label(name), with_intervals(table, name)) for name in names]
    caption = "Estimates [95% interval]. A dash means that there is no estimate."
    if "r_squared" in table:
        columns.append(("R²", [number(value, 2) for value in table["r_squared"]]))
        caption += " R² compares observed with predicted mean scores."
    if "error_rate" in table and table["error_rate"].notna().any():
        columns.append(("errors (%)", [number(100 * value, 0) for value in table["error_rate"]]))
        caption += " Errors are the reported letters that were not targets."
    headers, cells = zip(*columns, strict=True)
    shown = pd.DataFrame(zip(*cells, strict=True), columns=list(headers))
    page.table(shown, caption, flagged=~sound, links=links)
