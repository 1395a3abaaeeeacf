"""Fits saved by release 0.1.0 open whole, and mean what they meant."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tva_bayes as tva
from tva_bayes.cli import build_parser
from tva_bayes.cli.compare import _models
from tva_bayes.cli.group import trials_and_model
from tva_bayes.inference.view import FitView

FOLDER = Path(__file__).parent / "format1"
NAMES = sorted(path.stem for path in FOLDER.glob("*.nc"))
RETIRED = ["group", "group_probit"]


def saved(name):
    return tva.load_fit(FOLDER / f"{name}.nc")


def assert_same_numbers(found, name, columns=None):
    expected = pd.read_csv(FOLDER / f"{name}.csv")
    for column in columns or expected.select_dtypes("number").dropna(axis=1, how="all"):
        np.testing.assert_allclose(found[column], expected[column], rtol=1e-6, err_msg=column)


def test_there_is_a_fit_of_every_kind():
    assert len(NAMES) == 10


@pytest.mark.parametrize("name", NAMES)
def test_a_fit_opens_whole_with_its_estimates(name, tmp_path):
    fit = saved(name)
    assert fit.identical(xr.load_datatree(FOLDER / f"{name}.nc"))
    table = tva.estimates(fit)
    assert list(table.columns) == list(pd.read_csv(FOLDER / f"{name}.csv").columns)
    assert_same_numbers(table, name)
    tva.save_fit(fit, tmp_path / "again.nc")
    assert tva.estimates(tva.load_fit(tmp_path / "again.nc")).equals(table)


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(RETIRED)))
def test_a_fit_predicts_what_it_did(name):
    scores = tva.posterior_check(saved(name), draws=400).scores
    assert_same_numbers(scores, f"{name}_scores", ["observed", "predicted", "lower", "upper"])


def test_a_blank_for_lapses_still_means_none():
    fit = saved("nuts")
    assert json.loads(fit.attrs["model"])["lapses"] is None
    assert not {"lapse", "guess"} & set(FitView(fit).bound.parameters)


@pytest.mark.parametrize("name", ["nuts", "nuts_guessing"])
def test_the_draws_still_belong_to_the_models_density(name):
    """Bridge sampling needs them in today's coordinates."""
    view = FitView(saved(name))
    again = view.densities.variables(view.statistics["unconstrained_draw"].values)
    for variable in "t0", "K", "C":
        np.testing.assert_allclose(again[variable], view.tree["posterior"][variable], atol=1e-4)
    density = view.densities.posterior().values(view.statistics["unconstrained_draw"].values)
    np.testing.assert_allclose(density, view.statistics["lp"], atol=1e-6)


def test_no_lapses_and_no_guessing_reproduce_its_maximum():
    model = tva.Model(weights="equal", lapses=False, guessing=False)
    again = tva.fit(FitView(saved("ml")).trials, model, method="ml")
    assert_same_numbers(tva.estimates(again), "ml", ["loglik", "parameters"])
    for name in "K", "C", "t0":
        before = tva.estimates(saved("ml"))[name].item()
        assert tva.estimates(again)[name].item() == pytest.approx(before, rel=1e-4)


def test_a_group_model_that_is_not_retired_gives_its_tables():
    found = tva.population(saved("group_traditional"))
    assert_same_numbers(
        found, "group_traditional_population", ["estimate", "lower", "upper", "bf10"]
    )


@pytest.mark.parametrize("name", RETIRED)
@pytest.mark.parametrize("use", [tva.population, tva.contrasts, tva.new_subject, tva.predict])
def test_what_needs_the_retired_model_says_how_to_refit(name, use):
    with pytest.raises(tva.InputError, match=r"retired.*tva-bayes group OLD\.nc"):
        use(saved(name))


def test_the_group_command_takes_an_old_fits_trials_and_model():
    args = build_parser().parse_args(["group", str(FOLDER / "group.nc"), "--guessing"])
    trials, model = trials_and_model(args)
    assert trials.equals(FitView(saved("group")).trials)
    formula = "C + K ~ group + cue + (1 + cue | subject)"
    assert model == tva.Model(weights="equal", lapses=True, guessing=True, formulas=formula)


def test_a_variant_beside_an_old_fit_has_no_lapses_or_guessing_either():
    path = FOLDER / "nuts.nc"
    args = build_parser().parse_args(["compare", str(path), "--threshold", "constant"])
    assert _models(args, [path]) == [tva.Model(threshold="constant", lapses=False, guessing=False)]
