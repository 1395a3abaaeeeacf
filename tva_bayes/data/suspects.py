"""Signs of trouble in a study. Each kind gives one sentence, however many subjects it concerns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.common.advice import option
from tva_bayes.data.dataset import trial_columns
from tva_bayes.data.names import PLANNED_EXPOSURE, POSITIONS_IN_FILE
from tva_bayes.data.parsing.screen import mapping_advice
from tva_bayes.data.summaries import exposure_levels
from tva_bayes.data.values import Places, case_twins, count, labels, listing, merging

# Labs ask for 80 to 90% correct reports; at 30% wrong, lucky guesses are common.
_HIGH_ERROR_RATE = 0.3
_ENOUGH_LETTERS, _MANY_WRONG = 30, 5
# Conditions are suspect when scores differ by this many items and standard errors.
_SCORE_GAP, _SCORE_GAP_Z = 0.5, 3.5
_MAX_CONDITIONS_COMPARED = 200


def suspects(trials: xr.Dataset, rows: pd.DataFrame) -> Iterator[str]:
    """What looks wrong, from the frame of trials that `check_trials` builds."""
    if PLANNED_EXPOSURE in trials and trials[PLANNED_EXPOSURE].dtype.kind in "iuf":
        rows = rows.assign(planned=trials[PLANNED_EXPOSURE].values)
    for sign in (
        _odd_timing,
        _stray_exposures,
        _unlike_conditions,
        _poor_reports,
        _unlikely_responses,
    ):
        yield from sign(rows)
    if POSITIONS_IN_FILE in trials:
        sizes = trials[POSITIONS_IN_FILE].values
        if sizes.min() < trials.sizes["location"]:
            yield mapping_advice(sizes.tolist(), trials.sizes["location"])
    yield from odd_subjects_and_levels(trials, rows, ["measured", "arrangement", "errors"])


def odd_subjects_and_levels(
    trials: xr.Dataset, rows: pd.DataFrame, about: list[str]
) -> Iterator[str]:
    """For any task. With the score, the columns `about` tell one run of trials from another."""
    yield from _short_runs(rows)
    yield from _doubles(rows, about)
    for name in trial_columns(trials):
        is_text = trials[name].dtype.kind in "OU" and name not in ("subject", "response", "file")
        if is_text and (twins := case_twins(labels(pd.Series(pd.unique(trials[name].values))))):
            yield merging(name, twins)


def _odd_timing(rows: pd.DataFrame) -> Iterator[str]:
    """Subjects whose exposures are unlike the others', allowing for individual calibration."""
    typical = pd.Series(np.log(rows["measured"])).groupby(rows["subject"], sort=False).mean()
    distance = (typical - typical.median()).abs()
    odd = typical[distance > max(np.log(1.5), 6 * distance.median())]
    if len(typical) >= 4 and len(odd):
        names = listing(f"{name} ({np.exp(value):.0f} ms)" for name, value in odd.items())
        yield (
            f"Timing: the typical exposure is {np.exp(typical.median()):.0f} ms, but not for "
            f"{names}. Unless that was intended, the display's timing failed."
        )


def _far_from_usual(rows: pd.DataFrame) -> pd.DataFrame:
    """Rare exposures far from all those that the subject usually had in that condition."""
    cell = rows.groupby(["subject", "condition"], sort=False).ngroup()
    trials = pd.DataFrame({"cell": cell, "measured": rows["measured"]})
    step = np.round(np.log(rows["measured"]) / 0.1)
    common = cell.groupby([cell, step]).transform("size") >= 3
    regular = common.groupby(cell).transform("mean") >= 0.85
    nearest = pd.merge_asof(
        trials[~common & regular].reset_index().sort_values("measured"),
        trials.assign(usual=rows["measured"])[common].sort_values("measured"),
        on="measured",
        by="cell",
        direction="nearest",
    )
    far = (nearest["measured"] - nearest["usual"]).abs() > np.maximum(20, 0.25 * nearest["usual"])
    return rows.loc[nearest["index"][far].sort_values()]


def _stray_exposures(rows: pd.DataFrame) -> Iterator[str]:
    if "planned" in rows:
        expected = "the planned one"
        stray = rows[
            (rows["measured"] - rows["planned"]).abs() > np.maximum(20, 0.25 * rows["planned"])
        ]
    else:
        expected, stray = "the subject's usual ones", _far_from_usual(rows)
    if len(stray):
        places = Places.of(stray)
        examples = (f"{places.name(i)} ({ms:g} ms)" for i, ms in enumerate(stray["measured"]))
        yield (
            f"Timing: the exposure is far from {expected} on "
            f"{count(len(stray), 'trial')}: {listing(examples, 3, '; ')}. Fits use it as logged."
        )


