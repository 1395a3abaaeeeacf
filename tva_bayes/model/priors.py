"""A whole model's prior: its density, and draws from it."""

import numpy as np

from tva_bayes.common.arrays import Floats
from tva_bayes.families.capacities import cutpoints_of
from tva_bayes.families.maths import NUMPY, Arrays
from tva_bayes.families.priors import normal
from tva_bayes.model.draws import Draws
from tva_bayes.model.structure import Structure

CORRELATION_ETA = 2.0


def draw_from_prior(structure: Structure, count: int, rng: np.random.Generator) -> Draws:
    """The parameters and their fixed effects. `with_population` adds how people differ."""
    base, effects, (mean, sd) = {}, [np.empty((count, 0))], structure.effect_priors
    for name, parameter in structure.parameters.items():
        if not parameter.is_offset:
            base[name] = parameter.draw(rng, count)
        place = structure.effect_places[name]
        effects.append(rng.normal(mean[place], sd[place], (count, len(mean[place]))))
    if structure.is_group and "m" in base:
        base["cutpoints"] = cutpoints_of(base["m"])
    return Draws(base, np.hstack(effects))


def with_population(structure: Structure, drawn: Draws, rng: np.random.Generator) -> Draws:
    """With spreads and correlations from their priors."""
    spreads = {name: structure.spread_of(name).draw(rng, drawn.count) for name in structure.pooled}
    correlations = (_lkj(len(block), drawn.count, rng) for block in structure.correlated_blocks)
    return Draws(drawn.base, drawn.effects, None, spreads, tuple(correlations))


def _lkj(size: int, count: int, rng: np.random.Generator) -> Floats:
    """The correlations of standard Wishart matrices with 2η + size − 1 degrees of freedom."""
    freedom = 2 * CORRELATION_ETA + size - 1 - np.arange(size)
    root = np.tril(rng.standard_normal((count, size, size)), -1)
    root += np.eye(size) * np.sqrt(rng.chisquare(freedom, (count, 1, size)))
    root /= np.linalg.norm(root, axis=-1, keepdims=True)
    return np.asarray(root @ root.mT)


def log_priors(structure: Structure, drawn: Draws) -> Arrays:
    """The log density of each variable, by its name in the posterior.

    They are not renormalised to any edge, and those of correlations lack their constant.
    """
    found = {}
    for name, parameter in structure.parameters.items():
        if name in drawn.base:
            found[parameter.key] = parameter.log_prior(drawn.base[name])
        if name in structure.with_effects and drawn.effects is not None:
            mean, sd = (part[structure.effect_places[name]] for part in structure.effect_priors)
            scores = (drawn.effects[..., structure.effect_places[name]] - mean) / sd
            found[f"{name}_effect"] = (normal(0, 1).log_density(scores, NUMPY) - np.log(sd)).sum(-1)
    for name, spread in drawn.spreads.items():
        found[f"{name}_spread"] = structure.spread_of(name).log_prior(spread)
    for number, matrix in enumerate(drawn.correlations, 1):
        found[f"correlation{number}"] = (CORRELATION_ETA - 1) * np.linalg.slogdet(matrix)[1]
    return found
