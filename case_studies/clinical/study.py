"""The simulated patients and controls, and the files that their lab would have."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

import tva_bayes as tva

MODEL_FILES = Path(__file__).parents[2] / "models"


class Task(NamedTuple):
    paradigm: str
    model: tva.Model
    formula: str
    quantities: tuple[str, ...]
    groups: dict[str, dict[str, Any]]
    """Each parameter's mean and SD between people."""


TASKS = {
    "whole report": Task(
        "whole_report",
        tva.Model.from_toml(MODEL_FILES / "clinical_whole_report.toml"),
        "K + C + t0 ~ group",
        ("K", "C", "t0"),
        {
            "control": {"K": (3.4, 0.5), "C": (45, 12), "t0": (15, 5)},
            "patient": {"K": (2.7, 0.5), "C": (27, 8), "t0": (22, 7)},
        },
    ),
    "hemifield": Task(
        "hemifield",
        tva.Model.from_toml(MODEL_FILES / "hemifield_partial_report.toml"),
        "C + alpha + w ~ group",
        ("laterality", "alpha_left", "alpha_right"),
        {
            group: {"C_left": (left, 4), "C_right": (28, 4), "t0": 15, "locations": 4}
            | {"laterality": (laterality, 0.05)}
            | {"alpha_left": (alpha, 0.1), "alpha_right": (alpha, 0.1)}
            for group, left, laterality, alpha in [
                ("control", 28, 0.5, 0.45),
                ("patient", 20, 0.38, 0.65),
            ]
        },
    ),
}


def people_of(task: Task, size: int) -> pd.DataFrame:
    """`size` controls, and as many patients."""
    parts = []
    for seed, (group, population) in enumerate(task.groups.items(), 1):
        people = tva.draw_population(size, task.model, seed=seed, **population)
        names = [f"{group[0]}{number:02}" for number in range(1, size + 1)]
        parts.append(people.assign(subject=names, group=group))
    return pd.concat(parts, ignore_index=True)


def through_files(task: Task, people: pd.DataFrame, folder: Path) -> xr.Dataset:
    """Simulate the trials, write them as bare .dat files, and read those as the lab would."""
    trials = tva.simulate(task.paradigm, people, task.model, seed=3)
    kinds = trials[["masked", "exposure"]].to_dataframe().groupby(["masked", "exposure"])
    codes = (kinds.ngroup() + 1).to_numpy().astype(str)
    paths = tva.write_dat(trials.assign(condition=("trial", codes)), folder, overwrite=True)
    for path in paths:
        path.with_suffix(".dat.json").unlink(missing_ok=True)
    people[["subject", "group"]].to_csv(table := folder.with_suffix(".csv"), index=False)
    return tva.read_trials(
        paths, subjects=table, unmasked=sorted(set(codes[~trials["masked"].values]))
    )
