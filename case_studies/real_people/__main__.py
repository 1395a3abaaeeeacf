"""Type designers and novices reading two fonts (Mangas, Tashk, Bækgaard and Beier)."""

import argparse

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import tva_bayes as tva
from case_studies import shared
from case_studies.real_people import variation
from case_studies.shared import BLUE, GREY, MODELS, NAME_OF_LABEL, ORANGE

COLUMNS = {
    "subject": "Participants_ID",
    "exposure": "TargetDisplay_chrono",
    "targets": "Letters",
    "response": "Responses",
}
EXCLUDED_BY_THE_AUTHORS = ["R17_Novice", "R8_Expert"]
KEYS = ["subject", "Font"]
GUESSING = {"guessing": True, "alphabet": 26}
GROUP_MODEL = tva.Model(
    formulas="C + K + t0 ~ Font * GroupCondition + (1 + Font | subject)",
    reference={"Font": "Helvetica", "GroupCondition": "Novice"},
)
EXPOSURES = (20, 35, 55, 75, 100, 150, 200)
# The quantity, the estimate before, and the estimate after.
BIASES = [("K", "traditional", "generalized K"), ("t0", "traditional", "generalized t0")]
GUESSES = [(name, m, f"{m}, guessing") for m in ("traditional", "both") for name in ("K", "t0")]


def read(path: str, quick: bool) -> xr.Dataset:
    trials = tva.read_trials(path, columns=COLUMNS)
    people = trials[["subject", "GroupCondition"]].to_dataframe().drop_duplicates()
    people = people[~people["subject"].isin(EXCLUDED_BY_THE_AUTHORS)]
    kept = people.groupby("GroupCondition").head(2) if quick else people
    return trials.isel(trial=np.isin(trials["subject"].values, kept["subject"]))


def separate_fits(trials: xr.Dataset, options: argparse.Namespace) -> pd.DataFrame:
    """K and t0 for each person and font. Pooled over fonts, both would seem to vary more."""
    folder = options.out / "comparison"
    comparison = tva.compare(trials, by="Font", cores=options.cores, folder=folder / "subjects")
    tva.write_comparison(comparison, folder, trials=trials, overwrite=True)
    tables = {
        "winners": shared.winners(comparison),
        "selection": comparison.selection().rename(NAME_OF_LABEL).reset_index(),
        "tests": comparison.summed_tests.replace(NAME_OF_LABEL),
    }
    shared.write(options.out, tables)
    evidence = comparison.evidence.replace({"model": NAME_OF_LABEL})
    maxima = evidence.assign(K=evidence.K_ml, t0=evidence.t0_ml, converged=evidence.ml_reliable)
    parts = [maxima.assign(method="ml"), evidence.assign(method="nuts")]
    for name in ["traditional"] if options.quick else ["traditional", "both"]:
        model = MODELS[name].replace(**GUESSING)
        for method in ["ml"] if options.quick else ["ml", "nuts"]:
            fits = tva.fit_subjects(trials, model, by="Font", method=method, cores=options.cores)
            parts.append(fits.estimates.assign(model=f"{name}, guessing", method=method))
    return pd.concat(parts)[[*KEYS, "method", "model", "K", "t0", "converged"]]


def paired(estimates: pd.DataFrame, name: str, before: str, after: str) -> pd.DataFrame:
    """Two models' estimates, where both converged."""
    wide = estimates[estimates["converged"]].pivot(index=KEYS, columns="model", values=name)
    return wide.reindex(columns=[before, after]).dropna()


def shifts(estimates: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for method, own in estimates.groupby("method"):
        for name, before, after in BIASES + GUESSES:
            if len(pairs := paired(own, name, before, after)):
                change = (pairs[after] - pairs[before]).groupby("subject").mean()
                rows.append(
                    {"method": method, "parameter": name, "from": before, "to": after}
                    | {"fits": len(pairs), "before": pairs[before].mean()}
                    | {"after": pairs[after].mean(), "change": change.mean(), "sem": change.sem()}
                    | {"median": (pairs[after] - pairs[before]).median()}
                )
    return pd.DataFrame(rows)


def draw_shifts(estimates: pd.DataFrame) -> Figure:
    figure, axes = shared.panels("Posterior means, by person and font", 2, 3, 6, share=False)
    ordered = sorted(BIASES + GUESSES, key=lambda pair: pair[0])
    for ax, (name, before, after) in zip(axes, ordered, strict=True):
        pairs = paired(estimates[estimates["method"] == "nuts"], name, before, after)
        for (font, own), colour in zip(pairs.groupby("Font"), (BLUE, ORANGE), strict=False):
            ax.plot(own[before], own[after], ".", color=colour, label=font)
        ax.axline((3, 3), slope=1, color=GREY, linewidth=1)
        ax.set(title="K (items)" if name == "K" else "t0 (ms)", xlabel=before, ylabel=after)
    axes[0].legend()
    return figure


def mean_scores(fit: xr.DataTree) -> pd.DataFrame:
    """Each group's predicted score in each font, averaged over its people."""
    design = pd.DataFrame({"exposure": EXPOSURES, "targets": "TTTTT"})
    scores = tva.predict(fit, design, draws=200).scores
    means = scores.groupby(["Font", "exposure", "GroupCondition"])["mean_score"].mean().unstack()
    return means.assign(difference=means["Expert"] - means["Novice"]).reset_index()


def group_fit(trials: xr.Dataset, options: argparse.Namespace) -> None:
    simpler = GROUP_MODEL.replace(formulas="C ~ Font * GroupCondition")
    fit = tva.fit_group(
        trials, simpler if options.quick else GROUP_MODEL, **shared.group_options(options)
    )
    tva.write_report(fit, options.out / "group.html", overwrite=True)
    results = {
        "effects": tva.contrasts(fit).query("parameter in ('K', 'C', 't0')"),
        "scores": mean_scores(fit),
        "group_convergence": shared.convergence({"both": fit}),
    }
    shared.write(options.out, results | {"effects_forest": tva.plot_forest(fit)})


def biases(trials: xr.Dataset, options: argparse.Namespace) -> None:
    estimates = separate_fits(trials, options)
    results = {"estimates": estimates, "shifts": shifts(estimates)}
    shared.write(options.out, results | {"shifts_scatter": draw_shifts(estimates)})


PARTS = {"biases": biases, "variation": variation.answer, "group": group_fit}


def main() -> None:
    parser = shared.parser_for("real_people", __doc__)
    parser.add_argument("data", help="the authors' Data_Expert_Novice_Combined_Data.csv")
    parser.add_argument("--only", choices=list(PARTS), help="by default, all")
    options = parser.parse_args()
    try:
        trials = read(options.data, options.quick)
    except tva.InputError as error:
        parser.error(str(error))
    for name in [options.only] if options.only else PARTS:
        PARTS[name](trials, options)


if __name__ == "__main__":
    main()
