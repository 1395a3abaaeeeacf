"""What is to be compared: for each subject, the same models of the same observations."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from tva_bayes.analysis.comparison.findings import Candidate
from tva_bayes.common.errors import InputError
from tva_bayes.data.dataset import trial_columns
from tva_bayes.data.names import match_column
from tva_bayes.inference.many_subjects import checked_parts, describe_key
from tva_bayes.inference.one_subject import prepare, trials_digest
from tva_bayes.inference.saved.storage import load_fit
from tva_bayes.inference.view import FitView
from tva_bayes.model.specification import Model
from tva_bayes.tasks.catalogue import task_of
from tva_bayes.tasks.options import OPTIONAL

type Saved = xr.DataTree | str | PathLike[str]

MOST_MODELS = 32
# These come unasked, or are easily forgotten, so any difference in them is spelt out.
_ALWAYS_TOLD = (*OPTIONAL.values(), "test")


class Subject(NamedTuple):
    key: dict[str, str]
    candidates: dict[str, Candidate]
    sources: list[str]
    """The fingerprints of the fits that were given."""


def observations(trials: xr.Dataset, *, guessing: bool) -> str:
    """A fingerprint of what some models explain, if any or none of them has `guessing`."""
    task = task_of(trials)
    names = [*task.shown_columns, task.response_column]
    return trials_digest(trials, [*names, "errors"] if guessing else names)


def _essence(model: Model, trials: xr.Dataset, *, group: bool = False) -> Model:
    """What a model comes to for some trials, whatever it is called and however it says so."""
    model = model.for_trials(trials)
    return model.kind.resolve(model, trials, group=group)[0].replace(name="", method="nuts")


def labelled(
    models: Sequence[Model], trials: xr.Dataset, *, group: bool = False
) -> dict[str, Model]:
    """Check that the models can be compared on these trials, and give each a label of its own."""
    for model in models:
        if not isinstance(model, Model):
            raise InputError(f"Expected models such as tva.Model(), not {type(model).__name__}.")
    if not 2 <= len(models) <= MOST_MODELS:
        raise InputError(f"A comparison takes from 2 to {MOST_MODELS} models, not {len(models)}.")
    models = [model.for_trials(trials) for model in models]
    essences = [_essence(model, trials, group=group) for model in models]
    options = [essence.to_dict() for essence in essences]
    if len({essence.alphabet for essence in essences} - {None}) < 2:
        options = [own | {"alphabet": None} for own in options]
    found: dict[str, Model] = {}
    for model, essence, own in zip(models, essences, options, strict=True):
        if essences.count(essence) > 1:
            raise InputError(f"The model {model.label} is given twice.")
        alike = [o for o, other in zip(options, models, strict=True) if other.label == model.label]
        usual = Model().to_dict()
        differences = [
            _describe(option, value)
            for option, value in own.items()
            if value
            and value != usual[option]
            and any(value != o[option] for o in (options if option in _ALWAYS_TOLD else alike))
        ]
        if (label := ", ".join([model.label, *differences])) in found:
            raise InputError(f"Two models are called {label}. Give them different names.")
        found[label] = model
    return found


def _describe(option: str, value: object) -> str:
    if isinstance(value, dict):
        return f"{option} " + " ".join(f"{name}={entry}" for name, entry in value.items())
    if isinstance(value, tuple):
        return ", ".join(value)
    return option if value is True else f"{option} {value}"


def from_trials(
    trials: xr.Dataset, models: Sequence[Model], by: str | Iterable[str] | None
) -> list[Subject]:
    labels = labelled(models, trials)
    return [
        Subject(key, {label: Candidate(model, part, {}) for label, model in labels.items()}, [])
        for key, part in checked_parts(trials, labels.values(), by)
    ]


class _Given(NamedTuple):
    model: Model
    method: str
    trials: xr.Dataset
    source: xr.DataTree | Path
    fingerprint: str


def from_fits(fits: Iterable[Saved], more: Sequence[Model]) -> list[Subject]:
    """Any fit that a subject lacks is made later, from the trials in the others."""
    given: dict[tuple[tuple[str, str], ...], list[_Given]] = {}
    for saved in fits:
        source = Path(saved).absolute() if isinstance(saved, str | PathLike) else saved
        view = FitView(load_fit(source) if isinstance(source, Path) else source)
        if view.is_group:
            raise InputError(
                "compare takes fits of single subjects, not of a group. Use compare_groups."
            )
        own, trials = given.setdefault(tuple(view.key.items()), []), view.trials
        if own:
            _refuse_other_observations(own[0], view)
            if trials_digest(trials) == trials_digest(own[0].trials):
                trials = own[0].trials  # One copy is kept.
        # A fit that is made to go with one in format 1 needs the priors of that time.
        model = view.model if view.format == 1 else view.stated_model
        own.append(_Given(model, view.method, trials, source, view.tree.attrs["fingerprint"]))
    if len({tuple(name for name, _ in key) for key in given}) > 1:
        raise InputError("Some of these fits are split by other columns than the rest.")
    if not given:
        raise InputError("There are no fits to compare.")
    first = next(iter(given.values()))[0].trials
    stated = dict.fromkeys((*(each.model for own in given.values() for each in own), *more))
    essences = {model: _essence(model, first) for model in stated}
    models: dict[Model, Model] = {}
    for model, essence in essences.items():
        models.setdefault(essence, model)
    labels = labelled(list(models.values()), first)
    return [
        Subject(
            dict(key),
            {label: _candidate(dict(key), model, own, essences) for label, model in labels.items()},
            [each.fingerprint for each in own],
        )
        for key, own in given.items()
    ]


def _refuse_other_observations(first: _Given, view: FitView) -> None:
    guessing = bool(view.model.guessing or _essence(first.model, first.trials).guessing)
    if len({observations(trials, guessing=guessing) for trials in (first.trials, view.trials)}) > 1:
        raise InputError(
            f"For {describe_key(view.key)}, the fits of {first.model.label} and {view.model.label} "
            f"are not of the same trials in the same order ({first.trials.sizes['trial']} and "
            f"{view.trials.sizes['trial']} trials). Models compare only on the same observations."
        )


def _candidate(
    key: dict[str, str], model: Model, given: list[_Given], essences: dict[Model, Model]
) -> Candidate:
    own = [each for each in given if essences[each.model] == essences[model]]
    # Each saved fit has the columns that its own model needs.
    able = [
        e for e in given if all(match_column(c, trial_columns(e.trials)) for c in model.columns)
    ]
    trials, fits = (own or able or given)[0].trials, {each.method: each.source for each in own}
    try:
        if len(fits) < len(own):
            raise InputError(f"There are two fits of {model.label}.")
        prepare(model, trials)
    except InputError as error:
        raise InputError(f"For {describe_key(key)}: {error}") from error
    return Candidate(model, trials, fits)
