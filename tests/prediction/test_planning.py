import numpy as np
import pandas as pd
import pytest

import tva_bayes as tva
from tva_bayes.data import covariate_frame, display_types


def test_halves_are_alike_in_every_kind_of_trial(study):
    frame = covariate_frame(tva.split_halves(study)).assign(display=display_types(study))
    counts = frame.groupby(["subject", "display", "exposure", "split_half"]).size().unstack()
    assert (counts["1"] - counts["2"]).abs().max() <= 1


def test_agreement_between_sessions_with_known_variances():
    rng, count = np.random.default_rng(1), 20_000
    person = rng.normal(0, 2, count)
    first, second = (
        pd.DataFrame({"subject": range(count), "session": session, "converged": True}).assign(
            K=person + shift + rng.normal(0, 1, count), t0=0.0
        )
        for session, shift in (("a", 0), ("b", 2))
    )
    second.loc[0, ["K", "converged"]] = 1e6, False
    (row,) = tva.reliability(pd.concat([first, second[::-1]]), by="session").to_dict("records")
    assert row["left_out"] == 1
    # Variances: 4 between people, 1 of error, and 2 between the two sessions.
    expected = {"r": 4 / 5, "icc": 4 / 7, "sem": 1, "mean_difference": 2}
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=0.02)
    assert "spearman_brown" not in row


def test_split_halves_agree_on_capacity(study):
    row = tva.reliability(study, method="ml", progress=False).set_index("parameter").loc["K"]
    assert 0.5 < row["r"] < 1
    assert row["spearman_brown"] == pytest.approx(2 * row["r"] / (1 + row["r"]))


def test_reliability_needs_people_and_sessions(study):
    with pytest.raises(tva.InputError, match="at least 4 subjects"):
        tva.reliability(study.isel(trial=slice(648)))
    with pytest.raises(tva.InputError, match="more than one group"):
        tva.reliability(study, by="group")


@pytest.mark.slow
def test_four_times_the_trials_halve_the_intervals():
    person = {"m": [0.1, 0.2, 0.4, 0.3], "C": 50, "t0": 15, "sigma0": 8, "alpha": 0.5}
    table = tva.precision("combitva", [324, 1296], person, subjects=30, method="ml", progress=False)
    few, many = (row for _, row in table.query("parameter == 'C'").iterrows())
    assert few["interval_width"] / many["interval_width"] == pytest.approx(2, rel=0.15)
    assert many["rmse"] == pytest.approx(many["interval_width"] / 3.92, rel=0.4)
    assert many["coverage"] > 0.8
    assert len(tva.plot_precision(table).axes) == 5
