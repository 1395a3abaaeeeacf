"""Everything that a comparison finds out about one subject, as rows of tables."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.comparison.ratio_tests import ratio_tests
from tva_bayes.analysis.cross_validation.trials import leave_one_out
from tva_bayes.analysis.evidence import wrong_letters
from tva_bayes.analysis.evidence.marginal import (
    METHODS,
    bridge_evidence,
    laplace_evidence,
    split_evidence,
)
from tva_bayes.analysis.evidence.sensitivity import sensitivity_table
from tva_bayes.analysis.evidence.wrong_letters import Extras
from tva_bayes.analysis.prediction.curves import fitted_curve, observed_curve
from tva_bayes.backend.nuts import Sampler
from tva_bayes.common.arrays import Floats
from tva_bayes.common.evidence import Evidence
from tva_bayes.families.maths import NUMPY
from tva_bayes.inference.many_subjects import explain
from tva_bayes.inference.maximum.capacity_summary import shifted_binomial
from tva_bayes.inference.one_subject import fit, information_criteria, is_histogram_known, seed_for
from tva_bayes.inference.saved.storage import load_fit
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import bound_model
from tva_bayes.model.results import row_values
from tva_bayes.model.specification import Model

type Row = dict[str, Any]
type Findings = dict[str, list[Row]]
"""By table: evidence, sensitivity, tests, curves and observed. It is plain JSON."""

QUANTITIES = ("K", "t0", "sigma0", "C")
BLANK_ROW: Row = {
    **{
        f"{method}{part}": blank
        for method in METHODS
        for part, blank in (("", math.nan), ("_se", math.nan), ("_reliable", False))
    },
    **dict.fromkeys(("elpd_loo", "elpd_loo_se", "elpd_loo_mcse"), math.nan),
    "elpd_loo_reliable": False,
    **dict.fromkeys(("elpd_diff", "elpd_diff_se", "p_loo", "loo_refits"), math.nan),
    **dict.fromkeys(("loglik", "parameters", "aic", "bic"), math.nan),
    "ml_reliable": False,
    **{f"{name}{part}": math.nan for name in QUANTITIES for part in ("", "_ml")},
    **dict.fromkeys(("K_min", "K_max", "p_inc"), math.nan),
    "converged": False,
    "problems": "",
    "notes": "",
}
"""The columns of the evidence table, as they are when nothing could be computed."""


class Settings(NamedTuple):
    sampler: Sampler
    replicates: int
    seed: int


class Candidate(NamedTuple):
    """A model for one subject, with any fits that exist already, by method."""

    model: Model
    trials: xr.Dataset
    fits: Mapping[str, xr.DataTree | Path]

    def fitted(self, method: str, settings: Settings, cores: int | None) -> FitView:
        if (source := self.fits.get(method)) is not None:
            return FitView(load_fit(source) if isinstance(source, Path) else source)
        sampler, _, seed = settings
        tree = fit(self.trials, self.model, method=method, sampler=sampler, seed=seed, cores=cores)
        return FitView(tree)


class _Examination:
    """One model's row. A part that fails leaves its columns blank, and the others go on."""

    def __init__(
        self, candidate: Candidate, settings: Settings, cores: int | None, extras: Extras | None
    ) -> None:
        """`extras` are for a model that must be made to explain the wrong letters."""
        self.candidate, self.settings, self.cores, self.extras = candidate, settings, cores, extras
        self.row, self.problems, self.notes = dict(BLANK_ROW), list[str](), list[str]()
        if extras:
            self.notes.append(wrong_letters.MIXED_GUESSING)
        self.tables: dict[str, pd.DataFrame] = {}
        self.maximum: FitView | None = None
        self.pointwise: Floats | None = None
        for part in self._sample, self._maximise:
            attempt(part, self.problems)

    def _record(self, method: str, found: Evidence) -> None:
        if self.extras:
            found = wrong_letters.joined(found, self.extras.evidence)
        values = {"": found.log_evidence, "_se": found.se, "_reliable": found.reliable}
        self.row |= {f"{method}{part}": value for part, value in values.items()}
        # Only the bridge decides anything. The others are there to be compared with it.
        remarks = self.problems if method == "bridge" else self.notes
        if not found.reliable:
            remarks.append(f"{method}: {found.reason}.")

    def _sample(self) -> None:
        view, seed = self.candidate.fitted("nuts", self.settings, self.cores), self.settings.seed
        self.problems += view.problems
        self._record("bridge", bridge := bridge_evidence(view, seed))
        self.row |= {"converged": view.converged, **_quantities(view, "")}
        for method, estimate in split_evidence(view, seed)._asdict().items():
            self._record(method, estimate)
        self.tables = {"sensitivity": sensitivity_table(view), "curves": fitted_curve(view)}
        loo = leave_one_out(view, bridge, seed)
        elpd = loo.pointwise["elpd"].values + (self.extras.by_trial if self.extras else 0)
        self.row |= {
            "elpd_loo": float(elpd.sum()),
            "elpd_loo_se": math.sqrt(len(elpd) * elpd.var()),
        }
        self.row["elpd_loo_mcse"] = loo.mcse
        self.row |= {"elpd_loo_reliable": loo.reliable, "p_loo": loo.p}
        self.row["loo_refits"] = int(loo.pointwise["exact"].sum())
        if not loo.reliable:
            self.notes.append(f"elpd_loo: {loo.reason}.")
        self.pointwise = elpd if loo.reliable else None

    def _maximise(self) -> None:
        view = self.maximum = self.candidate.fitted("ml", self.settings, self.cores)
        bound = view.bound
        self.notes += [f"Maximum likelihood: {problem}" for problem in view.problems]
        loglik, count = float(view.tree.attrs["loglik"]), int(view.tree.attrs["parameters"])
        if self.extras:
            loglik, count = loglik + self.extras.loglik, count + self.extras.parameters
        self.row |= information_criteria(loglik, count, view.trials.sizes["trial"])
        self.row |= {"ml_reliable": view.converged, **_quantities(view, "_ml")}
        if "m" in bound.task.capacity.names and is_histogram_known(view.unidentified):
            values = row_values(bound, view.point(), bound.frame)
            m = bound.task.histogram(values, NUMPY, lapses=False)[0].mean(axis=0)
            self.row |= {k: float(v) for k, v in shifted_binomial(m).items()}
        self._record("laplace", laplace_evidence(view, self.settings.seed))