def _unlike_conditions(rows: pd.DataFrame) -> Iterator[str]:
    """Conditions that differ in score within subjects, on the same displays and exposure."""
    if not 1 < rows["condition"].nunique() <= _MAX_CONDITIONS_COMPARED:
        return
    # The dozen levels of a table may pool exposures that really differ.
    rows = rows.assign(exposure=exposure_levels(rows["measured"], max_levels=len(rows)))
    alike = ["subject", "arrangement", "exposure", "masked"]
    cells = rows.groupby([*alike, "condition"])["score"].agg(["mean", "var", "size"]).reset_index()
    cells = cells[cells["size"] >= 3]
    # The floor keeps a few equal scores from looking certain.
    cells["error"] = cells["var"].clip(lower=0.25) / cells["size"]
    pairs = cells.merge(cells, on=alike, suffixes=("", "_other"))
    pairs = pairs[pairs["condition"] != pairs["condition_other"]]
    weight = 1 / (1 / pairs["size"] + 1 / pairs["size_other"])
    sums = (
        pairs.assign(
            weight=weight,
            gap=weight * (pairs["mean"] - pairs["mean_other"]),
            variance=weight**2 * (pairs["error"] + pairs["error_other"]),
        )
        .groupby(["condition", "condition_other", "exposure", "masked"])[
            ["weight", "gap", "variance"]
        ]
        .sum()
        .reset_index()
    )
    sums["items"] = sums["gap"] / sums["weight"]
    # More comparisons need more evidence; few trials estimate their own spread badly.
    needed = np.sqrt(_SCORE_GAP_Z**2 + 2 * np.log(max(len(sums) / 2, 1))) * (1 + 1 / sums["weight"])
    clear = (sums["items"] >= _SCORE_GAP) & (sums["gap"] > needed * np.sqrt(sums["variance"]))
    found = (
        sums[clear & sums["masked"]]
        .sort_values("items", ascending=False)
        .drop_duplicates("condition")
    )
    if len(found):
        gaps = (
            f"{row['condition']} beats {row['condition_other']} by {row['items']:.1f} items at "
            f"{row['exposure']:g} ms"
            for _, row in found.iterrows()
        )
        yield (
            f"Conditions alike in display and exposure differ in score: {listing(gaps)}. If the "
            f"better ones had no mask, use {option('unmasked', sorted(found['condition']))}."
        )


def _poor_reports(rows: pd.DataFrame) -> Iterator[str]:
    totals = rows.groupby("subject", sort=False)[["score", "errors"]].sum()
    silent = totals["score"] == 0
    if silent.any():
        yield (
            f"No target was ever reported by {listing(totals.index[silent])}. Check the response "
            f"column, or leave them out with {option('where')}."
        )
    letters = totals["score"] + totals["errors"]
    rates = (totals["errors"] / letters)[(letters >= _ENOUGH_LETTERS) & ~silent]
    if len(high := rates[rates > _HIGH_ERROR_RATE].sort_values(ascending=False)):
        names = listing(f"{name} ({rate:.0%})" for name, rate in high.items())
        yield (
            f"Many reported letters are wrong for {names}. "
            "Lucky guesses raise K and lower t0 in a model without guessing."
        )


def _unlikely_responses(rows: pd.DataFrame) -> Iterator[str]:
    """More wrong letters than items, and wrong ones that a subject keeps giving."""
    given = rows[rows["response"] != ""]
    alike = given.groupby(["subject", "response"])
    times, trials = (
        alike["score"].transform("size"),
        rows.groupby("subject")["score"].transform("size"),
    )
    is_wrong = alike["errors"].transform("sum") > 2 * alike["score"].transform("sum")
    is_habit = is_wrong & (times >= np.maximum(5, 0.1 * trials[given.index]))
    is_word = is_wrong & (times >= 3) & (given["response"].str.len() >= 4)
    is_long = (given["errors"] > given["items"]) & (given["errors"] >= _MANY_WRONG)
    odd = given[is_habit | is_word | is_long]
    if len(odd):
        firsts = odd.drop_duplicates("response")
        places = Places.of(firsts)
        examples = (f"{text} ({places.name(i)})" for i, text in enumerate(firsts["response"]))
        yield (
            f"The response does not look like a report on {count(len(odd), 'trial')}: "
            f"{listing(examples, 3, '; ')}. If it stands for nothing, use "
            f"{option('recode', {'response': {'WORD': '-'}})}."
        )


def _short_runs(rows: pd.DataFrame) -> Iterator[str]:
    sizes = rows.groupby("subject", sort=False).size()
    if len(short := sizes[sizes < sizes.median() / 2]):
        yield (
            f"Most subjects have about {sizes.median():.0f} trials, but there are far fewer for "
            f"{listing(f'{name} ({size})' for name, size in short.items())}."
        )


def _doubles(rows: pd.DataFrame, about: list[str]) -> Iterator[str]:
    """One person under two names."""
    names = pd.Series(rows["subject"].unique())
    spelling = names.str.casefold().str.replace(r"(^|[^0-9])0+([0-9])", r"\1\2", regex=True)
    spelling = spelling.str.replace(r"([0-9])[.,]0+$", r"\1", regex=True).str.replace(" ", "")
    if len(alike := names[spelling.duplicated(keep=False)]):
        yield f"Some subjects' names differ only in case, spaces or zeros: {listing(alike)}."
    trials = rows[[*about, "score"]].assign(order=rows.groupby("subject").cumcount())
    hashes = (
        pd.util.hash_pandas_object(trials, index=False).groupby(rows["subject"], sort=False).sum()
    )
    varied = rows.groupby("subject", sort=False)["score"].agg(["size", "nunique"])
    copies = hashes.index[
        hashes.duplicated(keep=False) & (varied["size"] >= 30) & (varied["nunique"] > 2)
    ]
    if len(copies):
        yield f"Some subjects have the same results, trial by trial, as another: {listing(copies)}."
