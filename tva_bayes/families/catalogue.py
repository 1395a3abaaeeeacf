"""Every quantity by its name, the columns that they make in tables, and users' own families."""

import hashlib
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tva_bayes.common.errors import InputError
from tva_bayes.common.process import in_every_worker
from tva_bayes.families import answers, capacities, rates, thresholds
from tva_bayes.families.capacities import CAPACITIES, Capacity
from tva_bayes.families.maths import NUMPY, Array
from tva_bayes.families.parameter import Description
from tva_bayes.families.variation import VARIATIONS
from tva_bayes.race.displays import MOST_ITEMS

STATISTIC_ENDINGS = ("_sd", "_lower", "_upper", "_mark")

DESCRIPTIONS: dict[str, Description] = {}
"""In the order in which people report them."""


def describe(*descriptions: Description) -> None:
    for description in descriptions:
        DESCRIPTIONS.setdefault(description.name, description)


describe(capacities.CAPACITY, rates.SPEED, rates.EFFECTIVENESS, thresholds.T0, thresholds.SHIFT)
describe(thresholds.SIGMA0, rates.SELECTIVITY, rates.PERSISTENCE, capacities.LAPSE)
describe(capacities.ATTENTIVE, rates.LATERALITY, rates.WEIGHTS)
# The traditional K is described already, and finding its prior would slow every start.
describe(
    *(p for name, f in CAPACITIES.items() if name != "traditional" for p in f.parameters_for())
)
describe(*(variation.parameter for variation in VARIATIONS.values()))
describe(answers.BIAS, answers.PROBE_WEIGHT, answers.PROBE_RATE, answers.REFERENCE_RATE)
describe(answers.THRESHOLD_DIFFERENCE, answers.WINDOW)
_BUILT_IN = frozenset(CAPACITIES)


class Column(str):
    """A column's name, which keeps its parts: C_left, m3 or `C ~ group[patient]`."""

    quantity: str
    label: str
    term: str

    def __new__(cls, quantity: str, label: str = "", term: str = "") -> Self:
        name = quantity + label if label.isdecimal() or not label else f"{quantity}_{label}"
        column = super().__new__(cls, f"{name} ~ {term}" if term else name)
        column.quantity, column.label, column.term = quantity, label, term
        return column

    def __getnewargs__(self) -> tuple[str, str, str]:  # type: ignore[override]
        return self.quantity, self.label, self.term

    @classmethod
    def of(cls, text: str) -> Column:
        """For a name that comes from a table or a saved fit."""
        if isinstance(text, Column):
            return text
        name, _, term = text.partition(" ~ ")
        for about in () if name in DESCRIPTIONS else DESCRIPTIONS.values():
            rest = name[len(about.name) :] if name.startswith(about.name) else ""
            if about.label_kind and rest.isdecimal():
                return cls(about.name, rest, term)
            if about.label_kind == "any" and rest.startswith("_") and rest[1:2].isalnum():
                column = cls(about.name, rest[1:], term)
                return column if column == text else cls(name, "", term)
        return cls(name, "", term)

    @property
    def about(self) -> Description:
        return DESCRIPTIONS.get(self.quantity) or Description(self.quantity)

    @property
    def is_estimate(self) -> bool:
        """Whether it is a parameter's or a quantity's value, and no effect, interval or mark."""
        is_known = self.quantity in DESCRIPTIONS
        return is_known and not self.term and not self.endswith(STATISTIC_ENDINGS)


class Quantity(NamedTuple):
    value: Array  # (row, label)
    labels: tuple[str, ...] = ()


def register_capacity(name: str, family: Capacity) -> None:
    """Make a family of your own available, as in `Model(capacity=name)`.

    Register it again in any program that opens its saved fits.
    """
    if name in _BUILT_IN or not name.isidentifier():
        raise InputError(f"Give the family another name than {name!r}, of letters and digits.")
    parameters = family.parameters_for()
    before = CAPACITIES[name].names if name in CAPACITIES else ()
    for parameter in parameters:
        own = parameter.name
        is_taken = Column.of(own).quantity in DESCRIPTIONS and own not in before
        if is_taken or own.endswith(STATISTIC_ENDINGS) or not own.isidentifier():
            raise InputError(f"Give the parameter {own!r} a name of its own.")
        if parameter.labels:
            raise InputError(f"{own} must be one number, so it cannot have labels.")
    m = np.asarray(family.histogram({p.name: p.start[None] for p in parameters}, 6, NUMPY))
    if m.shape != (1, 7) or not (m >= 0).all() or not np.isclose(m.sum(), 1):
        raise InputError(
            "The histogram must give the probabilities of K = 0 up to the largest K on its last "
            f"axis. For a largest K of 6 it gives {m}."
        )
    DESCRIPTIONS.update({parameter.name: parameter for parameter in parameters})
    CAPACITIES[name] = replace(family, fingerprint=_fingerprint(family))
    in_every_worker(name, register_capacity, name, family)


def _fingerprint(family: Capacity) -> str:
    """Histograms of every size, from all over the prior, stand in for the family's code."""
    rng, digest = np.random.default_rng(0), hashlib.sha256()
    for max_k in range(1, MOST_ITEMS + 1):
        parameters = family.parameters_for(max_k)
        with np.errstate(all="ignore"):
            m = family.histogram({p.name: p.draw(rng, 1000) for p in parameters}, max_k, NUMPY)
        digest.update(repr(parameters).encode() + np.round(m, 6).tobytes())
    return digest.hexdigest()[:16]
