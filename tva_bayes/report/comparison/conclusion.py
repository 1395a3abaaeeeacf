"""What a model comparison shows, in plain sentences."""

from collections.abc import Iterable

import pandas as pd

from tva_bayes.analysis.comparison.selection import select_models
from tva_bayes.analysis.comparison.tables import MEASURES, Comparison
from tva_bayes.report.comparison.figures import subject_names

_CONVINCING = 0.95
_STRONG = 3.0


def unreliable_subjects(comparison: Comparison) -> list[str]:
    unsound = comparison.scores().isna().any(axis=1)
    return [name for name, bad in zip(subject_names(comparison), unsound, strict=True) if bad]


def conclusion(comparison: Comparison) -> list[str]:
    scores, table = comparison.scores().dropna(), comparison.selection()
    if scores.empty:
        return ["No conclusion can be drawn: nobody has reliable evidence for every model."]
    best = str(table["frequency"].idxmax())
    margins = scores.apply(lambda row: -row.nlargest(2).diff().iloc[1], axis=1)
    if len(scores) == 1:
        margin, runner_up = margins.iloc[0], scores.iloc[0].nlargest(2).index[1]
        verb = "strongly favour" if margin > _STRONG else "favour" if margin > 1 else "lean towards"
        sentences = [
            f"The trials {verb} “{best}”. Its log Bayes factor against the next best model, "
            f"“{runner_up}”, is {margin:.1f}."
            + (" That is too little to tell the two apart." if margin <= 1 else "")
        ]
    else:
        row = table.loc[best]
        is_clear = bool(row["protected_exceedance"] >= _CONVINCING)
        lead = "The sample favours" if is_clear else "No model clearly prevails. In the lead is"
        sentences = [
            f"{lead} “{best}”. It has the most evidence for {row['best_for']:.0f} of {len(scores)} "
            f"subjects, and is estimated to hold for {row['frequency']:.0%} of people. The "
            f"probability that it is the most common model is {row['protected_exceedance']:.2f}.",
            f"For {int((margins > _STRONG).sum())} of {len(scores)} subjects the best model is at "
            f"least 20 times as probable as the next. For {int((margins < 1).sum())} it is less "
            "than about 3 times as probable, which is too little to tell them apart.",
        ]
    methods = {name: comparison.scores(name) for name in MEASURES if name != "laplace"}
    priors = {name: comparison.scores(prior=name) for name in comparison.priors}
    return [
        *sentences,
        *_dissent("method", methods, scores),
        *_dissent("prior", priors, scores),
    ]


def _leader(scores: pd.DataFrame) -> str:
    return str(scores.columns[int(select_models(scores).expected_frequencies.argmax())])


def _dissent(kind: str, others: dict[str, pd.DataFrame], scores: pd.DataFrame) -> Iterable[str]:
    """Each is set against the bridge on the subjects for whom both are reliable."""
    shared = {name: other.loc[scores.index].dropna() for name, other in others.items()}
    leaders = {name: _leader(other) for name, other in shared.items() if len(other)}
    differing = [
        f"{name} prefers “{leader}”"
        for name, leader in leaders.items()
        if leader != _leader(scores.loc[shared[name].index])
    ]
    if differing:
        yield f"The leading model depends on the {kind}: {'; '.join(differing)}."
    elif leaders:
        yield f"No other {kind} that could be checked changes the leading model."
