"""The report on a group fit."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.effects.group_tables import Results, group_check, readable_split
from tva_bayes.analysis.effects.trends import trends
from tva_bayes.analysis.prediction.curves import figure_draws
from tva_bayes.analysis.prediction.sides import accuracy_by_side, has_sides
from tva_bayes.common.errors import InputError
from tva_bayes.data.values import count, listing
from tva_bayes.inference.diagnostics import LARGEST_R_HAT, SMALLEST_ESS
from tva_bayes.inference.group.verdict import STRAY_DIVERGENCES
from tva_bayes.inference.many_subjects import describe_key
from tva_bayes.inference.view import FitView, group_view
from tva_bayes.report import sides, svg
from tva_bayes.report.checks import plot_position_check, plot_score_check
from tva_bayes.report.clinic.parts import (
    add_changes,
    add_patients,
    change_methods,
    placing_sentences,
    standing_table,
)
from tva_bayes.report.clinic.sentences import patient_sentences
from tva_bayes.report.estimates import add_cautions, add_estimates, key_columns
from tva_bayes.report.figures import subject_sketch
from tva_bayes.report.formats import number
from tva_bayes.report.group import figures as group_figures
from tva_bayes.report.group.conclusion import conclusion
from tva_bayes.report.group.effects import (
    CORRELATIONS,
    add_effects,
    correlation_table,
    effect_methods,
    tables_for_paper,
)
from tva_bayes.report.methods import add_for_paper, fitting_sentences, procedure
from tva_bayes.report.page import Page
from tva_bayes.report.sections import add_model, add_trials
from tva_bayes.tasks.files import check_trials

_MOST_FIGURES = 12


def unsound_subjects(view: FitView) -> dict[str, str]:
    """Those whose own chains fail a check, and how."""
    problems = view.tree["estimates"].to_dataset()["problems"].values
    return {s: str(p) for s, p in zip(view.bound.units["subject"], problems, strict=True) if p}


def new_page(trials: xr.Dataset, model_label: str) -> Page:
    subjects = count(len(set(trials["subject"].values)), "subject")
    return Page(f"TVA group analysis of {subjects}", f"Hierarchical model · {model_label}")


def group_report(fit: xr.DataTree) -> Page:
    view = group_view(fit)
    page = new_page(view.trials, view.model.label)
    add_group(page, view, Results.of(view))
    return page


def add_group(
    page: Page, view: FitView, results: Results, patients: pd.DataFrame | None = None
) -> None:
    """Several fits can share a page, if their keys differ."""
    whose = f" ({describe_key(view.key)})" if view.key else ""
    page.section(f"Conclusion{whose}")
    _add_conclusion(page, view, results, patients)
    page.section(f"Effects{whose}")
    add_effects(page, results)
    _add_measures(page, view, results, whose)
    if results.changes is not None:
        page.section(f"Each person's change{whose}")
        add_changes(page, results.changes)
    if patients is not None:
        page.section(f"Patients{whose}")
        add_patients(page, patients, as_text=False)
    page.section(f"Subjects{whose}")
    _add_subjects(page, view, results)
    page.section(f"Does the model fit?{whose}")
    _add_fit(page, view, results.estimates)
    page.section(f"Diagnostics{whose}")
    _add_diagnostics(page, view)
    page.section(f"The trials and the model{whose}")
    add_trials(page, view.trials)
    add_model(page, view.bound)
    if view.converged:
        _add_for_paper(page, view, results, patients, whose)


def _add_conclusion(
    page: Page, view: FitView, results: Results, patients: pd.DataFrame | None
) -> None:
    if not view.converged:
        page.warning("The fit did not converge. Do not use any number on this page.", view.problems)
        page.text("No conclusion is drawn. The rest is shown only to help find the cause.")
        return
    if unsound := unsound_subjects(view):
        title = f"The population converged, but {count(len(unsound), 'subject')} did not."
        page.warning(title, [f"Do not use the estimates of {listing(unsound, 30)}."])
    else:
        page.success("The fit converged, for the population and for every subject.")
    page.bullets(conclusion(results))
    page.bullets(() if patients is None else patient_sentences(patients))
    page.text(
        "Brackets hold 95% intervals. An effect counts as clear here if its interval excludes 0.",
        "One that is not clear may still exist: its interval says how large it could be.",
    )
    page.bullets(view.notes)
    add_cautions(page, results.estimates)
    if problems := check_trials(view.trials).problems:
        page.caution("Some things in the trials deserve a look", problems)


def _add_measures(page: Page, view: FitView, results: Results, whose: str) -> None:
    found = list(trends(view))
    if found or results.correlations is not None:
        page.section(f"Correlations{whose}")
    if found:
        page.figure(
            group_figures.trends_figure(found, view.converged),
            "Lines are the population's, with 95% bands. Points are people, whose estimates the "
            "model pulls towards the line: judge the link by its interval, not by their scatter.",
            name="covariates",
        )
    if results.correlations is not None:
        page.table(correlation_table(results.correlations), CORRELATIONS)


def _add_for_paper(
    page: Page, view: FitView, results: Results, patients: pd.DataFrame | None, whose: str
) -> None:
    methods = [*fitting_sentences([procedure(view)]), *effect_methods(results)]
    tables = tables_for_paper(results)
    if results.changes is not None:
        methods += change_methods(results.changes)
    if patients is not None:
        methods += placing_sentences("this study")
        tables["Patients among the controls, with 95% intervals."] = standing_table(patients)
    add_for_paper(page, methods, tables, whose)


def _add_subjects(page: Page, view: FitView, results: Results) -> None:
    try:
        page.figure(
            group_figures.plot_shrinkage(view.tree),
            "Shrinkage. Each point is a subject, over all their conditions, fitted alone by "
            "maximum likelihood and in the group. The less their own trials tell, the further the "
            "group pulls them from the diagonal. Orange diamonds lie beyond the edge, and "
            "hollow points are marked. Subjects whose separate fit failed are left out.",
            name="shrinkage",
        )
    except InputError as error:
        page.text(f"The shrinkage figure could not be drawn. {error}")
    table = results.estimates
    keys = [key for key in key_columns(table) if key in ("subject", *view.bound.factors)]
    with page.details("Each subject's estimates"):
        shown = table[[c for c in table if c in keys or c not in key_columns(table)]]
        add_estimates(page, shown, keys, with_cautions=False)


def _add_fit(page: Page, view: FitView, estimates: pd.DataFrame) -> None:
    check = group_check(view)
    page.figure(
        plot_score_check(check),
        "The experiment was simulated many times for the fitted people. Bars hold 95% of those "
        "replications, and points are the data, with a red edge if outside their bar. A sound "
        "model leaves up to one in twenty outside. Look for patterns.",
        name="scores",
    )
    if has_sides(view):
        table = accuracy_by_side(view, by=readable_split(view))
        page.figure(sides.sides_figure(table), sides.CAPTION, name="sides")
    if len(check.positions):
        with page.details("Targets reported at each position"):
            page.figure(plot_position_check(check), name="positions")
    unsound, draws = unsound_subjects(view), figure_draws(view)
    r_squared = estimates.groupby("subject", sort=False)["r_squared"].mean()
    subjects = list(r_squared.index)
    if len(subjects) > _MOST_FIGURES:
        subjects = list(r_squared.sort_values(kind="stable").index[:_MOST_FIGURES])
        page.text(
            f"These {_MOST_FIGURES} subjects' scores follow the model least closely.",
            "tva.plot_subject(fit, subject) draws anyone's.",
        )
    for subject in subjects:
        flag = "NOT CONVERGED" if subject in unsound else ""
        aside = f"R² {number(r_squared[subject], 2)}"
        with page.details(subject, aside=aside, flag=flag):
            page.figure(svg.picture(subject_sketch(view, subject, draws)))


def _add_diagnostics(page: Page, view: FitView) -> None:
    attrs, own = view.tree.attrs, view.tree["estimates"].to_dataset()
    r_hat = attrs["r_hat"], float(own["r_hat"].max())
    ess = [min(float(np.min(x[name])) for name in ("ess_bulk", "ess_tail")) for x in (attrs, own)]
    is_stray = view.group("sample_stats")["diverging"].values.mean() < STRAY_DIVERGENCES
    rows = [
        (
            "Do the chains agree? (R-hat)",
            f"at most {LARGEST_R_HAT}",
            *(number(r, 3) for r in r_hat),
        ),
        ("Independent draws (ESS)", f"at least {SMALLEST_ESS}", *(number(e, 0) for e in ess)),
        ("Divergences", "under 1 in 1,000 draws", number(attrs["divergences"], 0), ""),
    ]
    page.table(
        pd.DataFrame(rows, columns=["check", "needed", "worst in the population", "worst subject"]),
        flagged=[max(r_hat) > LARGEST_R_HAT, min(ess) < SMALLEST_ESS, not is_stray],
    )
    sampler = json.loads(attrs["sampler"])
    page.text(
        f"The sampler ran {sampler['chains']} chains of {sampler['draws']:,} draws, with seed",
        f"{attrs['seed']}, in {count(int(attrs['attempts']), 'attempt')}.",
        "Convergence says that the computation can be trusted, not that the model suits the data.",
    )
    if unsound := unsound_subjects(view):
        with page.details(f"{count(len(unsound), 'subject')} did not converge", flag="LOOK"):
            page.bullets(f"{subject}: {problem}" for subject, problem in unsound.items())
