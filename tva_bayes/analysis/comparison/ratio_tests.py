"""Likelihood-ratio tests (sections 3.1 and 4.1), with the paper's p-value and a calibrated one.

The χ² reference needs the null model to lie inside the other, where the likelihood is smooth.
Here it lies on a boundary (sigma0 = 0, m_k = 0) and has edges, so the calibrated p-value comes
from fitting both models to responses simulated from the null's maximum.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc

from tva_bayes.analysis.comparison.nesting import nested_pairs
from tva_bayes.analysis.evidence.marginal import stream
from tva_bayes.backend.densities import Densities
from tva_bayes.common.arrays import Floats
from tva_bayes.inference.maximum.search import maximise
from tva_bayes.inference.view import FitView
from tva_bayes.model import results
from tva_bayes.model.bound import bind

REPLICATES = 19
SUMS = 9999
# Maxima are found to about 0.01, so a smaller ratio than this is a tie.
_TIE = 0.02


def chi_square_test(statistic: float, df: int) -> dict[str, float]:
    """The paper's z and p. `statistic` is twice the log of the likelihood ratio."""
    z = (statistic - df) / math.sqrt(2 * df)
    return {"chi2": statistic, "df": df, "z": z, "p_chi2": float(chdtrc(df, statistic))}


def calibrated_p(statistic: float, simulated: Floats) -> float:
    if not len(simulated):
        return math.nan
    return (1 + int((simulated >= statistic - _TIE).sum())) / (1 + len(simulated))


def calibrated_sum_p(statistics: Floats, simulated: Floats, rng: np.random.Generator) -> float:
    """For the sum over subjects, from their (subject, replicate) simulated statistics.

    Under the null a subject's own statistic is one more replicate. Drawing from all of them
    makes this a permutation test, which holds however few replicates there are.
    """
    if len(statistics) == 1 or not simulated.size:
        return calibrated_p(float(statistics[0]), simulated[0])
    sums = np.zeros(SUMS)
    for pool in np.column_stack([statistics, simulated]):
        sums += rng.choice(pool, SUMS)
    return calibrated_p(float(statistics.sum()), sums)


def ratio_tests(maxima: Sequence[FitView], replicates: int, seed: int) -> list[dict[str, Any]]:
    """A test for each nested pair of one subject's fits. `simpler` and `larger` are positions."""
    attrs = [view.tree.attrs for view in maxima]
    pairs = nested_pairs([view.bound for view in maxima])
    pairs = [(a, b) for a, b in pairs if attrs[a]["parameters"] < attrs[b]["parameters"]]
    rows = []
    for null in dict.fromkeys(a for a, _ in pairs):
        larger = [b for a, b in pairs if a == null]
        views, rng = [maxima[i] for i in (null, *larger)], stream(maxima[null], seed, "bootstrap")
        for other, simulated in zip(larger, _bootstrap(views, replicates, rng).T, strict=True):
            statistic = 2 * (attrs[other]["loglik"] - attrs[null]["loglik"])
            faults = {
                "a fit did not converge": not (maxima[null].converged and maxima[other].converged),
                "the larger model's maximum was missed": statistic < -_TIE,
                "a simulated data set could not be fitted": not np.isfinite(simulated).all(),
            }
            df = int(attrs[other]["parameters"] - attrs[null]["parameters"])
            rows.append(
                {"simpler": null, "larger": other}
                | chi_square_test(max(0.0, statistic), df)
                | {
                    "p_calibrated": calibrated_p(statistic, simulated),
                    "reliable": not any(faults.values()),
                    "problems": "; ".join(text for text, found in faults.items() if found),
                    "simulated": simulated.tolist(),
                }
            )
    return rows


def _bootstrap(views: Sequence[FitView], count: int, rng: np.random.Generator) -> Floats:
    """(replicate, larger model): the statistics when the first model is true."""
    seed = np.random.SeedSequence(int(rng.integers(2**63)))
    logliks = np.empty((count, len(views)))
    null = views[0].bound
    for row in logliks:
        responses = results.simulated(null, views[0].point(), null.arranged, rng)
        for i, view in enumerate(views):
            trials = view.trials.assign(
                {k: view.trials[k].copy(data=v[0]) for k, v in responses.items()}
            )
            row[i] = maximise(Densities(bind(view.bound, trials)), seed, polish=False).loglik
    return np.maximum(0, 2 * (logliks[:, 1:] - logliks[:, :1]))
