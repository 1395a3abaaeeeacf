"""Every file in models/ is run on trials of the paradigm that it is for."""

import runpy
from pathlib import Path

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
def test_a_ready_model_recovers_its_parameters(name):
    (paradigm, columns), model = PARADIGMS[name], tva.Model.from_toml(MODELS / f"{name}.toml")
    design = tva.paradigm(paradigm, 3000)
    truth = tva.draw_population(1, model, seed=1, K=3.4, t0=15, locations=design.sizes["location"])
    found = tva.estimates(tva.fit(tva.simulate(design, truth, model, seed=1), model, method="ml"))
    assert found["converged"].all()
    for column in columns:
        assert abs(found[column][0] - truth[column][0]) < 4 * found[f"{column}_sd"][0], column


def test_the_custom_model_recovers_its_parameters():
    script = runpy.run_path(str(MODELS / "custom_pymc.py"))
    posterior = script["main"]()["posterior"]
    for name, value in script["TRUTH"].items():
        assert abs(posterior[name].mean() - value) < 4 * posterior[name].std() < value, name
