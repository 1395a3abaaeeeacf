"""Change detection: a display is shown, and then one item or all, which may have changed.

With p the chance that the probed item was stored, and `bias` that of saying "change" in ignorance:

    test     P("change") after a change     after none
    probe    p + (1 − p)·bias               (1 − p)·bias
    whole    p + (1 − p)·bias               bias
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data import MAX_ITEMS, covariate_frame, display_types, exposure_levels
from tva_bayes.data.dataset import check_exposure, check_items
from tva_bayes.data.files.header import REPORT_ROLES, Roles
from tva_bayes.data.files.sources import Collector
from tva_bayes.data.parsing.exposures import in_ms, read_times, refuse_other_units
from tva_bayes.data.reading import Form, Parsed, Reading, without
from tva_bayes.data.symbols import joined, read_items
from tva_bayes.data.values import Places, flags, numbers
from tva_bayes.families.answers import BIAS
from tva_bayes.families.catalogue import Quantity
from tva_bayes.families.maths import NUMPY, Array, Arrays, Maths
from tva_bayes.families.parameter import Parameter
from tva_bayes.race.rows import Rows, arrange, roles_of
from tva_bayes.tasks.choices import ChoiceTask, Observed, Shown, is_unanswered, read_answers
from tva_bayes.tasks.options import Options
from tva_bayes.tasks.racing import displays
from tva_bayes.tasks.racing.kernel import log_probabilities
from tva_bayes.tasks.racing.parameters import (
    RACE_OPTIONS,
    RaceTask,
    lapses_by_default,
    single_exposures,
)
from tva_bayes.tasks.task import Edge, Limits, by_row

TESTS = {"probe": "a single probe", "whole": "the whole display"}
LONG_EXPOSURE = 500.0
"""If no exposure is shorter, in ms, every race is taken to finish."""

_WORDS = {"change": 1, "changed": 1, "different": 1, "same": 0, "no change": 0, "nochange": 0}
_SHARED_ROLES = ("response", "subject", "condition", "exposure", "masked", "distractors")
_ROLES = Roles(
    {"set_size": ("setsize",), "change": (), "targets": (), "probe": ("probe_position",)}
    | {role: REPORT_ROLES.spellings[role] for role in _SHARED_ROLES},
    (("set_size", "targets"), ("change",), ("response",)),
)


def _parse(rows: pd.DataFrame, reading: Reading, collector: Collector) -> Parsed:
    told = collector.notes
    rows = without(rows, is_unanswered(rows["response"]), "a response", told)
    places = Places.of(rows)
    change, response = (
        read_answers(rows[name], name, _WORDS, "1 for a change or 0 for none", places)
        for name in ("change", "response")
    )
    exposure = np.full(len(rows), np.inf)
    if "exposure" in rows:
        exposure = read_times(rows["exposure"], "exposure", reading.exposure_unit, places)
        if reading.exposure_unit is None:
            title = str(reading.columns.get("exposure", ""))
            refuse_other_units(rows, exposure, np.nan * exposure, title)
        exposure = in_ms(exposure, "exposure", reading.exposure_unit, reading.refresh_rate, told)
        check_exposure(exposure := exposure + reading.exposure_offset, places)
    elif reading.exposure_offset or reading.exposure_unit:
        raise InputError("An option is about the exposures, but there is no column exposure.")
    target, distractor, probe = _displays(rows, change == 1, places)
    variables = {"exposure": exposure, "masked": flags(rows["masked"], "masked", places)}
    variables |= {"response": response, "target": target, "distractor": distractor}
    variables |= {"set_size": target.sum(axis=1), "probe_position": probe, "change": change}
    return Parsed(rows.drop(columns="probe") if "targets" in rows else rows, variables)


def _displays(rows: pd.DataFrame, changes: Flags, places: Places) -> tuple[Flags, Flags, Integers]:
    """The targets, the distractors and the probe's position, which is 0 where it is not given."""
    if "targets" not in rows:
        places.refuse(
            ~rows["distractors"].str.fullmatch("0*"),
            "distractors need their positions, with those of the targets and of the probe.",
        )
        size = numbers(rows["set_size"])
        places.refuse(
            ~np.isin(size, range(1, MAX_ITEMS + 1)),
            lambda row: (
                f"set_size is {rows['set_size'].iloc[row][:40]!r}, but must be a whole number "
                f"from 1 to {MAX_ITEMS}."
            ),
        )
        target = np.arange(size.max()) < size[:, None]
        return target, np.zeros_like(target), np.zeros(len(rows), np.int64)

    if "probe" not in rows:
        raise InputError(
            f"Displays need the probe's position. Name its column with "
            f"{option('columns', {'probe': 'NAME'})}, or go by set_size alone with "
            f"{option('columns', {'targets': 'none'})}."
        )
    _, target, distractor = read_items(rows["targets"], rows["distractors"], places)
    check_items(target, distractor, places)
    if "set_size" in rows:
        counts = np.column_stack([target.sum(axis=1), (target | distractor).sum(axis=1)])
        disagrees = (counts != numbers(rows["set_size"])[:, None]).all(axis=1)
        places.refuse(disagrees, "set_size is not the number of items in the display.")
    probe = np.where(is_unanswered(rows["probe"]), 0, numbers(rows["probe"]))
    is_on_target = (target & (probe[:, None] == np.arange(1, target.shape[1] + 1))).any(axis=1)
    places.refuse(
        ~is_on_target & (changes | (probe != 0)),
        lambda row: (
            f"probe is {rows['probe'].iloc[row][:40]!r}, but must be the position of a target, "
            "counting from 1."
        ),
    )
    return target, distractor, probe.astype(np.int64)


