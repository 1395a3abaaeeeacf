"""The displays that a test can choose among, and the chance of each outcome of each."""

import itertools
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from tva_bayes.analysis.prediction.letters import USUAL_ALPHABET, alphabet_of
from tva_bayes.common.arrays import Floats, Integers, Texts
from tva_bayes.common.checking import check_count
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data import make_trials
from tva_bayes.data.names import as_list
from tva_bayes.families.catalogue import Column
from tva_bayes.families.maths import NUMPY
from tva_bayes.model.bound import bound_model
from tva_bayes.model.draws import Draws
from tva_bayes.model.equations import CellValues
from tva_bayes.model.results import trial_log_likelihoods
from tva_bayes.model.specification import Model
from tva_bayes.tasks.report import as_report

MEASURABLE = ("K", "C", "t0", "alpha", "laterality")
USUAL_MEASURES = MEASURABLE[:4]
MOST_LOCATIONS, MOST_LETTERS, LONGEST_EXPOSURE = 8, 26, 2000
_EXPOSURES = 13  # Those that round to the same frame are one.
_WRONG_LETTERS = (0, 1)  # Any more are one outcome.
_RAREST = 1e-9


class Kind(NamedTuple):
    """A display, apart from its letters and their places within a side."""

    targets: tuple[int, ...]
    """On each side. Unless laterality is measured, the whole display is one side."""
    distractors: tuple[int, ...]
    frames: int


class Menu:
    """All that is settled before the first trial, the model's parameters included."""

    def __init__(
        self,
        frame: float,
        longest: float,
        measure: str | Iterable[str],
        locations: int,
        model: Model | None,
    ) -> None:
        self.frame, self.measure = float(_checked_frame(frame)), _checked_measures(measure)
        self.locations = check_count("locations", locations, 4, MOST_LOCATIONS)
        self.model = _settled(model or Model(), locations, "laterality" in self.measure)
        self.alphabet = alphabet_of(self.model.alphabet or 0)
        self.sides = [np.arange(locations)]
        if "laterality" in self.measure:
            self.sides = [np.array(positions) - 1 for positions in self.model.regions.values()]
        self.frames = self._exposures(longest)
        self.kinds = [Kind(*own, frames) for own in self._contents() for frames in self.frames]
        trials, self._ways, self._kind_of_report = self._reports()
        self.bound = bound_model(self.model, trials)
        for name in self.measure:
            if not self.bound.sources(name):
                raise InputError(f"{name} cannot be measured, since the model fixes it.")
        self.kind_of_outcome = np.append(self._kind_of_report, np.arange(len(self.kinds)))

    def _exposures(self, longest: float) -> list[int]:
        """Numbers of frames, which lie closer together among the brief ones."""
        frame = self.frame
        if not isinstance(longest, numbers.Real) or not 3 * frame <= longest <= LONGEST_EXPOSURE:
            raise InputError(
                f"longest is in ms, from three frames to {LONGEST_EXPOSURE:,}, not {longest!r}."
            )
        most = int(longest / frame + 0.05)  # So that 200 ms is 12 frames of 16.7.
        steps = np.geomspace(10 + 2 * frame, 10 + frame * (most + 1), _EXPOSURES) - 10 - frame
        return sorted({round(step / frame) for step in steps.tolist()})

    def _contents(self) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        """Items are shared between the sides as evenly as they can be."""
        size, room = self.locations, [len(side) for side in self.sides]
        counts = [(2, 0), (4, 0), (size, 0)]
        if "alpha" in self.measure:
            counts += [(2, 2), (2, size - 2)]
        found = []
        for targets, distractors in dict.fromkeys(counts):
            for own in _shared_out(targets, room):
                spare = [total - taken for total, taken in zip(room, own, strict=True)]
                found.append((own, _shared_out(distractors, spare)[0]))
        return found

    def layout(self, kind: Kind, rng: np.random.Generator | None = None) -> Texts:
        """T, D or 0 at each position. Without `rng`, each side begins with its targets."""
        roles = np.full(self.locations, "0")
        for side, targets, distractors in zip(self.sides, *kind[:2], strict=True):
            places = rng.permutation(side) if rng else side
            roles[places[:targets]], roles[places[targets : targets + distractors]] = "T", "D"
        return roles

    def _reports(self) -> tuple[xr.Dataset, Floats, Integers]:
        """A trial for each kind and number of hits on each side, and how many reports are alike."""
        rows, letters = [], self.alphabet[: self.locations]
        for index, kind in enumerate(self.kinds):
            roles = self.layout(kind)
            for *hits, wrong in itertools.product(
                *(range(n + 1) for n in kind.targets), _WRONG_LETTERS
            ):
                reported = self.layout(Kind(tuple(hits), (0,) * len(hits), 0)) == "T"
                said = "".join([*letters[reported], *self.alphabet[self.locations :][:wrong]])
                ways = math.prod(map(math.comb, kind.targets, hits, strict=True))
                rows.append((roles, reported, said, kind.frames, ways, index))
        roles, reported, response, frames, alike, kinds = map(np.array, zip(*rows, strict=True))
        trials = make_trials(
            exposure=frames * self.frame,
            target=roles == "T",
            distractor=roles == "D",
            reported=reported,
            letters=letters,
            response=response,
        )
        return trials, alike, kinds

    def chances(self, drawn: Draws) -> Floats:
        """(draw, outcome). `kind_of_outcome` says which display each outcome is of."""
        reports = self._ways * np.exp(trial_log_likelihoods(self.bound, self._evened(drawn)))
        starts = np.searchsorted(self._kind_of_report, np.arange(len(self.kinds)))
        rest = 1 - np.add.reduceat(reports, starts, axis=1)
        return np.asarray(np.maximum(np.hstack([reports, rest]), _RAREST))

    def _evened(self, drawn: Draws) -> Draws:
        """With equal weights within each side, so that one report stands for all like it."""
        if "w" not in drawn.base:
            return drawn
        sharing = as_report(self.bound.task).sharing["w"]
        on_first = np.isin([members[0] - 1 for members in sharing.members], self.sides[0])
        same_side, contrasts = on_first[:, None] == on_first, sharing.contrasts()
        averaged = contrasts @ (same_side / same_side.sum(axis=1)) @ contrasts.T
        return drawn.with_base({"w": drawn.base["w"] @ averaged})

    def measured(self, drawn: Draws) -> Floats:
        """(draw, measure): K in items, t0 in ms, C and alpha in logs, and laterality as a share."""
        values = CellValues(self.bound, drawn, {}, NUMPY).all()
        quantities, found = self.bound.task.quantities(values, NUMPY), []
        for name in self.measure:
            value = quantities[name].value[:, 0, 0]
            found.append(np.log(value) if Column.of(name).about.kind == "positive" else value)
        return np.column_stack(found)

    def easy(self) -> list[int]:
        """Two targets at the longest exposure, which anyone can get right."""
        plain = (
            i for i, k in enumerate(self.kinds) if (sum(k.targets), sum(k.distractors)) == (2, 0)
        )
        return [i for i in plain if self.kinds[i].frames == self.frames[-1]]


