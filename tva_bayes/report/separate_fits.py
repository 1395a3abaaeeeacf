"""The report on subjects who were fitted separately."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence, Sized
from os import PathLike

import pandas as pd
import xarray as xr

from tva_bayes.analysis.clinic.cases import Cases
from tva_bayes.analysis.prediction.curves import condition_names
from tva_bayes.common.errors import InputError
from tva_bayes.common.files import refuse_existing
from tva_bayes.data.telling import anonymous_notes
from tva_bayes.data.values import count, listing
from tva_bayes.inference.diagnostics import LARGEST_R_HAT, SMALLEST_ESS
from tva_bayes.inference.many_subjects import Fits, SubjectResult, describe_key, map_fits
from tva_bayes.inference.marks import is_on_marks
from tva_bayes.inference.view import MARK, FitView
from tva_bayes.report.clinic.cases import add_cases, case_methods, case_tables
from tva_bayes.report.digests import MOST_WITH_PDF, Digest, add_figures, digest
from tva_bayes.report.estimates import (
    add_estimates,
    all_with_intervals,
    key_columns,
    table_for_paper,
)
from tva_bayes.report.figures import FEW_TRIALS
from tva_bayes.report.formats import number
from tva_bayes.report.glossary import is_effect, label, main_quantities, meaning, quantities
from tva_bayes.report.group.page import group_report
from tva_bayes.report.methods import add_for_paper, fitting_sentences
from tva_bayes.report.page import Page
from tva_bayes.report.sections import (
    add_description,
    add_trials,
)

_METHODS = {"nuts": "Bayesian posteriors", "ml": "Maximum likelihood"}
_MOST_UNFOLDED = 12
_MOST_CONDITIONS = 8


def write_report(
    fits: xr.DataTree | Iterable[xr.DataTree],
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    cores: int | None = None,
) -> None:
    """Write the HTML report of `tva-bayes fit`, for one fit or many, or that of a group fit."""
    if not overwrite:
        refuse_existing(path)
    if isinstance(fits, xr.DataTree) and FitView(fits).is_group:
        group_report(fits).write(path)
        return
    each = [fits] if isinstance(fits, xr.DataTree) else fits
    pdf = isinstance(each, Sized) and len(each) <= MOST_WITH_PDF
    found = list(map_fits(functools.partial(_digested, pdf=pdf), each, cores))
    results, parts = [result for result, _ in found], [trials for _, trials in found]
    if isinstance(fits, Fits):
        fitted = iter(results)
        results = [result if result.error else next(fitted) for result in fits.results]
    if not results:
        raise InputError("There are no fits to report.")
    if len({result.digest.model for result in results if result.digest}) > 1:
        raise InputError("These fits differ in model or method. Write a report for each.")
    fit_report(Fits(tuple(results)), _joined(parts)).write(path)


def _digested(fit: xr.DataTree, *, pdf: bool) -> tuple[SubjectResult, xr.Dataset]:
    if (view := FitView(fit)).is_group:
        raise InputError("A group fit has a report of its own. Give it alone, not in a list.")
    return SubjectResult(view.key, view.table(), None, digest=digest(view, pdf=pdf)), view.trials


def _joined(parts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """One Dataset for each kind of study among them."""
    kinds = defaultdict(list)
    for part in parts:
        kinds[frozenset(part.data_vars), part.sizes.get("location")].append(part)
    studies = []
    for alike in kinds.values():
        told = list(dict.fromkeys(note for part in alike for note in anonymous_notes(part)))
        joined = xr.concat(alike, "trial", data_vars="minimal", coords="minimal")
        studies.append(joined.assign_attrs(anonymous_notes=json.dumps(told)))
    return studies


def fit_report(
    fits: Fits,
    studies: Sequence[xr.Dataset],
    cases: Cases | None = None,
    more_methods: Sequence[str] = (),
) -> Page:
    """`fits` were made with `digest`. `studies` hold their trials."""
    results, table = fits.results, fits.estimates
    digests = [result.digest for result in results if result.digest]
    subjects = count(len({result.key.get("subject") for result in results}), "subject")
    about = [f"{_METHODS[d.model.method]} · {d.model.label}" for d in digests[:1]]
    page = Page(f"TVA estimates for {subjects}", "".join(about))
    _add_verdict(page, results)

    page.section("The trials")
    for trials in studies:
        add_trials(page, trials, [name for name in results[0].key if name in trials][1:])
    if digests:
        page.section("Estimates")
        for note in shared_notes(results):
            page.text(note)
        keys = [k for k in key_columns(table) if k in (*results[0].key, *digests[0].factors)]
        links = [_anchor(i) for i, result in enumerate(results) for _ in range(len(result.table))]
        add_estimates(page, table, keys, links=links)
        if cases:
            add_cases(page, cases)
        page.section("Diagnostics")
        _add_diagnostics(page, results, digests)
    page.section("Each subject")
    band = "a 95% band" if digests[:1] and digests[0].model.method == "nuts" else "a rough 95% band"
    page.text(
        "Points are observed mean scores, with one standard error either side; hollow ones stand",
        f"for fewer than {FEW_TRIALS} trials. Lines are the model's predictions, with {band}. If",
        "the model suits someone, most of their error bars reach the line.",
        "Beside the scores is how often memory had room for each number of items, with 95% "
        "intervals. A ? stands for a share that the design cannot tell."
        if table.filter(regex=r"^m\d+$").notna().any(axis=None)
        else "",
        "Click a name to open or close it.",
    )
    for position, result in enumerate(results):
        _add_subject(page, result, _anchor(position), len(results) <= _MOST_UNFOLDED)
    if digests:
        page.section("The model")
        _add_models(page, results)
        methods = list(fitting_sentences([found.procedure for found in digests]))
        add_for_paper(
            page,
            [*methods, *more_methods, *case_methods(cases)],
            table_for_paper(table, keys) | case_tables(cases),
        )
    return page


def _anchor(position: int) -> str:
    return f"subject-{position + 1}"


def _name(result: SubjectResult) -> str:
    return describe_key(result.key).removeprefix("subject ")


def _problems(result: SubjectResult) -> list[str]:
    return [result.error] if result.error else list(result.digest.problems)


def _by_text(results: Sequence[SubjectResult], field: str) -> dict[str, list[str]]:
    """Who has each of the digests' `notes` or `problems`."""
    whose = defaultdict(list)
    for result in results:
        for text in getattr(result.digest, field, ()):
            whose[text].append(_name(result))
    return whose


