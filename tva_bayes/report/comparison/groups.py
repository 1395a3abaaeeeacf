"""The conclusion and report of a comparison between group models."""

import math
from collections.abc import Sequence

import pandas as pd

from tva_bayes.analysis.comparison.groups import GroupComparison
from tva_bayes.analysis.evidence.wrong_letters import MIXED_GUESSING
from tva_bayes.data.values import count
from tva_bayes.report.formats import number
from tva_bayes.report.methods import (
    Procedure,
    add_for_paper,
    compared_sentences,
    estimation_sentences,
    software,
)
from tva_bayes.report.page import Page

_CLEAR_ELPD = 4
_MEANING = {
    "trial": "how well a model predicts more trials by the same people",
    "subject": "how well a model predicts all the trials of someone new",
}


def doubts(comparison: GroupComparison) -> list[str]:
    """Why the ranking by LOO must not be trusted, if so."""
    unsound = comparison.evidence[~comparison.evidence["loo_reliable"]]
    return [
        f"LOO is not reliable for {row.model}: {row.loo_reason}." for row in unsound.itertuples()
    ]


def conclusion(comparison: GroupComparison) -> list[str]:
    unit, (best, *others) = comparison.unit, comparison.evidence.to_dict("records")
    sentences = [f"LOO left out one {unit} at a time, so it tells {_MEANING[unit]}."]
    if comparison.differ_between_subjects and unit == "trial":
        sentences.append(
            "The models differ in between-subject terms, about which left-out trials say little."
        )
    if comparison.evidence["guessing"].nunique() > 1:
        sentences.append(MIXED_GUESSING)
    for row in others:
        gap, error = -row["elpd_diff"], row["elpd_diff_se"]
        size = f"by {number(gap, 1)}, with a standard error of {number(error, 1)}"
        if not (row["loo_reliable"] and best["loo_reliable"]):
            verdict = f"ranks above “{row['model']}” {size}, but that is NOT RELIABLE"
        elif gap <= max(_CLEAR_ELPD, 2 * error):
            verdict = f"and “{row['model']}” cannot be told apart: it leads {size}"
        elif -row["elpd_diff_unflagged"] <= gap / 2:
            verdict = f"leads “{row['model']}” {size}, but mostly on flagged {unit}s"
        else:
            verdict = f"predicts better than “{row['model']}”, {size}"
        sentences.append(f"“{best['model']}” {verdict}.")

    sound = comparison.evidence.dropna(subset="log_bf").sort_values("log_bf", ascending=False)
    for row in sound[1:].to_dict("records"):
        first = sound.iloc[0]
        error = math.hypot(first["bridge_se"], row["bridge_se"])
        sentences.append(
            f"By bridge sampling, the log Bayes factor for “{first['model']}” against "
            f"“{row['model']}” is {number(-row['log_bf'], 1)} (error {number(error, 2)})."
        )
    sentences += [
        f"Bridge sampling gives no Bayes factor for “{row['model']}”: {row['bridge_reason']}."
        for row in (best, *others)
        if not row["bridge_reliable"]
    ]
    return sentences


def comparison_page(comparison: GroupComparison, fits: Sequence[Procedure]) -> Page:
    """`fits` are in the order of the comparison's `pointwise` table."""
    table, unit = comparison.evidence, comparison.unit
    units = count(len(comparison.pointwise) // len(table), unit)
    page = Page(f"A comparison of {len(table)} group models", f"LOO over {units}")
    if problems := doubts(comparison):
        page.warning("Do not rely on this ranking.", problems)
    page.section("Conclusion")
    page.bullets(conclusion(comparison))
    page.section("The numbers")
    shown = {
        "model": table["model"],
        f"elpd, over {unit}s": table["elpd_loo"].map(lambda value: number(value, 1)),
        "from the best": table["elpd_diff"],
        "its standard error": table["elpd_diff_se"],
        f"flagged {unit}s": table["flagged"],
        "from the best, without those": table["elpd_diff_unflagged"],
        "log Bayes factor": table["log_bf"],
    }
    page.table(
        pd.DataFrame(shown),
        "elpd is the expected log predictive density, and higher is better. Bayes factors are "
        "against the model with the most evidence, and blank where their error is too large.",
        flagged=~table["loo_reliable"],
    )
    page.text(
        f"A {unit} is flagged if its importance weights cannot be trusted (Pareto k above 0.7).",
        "So is a trial that alone sets a limit on K or t0." if unit == "trial" else "",
        "A successful refit without the subject lifts the flag." if unit == "subject" else "",
        f"pointwise.csv has every {unit}'s values.",
    )
    names, attrs = comparison.pointwise["model"].unique(), [fit.attrs for fit in fits]
    methods = [
        software(attrs),
        f"{len(fits)} hierarchical models were fitted to the {fits[0].trials:,} trials of "
        f"{count(len(fits[0].subjects), 'participant')}.",
        *compared_sentences({name: fit.description for name, fit in zip(names, fits, strict=True)}),
        *estimation_sentences(attrs),
        f"The models were compared by leaving out one {unit} at a time (Vehtari et al., 2017), and "
        "by bridge sampling (Meng & Wong, 1996) where its error was small enough.",
    ]
    titles = {"elpd_loo": "elpd", "elpd_diff": "from the best", "elpd_diff_se": "SE"}
    titles["log_bf"] = "log Bayes factor"
    compact = table[list(titles)].map(lambda value: number(value, 1)).rename(columns=titles)
    compact.insert(
        0, "model", table["model"] + table["loo_reliable"].map({True: "", False: " (NOT RELIABLE)"})
    )
    add_for_paper(page, methods, {"The models' expected log predictive density (elpd).": compact})
    return page
