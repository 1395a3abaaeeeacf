"""The wait between two trials of an adaptive test, and the most that choosing displays can gain.

python -m benchmarks.adaptive wait|bound [--people 5]
"""

import argparse
import time

import numpy as np
from scipy.optimize import brentq

import tva_bayes as tva
from case_studies.adaptive.people import Participant, population
from tva_bayes.analysis.adaptive.fixed import Information
from tva_bayes.analysis.adaptive.menu import USUAL_MEASURES, Kind, Menu

POPULATIONS = {"healthy": 1, "slow": 2}
COMBITVA = {Kind((6,), (0,), frames): 27 for frames in (1, 2, 5, 8, 14, 20)}
COMBITVA |= {Kind((2,), (distractors,), 8): 81 for distractors in (0, 4)}


def wait(people):
    """From a response to the next display, on the clock."""
    for name, measure in ("usual", USUAL_MEASURES), ("laterality", [*USUAL_MEASURES, "laterality"]):
        waits = []
        for kind, seed in POPULATIONS.items():
            for number, person in population(kind, people, seed).iterrows():
                participant = Participant(person, "", np.random.default_rng(number))
                test = tva.AdaptiveTest(10, measure=measure, trials=201, seed=number)
                display = test.next()
                while test.count < 200:
                    said = participant.respond(
                        display.exposure, display.targets, display.distractors
                    )
                    start = time.perf_counter()
                    test.update(said)
                    display = test.next()
                    waits.append(1000 * (time.perf_counter() - start))
        median, most, longest = np.quantile(waits, [0.5, 0.99, 1])
        print(f"{name}: {len(waits)} waits; 50% {median:.0f}, 99% {most:.0f}, all {longest:.0f} ms")


class EveryFrame(Menu):
    def _exposures(self, longest):
        return list(range(1, 21))


def bound(people):
    """The trials that match CombiTVA by Fisher information: in one design, or in one a person."""
    menu = EveryFrame(10, 200, USUAL_MEASURES, 6, None)
    nothing = np.zeros(len(menu.kinds))
    for name, seed in POPULATIONS.items():
        everyone = Information.of(menu, population(name, people, seed))
        usual = everyone.variances(np.array([COMBITVA.get(kind, 0.0) for kind in menu.kinds]))
        each = [
            Information(everyone.of_kinds[[i]], everyone.of_prior, everyone.slopes[[i]])
            for i in range(people)
        ]
        for design, groups in ("one design", [everyone]), ("a design each", each):
            shares = [own.best(nothing + 180 / len(nothing), nothing) / 180 for own in groups]

            def excess(trials, groups=groups, shares=shares, usual=usual):
                found = [own.variances(trials * s) for own, s in zip(groups, shares, strict=True)]
                return np.log(np.mean(found, axis=0) / usual).mean()

            print(f"{name}, {design}: {brentq(excess, 20, 400):.0f} trials")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["wait", "bound"])
    parser.add_argument("--people", type=int, help="of each population")
    args = parser.parse_args()
    if args.job == "wait":
        wait(args.people or 5)
    else:
        bound(args.people or 100)