def shared_notes(results: Sequence[SubjectResult]) -> list[str]:
    """Those that every fit has, other than on marks."""
    fitted = sum(1 for result in results if result.digest)
    found = _by_text(results, "notes").items()
    return [note for note, whose in found if len(whose) == fitted and not is_on_marks(note)]


def _add_verdict(page: Page, results: Sequence[SubjectResult]) -> None:
    failed = [_name(result) for result in results if result.error]
    unsound = [_name(result) for result in results if not result.error and _problems(result)]
    total = count(len(results), "fit")
    if unsound:
        page.warning(
            f"{len(unsound)} of {total} did not converge. Do not use their estimates.",
            [listing(unsound, 30, "; "), "Diagnostics, below, says why and what to try."],
        )
    if failed:
        page.warning(
            f"{len(failed)} of {total} could not be made.",
            (f"{_name(result)}: {result.error}" for result in results if result.error),
        )
    if not failed and not unsound:
        page.success("The fit converged." if len(results) == 1 else f"All {total} converged.")


def _add_diagnostics(page: Page, results: Sequence[SubjectResult], digests: list[Digest]) -> None:
    unsound = [result for result in results if result.digest and result.digest.problems]
    for result in unsound:
        page.warning(f"{_name(result)}: not converged", _problems(result))
    if digests[0].model.method == "ml":
        page.text(
            "Each likelihood was maximised from several starting points. A fit counts as converged",
            "if the search settled and no estimate ran off to infinity. The intervals come from",
            "the curvature at the maximum, and are rough with few trials or near a bound.",
        )
    else:
        _add_sampling(page, pd.DataFrame([found.procedure.attrs for found in digests]))
    page.bullets(
        f"{note} ({listing(whose, 12, '; ')})"
        for note, whose in _by_text(results, "notes").items()
        if len(whose) < len(digests) and not is_on_marks(note)
    )
    page.text(
        "Convergence says that the computation can be trusted, not that the model suits the data.",
        "For that, look at each subject's figure.",
    )


