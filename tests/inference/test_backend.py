"""The compiled models agree with plain PyMC, and are compiled once."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import tva_bayes as tva
from tva_bayes.backend.densities import Densities
from tva_bayes.backend.machine_code import NativeFunction
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import bind, bound_model
from tva_bayes.model.coordinates.for_sampler import at_coordinates
from tva_bayes.model.structure import Structure

TRUTH = {"m": [0.05, 0.25, 0.4, 0.25, 0.05, 0], "C": 55, "t0": 16, "sigma0": 8, "alpha": 0.5}


@pytest.fixture(scope="module")
def trials():
    return tva.simulate("combitva", TRUTH, seed=0)


@pytest.mark.slow
def test_a_fit_agrees_with_pm_sample(trials):
    ours = tva.fit(trials)
    with tva.Model().to_pymc(trials):
        theirs = pm.sample(600, tune=600, chains=2, cores=1, random_seed=0, progressbar=False)
    names = ["K", "C", "t0", "sigma0", "alpha", "lapse"]
    a, b = (az.summary(fit, var_names=names, round_to="none") for fit in (ours, theirs))
    for statistic in "mean", "sd":
        error = np.hypot(a[f"mcse_{statistic}"], b[f"mcse_{statistic}"])
        assert (abs(a[statistic] - b[statistic]) < 4 * error).all()


def test_a_warm_fit_imports_no_pymc(trials):
    tva.fit(trials)
    code = f"""
import sys
import tva_bayes as tva
assert tva.fit(tva.simulate("combitva", {TRUTH}, seed=1), cores=1).attrs["converged"]
print(sorted({{"pymc", "pytensor"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def group(subjects, levels, trials, formulas):
    people = tva.draw_population(subjects, seed=0).assign(age=np.arange(subjects))
    people = people.merge(pd.DataFrame({"cue": list("abcd")[:levels]}), how="cross")
    simulated = tva.simulate(tva.paradigm("combitva", trials), people, seed=0)
    return Densities(bound_model(tva.Model(formulas=formulas), simulated, group=True))


def test_other_subjects_trials_levels_and_formulas_need_no_compiling(monkeypatch):
    group(3, 2, 81, []).posterior()
    monkeypatch.setattr(NativeFunction, "__init__", None)
    for densities in (
        group(2, 1, 108, []),
        group(5, 3, 81, ["C + K ~ cue * age + (1 + cue | subject)"]),
        group(4, 4, 54, ["t0 + w ~ cue", "C + alpha ~ (1 | both | subject)"]),
    ):
        start, compiled = densities.layout.start, densities.posterior()
        x, direction = np.random.default_rng(0).normal(0, 0.2, (2, len(start)))

        def uncompiled(x, densities=densities):
            places = densities.layout.places
            found = at_coordinates(
                densities.bound, densities.data, lambda f: x[places[f.name]], NUMPY
            )
            return found[1]()

        (value,), (gradient,) = compiled((start + x)[None])
        ahead, behind = (uncompiled(start + x + step * direction) for step in (1e-5, -1e-5))
        assert value == pytest.approx(uncompiled(start + x), rel=1e-10)
        assert gradient @ direction == pytest.approx((ahead - behind) / 2e-5, rel=1e-4)


def test_a_structure_can_exist_before_any_trial_does(trials):
    structure = Structure.of(tva.Model(), trials.assign(reported=trials["reported"] & False))
    none, real = (Densities(bind(structure, own)) for own in (trials.isel(trial=[]), trials))
    start = real.layout.start[None]
    assert real.posterior().values(start) < none.posterior().values(start) < 0
