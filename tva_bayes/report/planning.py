"""Figures and reports for precision, reliability and power."""

from collections.abc import Iterable

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tva_bayes.analysis.planning.planned_study import STUDIES, PlannedStudy
from tva_bayes.analysis.planning.power import SIMULATED_STUDIES
from tva_bayes.analysis.planning.reliability import HALF, paired_estimates
from tva_bayes.common.errors import InputError
from tva_bayes.model.specification import Model
from tva_bayes.report import style
from tva_bayes.report.formats import intervals, number, with_unit
from tva_bayes.report.glossary import label, main_quantities, main_rows
from tva_bayes.report.methods import (
    add_for_paper,
    model_sentences,
    planning_sentences,
    side_by_side,
    software,
)
from tva_bayes.report.page import Page
from tva_bayes.report.sections import describe_model

_MOST_PANELS = 24


def plot_precision(table: pd.DataFrame) -> Figure:
    """Each main parameter's error against the number of trials, from `precision`'s table."""
    if "rmse" not in table:
        raise InputError("No fit converged, so there is no precision to plot.")
    groups = list(main_rows(table).groupby("parameter", sort=False))
    figure, axes = style.new_figure(len(groups), height=2.6)
    for panel, (name, rows) in zip(axes, groups, strict=True):
        rows = rows.sort_values("trials")
        panel.plot(rows["trials"], rows["rmse"], "o-", color=style.colour(0), label="error (RMSE)")
        half = rows["interval_width"] / 2
        panel.plot(
            rows["trials"], half, "s--", color=style.colour(1), label="half the 95% interval"
        )
        panel.set(xlabel="Trials", ylim=(0, None), xlim=(0, None))
        style.set_title(panel, label(str(name)))
    style.add_legend(axes[0])
    return figure


def precision_report(table: pd.DataFrame, model: Model, design: xr.Dataset) -> Page:
    page = Page("The precision that trials buy", f"{model.label}, fitted by {model.method}")
    page.text(
        "People were simulated and fitted one by one, and their estimates compared with the truth.",
        "Real people follow the model less closely, so expect somewhat less precision.",
    )
    if (lost := table["converged"] < table["subjects"]).any():
        counts = ", ".join(map(str, table["trials"][lost].unique()))
        page.caution(
            "Some fits did not converge",
            [f"They are left out, which flatters the results for {counts} trials."],
        )
    if "rmse" in table:
        page.figure(plot_precision(table), name="precision")
    page.table(
        main_rows(table),
        "rmse is the typical error. coverage is the share of 95% intervals that hold the truth. "
        "reliability is the squared correlation with the truth. precision.csv has every parameter.",
    )
    if "rmse" in table:
        rows, way = main_rows(table), "maximum likelihood" if model.method == "ml" else "NUTS"
        names = (f"{count:,} trials" for count in rows["trials"])
        compact = side_by_side(names, rows["parameter"].map(label), rows["rmse"].map(number))
        methods = [
            *planning_sentences(model, design, priors=model.method != "ml"),
            f"For each number of trials, {table['subjects'].max()} people were simulated, and "
            f"fitted one by one by {way}.",
        ]
        add_for_paper(page, methods, {"The root mean square error of the estimates.": compact})
    return page


def plot_reliability(estimates: pd.DataFrame, by: str = HALF) -> Figure:
    """Each subject's main estimates in one half or level of `by`, against those in another."""
    found = paired_estimates(estimates, by)
    main = [pair for pair in found if main_quantities([pair[0]["parameter"]])] or found
    figure, axes = style.new_figure(min(len(main), _MOST_PANELS))
    for panel, (about, pairs) in zip(axes, main, strict=False):
        panel.scatter(pairs[:, 0], pairs[:, 1], s=14, color=style.colour(0))
        panel.axline((pairs.mean(),) * 2, slope=1, color=style.FAINT, linewidth=1)
        *levels, name, first, second = about.values()
        style.set_title(panel, ", ".join([label(name), *map(str, levels)]))
        panel.set(xlabel=style.plain(f"{by} {first}"), ylabel=style.plain(f"{by} {second}"))
    return figure


