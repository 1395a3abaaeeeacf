"""The report of a model comparison, and the tables that go with it."""

from os import PathLike
from pathlib import Path

import pandas as pd
import xarray as xr

from tva_bayes.analysis.comparison.tables import MEASURES, Comparison
from tva_bayes.analysis.evidence.sensitivity import ALTERNATIVES
from tva_bayes.analysis.evidence.wrong_letters import MIXED_GUESSING
from tva_bayes.common.files import refuse_existing
from tva_bayes.data import write_table
from tva_bayes.data.values import count, listing
from tva_bayes.report.comparison.conclusion import conclusion, unreliable_subjects
from tva_bayes.report.comparison.figures import plot_shift, subject_names
from tva_bayes.report.comparison.subjects import add_each_subject, add_probabilities, ratio_table
from tva_bayes.report.formats import number
from tva_bayes.report.glossary import label
from tva_bayes.report.methods import add_for_paper, compared_sentences, software
from tva_bayes.report.page import Page
from tva_bayes.report.sections import add_model, add_trials, describe_model
from tva_bayes.tasks.catalogue import REPORT

TABLES = ("evidence", "bayes_factors", "selection", "tests", "summed_tests", "curves")
FILES = (*(f"{name}.csv" for name in TABLES), "report.html")

_TITLES = {
    "best_for": "best for",
    "frequency": "expected frequency",
    "protected_exceedance": "protected exceedance",
    "sum_log_bf": "summed log BF",
}
_MEANINGS = {
    "bridge": "The evidence (eq. 13) by bridge sampling. The conclusion rests on it.",
    "laplace_mcmc": "The same quantity, by the paper's split into Laplace and Monte Carlo parts. "
    "It should agree with the bridge.",
    "laplace": "The same quantity by eq. 14, which fails when a maximum lies on a bound or a kink.",
    "paper": "Our literal reading of Appendix J. It hardly charges for m and sigma0, so it favours "
    "the generalized models.",
    "elpd_loo": "How well each trial is predicted from the others. It depends little on priors, "
    "and is lenient towards needless parameters.",
    "aic": "The maximum likelihood, less a fixed charge for each parameter.",
    "bic": "The same with a larger charge, which is harsh on capacities that a subject never uses.",
}


def write_comparison(
    comparison: Comparison,
    folder: str | PathLike[str],
    *,
    trials: xr.Dataset | None = None,
    overwrite: bool = False,
    cores: int | None = None,
) -> None:
    """Write `report.html`, `evidence.csv` and the other tables of `tva-bayes compare`.

    With the `trials`, the report also says what was read. `cores` is accepted, and not needed.
    """
    for name in () if overwrite else FILES:
        refuse_existing(Path(folder) / name)
    for name in TABLES:
        table = getattr(comparison, name)
        write_table(
            table().reset_index() if callable(table) else table, Path(folder, f"{name}.csv")
        )
    comparison_report(comparison, trials).write(Path(folder) / "report.html")


def comparison_report(comparison: Comparison, trials: xr.Dataset | None = None) -> Page:
    subjects = count(comparison.subjects.iloc[:, 0].nunique(), "subject")
    page = Page(f"Model comparison for {subjects}", count(len(comparison.models), "model"))
    page.section("Conclusion")
    if left_out := unreliable_subjects(comparison):
        page.warning(
            f"{len(left_out)} of {len(comparison.subjects)} are left out of the conclusion, since "
            "the evidence for one of their models is missing or unreliable.",
            [listing(left_out, 30, "; "), "Each subject, below, says why."],
        )
    for sentence in conclusion(comparison):
        page.text(sentence)
    if len({model.guessing for model in comparison.models.values()}) > 1:
        page.text(MIXED_GUESSING)
    if len(left_out) < len(comparison.subjects):
        page.section("The sample")
        _add_sample(page, comparison)
        add_probabilities(page, comparison)
        page.section("Other methods")
        _add_methods(page, comparison)
        page.section("Other priors")
        _add_priors(page, comparison)
    if len(comparison.summed_tests):
        page.section("Likelihood ratios")
        _add_tests(page, comparison)
    if comparison.evidence["K"].notna().any():
        has_threshold = comparison.evidence["t0"].notna().any()
        page.section("Shifts in K and t0" if has_threshold else "Shifts in K")
        _add_shifts(page, comparison)
    page.section("Each subject")
    add_each_subject(page, comparison)
    if trials is not None:
        page.section("The trials")
        add_trials(page, trials, [name for name in comparison.keys[1:] if name in trials])
    page.section("The models")
    for name, bound in comparison.bound_models.items():
        with page.details(name, aside=f"as it applies to {subject_names(comparison)[0]}"):
            add_model(page, bound)
    if len(left_out) < len(comparison.subjects):
        _add_for_paper(page, comparison, len(left_out))
    return page


def _add_for_paper(page: Page, comparison: Comparison, left_out: int) -> None:
    table = comparison.selection()
    compact = pd.DataFrame({"model": table.index, "best for": table["best_for"]})
    for name, decimals in ("frequency", 2), ("protected_exceedance", 2), ("sum_log_bf", 1):
        compact[_TITLES[name]] = [number(value, decimals) for value in table[name]]
    descriptions = {name: describe_model(own) for name, own in comparison.bound_models.items()}
    methods = [
        software(),
        f"The models were fitted separately to each of {len(comparison.subjects):,} sets of "
        f"trials, with the No-U-Turn Sampler (Hoffman & Gelman, 2014; seed {comparison.seed}).",
        *compared_sentences(descriptions),
        "Each fit's evidence was estimated by bridge sampling (Meng & Wong, 1996), and the models "
        "were compared over the sample by random-effects selection (Rigoux et al., 2014).",
        f"Unreliable evidence led to {count(left_out, 'exclusion')}.",
    ]
    add_for_paper(page, methods, {"Model selection over the sample.": compact})


