import math

import numpy as np
import pandas as pd
import pytest
from group import study
from group.made_up import made_up_fit
from scipy.special import logsumexp, softmax

import tva_bayes as tva
from tva_bayes.analysis.comparison.groups import between_terms
from tva_bayes.analysis.cross_validation.groups import loo_trials, one_subject
from tva_bayes.analysis.cross_validation.held_out import Marginal, OwnCentring
from tva_bayes.cli import main
from tva_bayes.inference.view import FitView
from tva_bayes.model.bound import bound_model
from tva_bayes.model.coordinates.deviations import pooling_of
from tva_bayes.model.people import new_subjects
from tva_bayes.model.results import trial_log_likelihoods


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"capacity": "traditional", "threshold": "constant"}, marks=pytest.mark.slow),
    ],
)
def test_a_held_out_subject_matches_brute_force(trials, options):
    """With few trials, new subjects from the population are enough to integrate by, and
    resampling them by their likelihood gives the posterior."""
    model = tva.Model(formulas=study.FORMULA, **options)
    view = FitView(made_up_fit(trials, model, 1000, noise=0.02, t0_spread=[6]))
    bound, rng = view.bound, np.random.default_rng(0)
    own = one_subject(bound, 1)
    own = own.subset(np.arange(0, len(own.frame), 12))
    people = new_subjects(bound, view.draws(100_000), 1, rng)
    loglik = trial_log_likelihoods(own, people).sum(axis=1)
    truth = logsumexp(loglik) - math.log(len(loglik))

    posterior, others = people[rng.choice(len(loglik), 1000, p=softmax(loglik))], people[::100]
    pooling = pooling_of(bound)
    shape = pooling.centring.precision.shape
    centring = pooling.centring._replace(
        precision=rng.uniform(0, 2, shape), evidence=rng.normal(size=shape)
    )
    marginal = Marginal(own, posterior, OwnCentring(pooling._replace(centring=centring), 1), 2, rng)
    for found in marginal.by_weighting(), marginal.by_refit(others, 2):
        assert found.trusted
        assert found.elpd == pytest.approx(truth, abs=0.1)


def test_trials_a_subject_at_a_time_match_all_at_once(study_fit):
    view = FitView(study_fit)
    logp = trial_log_likelihoods(view.bound, view.draws())
    plain = math.log(len(logp)) - logsumexp(-logp, axis=0)
    found = loo_trials(view, lambda *_: None)
    easy = found["pareto_k"] < 0.3
    assert easy.mean() > 0.8
    np.testing.assert_allclose(found["elpd"][easy], plain[easy], atol=0.02)


def test_terms_between_subjects_are_recognised(trials):
    def terms(formula, **options):
        return between_terms(
            bound_model(tva.Model(formulas=formula, **options), trials, group=True)
        )

    assert not terms("C ~ cue + (1 + cue | subject)")
    assert terms("C ~ cue * group") == terms("C ~ group * cue") != terms("C ~ cue + group")
    assert terms("K ~ age") == terms("K ~ age", capacity="binomial") == {("K", "age")}


@pytest.mark.slow
def test_the_command_leaves_out_subjects_for_an_effect_of_group(small_runs, tmp_path, capsys):
    assert main(["compare", *map(str, small_runs), "--out", str(tmp_path)]) == 0
    assert "one subject at a time" in capsys.readouterr().out
    best, worse = pd.read_csv(tmp_path / "evidence.csv").itertuples()
    assert "C ~ group" in best.model
    assert worse.unit == "subject"
    assert worse.elpd_diff < -2 * worse.elpd_diff_se
    assert len(pd.read_csv(tmp_path / "pointwise.csv")) == 16
    # Two routes to one Bayes factor: bridge sampling, and Savage-Dickey's bound.
    assert best.bridge_reliable and worse.bridge_reliable
    assert math.exp(-worse.log_bf) > pd.read_csv(small_runs[0] / "population.csv")["bf10"].max()


@pytest.mark.slow
def test_trials_that_alone_set_an_edge_are_flagged(small_runs):
    paths = [folder / "group.nc" for folder in small_runs]
    found = tva.compare_groups(paths, unit="trial", progress=False)
    trials = tva.load_fit(paths[0])["trials"].to_dataset()
    score = pd.Series(trials["reported"].values.sum(axis=1))
    exposure = pd.Series(trials["exposure"].values).where(score > 0)
    alone = np.zeros(len(score), bool)
    for demand in score, -exposure:
        is_extreme = demand == demand.groupby(trials["subject"].values).transform("max")
        alone |= is_extreme & (is_extreme.groupby(trials["subject"].values).transform("sum") == 1)
    first = found.pointwise[: len(score)]
    assert alone.any()
    assert first["sets_edge"].tolist() == alone.tolist()
    assert first["flagged"][first["sets_edge"]].all()
    assert found.differ_between_subjects


@pytest.mark.slow
def test_model_files_are_fitted_and_compared(small_file, tmp_path, capsys):
    (tmp_path / "none.toml").write_text("")
    (tmp_path / "group.toml").write_text('formulas = ["C ~ group"]')
    models = [f"--model={tmp_path / name}.toml" for name in ("none", "group")]
    short = ["--draws=40", "--tune=100", "--chains=2", "--retries=0", f"--out={tmp_path / 'out'}"]
    assert main(["compare", str(small_file), "--group", *study.SMALL, *models, *short]) == 3
    said = capsys.readouterr().out
    assert "NOT RELIABLE" in said
    assert said.count("Bridge sampling gives no Bayes factor") == 2
    assert pd.read_csv(tmp_path / "out" / "evidence.csv")["log_bf"].isna().all()


def test_only_fits_of_the_same_trials_compare(trials):
    fewer = trials.isel(trial=slice(1, None))
    fits = made_up_fit(trials, tva.Model(), 10), made_up_fit(fewer, tva.Model(lapses=False), 10)
    with pytest.raises(tva.InputError, match="not of the same trials"):
        tva.compare_groups(fits)
