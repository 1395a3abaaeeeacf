"""The group sampler's coordinates, its verdict, and going on after an interruption."""

import numpy as np
import pytest
import xarray as xr
from group import study
from group.made_up import PASSED, made_up_fit

import tva_bayes as tva
from tva_bayes.backend.densities import Densities
from tva_bayes.inference.diagnostics import Verdict
from tva_bayes.inference.group import chains
from tva_bayes.inference.group import sampling as group_sampling
from tva_bayes.inference.group.recentring import first_point
from tva_bayes.inference.group.verdict import judge_population
from tva_bayes.inference.group.whitening import Curvature, mean_curvature, whitening
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import bound_model

SHORT = {"sampler": tva.Sampler(draws=40, tune=60, chains=3, retries=0), "progress": False}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 42])
def test_the_start_is_found_even_if_the_search_steps_where_the_trials_are_impossible(seed):
    plain = {"weights": "equal", "lapses": False, "guessing": False}
    model = tva.Model(capacity="traditional", threshold="constant", **plain)
    design, people = (
        tva.paradigm("whole_report", 210),
        tva.draw_population(4, model, seed=seed, K=2.3),
    )
    trials = tva.simulate(design.isel(trial=design["masked"].values), people, model, seed=seed + 1)
    densities = Densities(bound_model(model, trials, group=True))
    start = first_point(densities)
    np.testing.assert_allclose(densities.draws(start[None]).base["K"], 2.3, atol=0.3)
    # It explains the reports better than a coin for each of the six letters would.
    assert densities.posterior().values(start) > 6 * trials.sizes["trial"] * np.log(0.5)


def test_whitening_makes_a_normal_posterior_standard():
    rng, (subjects, width, shared) = np.random.default_rng(0), (4, 3, 2)
    own = rng.normal(size=(subjects, width, width))
    own, links = own @ own.mT + np.eye(width), rng.normal(size=(subjects, width, shared))
    population = 2 * np.eye(shared) + (links.mT @ np.linalg.solve(own, links)).sum(axis=0)
    whole = np.zeros((shared + subjects * width,) * 2)
    whole[:shared, :shared], whole[shared:, :shared] = population, np.vstack(links)
    whole[:shared, shared:] = np.vstack(links).T
    for i, block in enumerate(own):
        place = slice(shared + i * width, shared + (i + 1) * width)
        whole[place, place] = block

    centre = rng.normal(size=len(whole))
    found = whitening(Curvature(population, own, links), centre, np.array([0.5, 2.0]))
    axes = found.unwhiten(np.eye(len(whole))) - centre
    np.testing.assert_allclose(axes @ whole @ axes.T, np.eye(len(whole)), atol=1e-10)
    np.testing.assert_allclose(found.whiten(axes + centre), np.eye(len(whole)), atol=1e-10)


def test_the_whitened_density_is_the_models(study_fit):
    view = FitView(study_fit)
    density, x = (
        view.densities.posterior(),
        view.statistics["unconstrained_draw"].values[0, :5] * 1.0,
    )
    shape = len(view.bound.subjects), len(view.bound.varying_of_column)
    curvature = mean_curvature(density, x.astype(float), shape, 1e-5)
    found = whitening(curvature, x.mean(axis=0), np.ones(len(curvature.population)))
    values, slopes = found.bind(density)(found.whiten(x.astype(float)))
    expected, gradient = density(x)
    axes = found.unwhiten(np.eye(x.shape[1])) - found.centre
    np.testing.assert_allclose(values, expected, rtol=1e-9)
    np.testing.assert_allclose(slopes, gradient @ axes.T, atol=1e-6)


def test_the_reference_changes_labels_only(trials):
    first, second = (
        tva.fit_group(trials, tva.Model(formulas=study.FORMULA, reference=reference), **SHORT)
        for reference in ({}, {"group": "patient", "cue": "valid"})
    )
    names = ["K", "K_lower", "C", "C_upper", "t0"]
    np.testing.assert_allclose(tva.estimates(first)[names], tva.estimates(second)[names])
    ours, theirs = (
        tva.contrasts(fit).query("kind == 'difference' and within == ''") for fit in (first, second)
    )
    assert list(theirs["contrast"][:2]) == ["none - valid", "control - patient"]
    np.testing.assert_allclose(ours["estimate"], -theirs["estimate"], atol=1e-6)


