import functools

import pytest
from evidence.small import KINDS, small_trials

import tva_bayes as tva


@pytest.fixture(scope="session")
def small_fit():
    """The small subject's fit, by the name of its kind."""

    @functools.cache
    def fitted(kind):
        fit = tva.fit(small_trials(), KINDS[kind], cores=1)
        assert fit.attrs["converged"]
        return fit

    return fitted


@pytest.fixture(scope="session")
def stuck_fit():
    sampler = tva.Sampler(draws=60, tune=100, retries=0)
    fit = tva.fit(small_trials(), KINDS["traditional-constant"], sampler=sampler, cores=1)
    assert not fit.attrs["converged"]
    return fit


@pytest.fixture(scope="session")
def ornate_fit():
    """Most of what a model can have, in one compilation."""
    model = tva.Model(
        capacity="binomial",
        threshold="constant",
        lapses=True,
        guessing=True,
        alphabet=20,
        formulas=["C + guess ~ dose"],
        bounds={"t0": (0, 60)},
        priors={"C.effect": "normal(0.1, 0.4)"},
    )
    design = tva.paradigm("whole_report", trials=140, locations=2)
    truth = {"K": 1.6, "C": 45, "t0": 15, "guess": 0.4, "persistence": 80}
    trials = tva.simulate(design, truth, tva.Model(guessing=True, alphabet=20), seed=3)
    trials["dose"] = "trial", 5.0 * (trials["line"].values % 3)
    return tva.fit(trials, model, cores=1)
