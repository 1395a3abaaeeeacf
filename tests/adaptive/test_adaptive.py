import itertools

import numpy as np
import pandas as pd
import pytest
from group.made_up import made_up_fit

import tva_bayes as tva
from case_studies.adaptive.people import Participant, population, truth
from tva_bayes.analysis.adaptive.menu import USUAL_MEASURES, Kind, Menu
from tva_bayes.backend import densities
from tva_bayes.model.draws import Draws

PERSON = population("healthy", 1, 1).iloc[0]


def take(test, person=PERSON):
    participant = Participant(person, "", np.random.default_rng(0))
    while not test.done:
        display = test.next()
        test.update(participant.respond(display.exposure, display.targets, display.distractors))
    return test


@pytest.fixture(scope="module")
def finished():
    return take(tva.AdaptiveTest(frame=1000 / 60, longest=200, trials=120, seed=1))


def test_the_running_posterior_is_that_of_the_ordinary_fit(finished):
    posterior, row = finished.fit["posterior"], finished.estimates.iloc[0]
    expected = {name: row[f"{name}_sd"] for name in ("K", "t0")}
    expected |= {name: np.log(posterior[name].values).std() for name in ("C", "alpha")}
    assert row["converged"]
    assert finished.precision == pytest.approx(expected, rel=0.3)
    for name, true in truth(PERSON).items():
        assert abs(row[name] - true) < 3 * row[f"{name}_sd"]


def test_displays_are_varied_whole_frames_that_read_back(finished, tmp_path):
    displays = pd.DataFrame(answer.display for answer in finished.answers)
    np.testing.assert_allclose(displays["exposure"], displays["frames"] * 1000 / 60, atol=1e-3)
    assert displays["exposure"].max() == 200
    assert displays["frames"].nunique() > 5
    assert list(displays["trial"]) == list(range(1, 121))
    tva.write_csv(finished.trials, tmp_path / "trials.csv")
    again = tva.read_trials(tmp_path / "trials.csv").drop_vars(["file", "line"])
    assert again.equals(finished.trials.drop_vars(["file", "line"]))
    again = tva.read_trials(tmp_path / "trials.csv")
    assert not tva.check_trials(again).problems
    again["exposure"][5] += 100
    assert "far from the planned one on 1 trial" in tva.check_trials(again).problems[0]
    with pytest.raises(tva.InputError, match="over"):
        finished.next()


def test_reports_that_spell_words_read_back(tmp_path):
    words = ["LEFT", "NONE", "BLANK", "NA", "SPACE", "ENTER", "HOME", "NA", "NA"]
    test = tva.AdaptiveTest(10, seed=5)
    for word in words:
        test.next()
        test.update(" ".join(word))
    tva.write_csv(test.trials, tmp_path / "trials.csv")
    assert list(tva.read_trials(tmp_path / "trials.csv")["response"].values) == words


def test_nothing_is_compiled_after_the_start(monkeypatch):
    test = tva.AdaptiveTest(10, trials=10, seed=2)
    monkeypatch.setattr(densities, "NativeFunction", None)
    assert take(test).count == 10


def test_it_stops_at_a_precision_and_shows_distractors_only_for_alpha():
    test = take(tva.AdaptiveTest(10, measure="K", precision={"k": 0.2}, seed=3))
    assert 40 <= test.count < 150
    assert test.precision["K"] <= 0.2
    trials = test.trials
    assert not trials["distractor"].any()
    assert ((trials["target"].sum("location") == 6) & (trials["exposure"] > 140)).mean() > 0.5


