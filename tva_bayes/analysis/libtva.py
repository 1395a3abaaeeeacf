"""Estimates in the columns of libTVA's export, for the scripts that labs already have."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.observers import Observer, observers
from tva_bayes.common.errors import InputError
from tva_bayes.common.files import never_a_formula, refuse_existing
from tva_bayes.data import has_letters, write_text
from tva_bayes.data.export import condition_codes, condition_frame
from tva_bayes.families.catalogue import Column
from tva_bayes.inference.many_subjects import Fits, join_tables
from tva_bayes.inference.view import FitView
from tva_bayes.model.results import expected_scores
from tva_bayes.tasks.report import as_report

MOST_CONDITIONS = 1000
_DRAWS, _DRAWS_FOR_SCORES = 2000, 100
_ALSO_OVERALL = ("ErrorRate", "MeanErrors", "MeanIntrusions", "MeanReported")


def libtva_table(fits: xr.DataTree | Iterable[xr.DataTree]) -> pd.DataFrame:
    """A row a fit, or a subject of a group fit. `SPD` is 0 only where the fit can be trusted."""
    rows, trials = [], list[pd.DataFrame]()
    for fit in [fits] if isinstance(fits, xr.DataTree) else fits:
        view = FitView(fit)
        people = observers(fit, None, None, _DRAWS)
        for observer, estimates in zip(people, view.table().to_dict("records"), strict=True):
            rows.append(pd.DataFrame([_parameters(view, observer, estimates)]))
            trials.append(_trial_frame(observer).assign(row=len(trials)))
    if not rows:
        raise InputError("There are no fits to export.")
    table = join_tables(rows).join(_by_condition(pd.concat(trials, ignore_index=True)))
    failed = [r.key for r in fits.results if r.error] if isinstance(fits, Fits) else []
    return join_tables([table, *(pd.DataFrame([{"ID": _name(key), "SPD": 1.0}]) for key in failed)])


def write_libtva(
    fits: xr.DataTree | Iterable[xr.DataTree] | pd.DataFrame,
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
) -> None:
    """Write `libtva_table` as libTVA does: with tabs, six decimals and NaN."""
    if not overwrite:
        refuse_existing(path)
    table = fits if isinstance(fits, pd.DataFrame) else libtva_table(fits)
    safe = table.assign(ID=table["ID"].map(never_a_formula))
    layout: dict[str, Any] = {"sep": "\t", "float_format": "%.6f", "na_rep": "NaN"}
    write_text(safe.to_csv(index=False, lineterminator="\n", **layout), path)


def _name(key: Mapping[str, Any]) -> str:
    return "_".join(map(str, key.values()))


def _parameters(view: FitView, observer: Observer, estimates: Mapping[Any, Any]) -> dict[str, Any]:
    task = as_report(observer.structure.task)

    def with_error(name: str, source: str) -> dict[str, float]:
        error = estimates.get(f"{source}_sd") or np.nan  # A fixed value has none.
        return {name: estimates.get(source, np.nan), f"{name}_err": error}

    def by_place(name: str, source: str, labels: tuple[str, ...]) -> dict[str, float]:
        names = {_numbered(name, labels, x): Column(source, x) for x in labels}
        names = names or {name: Column(source)}
        return {k: v for new, old in names.items() for k, v in with_error(new, old).items()}

    row = {"ID": _name(observer.key), "K": estimates["K"], "Plapse": estimates.get("m0", 0.0)}
    row |= {
        name: value
        for name, value in estimates.items()
        if Column.of(name).quantity == "m" and Column.of(name).is_estimate and name != "m0"
    }
    row |= with_error("t0", "t0")
    spread = "t0" if task.options.threshold == "exponential" else "sigma0"
    row["sigma0"] = estimates.get(spread, np.nan if task.own_exposure else 0.0)
    if task.own_exposure:
        row |= with_error("C", "C") | by_place("A", "effectiveness", task.sharing["C"].labels)
    else:
        row |= by_place("C", "C", task.sharing["C"].labels)
    if task.has("persistence"):
        row |= with_error("mu", "persistence")
    if task.has("alpha"):
        row |= by_place("alpha", "alpha", task.sharing["alpha"].labels)
    return (
        row
        | _weights(observer, estimates)
        | {
            "LogLik": estimates.get("loglik", np.nan),
            "LogLaplace": np.nan,
            "SPD": float(not observer.converged or bool(view.unidentified)),
            "normg": _gradient_norm(view),
        }
    )


def _numbered(name: str, labels: tuple[str, ...], label: str) -> str:
    """Positions keep their numbers, and regions count in the model's order."""
    return f"{name}{label if label.isdecimal() else labels.index(label) + 1}"