def test_an_interrupted_fit_goes_on_from_its_finished_chains(trials, tmp_path, monkeypatch):
    model, path, started = tva.Model(formulas=study.FORMULA), tmp_path / "group.nc", []
    whole = tva.fit_group(trials, model, **SHORT)

    class Interrupted(chains.Run):
        def __init__(self, *arguments, **options):
            started.append(options["seed"])
            if len(started) == 5:  # The pilot's two and the first two proper ones are done.
                raise KeyboardInterrupt
            super().__init__(*arguments, **options)

    monkeypatch.setattr(chains, "Run", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        tva.fit_group(trials, model, **SHORT, cores=1, path=path)
    damaged = min((tmp_path / "group.chains").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:100])
    resumed = tva.fit_group(trials, model, **SHORT, cores=1, path=path)
    assert started[5:] == [started[0], started[4]]
    xr.testing.assert_equal(resumed["posterior"].to_dataset(), whole["posterior"].to_dataset())
    assert sorted(file.name for file in tmp_path.iterdir()) == ["group.log", "group.nc"]
    assert "Going on with the 2 that" in (tmp_path / "group.log").read_text(encoding="utf-8")
    with pytest.raises(tva.InputError, match="other settings"):
        tva.fit_group(trials, model, **SHORT, seed=1, path=path)


@pytest.fixture
def sound_draws(trials):
    view = FitView(made_up_fit(trials, tva.Model(formulas="C ~ group"), 2000, noise=0.1))
    posterior = view.group("posterior").rename(deviation0="subject")
    posterior["deviation"].values = np.random.default_rng(0).normal(
        size=posterior["deviation"].shape
    )
    posterior = posterior.assign_coords(C_effect0=["group[patient]"]).drop_vars(
        ["K_items", "K_items_spread"]
    )

    def problems(diverged_on=()):
        coordinates = np.full((2, 2000), -1)
        coordinates[0, : len(diverged_on)] = diverged_on
        found = {"diverging": coordinates >= 0, "diverging_coordinate": coordinates}
        statistics = xr.Dataset({name: (("chain", "draw"), v) for name, v in found.items()})
        places = {"C": np.array([0]), "C_spread": np.array([1])}
        places["deviation_latent"] = 2 + np.arange(12 * 14).reshape(12, 14)
        return " ".join(judge_population(view.bound, posterior, statistics, places).problems)

    return posterior, problems


def test_only_stray_divergences_are_accepted_and_the_others_are_traced(sound_draws):
    posterior, problems = sound_draws
    assert posterior["deviation"].shape[2:] == (12, 14)
    assert problems([1] * 3) == ""
    assert "diverged on 4 draws" in problems([1] * 4)
    assert "on how much people differ in C." in problems([1] * 4)
    assert "on the C of subject s05." in problems([0, 1, *[2 + 4 * 14] * 3])


def test_chains_that_disagree_name_the_term_and_the_subject(sound_draws):
    posterior, problems = sound_draws
    posterior["C_effect"].values[0] += 0.1
    posterior["deviation"].values[0, :, 2, 0] += 2
    assert "disagree about the effect of group[patient] on C" in problems()
    assert "the C of subject s03" in problems()


@pytest.mark.parametrize(
    ("population", "subject", "attempts", "draws"),
    [
        (PASSED, Verdict(1.02, 90, 90, 0, ["Too few."]), 3, 120),
        (PASSED, Verdict(1.2, 9, 9, 0, ["They disagree."]), 1, 40),
        (Verdict(1.02, 90, 90, 0, ["Too few."]), PASSED, 3, 160),
        (Verdict(1.2, 9, 9, 0, ["They disagree."]), PASSED, 3, 40),
        (Verdict(1.0, 900, 900, 9, ["It diverged."]), PASSED, 2, 40),
    ],
)
@pytest.mark.slow
def test_short_chains_are_carried_on_and_others_replaced_while_that_may_help(
    trials, monkeypatch, population, subject, attempts, draws
):
    monkeypatch.setattr(group_sampling, "judge_population", lambda *_: population)
    monkeypatch.setattr(group_sampling, "judge_subjects", lambda *_: [subject] * 24)
    sampler = tva.Sampler(draws=40, tune=40, chains=2, retries=2)
    fit = tva.fit_group(trials, tva.Model(formulas=study.FORMULA), sampler=sampler, progress=False)
    assert (fit.attrs["attempts"], fit["posterior"].sizes["draw"]) == (attempts, draws)
    assert not tva.estimates(fit)["converged"].any()
