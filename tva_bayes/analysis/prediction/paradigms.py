"""Designs: trials that nobody has answered yet."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.prediction.design_tables import design_from_table
from tva_bayes.analysis.prediction.letters import USUAL_ALPHABET, alphabet_of, deal
from tva_bayes.common.arrays import Flags, Floats, Integers, Texts
from tva_bayes.common.checking import check_count
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data import MAX_ITEMS, make_trials
from tva_bayes.model.structure import MOST_TRIALS
from tva_bayes.tasks.catalogue import REPORT, TASKS, task_named, task_of
from tva_bayes.tasks.choices import ChoiceTask

type DesignLike = str | pd.DataFrame | xr.Dataset


class _Condition(NamedTuple):
    displays: Sequence[str]
    """Shown in turn: T is a target, D a distractor and 0 an empty position."""
    exposure: float
    trials: int
    masked: bool = True


def _display(locations: int, targets: Sequence[int], distractors: Sequence[int] = ()) -> str:
    return "".join(
        "T" if i in targets else "D" if i in distractors else "0" for i in range(locations)
    )


def _combitva(locations: int) -> list[_Condition]:
    pairs = list(itertools.combinations(range(locations), 2))
    return [
        *(_Condition(["T" * locations], exposure, 27) for exposure in (10, 20, 50, 80, 140, 200)),
        _Condition([_display(locations, pair) for pair in pairs], 80, 81),
        _Condition([_display(locations, pair, range(locations)) for pair in pairs], 80, 81),
    ]


def _whole_report(locations: int) -> list[_Condition]:
    return [
        *(_Condition(["T" * locations], exposure, 20) for exposure in (20, 40, 80, 140, 200)),
        *(_Condition(["T" * locations], exposure, 20, masked=False) for exposure in (40, 200)),
    ]


def _hemifield(locations: int) -> list[_Condition]:
    if locations % 2 or locations < 4:
        raise InputError("The hemifield paradigm needs an even number of locations, from 4.")
    half = locations // 2
    # Positions run round the display, so the mirror image of i is the i-th from the end.
    pairs: list[tuple[int, ...]] = [(i, locations - 1 - i) for i in range(half)]
    for start in (0, half):
        pairs += itertools.combinations(range(start, start + half), 2)
    displays = [_display(locations, [i]) for i in range(locations)]
    displays += [_display(locations, pair) for pair in pairs]
    displays += [_display(locations, [a], [b]) for p in pairs for a, b in (p, p[::-1])]
    return [_Condition([display], 80, 18) for display in displays]


PARADIGMS: dict[str, tuple[Callable[[int], list[_Condition]], int]] = {
    "combitva": (_combitva, 6),
    "whole_report": (_whole_report, 6),
    "hemifield": (_hemifield, 4),
}
"""Each report paradigm's conditions, and its usual number of locations."""
PARADIGM_NAMES = (*PARADIGMS, *(name for name in TASKS if name != REPORT))


def paradigm(
    name: str, trials: int | None = None, *, locations: int | None = None, seed: int = 0
) -> xr.Dataset:
    """One person's trials of a common paradigm, in random order, with letters and no reports.

    Parameters
    ----------
    name
        "combitva": 6T at 10, 20, 50, 80, 140 and 200 ms × 27, and 2T and 2T4D at 80 ms × 81.
        "whole_report": 6T, masked at 20, 40, 80, 140 and 200 ms, and unmasked at 40 and 200, × 20.
        "hemifield": 1T, 2T and 1T1D at 80 ms, 16 displays × 18. Positions 1 and 2 are one side.
        "change_detection": 2, 4, 6 or 8 items, with and without a change, × 40.
        "order": 320 trials at SOAs from −100 to 100 ms, most of them near 0.
    trials
        Another number of trials. The conditions keep their shares.
    locations
        Another number of positions.
    """
    if name not in PARADIGM_NAMES:
        raise unknown("paradigm", name, PARADIGM_NAMES)
    if name in TASKS:
        if locations is not None:
            raise InputError(f"The paradigm {name} has no locations. Write a design table.")
        return _usual_design(name, trials, np.random.default_rng(seed))
    build, usual = PARADIGMS[name]
    conditions = build(
        check_count("locations", usual if locations is None else locations, 2, MAX_ITEMS)
    )
    rng = np.random.default_rng(seed)
    counts = np.array([condition.trials for condition in conditions])
    if trials is not None:
        counts = apportion(counts, trials)
    rows = [
        (list(display), condition.exposure, condition.masked)
        for condition, count in zip(conditions, counts, strict=True)
        for display in np.resize(rng.permutation(condition.displays), count)
    ]
    roles, exposure, masked = map(
        np.array, zip(*(rows[i] for i in rng.permutation(len(rows))), strict=True)
    )
    return make_trials(
        exposure=exposure,
        target=roles == "T",
        distractor=roles == "D",
        reported=np.zeros(roles.shape, bool),
        masked=masked,
        letters=_letters(roles != "0", rng),
    )


def _usual_design(task: str, trials: int | None, rng: np.random.Generator) -> xr.Dataset:
    kind = task_named(task)
    assert issubclass(kind, ChoiceTask)
    design = design_from_table(kind.paradigm)
    design = design if trials is None else resized(design, trials)
    return design.isel(trial=rng.permutation(design.sizes["trial"]))


def apportion(counts: Integers | Floats, trials: int) -> Integers:
    """Whole numbers in proportion to `counts` that sum to `trials`."""
    total = check_count("trials", trials, 1, MOST_TRIALS)
    return np.asarray(np.diff(np.round(np.cumsum(counts) * total / counts.sum()), prepend=0), int)


def _letters(shown: Flags, rng: np.random.Generator) -> Texts:
    return np.where(shown, alphabet_of(USUAL_ALPHABET)[deal(shown, USUAL_ALPHABET, rng)], "")


def first_subject(trials: xr.Dataset) -> xr.Dataset:
    return trials.isel(trial=trials["subject"].values == trials["subject"].values[0])


def in_order_of_kind(trials: xr.Dataset) -> Integers:
    """The trials' indices, with those of one subject, condition and display next to each other."""
    cells, keys = task_of(trials).cells(trials), []
    if "target" in trials:
        keys += list((trials["target"].values + 2 * trials["distractor"].values).T)
    keys += [
        cells.iloc[:, -1].to_numpy(),
        *(cells[name].to_numpy(str) for name in cells.columns[:-1]),
    ]
    return np.lexsort([*keys, *(trials[name].values for name in ("condition", "subject"))])


def resized(trials: xr.Dataset, count: int) -> xr.Dataset:
    """One person's design with `count` trials, in which the displays keep their shares."""
    trials = first_subject(trials)
    order = in_order_of_kind(trials)
    return trials.isel(trial=np.sort(np.repeat(order, apportion(np.ones_like(order), count))))


def as_trials(design: DesignLike) -> xr.Dataset:
    """The trials that a paradigm's name, a design table or a Dataset stands for."""
    if isinstance(design, xr.Dataset):
        return design
    if isinstance(design, str):
        return paradigm(design)
    if not isinstance(design, pd.DataFrame):
        raise InputError(
            f"A design is a paradigm's name, a table or trials, not {type(design).__name__}."
        )
    return design_from_table(design)
