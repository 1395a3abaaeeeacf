"""The shifted-binomial summary of K's histogram (section 3 of Dyrholm et al., 2011)."""

import numpy as np
from numpy.typing import ArrayLike

from tva_bayes.common.arrays import Floats

SUBSTANTIAL_MASS = 0.05


def shifted_binomial(m: ArrayLike, cut: float = SUBSTANTIAL_MASS) -> dict[str, Floats]:
    """K_min, K_max and p_inc, for histograms with m[..., k] = P(K = k) from k = 0.

    K_min and K_max are the outermost capacities with a probability of at least `cut`; the most
    probable one always counts. p_inc = (E[K] − K_min) / (K_max − K_min), kept within 0 and 1,
    and NaN where only one capacity counts.
    """
    m = np.asarray(m, dtype=float)
    k = np.arange(m.shape[-1], dtype=float)
    substantial = m >= np.minimum(cut, m.max(axis=-1, keepdims=True))
    counted = np.where(substantial, k, np.nan)
    lowest, highest = np.fmin.reduce(counted, axis=-1), np.fmax.reduce(counted, axis=-1)
    width = np.where(highest > lowest, highest - lowest, np.nan)
    return {"K_min": lowest, "K_max": highest, "p_inc": np.clip((m @ k - lowest) / width, 0, 1)}
