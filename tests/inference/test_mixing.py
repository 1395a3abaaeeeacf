"""Our convergence diagnostics are ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from tva_bayes.inference.mixing import mixing


@pytest.mark.parametrize("chains, draws", [(4, 1000), (2, 101), (4, 10), (3, 5), (1, 200)])
def test_they_equal_arvizs(chains, draws):
    rng = np.random.default_rng(draws)
    noise = rng.standard_normal((8, chains, draws))
    series = np.concatenate([lfilter([1], [1, -memory], noise) for memory in (-0.7, 0, 0.6, 0.99)])
    series[::3] = series[::3].round(1)  # Ties, as rejected steps leave.
    series[1::4, 0] += 2  # A chain that is stuck elsewhere.
    expected = [
        array_stats.rhat(series),
        array_stats.ess(series, method="bulk"),
        array_stats.ess(series, method="tail", prob=(0.05, 0.95)),
    ]
    np.testing.assert_allclose(mixing(series), np.column_stack(expected), rtol=1e-9)
