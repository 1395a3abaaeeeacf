"""How well estimates from separate fits agree: between halves of a session, or sessions."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from tva_bayes.analysis.prediction.given import describes_person, is_parameter
from tva_bayes.analysis.prediction.paradigms import in_order_of_kind
from tva_bayes.common.arrays import Floats
from tva_bayes.common.errors import InputError
from tva_bayes.data.dataset import find_trial_column
from tva_bayes.data.names import find_column
from tva_bayes.inference.many_subjects import fit_subjects
from tva_bayes.model.specification import Model

HALF = "split_half"
FEWEST_SUBJECTS = 4


def split_halves(trials: xr.Dataset) -> xr.Dataset:
    """The trials with a column `split_half`: 1 and 2 in turn within each kind of display."""
    half = np.empty(trials.sizes["trial"], "U1")
    half[in_order_of_kind(trials)] = np.resize(["1", "2"], len(half))
    return trials.assign({HALF: ("trial", half)})


def parts_to_compare(trials: xr.Dataset, by: str | None) -> tuple[xr.Dataset, str]:
    """The trials, and the column whose levels are fitted separately."""
    if len(set(trials["subject"].values)) < FEWEST_SUBJECTS:
        raise InputError(f"Reliability needs at least {FEWEST_SUBJECTS} subjects.")
    if by is None:
        return split_halves(trials), HALF
    by = find_trial_column(by, trials)
    if pd.Series(trials[by].values).groupby(trials["subject"].values).nunique().max() < 2:
        raise InputError(f"No subject has more than one {by}.")
    return trials, by


def reliability(
    source: xr.Dataset | pd.DataFrame,
    model: Model | None = None,
    *,
    by: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Split-half reliability, or retest reliability between the levels of the column `by`.

    `source` is trials, whose parts are fitted by `fit_subjects` with `options`, or the estimates of
    such fits. A row has Pearson's `r` with its 95% interval over the `subjects` whose two fits
    converged, `icc` (absolute agreement, ICC(A,1)) and `sem` (one estimate's error). For halves,
    `spearman_brown` is the reliability of the whole session.
    """
    if isinstance(source, xr.Dataset):
        trials, by = parts_to_compare(source, by)
        source = fit_subjects(trials, model, by=by, **options).estimates
    elif model or options:
        raise InputError("A table of estimates needs no model or options: only by.")
    by, everyone = find_column(by or HALF, list(source.columns)), source["subject"].nunique()
    return pd.DataFrame(
        about
        | {"subjects": len(pairs), "left_out": everyone - len(pairs)}
        | _agreement(pairs, halves=by == HALF)
        for about, pairs in paired_estimates(source, by)
    )


def paired_estimates(table: pd.DataFrame, by: str) -> list[tuple[dict[str, Any], Floats]]:
    """(subject, 2) arrays, for each parameter that varies and each two levels of `by`."""
    by = find_column(by, list(table.columns))
    within = [n for n in table.columns if describes_person(n) and n not in ("subject", by)]
    if table.duplicated(["subject", by, *within]).any():
        raise InputError(f"The estimates have two rows for one subject and {by}.")
    sound, found = table[table["converged"].astype(bool)] if "converged" in table else table, []
    # A column such as group differs between subjects, who are correlated together.
    within = [name for name in within if sound.groupby(["subject", by])[name].nunique().max() > 1]
    for levels, part in sound.groupby(within) if within else [((), sound)]:
        for first, second in itertools.combinations(sorted(part[by].unique()), 2):
            a, b = (part[part[by] == level].set_index("subject") for level in (first, second))
            for name in filter(is_parameter, table.columns):
                pairs = pd.concat([a[name], b[name]], axis=1).dropna().to_numpy(float)
                if len(pairs) >= FEWEST_SUBJECTS and np.ptp(pairs, axis=0).min() > 1e-9:
                    about = {"parameter": name, "first": first, "second": second}
                    found.append((dict(zip(within, levels, strict=True)) | about, pairs))
    if not found:
        raise InputError(f"Fewer than {FEWEST_SUBJECTS} subjects have two fits that converged.")
    return found


def _agreement(pairs: Floats, *, halves: bool) -> dict[str, float]:
    count, difference = len(pairs), pairs[:, 1] - pairs[:, 0]
    correlation = scipy.stats.pearsonr(*pairs.T)
    lower, upper = correlation.confidence_interval()
    r = {"": correlation.statistic, "_lower": lower, "_upper": upper}
    # The mean squares of a two-way analysis of variance.
    people, error = 2 * pairs.mean(axis=1).var(ddof=1), difference.var(ddof=1) / 2
    occasions = count * difference.mean() ** 2 / 2
    found = {f"r{end}": value for end, value in r.items()}
    if halves:
        found |= {f"spearman_brown{end}": 2 * max(v, 0) / (1 + abs(v)) for end, v in r.items()}
    return found | {
        "icc": (people - error) / (people + error + 2 * (occasions - error) / count),
        "sem": np.sqrt(error),
        "mean_difference": difference.mean(),
    }