def _add_sampling(page: Page, attrs: pd.DataFrame) -> None:
    ess = attrs[["ess_bulk", "ess_tail"]].min(axis=1)
    checks = [
        ("Do the chains agree? (R-hat)", f"at most {LARGEST_R_HAT}",
         number(attrs["r_hat"].max(), 3), attrs["r_hat"] <= LARGEST_R_HAT),
        ("Are there enough independent draws? (ESS)", f"at least {SMALLEST_ESS}",
         number(ess.min(), 0), ess >= SMALLEST_ESS),
        ("Did the sampler lose its way? (divergences)", "none",
         number(attrs["divergences"].max(), 0), attrs["divergences"] == 0),
    ]  # fmt: skip
    rows = [(*texts, f"{passed.sum()} of {len(attrs)}") for *texts, passed in checks]
    page.table(
        pd.DataFrame(rows, columns=["check", "needed", "worst found", "fits that pass"]),
        flagged=[not passed.all() for *_, passed in checks],
    )
    rerun = int((attrs["attempts"] > 1).sum())
    page.text(
        "Estimates are posterior means, and the intervals hold the central 95% of the posterior.",
        f"{count(rerun, 'fit')} failed a check at first and ran again more carefully."
        if rerun
        else "",
        f"The seed was {listing(map(str, attrs['seed'].unique()))}.",
    )


def _add_subject(page: Page, result: SubjectResult, anchor: str, opened: bool) -> None:
    table, problems = result.table, _problems(result)
    flag = "NOT FITTED" if result.error else ("NOT CONVERGED" if problems else "")
    aside = "" if problems or len(table) > 1 else _headline(table)
    with page.details(_name(result), aside=aside, flag=flag, anchor=anchor, opened=opened):
        if problems:
            page.warning("There are no estimates." if result.error else "Do not use this fit.",
                         problems)  # fmt: skip
        if not (found := result.digest):
            return
        add_figures(page, result)
        page.text(_quality(result), *found.notes)
        with page.details("All estimates"):
            page.table(_all_estimates(table, found.factors), "Estimates [95% interval].")


def _headline(table: pd.DataFrame) -> str:
    row, parts = dict(zip(table.columns, table.to_numpy()[0], strict=True)), []
    for name in main_quantities(quantities(table)):
        if (mark := row.get(name + MARK)) != "fixed" and pd.notna(row[name]):
            parts.append(f"{name} {number(row[name])}" + (f" ({mark})" if mark else ""))
    return " · ".join(parts[:3])


def _quality(result: SubjectResult) -> str:
    attrs, trials = result.digest.procedure.attrs, count(int(result.table["trials"].sum()), "trial")
    if attrs["method"] == "ml":
        return f"{trials}; log-likelihood {number(attrs['loglik'], 2)}."
    sampler = json.loads(attrs["sampler"])
    return (
        f"{trials}; {sampler['chains']} chains of {sampler['draws']:,} draws; R-hat "
        f"{number(attrs['r_hat'], 3)}; ESS {number(min(attrs['ess_bulk'], attrs['ess_tail']), 0)}; "
        f"{count(int(attrs['divergences']), 'divergence')}."
    )


def _all_estimates(table: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    """A row for each quantity. Of many conditions, only the first few get a column."""
    table = table.head(_MOST_CONDITIONS)
    conditions = condition_names(table, [name for name in factors if name in table])
    rows, explained = [], set()
    for name, values in all_with_intervals(table).items():
        values = [values[0], *[""] * (len(values) - 1)] if is_effect(name) else values
        rows.append([label(name), *values, "" if meaning(name) in explained else meaning(name)])
        explained.add(meaning(name))
    return pd.DataFrame(rows, columns=["", *conditions, ""])


def _add_models(page: Page, results: Sequence[SubjectResult]) -> None:
    whose = defaultdict(list)
    for result in results:
        if result.digest:
            whose[result.digest.procedure.description].append(_name(result))
    for description, names in whose.items():
        if len(whose) > 1:
            page.heading(f"For {listing(names, 6, '; ')}")
        add_description(page, description)
    page.text("Each subject was fitted alone. To test groups or conditions, use tva-bayes group.")