def _has_positions(trials: xr.Dataset) -> bool:
    return bool(trials["probe_position"].values.any())


def _is_brief(trials: xr.Dataset) -> bool:
    return bool((trials["exposure"].values < LONG_EXPOSURE).any())


def _tells_speed(trials: xr.Dataset) -> bool:
    """With one exposure each, people's speed cannot be told from a K that varies."""
    return _is_brief(trials) and not single_exposures(trials)


def _as_table(trials: xr.Dataset) -> pd.DataFrame:
    table = covariate_frame(trials).drop(columns=["file", "line"])
    if np.isinf(table["exposure"]).all():
        table = table.drop(columns=["exposure", "masked"])
    if not _has_positions(trials):
        return table.drop(columns="probe_position")
    shown = {f"{name}s": trials[name].values for name in ("target", "distractor")}
    return table.assign(**{k: joined(np.where(v, k[0].upper(), "0")) for k, v in shown.items()})


class Distinct(NamedTuple):
    """Each has a row for each kind of trial, or says where to find it."""

    tables: displays.Tables
    rows: Rows | None
    """For the kernel, unless all items are alike and every race finishes."""
    row_of_m: Array
    overflow: Array
    """(kind, K): the share of items that find no room."""
    items: Array
    change: Array
    cell_of_row: Arrays
    """Of the bias."""


class ChangeObserved(NamedTuple):
    distinct: Distinct
    place: Array
    count: Array
    pair: Array
    highest_k: Array
    """For each histogram, the fewest items with which an error was made."""


