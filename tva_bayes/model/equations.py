"""From parameters to the inputs of the race, for arrays and tensors alike.

`raw` holds what is estimated, after any leading axes: `name` (label), `name_effect` (column,
label), and in a group `deviation` (subject, ·) and the `cutpoints` of `m`. `values` hold each
parameter on its natural scale as (row, label), where an axis of length 1 broadcasts.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tva_bayes.model.design import Design
from tva_bayes.model.inventory import ONE_EXPOSURE
from tva_bayes.model.maths import Array, Arrays, Maths


class Race(NamedTuple):
    rates: Array  # (row, location)
    m: Array  # (row, K from 0)
    mu0: Array  # (row,)
    spread: Array  # (row,)


def offset(design: Design, name: str, raw: Arrays, data: Arrays) -> Array | None:
    """What formulas and deviations add on the link scale in each cell, if anything."""
    predictor, parameter, parts = design.predictors[name], design.parameters[name], []
    size = parameter.deviations
    if predictor.names:
        parts.append(data[f"{name}_x"] @ raw[f"{name}_effect"])
    if predictor.effects:
        own = raw["deviation"][..., design.deviation_columns[name]]
        if f"{name}_subject" in data:
            own = own[..., data[f"{name}_subject"], :]
        for j in range(len(predictor.effects)):
            deviation = own[..., j * size : (j + 1) * size] if predictor.has_slopes else own
            if parameter.deviation_of:
                deviation = deviation[..., np.array(parameter.deviation_of)]
            is_intercept = j == 0 and predictor.has_random_intercept
            parts.append(deviation if is_intercept else deviation * data[f"{name}_z"][:, j, None])
    return sum(parts[1:], parts[0]) if parts else None


def by_row(values: Array, name: str, data: Arrays) -> Array:
    return values[..., data[f"{name}_cell"], :] if f"{name}_cell" in data else values


def parameter_value(design: Design, name: str, raw: Arrays, data: Arrays, maths: Maths) -> Array:
    if name in design.fixed:
        return design.fixed[name][None, :]
    parameter, added = design.parameters[name], offset(design, name, raw, data)
    if parameter.is_offset:
        value = np.zeros((1, 1)) if added is None else added
    else:
        value = raw[name][..., None, :]
        if added is not None:
            value = parameter.unlink(parameter.link(value, maths) + added, maths)
    return by_row(value, name, data)


def parameter_values(
    design: Design, raw: Arrays, data: Arrays, maths: Maths, names: Iterable[str] | None = None
) -> Arrays:
    """All the design's, or those of `names` that it has."""
    names = filter(design.has, names) if names else (*design.parameters, *design.fixed)
    values = {name: parameter_value(design, name, raw, data, maths) for name in names}
    if "cutpoints" in raw:
        values["cutpoints"] = raw["cutpoints"][..., None, :]
    return values


def histogram(design: Design, values: Arrays, maths: Maths, *, lapses: bool = True) -> Array:
    """P(K = k) from k = 0."""
    only = np.eye(design.max_k + 1)
    if design.max_k == design.capacity.lowest:
        m = only[-1:]
    else:
        m = design.capacity.histogram(values, design.max_k, maths)
    return m + values["lapse"] * (only[0] - m) if lapses and "lapse" in values else m


def _threshold(design: Design, values: Arrays) -> tuple[Array, Array]:
    parts = design.threshold.location, design.threshold.spread
    location, spread = (values[part.name] if part else np.zeros((1, 1)) for part in parts)
    return location, spread


def race(design: Design, values: Arrays, data: Arrays, maths: Maths) -> Race:
    """The tables that `Design.tables` indexes. Rates follow eq. 6."""

    def at_each_place(name: str) -> Array:
        return values[name][..., data[f"{name}_place"]] if f"{name}_place" in data else values[name]

    weight = data["target"]
    if "alpha" in values:
        weight = weight + at_each_place("alpha") * data["distractor"]
    if "w" in values:
        weight = weight * maths.exp((values["w"][..., None] * data["w_basis"]).sum(axis=-2))
    rates = weight * (at_each_place("C") / weight.sum(axis=-1, keepdims=True))

    mu0, spread = _threshold(design, values)
    if "persistence" in values:
        mu0 = mu0 - values["persistence"] * data["unmasked"][:, None]
    mu0, spread = mu0 + 0 * spread, spread + 0 * mu0  # The kernel wants them equally long.
    return Race(rates, histogram(design, values, maths), mu0[..., 0], spread[..., 0])


class Quantity(NamedTuple):
    value: Array  # (row, label)
    labels: tuple[str, ...] = ()


def quantities(design: Design, values: Arrays, maths: Maths) -> dict[str, Quantity]:
    """What people report, in the order in which they report it."""
    k, m = np.arange(design.max_k + 1.0), histogram(design, values, maths)
    found = {"K": Quantity((m * k).sum(axis=-1, keepdims=True))}
    speed_labels = design.sharing["C"].labels
    if design.own_exposure:
        found["effectiveness"] = Quantity(values["C"] * (ONE_EXPOSURE / 1000), speed_labels)
    else:
        location, spread = _threshold(design, values)
        is_delay = design.threshold.distribution == "exponential"
        found["C"] = Quantity(values["C"], speed_labels)
        found["t0"] = Quantity(location + spread if is_delay else location)
        found |= {p.name: Quantity(values[p.name]) for p in design.threshold.parameters[::-1]}
    if "alpha" in values:
        found["alpha"] = Quantity(values["alpha"], design.sharing["alpha"].labels)
    found |= {name: Quantity(values[name]) for name in ("persistence", "lapse") if name in values}
    if "lapse" in values:
        attentive = histogram(design, values, maths, lapses=False)
        found["K_attentive"] = Quantity((attentive * k).sum(axis=-1, keepdims=True))
    if "w" in values:
        found |= _weight_quantities(design, values["w"], maths)
    for name in design.capacity.names:
        if name in values and name not in ("K", "m", "K_width"):
            found[name] = Quantity(values[name])
    lowest = 0 if "lapse" in values else design.capacity.lowest
    found["m"] = Quantity(m[..., lowest:], tuple(map(str, range(lowest, design.max_k + 1))))
    if "guess" in values:
        labels = (*map(str, range(design.most_targets)), "all")
        found["guess"] = Quantity(values["guess"], labels)
    return found


def _weight_quantities(design: Design, contrasts: Array, maths: Maths) -> dict[str, Quantity]:
    sharing, regions = design.sharing["w"], design.model.regions
    w = maths.softmax((contrasts[..., None] * sharing.contrasts()).sum(axis=-2))
    found = {"w": Quantity(w, sharing.labels)}
    sides = {name.lower(): sharing.share_of(positions) for name, positions in regions.items()}
    if all(side in sides and sides[side].any() for side in ("left", "right")):
        left, right = ((w * sides[side]).sum(axis=-1, keepdims=True) for side in ("left", "right"))
        found = {"laterality": Quantity(left / (left + right))} | found
    return found


def column_name(name: str, label: str) -> str:
    """A labelled quantity in a table: m3, w1, w_left."""
    return f"{name}{label}" if label.isdecimal() else f"{name}_{label}"


def columns(found: dict[str, Quantity]) -> Arrays:
    """The quantities with one entry for each label."""
    flat: Arrays = {}
    for name, (value, labels) in found.items():
        names = [column_name(name, label) for label in labels] or [name]
        flat |= {column: value[..., i] for i, column in enumerate(names)}
    return flat
