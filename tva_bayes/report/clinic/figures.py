"""A patient's profile, and people before and after."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tva_bayes.common.errors import InputError, unknown
from tva_bayes.report import style
from tva_bayes.report.clinic.sentences import ORDINARY_Z, exceeds, is_clear, name_of, verdict
from tva_bayes.report.formats import number
from tva_bayes.report.glossary import clinical_rows, label

_WIDEST_Z = 6
_MOST_PANELS = 24


def plot_profile(patients: pd.DataFrame, subject: str | None = None) -> Figure:
    """One person's z among the controls, with 95% intervals, from `place_patient`'s table.

    The band holds 95% of controls. Marked estimates are hollow.
    """
    names = list(patients["subject"].unique())
    if subject is None and len(names) > 1:
        raise InputError("The table has several people. Say whose profile to draw.")
    if (subject := subject or names[0]) not in names:
        raise unknown("subject", subject, names)
    rows = clinical_rows(patients[patients["subject"] == subject]).dropna(subset="z")
    if rows.empty:
        raise InputError(f"{subject} is too unlike the controls to have a profile.")
    rows = rows.fillna({"within": "", "mark": ""})
    figure, (axes,) = style.new_figure(width=7, height=1.2 + 0.34 * len(rows))
    z, lower, upper = rows[["z", "z_lower", "z_upper"]].to_numpy().clip(-_WIDEST_Z, _WIDEST_Z).T
    y, reach = -np.arange(len(rows)), max(3, -lower.min(), upper.max()) + 0.3
    colours = [style.colour(1 if verdict(row) else 0) for _, row in rows.iterrows()]
    faces = np.where(rows["mark"] == "", colours, "white")
    axes.axvspan(-ORDINARY_Z, ORDINARY_Z, color="#e8ecef", linewidth=0)
    axes.axvline(0, color=style.FAINT, linewidth=1)
    axes.hlines(y, lower, upper, colours, linewidth=2)
    for marker, shown in (
        ("o", abs(z) < _WIDEST_Z),
        ("<", z == -_WIDEST_Z),
        (">", z == _WIDEST_Z),
    ):
        edges = np.array(colours)[shown]
        axes.scatter(
            z[shown], y[shown], 40, faces[shown], marker=marker, edgecolors=edges, zorder=3
        )
    axes.set_yticks(y, [style.plain(name_of(row)) for _, row in rows.iterrows()])
    axes.set(xlim=(-reach, reach), ylim=(0.4 - len(rows), 0.6))
    axes.set_xlabel("Standard deviations from the controls' mean (z)")
    right = axes.secondary_yaxis("right")
    right.set_yticks(y, [number(value, 1) for value in rows["percentile"]], fontsize=9)
    right.set_ylabel("Percentile", color=style.INK)
    right.spines["right"].set_visible(False)
    right.tick_params(length=0, labelcolor=style.INK)
    style.set_title(axes, subject)
    return style.mark_unless(bool(rows["converged"].all()), figure)


def plot_change(changes: pd.DataFrame) -> Figure:
    """Each person before and after, from `change`'s table.

    Lines are blue where the change's interval excludes 0, and orange where it exceeds the norms'.
    For one person, a bar shows that interval.
    """
    changes = clinical_rows(changes[changes["converged"]]).fillna({"within": ""})
    changes = changes.iloc[pd.factorize(changes["parameter"])[0].argsort(kind="stable")]
    panels = list(changes.groupby(["parameter", "within"], sort=False))[:_MOST_PANELS]
    if not panels:
        raise InputError("No fits converged, so there is no change to plot.")
    columns = 3 if len(panels) in (5, 6, 9) else 4
    width = min(style.WIDTH, 3 * len(panels))
    figure, axes = style.new_figure(len(panels), columns=columns, width=width, height=2.7)
    first: dict[object, Axes] = {}
    for panel, ((name, within), rows) in zip(axes, panels, strict=True):
        if first.setdefault(name, panel) is not panel:
            panel.sharey(first[name])
        _draw_change(panel, rows)
        panel.set_ylabel(style.plain(label(str(name))))
        style.set_title(panel, within)
    return figure


def _draw_change(axes: Axes, rows: pd.DataFrame) -> None:
    sessions = pd.Index(dict.fromkeys([*rows["first"], *rows["second"]]))
    x = np.array([sessions.get_indexer(pd.Index(rows[end])) for end in ("first", "second")])
    y, stands_out = rows[["before", "after"]].to_numpy().T, is_clear(rows) | exceeds(rows)
    for chosen, colour in (
        (~stands_out, style.FAINT),
        (stands_out & ~exceeds(rows), style.colour(0)),
        (exceeds(rows), style.colour(1)),
    ):
        axes.plot(x[:, chosen], y[:, chosen], "o-", color=colour, linewidth=1, markersize=3)
    if rows["subject"].nunique() == 1:  # Otherwise the least change would fill the panel.
        low, high = (rows["before"] + rows[f"change_{end}"] for end in ("lower", "upper"))
        axes.vlines(x[1], low, high, style.FAINT, linewidth=5, alpha=0.5, zorder=0)
    axes.set_xticks(range(len(sessions)), [style.plain(name) for name in sessions])
    axes.set_xlim(-0.3, len(sessions) - 0.7)
