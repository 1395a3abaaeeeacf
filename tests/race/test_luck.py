"""The sum over which hits were luck, against its subsets taken one at a time."""

import itertools

import numpy as np
import pytest
from race.helpers import PARAMETERS, extreme_trial, value_and_gradient
from scipy.special import logsumexp

from tva_bayes.race.closed_form import LARGEST_SET
from tva_bayes.race.likelihood import log_likelihood, pull_back
from tva_bayes.race.rows import arrange, roles_of
from tva_bayes.race.thresholds import family_code


def with_luck(luck, rates, distractor, reported, exposure, m, mu0, sigma0, threshold, integral):
    spare = (LARGEST_SET + 1) * integral
    distractor = np.array([[*distractor, *[1] * spare]], bool)
    roles = roles_of(distractor | True, distractor, np.array([[*reported, *[0] * spare]], bool))
    sizes = (1, 1, 1, len(m), len(luck))
    rows = arrange(roles, np.zeros((1, 4), int), np.array([exposure], float), sizes)
    tables = [np.array([values], float) for values in ([*rates, *[0] * spare], m, mu0, sigma0)]
    logp, jacobian = log_likelihood(family_code(threshold), *tables, luck, *rows)
    *slopes, in_luck = pull_back(
        np.ones(1), jacobian, *tables[:3], rows.counts, rows.source, *rows[3:]
    )
    gradient = {name: slope[0] for name, slope in zip(PARAMETERS, slopes, strict=True)}
    return logp[0], gradient | {"rates": gradient["rates"][: len(rates)], "luck": in_luck}


def ordinary_trial(rng):
    role = rng.choice(3, rng.integers(1, 8), p=[0.5, 0.25, 0.25])
    return {
        "rates": rng.uniform(2, 25, len(role)),
        "distractor": role == 1,
        "reported": role == 0,
        "exposure": rng.choice([10.0, 50.0, 200.0]),
        "m": rng.dirichlet(np.ones(rng.integers(2, 8))),
        "mu0": rng.uniform(0, 30),
        "sigma0": rng.choice([0.0, 8.0]),
        "threshold": str(rng.choice(["gaussian", "exponential"])),
    }


@pytest.mark.parametrize("integral", [False, True])
@pytest.mark.parametrize("draw_trial", [ordinary_trial, extreme_trial])
def test_luck_weighs_every_subset_of_the_hits(draw_trial, integral):
    rng = np.random.default_rng(3)
    for _ in range(150):
        trial = draw_trial(rng)
        hits = np.flatnonzero(trial["reported"])
        luck = 10 ** rng.uniform(rng.choice([-1, -12]), 0, len(hits) + 1)
        sizes, terms, slopes = [], [], []
        for size in range(len(hits) + 1):
            for subset in itertools.combinations(hits, size):
                stored = np.isin(np.arange(len(trial["rates"])), subset)
                logp, gradient = value_and_gradient(**trial | {"reported": stored})
                sizes.append(size)
                terms.append(logp + np.log(luck[size]))
                slopes.append(gradient)
        shares = np.exp(terms - logsumexp(terms))

        logp, gradient = with_luck(luck, **trial, integral=integral)
        assert logp == pytest.approx(logsumexp(terms), rel=1e-9, abs=1e-9)
        np.testing.assert_allclose(gradient["luck"] * luck, np.bincount(sizes, shares), atol=1e-8)
        for name in PARAMETERS:
            scale = np.array(trial[name]) if name in ("rates", "m") else 1
            expected = sum(w * own[name] for w, own in zip(shares, slopes, strict=True))
            np.testing.assert_allclose(
                gradient[name] * scale, expected * scale, rtol=1e-6, atol=1e-8, err_msg=name
            )
