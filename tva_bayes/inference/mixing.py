"""R-hat and effective sample sizes (Vehtari et al., 2021), for many series at once.

They equal ArviZ's, which takes one series at a time. Arrays are (series, chain, draw).
"""

import numpy as np
from scipy import fft, special

from tva_bayes.common.arrays import Floats

FEWEST_DRAWS = 4


def mixing(series: Floats) -> Floats:
    """(series, 3): R-hat, bulk ESS and tail ESS."""
    halves = _split(series)
    scores = _normal_scores(halves)
    folded = abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    r_hat = np.maximum(_r_hat(scores), _r_hat(_normal_scores(folded)))
    ends = np.quantile(series, (0.05, 0.95), axis=(1, 2), keepdims=True)
    tail = np.minimum(*(_effective_size((halves <= end).astype(float)) for end in ends))
    if series.shape[1] < 2:
        r_hat[:] = np.nan
    return np.column_stack([r_hat, _effective_size(scores), tail])


def _split(series: Floats) -> Floats:
    """Each half of a chain as a chain, so that a drift shows."""
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1)


def _normal_scores(series: Floats) -> Floats:
    flat = series.reshape(len(series), -1)
    order, size = flat.argsort(axis=1), flat.shape[1]
    ordered, place = np.take_along_axis(flat, order, axis=1), np.arange(size)
    # Tied draws share the mean of the first and the last of their ranks.
    is_first = np.diff(ordered, prepend=np.nan) != 0
    first = np.maximum.accumulate(place * is_first, axis=1)
    is_last = np.roll(is_first, -1, axis=1)
    last = np.minimum.accumulate(np.where(is_last, place, size)[:, ::-1], axis=1)[:, ::-1]
    table = special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, table[first + last], axis=1)
    scores[np.isnan(flat).any(axis=1)] = np.nan
    return scores.reshape(series.shape)


def _r_hat(series: Floats) -> Floats:
    draws = series.shape[-1]
    between = series.mean(axis=2).var(axis=1, ddof=1)
    within = series.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt(between / within + (draws - 1) / draws))


def _effective_size(series: Floats) -> Floats:
    count, chains, draws = series.shape
    means, padded = series.mean(axis=2, keepdims=True), fft.next_fast_len(2 * draws, real=True)
    power = (abs(fft.rfft(series - means, padded)) ** 2).mean(axis=1)
    covariance = fft.irfft(power, padded)[:, :draws] / draws
    within = covariance[:, :1] * draws / (draws - 1)
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    correlation = 1 - (within - covariance) / np.where(total > 0, total, 1)
    correlation[:, 0] = 1

    # Geyer's estimate: add up pairs of lags while they are positive, and let none of them rise.
    last = max(draws - 3, 0) // 2
    even = correlation[:, 0 : 2 * last + 2 : 2]
    pairs = even + correlation[:, 1 : 2 * last + 2 : 2]
    is_counted = np.logical_and.accumulate(pairs > 0, axis=1) & (np.arange(last + 1) < last)
    stop = np.arange(count), is_counted.sum(axis=1)
    remainder = np.where((even[stop] > 0) | (pairs[stop] >= 0), even[stop], 0)
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * is_counted).sum(axis=1) + remainder - 1
    size = chains * draws / np.maximum(time, 1 / np.log10(chains * draws))
    return np.asarray(np.where(np.ptp(series, axis=(1, 2)) > 0, size, chains * draws))
