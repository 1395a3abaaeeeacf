"""Who sees which trials: fits and given parameters alike, one person at a time.

A row of parameters takes the trials that agree with it in every column that varies in the design.
Its other columns label those trials, so one person's design serves any number of people.
"""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction import given
from tva_bayes.analysis.prediction.parameter_tables import with_standard_names
from tva_bayes.common.arrays import Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data import covariate_frame
from tva_bayes.data.names import PER_LOCATION, PER_TRIAL, apart, match_column
from tva_bayes.data.values import flag_word, labels
from tva_bayes.inference.many_subjects import NOT_FITTED, describe_key
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import BoundModel
from tva_bayes.model.draws import Draws
from tva_bayes.model.results import Columns, row_columns
from tva_bayes.model.specification import Model
from tva_bayes.model.structure import Arranged, Structure
from tva_bayes.tasks.catalogue import task_name

type Source = Mapping[str, Any] | pd.DataFrame | xr.DataTree | Iterable[xr.DataTree]

_NOT_LABELS = {*PER_TRIAL, *PER_LOCATION} - {"subject", "condition", "masked", "exposure"}


class Observer(NamedTuple):
    """One person in one condition, and the trials that they see."""

    key: dict[str, Any]
    trials: xr.Dataset
    structure: Structure
    drawn: Draws
    point: Draws | None = None
    """The single best draw, where there is one."""
    converged: bool = True
    fit_number: int = 0
    """Each fit has its own stream of random numbers, so that workers can take any of them."""

    def labels(self, taken: Collection[str]) -> dict[str, Any]:
        """The key, for a table whose own columns are `taken`."""
        return {apart(name, taken): value for name, value in self.key.items()}

    def arranged(self) -> Arranged:
        return self.structure.arrange(self.trials)

    def quantities(self, drawn: Draws) -> Columns:
        """The columns of `estimates.csv`, each by draw, with covariates at their mean."""
        frame = covariate_frame(self.trials)
        typical = frame[:1].assign(
            **{name: frame[name].mean() for name in self.structure.covariates}
        )
        columns = row_columns(self.structure, drawn, typical)
        return {
            name: np.broadcast_to(value[..., 0], drawn.count) for name, value in columns.items()
        }


class Matcher:
    def __init__(self, trials: xr.Dataset) -> None:
        self.trials, self.frame = trials, covariate_frame(trials)
        self.used = np.zeros(len(self.frame), bool)
        self.varies = {n for n in self.frame if self.frame[n].nunique() > 1}
        self.fixed_levels: set[str] = set()
        """Columns with one value, which a row must have all the same."""
        self.matched_by: list[str] = []
        self.groups: dict[tuple[str, ...], dict[Any, Integers]] = {}

    def rows(self, key: Mapping[str, Any]) -> Integers:
        names = tuple(name for name in key if name in self.varies | self.fixed_levels)
        if not names:
            return np.arange(len(self.frame))
        if names not in self.groups:
            self.matched_by += names
            text = pd.MultiIndex.from_arrays([labels(self.frame[name]) for name in names])
            codes, levels = text.factorize()
            members = pd.Series(codes).groupby(codes).indices
            self.groups[names] = {level: np.asarray(members[i]) for i, level in enumerate(levels)}
        wanted = tuple(labels(pd.Series([key[name]])).iloc[0] for name in names)
        return self.groups[names].get(wanted, np.empty(0, np.int64))

    def insist_on(self, bound: BoundModel) -> None:
        """A design that names one level of a fit's factor is for that level, and for no other."""
        for name in (*bound.factors, *bound.covariates):
            if (own := match_column(name, self.frame.columns)) not in (None, name):
                self.trials = self.trials.rename({own: name})
                self.frame = self.frame.rename(columns={own: name})
                self.varies |= {name} if own in self.varies else set()
        named = (name for name in bound.factors if name in self.frame)
        self.fixed_levels |= {name for name in named if (self.frame[name] != "").all()}

    def take(self, key: Mapping[str, Any], usual: Mapping[str, Any]) -> xr.Dataset | None:
        """The trials of a row, if any. `usual` fills columns that the design lacks."""
        if not len(rows := self.rows(key)):
            return None
        self.used[rows] = True
        added = {name: value for name, value in usual.items() if name not in self.frame}
        added |= {name: value for name, value in key.items() if name not in self.varies}
        return self.trials.isel(trial=rows).assign(
            {
                name: ("trial", np.full(len(rows), v, object if isinstance(v, str) else None))
                for name, v in added.items()
            }
        )

    def refuse_unused(self) -> None:
        for row in np.flatnonzero(~self.used):
            whose = describe_key({name: self.frame[name].iloc[row] for name in self.matched_by})
            raise InputError(f"The design has trials of {whose}, but no parameters go with them.")


