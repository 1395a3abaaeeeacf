"""A simulated clinical study, from .dat files to a patient's profile, and with fewer trials."""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import tva_bayes as tva
from case_studies import shared
from case_studies.clinical import follow_up
from case_studies.clinical.study import TASKS, Task, people_of, through_files

GROUP_SIZE, QUICK_GROUP_SIZE = 15, 3
SHARES = (1, 0.5, 0.25)
COLOURS = {"separate": shared.GREY, "hierarchical": shared.BLUE}

type Tables = dict[str, list[pd.DataFrame]]


def first_trials(trials: xr.Dataset, share: float) -> xr.Dataset:
    """As if each session had stopped early. Conditions come in random order."""
    subject = trials["subject"].to_series().groupby(trials["subject"].values)
    return trials.isel(trial=(subject.cumcount() < share * subject.transform("size")).to_numpy())


def differences(fit: xr.DataTree, truth: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Patients less controls, beside the difference between their true means."""
    found = tva.contrasts(fit)
    found = found[(found["kind"] == "difference") & found["parameter"].isin(task.quantities)]
    means = truth.groupby("group")[list(task.quantities)].mean()
    found = found.assign(true=found["parameter"].map(means.loc["patient"] - means.loc["control"]))
    return found[["parameter", "true", "estimate", "lower", "upper", "p_direction", "converged"]]


def errors(estimates: pd.DataFrame, truth: pd.DataFrame, task: Task) -> pd.DataFrame:
    """How well each person is measured, among those whose estimates converged."""
    found = estimates[estimates["converged"]].set_index("subject")
    true = truth.set_index("subject").loc[found.index]
    return pd.DataFrame(
        {"parameter": name, "people": len(found)}
        | {"rmse": np.sqrt(((found[name] - true[name]) ** 2).mean())}
        | {"width": (found[f"{name}_upper"] - found[f"{name}_lower"]).mean()}
        | {"coverage": true[name].between(found[f"{name}_lower"], found[f"{name}_upper"]).mean()}
        for name in task.quantities
    )


def capacity_spread(fit: xr.DataTree, truth: pd.DataFrame) -> pd.DataFrame:
    """How much the fit thinks that controls differ in K, beside how much they do."""
    found = tva.new_subject(fit, {"group": "control"}).query("parameter == 'K'")
    return found[["sd"]].assign(true=truth.query("group == 'control'")["K"].std())


def run(name: str, task: Task, options: argparse.Namespace, tables: Tables) -> None:
    truth = people_of(task, QUICK_GROUP_SIZE if options.quick else GROUP_SIZE)
    everyone = through_files(task, truth, options.out / task.paradigm)
    model = task.model.replace(formulas=task.formula, reference={"group": "control"})
    for share in SHARES[:2] if options.quick else SHARES:
        trials = first_trials(everyone, share)
        about = {"trials": trials.sizes["trial"] // len(truth)}
        separate = tva.fit_subjects(trials, task.model, cores=options.cores).estimates
        tables["errors"].append(errors(separate, truth, task).assign(method="separate", **about))
        fit = tva.fit_group(trials, model, **shared.group_options(options))
        found = {
            "convergence": shared.convergence({name: fit}),
            "differences": differences(fit, truth, task),
            "errors": errors(tva.estimates(fit), truth, task),
        }
        if "K" in task.quantities:
            found["capacity_spread"] = capacity_spread(fit, truth)
        if share == 1:
            tva.write_report(fit, options.out / f"{task.paradigm}.html", overwrite=True)
        for title, table in found.items():
            tables[title].append(table.assign(method="hierarchical", **about))


def draw_errors(table: pd.DataFrame) -> Figure:
    title = "Error in one person's estimate (RMSE), against their trials"
    figure, axes = shared.panels(title, 2, 3, 5, share=False)
    for ax, (name, own) in zip(axes, table.groupby("parameter", sort=False), strict=False):
        for method, rows in own.groupby("method", sort=False):
            colour = COLOURS[str(method)]
            ax.plot(rows["trials"], rows["rmse"], "o-", color=colour, label=method)
        ax.set(title=name, xticks=own["trials"].unique(), ylim=(0, 1.1 * own["rmse"].max()))
    axes[0].legend()
    return figure


def main() -> None:
    options = shared.parser_for("clinical", __doc__).parse_args()
    parts: Tables = defaultdict(list)
    for name, task in TASKS.items():
        run(name, task, options, parts)
    tables = {title: pd.concat(own) for title, own in parts.items()}
    shared.write(options.out, tables)
    shared.write(options.out, {"errors": draw_errors(tables["errors"])})
    shared.write(options.out, follow_up.run(options))


if __name__ == "__main__":
    main()
