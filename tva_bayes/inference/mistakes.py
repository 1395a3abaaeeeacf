"""Mistakes in trials that a model would take for facts."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.errors import InputError
from tva_bayes.data import covariate_frame
from tva_bayes.data.dataset import refuse_dropped, refuse_unclear_levels
from tva_bayes.data.names import POSITIONS_IN_FILE
from tva_bayes.data.parsing.screen import mapping_advice
from tva_bayes.data.values import Places, labels, listing
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.formulas.terms import Terms
from tva_bayes.model.specification import Model

_FEW = 0.25


def check_design(bound: BoundModel) -> None:
    """For new fits only, so that saved ones always open."""
    refuse_unclear_levels(bound.trials, bound.factors)
    bound.task.refuse_mistakes(bound.trials)
    if POSITIONS_IN_FILE not in bound.frame:
        return
    sizes, locations = bound.frame[POSITIONS_IN_FILE].unique(), bound.trials.sizes["location"]
    model = bound.model
    kinds = {model.weights, model.speed, model.selectivity}
    if ("region" in kinds and min(sizes) < locations) or ("location" in kinds and len(sizes) > 1):
        raise InputError(mapping_advice(sizes.tolist(), locations))


def check_group(model: Model, trials: xr.Dataset) -> None:
    if model.method == "ml":
        raise InputError(
            "A group fit samples the posterior, and has no maximum-likelihood method. "
            "For that, fit each subject separately."
        )
    refuse_dropped(trials, model.columns)
    frame, formulas = covariate_frame(trials), set(model.formula_by_parameter().values())

    def columns(parts: Iterable[str]) -> set[str]:
        return {column for part in parts for column in Terms(part, frame, {}, {}).columns.values()}

    sloped = columns(random.terms for formula in formulas for random in formula.random)
    for column in sorted(columns(formula.fixed for formula in formulas) - sloped):
        advice = f"If it really changes within a subject, add (1 + {column} | subject)."
        refuse_split_subjects(frame, column, advice)


def refuse_split_subjects(frame: pd.DataFrame, column: str, advice: str) -> None:
    """A column that describes nearly everyone with one value, but a few with more, has a typo."""
    subject, names = pd.factorize(frame["subject"])
    cells = pd.DataFrame({"subject": subject, "value": labels(frame[column]).to_numpy()})
    pairs = cells.drop_duplicates()
    is_split = np.bincount(pairs["subject"]) > 1
    split = np.flatnonzero(is_split)
    if not 0 < len(split) <= max(1, _FEW * len(names)) or len(names) - len(split) < 2:
        return
    # Everyone has a baseline, and some came back for more: that is a design.
    if len(split) > 1 and pairs["value"].value_counts().max() == len(names):
        return
    own = cells["value"][subject == split[0]]
    counts = own.value_counts()
    row = int(own.index[own == counts.index[-1]][0])
    more = f" The same goes for {listing(names[split[1:]])}." if len(split) > 1 else ""
    raise InputError(
        f"{Places.of(frame).name(row)}: subject {names[split[0]]} has {column} "
        f"{counts.index[-1]!r} here, but {counts.index[0]!r} on {counts.iloc[0]} other trials."
        f"{more} Each of the other {len(names) - len(split)} subjects has one value, so this looks "
        f"like a mistake. {advice}"
    )
