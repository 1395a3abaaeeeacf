"""Letters for simulated displays and responses."""

import numpy as np
from numpy.typing import NDArray

from tva_bayes.common.arrays import Flags, Texts
from tva_bayes.common.errors import InputError
from tva_bayes.data.symbols import FIRST_IDEOGRAPH

USUAL_ALPHABET = 20
_LETTERS = "ABDEFGHJKLMNOPRSTVXZCIQUWY"


def alphabet_of(size: int) -> Texts:
    more = (chr(FIRST_IDEOGRAPH + i) for i in range(size - len(_LETTERS)))
    return np.array([*_LETTERS[:size], *more])


def deal(shown: Flags, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """For each item, a letter's place in an alphabet. No letter is twice in a display."""
    if (largest := shown.sum(axis=1).max()) > size:
        raise InputError(f"A display has {largest} items, but the alphabet only {size} letters.")
    order = rng.random((len(shown), size)).argsort(axis=1)
    return np.take_along_axis(order, np.maximum(shown.cumsum(axis=1) - 1, 0), axis=1)
