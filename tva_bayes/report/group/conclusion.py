"""A group fit's findings in plain sentences."""

import math
from collections.abc import Iterator

import pandas as pd

from tva_bayes.analysis.effects.group_tables import Results
from tva_bayes.report.formats import MISSING, interval, with_unit
from tva_bayes.report.glossary import main_rows

SOME_EVIDENCE = 3
_MOST_SENTENCES = 30


def probability(value: float) -> str:
    """Draws cannot show certainty."""
    if math.isnan(value):
        return MISSING
    return "over 99.9%" if value > 0.999 else f"{100 * value:.{int(value > 0.95)}f}%"


def bayes_factor(value: float, is_bound: bool) -> str:
    if math.isnan(value):
        return MISSING
    rounded = float(f"{value:.2g}")
    return f"{'at least ' if is_bound else ''}{rounded:,.10g}"


def _amount(row: pd.Series, sign: int = 1) -> str:
    ends = sorted([sign * row["lower"], sign * row["upper"]])
    amount = with_unit(interval(sign * row["estimate"], ends[0], ends[1]), row["parameter"])
    return f"{amount} (marked {row['mark']})" if row["mark"] else amount


def _is_clear(row: pd.Series) -> bool:
    return bool(row["lower"] > 0 or row["upper"] < 0)


def _dissent(row: pd.Series, population: pd.DataFrame) -> str:
    """What the Bayes factors for the same effect say, if that is not what the interval says."""
    factor = ":".join(sorted(row["factor"].split(":")))
    own = population[
        (population["parameter"] == row["parameter"]) & (population["factor"] == factor)
    ]
    if not len(own := own.dropna(subset="bf10")):
        return ""
    strongest = own.iloc[own["bf10"].argmax()]
    value = bayes_factor(strongest["bf10"], strongest["bf10_is_bound"])
    its = f"the Bayes factor for {strongest['term']} ({value})"
    if not _is_clear(row) and strongest["bf10"] > SOME_EVIDENCE:
        return f"The interval includes 0, but {its} favours an effect."
    if _is_clear(row) and strongest["bf10"] < 1 / SOME_EVIDENCE and not own["bf10_is_bound"].any():
        return f"The interval excludes 0, but {its} favours no effect."
    return ""


def _sentence(row: pd.Series, population: pd.DataFrame) -> str:
    name, sign, is_clear = row["parameter"], 1 if row["estimate"] > 0 else -1, _is_clear(row)
    chance = f"probability of this direction {probability(row['p_direction'])}"
    contrast = row["contrast"].replace(" - ", " − ").replace(") x (", ") × (")
    if dissent := _dissent(row, population):
        return (
            f"The evidence for an effect of {row['factor'].replace(':', ' × ')} on {name} is "
            f"mixed: {contrast or 'each unit'} gives {_amount(row)}; {chance}. {dissent}"
        )
    if row["kind"] == "difference":
        about = f"{row['factor']} ({row['contrast'].replace(' - ', ' against ', 1)})"
        if is_clear:
            way = "higher" if sign > 0 else "lower"
            return f"{name} differs with {about}: it is {_amount(row, sign)} {way}; {chance}."
        return f"{name} does not clearly differ with {about}: {_amount(row)}; {chance}."
    if row["kind"] == "slope":
        way = ("rises" if sign > 0 else "falls") if is_clear else "does not clearly change"
        amount = _amount(row, sign if is_clear else 1)
        return f"{name} {way} with {row['factor']}: {amount} for each unit; {chance}."
    first, _, second = row["factor"].partition(":")
    depends = "depends" if is_clear else "does not clearly depend"
    return (
        f"The effect of {first} on {name} {depends} on {second}: {contrast} is {_amount(row)}; "
        f"{chance}."
    )


def estimated_rows(contrasts: pd.DataFrame) -> pd.DataFrame:
    return main_rows(contrasts[contrasts["mark"] != "fixed"].dropna(subset="estimate"))


def conclusion(results: Results) -> list[str]:
    """The overall values, then each overall difference, slope, interaction and correlation."""
    overall = estimated_rows(results.contrasts).query("within == ''")
    is_mean = overall["kind"] == "mean"
    values = [
        f"the {row['statistic']} {row['parameter']} is {_amount(row)}"
        for _, row in overall[is_mean].iterrows()
    ]
    effects = [_sentence(row, results.population) for _, row in overall[~is_mean].iterrows()]
    if (more := len(effects) - _MOST_SENTENCES) > 0:
        effects[_MOST_SENTENCES:] = [f"The contrasts have {more:,} more."]
    lead = "Averaged over the conditions" if effects else "In the population"
    opening = [f"{lead}, {'; '.join(values)}."] if values else []
    return [*opening, *effects, *_correlations(results)]


def _correlations(results: Results) -> Iterator[str]:
    for _, row in () if results.correlations is None else results.correlations.iterrows():
        if _is_clear(row):
            r = interval(row["estimate"], row["lower"], row["upper"], 2)
            mark = f" (marked {row['mark']})" if row["mark"] else ""
            yield f"{row['parameter']} correlates with {row['with']}: r = {r}{mark}."
