"""The analyses of Dyrholm et al. (2011), on simulated people whose true values are known."""

import argparse
import time

import numpy as np
import pandas as pd
import xarray as xr

import tva_bayes as tva
from case_studies import shared
from case_studies.paper import summaries
from case_studies.paper.figures import draw_figures
from case_studies.paper.people import maxima, simulate, with_truth
from case_studies.paper.sweep import sweep
from case_studies.shared import MODELS, NAME_OF_LABEL

SUBJECTS, QUICK_SUBJECTS = 347, 4
SIGMA0S = (4.0, summaries.MAIN_SIGMA0, 12.0)


def posterior_means(trials: xr.Dataset, options: argparse.Namespace) -> pd.DataFrame:
    """Compare the four models, write what that says of the sample, and give their estimates."""
    folder, start = options.out / "comparison", time.perf_counter()
    comparison = tva.compare(trials, cores=options.cores, folder=folder / "subjects")
    tva.write_comparison(comparison, folder, trials=trials, overwrite=True)
    print(f"The comparison and its report took {time.perf_counter() - start:.0f} s.")
    published = pd.DataFrame([{"measure": "published"} | summaries.PUBLISHED_WINNERS])
    tables = {
        "table1": pd.concat([published, shared.winners(comparison)]),
        "calibrated_tests": comparison.summed_tests.replace(NAME_OF_LABEL),
    }
    shared.write(options.out, tables)
    columns = ["subject", "model", "K", "t0", "sigma0", "converged", "problems"]
    return comparison.evidence[columns].replace({"model": NAME_OF_LABEL})


def hierarchical_means(trials: xr.Dataset, options: argparse.Namespace) -> pd.DataFrame:
    start = time.perf_counter()
    fit = tva.fit_group(trials, tva.Model(guessing=False), **shared.group_options(options))
    tva.write_report(fit, options.out / "group.html", overwrite=True)
    print(f"The group fit and its report took {time.perf_counter() - start:.0f} s.")
    shared.write(options.out, {"group_convergence": shared.convergence({"both": fit})})
    return tva.estimates(fit).assign(model="both")


def clearest_subject(fits: summaries.ByModel) -> str:
    """Who gains most from the generalization that helps them less."""
    rival = np.maximum(fits["generalized K"]["loglik"], fits["generalized t0"]["loglik"])
    return str((fits["both"]["loglik"] - rival).idxmax())


def score_curves(trials: xr.Dataset) -> pd.DataFrame:
    """One subject's observed and predicted mean scores with six targets, by exposure."""
    whole = trials.isel(trial=trials["target"].values.all(axis=1))
    scores = pd.Series(whole["reported"].values.sum(axis=1))
    curves = {"observed": scores.groupby(whole["exposure"].values).mean()}
    for name, model in MODELS.items():
        predicted = tva.predict(tva.fit(trials, model, method="ml"), whole, draws=2).scores
        curves[name] = predicted.set_index("exposure")["mean_score"]
    return pd.DataFrame(curves)


def estimators(subjects: int, options: argparse.Namespace) -> None:
    truth, trials = simulate(subjects)
    parts = [
        *(maxima(*simulate(subjects, sigma0=sigma0), options.cores) for sigma0 in SIGMA0S),
        with_truth(posterior_means(trials, options), truth, summaries.POSTERIOR),
        with_truth(hierarchical_means(trials, options), truth, summaries.HIERARCHICAL),
    ]
    estimates = pd.concat(parts, ignore_index=True)
    shared.write(options.out, {"estimates": estimates} | summaries.summarise(estimates))
    subject = clearest_subject(summaries.by_model(estimates, summaries.MAIN_SIGMA0))
    curves = score_curves(trials.isel(trial=trials["subject"].values == subject))
    shared.write(options.out, draw_figures(estimates, subject, curves))


PARTS = {"estimators": estimators, "sweep": sweep}


def main() -> None:
    parser = shared.parser_for("paper", __doc__)
    parser.add_argument("--only", choices=list(PARTS), help="by default, both")
    options = parser.parse_args()
    subjects = QUICK_SUBJECTS if options.quick else SUBJECTS
    print(f"{subjects} simulated people. Only what is marked 'published' is of real ones.")
    for name in [options.only] if options.only else PARTS:
        PARTS[name](subjects, options)


if __name__ == "__main__":
    main()
