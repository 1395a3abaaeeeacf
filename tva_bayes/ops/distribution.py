"""The PyMC distribution of a trial's report."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.abstract import _logprob
from pytensor.graph import Constant
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable

from tva_bayes.common.errors import InputError
from tva_bayes.ops.graphs import Tensor, as_flags, report_logp
from tva_bayes.ops.kernels import DIGEST
from tva_bayes.race.displays import M_TOLERANCE
from tva_bayes.race.simulator import run_trial, simulate_reports
from tva_bayes.race.thresholds import FAMILIES, family_code


class TVAReportRV(RandomVariable):  # type: ignore[misc]
    """Inputs: rates, distractor, exposure, m, mu0, sigma0 and the threshold's family."""

    name = "tva_report"
    signature = "(n),(n),(),(k),(),(),()->(n)"
    dtype = "int64"
    _print_name = ("TVAReport", "\\operatorname{TVAReport}")

    guesses = False
    """Whether an eighth input has the chance of a lucky hit, by the number of targets stored."""

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Any:
        rates, distractor, exposure, m, mu0, sigma0, family, *more, size = arguments
        reported = simulate_reports(
            rates=rates,
            distractor=distractor,
            exposure=exposure if size is None else np.broadcast_to(exposure, size),
            m=m,
            mu0=mu0,
            sigma0=sigma0,
            threshold=list(FAMILIES)[np.ravel(family)[0]],
            seed=rng,
        )
        if self.guesses:
            chances = np.broadcast_to(more[0], (*reported.shape[:-1], more[0].shape[-1]))
            chance = np.take_along_axis(chances, reported.sum(axis=-1, keepdims=True), axis=-1)
            reported |= (rng.random(reported.shape) < chance) & (rates > 0) & (distractor == 0)
        return reported.astype(self.dtype)


@numba_core_rv_funcify.register(TVAReportRV)  # type: ignore[untyped-decorator]
def _compile_draw(op: TVAReportRV, _node: Any) -> tuple[Any, int]:
    def draw(rng: np.random.Generator, *given: Any) -> Any:
        rates, distractor, exposure, m, mu0, sigma0, family = given[:7]
        if not (rates.min() >= 0 and m.min() >= 0 and sigma0 >= 0 and np.isfinite(exposure - mu0)):
            raise ValueError("rates, m and sigma0 must not be negative, and none can be NaN.")
        if abs(m.sum() - 1) > M_TOLERANCE:
            raise ValueError("m must sum to 1, with m[k] = P(K = k) from k = 0.")
        if len(distractor) != len(rates):
            raise ValueError("rates and distractor need one value for each item.")
        reported = np.empty(len(rates), np.int64)
        run_trial(rng, rates, distractor, exposure, m, mu0, sigma0, family, reported)
        return reported

    race = numba_njit(draw)

    def draw_with_guesses(rng: np.random.Generator, *given: Any) -> Any:
        reported = race(rng, *given)
        rates, distractor, chance = given[0], given[1], given[7][reported.sum()]
        for item in range(len(rates)):
            if rates[item] > 0 and not distractor[item] and rng.random() < chance:
                reported[item] = 1
        return reported

    return numba_njit(draw_with_guesses) if op.guesses else race, int(DIGEST, 16) + op.guesses


class TVAReport(pm.Discrete):  # type: ignore[misc]
    """Which targets are reported on a trial: a 0 or 1 for each location, on the last axis.

    Takes `rates`, `distractor`, `exposure`, `m`, `mu0`, `sigma0` and `threshold`, as
    `tva_bayes.report_logp` does. The log-likelihood has one value a trial.
    """

    rv_op = TVAReportRV()

    @classmethod
    def dist(
        cls,
        *,
        rates: Tensor,
        distractor: Tensor = False,
        exposure: Tensor,
        m: Tensor,
        mu0: Tensor,
        sigma0: Tensor = 0.0,
        threshold: str = "gaussian",
        known: tuple[Tensor, ...] = (),
        **options: Any,
    ) -> Tensor:
        rates, distractor = pt.as_tensor(rates), as_flags(distractor)
        if distractor.ndim == 0:
            distractor = pt.full(rates.shape[-1:], distractor)
        numbers = [pt.as_tensor(value).astype("float64") for value in (exposure, m, mu0, sigma0)]
        family = family_code(threshold)[0]
        return super().dist([rates, distractor, *numbers, family, *known], **options)

    def support_point(rv: Tensor, *_: Tensor) -> Tensor:
        return pt.zeros_like(rv)  # Reporting nothing is always possible.

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        rates, distractor, exposure, m, mu0, sigma0, family = parameters
        logp = report_logp(
            rates=rates,
            distractor=distractor,
            reported=value,
            exposure=exposure,
            m=m,
            mu0=mu0,
            sigma0=sigma0,
            threshold=family,
        )
        allowed = pt.eq(value, 0) | (pt.eq(value, 1) & pt.eq(distractor, 0))
        return check_parameters(
            pt.where(allowed.all(axis=-1), logp, -np.inf),
            rates >= 0,
            sigma0 >= 0,
            m >= 0,
            abs(m.sum(axis=-1) - 1) <= M_TOLERANCE,
            msg="rates >= 0, sigma0 >= 0, m >= 0, sum(m) = 1",
        )


class _ObservedReportsRV(TVAReportRV):
    signature = "(n),(n),(),(k),(),(),(),(n),()->(n)"


class ObservedReports(TVAReport):
    """`TVAReport` with `known=(reports, their logp)`, computed by a quicker route.

    Any other value gets the general log-probability.
    """

    rv_op = _ObservedReportsRV()


class _GuessedReportsRV(_ObservedReportsRV):
    signature = "(n),(n),(),(k),(),(),(),(s),(n),()->(n)"
    guesses = True


class GuessedReports(TVAReport):
    """`ObservedReports` with lucky hits: `known` begins with their chance, by targets stored."""

    rv_op = _GuessedReportsRV()


@_logprob.register(_ObservedReportsRV)  # type: ignore[untyped-decorator]
def _observed_logp(op: Any, values: Any, _rng: Any, _size: Any, *inputs: Any, **_: Any) -> Tensor:
    (value,), (*parameters, reports, known_logp) = values, inputs
    is_constant = isinstance(value, Constant) and isinstance(reports, Constant)
    if is_constant and np.array_equal(value.data, reports.data):
        return known_logp
    if op.guesses:
        raise InputError(
            "With guessing, a report's probability depends on its wrong letters too. For other "
            "reports, give to_pymc the trials that hold them."
        )
    return TVAReport.logp(value, *parameters)
