"""Partial pooling in PyMC: each subject's Gaussian deviations from the population.

The sampler does not move the deviations themselves. If a subject's trials said no more than
exp(pull·θ − precision·θ²/2) about a coefficient θ, its posterior given the population would be
normal, and `deviation_latent` is the standard score under that normal. So subjects with much data
are centred and those with little are not, at every value of the spread.

Trials confuse some coefficients, such as t0 and sigma0. So `trade_off` adds to the pull of the well
measured ones in proportion to the poorly measured ones, whose spread can then move freely. These
three change the coordinates only, never the model; at 0 they give the usual non-centred form.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from tva_bayes.model import equations, pooling
from tva_bayes.model.design import Design
from tva_bayes.model.maths import Array, Arrays, tensor_maths
from tva_bayes.model.observations import edges, limit
from tva_bayes.model.random_variables import add_bounded, label_dims

_MATHS = tensor_maths()


def add_population(design: Design, raw: Arrays, data: Arrays) -> None:
    """Add `deviation` to the current model. Its coordinates are the model's last."""
    pm.modelcontext(None).add_coord("subject", design.subjects)
    sd, coupling, depth = _covariance(design)
    names = pooling.deviation_names(design)
    dims = ("subject", *label_dims("deviation", names))
    latent = pm.Normal("deviation_latent", dims=dims, shape=(len(design.subjects), len(names)))
    coefficients = pt.concatenate(pooling.population_coefficients(design, raw, data, _MATHS))
    mean = pt.tensordot(data["absorbed"], coefficients, axes=1)

    shrink = 1 / pt.sqrt(1 + sd**2 * data["precision"])
    alone = mean + sd * shrink * (sd * shrink * (data["pull"] - data["precision"] * mean) + latent)
    pull = data["pull"] + (data["trade_off"] * alone[:, None, :]).sum(axis=-1)
    # Each effect is conditional on the earlier ones in its block, so the first is right after one
    # pass, the second after two, and so on.
    expected = 0.0
    for _ in range(depth):
        drawn = sd * shrink * (pull - data["precision"] * (mean + expected))
        score = shrink * (drawn + latent)
        deviation = expected + sd * score
        expected = score @ coupling if depth > 1 else 0.0
    log_jacobian = pt.log(shrink).sum()

    if edges(design):
        deviation, log_squeeze = _within_edges(design, deviation, raw, data)
        log_jacobian += log_squeeze
        score = deviation / sd
        for _ in range(depth - 1):
            score = (deviation - score @ coupling) / sd
    pm.Potential("deviation_prior", log_jacobian + 0.5 * (latent**2 - score**2).sum())
    pm.Deterministic("deviation", deviation, dims=dims)


def _covariance(design: Design) -> tuple[Array, Array, int]:
    """The diagonal of its Cholesky factor, the rest transposed, and the largest block's size."""
    spreads = [pooling.spread_parameter(design, n) for n in pooling.spread_names(design).values()]
    sd = pooling.column_sd(design, pt.concatenate([add_bounded(spread) for spread in spreads]))
    column_effect = pooling.effect_of_column(design)
    blocks = pooling.correlated_blocks(design)
    if not blocks:
        return sd, None, 1
    factor = pt.eye(len(column_effect))
    for number, block in enumerate(blocks, 1):
        labels = [pooling.effect_label(design.effects[position]) for position in block]
        dims = label_dims(f"correlation{number}", labels, "row") + label_dims(
            f"correlation{number}", labels, "column"
        )
        cholesky = pm.LKJCorr(
            f"cholesky{number}", n=len(block), eta=pooling.CORRELATION_ETA, dims=dims
        )
        pm.Deterministic(f"correlation{number}", cholesky @ cholesky.T, dims=dims)
        factor = factor[np.ix_(*[np.searchsorted(column_effect, block)] * 2)].set(cholesky)
    factor = sd[:, None] * factor
    return pt.diagonal(factor), (factor * np.tri(len(column_effect), k=-1)).T, max(map(len, blocks))


def _within_edges(
    design: Design, deviation: Array, raw: Arrays, data: Arrays
) -> tuple[Array, Array]:
    """Squeeze each subject's intercept into the range where their trials are possible.

    The population's density is not renormalised to that range.
    """
    log_jacobian = 0.0
    for name, edge in edges(design).items():
        parameter, column = design.parameters[name], design.deviation_columns[name].start
        now = raw | {"deviation": deviation}
        added = equations.by_row(equations.offset(design, name, now, data), name, data)[:, 0]
        room = parameter.link(limit(design, edge, now, data, _MATHS), _MATHS)
        room = edge.side * (room - parameter.link(raw[name], _MATHS) - added)
        room = room[data[f"{name}_rows"]].min(axis=1) / edge.softness
        deviation = deviation[:, column].inc(-edge.side * edge.softness * pt.softplus(-room))
        log_jacobian -= pt.softplus(-room).sum()
    return deviation, log_jacobian