def _weights(observer: Observer, estimates: Mapping[Any, Any]) -> dict[str, float]:
    """Relative to the first."""
    if not observer.structure.task.has("w"):
        return {"w1": 1.0, "w1_err": np.nan}
    labels, drawn, row = (
        as_report(observer.structure.task).sharing["w"].labels,
        observer.quantities(observer.drawn),
        {},
    )
    first = Column("w", labels[0])
    for label in labels:
        own, name = Column("w", label), _numbered("w", labels, label)
        row[name] = estimates[own] / estimates[first]
        relative_error = np.log(drawn[own] / drawn[first]).std()
        row[f"{name}_err"] = row[name] * relative_error if relative_error > 1e-9 else np.nan
    return row


def _gradient_norm(view: FitView) -> float:
    if view.method != "ml":
        return np.nan
    maximum = view.maximum
    gradient = view.densities.likelihood()(maximum["x"].values[None])[1][0]
    return float(np.linalg.norm(gradient[~maximum["on_kink"].values.astype(bool)]))


def _trial_frame(observer: Observer) -> pd.DataFrame:
    trials, arranged = observer.trials, observer.arranged()
    parts = (observer.point or observer.drawn[:_DRAWS_FOR_SCORES]).batches(trials["target"].size)
    predicted = [expected_scores(observer.structure, some, arranged) for some in parts]
    score, intrusions = trials["reported"].values.sum(axis=1), trials["intrusions"].values
    wrong = trials["errors"].values * (1.0 if has_letters(trials) else np.nan)
    return condition_frame(trials).assign(
        Targets=trials["target"].values.sum(axis=1),
        Distractors=trials["distractor"].values.sum(axis=1),
        MeanErrors=wrong - intrusions,
        MeanIntrusions=intrusions,
        MeanReported=score + wrong,
        MeanScore=score,
        PredMeanScore=np.concatenate(predicted).mean(axis=0),
    )


def _by_condition(frame: pd.DataFrame) -> pd.DataFrame:
    code = condition_codes(frame).map(int)
    if code.nunique() > MOST_CONDITIONS:
        raise InputError(
            f"The table takes at most {MOST_CONDITIONS} conditions, not {code.nunique()}."
        )
    numbers = frame.drop(columns=["condition", "masked", "display"]).rename(
        columns={"exposure": "ExpDur"}
    )
    cells = numbers.groupby(["row", code.rename("code")])
    means, overall = cells.mean(), numbers.groupby("row").mean()
    for table in means, overall:
        table["ErrorRate"] = (table["MeanErrors"] + table["MeanIntrusions"]) / table["MeanReported"]
    counts = cells[["Targets", "Distractors"]].sum().assign(Trials=cells.size())

    parts = []
    for name in (
        "Trials",
        "ExpDur",
        "Targets",
        "Distractors",
        *_ALSO_OVERALL,
        "MeanScore",
        "PredMeanScore",
    ):
        if name in _ALSO_OVERALL:
            parts.append(overall[[name]])
        wide = counts[name].unstack(fill_value=0) if name in counts else means[name].unstack()
        parts.append(wide.add_prefix(f"{name}C"))
    return pd.concat(parts, axis=1).astype(float)
