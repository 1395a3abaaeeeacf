"""Figures and the report for predictions and predictive checks."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tva_bayes.analysis.prediction.checks import PredictiveCheck
from tva_bayes.analysis.prediction.predictions import Prediction
from tva_bayes.common.errors import InputError
from tva_bayes.data.values import listing
from tva_bayes.report import style
from tva_bayes.report.formats import intervals, number
from tva_bayes.report.glossary import AXES
from tva_bayes.report.methods import add_for_paper
from tva_bayes.report.page import Page

_MOST_PANELS = 24
_MOST_ROWS = 200


def _split_by(table: pd.DataFrame) -> list[str]:
    """The columns that a check was split by, which come before `display`."""
    return list(table.columns[: list(table.columns).index("display")])


def _cell(table: pd.DataFrame) -> list[str]:
    """The columns that say what was shown. Scores are drawn against the last."""
    own = table.columns[len(_split_by(table)) :]
    axis = next(name for name in AXES if name in own)
    return ["display", *(["masked"] if "masked" in own else []), axis]


def _groups(table: pd.DataFrame, names: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    def word(name: str, value: Any) -> str:
        if name == "masked":
            return "" if value else "unmasked"
        return str(value) if name == "display" else f"{name} {value}"

    for levels, part in table.groupby(names, dropna=False) if names else [((), table)]:
        yield ", ".join(filter(None, map(word, names, levels, strict=True))), part


def _panels(
    table: pd.DataFrame, names: list[str]
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    groups = list(_groups(table, names))
    count = min(len(groups), _MOST_PANELS)
    figure, axes = style.new_figure(
        count, columns=2 if count == 4 else 3, width=min(style.WIDTH, 6 * count)
    )
    for panel, (title, _) in zip(axes, groups, strict=False):
        style.set_title(panel, title)
    if len(groups) > count:
        figure.supxlabel(f"The first {count} of {len(groups)} panels", fontsize=9)
    if not table["converged"].all():
        figure.suptitle("Includes fits that have NOT CONVERGED", color=style.ALARM, weight="bold")
    return figure, [(panel, part) for panel, (_, part) in zip(axes, groups, strict=False)]


def _draw(axes: Axes, part: pd.DataFrame, x: str, colour: str, label: str = "") -> None:
    """The model as a line through bars, and observations as points."""
    axes.vlines(part[x], part["lower"], part["upper"], colour, linewidth=7, alpha=0.3)
    axes.plot(part[x], part["predicted"], "_-", color=colour, linewidth=1, label=style.plain(label))
    if "observed" in part:
        edges = [style.ALARM if outside else style.INK for outside in part["outside"]]
        axes.scatter(
            part[x], part["observed"], 18, colour, edgecolors=edges, linewidths=1.2, zorder=3
        )


def _score_figure(table: pd.DataFrame, split: list[str]) -> Figure:
    figure, panels = _panels(table, split)
    *series_by, axis = _cell(table)
    kinds = [label for label, _ in _groups(table, series_by)]
    for axes, part in panels:
        for label, series in _groups(part, series_by):
            _draw(axes, series, axis, style.colour(kinds.index(label)), label)
        axes.set(xlabel=AXES[axis], ylabel=table.attrs.get("label", "Mean score"))
        axes.set_xlim(None if axis == "soa" else 0)
    style.share_limits([axes for axes, _ in panels])
    style.add_legend(panels[0][0])
    return figure


def _share_figure(table: pd.DataFrame, x: str, y: str) -> Figure:
    if table.empty:
        raise InputError("This figure is only for whole and partial report.")
    figure, panels = _panels(table, [*_split_by(table), "display"])
    for axes, part in panels:
        _draw(axes, part, x, style.colour(0))
        axes.set(xlabel=x.capitalize(), ylabel=y, ylim=(-0.02, 1.02))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_score_check(check: PredictiveCheck) -> Figure:
    """Mean scores by exposure, display type and masking.

    Bars hold 95% of the model's replications. Points are observed, with a red edge if outside.
    """
    return _score_figure(check.scores, _split_by(check.scores))


def plot_position_check(check: PredictiveCheck) -> Figure:
    """The share of targets reported at each position, drawn as in `plot_score_check`."""
    return _share_figure(check.positions, "position", "Share reported")


def plot_distribution_check(check: PredictiveCheck) -> Figure:
    """The share of trials with each score, drawn as in `plot_score_check`."""
    return _share_figure(check.distribution, "score", "Share of trials")


def plot_prediction(prediction: Prediction) -> Figure:
    """Mean scores, averaged over layouts. Bars hold the middle 95% of people, if there are several,
    and otherwise the 95% interval, whose ends are averaged likewise.
    """
    return _score_figure(_mean_prediction(prediction), [])


def _mean_prediction(prediction: Prediction) -> pd.DataFrame:
    scores, cell = prediction.scores, _cell(prediction.scores)
    names = {"mean_score": "predicted", "mean_score_lower": "lower", "mean_score_upper": "upper"}
    people = scores.groupby([*_split_by(scores), *cell], dropna=False)[list(names)].mean()
    cells = people.rename(columns=names).groupby(cell)
    table = cells.mean()
    if cells.size().max() > 1:
        table["lower"], table["upper"] = (cells["predicted"].quantile(q) for q in (0.025, 0.975))
    return table.reset_index().assign(converged=all(scores["converged"]))


def prediction_report(
    prediction: Prediction | None,
    check: PredictiveCheck | None,
    about: Iterable[str],
    *,
    prior: bool,
) -> Page:
    """`about` is the start of the methods paragraph."""
    page = Page("Prior predictive checks" if prior else "Predictions")
    people = prediction.scores if prediction else check.subjects if check else None
    if people is not None and not people["converged"].all():
        unsound = [name for name, _ in _groups(people[~people["converged"]], _split_by(people))]
        page.warning("Some fits did not converge", [f"Do not trust {listing(unsound)}."])
    if prediction:
        page.section("Predicted scores")
        page.figure(
            plot_prediction(prediction),
            "Bars hold the middle 95% of people, or for one person the 95% interval. "
            "The CSV files beside this report have each person's.",
            name="predictions",
        )
    if check:
        add_checks(page, check, prior=prior)
    table = check.scores if check else _mean_prediction(prediction) if prediction else None
    assert table is not None
    how = "Predictive checks compare the data with replications of the experiment, simulated from "
    methods = [*about, how + ("the priors." if prior else "the fits.")] if check else about
    add_for_paper(page, methods, {"Mean scores, with the model's 95% range.": _compact(table)})
    return page


def _compact(scores: pd.DataFrame) -> pd.DataFrame:
    *names, axis = _cell(scores)
    title = "set size" if axis == "set_size" else f"{axis} (ms)"
    cells = scores[[*_split_by(scores), *names]].assign(
        **{title: [number(value, 0) for value in scores[axis]]}
    )
    if "observed" in scores and scores["observed"].notna().any():
        cells["observed"] = [number(value, 2) for value in scores["observed"]]
    return cells.assign(
        predicted=intervals(scores.assign(estimate=scores["predicted"]), decimals=2)
    )


def add_checks(page: Page, check: PredictiveCheck, *, prior: bool = False) -> None:
    page.section("What the priors expect" if prior else "Does the model fit?")
    who = "one person drawn from the priors" if prior else "the fitted people"
    page.text(
        f"The experiment was simulated many times for {who}. Bars hold 95% of those replications.",
        "Points are the data. One with a red edge lies outside its bar.",
        "" if prior else "A sound model leaves up to one in twenty outside. Look for patterns.",
    )
    page.figure(plot_score_check(check), "Mean scores for each kind of display.", name="scores")
    if len(check.positions):
        positions, distribution = plot_position_check(check), plot_distribution_check(check)
        page.figure(positions, "Targets reported at each position.", name="positions")
        page.figure(distribution, "How often each score occurs.", name="distribution")
    with page.details("Mean scores as a table"):
        shown = check.scores.head(_MOST_ROWS)
        more = " The rest are in check_scores.csv." if len(check.scores) > _MOST_ROWS else ""
        page.table(shown, f"Times are in ms.{more}", flagged=shown["outside"])
