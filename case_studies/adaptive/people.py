"""Simulated people, who answer one display at a time."""

import numpy as np
import pandas as pd

import tva_bayes as tva

ALPHABET = list("ABDEFGHJKLMNOPRSTVXZ")
SHARES, WEIGHTS = ([f"{name}{i}" for i in range(1, 7)] for name in "mw")
LAPSE = 0.03
TIRED_AFTER = 324  # Trials, by when C has fallen by 30% and lapses have risen by 0.1.
SPEED_SD, MISREAD = 0.5, 0.1


def population(name: str, count: int, seed: int) -> pd.DataFrame:
    """The first people are the same whatever the count."""
    is_slow = name == "slow"
    people = tva.draw_population(count, seed=seed, K=(2.5 if is_slow else 3, 0.8), guess=(0.3, 0.2))
    speed, threshold = np.random.default_rng([seed, 1]).standard_normal((count, 2)).T
    return people.assign(
        C=np.exp(3 + 0.6 * speed if is_slow else 4 + 0.35 * speed),
        t0=np.exp(3.4 + 0.6 * threshold) if is_slow else 16 + 8 * threshold,
        lapse=LAPSE,
    ).drop(columns=["K", "K_attentive"], errors="ignore")


def truth(person: pd.Series) -> dict[str, float]:
    capacity = (1 - person["lapse"]) * person[SHARES].to_numpy(float) @ np.arange(1, 7)
    return {"K": capacity} | {name: person[name] for name in ("C", "t0", "alpha")}


class Participant:
    """`fault` is "tiring", or "misfit" for someone whose C varies and who misreads letters."""

    def __init__(self, person: pd.Series, fault: str, rng: np.random.Generator) -> None:
        self.person, self.fault, self.rng, self.trials = person.to_dict(), fault, rng, 0

    def respond(self, exposure: float, targets: str, distractors: str) -> str:
        person, rng = self.person, self.rng
        speed, lapse, self.trials = person["C"], person["lapse"], self.trials + 1
        if self.fault == "tiring":
            speed *= 1 - 0.3 * self.trials / TIRED_AFTER
            lapse += 0.1 * self.trials / TIRED_AFTER
        if self.fault == "misfit":
            speed *= np.exp(SPEED_SD * rng.standard_normal())
        letters = np.array(list(targets))
        is_distractor = np.array(list(distractors)) != "0"
        weights = ((letters != "0") + person["alpha"] * is_distractor) * [
            person[w] for w in WEIGHTS
        ]
        stored = tva.simulate_reports(
            rates=speed * weights / weights.sum(),
            distractor=is_distractor,
            exposure=exposure,
            m=[lapse, *((1 - lapse) * person[m] for m in SHARES)],
            mu0=person["t0"],
            sigma0=person["sigma0"],
            seed=rng,
        )
        seen = list(letters[stored])
        if self.fault == "misfit":
            seen = [rng.choice(ALPHABET) if rng.random() < MISREAD else own for own in seen]
        guessed = rng.choice(ALPHABET, rng.poisson(person["guess"]))
        return " ".join(dict.fromkeys([*seen, *guessed]))
