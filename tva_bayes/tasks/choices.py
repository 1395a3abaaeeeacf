"""What the tasks share in which a trial ends in one of a few answers, numbered from 0.

Such a task gives each answer's `chances`. The likelihood, simulation and predictions follow.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data import notes
from tva_bayes.data.checks import TrialCheck, summarised
from tva_bayes.data.suspects import odd_subjects_and_levels
from tva_bayes.data.values import MISSING, Places, flag_word, listing, map_distinct
from tva_bayes.families.maths import NUMPY, Array, Arrays, Maths, tensor_maths
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.task import Headroom, Task

_CLEARLY = 4.0  # Standard errors. Guessing gets that far in one of 30,000 sets of trials.
_BARELY = 2.0
_MOST_FEATURES = 3000


class Shown(NamedTuple):
    distinct: Any
    """The task's arrays for each distinct kind of trial."""
    kind: Integers
    """Each trial's."""
    kinds: int


class Observed(NamedTuple):
    distinct: Any
    place: Array
    """Of each pair of an answer and a kind that occurs, among the `chances` end to end."""
    count: Array
    pair: Array
    """Each trial's."""


def is_unanswered(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin([*MISSING, "[]"])


def read_answers(
    cells: pd.Series, name: str, words: Mapping[str, int], meaning: str, places: Places
) -> Integers:
    """1 and 0 in any spelling, or one of some `words`."""
    codes = {"true": 1, "false": 0, **words}
    found = map_distinct(cells, lambda cell: flag_word(cell.lower().replace(",", ".")))
    places.refuse(
        ~found.isin(codes),
        lambda row: (
            f"{name} is {cells.iloc[row][:40]!r}, but must be {meaning}. Other codes can be "
            f"replaced, as in {option('recode', {name: {cells.iloc[row][:40]: 0}})}."
        ),
    )
    return np.asarray(found.map(codes), np.int64)


class ChoiceTask(Task[Shown, Observed], ABC):
    response_column = observed_name = "response"
    paradigm: ClassVar[pd.DataFrame]
    """A usual design, with a row for each kind of trial and its number of `trials`."""
    backwards: ClassVar[str]
    """What to tell the user of some subjects, `{}`, whose answers run against the `signal`."""

    @abstractmethod
    def arrange_distinct(self, trials: xr.Dataset, cell_of_trial: Mapping[str, Integers]) -> Any:
        """Nested named tuples and dictionaries of arrays, for trials that are all different."""

    @abstractmethod
    def chances(self, values: Arrays, distinct: Any, maths: Maths) -> list[Array]:
        """Of each answer, as (…, kind)."""

    @staticmethod
    @abstractmethod
    def signal(trials: xr.Dataset) -> Floats:
        """For each trial, 1 if the right answer is 1, −1 if it is 0, and else 0."""

    @abstractmethod
    def is_rising(self, values: Arrays, distinct: Any) -> Flags:
        """For each kind, whether a faster race would change the answers."""

    @classmethod
    def turning_advice(cls) -> str:
        return f"If the responses are swapped, use {option('recode', {'response': {0: 1, 1: 0}})}."

    def arrange(self, trials: xr.Dataset, cell_of_trial: Mapping[str, Integers]) -> Shown:
        columns = [*(trials[name].values for name in self.shown_columns), *cell_of_trial.values()]
        first, kind = distinct_rows(np.column_stack(columns))
        cells = {name: cell[first] for name, cell in cell_of_trial.items()}
        return Shown(self.arrange_distinct(trials.isel(trial=first), cells), kind, len(first))

    def kinds(self, shown: Shown) -> Floats:
        return shown.kind[:, None].astype(float)

    def observe(self, shown: Shown, trials: xr.Dataset) -> Observed:
        places = trials["response"].values * shown.kinds + shown.kind
        place, pair, count = np.unique(places, return_inverse=True, return_counts=True)
        return Observed(shown.distinct, place, count.astype(float), pair)

    def responses(self, trials: xr.Dataset) -> xr.Dataset:
        return trials[["response"]]

    @staticmethod
    def scores(responses: Mapping[Any, Any]) -> Integers:
        return np.asarray(np.equal(np.asarray(responses["response"]), 1), np.int64)

    def _log_chances(self, values: Arrays, observed: Observed, maths: Maths) -> Array:
        chances = maths.join(self.chances(values, observed.distinct, maths))
        with np.errstate(divide="ignore"):
            return maths.log(chances[..., observed.place])

    def log_likelihood(self, values: Arrays, observed: Observed, maths: Maths) -> Array:
        return self._log_chances(values, observed, maths)[..., observed.pair]

    def total_log_likelihood(self, values: Arrays, observed: Observed, maths: Maths) -> Array:
        return (self._log_chances(values, observed, maths) * observed.count).sum()

    def expected_scores(self, values: Arrays, shown: Shown) -> Floats:
        return np.asarray(self.chances(values, shown.distinct, NUMPY)[1][..., shown.kind])

    def simulate(
        self, values: Arrays, shown: Shown, draws: int, rng: np.random.Generator
    ) -> Arrays:
        luck = rng.random((draws, len(shown.kind)))
        answer, below = np.zeros(luck.shape, np.int64), 0.0
        for chance in self.chances(values, shown.distinct, NUMPY)[:-1]:
            below = below + chance
            answer += luck >= np.asarray(below)[..., shown.kind]
        return {"response": answer}

    def observe_in_pymc(
        self, values: Arrays, observed: Observed, shown: Shown, trials: xr.Dataset
    ) -> None:
        import pymc as pm

        chances = pm.math.stack(self.chances(values, observed.distinct, tensor_maths()), axis=-1)
        answers = trials["response"].values
        pm.Categorical("response", p=chances[shown.kind], observed=answers, dims="trial")

    def features(self, values: Arrays, shown: Shown) -> list[Floats]:
        some = np.random.default_rng(0).permutation(shown.kinds)[:_MOST_FEATURES]
        return [chance[..., some, None] for chance in self.chances(values, shown.distinct, NUMPY)]

    def headroom(self, values: Arrays, shown: Shown, trials: xr.Dataset) -> Headroom:
        agreement = self._agreement(trials, [trials["subject"].values])
        return Headroom(*agreement, self.is_rising(values, shown.distinct)[shown.kind])

    @classmethod
    def _agreement(cls, trials: xr.Dataset, groups: list[Any]) -> tuple[Floats, Floats]:
        """Each trial's part in the covariance of signal and answer, and its variance in a guess."""
        answer = np.array([0.0, 1.0, 0.5])[trials["response"].values]
        frame = pd.DataFrame({"signal": cls.signal(trials), "answer": answer})
        centred = frame - frame.groupby(groups).transform("mean")
        variance = (centred["answer"] ** 2).groupby(groups).transform("mean")
        parts = centred["signal"] * centred["answer"], centred["signal"] ** 2 * variance
        return parts[0].to_numpy(), parts[1].to_numpy()

    @classmethod
    def _z_scores(cls, trials: xr.Dataset, *names: str) -> pd.Series:
        """For each level of some columns, how clearly the answers follow the signal."""
        groups = [trials[name].values for name in names]
        covariance, variance = (
            pd.Series(x).groupby(groups).sum() for x in cls._agreement(trials, groups)
        )
        return (covariance / np.sqrt(variance)).fillna(0)

    @classmethod
    def _backwards(cls, trials: xr.Dataset) -> str:
        """A sentence on any answers that clearly run the wrong way."""
        overall, by_condition = (
            cls._z_scores(trials, "subject", *more) for more in ([], ["condition"])
        )
        names = list(overall.index[overall < -_CLEARLY])
        names += [
            f"{subject} (condition {condition})"
            for subject, condition in by_condition.index[by_condition < -_CLEARLY]
            if subject not in names
        ]
        if overall.sum() < -_CLEARLY * np.sqrt(len(overall)) and len(overall) > 1:
            names = ["the study as a whole"]
        return f"{cls.backwards.format(listing(names))} {cls.turning_advice()}" if names else ""

    def refuse_mistakes(self, trials: xr.Dataset) -> None:
        if text := self._backwards(trials):
            raise InputError(text)

    def refuse_uninformative(self, trials: xr.Dataset) -> None:
        if len(np.unique(trials["response"].values)) < 2:
            raise InputError("The answer is the same on every trial, so nothing can be estimated.")

    @classmethod
    def design_problems(cls, trials: xr.Dataset) -> Iterator[str]:
        """What `check` says of the displays."""
        yield from ()

    @classmethod
    def check(cls, trials: xr.Dataset, keys: pd.DataFrame) -> TrialCheck:
        cells, signal, answer = cls.cells(trials), cls.signal(trials), trials["response"].values
        rows = cells.assign(
            **{name: trials[name].values for name in ("subject", "condition")},
            score=cls.scores(trials),
            correct=np.where(signal == 0, np.nan, answer == (signal > 0)),
        )
        named = ["condition"] if (rows["condition"] != "").any() else []
        shown = [name for name in cells.columns if name != "display" or cells[name].any()]
        share = {cls.score_label.lower(): ("score", "mean")}
        problems = [*cls.design_problems(trials), cls._backwards(trials)]
        z = cls._z_scores(trials, "subject")
        if len(unclear := z.index[z.between(-_CLEARLY, _BARELY)]):
            problems.append(
                f"The answers are hardly better than guesses for {listing(unclear)}, so their "
                "trials say little about the parameters."
            )
        about = rows.assign(score=answer + 3 * (signal + 1))
        problems += odd_subjects_and_levels(trials, about, list(cells.columns))
        return TrialCheck(
            tuple(notes(trials)),
            summarised(rows, keys, [*named, shown[-1]], subjects=("subject", "nunique")),
            summarised(rows, keys, shown, **share),
            summarised(rows, keys, ["subject"], **share, correct=("correct", "mean")),
            tuple(filter(None, problems)),
        )
