"""The trials Dataset: building one from arrays, and taking it apart."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags, Texts
from tva_bayes.common.errors import InputError
from tva_bayes.data.names import (
    INDICATOR_ALPHABET,
    PER_LOCATION,
    PER_TRIAL,
    as_list,
    covariate_name,
    find_column,
    match_column,
)
from tva_bayes.data.symbols import check_letters, joined, score
from tva_bayes.data.values import MAX_LABEL_LENGTH, Places, case_twins, labels, merging, texts

MAX_ITEMS = 20
MAX_EXPOSURE = 60_000


def make_trials(
    *,
    exposure: ArrayLike,
    target: ArrayLike,
    distractor: ArrayLike,
    reported: ArrayLike,
    subject: ArrayLike = "1",
    masked: ArrayLike = True,
    condition: ArrayLike = "",
    letters: ArrayLike | None = None,
    response: ArrayLike | None = None,
    covariates: Mapping[str, ArrayLike] | None = None,
) -> xr.Dataset:
    """Build and validate trials from arrays.

    `reported` has shape (trial, location), and `target`, `distractor` and `letters` broadcast to
    it. The rest have one value a trial, or one for all. Without `letters`, wrong letters are
    unknown. Without `response`, it is the reported letters.
    """
    shape = np.shape(reported)
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"reported must have shape (trial, location), not {shape}.")
    if letters is None and response is not None:
        raise InputError("A response can only be scored if the letters are given too.")
    size = shape[:1]
    places = Places(np.full(size, ""), np.arange(1, shape[0] + 1))
    target = _flags("target", target, shape)
    distractor = _flags("distractor", distractor, shape)
    reported = _flags("reported", reported, shape)
    places.refuse((reported & ~target).any(axis=1), "a reported position holds no target.")

    symbols = np.strings.upper(
        _broadcast("letters", "" if letters is None else letters, shape, str)
    )
    symbols = np.where(target | distractor, symbols, "")
    if letters is not None:
        unfit = (target | distractor) & (np.strings.str_len(symbols) != 1)
        places.refuse(unfit.any(axis=1), "each item needs a letter of one character.")
    symbols = symbols.astype("U1")
    check_letters(symbols, places)
    said = joined(np.where(reported, symbols, ""))
    if response is not None:
        said = np.strings.upper(_broadcast("response", response, size, str))
    hits, errors, intrusions = score(symbols, target, distractor, said)
    if letters is not None:
        places.refuse((hits != reported).any(axis=1), "response and reported disagree.")

    variables = {
        "subject": _broadcast("subject", subject, size),
        "exposure": _broadcast("exposure", exposure, size, float),
        "masked": _flags("masked", masked, size),
        "condition": _broadcast("condition", condition, size),
        "response": said,
        "errors": errors,
        "intrusions": intrusions,
        "target": target,
        "distractor": distractor,
        "reported": reported,
        "letters": symbols,
    }
    check_items(target, distractor, places)
    check_exposure(np.asarray(variables["exposure"]), places)
    return trials_from(variables, covariates or {})


def trials_from(variables: Mapping[str, Any], covariates: Mapping[str, ArrayLike]) -> xr.Dataset:
    """Trials that come from no file. The `variables` are sound, and have a row for each."""
    size = np.shape(variables["subject"])
    found = dict(variables)
    found |= {name: labels(pd.Series(found[name])) for name in ("subject", "condition")}
    for name, values in covariates.items():
        column = _broadcast(name, values, size)
        is_text = column.dtype.kind not in "iuf"
        found[covariate_name(name, found)] = (
            labels(pd.Series(column)).to_numpy(dtype=object) if is_text else column.astype(float)
        )
    return assemble(found, Places(np.full(size, ""), np.arange(1, size[0] + 1)))


def _broadcast(
    name: str, values: ArrayLike, shape: tuple[int, ...], dtype: DTypeLike | None = None
) -> NDArray[Any]:
    try:
        return np.broadcast_to(np.asarray(values, dtype=dtype), shape).copy()
    except ValueError as error:
        raise InputError(f"{name} does not make an array of shape {shape}: {error}") from error


def _flags(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Flags:
    array = _broadcast(name, values, shape)
    if not ((array == 0) | (array == 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    return array.astype(bool)


def check_items(target: Flags, distractor: Flags, places: Places) -> None:
    items = (target | distractor).sum(axis=1)
    places.refuse(
        items > MAX_ITEMS,
        lambda row: f"the display has {items[row]} items, and at most {MAX_ITEMS} are supported.",
    )
    places.refuse((target & distractor).any(axis=1), "a position is both target and distractor.")
    places.refuse(~target.any(axis=1), "the display has no target.")


def assemble(variables: Mapping[str, Any], places: Places) -> xr.Dataset:
    """Join any task's arrays. `subject` and `condition` come as pandas text."""
    places.refuse(variables["subject"] == "", "the subject is empty.")
    arrays = {**variables, "file": texts(pd.Series(places.file)), "line": places.line}
    for name in ("subject", "condition"):
        too_long = arrays[name].str.len() > MAX_LABEL_LENGTH
        places.refuse(too_long, f"the {name} is longer than {MAX_LABEL_LENGTH} characters.")
        arrays[name] = texts(arrays[name])
    order = dict.fromkeys(name for name in (*PER_TRIAL, *PER_LOCATION, *arrays) if name in arrays)
    return xr.Dataset(
        {name: (("trial", "location")[: arrays[name].ndim], arrays[name]) for name in order},
        {"location": np.arange(1, arrays["target"].shape[1] + 1)} if "target" in arrays else {},
    )


