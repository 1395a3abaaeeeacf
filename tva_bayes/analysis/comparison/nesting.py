"""Which models are special cases of which, as a likelihood-ratio test requires."""

from collections.abc import Sequence

from tva_bayes.model.structure import Structure

_SHARINGS = {("equal", "region"), ("equal", "location"), ("region", "location")}
_SHARINGS |= {("shared", "region"), ("shared", "location")}
_GENERALIZATIONS: dict[str, set[tuple[object, object]]] = {
    "capacity": {("traditional", "free"), ("binomial", "betabinomial")},
    "threshold": {
        ("constant", "gaussian"),
        ("constant", "shifted_exponential"),
        ("exponential", "shifted_exponential"),
    },
    "lapses": {(False, True)},
    "variation": {("none", "C"), ("none", "w")},
    "tau": {(False, True)},
    "window": {(False, True)},
    "simultaneous": set(),
    "test": set(),
    "timed": set(),
    "guessing": set(),
    "alphabet": set(),
    **{option: {*_SHARINGS} for option in ("weights", "speed", "selectivity")},
}


def is_nested(small: Structure, large: Structure) -> bool:
    """Whether `large` can give every likelihood that `small` can. In doubt, no."""
    narrow, wide = small.model, large.model
    for option, steps in _GENERALIZATIONS.items():
        pair = getattr(narrow, option), getattr(wide, option)
        if pair[0] != pair[1] and pair not in steps:
            return False
        if pair in (("region", "region"), ("w", "w")) and narrow.regions != wide.regions:
            return False
    if small.task.max_k != large.task.max_k and (
        small.task.max_k > large.task.max_k or not small.task.capacity.lowest
    ):
        return False
    if not wide.fixed.items() <= narrow.fixed.items():
        return False
    for name, (lower, upper) in wide.bounds.items():
        if name in small.task.fixed:
            within = all(lower <= value <= upper for value in small.task.fixed[name])
        else:
            within = narrow.bounds.get(name) == (lower, upper)
        if not within:
            return False
    return all(_has_effects(small, large, name) for name in small.with_effects)


def _has_effects(small: Structure, large: Structure, name: str) -> bool:
    """Effects are the same only on the same link scale, which the bounds decide."""
    if name not in large.parameters:
        return not small.predictors[name].names
    own, other = small.parameters[name], large.parameters[name]
    same_link = (own.lower, own.upper) == (other.lower, other.upper)
    return same_link and set(small.predictors[name].names) <= set(large.predictors[name].names)


def nested_pairs(bound_models: Sequence[Structure]) -> list[tuple[int, int]]:
    """The positions of each model and one that generalizes it, with no other in between."""
    positions = range(len(bound_models))
    within = {
        (a, b) for a in positions for b in positions if is_nested(bound_models[a], bound_models[b])
    }
    strict = {(a, b) for a, b in within if (b, a) not in within}
    return sorted(
        (a, b) for a, b in strict if not any({(a, c), (c, b)} <= strict for c in positions)
    )
