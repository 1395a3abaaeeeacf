import arviz as az
import numpy as np
import pytest
from evidence import small
from evidence.small import KIND_OF_TRIAL, KINDS, REPEATS, log_integral, logp_over_prior

import tva_bayes as tva
from tva_bayes.analysis.cross_validation import trials as leave_one_out
from tva_bayes.analysis.cross_validation.weighting import edge_trials
from tva_bayes.analysis.evidence import importance
from tva_bayes.analysis.evidence.importance import smooth
from tva_bayes.families.maths import NUMPY
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import bound_model
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues
from tva_bayes.model.results import distinct_trials, trial_log_likelihoods

FIRST_HIT, BEST_SCORE = (
    int(np.flatnonzero(list(small.COUNTS).index(kind) == KIND_OF_TRIAL)[0])
    for kind in ((20, 1), (200, 3))
)


def exact_loo(kind):
    values = logp_over_prior(kind)
    without = [log_integral(values, REPEATS - one) for one in np.eye(len(REPEATS), dtype=int)]
    return (log_integral(values) - np.array(without))[KIND_OF_TRIAL]


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_quadrature(small_fit, kind):
    found, truth = tva.loo(small_fit(kind)), exact_loo(kind)
    assert found.reliable
    np.testing.assert_allclose(found.pointwise["elpd"], truth, atol=0.2)
    assert abs(found.elpd - truth.sum()) < 3 * np.hypot(found.mcse, 0.05) < 0.7
    edges = [FIRST_HIT] + [BEST_SCORE] * kind.startswith("traditional")
    assert np.flatnonzero(found.pointwise["sets_edge"]).tolist() == edges
    assert found.pointwise["exact"][edges].all()


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_arviz_reads_the_group_and_is_wrong_only_at_the_edges(small_fit):
    fit = small_fit("traditional-constant")
    trials = np.flatnonzero(small.EXPOSURE[KIND_OF_TRIAL] >= 20)
    with_group = tva.log_likelihood(fit)
    assert "log_likelihood" not in fit.children
    with_group["log_likelihood"] = with_group["log_likelihood"].dataset.isel(trial=trials)
    errors = az.loo(with_group, pointwise=True).elpd_i.values
    errors -= exact_loo("traditional-constant")[trials]
    at_edge = np.isin(trials, [FIRST_HIT, BEST_SCORE])
    assert errors[at_edge].min() > 0.5
    assert abs(errors[~at_edge]).max() < 0.1


def test_a_bad_pareto_k_brings_a_refit(small_fit, monkeypatch):
    fit = small_fit("free-gaussian")
    k = tva.loo(fit).pointwise["pareto_k"].values
    monkeypatch.setattr(importance, "LARGEST_PARETO_K", k[BEST_SCORE] - 0.01)
    found = tva.loo(fit).pointwise.isel(trial=BEST_SCORE)
    assert found["exact"] and not found["sets_edge"]
    assert found["elpd"] == pytest.approx(exact_loo("free-gaussian")[BEST_SCORE], abs=0.15)


def test_too_many_refits_are_flagged(small_fit, monkeypatch):
    monkeypatch.setattr(leave_one_out, "MOST_REFITS", 1)
    found = tva.loo(small_fit("traditional-constant"))
    assert not found.reliable
    assert "need a refit" in found.reason


def test_an_unconverged_fit_is_flagged(stuck_fit):
    assert not tva.loo(stuck_fit).reliable


def test_each_condition_has_an_edge_but_remote_ones_do_not_count():
    trials = tva.make_trials(
        exposure=[20, 50, 50, 30, 90, 200, 300],
        condition=list("aaabbcc"),
        target=True,
        distractor=False,
        reported=np.tile([True, False], (7, 1)),
    )
    bound = bound_model(
        tva.Model(threshold="constant", formulas=["t0 ~ condition"], lapses=False, guessing=False),
        trials,
    )
    rng = np.random.default_rng(0)
    t0, effects = rng.uniform(0, 18, (200, 1)), np.zeros((200, 2))
    assert edge_trials(bound, Draws({"t0": t0}, effects)).tolist() == [0]
    effects[:, 0] = 24
    assert edge_trials(bound, Draws({"t0": t0 / 1.5}, effects)).tolist() == [3]


def test_dropping_a_trial_keeps_the_model():
    target = np.arange(4) < np.array([4, 2, 2, 2, 2])[:, None]
    trials = tva.make_trials(
        exposure=[20, 50, 100, 150, 200],
        target=target,
        distractor=False,
        reported=target,
        covariates={"dose": [9.0, 1, 2, 3, 4]},
    )
    model = tva.Model(capacity="traditional", threshold="constant", formulas=["C ~ dose"])
    bound, kept = bound_model(model, trials), np.arange(1, 5)
    part = bound.subset(kept)
    assert part.task.max_k == 4 > bound_model(model, trials.isel(trial=kept)).task.max_k
    base = {"C": [[40.0]], "t0": [[10.0]], "K": [[3.5]], "w": [[0.1, 0.2, 0.3]]}
    drawn = Draws({name: np.array(value) for name, value in base.items()}, np.array([[0.1]]))
    values = CellValues(part, drawn, part.arranged.cells, NUMPY)
    limits = {k: values.limits(edge, part.observed).value for k, edge in part.task.edges.items()}
    assert (limits["t0"].min(), limits["K"].max()) == pytest.approx((50, 1))
    whole = trial_log_likelihoods(bound, drawn)
    np.testing.assert_allclose(trial_log_likelihoods(part, drawn), whole[:, kept])


def test_stacked_draws_equal_single_ones(ornate_fit):
    view = FitView(ornate_fit)
    bound, drawn = view.bound, view.draws(997)
    found = trial_log_likelihoods(bound, drawn)
    for i in (0, 1, 500, 996):
        np.testing.assert_allclose(found[i], trial_log_likelihoods(bound, drawn[[i]])[0])
    first, kind = distinct_trials(bound)
    assert len(first) < len(kind)
    np.testing.assert_allclose(trial_log_likelihoods(bound.subset(first), drawn)[:, kind], found)


@pytest.mark.filterwarnings("error")
def test_a_trial_that_says_nothing_gets_equal_weights_without_a_warning():
    found = smooth(np.zeros(1000))
    np.testing.assert_allclose(np.exp(found.log_weights), 1 / 1000)
    assert found.trusted
