"""A model that `tva.Model` cannot state: processing speed that fades as a session wears on.

`tva.TVAReport` is an ordinary PyMC distribution, so its inputs can be any function of anything.
Run this with `python models/custom_pymc.py`. It simulates one person and recovers their values.
"""

import numpy as np
import pymc as pm

import tva_bayes as tva

TRUTH = {"C_fresh": 80.0, "C_tired": 35.0, "t0": 15.0}
HALF_LIFE = 100  # Trials.
SIGMA0 = 8.0  # ms. With 0, t0 would have a hard limit, which NUTS explores badly.


def rates(trials, fresh, tired):
    """Hz, by (trial, location). Equal weights share C among a display's targets."""
    target = trials["target"].values
    freshness = 0.5 ** (np.arange(len(target)) / HALF_LIFE)
    speed = tired + (fresh - tired) * freshness
    return speed[:, None] * (target / target.sum(axis=1, keepdims=True))


def simulate():
    trials = tva.paradigm("whole_report", 560, locations=4)
    trials = trials.isel(trial=trials["masked"].values)
    reported = tva.simulate_reports(
        rates=rates(trials, TRUTH["C_fresh"], TRUTH["C_tired"]),
        exposure=trials["exposure"].values,
        m=[0, 0.1, 0.2, 0.5, 0.2],  # P(K = k), from k = 0.
        mu0=TRUTH["t0"],
        sigma0=SIGMA0,
        seed=1,
    )
    # For your own data, return tva.read_trials("subject.dat") instead.
    return tva.make_trials(
        exposure=trials["exposure"], target=trials["target"], distractor=False, reported=reported
    )


def build(trials):
    with pm.Model() as model:
        fresh = pm.LogNormal("C_fresh", np.log(50), 1)
        tired = pm.LogNormal("C_tired", np.log(50), 1)
        tva.TVAReport(
            "report",
            rates=rates(trials, fresh, tired),
            distractor=trials["distractor"].values,
            exposure=trials["exposure"].values,
            m=pm.Dirichlet("m", np.ones(trials.sizes["location"] + 1)),
            mu0=pm.Normal("t0", 20, 30),
            sigma0=SIGMA0,
            observed=trials["reported"].values,
        )
    return model


def main():
    fit = pm.sample(500, tune=500, chains=2, cores=1, model=build(simulate()), random_seed=1)
    for name, value in TRUTH.items():
        lower, upper = np.quantile(fit["posterior"][name], [0.025, 0.975])
        print(f"{name}: 95% interval {lower:.1f} to {upper:.1f}, truth {value:g}")
    return fit


if __name__ == "__main__":
    main()
