"""A test that chooses each display from the responses so far."""

import functools
import numbers
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tva_bayes.analysis.adaptive.answers import Answer, Display, checked_exposure, checked_response
from tva_bayes.analysis.adaptive.cloud import Cloud
from tva_bayes.analysis.adaptive.menu import USUAL_MEASURES, Menu
from tva_bayes.analysis.adaptive.starting import expected_values, with_priors_from
from tva_bayes.analysis.clinic.norms import Norms
from tva_bayes.common.advice import option
from tva_bayes.common.arrays import Floats
from tva_bayes.common.checking import check_count, check_seed
from tva_bayes.common.errors import InputError, unknown
from tva_bayes.data import make_trials
from tva_bayes.data.names import PLANNED_EXPOSURE
from tva_bayes.data.symbols import score
from tva_bayes.data.values import MAX_LABEL_LENGTH, label
from tva_bayes.inference.many_subjects import estimates
from tva_bayes.inference.one_subject import fit
from tva_bayes.model.specification import Model

USUAL_TRIALS, FEWEST_TRIALS, MOST_TRIALS = 200, 40, 1000
EASY, VARIED = 0.04, 0.06
"""The shares of displays that encourage the person, and that can show the model to be wrong."""
_STEADINESS = 2.0  # The shape of the random emphasis on each measure, which varies the order.
_TRIALS_IN_A_ROW = 5  # The running SDs are noisy, so a precision must hold for this long.
_FROM_NORMS = ("C", "t0", "alpha")


