import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import tva_bayes as tva

MODELS = [
    tva.Model(**options, lapses=False, guessing=False, method="ml")
    for options in tva.Model().kind.rivals
]


def logliks(trials):
    """(subject, model), simplest model first."""
    return np.column_stack(
        [tva.fit_subjects(trials, m, cores=1, progress=False).estimates["loglik"] for m in MODELS]
    )


def assert_nested(found):
    for small, large in (0, 1), (0, 2), (1, 3), (2, 3):
        assert (found[:, large] >= found[:, small] - 1e-5).all()


def test_the_published_best_logliks_are_reached(shared_data):
    best = pd.read_csv(shared_data / "rstantva_recovery_best_loglik.csv")
    best = best.pivot(index="subject", columns=["capacity", "threshold"], values="loglik")
    best = best[[(model.capacity, model.threshold) for model in MODELS]]
    found = logliks(tva.read_trials(shared_data / "rstantva_recovery.csv", where="subject <= 25"))
    assert (found > best.to_numpy() - 0.01).all()
    assert_nested(found)


def test_a_larger_model_never_fits_worse_on_few_jittered_trials():
    trials = tva.simulate(
        tva.paradigm("combitva", trials=72), tva.draw_population(30, seed=3), seed=3
    )
    jitter = np.random.default_rng(0).uniform(-1, 1, trials.sizes["trial"])
    assert_nested(logliks(trials.assign(exposure=trials["exposure"] + jitter)))


def test_the_traditional_maximum_beats_a_search_of_every_piece():
    trials = tva.simulate("combitva", tva.draw_population(1, seed=4, weight_spread=0), seed=4)
    fit = tva.fit(trials, MODELS[0].replace(weights="equal"))
    target, distractor = trials["target"].values, trials["distractor"].values

    def loss(x):
        weights = target + x[3] * distractor
        logp = tva.report_logp(
            rates=x[2] * weights / weights.sum(axis=1, keepdims=True),
            distractor=distractor,
            reported=trials["reported"],
            exposure=trials["exposure"],
            m=np.maximum(0, 1 - abs(np.arange(7) - x[0])),
            mu0=x[1],
        )
        return min(-logp.sum(), 1e9)

    searches = []
    for k, t0 in itertools.product(range(1, 6), [(-30, 10), (10, 20), (20, 50)]):
        start, box = [k + 0.5, np.mean(t0), 50, 0.5], [(k, k + 1), t0, (5, 300), (0, 5)]
        if loss(start) < 1e9:
            searches.append(optimize.minimize(loss, start, bounds=box, method="Nelder-Mead").fun)
    assert -min(searches) - 1e-6 <= fit.attrs["loglik"] < -min(searches) + 0.01
    row = tva.estimates(fit).iloc[0]
    assert -loss(row[["K", "t0", "C", "alpha"]].to_numpy(float)) == pytest.approx(row["loglik"])
    assert row["aic"] == pytest.approx(-2 * row["loglik"] + 2 * 4)
    assert row["bic"] == pytest.approx(-2 * row["loglik"] + 4 * np.log(324))


@pytest.mark.slow
def test_standard_errors_match_the_spread_over_replications():
    person = tva.draw_population(1, seed=1)
    copies = person.loc[[0] * 150].assign(subject=range(150))
    trials = tva.simulate(tva.paradigm("combitva", trials=1296), copies, seed=0)
    estimates = tva.fit_subjects(trials, MODELS[3], cores=1, progress=False).estimates
    for name in ("K", "C", "t0", "sigma0", "alpha", "w1"):
        assert estimates[f"{name}_sd"].median() == pytest.approx(estimates[name].std(), rel=0.2)


def test_an_estimate_on_a_bound_is_exact_and_has_no_standard_error():
    people = tva.draw_population(12, seed=0, sigma0=0, K=2.5, K_within=0)
    estimates = tva.fit_subjects(
        tva.simulate("combitva", people, seed=0), MODELS[3], progress=False
    ).estimates
    on_bound = estimates["sigma0"] == 0
    assert 0 < on_bound.sum() < 12
    assert estimates["sigma0_sd"].isna().equals(on_bound)
    assert (estimates["m5"] == 0).all()
    assert estimates["m5_sd"].isna().all()
    assert estimates["K_sd"].notna().all()
    assert estimates["K_max"].eq(3).all()
    np.testing.assert_allclose(
        estimates["K_min"] + estimates["p_inc"] * (3 - estimates["K_min"]), estimates["K"]
    )
    assert estimates["converged"].all()


def test_an_estimate_that_runs_off_is_flagged():
    trials = tva.simulate("combitva", {"K": 3, "C": 1e6, "t0": 0, "alpha": 0.5}, seed=0)
    row = tva.estimates(tva.fit(trials, MODELS[0])).iloc[0]
    assert not row["converged"]
    assert "runs off to infinity" in row["problems"]
    assert np.isnan(row["C_sd"])


def test_a_limit_that_rules_out_a_trial_names_it():
    trials = tva.simulate("combitva", {"K": 4, "C": 90, "t0": 5, "alpha": 0.5}, seed=0)
    with pytest.raises(tva.InputError, match=r"\d+: 4 targets were reported, but K is at most 3"):
        tva.fit(trials, tva.Model(max_k=3, guessing=False))
    with pytest.raises(tva.InputError, match="t0 is at least 25 ms"):
        tva.fit(trials, tva.Model(threshold="constant", fixed={"t0": 25}, guessing=False))
