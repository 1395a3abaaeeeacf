"""`report_logp` and `encoding_probability` for tensors, with the arguments of the NumPy ones."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import disconnected_grad

from tva_bayes.common.errors import InputError
from tva_bayes.ops.kernels import BatchRows, ReportLogp
from tva_bayes.race.displays import MOST_ITEMS
from tva_bayes.race.rows import DISTRACTOR, HIT, MISSED
from tva_bayes.race.thresholds import family_code

type Tensor = Any

_NEGLIGIBLE_RATE = 1e-100


def as_flags(flags: Tensor) -> Tensor:
    """`pt.as_tensor`, which itself refuses a plain True or False."""
    return pt.as_tensor(np.array(flags) if isinstance(flags, bool) else flags)


def _table(values: Tensor, core_axes: int) -> tuple[Tensor, Tensor]:
    """`values` with its leading axes flattened, and row numbers in the shape of those axes."""
    shape = [known or values.shape[axis] for axis, known in enumerate(values.type.shape)]
    leading, core = shape[: values.ndim - core_axes], shape[values.ndim - core_axes :]
    rows = math.prod(leading)
    return values.reshape((rows, *core)), pt.arange(rows, dtype="int64").reshape(leading)


def report_logp(
    *,
    rates: Tensor,
    distractor: Tensor = False,
    reported: Tensor,
    exposure: Tensor,
    m: Tensor,
    mu0: Tensor,
    sigma0: Tensor = 0.0,
    threshold: str | Tensor = "gaussian",
) -> Tensor:
    """The log-probability of each report, differentiable in rates, m, mu0, sigma0 and exposure."""
    rates, m = pt.as_tensor(rates), pt.as_tensor(m)
    if (rates.type.shape[-1] or 0) > MOST_ITEMS:
        raise InputError(f"A display can have at most {MOST_ITEMS} items.")
    # Only exposure − mu0 matters, and this way the exposure may be a parameter too.
    lag = pt.as_tensor(mu0).astype("float64") - pt.as_tensor(exposure).astype("float64")
    lag, sigma0 = pt.broadcast_arrays(lag, pt.as_tensor(sigma0))
    roles = pt.where(as_flags(reported), HIT, pt.where(as_flags(distractor), DISTRACTOR, MISSED))
    (rates, rate_row), (m, m_row), (lag, lag_row) = _table(rates, 1), _table(m, 1), _table(lag, 0)
    roles, role_row = _table(roles + pt.zeros(rates.shape[1:], "int8"), 1)
    *index, role_row = pt.broadcast_arrays(rate_row, m_row, lag_row, role_row)
    rows = BatchRows()(
        roles[role_row.ravel()],
        pt.stack([row.ravel() for row in index], axis=1),
        pt.zeros(role_row.size),
        pt.stack([rates.shape[0], m.shape[0], lag.shape[0], m.shape[1]]),
    )
    family = family_code(threshold) if isinstance(threshold, str) else threshold.ravel()
    logp, _ = ReportLogp()(family, rates, m, lag, sigma0.ravel(), np.empty(0), *rows)
    return logp.reshape(role_row.shape)


class EncodingProbability(OpFromGraph):  # type: ignore[misc]
    """(rates, exposure, m, mu0, sigma0) → p_E. Its value and gradient come from the kernels."""


def encoding_probability(
    *,
    rates: Tensor,
    exposure: Tensor,
    m: Tensor,
    mu0: Tensor,
    sigma0: Tensor = 0.0,
    threshold: str = "gaussian",
) -> Tensor:
    """p_E, the probability that each item is stored, differentiable in every argument."""
    given = [pt.as_tensor(values).astype("float64") for values in (rates, exposure, m, mu0, sigma0)]
    inputs = rates, exposure, m, mu0, sigma0 = [values.type() for values in given]
    # log p_E has no slope at a rate of 0, but p_E does: take it from just above.
    empty = pt.eq(rates, 0)
    # An item is stored when it would be reported as the only target among distractors.
    logp = report_logp(
        rates=(rates + _NEGLIGIBLE_RATE * empty)[..., None, :],
        distractor=True,
        reported=pt.eye(rates.shape[-1], dtype="bool"),
        exposure=exposure[..., None],
        m=m[..., None, :],
        mu0=mu0[..., None],
        sigma0=sigma0[..., None],
        threshold=threshold,
    )
    stored = pt.exp(logp)
    stored -= disconnected_grad(stored * empty)
    return EncodingProbability(inputs, [stored], inline=True)(*given)
