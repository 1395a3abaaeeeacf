"""Coordinates in which NUTS moves freely, for values that have bounds or walls."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from tva_bayes.families.maths import Array, Maths


class Transform(Protocol):
    def value(self, x: Array, maths: Maths) -> Array: ...
    def coordinate(self, value: Array, maths: Maths) -> Array: ...
    def log_jacobian(self, x: Array, maths: Maths) -> Array: ...


class Within(NamedTuple):
    """The value itself, the log of its distance from one bound, or its logit between two."""

    lower: Array | None = None
    upper: Array | None = None

    @classmethod
    def of(cls, lower: float, upper: float) -> Within:
        return cls(*(end if math.isfinite(end) else None for end in (lower, upper)))

    def value(self, x: Array, maths: Maths) -> Array:
        if self.lower is None:
            return x if self.upper is None else self.upper - maths.exp(x)
        if self.upper is None:
            return self.lower + maths.exp(x)
        return self.lower + (self.upper - self.lower) * maths.sigmoid(x)

    def coordinate(self, value: Array, maths: Maths) -> Array:
        if self.lower is None:
            return value if self.upper is None else maths.log(self.upper - value)
        above = maths.log(value - self.lower)
        return above if self.upper is None else above - maths.log(self.upper - value)

    def log_jacobian(self, x: Array, maths: Maths) -> Array:
        if self.lower is None and self.upper is None:
            return 0 * x
        if self.lower is None or self.upper is None:
            return x
        return maths.log(self.upper - self.lower) - maths.softplus(x) - maths.softplus(-x)


class Softplus(NamedTuple):
    """Logarithmic within `width` of a lower bound, and linear beyond.

    A log alone would turn a posterior that reaches its bound into a long tail beside a steep wall.
    With an `upper` bound, it flattens again toward that.
    """

    lower: float
    width: float
    upper: float = math.inf

    @property
    def _room(self) -> float:
        return (self.upper - self.lower) / self.width

    def value(self, x: Array, maths: Maths) -> Array:
        distance = maths.softplus(x)
        if math.isfinite(self.upper):
            distance = distance / (1 + distance / self._room)
        return self.lower + self.width * distance

    def coordinate(self, value: Array, maths: Maths) -> Array:
        distance = (value - self.lower) / self.width
        distance = distance / (1 - distance / self._room)
        return distance + maths.log1mexp(-distance)

    def log_jacobian(self, x: Array, maths: Maths) -> Array:
        found = math.log(self.width) - maths.softplus(-x)
        if math.isfinite(self.upper):
            return found - 2 * maths.log1p(maths.softplus(x) / self._room)
        return found


class Lead(NamedTuple):
    """A Gaussian t0 as about the log of the mean time by which it precedes an exposure.

    Hits at the shortest exposure that has any build a wall in t0, which gets steeper without limit
    as the threshold's `blur` shrinks. In this coordinate it does not.
    """

    exposure: Array
    blur: Array

    @property
    def _width(self) -> Array:
        return 0.6 * self.blur  # With this, a softplus is close to a normal's mean positive part.

    def value(self, x: Array, maths: Maths) -> Array:
        lead = maths.exp(x)
        return self.exposure - lead - self._width * maths.log1mexp(-lead / self._width)

    def coordinate(self, value: Array, maths: Maths) -> Array:
        return maths.log(self._width * maths.softplus((self.exposure - value) / self._width))

    def log_jacobian(self, x: Array, maths: Maths) -> Array:
        return x - maths.log1mexp(-maths.exp(x) / self._width)


class Gaps(NamedTuple):
    """Ordered cutpoints as a weighted mean of theirs, and then the gaps between them.

    Moving or stretching all cutpoints together with everyone's place changes nothing, and in these
    coordinates both ridges are straight.
    """

    weights: Array
    size: int
    usual_gap: float = 0.3

    def value(self, x: Array, maths: Maths) -> Array:
        gaps = self.usual_gap * maths.softplus(x[..., None, 1:])
        places = (np.tri(self.size, self.size - 1, -1) * gaps).sum(axis=-1)
        return places + x[..., :1] - (places * self.weights).sum(axis=-1, keepdims=True)

    def coordinate(self, value: Array, maths: Maths) -> Array:
        gaps = (value[..., 1:] - value[..., :-1]) / self.usual_gap
        mean = (value * self.weights).sum(axis=-1, keepdims=True)
        return maths.join([mean, gaps + maths.log1mexp(-gaps)])

    def log_jacobian(self, x: Array, maths: Maths) -> Array:
        return math.log(self.usual_gap) - maths.softplus(-x[..., 1:])