def _add_sample(page: Page, comparison: Comparison) -> None:
    table, models = comparison.selection(), comparison.models.values()
    rows, columns = [f"{m.threshold} t0" for m in models], [f"{m.capacity} K" for m in models]
    is_grid = len({*zip(rows, columns, strict=True)}) == len(rows) == len({*rows}) * len({*columns})
    if is_grid and all(model.task == REPORT for model in models):
        counts = table["best_for"].set_axis(pd.MultiIndex.from_arrays([rows, columns])).unstack()
        counts = counts.loc[list(dict.fromkeys(rows)), list(dict.fromkeys(columns))]
        counts.loc["total"] = counts.sum()
        page.table(
            counts.assign(total=counts.sum(axis=1)).reset_index(names=""),
            "The number of subjects for whom each model is best, as in the paper's Table 1.",
        )
    page.table(
        table.rename(columns=_TITLES).reset_index(),
        "Random-effects selection lets people differ in their model. Exceedance is the probability "
        "that a model is the most common. The protected one allows that all may be equally common, "
        f"which has probability {number(table.attrs['omnibus_risk'])}. The summed log Bayes factor "
        "assumes one model for everyone, and a single odd subject can decide it.",
    )


def _agreement(comparison: Comparison, other: pd.DataFrame) -> tuple[dict[str, object], list[str]]:
    """How some scores compare with the bridge's, and for whom they choose another model."""
    scores = comparison.scores().dropna()
    other = other.loc[scores.index].dropna()
    changed = other.idxmax(axis=1) != scores.loc[other.index].idxmax(axis=1)
    wins = other.idxmax(axis=1).value_counts().reindex(scores.columns, fill_value=0)
    row = {"subjects": len(other), "other winner": int(changed.sum())}
    names = subject_names(comparison)
    return row | {f"{m} ": int(n) for m, n in wins.items()}, [
        names[i] for i in other.index[changed]
    ]


def _add_methods(page: Page, comparison: Comparison) -> None:
    found = {name: _agreement(comparison, comparison.scores(name)) for name in MEASURES}
    page.table(
        pd.DataFrame([{"method": name} | row for name, (row, _) in found.items()]),
        "Among the subjects for whom a method is reliable for every model: how often its winner is "
        "not the bridge's, and how often each model wins.",
    )
    page.bullets(f"{name}: {meaning}" for name, meaning in _MEANINGS.items())
    gaps = (comparison.scores("laplace_mcmc") - comparison.scores()).abs().stack().dropna()
    if len(gaps):
        page.text(
            f"laplace_mcmc differs from the bridge by {gaps.median():.2f} in the median, and by "
            f"{gaps.max():.2f} at most."
        )
    if lines := [f"{name}: {listing(who, 60, '; ')}" for name, (_, who) in found.items() if who]:
        with page.details("For whom the methods disagree with the bridge"):
            page.bullets(lines)


def _add_priors(page: Page, comparison: Comparison) -> None:
    factors, rows = comparison.bayes_factors, []
    for prior in comparison.priors:
        moves = factors.loc[(factors["prior"] == prior) & factors["reliable"], "change"].abs()
        moves = moves[moves > 0]
        row = {"prior": prior, "median change": moves.median(), "largest": moves.max()}
        rows.append(row | _agreement(comparison, comparison.scores(prior=prior))[0])
    page.table(
        pd.DataFrame(rows),
        "How far log Bayes factors move under other priors, and how often each model then wins. "
        "They come from reweighting the draws, and count only where that can be trusted. "
        "bayes_factors.csv has every one.",
    )
    with page.details("The other priors"):
        page.bullets(f"{name}: {ALTERNATIVES[name]}" for name in comparison.priors)


def _add_tests(page: Page, comparison: Comparison) -> None:
    tests, replicates = comparison.summed_tests, comparison.replicates
    counts = [f"{row.significant} of {row.subjects}" for row in tests.itertuples()]
    page.table(
        ratio_table(tests).assign(**{"subjects at p ≤ 0.05": counts} if replicates else {}),
        "Summed over subjects, as in the paper's sections 3.1 and 4.1: z = (χ² − df) / √(2 df).",
    )
    page.text(
        "A small p says that the simpler model fails for at least some subjects. The χ² p-value",
        "is the paper's, and is usually too large, because the simpler model lies on a boundary",
        "of the larger one.",
        f"The calibrated one compares each subject with {replicates} data sets simulated from "
        f"their simpler model, so one subject's p is never below {1 / (replicates + 1):.2g}."
        if replicates
        else "No data sets were simulated, so there is no calibrated one.",
    )


def _add_shifts(page: Page, comparison: Comparison) -> None:
    labels, rows = list(comparison.models), []
    ways = ("_ml", "ml_reliable", "maximum likelihood"), ("", "converged", "posterior mean")
    for name in "K", "t0":
        for suffix, sound, way in ways:
            values = comparison.wide(f"{name}{suffix}").where(comparison.wide(sound)).dropna()
            if values.empty:
                continue
            means = values.mean().map(lambda x: number(x, 2))
            errors = values.sem().map(lambda x: f" ± {number(x, 2)}" if x >= 0 else "")
            rows.append([label(name), way, *(means + errors)])
            if suffix and len(values) > 1:
                caption = f"Maximum-likelihood estimates of {name}, as in the paper's figures."
                page.figure(plot_shift(comparison, name), caption, name=f"shift-{name}")
    page.table(
        pd.DataFrame(rows, columns=["quantity", "estimate", *labels]),
        "The mean ± its standard error, over the subjects whose fits all converged.",
    )
