"""How the fits in this folder were made. It needs release 0.1.0 (commit 47354e2).

Beside each fit are that release's own estimates, and its predicted scores for the same trials.
"""

from pathlib import Path

import pandas as pd

import tva_bayes as tva

HERE = Path(__file__).parent
SHORT = tva.Sampler(draws=20, tune=150, chains=2, retries=0)
TRADITIONAL = {"capacity": "traditional", "threshold": "constant"}

people = tva.draw_population(4, seed=1, weight_spread=0).assign(group=["a", "b"] * 2)
cued = pd.concat(people.assign(cue=cue) for cue in ("early", "late", "none"))
study = tva.simulate(tva.paradigm("combitva", 18), cued, seed=2)
one = study.isel(trial=study["subject"].values == "s1")


def alone(method, **options):
    sampler = SHORT if method == "nuts" else None
    return tva.fit(one, tva.Model(weights="equal", **options), method=method, sampler=sampler)


def together(**options):
    return tva.fit_group(study, tva.Model(weights="equal", **options), sampler=SHORT)


FITS = {
    "nuts": lambda: alone("nuts"),
    "nuts_traditional": lambda: alone("nuts", **TRADITIONAL),
    "nuts_guessing": lambda: alone("nuts", lapses=True, guessing=True, alphabet=20),
    "nuts_formula": lambda: alone("nuts", formulas="C + K ~ cue", reference={"cue": "none"}),
    "ml": lambda: alone("ml"),
    "ml_guessing": lambda: alone("ml", guessing=True, alphabet=20),
    "ml_formula": lambda: alone("ml", formulas="C + K ~ cue", reference={"cue": "none"}),
    "group": lambda: together(
        formulas="C + K ~ group + cue + (1 + cue | subject)", priors={"kappa": "lognormal(4, 1)"}
    ),
    "group_probit": lambda: together(
        capacity="probit", formulas="C + K ~ group + cue + (1 + cue | subject)"
    ),
    "group_traditional": lambda: together(**TRADITIONAL, formulas="C ~ group"),
}

for name, make in FITS.items():
    fit = make()
    tva.save_fit(fit, HERE / f"{name}.nc", overwrite=True)
    tva.estimates(fit).to_csv(HERE / f"{name}.csv", index=False)
    scores = tva.posterior_check(fit, draws=400).scores
    scores.to_csv(HERE / f"{name}_scores.csv", index=False)
    if name == "group_traditional":
        tva.population(fit).to_csv(HERE / f"{name}_population.csv", index=False)
