"""What the default model comes to for different trials."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva
from tva_bayes.backend.densities import Densities
from tva_bayes.model.bound import bound_model
from tva_bayes.model.identification import identify

PERSON = {"K": 3.2, "C": 60, "t0": 15, "alpha": 0.5}
MODELS = Path(__file__).parents[2] / "models"


@pytest.fixture(scope="module")
def trials():
    return tva.simulate(tva.paradigm("combitva", 54), PERSON, seed=1)


def choices(model, trials):
    found = bound_model(model, trials).model
    return found.lapses, found.guessing, found.alphabet


def test_the_model_does_not_depend_on_what_was_answered(trials):
    guesser = tva.simulate(trials, PERSON | {"guess": 2, "lapse": 0.3}, seed=1)
    for own in trials, guesser, tva.paradigm("combitva", 54):
        assert choices(tva.Model(), own) == (True, True, 20)
    assert "20 letters" in bound_model(tva.Model(), trials).notes[0]
    assert choices(tva.Model(alphabet=26), trials) == (True, True, 26)


def test_traditional_capacity_and_the_papers_models_have_neither(trials):
    files = [*MODELS.glob("paper_*.toml"), MODELS / "libtva.toml"]
    assert len(files) == 5
    models = (
        tva.Model(capacity="traditional"),
        *tva.Model().rivals(),
        *map(tva.Model.from_toml, files),
    )
    assert {choices(model, trials) for model in models} == {(False, False, None)}
    assert all(model.lapses for model in tva.Model(lapses=True).rivals())


def test_a_model_has_what_it_gives_a_value_or_prior_for(trials):
    model = tva.Model(capacity="traditional", fixed={"lapse": 0.1}, formulas="guess ~ exposure")
    assert choices(model, trials) == (True, True, 20)
    with pytest.raises(tva.InputError, match="no parameter 'lapse'"):
        tva.Model(lapses=False, fixed={"lapse": 0.1})


def without_letters(trials):
    names = "exposure", "target", "distractor", "reported"
    return tva.make_trials(**{name: trials[name].values for name in names})


def always_the_same_letters(trials):
    return tva.make_trials(
        exposure=trials["exposure"].values,
        target=True,
        distractor=False,
        reported=trials["reported"].values,
        letters=list("ABCDEF"),
    )


def thirteen_hits(_):
    bound = pd.DataFrame({"exposure": [20, 5000], "targets": "T" * 14, "trials": 5})
    return tva.simulate(bound, {"K": 13, "C": 200, "t0": 10}, seed=1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (without_letters, "do not record wrong letters"),
        (always_the_same_letters, "every letter of the alphabet"),
        (thirteen_hits, "more than 12 hits"),
    ],
)
def test_guessing_that_cannot_be_modelled_is_left_out_with_a_note(trials, change, reason):
    bound = bound_model(tva.Model(), change(trials))
    assert bound.observed.luck is None
    assert bound.model.guessing is False
    assert reason in bound.notes[0]


def test_guessing_that_is_asked_for_is_not_dropped_in_silence(trials):
    with pytest.raises(tva.InputError, match="column E"):
        Densities(bound_model(tva.Model(guessing=True), without_letters(trials)))


def test_more_wrong_letters_than_the_alphabet_has_are_not_refused():
    letters = np.array([list("123"), list("234")] * 2)
    shown = {"exposure": [20, 50, 90, 150], "target": True, "distractor": False, "letters": letters}
    trials = tva.make_trials(**shown, reported=np.zeros((4, 3)), response=["QWE", "", "", "1"])
    data = bound_model(tva.Model(), trials).observed
    assert data.luck.alphabet == [4]
    assert np.isfinite(data.luck.log_ways).all()


def test_an_alphabet_is_only_a_size(trials):
    assert choices(tva.Model(capacity="traditional", alphabet=26), trials) == (False, False, None)
    with pytest.raises(tva.InputError, match="displays use 20 letters"):
        Densities(bound_model(tva.Model(alphabet=5), trials))


def test_guesses_that_cannot_occur_are_not_counted_as_parameters():
    bound = tva.paradigm("whole_report")
    plain, guessing = (
        identify(bound_model(tva.Model(max_k=4, guessing=choice), bound))
        for choice in (False, True)
    )
    assert (guessing.rank - plain.rank, guessing.unidentified) == (5, [])