def _shared_out(count: int, room: Sequence[int]) -> list[tuple[int, ...]]:
    ways = [own for own in itertools.product(*(range(n + 1) for n in room)) if sum(own) == count]
    return [own for own in ways if max(own) == min(map(max, ways))]


def _checked_frame(frame: float) -> float:
    if not isinstance(frame, numbers.Real) or not 1 <= float(frame) <= 50:
        raise InputError(
            f"frame is the length of one frame in ms, from 1 to 50, not {frame!r}. At 100 Hz it is "
            "10, and at 60 Hz it is 1000 / 60."
        )
    return frame


def _checked_measures(measure: str | Iterable[str]) -> list[str]:
    known, names = {name.lower(): name for name in MEASURABLE}, as_list(measure)
    for name in names or [""]:
        if name.lower() not in known:
            raise unknown("parameter to measure called", name, MEASURABLE)
    return list(dict.fromkeys(known[name.lower()] for name in names))


def _settled(model: Model, locations: int, has_sides: bool) -> Model:
    for is_wrong, what in (
        (model.formulas, "formulas"),
        (model.guessing is False, "a model without guessing, in which one slip can be impossible"),
        ((model.speed, model.selectivity) != ("shared", "shared"), "several speeds or alphas"),
        (model.method != "nuts", "maximum likelihood"),
    ):
        if is_wrong:
            raise InputError(f"Displays cannot be chosen for {what}.")
    alphabet = check_count("alphabet", model.alphabet or USUAL_ALPHABET, 12, MOST_LETTERS)
    positions, regions = range(1, locations + 1), model.regions
    if has_sides:
        regions = regions or {
            "left": positions[: locations // 2],
            "right": positions[locations // 2 :],
        }
        covered = sorted(itertools.chain(*regions.values())) == list(positions)
        if sorted(map(str.lower, regions)) != ["left", "right"] or not covered:
            raise InputError(
                "Laterality needs two regions, left and right, that hold all positions."
            )
        if model.weights == "equal":
            raise InputError("Laterality cannot be measured with equal weights.")
    regions = {name: list(members) for name, members in regions.items()}
    return model.replace(guessing=True, alphabet=alphabet, regions=regions)
