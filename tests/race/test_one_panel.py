"""Displays with many distractors, which one polynomial integrates, against adaptive panels."""

import numpy as np
import pytest

from tva_bayes.race.likelihood import log_likelihood, pull_back
from tva_bayes.race.rows import arrange, roles_of
from tva_bayes.race.thresholds import family_code


@pytest.mark.parametrize("threshold", ["gaussian", "exponential"])
@pytest.mark.parametrize("guessing", [False, True])
def test_rows_that_share_weights_agree_with_adaptive_panels(threshold, guessing):
    rng, count, items = np.random.default_rng(0), 300, 14
    shares = rng.dirichlet(np.full(items, 4.0), count)
    rates = shares * rng.choice([8, 40, 41, 220], (count, 1))
    distractor = np.arange(items) >= rng.integers(1, 6, (count, 1))
    reported = (rng.random((count, items)) < 0.5) & ~distractor
    m = rng.dirichlet([0.1, 1, 3, 5, 4, 2, 0.5, 0.2, 0.1], 1)
    mu0, spread = np.array([10.0, 10, 25, 25]), np.array([0.0, 6, 1, 20])
    luck = rng.random(6 if guessing else 0)
    zeros = np.zeros(count, int)
    index = np.column_stack([np.arange(count), zeros, rng.integers(4, size=count), zeros])
    rows = arrange(
        roles_of(distractor | True, distractor, reported),
        index[:, : 4 if guessing else 3].copy(),
        rng.choice([30.0, 80, 200], count),
        (count, 1, 4, m.shape[1], len(luck)),
    )

    def value_and_slopes(rows):
        logp, jacobian = log_likelihood(family_code(threshold), rates, m, mu0, spread, luck, *rows)
        where = rows.counts, rows.source, rows.slot, rows.sizes
        return logp, pull_back(np.ones(count), jacobian, rates, m, mu0, *where)

    # No sum is trusted if it may not cancel at all.
    (quick, slopes), (careful, expected) = map(value_and_slopes, (rows, rows.tolerating(1)))
    assert (quick != careful).mean() > 0.5
    np.testing.assert_allclose(quick, careful, rtol=0, atol=1e-10)
    for found, wanted in zip(slopes, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-9)