class ChangeDetection(ChoiceTask, RaceTask):
    shown_columns = ("exposure", "masked", "target", "distractor", "probe_position", "change")
    own_options = (*RACE_OPTIONS, "test", "timed")
    rivals = (
        {"capacity": "traditional", "lapses": True},
        {"capacity": "free", "lapses": False},
    )
    score_label = "Share of “change” answers"
    legend = "The set size is the number of targets. Any exposures are in ms."
    backwards = "The answer is “change” more often without a change than with one, for {}."
    paradigm = pd.DataFrame(
        {"set_size": [2, 2, 4, 4, 6, 6, 8, 8], "change": [0, 1] * 4, "trials": 40}
    )
    form = Form(
        "change detection",
        _ROLES,
        ("unmasked", "exposure_offset"),
        (
            *("subject", "condition", "file", "line", "response", "set_size"),
            *shown_columns,
        ),
        _parse,
        lambda trials, keys: ChangeDetection.check(trials, keys),
        _as_table,
    )

    def __init__(
        self, options: Options, trials: xr.Dataset, *, group: bool, is_given: bool = False
    ) -> None:
        self.is_timed, self.has_positions = bool(options.timed), _has_positions(trials)
        super().__init__(options, trials, group=group, is_given=is_given)
        self.is_by_count = not (self.is_timed or self.has("w") or self.has("alpha"))
        self.never_errs = not (self.is_timed or options.lapses) and self.capacity.lowest > 0
        if self.never_errs and options.capacity == "traditional" and "K" in self.parameters:
            self.edges = {"K": Edge("K", True, 0.1)}
        self.notes.append(f"The test is taken to be {TESTS[options.test]}.")

    @staticmethod
    def parameter_names(options: Options) -> list[str]:
        return [*RaceTask.parameter_names(options), "bias"]

    @staticmethod
    def label(options: Options) -> str:
        return f"{options.capacity} K"

    @staticmethod
    def resolve[T: Options](options: T, trials: xr.Dataset, *, group: bool) -> tuple[T, list[str]]:
        if (lapses := options.wants("lapse")) is None:
            lapses = lapses_by_default(options, trials, group=group)
        timed, notes = _tells_speed(trials) if options.timed is None else options.timed, []
        if options.timed is None and not timed and _is_brief(trials):
            notes.append(
                "With one exposure, every item is taken to have had time. If a mask cut processing "
                "short, K is the number of items stored by then."
            )
        options = options.replace(lapses=lapses, timed=timed and _is_brief(trials))
        if _has_positions(trials):
            return options, notes
        by_place = options.weights == "region" or options.speed != "shared"
        if by_place or "w" in (*options.fixed, *options.priors, *options.with_formulas):
            raise InputError("Parameters by position need the displays and the probe's position.")
        return options.replace(weights="equal"), notes

    def for_responses(self) -> list[Parameter]:
        return [BIAS]

    @property
    def signature(self) -> object:
        return super().signature, self.options.test

    def quantities(self, values: Arrays, maths: Maths) -> dict[str, Quantity]:
        found = super().quantities(values, maths)
        return {"K": found["K"], "bias": Quantity(values["bias"])} | found

    def sentences(self) -> list[str]:
        source = "Gillebert et al., 2012" if self.is_timed else "Rouder et al., 2008"
        first = (
            f"The task is change detection ({source}), and the test is {TESTS[self.options.test]}."
        )
        found = [first, *super().sentences()]
        if not self.is_timed:
            found.append("Every item has time to be processed, so C and t0 have no part.")
        return [*found, "Someone who does not know answers “change” with the probability bias."]

    @staticmethod
    def cells(trials: xr.Dataset) -> pd.DataFrame:
        change = np.where(trials["change"].values == 1, "change", "no change")
        masked, exposure = trials["masked"].values, trials["exposure"].values
        if _is_brief(trials) and np.ptp(levels := exposure_levels(exposure)) > 0:
            display = display_types(trials) + ", " + change
            return pd.DataFrame({"display": display, "masked": masked, "exposure": levels})
        others = trials["distractor"].values.sum(axis=1)
        display = np.where(others > 0, change + ", with " + others.astype(str) + "D", change)
        return pd.DataFrame({"display": display, "set_size": trials["set_size"].values})

    @staticmethod
    def signal(trials: xr.Dataset) -> Floats:
        return np.asarray(2.0 * trials["change"].values - 1)

    @classmethod
    def design_problems(cls, trials: xr.Dataset) -> Iterator[str]:
        if np.ptp(trials["change"].values) == 0:
            yield "Without trials both with and without a change, K cannot be told from the bias."

    def refuse_to_predict(self, trials: xr.Dataset) -> None:
        displays.refuse_other_exposures(self, trials)
        if _tells_speed(trials) and not self.is_timed:
            raise InputError("The fit has no C or t0, so it cannot tell brief exposures apart.")
        if self.has("w") and not _has_positions(trials):
            raise InputError("The weights differ by position, so give the displays and the probe.")

    def is_at_capacity_limit(self, columns: Arrays) -> Flags:
        """The share of the largest K is seldom known, but the mean is."""
        return np.asarray(columns["K"] > self.max_k - 0.5)

    def rough_capacities(self, trials: xr.Dataset, subject: Integers) -> Floats:
        """A little more than Cowan's K."""
        is_right = trials["response"].values == trials["change"].values
        each = pd.Series((2 * is_right - 1) * trials["set_size"].values)
        return np.asarray(each.groupby(subject).mean() + 2)

    def arrange_distinct(
        self, trials: xr.Dataset, cell_of_trial: Mapping[str, Integers]
    ) -> Distinct:
        shown, rows = displays.arrange(self, trials, cell_of_trial), None
        present, probe = shown.target | shown.distractor, trials["probe_position"].values
        if self.options.test == "probe" and self.has_positions and _has_positions(trials):
            Places.of(trials).refuse(
                probe == 0,
                f"the probe is missing. If the whole display was the test, use "
                f"{option('test', 'whole')}.",
            )
        if not self.is_by_count:
            # p is the chance of reporting the probed item, had all others been distractors.
            place = np.where(probe > 0, probe - 1, shown.target.argmax(axis=1))
            is_probed = np.arange(present.shape[1]) == place[:, None]
            roles = roles_of(present, present & ~is_probed, is_probed)
            rows = arrange(roles, shown.row, shown.exposure, (*shown.lengths, self.max_k + 1))
        items = present.sum(axis=1).astype(float)
        overflow = np.maximum(1 - np.arange(self.max_k + 1) / items[:, None], 0)
        cells = {name: cell for name, cell in cell_of_trial.items() if name == "bias"}
        row_of_m, change = shown.row[:, displays.HISTOGRAMS], trials["change"].values * 1.0
        return Distinct(shown.tables, rows, row_of_m, overflow, items, change, cells)

    def _unstored(self, values: Arrays, distinct: Distinct, maths: Maths) -> Array:
        """1 − p."""
        if distinct.rows is None:
            m = maths.array(self.histogram(by_row(values, distinct.tables.cell_of_row), maths))
            return (m[..., distinct.row_of_m, :] * distinct.overflow).sum(axis=-1)

        def tables_of(values: Arrays) -> list[Array]:
            return [*displays.race(self, values, distinct.tables, maths), np.empty(0)]

        logp = log_probabilities(self, values, tables_of, distinct.rows, maths)
        return maths.maximum(1 - maths.exp(logp), 0.0)

    def chances(self, values: Arrays, distinct: Distinct, maths: Maths) -> list[Array]:
        unstored, change = self._unstored(values, distinct, maths), distinct.change
        bias = by_row({"bias": values["bias"]}, distinct.cell_of_row)["bias"][..., 0]
        # In a whole display, the items that were stored do not show that no other has changed.
        guesses = unstored if self.options.test == "probe" else 1 - change + change * unstored
        knows = 1 - guesses
        return [knows * (1 - change) + guesses * (1 - bias), knows * change + guesses * bias]

    def is_rising(self, values: Arrays, distinct: Distinct) -> Flags:
        if distinct.rows is None:
            return np.zeros(len(distinct.items), bool)
        rows = distinct.rows._replace(
            exposure=np.full_like(distinct.rows.exposure, displays.ENDLESS)
        )
        (stored,), (most,) = (
            1 - self._unstored(values, each, NUMPY)
            for each in (distinct, distinct._replace(rows=rows))
        )
        return np.asarray(stored < displays.CEILING * most)

    def _errors(self, trials: xr.Dataset) -> Flags:
        """The answers that show that the probed item was not stored."""
        change = trials["change"].values
        is_wrong = trials["response"].values != change
        return np.asarray(is_wrong if self.options.test == "probe" else is_wrong & (change == 1))

    def observe(self, shown: Shown, trials: xr.Dataset) -> Any:
        distinct, errors = shown.distinct, self._errors(trials)
        items, row = distinct.items[shown.kind], distinct.row_of_m[shown.kind]
        if self.never_errs:
            least = (
                self.fixed["K"][0] if "K" in self.fixed and "m" not in self.capacity.names else 1
            )
            Places.of(trials).refuse(
                errors & (items <= least),
                "the answer is wrong, though all the items fit in memory. Let the model have "
                f"lapses, with {option('lapses')}.",
            )
        highest = np.full(distinct.row_of_m.max(initial=0) + 1, self.max_k + 1.0)
        np.minimum.at(highest, row[errors], items[errors])
        found: Observed = super().observe(shown, trials)
        return ChangeObserved(*found, highest)

    def limits(
        self, edge: Edge, value_of: Callable[[str], Array], observed: Any, maths: Maths
    ) -> Limits:
        return Limits(observed.highest_k, observed.distinct.tables.cell_of_row.get("K"))

    def lone_trials(
        self, edge: Edge, observed: Any, shown: Shown, trials: xr.Dataset
    ) -> tuple[Integers, Integers]:
        row = shown.distinct.row_of_m[shown.kind]
        at_limit = self._errors(trials) & (
            shown.distinct.items[shown.kind] == observed.highest_k[row]
        )
        alone = np.flatnonzero(at_limit & (np.bincount(row, at_limit)[row] == 1))
        return alone, row[alone]

    def starts(
        self, base: Arrays, pieces: Callable[[str, Floats], Floats], *_: Any
    ) -> Iterator[Arrays]:
        yield from self.capacity_starts(base, pieces)
