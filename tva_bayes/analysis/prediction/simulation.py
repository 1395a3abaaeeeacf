"""Simulated trials, from the race itself."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.letters import USUAL_ALPHABET, alphabet_of, deal
from tva_bayes.analysis.prediction.observers import Observer, Source, observers
from tva_bayes.analysis.prediction.paradigms import DesignLike, as_trials
from tva_bayes.common.checking import check_seed
from tva_bayes.common.errors import InputError
from tva_bayes.data import make_trials
from tva_bayes.data.dataset import trial_columns, trials_from
from tva_bayes.data.names import PER_TRIAL
from tva_bayes.data.symbols import joined
from tva_bayes.data.values import listing
from tva_bayes.inference.many_subjects import describe_key
from tva_bayes.model.results import simulated
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import MOST_GROUP_TRIALS
from tva_bayes.tasks.catalogue import task_of

_KEPT = ("subject", "exposure", "masked", "condition", "target", "distractor")


def simulate(
    design: DesignLike, parameters: Source, model: Model | None = None, *, seed: int
) -> xr.Dataset:
    """Trials, with new letters if they have any, and the responses of people with these parameters.

    Parameters
    ----------
    design
        A paradigm's name, a design table, or any trials. One person's design is given to everyone.
    parameters
        Such as ``{"K": 3.2, "C": 50, "t0": 15, "alpha": 0.5}``; or a table with a row a subject,
        or subject and condition, whose other columns become covariates; or fits. Names are those
        of `estimates.csv`, and people lapse or guess only if given `lapse` or `guess`.
        A posterior gives one random draw, and maximum likelihood its maximum.
    model
        What the names cannot say: regions, an alphabet, an exponential threshold, fixed values.
    """
    check_seed(seed)
    rng, parts, unsound, total = np.random.default_rng(seed), [], [], 0
    trials = as_trials(design)
    if isinstance(parameters, pd.DataFrame) and len(set(trials["subject"].values)) == 1:
        refuse_too_many(_people_in(parameters, trials) * trials.sizes["trial"])
    for observer in observers(parameters, trials, model, draws=1, seed=seed):
        refuse_too_many(total := total + observer.trials.sizes["trial"])
        parts.append(_respond(observer, rng))
        if not observer.converged:
            unsound.append(describe_key(observer.key))
    if unsound:
        warnings.warn(f"The fit did not converge for {listing(unsound)}.", stacklevel=2)

    def column(name: str) -> Any:
        if all(name in part for part in parts):
            return np.concatenate([part[name] for part in parts])
        blanks = (np.full(len(part["subject"]), np.nan) for part in parts)
        return pd.concat(pd.Series(p.get(name, b)) for p, b in zip(parts, blanks, strict=True))

    columns = {name: column(name) for name in dict.fromkeys(n for part in parts for n in part)}
    if "reported" in trials:
        standard = {name: columns.pop(name) for name in (*_KEPT, "reported", "letters", "response")}
        return make_trials(**standard, covariates=columns)
    names = task_of(trials).form.variables
    return trials_from({name: columns.pop(name) for name in names if name in columns}, columns)


def _people_in(table: pd.DataFrame, design: xr.Dataset) -> int:
    """How many times, at least, the table's rows go through one person's design."""
    shared = [
        name for name in table.columns.intersection(trial_columns(design)) if name != "subject"
    ]
    return len(table) // max(1, len(table.drop_duplicates(shared)) if shared else 1)


def refuse_too_many(trials: int) -> None:
    if trials > MOST_GROUP_TRIALS:
        raise InputError(f"One simulation makes at most {MOST_GROUP_TRIALS:,} trials.")


def _respond(observer: Observer, rng: np.random.Generator) -> dict[str, Any]:
    trials, structure = observer.trials, observer.structure
    found = simulated(structure, observer.point or observer.drawn, observer.arranged(), rng)
    if "reported" not in found:
        shown = {str(k): v.values for k, v in trials.data_vars.items() if k not in ("file", "line")}
        return shown | {"response": found["response"][0]}
    reported, target = found["reported"][0], trials["target"].values
    shown = target | trials["distractor"].values
    alphabet = alphabet_of(structure.model.alphabet or structure.stated.alphabet or USUAL_ALPHABET)
    letter = deal(shown, len(alphabet), rng)
    # The wrong letters are the first in a random order, in which the targets come last.
    order = rng.random((len(shown), len(alphabet)))
    order[np.nonzero(target)[0], letter[target]] = 2
    said = order.argsort(axis=1).argsort(axis=1) < found.get("errors", np.zeros((1, 1)))[0][:, None]
    said[np.nonzero(reported)[0], letter[reported]] = True
    kept = [*_KEPT, *(name for name in trial_columns(trials) if name not in PER_TRIAL)]
    return {name: trials.variables[name].values for name in kept} | {
        "reported": reported,
        "letters": np.where(shown, alphabet[letter], ""),
        "response": joined(np.where(said, alphabet, "")),
    }
