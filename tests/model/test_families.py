"""Every capacity family does all that the package does, and so does one of a user's own."""

import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva
from tva_bayes.families.capacities import CAPACITIES
from tva_bayes.inference.one_subject import fingerprint
from tva_bayes.model.bound import bound_model

PLAIN = {"weights": "equal", "threshold": "constant", "lapses": False, "guessing": False}
CAPACITY = 2.3
MEANING = "the log odds of one more item"
TILT = tva.Parameter("tilt", "normal(0, 1)", meaning=MEANING)


def geometric(values, max_k, maths):
    return maths.softmax(values["tilt"] * np.arange(max_k + 1))


@pytest.fixture(autouse=True)
def own_family():
    tva.register_capacity("geometric", tva.Capacity([TILT], geometric))


def study(model):
    design = tva.paradigm("whole_report", 210)
    people = tva.draw_population(4, model, seed=0, K=CAPACITY)
    return people, tva.simulate(design.isel(trial=design["masked"].values), people, model, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["geometric", *CAPACITIES])
def test_a_family_is_simulated_fitted_pooled_compared_and_reported(name, tmp_path):
    model = tva.Model(capacity=name, **PLAIN)
    people, trials = study(model)
    first = trials.isel(trial=trials["subject"].values == people["subject"][0])
    fits = [tva.fit(first, model, method=method) for method in ("nuts", "ml")]
    sampler = tva.Sampler(draws=200, tune=200, chains=2, retries=0)
    fits.append(tva.fit_group(trials, model, sampler=sampler, progress=False))
    assert fits[0].attrs["converged"]
    for number, fit in enumerate(fits):
        row = tva.estimates(fit).iloc[0]
        assert row["K"] == pytest.approx(CAPACITY, abs=0.5)
        tva.write_report(fit, tmp_path / f"{number}.html")
        page = (tmp_path / f"{number}.html").read_text(encoding="utf-8")
        assert CAPACITIES[name].summary in page
    assert np.isfinite(tva.population(fits[2])["estimate"]).all()

    # A prior that the trials contradict must lose.
    rival = model.replace(name="slow", priors={"C": "lognormal(5, 0.1)"})
    evidence = tva.compare(fits[:1], [rival], replicates=0, progress=False).evidence
    assert evidence.loc[evidence["bridge"].idxmin(), "model"] == "slow"


@pytest.mark.slow
def test_a_signed_parameter_of_ones_own_is_treated_as_signed(tmp_path):
    model = tva.Model(capacity="geometric", **PLAIN)
    people, trials = study(model)
    shares = np.exp(people["tilt"][0] * np.arange(7))
    assert people["tilt"][0] < 0
    assert np.average(np.arange(7), weights=shares) == pytest.approx(CAPACITY, abs=0.02)
    fits = tva.fit_subjects(trials, model, method="ml", cores=2, progress=False)
    table = pd.merge(fits.estimates, people, on="subject", suffixes=("", "_true"))
    assert (abs(table["tilt"] - table["tilt_true"]) < 3 * table["tilt_sd"]).all()
    np.testing.assert_allclose(table["tilt"] - table["tilt_lower"], 1.96 * table["tilt_sd"], 1e-3)
    tva.write_report(fits, tmp_path / "report.html")
    assert MEANING in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_changed_family_shares_neither_code_nor_saved_fits():
    model = tva.Model(capacity="geometric", **PLAIN)
    trials, found = study(model)[1], set()
    for cap in 5, 6, 6:

        def capped(values, max_k, maths, cap=cap):
            return maths.softmax(values["tilt"] * np.minimum(np.arange(max_k + 1), cap))

        tva.register_capacity("geometric", tva.Capacity([TILT], capped))
        found |= {bound_model(model, trials).signature, fingerprint(trials, model, "ml", None, 0)}
    assert len(found) == 4


@pytest.mark.parametrize(
    ("name", "parameter", "histogram", "message"),
    [
        ("free", TILT, geometric, "another name"),
        ("mine", tva.Parameter("t0", "normal(0, 1)"), geometric, "a name of its own"),
        ("mine", TILT, geometric, "a name of its own"),
        ("mine", tva.Parameter("pK", "normal(0, 1)"), geometric, "a name of its own"),
        ("mine", tva.Parameter("slope_sd", "normal(0, 1)"), geometric, "a name of its own"),
        (
            "geometric",
            TILT,
            lambda values, max_k, _: values["tilt"] + np.ones(max_k),
            "probabilities",
        ),
    ],
)
def test_a_faulty_family_is_refused(name, parameter, histogram, message):
    with pytest.raises(tva.InputError, match=message):
        tva.register_capacity(name, tva.Capacity([parameter], histogram))
