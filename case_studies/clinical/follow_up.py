"""Norms from controls who took both tests twice, and a patient's two visits beside them."""

import argparse

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import tva_bayes as tva
from case_studies import shared

CONTROLS, QUICK_CONTROLS = 24, 4
PRACTICE, RETEST_SD, AGEING = 1.25, 0.1, -0.01
SIDES = {"left": [1, 2, 3], "right": [4, 5, 6]}
MODEL = tva.Model(weights="region", regions=SIDES, formulas="K + C + t0 ~ age")
STROKE = {"C": 18.0, "laterality": 0.2}
RECOVERED = {"C": 45.0, "laterality": 0.42}


def both_tests() -> xr.Dataset:
    """On the same six positions, so that one model serves both."""
    parts = tva.paradigm("whole_report"), tva.paradigm("hemifield", 288, locations=6)
    return xr.concat(parts, "trial")


def people(count: int, seed: int) -> pd.DataFrame:
    usual = {"K": (3.4, 0.5), "C": (45, 12), "t0": (15, 5), "laterality": (0.5, 0.05)}
    return tva.draw_population(count, MODEL, seed=seed, **usual)


def controls(count: int) -> pd.DataFrame:
    rng, first = np.random.default_rng(1), people(count, 1)
    first["age"] = np.linspace(50, 80, count).round()
    first["C"] *= np.exp(AGEING * (first["age"] - 65))
    second = first.assign(C=first["C"] * PRACTICE * np.exp(rng.normal(0, RETEST_SD, count)))
    return pd.concat([first.assign(visit="first"), second.assign(visit="second")])


def patient() -> pd.DataFrame:
    person = people(1, 2).assign(subject="stroke", age=68)
    visits = person.assign(visit="first", **STROKE), person.assign(visit="second", **RECOVERED)
    return pd.concat(visits)


def run(options: argparse.Namespace) -> dict[str, pd.DataFrame | Figure]:
    design, sides = both_tests(), tva.Model(regions=SIDES)
    trials = tva.simulate(
        design, controls(QUICK_CONTROLS if options.quick else CONTROLS), sides, seed=4
    )
    norms = group = tva.fit_group(trials, MODEL, change="visit", **shared.group_options(options))
    tva.write_report(group, options.out / "norms.html", overwrite=True)
    if not options.quick:  # A quick run does not converge, and so gives no norms to save.
        tva.save_norms(group, path := options.out / "norms.nc", overwrite=True)
        norms = tva.load_norms(path)
    own = tva.simulate(design, patient(), sides, seed=5)
    fits = tva.fit_subjects(own, MODEL.replace(formulas=()), by="visit", cores=options.cores)
    placed, changes = tva.place_patient(norms, fits), tva.change(fits, "visit", norms)
    main = placed[placed["parameter"].isin(["K", "C", "t0", "alpha", "laterality"])]
    practice = tva.contrasts(group).query("kind == 'difference' and parameter in @main.parameter")
    return {
        "practice": practice[["parameter", "estimate", "lower", "upper", "converged"]],
        "visits": main.filter(regex="parameter|within|patient$|controls$|percentile|converged"),
        "changes": changes.filter(regex="parameter|change|controls$|percentile$|exceeds"),
        "profile": tva.plot_profile(main),
        "sides": tva.plot_sides(fits[0]),
    }