def observers(
    source: Source, trials: xr.Dataset | None, model: Model | None, draws: int, seed: int = 0
) -> Iterator[Observer]:
    """Without `trials`, each fit sees its own."""
    matcher = None if trials is None else Matcher(trials)
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise InputError(f"Expected parameters, a table of them or fits, not {source!r}.")
    if isinstance(source, Mapping | pd.DataFrame) and not isinstance(source, xr.DataTree):
        if matcher is None:
            raise InputError("Given parameters need a design, such as the paradigm combitva.")
        model = (model or Model()).for_trials(matcher.trials)
        source = with_standard_names(source) if isinstance(source, pd.DataFrame) else source
        yield from _of_table(given.as_table(source, model), matcher, model)
    else:
        if model is not None:
            raise InputError("A fit knows its own model, so leave the model out.")
        count = 0
        for tree in [source] if isinstance(source, xr.DataTree) else source:
            yield from of_fit(FitView(tree), count, matcher, draws, seed)
            count += 1
        if not count:
            raise InputError("There are no fits to work from.")
    if matcher:
        matcher.refuse_unused()


def _of_table(table: pd.DataFrame, matcher: Matcher, stated: Model) -> Iterator[Observer]:
    if table.empty:
        raise InputError("The table of parameters is empty.")
    names = [n for n in table.columns if given.describes_person(n) and n not in _NOT_LABELS]
    if "subject" not in table and "subject" not in matcher.varies:
        rows = np.arange(len(table))
        conditions = [name for name in names if name in matcher.varies or name == "condition"]
        number = table.groupby(conditions, dropna=False).cumcount() if conditions else rows
        if len(table) > 1:
            table, names = table.assign(subject=number + 1), ["subject", *names]
    texts = [n for n in names if n in ("subject", "condition") or table[n].dtype.kind not in "iuf"]
    table = table.assign(**{name: labels(table[name]) for name in texts})
    if "masked" in table:
        words = labels(table["masked"]).map(flag_word)
        for word in words[~words.isin(["true", "false"])]:
            raise InputError(f"masked is {word!r}, but must be 1 or 0 (or true or false).")
        table = table.assign(masked=words == "true")
    if len(table) > 1 and (not names or table.duplicated(names).any()):
        raise InputError("Two rows of parameters are for the same subject and condition.")

    structures: dict[object, Structure] = {}
    for record in table.to_dict("records"):
        row = {str(name): value for name, value in record.items()}
        key = {name: row[name] for name in names}
        if (trials := matcher.take(key, {})) is None:
            continue
        converged = str(row.get("converged")).lower() not in ("false", "0")
        if str(row.get("problems")).startswith(NOT_FITTED):
            warnings.warn(f"Left out {describe_key(key)}, who was not fitted.", stacklevel=2)
            continue
        try:
            numbers = given.given_numbers(row, stated)
            alike = tuple(numbers), numbers.get("alphabet_size"), matcher.rows(key).tobytes()
            if alike not in structures:
                model = given.implied_model(numbers, stated)
                structures = {alike: given.given_structure(model, numbers, trials)}
            drawn = given.given_draw(structures[alike], numbers)
        except InputError as error:
            raise InputError(f"For {describe_key(key)}: {error}" if key else error) from error
        yield Observer(key, trials, structures[alike], drawn, drawn, converged)
    if not structures and matcher.used.any():
        raise InputError("Nobody in the table of parameters was fitted.")


def of_fit(
    view: FitView, number: int, matcher: Matcher | None, draws: int, seed: int
) -> Iterator[Observer]:
    rng = np.random.default_rng([seed, 2, number])
    bound, point, is_own = view.bound, None, matcher is None
    if view.method == "ml":
        drawn, point = view.draws(draws, int(rng.integers(2**63))), view.point()
    else:
        drawn = view.draws()
        drawn = drawn[rng.choice(drawn.count, draws, replace=draws > drawn.count)]
    if matcher and (task := task_name(matcher.trials)) != view.model.task:
        raise InputError(f"The fit is of {view.model.task}, but the design is for {task}.")
    if view.unidentified and matcher:
        warnings.warn(
            f"The fit could not estimate {', '.join(view.unidentified)}, so predictions for "
            "displays unlike its own are arbitrary.",
            stacklevel=2,
        )
    matcher = matcher or Matcher(view.trials)
    matcher.insist_on(bound)
    converged = view.table()["converged"].to_numpy() if view.is_group else None
    subject = bound.subject_index(bound.units)
    for unit, record in enumerate(bound.units.to_dict("records")):
        row = {str(name): value for name, value in record.items()}
        key = view.key | {name: row[name] for name in ("subject", *bound.factors)}
        if (trials := matcher.take(key, row)) is not None:
            if not is_own:
                bound.task.refuse_to_predict(trials)
            own = drawn.only_subject(subject[unit])
            is_sound = view.converged if converged is None else bool(converged[unit])
            yield Observer(key, trials, bound, own, point, is_sound, number)