def check_exposure(exposure: NDArray[np.float64], places: Places) -> None:
    places.refuse(
        ~((exposure > 0) & (exposure <= MAX_EXPOSURE)),
        lambda row: (
            f"the exposure comes to {exposure[row]:g} ms, but must be above 0 and at most "
            f"{MAX_EXPOSURE:,} ms."
        ),
    )


def letters_known(trials: xr.Dataset) -> Flags:
    """For each trial, whether its letters are known."""
    letters: Texts = trials["letters"].values
    return np.asarray((letters != "").any(axis=1))


def errors_known(trials: xr.Dataset) -> Flags:
    """For each trial, whether its wrong letters were recorded, or at least counted."""
    if INDICATOR_ALPHABET not in trials:
        return letters_known(trials)
    return np.asarray(letters_known(trials) | (trials[INDICATOR_ALPHABET].values > 0))


def has_letters(trials: xr.Dataset) -> bool:
    """Whether wrong letters are known on every trial. Indicators need a column E for that."""
    return bool(errors_known(trials).all())


def trial_columns(trials: xr.Dataset) -> list[str]:
    return [str(name) for name, array in trials.variables.items() if array.dims == ("trial",)]


def covariate_frame(trials: xr.Dataset) -> pd.DataFrame:
    """Every column that has one value a trial, the standard ones included."""
    return pd.DataFrame({name: trials.variables[name].values for name in trial_columns(trials)})


def dropped_columns(trials: xr.Dataset) -> list[str]:
    """The columns that were left out when these trials were saved."""
    return list(json.loads(trials.attrs.get("dropped_columns", "[]")))


def refuse_dropped(trials: xr.Dataset, names: Iterable[str]) -> None:
    for name in names:
        if not match_column(name, trial_columns(trials)) and (
            column := match_column(name, dropped_columns(trials))
        ):
            raise InputError(
                f"The column {column} was not saved with the fit, because its analysis did not use "
                f"it. Fit the trials again with {option('keep', [column])}."
            )


def find_trial_column(name: str, trials: xr.Dataset) -> str:
    refuse_dropped(trials, [name])
    return find_column(name, trial_columns(trials))


def group_keys(trials: xr.Dataset, by: str | Iterable[str] | None = ()) -> pd.DataFrame:
    """The subject and the `by` columns of each trial, as text."""
    names = ["subject", *(find_trial_column(name, trials) for name in as_list(by))]
    return pd.DataFrame({name: labels(pd.Series(trials[name].values)) for name in names})


def refuse_unclear_levels(trials: xr.Dataset, columns: Iterable[str]) -> None:
    """A gap, or a second spelling, would be analysed as a level of its own."""
    places = Places(trials["file"].values, trials["line"].values)
    for name in columns:
        cells = labels(pd.Series(trials[name].values))
        advice = f"Fill it in, or leave it out with {option('where')}."
        places.refuse(cells == "", f"{name} is missing. {advice}")
        if name != "subject" and (twins := case_twins(pd.Series(cells.unique()))):
            places.refuse(cells == twins[1], f"{name} is {twins[1]!r} here. {merging(name, twins)}")


def split_trials(
    trials: xr.Dataset, by: str | Iterable[str] | None = ()
) -> list[tuple[dict[str, str], xr.Dataset]]:
    """The trials of each subject and level of the `by` columns, in order of first appearance."""
    keys = group_keys(trials, by)
    refuse_unclear_levels(trials, keys.columns[1:])
    group = keys.groupby(list(keys.columns), sort=False).ngroup().to_numpy()
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
    return [
        (dict(zip(keys.columns, key, strict=True)), trials.isel(trial=rows))
        for key, rows in zip(keys.drop_duplicates().to_numpy(), members, strict=False)
    ]
