"""What every task provides, so that fitting, groups, comparison and simulation serve them all.

A task is made for one model and some planned or real trials, and does not change afterwards. It
knows nothing of formulas or subjects. It is handed `values`: each parameter's, as (cell, label)
after any axes of draws, where a cell is a set of trials that share a value. A parameter that has
no cells has one row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data.reading import Form
from tva_bayes.families.capacities import Capacity
from tva_bayes.families.catalogue import Quantity
from tva_bayes.families.maths import Array, Arrays, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.race.rows import distinct_rows
from tva_bayes.tasks.options import Options


class Edge(NamedTuple):
    """A parameter that some trials keep within a limit: beyond it they would be impossible."""

    name: str
    is_upper: bool
    softness: float = 0.0
    """On the link scale, about the width of a posterior that leans on it. A blurred edge has 0."""

    @property
    def side(self) -> int:
        return 1 if self.is_upper else -1


class Limits(NamedTuple):
    """An edge, for each of some sets of trials."""

    value: Array
    cell: Array | None


class Headroom(NamedTuple):
    """By trial, what tells whether scores are at their floor or their ceiling."""

    beyond_luck: Floats
    """Its mean is 0 for someone who sees nothing."""
    variance_of_luck: Floats
    is_rising: Flags
    """Whether an easier display would give a higher score."""


def by_row(values: Arrays, cell_of_row: Mapping[str, Array]) -> Arrays:
    """The values for rows of a table, each of which lies in one cell of each parameter."""
    return {
        name: value[..., cell_of_row[name], :] if name in cell_of_row else value
        for name, value in values.items()
    }


class Task[Shown, Observed](ABC):
    """`Shown` holds the arrays that describe some trials, and `Observed` those of the responses."""

    form: ClassVar[Form]
    shown_columns: ClassVar[tuple[str, ...]]
    """The variables of the trials that say what was shown."""
    response_column: ClassVar[str]
    observed_name: ClassVar[str]
    """What PyMC and ArviZ call the responses."""
    own_options: ClassVar[tuple[str, ...]]
    """Those that it acts on, among the options that not every task has."""
    rivals: ClassVar[tuple[dict[str, Any], ...]]
    """The options of the models that `compare` tries by default, simplest first."""
    score_label: ClassVar[str]
    """For the axis of a figure."""
    legend: ClassVar[str]
    """How to read a table of its design."""

    capacity = Capacity([], lambda *_: np.ones((1, 1)))
    """A task in which K has no part keeps this one, which has no parameters."""
    max_k = 0
    edges: Mapping[str, Edge] = {}
    blurred_edges: Mapping[str, Edge] = {}
    """Edges that can be passed, but that still shape one subject's posterior."""
    reported_as: Mapping[str, tuple[str, float]] = {}
    """Parameters that stand for another quantity: its name, and the factor that gives it."""

    def __init__(
        self, options: Options, trials: xr.Dataset, *, group: bool, is_given: bool = False
    ) -> None:
        """`options` have been through `resolve`. The parameters of a task that `is_given` them
        need not be ones that these trials could tell apart."""
        self.options, self.is_group = options, group
        self.parameters: dict[str, Parameter] = {}
        self.fixed: dict[str, Floats] = {}
        self.notes: list[str] = []

    def include(self, parameters: Iterable[Parameter]) -> None:
        """Add parameters, with the model's priors, bounds and fixed values."""
        for parameter in parameters:
            name, options = parameter.name, self.options
            if name in options.fixed:
                self.fixed[name] = self.fixed_value(parameter, np.atleast_1d(options.fixed[name]))
            else:
                bounds = tuple(options.bounds.get(name, ())) or None
                self.parameters[name] = parameter.customised(options.priors.get(name), bounds)

    def fixed_value(self, parameter: Parameter, value: Floats) -> Floats:
        if len(value) != parameter.size and (len(value) != 1 or parameter.is_histogram):
            raise InputError(
                f"{parameter.name} is fixed at {len(value)} values, but has {parameter.size} here."
            )
        if parameter.is_histogram:
            if (value < 0).any() or abs(value.sum() - 1) > 1e-3:
                raise InputError("A fixed m must hold probabilities, from K = 1, that sum to 1.")
            return np.asarray(value / value.sum())
        if not parameter.admits(value):
            raise InputError(
                f"{parameter.name} cannot be fixed at {self.options.fixed[parameter.name]}: it "
                f"lies between {parameter.lower:g} and {parameter.upper:g}."
            )
        return np.resize(value, parameter.size)

    def has(self, name: str) -> bool:
        return name in self.parameters or name in self.fixed

    def histogram(self, values: Arrays, maths: Maths, *, lapses: bool = True) -> Array:
        """P(K = k) from k = 0."""
        only = np.eye(self.max_k + 1)
        if self.max_k == self.capacity.lowest:
            m = only[-1:]
        else:
            m = self.capacity.histogram(values, self.max_k, maths)
        return m + values["lapse"] * (only[0] - m) if lapses and "lapse" in values else m

    # The parameters

    @staticmethod
    @abstractmethod
    def parameter_names(options: Options) -> list[str]:
        """Before any trials are known."""

    @staticmethod
    @abstractmethod
    def label(options: Options) -> str:
        """What reports call a model that has no name."""

    @property
    def families(self) -> dict[str, str]:
        """Those of K and t0, for a table. Each is blank if it has no part."""
        return {"capacity": "", "threshold": ""}

    @property
    def variability(self) -> tuple[str, ...]:
        """The parameters that say how trials differ from each other."""
        return (*self.capacity.names, "lapse")

    @staticmethod
    def aliases(options: Options) -> dict[str, str]:
        """The parameters that a formula acts on when it names a quantity."""
        return {}

    @staticmethod
    def for_study[T: Options](options: T, trials: xr.Dataset) -> T:
        """The options with any choices that all of a study's subjects must share."""
        return options

    @staticmethod
    def resolve[T: Options](options: T, trials: xr.Dataset, *, group: bool) -> tuple[T, list[str]]:
        """The options with the choices that they leave to the trials, and notes on those."""
        return options, []

    @property
    @abstractmethod
    def signature(self) -> object:
        """With `parameters` and `fixed`, all that shapes the compiled code. Its repr is used."""

    @abstractmethod
    def quantities(self, values: Arrays, maths: Maths) -> dict[str, Quantity]:
        """What people report, in their order, for values that all have the same rows."""

    def sources(self, quantity: str) -> list[str]:
        """The estimated parameters that a quantity follows from."""
        return [quantity] if quantity in self.parameters else []

    @abstractmethod
    def sentences(self) -> list[str]:
        """The model in words."""

    # The trials

    @staticmethod
    @abstractmethod
    def cells(trials: xr.Dataset) -> pd.DataFrame:
        """What figures and checks group the trials by.

        The first column, `display`, names a series, and scores are drawn against the last.
        """

    @abstractmethod
    def arrange(self, trials: xr.Dataset, cell_of_trial: Mapping[str, Integers]) -> Shown:
        """Any trials, fitted or not, so that nothing is computed twice."""

    @abstractmethod
    def observe(self, shown: Shown, trials: xr.Dataset) -> Observed:
        """Nested named tuples and dictionaries of arrays. Compiled code is bound to them."""

    @abstractmethod
    def responses(self, trials: xr.Dataset) -> xr.Dataset:
        """The variables that the likelihood explains."""

    @staticmethod
    @abstractmethod
    def scores(responses: Mapping[Any, Any]) -> Integers:
        """One number for each trial, from trials or from what `simulate` gives."""

    def measures(self, responses: Mapping[Any, Any]) -> dict[str, Integers]:
        """The scores that figures show, by name if there are several."""
        return {"": self.scores(responses)}

    @abstractmethod
    def kinds(self, shown: Shown) -> Floats:
        """A row for each trial. Trials with equal rows have the same predictions."""

    def refuse_uninformative(self, trials: xr.Dataset) -> None:
        """Raise if the responses leave nothing to estimate."""
        return

    def refuse_mistakes(self, trials: xr.Dataset) -> None:
        """Raise if the responses seem to be coded otherwise than the model takes them."""
        return

    def refuse_to_predict(self, trials: xr.Dataset) -> None:
        """Raise if these trials depend on something that the fitted ones could not tell."""
        return

    # The likelihood and its predictions

    @abstractmethod
    def log_likelihood(self, values: Arrays, observed: Observed, maths: Maths) -> Array:
        """Each trial's. Arrays have one leading axis of draws, and tensors have none."""

    def total_log_likelihood(self, values: Arrays, observed: Observed, maths: Maths) -> Array:
        """For one draw."""
        return self.log_likelihood(values, observed, maths).sum()

    @abstractmethod
    def expected_scores(self, values: Arrays, shown: Shown) -> Floats: ...

    def expected_measures(self, values: Arrays, shown: Shown) -> dict[str, Floats]:
        return {"": self.expected_scores(values, shown)}

    @abstractmethod
    def simulate(
        self, values: Arrays, shown: Shown, draws: int, rng: np.random.Generator
    ) -> Arrays:
        """The variables of `responses`, with draws on the first axis."""

    @abstractmethod
    def observe_in_pymc(
        self, values: Arrays, observed: Observed, shown: Shown, trials: xr.Dataset
    ) -> None:
        """Add the observed variable to the current PyMC model."""

    # Judging a fit

    @abstractmethod
    def features(self, values: Arrays, shown: Shown) -> list[Floats]:
        """All that the responses depend on, each as (draw, ·, ·), for `identification`."""

    def judge_unidentified(self, columns: list[str]) -> list[str]:
        """The columns to leave blank, given those that the `features` do not settle."""
        return columns

    @abstractmethod
    def headroom(self, values: Arrays, shown: Shown, trials: xr.Dataset) -> Headroom: ...

    def summary(self, trials: xr.Dataset, predicted: Floats, unit: Integers) -> pd.DataFrame:
        """A row for each unit of trials, on how well the `predicted` scores match.

        R² is the squared correlation of mean scores over each subject's own `cells`, each weighted
        by its trials.
        """
        cell = np.zeros(len(unit), np.int64)
        for rows in pd.Series(cell).groupby(trials["subject"].values).indices.values():
            own = self.cells(trials.isel(trial=rows) if len(rows) < len(unit) else trials)
            codes = [pd.factorize(own[name])[0] for name in own]
            cell[rows] = distinct_rows(np.column_stack(codes))[1]
        first, cell = distinct_rows(np.column_stack([unit, cell]))
        count, whose = np.bincount(cell), unit[first]

        def centred(values: Floats | Integers) -> Floats:
            overall = np.bincount(unit, values) / np.bincount(unit)
            return np.asarray(np.sqrt(count) * (np.bincount(cell, values) / count - overall[whose]))

        x, y = centred(self.scores(trials)), centred(predicted)
        xy, xx, yy = (np.bincount(whose, product) for product in (x * y, x * x, y * y))
        with np.errstate(invalid="ignore", divide="ignore"):
            r_squared = np.where(np.bincount(whose) > 2, xy**2 / (xx * yy), np.nan)
        return pd.DataFrame({"trials": np.bincount(unit), "r_squared": r_squared})

    def is_at_capacity_limit(self, columns: Arrays) -> Flags:
        """From columns of the estimates, whether K is mostly as large as the model allows."""
        return np.asarray(columns[f"m{self.max_k}"] > (1 - columns.get("lapse", 0)) / 2)

    def rough_capacities(self, trials: xr.Dataset, subject: Integers) -> Floats:
        """About the most that each subject stores. It only helps the sampler of a group."""
        scores = pd.Series(self.scores(trials)).groupby(subject)
        return scores.quantile(0.95, interpolation="lower").to_numpy(float)

    # For tasks whose likelihood has edges or kinks

    has_many_peaks = False
    has_kinks = False

    def limits(
        self, edge: Edge, value_of: Callable[[str], Array], observed: Observed, maths: Maths
    ) -> Limits:
        raise NotImplementedError

    def blur(self, base: Arrays) -> Array:
        """How far a blurred edge is blurred, as (…, 1)."""
        raise NotImplementedError

    def lone_trials(
        self, edge: Edge, observed: Observed, shown: Shown, trials: xr.Dataset
    ) -> tuple[Integers, Integers]:
        """The trials that alone set one of the `limits`, and which of them each sets."""
        raise NotImplementedError

    def starts(
        self,
        base: Arrays,
        pieces: Callable[[str, Floats], Floats],
        parameters: Mapping[str, Parameter],
        trials: xr.Dataset,
        shown: Shown,
    ) -> Iterator[Arrays]:
        """Changes to some values, from each of which a maximum should be sought.

        `pieces` gives a value of a parameter between each two of some kinks.
        """
        yield {}
