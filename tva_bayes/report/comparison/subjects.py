"""The part of a comparison's report that is about single subjects."""

import pandas as pd

from tva_bayes.analysis.comparison.tables import Comparison
from tva_bayes.report import svg
from tva_bayes.report.comparison.figures import (
    by_subject,
    curves_of,
    curves_sketch,
    plot_probabilities,
    subject_names,
)
from tva_bayes.report.formats import MISSING, number
from tva_bayes.report.page import Page

MOST_PICTURES = 500
_MOST_UNFOLDED = 8


def p_value(p: float) -> str:
    return "< 0.0001" if p < 1e-4 else number(p, 4 if p < 0.01 else 3)


def ratio_table(tests: pd.DataFrame) -> pd.DataFrame:
    names = {"simpler": "simpler model", "larger": "larger model", "chi2": "χ²"}
    table = tests[["simpler", "larger", "chi2", "df", "z"]].rename(columns=names)
    p_values = {"p (χ²)": "p_chi2", "p (calibrated)": "p_calibrated"}
    return table.assign(**{title: tests[name].map(p_value) for title, name in p_values.items()})


def add_probabilities(page: Page, comparison: Comparison) -> None:
    names = subject_names(comparison)
    log_bf, chances = comparison.wide("log_bf"), comparison.wide("probability")
    if len(chances.dropna()):
        caption = "Each subject's model probabilities, from equal prior odds."
        page.figure(plot_probabilities(comparison), caption, name="probabilities")
    cells = log_bf.map(lambda x: number(x, 1)) + chances.map(
        lambda p: f" ({p:.0%})" if p >= 0 else ""
    )
    cells.insert(0, ", ".join(comparison.keys), names, allow_duplicates=True)
    with page.details("Bayes factors and probabilities", opened=len(names) <= 40):
        page.table(
            cells,
            "The log Bayes factor against the subject's best model, and the probability. Below −1 "
            "is some evidence against a model (3 to 1), and below −3 is strong (20 to 1).",
            flagged=chances.isna().any(axis=1),
            links=[f"subject-{i + 1}" for i in range(len(names))],
        )


def add_each_subject(page: Page, comparison: Comparison) -> None:
    page.text(
        "Evidence is in natural logs ± its Monte Carlo error, and elpd is the leave-one-out score;",
        "higher is better. For BIC lower is better. A ? marks a value that cannot be trusted.",
        "K_min, K_max and p_inc summarise the maximum-likelihood histogram of K as a shifted",
        "binomial, over the capacities that have a probability of at least 5%.",
        "Points are observed mean scores ± one standard error, and lines are posterior means.",
    )
    names = subject_names(comparison)
    evidence, tests = (by_subject(comparison, t) for t in (comparison.evidence, comparison.tests))
    curves = curves_of(comparison)
    if len(curves) > MOST_PICTURES:
        page.text(f"Curves are drawn for the first {MOST_PICTURES}; curves.csv has everyone's.")
    for i, (name, rows) in enumerate(zip(names, evidence, strict=True)):
        is_sound = rows["bridge_reliable"].all()
        best = rows.iloc[int(rows["probability"].fillna(0).argmax())]
        with page.details(
            name,
            aside=f"{best['model']} ({best['probability']:.0%})" if is_sound else "",
            flag="" if is_sound else "unreliable",
            anchor=f"subject-{i + 1}",
            opened=len(names) <= _MOST_UNFOLDED,
        ):
            if problems := _remarks(rows, "problems"):
                page.warning("Problems", problems)
            page.table(_evidence_table(rows), flagged=~rows["bridge_reliable"])
            if len(curves[i].fitted) and i < MOST_PICTURES:
                page.figure(svg.picture(curves_sketch(curves[i])))
            if len(tests[i]):
                page.table(ratio_table(tests[i]), flagged=~tests[i]["reliable"].astype(bool))
            remarks = _remarks(rows, "notes")
            remarks += _remarks(tests[i].assign(model="Test of " + tests[i]["larger"]), "problems")
            if remarks:
                with page.details("Why some values are missing or marked"):
                    page.bullets(remarks)


def _remarks(rows: pd.DataFrame, column: str) -> list[str]:
    return [f"{model} – {text}" for model, text in rows[["model", column]].to_numpy() if text]


def _evidence_table(rows: pd.DataFrame) -> pd.DataFrame:
    def shown(value: float, error: float, reliable: bool) -> str:
        if pd.isna(value):
            return MISSING
        return (
            number(value, 1)
            + (f"\u00a0±\u00a0{error:.2f}" if error > 0 else "")
            + ("" if reliable else "\u00a0?")
        )

    def column(name: str, error: str, reliable: str = "") -> list[str]:
        errors = rows[error] if error else [0.0] * len(rows)
        return list(
            map(shown, rows[name], errors, rows[reliable or f"{name}_reliable"], strict=False)
        )

    table = {"model": list(rows["model"])}
    table |= {name: column(name, f"{name}_se") for name in ("bridge", "laplace_mcmc", "paper")}
    table |= {"laplace": column("laplace", ""), "elpd": column("elpd_loo", "")}
    table["BIC"] = column("bic", "", "ml_reliable")
    table["K_min, K_max, p_inc"] = [
        MISSING if pd.isna(low) else f"{low:.0f}, {high:.0f}, {number(p, 2)}"
        for low, high, p in rows[["K_min", "K_max", "p_inc"]].to_numpy()
    ]
    return pd.DataFrame(table)
