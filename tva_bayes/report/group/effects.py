"""The tables and figures of a group's effects and correlations."""

from collections.abc import Iterator

import pandas as pd

from tva_bayes.analysis.effects.group_tables import Results
from tva_bayes.report.formats import intervals, marked_intervals
from tva_bayes.report.glossary import clinical_rows, label, main_rows
from tva_bayes.report.group.conclusion import bayes_factor, estimated_rows, probability
from tva_bayes.report.group.figures import plot_forest, row_name
from tva_bayes.report.methods import joined, side_by_side
from tva_bayes.report.page import Page

_MOST_ROWS = 300
CORRELATIONS = (
    "Correlations of true values, with 95% intervals. Speeds and alpha are on the log scale."
)


def _statistics(contrasts: pd.DataFrame) -> str:
    parts = estimated_rows(contrasts).groupby("statistic")["parameter"]
    return f"Over people, they are {', and '.join(f'{k}s of {joined(v)}' for k, v in parts)}."


def _add_table(page: Page, columns: dict[str, object], caption: str) -> None:
    table = pd.DataFrame(columns)
    more = f" Only the first {_MOST_ROWS} rows are shown." if len(table) > _MOST_ROWS else ""
    page.table(table.head(_MOST_ROWS), caption + more)


def add_effects(page: Page, results: Results) -> None:
    page.figure(
        plot_forest(results.contrasts),
        f"Estimates with 95% intervals. {_statistics(results.contrasts)} Differences are grey if "
        "their interval includes 0.",
        name="effects",
    )
    shown = main_rows(results.contrasts)
    with page.details("Conditions and contrasts as a table"):
        columns = {
            "quantity": shown["parameter"].map(label),
            "kind": shown["kind"].where(shown["kind"] != "mean", shown["statistic"]),
            "of": [row_name(row) for _, row in shown.iterrows()],
            "estimate [95% interval]": marked_intervals(shown),
            "probability of direction": shown["p_direction"].map(probability),
        }
        _add_table(page, dict(columns), "Factors that a row does not name are averaged over.")

    table = results.population
    is_fixed = table["kind"].isin(["intercept", "effect"])
    is_guess = table["parameter"].str.startswith("guess") & (table["kind"] == "intercept")
    fixed = table[is_fixed & ~is_guess & ~table["parameter"].str.startswith("w_contrast")]
    page.heading("The model's coefficients")
    columns = {name: fixed[name] for name in ("parameter", "term", "scale")}
    columns |= {
        "estimate [95% interval]": marked_intervals(fixed),
        "probability of direction": fixed["p_direction"].map(probability),
        "Bayes factor": list(map(bayes_factor, fixed["bf10"], fixed["bf10_is_bound"], strict=True)),
    }
    _add_table(
        page,
        dict(columns),
        "The intercept is at the reference levels, with covariates at their mean. So is a main "
        "effect, if its factor is also in an interaction. On the log scale 0.1 is about 10% more. "
        "Equal percentages differ in Hz, so an interaction can show in Hz and not here. A Bayes "
        "factor above 3 favours the effect, and one below 1/3 its absence, under the priors below.",
    )
    with page.details("How people differ: spreads, correlations and someone new"):
        rest = table.drop(index=fixed.index)
        columns = {name: rest[name] for name in ("parameter", "term", "scale")}
        columns["estimate [95% interval]"] = marked_intervals(rest)
        caption = "sd is the standard deviation between subjects."
        _add_table(page, dict(columns), caption)
        new = main_rows(results.new_subject)
        columns = {"quantity": new["parameter"].map(label), "condition": new["within"]}
        columns["expected [range of 95% of people]"] = marked_intervals(new)
        _add_table(page, dict(columns), "What to expect of a new subject.")


def correlation_table(correlations: pd.DataFrame) -> pd.DataFrame:
    columns = {"quantity": correlations["parameter"], "with": correlations["with"]}
    marks = correlations["mark"].map(lambda mark: f" ({mark})" if mark else "")
    columns["r"] = intervals(correlations, decimals=2) + marks
    if (held := correlations["held_constant"]).any():
        columns["partial r"] = pd.Series(intervals(correlations, "partial", 2)).where(
            held != "", ""
        )
        columns["holding constant"] = held
    return pd.DataFrame(columns)


def tables_for_paper(results: Results) -> dict[str, pd.DataFrame]:
    """A column a quantity, and a row for each condition and each overall effect."""
    rows = estimated_rows(results.contrasts)
    is_tested = rows.groupby("parameter")["kind"].transform("nunique") > 1
    rows = rows[is_tested | rows.index.isin(clinical_rows(rows).index)]
    titles = ["", *rows["parameter"].map(label).unique()]
    is_value, depth = rows["kind"] == "mean", rows["within"].str.count(" = ")
    deepest = depth.where(is_value, 0).groupby(rows["parameter"]).transform("max")
    rows = pd.concat([rows[is_value & (depth == deepest)], rows[~is_value & (depth == 0)]])
    names = (row_name(row) for _, row in rows.iterrows())
    table = side_by_side(names, rows["parameter"].map(label), marked_intervals(rows))
    table = table.reindex(columns=titles)
    caption = f"Population estimates, with 95% intervals. {_statistics(rows)}"
    if results.correlations is None:
        return {caption: table}
    return {caption: table, CORRELATIONS: correlation_table(results.correlations)}


def effect_methods(results: Results) -> Iterator[str]:
    if results.population["bf10"].notna().any():
        yield (
            "An effect counted as clear if its interval excluded 0. Bayes factors are "
            "Savage–Dickey ratios (Wagenmakers et al., 2010)."
        )
    if results.correlations is not None:
        yield (
            "Correlations are of people's true values under the joint model, so that measurement "
            "error in the TVA parameters does not weaken them."
        )
