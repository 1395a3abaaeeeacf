"""The analyses of Dyrholm et al. (2011), on simulated people whose true values are known."""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import tva_bayes as tva
from case_studies import shared
from case_studies.paper import summaries
from case_studies.paper.figures import draw_figures
from case_studies.shared import MODELS, NAME_OF_LABEL

SUBJECTS, QUICK_SUBJECTS = 347, 4
POPULATION_SEED, TRIAL_SEED = 1, 2
# (mean, sd) between people. K and t0 are the paper's. C, alpha and K's spread between trials are
# those of the 246 libTVA fits of Wang et al. (2021).
POPULATION: dict[str, Any] = {
    "K": (2.97, 0.9),
    "t0": (16.4, 15.0),
    "C": (66.0, 28.0),
    "alpha": (0.59, 0.56),
    "K_within": 0.75,
    "weight_spread": 0.3,
}
SIGMA0S = (4.0, summaries.MAIN_SIGMA0, 12.0)


def simulate(subjects: int, sigma0: float) -> tuple[pd.DataFrame, xr.Dataset]:
    """True parameters and trials. The people are the same at every sigma0."""
    truth = tva.draw_population(subjects, seed=POPULATION_SEED, sigma0=sigma0, **POPULATION)
    return truth, tva.simulate("combitva", truth, seed=TRIAL_SEED)


def with_truth(estimates: pd.DataFrame, truth: pd.DataFrame, estimator: str) -> pd.DataFrame:
    known = truth.set_index("subject").add_prefix("true_")
    return estimates.join(known, on="subject").assign(estimator=estimator)


def maximum_likelihood(subjects: int, cores: int | None) -> pd.DataFrame:
    """A row for each true sigma0, model and subject."""
    parts = []
    for sigma0 in SIGMA0S:
        truth, trials = simulate(subjects, sigma0)
        for name, model in MODELS.items():
            found = tva.fit_subjects(trials, model, method="ml", cores=cores).estimates
            parts.append(with_truth(found.assign(model=name), truth, summaries.ML))
    return pd.concat(parts, ignore_index=True)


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


def main() -> None:
    options = shared.parser_for("paper", __doc__).parse_args()
    subjects = QUICK_SUBJECTS if options.quick else SUBJECTS
    print(f"{subjects} simulated people. Only the rows marked 'published' are of real ones.")
    truth, trials = simulate(subjects, summaries.MAIN_SIGMA0)
    parts = [
        maximum_likelihood(subjects, options.cores),
        with_truth(posterior_means(trials, options), truth, summaries.POSTERIOR),
        with_truth(hierarchical_means(trials, options), truth, summaries.HIERARCHICAL),
    ]
    estimates = pd.concat(parts, ignore_index=True)
    shared.write(options.out, {"estimates": estimates} | summaries.summarise(estimates))
    subject = clearest_subject(summaries.by_model(estimates, summaries.MAIN_SIGMA0))
    curves = score_curves(trials.isel(trial=trials["subject"].values == subject))
    shared.write(options.out, draw_figures(estimates, subject, curves))


if __name__ == "__main__":
    main()
