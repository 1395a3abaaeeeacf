import numpy as np
import pytest
from evidence.small import log_integral, logp_over_prior

import tva_bayes as tva
from tva_bayes.analysis.evidence.sensitivity import ALTERNATIVES


@pytest.mark.parametrize(
    ("kind", "prior", "other"),
    [
        ("free-constant", "capacity wider", {"total": 1.6}),
        ("free-constant", "capacity narrower", {"total": 4.8}),
        ("free-constant", "capacity flat", {"total": 3.0}),
        ("traditional-constant", "capacity narrower", {"total": 4.8}),
        ("traditional-gaussian", "smaller sigma0", {"sigma0_median": 5}),
    ],
)
def test_changes_agree_with_quadrature(small_fit, kind, prior, other):
    priors = None if prior in ALTERNATIVES else {prior: {"sigma0": "lognormal(5, 0.5)"}}
    found = tva.prior_sensitivity(small_fit(kind), priors).set_index("prior").loc[prior]
    truth = log_integral(logp_over_prior(kind, **other)) - log_integral(logp_over_prior(kind))
    assert found["reliable"]
    assert abs(truth) > 0.05
    assert found["change"] == pytest.approx(truth, abs=3 * np.hypot(found["change_se"], 0.01))


def test_priors_that_the_draws_cannot_reach_are_flagged(small_fit):
    remote = {"remote": {"mu0": "normal(-40, 3)"}, "same": {"C": "lognormal(40, 0.6)"}}
    found = tva.prior_sensitivity(small_fit("free-gaussian"), remote)
    assert found["reliable"].tolist() == [False, True]
    assert found["change"][1] == 0


def test_effects_and_other_families_have_alternatives(ornate_fit):
    found = tva.prior_sensitivity(ornate_fit).set_index("prior")
    expected = [n for n in ALTERNATIVES if not n.startswith(("sigma0", "capacity flat"))]
    assert list(found.index) == expected
    assert (found["change"] != 0).all()


def test_an_unconverged_fit_is_flagged(stuck_fit):
    assert not tva.prior_sensitivity(stuck_fit)["reliable"].any()
