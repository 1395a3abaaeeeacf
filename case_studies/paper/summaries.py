"""The study's numbers, from its table of estimates."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

ML, POSTERIOR, HIERARCHICAL = "maximum likelihood", "posterior mean", "hierarchical"
MAIN_SIGMA0 = 8.0
SHORT_EXPOSURES = (10, 20, 50)
JUST_BELOW_MS, JUST_ABOVE_ITEMS = 2, 0.25

# The simpler and the larger model. The first two pairs are the paper's. The last shows what a
# varying threshold adds when K's model is right.
K_PAIR = ("traditional", "generalized K")
T0_PAIR = ("traditional", "generalized t0")
T0_PAIR_FREE_K = ("generalized K", "both")
# Sections 3.1 and 4.1.
PUBLISHED_MEANS = {
    "K": {"traditional": (3.45, 0.06), "generalized K": (2.97, 0.05)},
    "t0": {"traditional": (14.3, 0.7), "generalized t0": (16.4, 0.8)},
}
PUBLISHED_TESTS = {K_PAIR: (4380.85, 1388), T0_PAIR: (463.59, 347)}
PUBLISHED_WINNERS = {"traditional": 29, "generalized t0": 88, "generalized K": 62, "both": 168}

type ByModel = dict[str, pd.DataFrame]
type Row = dict[str, Any]


def by_model(estimates: pd.DataFrame, sigma0: float, estimator: str = ML) -> ByModel:
    """Each model's fits, of the subjects for whom all converged, so that comparisons are paired."""
    rows = estimates[(estimates["true_sigma0"] == sigma0) & (estimates["estimator"] == estimator)]
    rows = rows[rows.groupby("subject")["converged"].transform("all")]
    return {str(name): own.set_index("subject") for name, own in rows.groupby("model", sort=False)}


def is_at_peak(parameter: str, values: pd.Series) -> pd.Series:
    """Whether K is just above a whole number, or t0 just below one of the short exposures."""
    values = values.round(6)  # A maximum on a kink lands a rounding error to either side of it.
    if parameter == "K":
        fraction = values % 1
        return (fraction > 0) & (fraction <= JUST_ABOVE_ITEMS)
    near = [values.between(exposure - JUST_BELOW_MS, exposure) for exposure in SHORT_EXPOSURES]
    return pd.concat(near, axis=1).any(axis=1)


def means(fits: ByModel, parameter: str) -> list[Row]:
    columns = {"truth": fits["traditional"][f"true_{parameter}"]}
    columns |= {name: own[parameter] for name, own in fits.items()}
    return [
        {"model": name, "subjects": len(values), "mean": values.mean(), "sem": values.sem()}
        | {"median": values.median(), "share_at_peaks": is_at_peak(parameter, values).mean()}
        | {"negative": (values < 0).sum(), "mean_cut_at_0": values.clip(lower=0).mean()}
        for name, values in columns.items()
    ]


def chi_square(chi2: float, df: int) -> Row:
    return {
        "chi2": chi2,
        "df": df,
        "z": (chi2 - df) / np.sqrt(2 * df),
        "p": stats.chi2.sf(chi2, df),
    }


def ratio_test(simpler: pd.DataFrame, larger: pd.DataFrame) -> Row:
    """The whole sample's likelihood ratio."""
    gain, added = ((larger[name] - simpler[name]).sum() for name in ("loglik", "parameters"))
    return chi_square(2 * gain, int(added))


def biases(estimates: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for sigma0, estimator in estimates[["true_sigma0", "estimator"]].drop_duplicates().values:
        for model, own in by_model(estimates, sigma0, estimator).items():
            for name in ("K", "t0", "sigma0", "C", "alpha"):
                if len(error := (own[name] - own[f"true_{name}"]).dropna()):
                    rows.append(
                        {"true_sigma0": sigma0, "estimator": estimator, "model": model}
                        | {"parameter": name, "subjects": len(error)}
                        | {"bias": error.mean(), "sem": error.sem(), "median": error.median()}
                        | {"rmse": np.sqrt((error**2).mean())}
                    )
    return pd.DataFrame(rows)


def summarise(estimates: pd.DataFrame) -> dict[str, pd.DataFrame]:
    published: Row = {"source": "published", "true_sigma0": np.nan}
    mean_rows = [
        published | {"parameter": parameter, "model": model, "mean": mean, "sem": sem}
        for parameter, own in PUBLISHED_MEANS.items()
        for model, (mean, sem) in own.items()
    ]
    test_rows = [
        published | {"simpler": simpler, "larger": larger} | chi_square(*test)
        for (simpler, larger), test in PUBLISHED_TESTS.items()
    ]
    for sigma0 in estimates["true_sigma0"].unique():
        fits, key = by_model(estimates, sigma0), {"source": "simulated", "true_sigma0": sigma0}
        for parameter in PUBLISHED_MEANS:
            mean_rows += [key | {"parameter": parameter} | row for row in means(fits, parameter)]
        for simpler, larger in K_PAIR, T0_PAIR, T0_PAIR_FREE_K:
            test = ratio_test(fits[simpler], fits[larger])
            test_rows.append(key | {"simpler": simpler, "larger": larger} | test)
    failed = estimates[~estimates["converged"]]
    return {
        "means": pd.DataFrame(mean_rows),
        "tests": pd.DataFrame(test_rows),
        "biases": biases(estimates),
        "not_converged": failed[["true_sigma0", "estimator", "model", "subject", "problems"]],
    }
