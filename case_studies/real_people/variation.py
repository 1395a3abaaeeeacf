"""The paper's last question: would guessing, or variation in C or w, explain the data better?"""

import argparse

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import tva_bayes as tva
from case_studies import shared

KEYS = ["subject", "Font"]
_DRIFT = {"variation": "w", "regions": {"first": [1, 2], "last": [3, 4, 5]}}
_GUESSING = {"guessing": True, "alphabet": 26}
_TRADITIONAL, _DEFAULT = shared.MODELS["traditional"], tva.Model(**_GUESSING)
RIVALS = {
    "nothing": _TRADITIONAL,
    "K and t0": shared.MODELS["both"],
    "guessing": _TRADITIONAL.replace(**_GUESSING),
    "C": _TRADITIONAL.replace(variation="C"),
    "w": _TRADITIONAL.replace(**_DRIFT),
}
"""Each adds one thing to the traditional model."""
ADDITIONS = {
    "default": _DEFAULT,
    "default and C": _DEFAULT.replace(variation="C"),
    "default and w": _DEFAULT.replace(**_DRIFT),
}
_PAIRS = [
    *(("nothing", name) for name in RIVALS if name != "nothing"),
    *(("K and t0", name) for name in ("guessing", "C", "w", "default")),
    *(("default", name) for name in ADDITIONS if name != "default"),
]
_PEOPLE_IN_RECOVERY = 10


def compared(
    trials: xr.Dataset, models: dict[str, tva.Model], name: str, options: argparse.Namespace
) -> tva.Comparison:
    named = [model.replace(name=title) for title, model in models.items()]
    folder = options.out / "variation" / name
    return tva.compare(trials, named, by="Font", replicates=0, cores=options.cores, folder=folder)


def evidence_of(comparison: tva.Comparison, names: list[str]) -> pd.DataFrame:
    """The sets of trials on which every model's evidence is reliable."""
    table = comparison.evidence.replace({"model": dict(zip(comparison.models, names, strict=True))})
    return table[table.groupby(KEYS)["bridge_reliable"].transform("all")]


def differences(evidence: pd.DataFrame) -> pd.DataFrame:
    """From one model to another. Errors are over people, whose two fonts are averaged."""
    rows, wide = [], evidence.pivot(index=KEYS, columns="model")
    for before, after in (pair for pair in _PAIRS if set(pair) <= set(evidence["model"])):
        gain = wide["bridge", after] - wide["bridge", before]
        row = {"from": before, "to": after, "sets": len(gain), "favoured": (gain > 0).sum()}
        changes = {name: wide[name, after] - wide[name, before] for name in ("elpd_loo", "K", "t0")}
        changes["C_percent"] = 100 * np.log(wide["C", after] / wide["C", before])
        for name, change in ({"log_bf": gain} | changes).items():
            people = change.groupby("subject").mean()
            row |= {name: people.mean(), f"{name}_sem": people.sem()}
        rows.append(row)
    return pd.DataFrame(rows)


def winners(evidence: pd.DataFrame) -> pd.DataFrame:
    """Among the `RIVALS`: how often each is best, and its summed log evidence less the best's."""
    wide = evidence.pivot(index=KEYS, columns="model", values="bridge")
    wide = wide[[name for name in RIVALS if name in wide]]
    counts = wide.idxmax(axis=1).value_counts().reindex(wide.columns, fill_value=0)
    table = pd.DataFrame({"best_for": counts, "summed": wide.sum() - wide.sum().max()})
    return table.rename_axis("model").reset_index()


def recovery(
    trials: xr.Dataset, models: dict[str, tva.Model], options: argparse.Namespace
) -> pd.DataFrame:
    """Each model is fitted to some people, and then does their trials again."""
    names = np.unique(trials["subject"].values)
    chosen = names[:: max(1, len(names) // _PEOPLE_IN_RECOVERY)][:_PEOPLE_IN_RECOVERY]
    some, tables = trials.isel(trial=np.isin(trials["subject"].values, chosen)), []
    for true, model in models.items():
        folder = options.out / "variation" / f"people with {true}"
        fits = tva.fit_subjects(some, model, by="Font", cores=options.cores, folder=folder)
        parts = []
        for seed, fit in enumerate(fits):
            real = fit["trials"].to_dataset()
            again = tva.simulate(real, fit, seed=seed)
            # A model without guessing says nothing of wrong letters, so the real ones stay.
            parts.append(again if model.guessing else again.assign(errors=real["errors"]))
        comparison = compared(xr.concat(parts, "trial"), models, f"trials with {true}", options)
        spreads = fits.estimates.filter(regex="^sigma[Cw]$").mean().sum() or np.nan
        tables.append(
            winners(evidence_of(comparison, list(models))).assign(true=true, spread=spreads)
        )
    return pd.concat(tables)


def draw_gains(evidence: pd.DataFrame) -> Figure:
    figure, (axes,) = shared.panels("Evidence against the traditional model", 1, 1)
    wide = evidence.pivot(index=KEYS, columns="model", values="bridge")
    names = [name for name in (*RIVALS, *ADDITIONS) if name in wide and name != "nothing"]
    for place, name in enumerate(names):
        gain = wide[name] - wide["nothing"]
        beside = np.random.default_rng(0).uniform(-0.2, 0.2, len(gain))
        axes.plot(place + beside, gain, ".", color=shared.BLUE, alpha=0.6)
        axes.hlines(gain.mean(), place - 0.3, place + 0.3, shared.ORANGE)
    axes.axhline(0, color=shared.GREY, linewidth=1)
    axes.set_xticks(range(len(names)), names)
    axes.set(xlabel="What is added", ylabel="Log Bayes factor")
    return figure


def answer(trials: xr.Dataset, options: argparse.Namespace) -> None:
    rivals = {name: RIVALS[name] for name in ("nothing", "C")} if options.quick else RIVALS
    models = rivals if options.quick else RIVALS | ADDITIONS
    evidence = evidence_of(compared(trials, models, "real", options), list(models))
    results = {"variation": differences(evidence), "variation_winners": winners(evidence)}
    shared.write(options.out, results | {"variation_gains": draw_gains(evidence)})
    shared.write(options.out, {"variation_recovery": recovery(trials, rivals, options)})
