"""One person in one kind of test, and the ordinary fits of their first trials."""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import tva_bayes as tva
from case_studies.adaptive.people import ALPHABET, Participant, truth

FRAME, LONGEST = 10, 200
NAMES = ("K", "C", "t0", "alpha")


class Arm(NamedTuple):
    name: str
    population: str
    people: int
    counts: tuple[int, ...]
    """The numbers of trials after which the person is fitted."""
    design: str | pd.DataFrame | None = None
    """Without one the test is adaptive, with these `options`."""
    options: dict[str, Any] | None = None
    fault: str = ""


def fixed_test(arm: Arm, participant: Participant) -> xr.Dataset:
    rng, anyone = participant.rng, {"K": 3, "C": 50, "t0": 10, "alpha": 0.5}
    trials = tva.simulate(arm.design, anyone, seed=int(rng.integers(2**31)))
    trials = trials.isel(trial=rng.permutation(trials.sizes["trial"]))
    table = pd.DataFrame({"exposure": trials["exposure"]})
    for name in "target", "distractor":
        table[f"{name}s"] = ["".join(row) for row in np.where(trials[name], trials["letters"], "0")]
    responses = [participant.respond(*row) for row in table.itertuples(index=False)]
    return tva.read_trials(table.assign(response=responses))


def adaptive_test(arm: Arm, participant: Participant) -> tva.AdaptiveTest:
    options, seed = dict(arm.options or {}), int(participant.rng.integers(2**31))
    if "norms" in options:
        options["norms"] = tva.load_norms(options["norms"])
    test = tva.AdaptiveTest(FRAME, LONGEST, trials=max(arm.counts), seed=seed, **options)
    while not test.done:
        display = test.next()
        test.update(participant.respond(display.exposure, display.targets, display.distractors))
    return test


def results(arm: Arm, number: int, person: pd.Series, folder: Path) -> pd.DataFrame:
    """A row for each count and parameter. What was done before is read from the folder."""
    key = f"{arm.population}-{arm.name}-{arm.fault or 'ordinary'}-{number}".replace(" ", "_")
    if (path := folder / f"{key}.csv").exists():
        return pd.read_csv(path, keep_default_na=False)
    participant = Participant(person, arm.fault, np.random.default_rng(zlib.crc32(key.encode())))
    if arm.design is None:
        test = adaptive_test(arm, participant)
        trials, model = test.trials, test.model
    else:
        trials, model = fixed_test(arm, participant), tva.Model(alphabet=len(ALPHABET))
    rows, about = [], {"arm": arm.name, "population": arm.population, "fault": arm.fault}
    for count in arm.counts:
        fit = tva.fit(trials.isel(trial=slice(count)), model, cores=1)
        found = tva.estimates(fit).iloc[0]
        for name, true in truth(person).items():
            draws = fit["posterior"][name].values if name in ("C", "alpha") else None
            error = found[name] - true if draws is None else np.log(draws / true).mean()
            rows.append(
                about
                | {"person": number, "trials": count, "used": found["trials"], "parameter": name}
                | {"error": error, "held": found[f"{name}_lower"] <= true <= found[f"{name}_upper"]}
                | {"converged": found["converged"]}
            )
    (table := pd.DataFrame(rows)).to_csv(path, index=False)
    return table
