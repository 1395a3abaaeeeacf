"""Special functions on lanes, accurate to a few units in the last place."""

import math
from decimal import Decimal

import numpy as np
from scipy.special import erfcx

from tva_bayes.race import lanes
from tva_bayes.race.compiling import kernel
from tva_bayes.race.lanes import Lanes, at_least, at_most, polynomial, where

_LOG2 = math.log(2)
# log 2 in two parts, the first short enough that its whole multiples are exact.
_LOG2_HIGH = round(_LOG2 * 2**32) / 2**32
_LOG2_LOW = float(Decimal(2).ln() - Decimal(_LOG2_HIGH))
# Adding this rounds to a whole number and leaves it, biased as an exponent, in the low bits.
_ROUNDER = 1.5 * 2**52 + 1023
_LARGEST_EXPONENT = 700.0

_expm1_over_x = polynomial([1 / math.factorial(k + 1) for k in range(13)])
_atanh_over_x = polynomial([1 / (2 * k + 1) for k in range(11)])

_MILLS_CENTRE = 5.0


def _fit_mills_ratio() -> list[float]:
    """(x + c)·Φ(−x)·exp(x²/2) as a polynomial in (x − c)/(x + c), which maps x ≥ 0 to [−1, 1)."""
    count = 26
    t = np.polynomial.chebyshev.chebpts1(40 * count)  # Many points average out rounding.
    x = _MILLS_CENTRE * (1 + t) / (1 - t)
    values = (x + _MILLS_CENTRE) * erfcx(x / math.sqrt(2)) / 2
    series = np.zeros(count)
    for _ in range(2):  # The second round fits what rounding left over from the first.
        residual = values - np.polynomial.chebyshev.chebval(t, series)
        series += np.polynomial.chebyshev.chebfit(t, residual, count - 1)
    return [float(term) for term in np.polynomial.chebyshev.cheb2poly(series)]


_mills_polynomial = polynomial(_fit_mills_ratio())


@kernel
def exp_and_expm1(x: Lanes) -> tuple[Lanes, Lanes]:
    """eˣ and eˣ − 1. Arguments below −700 give 0, and those above 700 count as 700."""
    bounded = at_most(at_least(x, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    shifted = bounded * (1 / _LOG2) + _ROUNDER
    doublings = shifted - _ROUNDER
    rest = bounded - doublings * _LOG2_HIGH - doublings * _LOG2_LOW
    power = where(x < -_LARGEST_EXPONENT, 0.0, lanes.low_bits_to_exponent(shifted))
    excess = rest * _expm1_over_x(rest)
    return power * excess + power, power * excess + (power - 1.0)


@kernel
def exp(x: Lanes) -> Lanes:
    return exp_and_expm1(x)[0]


@kernel
def log(x: Lanes) -> Lanes:
    """The logarithm of finite x ≥ 0. Below 1e-307 it is −∞."""
    doublings = lanes.set_exponent_of_2_to_52(lanes.exponent_to_low_bits(x)) - (2.0**52 + 1023)
    mantissa = lanes.set_exponent_of_one(lanes.clear_exponent(x))
    high = mantissa > math.sqrt(2)
    mantissa = where(high, mantissa * 0.5, mantissa)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    value = where(high, doublings + 1.0, doublings) * _LOG2
    return where(x > 1e-307, value + 2.0 * ratio * _atanh_over_x(ratio * ratio), -math.inf)


@kernel
def scaled_normal_tail(x: Lanes) -> Lanes:
    """Φ(−x)·exp(x²/2), for x ≥ 0."""
    inverse = 1.0 / (x + _MILLS_CENTRE)
    return _mills_polynomial((x - _MILLS_CENTRE) * inverse) * inverse