def reliability_report(
    table: pd.DataFrame, estimates: pd.DataFrame, by: str, model: Model, about: Iterable[str]
) -> Page:
    """`about` is the start of the methods paragraph."""
    page = Page("Split-half reliability" if by == HALF else "Retest reliability", model.label)
    if not estimates["converged"].all():
        page.caution("Some fits did not converge", ["Those subjects are counted in left_out."])
    page.figure(
        plot_reliability(estimates, by),
        "A point a subject. On the line, both fits agree.",
        name="reliability",
    )
    page.table(
        main_rows(table),
        "r is Pearson's correlation, with its 95% interval. icc also asks for equal means. sem is "
        "the error of one estimate."
        + (" spearman_brown is the reliability of the whole session." if by == HALF else ""),
    )
    rows = main_rows(table)
    compact = rows.loc[:, :"second"].assign(n=rows["subjects"], r=intervals(rows, "r", 2))
    compact["ICC"] = [number(value, 2) for value in rows["icc"]]
    parts = "two halves of the trials" if by == HALF else f"the levels of {by}"
    how = (
        f"Reliability is the agreement between separate estimates from {parts}, by Pearson's r and "
        "by the intraclass correlation for absolute agreement (McGraw & Wong, 1996)."
    )
    add_for_paper(page, [*about, how], {"Reliability, with 95% intervals.": compact})
    return page


def _effect_name(row: pd.Series) -> str:
    sign = "+" if row["effect"] > 0 else ""
    return f"{row['parameter']} {sign}{with_unit(number(row['effect']), row['parameter'])}"


def plot_power(table: pd.DataFrame) -> Figure:
    """Power against the number of people, from `power`'s table. The dashed line is at 80%."""
    effects = list(table.groupby("parameter", sort=False))
    figure, axes = style.new_figure(len(effects), width=min(style.WIDTH, 5 * len(effects)))
    for panel, (_, rows) in zip(axes, effects, strict=True):
        for index, (trials, own) in enumerate(rows.groupby("trials")):
            line = {"color": style.colour(index), "label": f"{trials} trials", "clip_on": False}
            panel.plot(own["people"], own["power"], "o-", **line)  # type: ignore[arg-type]
        panel.axhline(0.8, color=style.FAINT, linestyle="--", linewidth=1, zorder=0)
        who = "People" if rows["study"].iloc[0] == "within" else "People in each group"
        panel.set(xlabel=who, ylabel="Power", xlim=(0, None), ylim=(0, 1))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        style.set_title(panel, _effect_name(rows.iloc[0]))
    style.add_legend(axes[0])
    return figure


def power_table(table: pd.DataFrame) -> pd.DataFrame:
    rows = (f"{row.people} people, {row.trials} trials" for row in table.itertuples())
    effects = (_effect_name(row) for _, row in table.iterrows())
    return side_by_side(rows, effects, (number(value, 2) for value in table["power"]))


def power_report(table: pd.DataFrame, planned: PlannedStudy) -> Page:
    study = STUDIES[planned.study]
    page = Page("The power of a planned study", study.capitalize())
    assumptions = list(planned.assumptions())
    page.text(
        "Power is the chance that the 95% interval for an effect excludes 0, on the right side.",
        "It is only as good as what is assumed of the people:",
    )
    page.bullets(assumptions)
    page.figure(plot_power(table), "The dashed line is at 80%.", name="power")
    priors = "; ".join(f"{name}, {planned.structure.effect_prior(name)}" for name in planned.tested)
    methods = [
        software(),
        *model_sentences(describe_model(planned.without_effects)),
        f"The planned study has {study}. It tests the effect under these priors: {priors}.",
        *assumptions,
        "Each person's measurement error was taken from the Fisher information of simulated "
        f"trials. For each sample size, {SIMULATED_STUDIES:,} studies were simulated with those "
        "errors, and analysed under the priors above. Power is the share whose 95% interval "
        f"excluded 0 on the right side, with a standard error of {table['power_se'].max():.3f} "
        "at most.",
    ]
    caption = "Power. People are counted in each group, and trials in each condition."
    add_for_paper(page, methods, {caption: power_table(table)})
    return page