@pytest.mark.parametrize("measure", [USUAL_MEASURES, ["alpha", "laterality"]])
def test_the_chances_of_outcomes_match_the_race(measure):
    menu, count = Menu(10, 200, measure, 6, None), 200_000
    m, sided = np.array([0.1, 0.2, 0.4, 0.2, 0.05, 0.05]), "laterality" in measure
    weights = np.repeat([3.0 if sided else 1.0, 1.0], 3)
    contrasts = menu.bound.task.sharing["w"].contrasts() @ np.log(
        weights * [1.2, 1, 1 / 1.2, 1, 1, 1]
    )
    base = {"C": [40], "alpha": [0.5], "t0": [15], "sigma0": [6], "lapse": [0.1], "m": m}
    base |= {"w": contrasts, "guess": np.zeros(7)}
    (chances,) = menu.chances(Draws({k: np.array([v], float) for k, v in base.items()}))
    kind = Kind((1, 1), (2, 2), 20) if sided else Kind((2,), (4,), 20)
    roles = menu.layout(kind, np.random.default_rng(0))
    weights = weights * np.where(roles == "T", 1, 0.5)
    reported = tva.simulate_reports(
        rates=np.tile(40 * weights / weights.sum(), (count, 1)),
        distractor=roles == "D",
        exposure=200,
        m=[0.1, *0.9 * m],
        mu0=15,
        sigma0=6,
        seed=1,
    )
    hits = np.column_stack([reported[:, side].sum(axis=1) for side in menu.sides])
    outcomes = itertools.product(*(range(n + 1) for n in kind.targets))
    expected = [(hits == outcome).all(axis=1).mean() for outcome in outcomes]
    own = chances[menu.kind_of_outcome == menu.kinds.index(kind)]
    np.testing.assert_allclose(own[:-1:2], expected, atol=0.004)
    assert own.sum() == pytest.approx(1)


def test_a_bad_response_or_exposure_changes_nothing():
    test = tva.AdaptiveTest(10, seed=4)
    with pytest.raises(tva.InputError, match="No display"):
        test.update("A")
    display = test.next()
    for bad in [
        (None,),
        (3,),
        ("timeout",),
        ("None",),
        ("A", 0.2),
        ("A", 20),
        ("A", np.nan),
        ("A", "200"),
    ]:
        with pytest.raises(tva.InputError):
            test.update(*bad)
    assert (test.next(), test.count) == (display, 0)
    first = display.targets.replace("0", "")[0]
    test.update([first.lower(), "q", "backspace", "return"], exposure=209.5)
    assert (test.trials["response"].item(), test.trials["exposure"].item()) == (first, 209.5)
    skipped = test.next()
    test.skip()
    assert (test.next().trial, test.count) == (2, 1)
    assert test.next() != skipped


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame": 60}, "one frame"),
        ({"longest": 0.2}, "longest is in ms"),
        ({"measure": ["speed"]}, "speed"),
        ({"precision": {"C": 10}}, "as a share"),
        ({"precision": {"laterality": 0.1}}, "laterality"),
        ({"model": tva.Model(guessing=False)}, "guessing"),
        ({"shrink": True}, "needs"),
        ({"trials": 10**6}, "1,000"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(tva.InputError, match=message):
        tva.AdaptiveTest(**{"frame": 10} | options)


def test_norms_are_the_prior_only_if_asked(monkeypatch):
    people = tva.draw_population(6, seed=1).assign(age=range(50, 80, 5))
    trials, model = tva.simulate("combitva", people, seed=1), tva.Model(formulas="C ~ age")
    norms = made_up_fit(trials, model, C=20, C_effect=[-0.02], C_spread=[0.3])
    test = tva.AdaptiveTest(10, norms=norms, person={"age": 72.5})
    assert test.precision["C"] == pytest.approx(0.3, rel=0.15)
    assert not test.model.priors
    for person, message in ({}, "need the person's age"), ({"age": 20}, "50 to 75"):
        with pytest.raises(tva.InputError, match=message):
            tva.AdaptiveTest(10, norms=norms, person=person, shrink=True)
    monkeypatch.setattr("tva_bayes.analysis.adaptive.testing.Cloud", lambda *_: None)
    prior = tva.AdaptiveTest(10, norms=norms, person={"age": 72.5}, shrink=True).model.priors["C"]
    median, sd = map(float, prior.removeprefix("lognormal(").rstrip(")").split(","))
    assert (median, sd) == pytest.approx((20 * np.exp(-0.2), 0.3), rel=0.04)
