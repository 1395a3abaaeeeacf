"""A small simulated study whose effects are known."""

import numpy as np
import pandas as pd
import xarray as xr

import tva_bayes as tva

FORMULA = "C + K ~ group * cue + age + (1 + cue | subject)"
PATIENT_C, CUE_C, PATIENT_K = 0.5, 1.4, -1.0
SMALL = ["--capacity=traditional", "--threshold=constant", "--weights=equal", "--no-lapses"]
WITH_GROUP = ["--formula=C ~ group", "--patient=s8", "--controls=group=control"]


def people() -> pd.DataFrame:
    """Patients have half the speed and one item less; a cue speeds everyone up by 40%."""
    table = tva.draw_population(12, seed=1, K=(3.6, 0.3), C=(60, 10), weight_spread=0.1)
    table = table.drop(columns=table.filter(regex=r"^m\d").columns)
    patient = np.arange(12) >= 7
    table["group"] = np.where(patient, "patient", "control")
    table["age"] = np.random.default_rng(2).integers(20, 70, 12)
    table["C"] *= np.where(patient, PATIENT_C, 1)
    table["K"] += PATIENT_K * patient
    cued = table.assign(cue="valid", C=table["C"] * CUE_C)
    return pd.concat([table.assign(cue="none"), cued], ignore_index=True)


def trials() -> xr.Dataset:
    return tva.simulate(tva.paradigm("combitva", 81), people(), seed=3)


def small_trials() -> xr.Dataset:
    """Whole report at two visits by four controls and four patients with a third of the speed."""
    table = tva.draw_population(
        8, seed=4, K=(3.5, 0.3), K_within=0, C=(60, 8), sigma0=0, weight_spread=0
    )
    table = table[["subject", "K", "C", "t0"]].assign(group=["control"] * 4 + ["patient"] * 4)
    table.loc[4:, "C"] /= 3
    both = pd.concat([table.assign(visit="first"), table.assign(visit="second")])
    design = tva.paradigm("whole_report", 90)
    return tva.simulate(design.isel(trial=design["masked"].values), both, seed=5)
