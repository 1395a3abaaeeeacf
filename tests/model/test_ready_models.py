"""Every file in models/ is run on trials of the paradigm that it is for."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva

MODELS = Path(__file__).parents[2] / "models"
PARADIGMS = {
    "paper_traditional": ("combitva", ["K", "C", "t0", "alpha"]),
    "paper_free_k": ("combitva", ["K", "C", "t0", "alpha"]),
    "paper_gaussian_t0": ("combitva", ["K", "C", "t0", "sigma0", "alpha"]),
    "paper_generalized": ("combitva", ["K", "C", "t0", "sigma0", "alpha"]),
    "libtva": ("combitva", ["K", "C", "t0", "alpha"]),
    "combitva": ("combitva", ["K", "C", "t0", "alpha", "w_left"]),
    "clinical_whole_report": ("whole_report", ["K", "C", "t0", "persistence"]),
    "hemifield_partial_report": ("hemifield", ["w_left"]),
}


def test_no_file_goes_untested():
    tested = {*PARADIGMS, "patients_against_controls", "custom_pymc"}
    assert {path.stem for path in MODELS.glob("*.*")} == tested


@pytest.mark.parametrize("name", PARADIGMS)
@pytest.mark.slow
def test_a_ready_model_recovers_its_parameters(name):
    (paradigm, columns), model = PARADIGMS[name], tva.Model.from_toml(MODELS / f"{name}.toml")
    design = tva.paradigm(paradigm, 3000)
    truth = tva.draw_population(1, model, seed=1, K=3.4, t0=15, locations=design.sizes["location"])
    found = tva.estimates(tva.fit(tva.simulate(design, truth, model, seed=1), model, method="ml"))
    assert found["converged"].all()
    for column in columns:
        assert abs(found[column][0] - truth[column][0]) < 4 * found[f"{column}_sd"][0], column


@pytest.mark.slow
def test_patients_are_told_from_controls():
    model = tva.Model.from_toml(MODELS / "patients_against_controls.toml")
    controls = tva.draw_population(5, model, seed=1, C=(60, 8)).assign(group="control")
    patients = controls.assign(
        subject="p" + controls["subject"], group="patient", C=controls["C"] / 2
    )
    trials = tva.simulate("combitva", pd.concat([controls, patients]), seed=1)
    brief = tva.Sampler(draws=100, tune=150, chains=2, retries=0)  # Too short to pass the checks.
    fit = tva.fit_group(trials, model, sampler=brief, cores=1, progress=False)
    effect = fit["posterior"]["C_effect"]
    assert abs(effect.mean() - np.log(0.5)) < 3 * effect.std() < 0.6

    # Whatever takes a fit takes this one, and finds each subject in it.
    found = tva.estimates(fit)
    alone = pd.DataFrame([{"exposure": 50, "targets": "T00000"}])
    rates = tva.predict(fit, alone, draws=200).items
    assert rates[["subject", "group"]].equals(found[["subject", "group"]])
    assert list(rates["rate"]) == pytest.approx(list(found["C"]), rel=0.02)
    assert tva.posterior_check(fit, by="group").subjects["outside"].mean() < 0.1
    assert list(tva.libtva_table(fit)["K"]) == list(found["K"])
    with pytest.warns(UserWarning, match="did not converge"):
        again = tva.simulate(trials, fit, seed=1)
    scores = [
        each["reported"].sum("location").groupby(each["group"]).mean() for each in (trials, again)
    ]
    assert scores[0].values == pytest.approx(scores[1].values, abs=0.12)


@pytest.mark.slow
def test_the_custom_model_recovers_its_parameters():
    script = runpy.run_path(str(MODELS / "custom_pymc.py"))
    posterior = script["main"]()["posterior"]
    for name, value in script["TRUTH"].items():
        assert abs(posterior[name].mean() - value) < 4 * posterior[name].std() < value, name
