"""The report on a group fit."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.effects.group_tables import Results, group_check
from tva_bayes.analysis.prediction.curves import figure_draws
from tva_bayes.common.errors import InputError
from tva_bayes.data import check_trials
from tva_bayes.data.values import count, listing
from tva_bayes.inference.diagnostics import LARGEST_R_HAT, SMALLEST_ESS
from tva_bayes.inference.group.verdict import STRAY_DIVERGENCES
from tva_bayes.inference.many_subjects import describe_key
from tva_bayes.inference.view import FitView, group_view
from tva_bayes.report.checks import plot_position_check, plot_score_check
from tva_bayes.report.estimates import add_cautions, add_estimates, key_columns
from tva_bayes.report.figures import subject_figure
from tva_bayes.report.formats import interval, number
from tva_bayes.report.glossary import label, main_quantities
from tva_bayes.report.group import figures as group_figures
from tva_bayes.report.group.conclusion import (
    bayes_factor,
    conclusion,
    patient_sentences,
    probability,
)
from tva_bayes.report.page import Page
from tva_bayes.report.sections import add_model, add_trials
from tva_bayes.report.style import picture

_MOST_FIGURES = 12
_MOST_ROWS = 300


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
    _add_effects(page, results)
    if patients is not None:
        page.section(f"Patients{whose}")
        _add_patients(page, patients)
    page.section(f"Subjects{whose}")
    _add_subjects(page, view, results)
    page.section(f"Does the model fit?{whose}")
    _add_fit(page, view, results.estimates)
    page.section(f"Diagnostics{whose}")
    _add_diagnostics(page, view)
    page.section(f"The trials and the model{whose}")
    add_trials(page, view.trials)
    add_model(page, view.bound)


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
    page.bullets(conclusion(results.contrasts))
    page.bullets(() if patients is None else patient_sentences(patients))
    page.text(
        "Brackets hold 95% intervals. An effect counts as clear here if its interval excludes 0.",
        "One that is not clear may still exist: its interval says how large it could be.",
    )
    page.bullets(view.notes)
    add_cautions(page, results.estimates)
    if problems := check_trials(view.trials).problems:
        page.caution("Some things in the trials deserve a look", problems)


def _intervals(
    table: pd.DataFrame, name: str = "estimate", decimals: int | None = None
) -> list[str]:
    stem = "" if name == "estimate" else f"{name}_"
    values = table[[name, f"{stem}lower", f"{stem}upper"]].to_numpy(float)
    texts = [interval(value, lower, upper, decimals) for value, lower, upper in values]
    if name in ("z", "percentile"):
        return texts
    return [f"{t} ({mark})" if mark else t for t, mark in zip(texts, table["mark"], strict=True)]


def _main(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["parameter"].isin(main_quantities(table["parameter"]))]


def _add_table(page: Page, columns: dict[str, object], caption: str) -> None:
    table = pd.DataFrame(columns)
    more = f" Only the first {_MOST_ROWS} rows are shown." if len(table) > _MOST_ROWS else ""
    page.table(table.head(_MOST_ROWS), caption + more)


def _add_effects(page: Page, results: Results) -> None:
    page.figure(
        group_figures.plot_forest(results.contrasts),
        "Estimates with 95% intervals. K is the mean over people, and the rest are the typical "
        "person's. Differences are grey if their interval includes 0.",
    )
    shown = _main(results.contrasts)
    with page.details("Means and contrasts as a table"):
        columns = {
            "quantity": shown["parameter"].map(label),
            "kind": shown["kind"],
            "of": [group_figures.row_name(row) for _, row in shown.iterrows()],
            "estimate [95% interval]": _intervals(shown),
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
        "estimate [95% interval]": _intervals(fixed),
        "probability of direction": fixed["p_direction"].map(probability),
        "Bayes factor": list(map(bayes_factor, fixed["bf10"], fixed["bf10_is_bound"])),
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
        columns["estimate [95% interval]"] = _intervals(rest)
        caption = "sd is the standard deviation between subjects."
        _add_table(page, dict(columns), caption)
        new = _main(results.new_subject)
        columns = {"quantity": new["parameter"].map(label), "condition": new["within"]}
        columns["expected [range of 95% of people]"] = _intervals(new)
        _add_table(page, dict(columns), "What to expect of a new subject.")


def _add_patients(page: Page, patients: pd.DataFrame) -> None:
    shown = _main(patients)
    columns = {
        "subject": shown["subject"] + shown["converged"].map({True: "", False: " NOT CONVERGED"}),
        "quantity": shown["parameter"].map(label),
        "condition": shown["within"],
        "their value": _intervals(shown, "patient"),
        "controls' mean": shown["controls"],
        "z": _intervals(shown, "z", 1),
        "percentile": _intervals(shown, "percentile", 1),
    }
    page.table(
        pd.DataFrame(columns),
        "The percentile is the share of controls with a lower true value. The controls are "
        f"{listing(shown['controls_are'].unique())}, at the patient's values of any covariates.",
        flagged=~shown["converged"],
    )


def _add_subjects(page: Page, view: FitView, results: Results) -> None:
    try:
        page.figure(
            group_figures.plot_shrinkage(view.tree),
            "Shrinkage. Each point is a subject, over all their conditions, fitted alone by "
            "maximum likelihood and in the group. The less their own trials tell, the further the "
            "group pulls them from the diagonal. Orange diamonds lie beyond the edge, and "
            "hollow points are marked. Subjects whose separate fit failed are left out.",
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
    )
    with page.details("Targets reported at each position"):
        page.figure(plot_position_check(check))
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
            page.figure(picture(subject_figure(view, subject, draws), dpi=110))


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
