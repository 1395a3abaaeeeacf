"""All-or-nothing lapses against a free histogram of K, on the data of Rouder et al. (2008)."""

import argparse

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import tva_bayes as tva
from case_studies import shared

BASE = tva.Model(task="change_detection", formulas="bias ~ C(p_change)")
MODELS = {
    "lapses": BASE.replace(capacity="traditional", lapses=True, name="lapses"),
    "histogram": BASE.replace(lapses=False, name="histogram"),
}
# The traditional K's prior follows the histogram's, so that both expect the same mean K.
PRIORS = {
    "the defaults": {},
    "histogram: total 0.5": {"m": "dirichlet(0.5)"},
    "histogram: total 8": {"m": "dirichlet(8)"},
    "histogram: total 32": {"m": "dirichlet(32)"},
    "lapse: flat": {"lapse": "beta(1, 1)"},
}


def with_priors(model: tva.Model, priors: dict[str, str]) -> tva.Model:
    return model.replace(priors={k: v for k, v in priors.items() if k != "lapse" or model.lapses})


def items_stored(table: pd.DataFrame, column: str) -> pd.Series:
    """Cowan's formula, set size × (hits − false alarms), averaged over the blocks."""
    shares = table.pivot_table(column, ["subject", "set_size"], "display")
    return (shares["change"] - shares["no change"]) * shares.index.get_level_values("set_size")


def summaries(trials: xr.Dataset, options: argparse.Namespace) -> dict[str, pd.DataFrame]:
    """What each model makes of each person, beside Cowan's K."""
    stored, estimates = {}, []
    for name, model in MODELS.items():
        for method in "ml", "nuts":
            fits = tva.fit_subjects(trials, model, method=method, cores=options.cores)
            people = fits.estimates.drop_duplicates("subject")
            columns = people.filter(regex=r"^(subject|converged|K|K_attentive|lapse|m\d|loglik)$")
            estimates.append(columns.assign(model=name, method=method))
        check = tva.posterior_check(fits).subjects
        stored |= {"Cowan": items_stored(check, "observed"), name: items_stored(check, "predicted")}
    estimates = pd.concat(estimates)
    means = estimates.drop(columns="subject").groupby(["model", "method"]).mean().reset_index()
    return {"estimates": estimates, "means": means, "stored": pd.DataFrame(stored).reset_index()}


def bayes_factors(trials: xr.Dataset, options: argparse.Namespace) -> pd.DataFrame:
    """For the histogram against the lapses, with both fitted anew under each prior."""
    rows = []
    for number, (title, priors) in enumerate(list(PRIORS.items())[: 1 if options.quick else None]):
        models = [with_priors(model, priors) for model in MODELS.values()]
        folder = options.out / "comparisons" / str(number)
        comparison = tva.compare(trials, models, cores=options.cores, folder=folder)
        if not priors:
            tva.write_comparison(comparison, options.out / "report", trials=trials, overwrite=True)
        gain, loo = (
            comparison.scores(measure).dropna().diff(axis=1).iloc[:, 1]
            for measure in ("bridge", "elpd_loo")
        )
        rows.append(
            {"prior": title, "people": len(gain), "favoured": (gain > 0).sum()}
            | {"lowest": gain.min(), "highest": gain.max(), "summed": gain.sum()}
            | {"elpd": loo.sum(), "elpd_se": loo.sem() * len(loo)}
            | {"exceedance": comparison.selection()["protected_exceedance"].iloc[1]}
        )
    return pd.DataFrame(rows)


def draw_stored(stored: pd.DataFrame) -> Figure:
    sizes = stored["set_size"].nunique()
    figure, axes = shared.panels("Items stored, by person", 1, sizes, share=False)
    for ax, (size, own) in zip(axes, stored.groupby("set_size"), strict=True):
        for name, colour in zip(MODELS, (shared.ORANGE, shared.BLUE), strict=True):
            ax.plot(own["Cowan"], own[name], ".", color=colour, label=name)
        ax.axline((np.median(own["Cowan"]),) * 2, slope=1, color=shared.GREY, linewidth=1)
        ax.set(title=f"Set size {size}", xlabel="Cowan's K")
    axes[0].set_ylabel("The model's")
    axes[0].legend()
    return figure


def main() -> None:
    parser = shared.parser_for("change_detection", __doc__)
    parser.add_argument("data", help="a table of subject, p_change, set_size, change and response")
    options = parser.parse_args()
    try:
        trials = tva.read_trials(options.data, task="change_detection")
    except tva.InputError as error:
        parser.error(str(error))
    if options.quick:
        subject = trials["subject"].values
        trials = trials.isel(trial=np.isin(subject, np.unique(subject)[:3]))
    results = summaries(trials, options)
    by_size = results["stored"].drop(columns="subject").groupby("set_size").agg(["mean", "sem"])
    results["by_size"] = by_size.set_axis(map("_".join, by_size.columns), axis=1).reset_index()
    shared.write(options.out, results | {"items_stored": draw_stored(results["stored"])})
    shared.write(options.out, {"bayes_factors": bayes_factors(trials, options)})


if __name__ == "__main__":
    main()
