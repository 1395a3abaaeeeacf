"""Temporal-order judgement: a probe races a reference, and people say which came first.

The SOA is the probe's onset less the reference's, so it is negative if the probe came first. With
rates vp = C·w and vr = C·(1 − w), the probe's finishing time less the reference's has

    F(y) = w·exp(vr·y) for y ≤ 0,        1 − (1 − w)·exp(−vp·y) otherwise

(Tünnermann, Petersen and Scharlau, 2015). The probe is seen first with probability
F(−window − SOA − tau), and the reference with 1 − F(window − SOA − tau).
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Flags, Floats, Integers
from tva_bayes.common.errors import InputError
from tva_bayes.data import covariate_frame, exposure_levels
from tva_bayes.data.files.header import REPORT_ROLES, Roles
from tva_bayes.data.files.sources import Collector
from tva_bayes.data.parsing.exposures import in_ms, read_times
from tva_bayes.data.reading import Form, Parsed, Reading, without
from tva_bayes.data.values import Places, numbers
from tva_bayes.families.answers import PROBE_WEIGHT, THRESHOLD_DIFFERENCE, WINDOW
from tva_bayes.families.capacities import LAPSE, TYPICAL_LAPSE
from tva_bayes.families.catalogue import Quantity
from tva_bayes.families.maths import NUMPY, Array, Arrays, Maths
from tva_bayes.families.rates import SPEED
from tva_bayes.race.rows import PER_MS
from tva_bayes.tasks.choices import ChoiceTask, Shown, is_unanswered, read_answers
from tva_bayes.tasks.options import Options
from tva_bayes.tasks.task import by_row

REFERENCE, PROBE, SIMULTANEOUS = range(3)
LONGEST_SOA = 5000.0
MOST_COUNTED = 2_000_000

_DIRECTION = "A negative SOA means that the probe came first."
_WORDS = {
    "probe": PROBE,
    "reference": REFERENCE,
    "simultaneous": SIMULTANEOUS,
    "same": SIMULTANEOUS,
}
_COUNTS = ("repetitions", "probe_first_count", "simultaneous_count")
_ROLES = Roles(
    {"soa": ("soa_ms",), "condition": ("condition_id",)}
    | {role: REPORT_ROLES.spellings[role] for role in ("response", "subject")}
    | dict.fromkeys(_COUNTS, ()),
    (("soa",), ("response", "probe_first_count")),
)
_MOST_FRAMES = 20
_NEAR_CERTAIN = 0.975
# Lapses and a low C both flatten the curve. On the logit scale that ridge bends, and NUTS is slow.
_LAPSE = dataclasses.replace(LAPSE, linear_beyond=0.015)


def _parse(rows: pd.DataFrame, reading: Reading, collector: Collector) -> Parsed:
    told = collector.notes
    if "response" not in rows:
        rows, response = _from_counts(rows)
    else:
        if "probe_first_count" in rows:
            raise InputError("Give either each trial's response or counts of responses, not both.")
        rows = without(rows, is_unanswered(rows["response"]), "a response", told)
        meaning = "1 for probe first, 0 for reference first, or the word simultaneous"
        response = read_answers(rows["response"], "response", _WORDS, meaning, Places.of(rows))
    soa = read_times(rows["soa"], "SOA", reading.exposure_unit, places := Places.of(rows))
    if reading.exposure_unit is None:
        _refuse_other_units(rows, soa)
    soa = in_ms(soa, "SOA", reading.exposure_unit, reading.refresh_rate, told)
    places.refuse(abs(soa) > LONGEST_SOA, f"an SOA can be at most {LONGEST_SOA:,.0f} ms.")
    if reading.reverse_soa:
        told.add("Changed the sign of every SOA.")
    told.add(_DIRECTION)
    return Parsed(rows, {"soa": 0.0 - soa if reading.reverse_soa else soa, "response": response})


def _from_counts(rows: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
    """A row for each trial, and its answer."""
    if "repetitions" not in rows:
        raise InputError(
            "Counts need their number of trials. Name its column with "
            f"{option('columns', {'repetitions': 'NAME'})}."
        )
    places, counts = Places.of(rows), []
    for name in _COUNTS:
        counts.append(own := numbers(rows[name]) if name in rows else np.zeros(len(rows)))
        places.refuse(~((own >= 0) & (own % 1 == 0)), f"{name} must be a whole number of trials.")
    total, probe, simultaneous = counts
    places.refuse(probe + simultaneous > total, "there are more answers than repetitions.")
    if not 0 < total.sum() <= MOST_COUNTED:
        raise InputError(f"The repetitions must add up to between 1 and {MOST_COUNTED:,} trials.")
    each = np.column_stack([total - probe - simultaneous, probe, simultaneous]).astype(int)
    row, answer = np.divmod(np.repeat(np.arange(each.size), each.ravel()), 3)
    # In order of their answers, alternate trials would make two halves that are nearly copies.
    shuffled = np.lexsort([np.random.default_rng(0).random(len(row)), row])
    trials = rows.iloc[row].drop(columns=list(_COUNTS), errors="ignore")
    return trials.reset_index(drop=True), answer[shuffled]


def _refuse_other_units(rows: pd.DataFrame, soa: Floats) -> None:
    own = pd.DataFrame({"size": abs(soa), "whole": soa % 1 == 0}).groupby(rows["@source"])
    longest, is_whole = own["size"].transform("max"), own["whole"].transform("all")
    signs = {"s": ~is_whole & (longest < 3), "frames": is_whole & (longest <= _MOST_FRAMES)}
    for unit, sign in signs.items():
        Places.of(rows).refuse(
            sign & (soa != 0),
            f"the SOAs look like {'seconds' if unit == 's' else unit}. If they are, use "
            f"{option('exposure_unit', unit)}; if they really are milliseconds, "
            f"{option('exposure_unit', 'ms')}.",
        )


def _as_table(trials: xr.Dataset) -> pd.DataFrame:
    table = covariate_frame(trials).drop(columns=["file", "line"])
    return table.assign(response=np.array(["0", "1", "simultaneous"])[table["response"]])


class Distinct(NamedTuple):
    soa: Array
    cell_of_row: Arrays


class TemporalOrder(ChoiceTask):
    shown_columns = ("soa",)
    own_options = ("tau", "window", "simultaneous")
    rivals = tuple(
        {"lapses": lapses, "tau": tau} for tau in (False, True) for lapses in (False, True)
    )
    score_label = "Share of “probe first” answers"
    legend = f"SOAs are in ms. {_DIRECTION}"
    backwards = "“Probe first” is answered more at positive SOAs than at negative ones, for {}."
    paradigm = pd.DataFrame(
        {"soa": range(-100, 101, 20), "trials": [16, 16, 24, 32, 48, 48, 48, 32, 24, 16, 16]}
    )
    form = Form(
        "temporal-order judgement",
        _ROLES,
        ("reverse_soa",),
        ("subject", "condition", "file", "line", "response", "soa"),
        _parse,
        lambda trials, keys: TemporalOrder.check(trials, keys),
        _as_table,
    )

    def __init__(
        self, options: Options, trials: xr.Dataset, *, group: bool, is_given: bool = False
    ) -> None:
        super().__init__(options, trials, group=group)
        known = (
            SPEED,
            PROBE_WEIGHT,
            THRESHOLD_DIFFERENCE,
            WINDOW,
            TYPICAL_LAPSE if group else _LAPSE,
        )
        self.include(p for p in known if p.name in self.parameter_names(options))

    @staticmethod
    def parameter_names(options: Options) -> list[str]:
        optional = {"tau": options.tau, "window": options.window, "lapse": options.lapses}
        return ["C", "w_probe", *(name for name, is_on in optional.items() if is_on)]

    @staticmethod
    def label(options: Options) -> str:
        return "temporal order"

    @staticmethod
    def for_study[T: Options](options: T, trials: xr.Dataset) -> T:
        """The answer "simultaneous" counts as allowed if anyone ever gave it."""
        was_given = (trials["response"].values == SIMULTANEOUS).any()
        is_open = options.simultaneous is None
        return options.replace(simultaneous=True) if was_given and is_open else options

    @staticmethod
    def resolve[T: Options](options: T, trials: xr.Dataset, *, group: bool) -> tuple[T, list[str]]:
        window = bool(options.wants("window"))
        simultaneous = window and bool(options.simultaneous)
        Places.of(trials).refuse(
            (trials["response"].values == SIMULTANEOUS) & (not simultaneous),
            "the answer is “simultaneous”, which this model does not allow.",
        )
        chosen = {"lapses": options.wants("lapse") is not False, "tau": bool(options.wants("tau"))}
        return options.replace(**chosen, window=window, simultaneous=simultaneous), []

    @property
    def signature(self) -> object:
        return self.options.simultaneous

    def quantities(self, values: Arrays, maths: Maths) -> dict[str, Quantity]:
        speed, share = values["C"], values["w_probe"]
        found = {"C": speed, "w_probe": share}
        found |= {"v_probe": speed * share, "v_reference": speed * (1 - share)}
        found |= {name: values[name] for name in ("tau", "window", "lapse") if name in values}
        return {name: Quantity(value) for name, value in found.items()}

    def sources(self, quantity: str) -> list[str]:
        names = ["w_probe", "C"] if quantity in ("v_probe", "v_reference") else [quantity]
        return [name for name in names if name in self.parameters]

    def sentences(self) -> list[str]:
        found = [
            "The task is temporal-order judgement (Tünnermann et al., 2015): the probe has the "
            "share w_probe of the speed C, and races the reference.",
            _DIRECTION,
        ]
        found.append(f"The two thresholds {'differ by tau' if self.has('tau') else 'are equal'}.")
        if self.has("window"):
            answer = "“simultaneous”" if self.options.simultaneous else "a guess"
            found.append(
                f"If the two arrive within the window of each other, the answer is {answer}."
            )
        return (
            [*found, "On some trials (lapses) the answer is random."]
            if self.has("lapse")
            else found
        )

    @staticmethod
    def cells(trials: xr.Dataset) -> pd.DataFrame:
        soa = trials["soa"].values
        return pd.DataFrame({"display": "", "soa": np.sign(soa) * exposure_levels(abs(soa)) + 0.0})

    @staticmethod
    def signal(trials: xr.Dataset) -> Floats:
        return np.asarray(-np.sign(trials["soa"].values))

    @classmethod
    def turning_advice(cls) -> str:
        return (
            f"{_DIRECTION} If the SOAs run the other way, add or remove {option('reverse_soa')}. "
            "Otherwise see whether the two answers are swapped."
        )

    @classmethod
    def design_problems(cls, trials: xr.Dataset) -> Iterator[str]:
        if not trials["soa"].values.min() < 0 < trials["soa"].values.max():
            yield (
                "The SOAs do not have both signs. If another column says which came first, make "
                "the SOA negative where it was the probe."
            )

    def measures(self, responses: Mapping[Any, Any]) -> dict[str, Integers]:
        answers = np.asarray(responses["response"])
        return {name: (answers == code).astype(np.int64) for name, code in self._drawn.items()}

    def expected_measures(self, values: Arrays, shown: Shown) -> dict[str, Floats]:
        chances = self.chances(values, shown.distinct, NUMPY)
        return {name: chances[code][..., shown.kind] for name, code in self._drawn.items()}

    @property
    def _drawn(self) -> dict[str, int]:
        more = {"simultaneous": SIMULTANEOUS} if self.options.simultaneous else {}
        return {"probe first": PROBE} | more

    def arrange_distinct(
        self, trials: xr.Dataset, cell_of_trial: Mapping[str, Integers]
    ) -> Distinct:
        return Distinct(trials["soa"].values.astype(float), dict(cell_of_trial))

    def chances(self, values: Arrays, distinct: Distinct, maths: Maths) -> list[Array]:
        own = {k: v[..., 0] for k, v in by_row(values, distinct.cell_of_row).items()}
        speed, share = own["C"] * PER_MS, own["w_probe"]

        def tails(y: Array) -> tuple[Array, Array]:
            """F(y) and 1 − F(y), with neither taken from the other, so small ones keep digits."""
            late = maths.maximum(y, 0.0)
            below = share * maths.exp(speed * (1 - share) * (y - late))
            above = (1 - share) * maths.exp(-speed * share * late)
            return below + ((1 - share) - above), above + (share - below)

        lead = -distinct.soa - own.get("tau", 0.0)
        if "window" in own:
            (probe, not_probe), (not_reference, reference) = (
                tails(lead + sign * own["window"]) for sign in (-1, 1)
            )
            unclear = maths.where(lead > 0, not_probe - reference, not_reference - probe)
            found = [reference, probe, unclear]
            if not self.options.simultaneous:
                found = [reference + unclear / 2, probe + unclear / 2]
        else:
            found = list(reversed(tails(lead)))
        if "lapse" not in own:
            return found
        return [chance + own["lapse"] * (1 / len(found) - chance) for chance in found]

    def is_rising(self, values: Arrays, distinct: Distinct) -> Flags:
        attentive = {name: value for name, value in values.items() if name != "lapse"}
        surest = np.max(self.chances(attentive, distinct, NUMPY), axis=0).reshape(-1)
        return np.asarray((surest < _NEAR_CERTAIN) & (distinct.soa != 0))
