"""Many trials in one call: merged, batched and pulled back to shared tables."""

import numpy as np
import pytest
from race.helpers import PARAMETERS, value_and_gradient

from tva_bayes.race.likelihood import log_likelihood, pull_back
from tva_bayes.race.rows import MISSED, arrange, roles_of
from tva_bayes.race.thresholds import family_code


@pytest.mark.parametrize("people", [1, 3])
def test_a_batch_equals_its_trials_one_at_a_time(people):
    rng, trials = np.random.default_rng(5), 400
    rates, m = rng.uniform(1, 30, (people, 4)), rng.dirichlet(np.ones(4), people)
    rates[0, 0] = 1e-6  # Some rows need the integral, and reports of four are impossible.
    tables = rates, m, rng.uniform(5, 30, people), rng.uniform(0, 9, people)
    index, exposure = rng.integers(people, size=(trials, 3)), rng.choice([10.0, 200.0], trials)
    role = rng.choice(4, (trials, 4), p=[0.5, 0.2, 0.2, 0.1])
    reported, distractor, shown = role == 0, role == 1, role != 3
    weight = rng.normal(size=trials) * (rng.random(trials) < 0.8)

    rows = arrange(roles_of(shown, distractor, reported), index, exposure, (people,) * 3 + (4,))
    logp, jacobian = log_likelihood(family_code("gaussian"), *tables, np.empty(0), *rows)
    found = pull_back(weight, jacobian, *tables[:3], rows.counts, rows.source, *rows[3:])[:4]

    expected = [np.zeros_like(table) for table in tables]
    for t, (i, j, k) in enumerate(index):
        display = rates[i] * shown[t], distractor[t], reported[t], exposure[t]
        alone, slopes = value_and_gradient(*display, m[j], tables[2][k], tables[3][k])
        assert logp[t] == pytest.approx(alone, rel=1e-9)
        slopes["rates"] *= shown[t]
        for table, row, name in zip(expected, (i, j, k, k), PARAMETERS, strict=True):
            table[row] += weight[t] * slopes[name]
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-7, equal_nan=False)


def test_tables_that_do_not_fit_the_rows_are_refused():
    rows = arrange(
        np.full((1, 3), MISSED, np.int8), np.zeros((1, 3), int), np.ones(1), (2, 1, 1, 2)
    )
    tables = np.ones((1, 3)), np.full((1, 2), 0.5), np.zeros(1), np.zeros(1)
    with pytest.raises(ValueError, match="sizes"):
        log_likelihood(family_code("gaussian"), *tables, np.empty(0), *rows)