def attempt(part: Callable[[], None], problems: list[str]) -> None:
    try:
        part()
    except OSError, MemoryError:  # These are the machine's failures, and stop the run.
        raise
    except Exception as error:
        problems.append(f"Not computed: {explain(error)}")


def _quantities(view: FitView, suffix: str) -> Row:
    """Averaged over the conditions that a formula tells apart."""
    found = view.tree["estimates"].dataset
    values = np.average(found["value"].values[..., 0], axis=1, weights=found["trials"].values)
    known = dict(zip(found["quantity"].values, values.tolist(), strict=True))
    return {f"{name}{suffix}": known[name] for name in QUANTITIES if name in known}


def examine(
    candidates: Mapping[str, Candidate], settings: Settings, cores: int | None = 1
) -> Findings:
    """Fit and judge one subject's models, which are given by their labels."""
    trials = next(iter(candidates.values())).trials
    bound_models = {
        label: bound_model(each.model, each.trials) for label, each in candidates.items()
    }
    guessing = [bound for bound in bound_models.values() if bound.model.guessing]
    extras = None
    if 0 < len(guessing) < len(bound_models):
        rng = np.random.default_rng(seed_for(trials, settings.seed))
        extras = wrong_letters.extras(guessing[0], rng)
    done = {
        label: _Examination(
            each, settings, cores, None if bound_models[label].model.guessing else extras
        )
        for label, each in candidates.items()
    }
    findings: Findings = {
        "observed": _rows(observed_curve(next(iter(bound_models.values())))),
        "tests": [],
    }
    for table in ("sensitivity", "curves"):
        findings[table] = [
            {"model": label} | row
            for label, each in done.items()
            for row in _rows(each.tables.get(table, pd.DataFrame()))
        ]

    def test() -> None:
        maxima = {label: each.maximum for label, each in done.items() if each.maximum}
        for row in ratio_tests(list(maxima.values()), settings.replicates, settings.seed):
            labels = {side: list(maxima)[row[side]] for side in ("simpler", "larger")}
            findings["tests"].append(row | labels)

    attempt(test, failures := list[str]())
    pointwise = {
        label: each.pointwise for label, each in done.items() if each.pointwise is not None
    }
    for label, values in pointwise.items():
        difference = values - max(pointwise.values(), key=np.sum)
        done[label].row["elpd_diff"] = float(difference.sum())
        done[label].row["elpd_diff_se"] = math.sqrt(len(difference) * difference.var())
    findings["evidence"] = [
        {"model": label}
        | bound_models[label].task.families
        | each.row
        | {
            "problems": " ".join(dict.fromkeys(each.problems)),
            "notes": " ".join([*each.notes, *(f"Likelihood ratios: {text}" for text in failures)]),
        }
        for label, each in done.items()
    ]
    return findings


def _rows(table: pd.DataFrame) -> list[Row]:
    return [{str(name): value for name, value in row.items()} for row in table.to_dict("records")]