class AdaptiveTest:
    """Whole and partial report, with each display chosen to learn the most about one person.

    Call `next`, show its display, and give the letters typed to `update`, until it is `done`.

    Parameters
    ----------
    frame, longest
        The length of one frame of the screen, and the longest exposure, in ms.
    measure
        Any of "K", "C", "t0", "alpha" and "laterality".
    trials
        The test ends after this many.
    precision
        It ends earlier once the posterior SDs are this small, as in ``{"K": 0.15, "C": 0.15}``.
        K's is in items and t0's in ms. For C and alpha, 0.15 means about 15%.
    norms, person, shrink
        With norms, the first displays suit people like the `person`, as in ``{"age": 70}``.
        With `shrink` they are also the prior, which pulls the estimates toward them.
    seed
        By default, each test has letters of its own.
    """

    def __init__(
        self,
        frame: float,
        longest: float = 200,
        *,
        measure: str | Iterable[str] = USUAL_MEASURES,
        trials: int = USUAL_TRIALS,
        precision: Mapping[str, float] | None = None,
        locations: int = 6,
        model: Model | None = None,
        norms: xr.DataTree | Norms | None = None,
        person: Mapping[str, Any] | None = None,
        shrink: bool = False,
        subject: str = "1",
        seed: int | None = None,
    ) -> None:
        self.seed = secrets.randbits(32) if seed is None else seed
        check_seed(self.seed)
        self.most_trials = check_count("trials", trials, 1, MOST_TRIALS)
        self.subject = label(subject)
        if not 0 < len(self.subject) <= MAX_LABEL_LENGTH:
            raise InputError(f"The subject needs a name of 1 to {MAX_LABEL_LENGTH} characters.")
        if norms is None and (person or shrink):
            raise InputError(f"{option('person' if person else 'shrink')} needs {option('norms')}.")
        expected = {} if norms is None else expected_values(Norms.of(norms), person, shrink=shrink)
        if shrink:
            model = with_priors_from(expected, model or Model(), locations)
        self._menu = Menu(frame, longest, measure, locations, model)
        self._goals = _checked_goals(precision or {}, self._menu.measure)
        self.model: Model = self._menu.bound.model
        self.alphabet = "".join(sorted(self._menu.alphabet))
        self.answers: list[Answer] = []
        """Every display that was shown, skipped ones too."""
        start = {name: expected[name] for name in _FROM_NORMS if name in expected}
        self._cloud = Cloud(self._menu, start, np.random.default_rng([self.seed]))
        self._pending: Display | None = None
        self._is_stopped, self._precise_for = False, 0

    @property
    def _answered(self) -> list[Answer]:
        return [answer for answer in self.answers if answer.response is not None]

    @property
    def count(self) -> int:
        """The number of trials so far."""
        return len(self._answered)

    @property
    def precision(self) -> dict[str, float]:
        """About how large each posterior SD is now, in the units of the argument."""
        return dict(zip(self._menu.measure, self._cloud.sd.tolist(), strict=True))

    @property
    def done(self) -> bool:
        is_precise = self._precise_for >= _TRIALS_IN_A_ROW and self.count >= FEWEST_TRIALS
        return self._is_stopped or is_precise or self.count >= self.most_trials

    def stop(self) -> None:
        """End the test early."""
        self._is_stopped, self._pending = True, None

    def next(self) -> Display:
        """The display to show. It stays the same until `update` or `skip`."""
        if self.done:
            raise InputError("The test is over, so there is no next display.")
        if self._pending is None:
            rng, menu = self._rng(0), self._menu
            kind = menu.kinds[self._choose(rng)]
            roles, letters = (
                menu.layout(kind, rng),
                rng.permutation(menu.alphabet)[: menu.locations],
            )
            targets, distractors = ("".join(np.where(roles == role, letters, "0")) for role in "TD")
            exposure, number = round(kind.frames * menu.frame, 3), self.count + 1
            self._pending = Display(number, exposure, kind.frames, targets, distractors)
        return self._pending

    def update(self, response: str | Sequence[str], exposure: float | None = None) -> None:
        """Give the letters that were typed, and the exposure in ms if it was measured."""
        self.record(self.answer(response, exposure))

    def skip(self) -> None:
        """Drop the display, as after a blink. It does not count as a trial."""
        display = self._shown()
        self.record(Answer(display, None, display.exposure))

    def answer(self, response: object, exposure: object = None) -> Answer:
        """The first half of `update`: it checks, and changes nothing."""
        display = self._shown()
        return Answer(
            display, checked_response(response, display), checked_exposure(exposure, display)
        )

    def record(self, answer: Answer) -> None:
        """The second half of `update`. Recording a test's `answers` anew takes it up again."""
        self.answers.append(answer)
        self._pending = None
        if answer.response is not None:
            self._cloud.learn(self._unchecked_trials(), self._rng(1))
            vars(self).pop("fit", None)
            now = self.precision
            is_precise = self._goals and all(now[k] <= goal for k, goal in self._goals.items())
            self._precise_for = self._precise_for + 1 if is_precise else 0

    def _shown(self) -> Display:
        if self._pending is None:
            raise InputError("No display is waiting for a response. Ask for the next one first.")
        return self._pending

    def _rng(self, purpose: int) -> np.random.Generator:
        """A test that is taken up again gets the same numbers."""
        return np.random.default_rng([self.seed, 1 + len(self.answers), purpose])

    def _choose(self, rng: np.random.Generator) -> int:
        menu, chance = self._menu, rng.random()
        if chance < EASY or not self.count:
            return int(rng.choice(menu.easy()))
        if chance < EASY + VARIED:
            return int(rng.integers(len(menu.kinds)))
        emphasis = rng.gamma(_STEADINESS, size=len(menu.measure)) * self._urgency()
        return int((emphasis @ self._cloud.gains()).argmax())

    def _urgency(self) -> Floats:
        """Measures that are furthest from their goal count most."""
        now = self.precision
        return np.array([(now[name] / self._goals.get(name, now[name])) ** 4 for name in now])

    def _columns(self) -> dict[str, Any]:
        if not (answered := self._answered):
            raise InputError("No trial has been answered yet.")
        displays, responses, exposures = zip(*answered, strict=True)
        targets, distractors = (
            np.array([getattr(own, part) for own in displays]).view("U1").reshape(len(displays), -1)
            for part in ("targets", "distractors")
        )
        target, distractor = targets != "0", distractors != "0"
        letters = np.where(target, targets, np.where(distractor, distractors, ""))
        found = {"exposure": np.array(exposures), "response": np.array(responses)}
        found |= {"target": target, "distractor": distractor, "letters": letters}
        found["reported"], found["errors"], _ = score(
            letters, target, distractor, found["response"]
        )
        return found

    def _unchecked_trials(self) -> xr.Dataset:
        """With only what the likelihood needs, which is several times as quick to build."""
        columns = self._columns()
        count = len(columns["exposure"])
        columns |= {
            "masked": np.ones(count, bool),
            "file": np.full(count, ""),
            "line": np.arange(count),
        }
        return xr.Dataset({k: (("trial", "location")[: v.ndim], v) for k, v in columns.items()})

    @property
    def trials(self) -> xr.Dataset:
        """Those so far, as `read_trials` would give them."""
        columns = self._columns()
        del columns["errors"]
        planned = {PLANNED_EXPOSURE: [answer.display.exposure for answer in self._answered]}
        return make_trials(**columns, subject=self.subject, covariates=planned)

    @functools.cached_property
    def fit(self) -> xr.DataTree:
        """The ordinary fit of the trials so far. It takes a few seconds."""
        return fit(self.trials, self.model)

    @property
    def estimates(self) -> pd.DataFrame:
        """The table of `estimates.csv`, from `fit`."""
        return estimates(self.fit)

    def methods(self) -> list[str]:
        """Sentences for a paper, on how the displays were chosen."""
        menu, goals = self._menu, ", ".join(f"{k} {v:g}" for k, v in self._goals.items())
        rule = f"after {self.most_trials} trials"
        return [
            "Each display was chosen from the earlier responses, to reduce the posterior variance "
            f"of {', '.join(menu.measure)} the most. Exposures were whole frames of "
            f"{menu.frame:.4g} ms, up to {menu.frames[-1] * menu.frame:.0f} ms. About {EASY:.0%} "
            f"of the displays were easy ones, and {VARIED:.0%} were chosen at random.",
            f"The test was to end {f'at posterior SDs of {goals}, or {rule}' if goals else rule}.",
        ]


def _checked_goals(precision: Mapping[str, float], measured: Sequence[str]) -> dict[str, float]:
    known, goals = {name.lower(): name for name in measured}, dict[str, float]()
    for name, goal in precision.items():
        if name.lower() not in known:
            raise unknown("measured parameter", name, measured)
        most = 50 if name.lower() == "t0" else 1
        if not isinstance(goal, numbers.Real) or not 0 < float(goal) < most:
            raise InputError(
                f"The precision of {name} must be from 0 to {most}, not {goal!r}. It is an SD, "
                "in items for K, in ms for t0, and as a share for C and alpha, such as 0.15."
            )
        goals[known[name.lower()]] = float(goal)
    return goals
