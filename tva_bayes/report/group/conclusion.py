"""A group fit's findings in plain sentences."""

import math
from collections.abc import Iterator

import pandas as pd

from tva_bayes.inference.marks import MEANINGS
from tva_bayes.report.formats import MISSING, interval, number
from tva_bayes.report.glossary import label, main_quantities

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
    unit = label(row["parameter"]).removeprefix(row["parameter"]).strip(" ()")
    ends = sorted([sign * row["lower"], sign * row["upper"]])
    amount = f"{interval(sign * row['estimate'], ends[0], ends[1])} {unit}".strip()
    return f"{amount} (marked {row['mark']})" if row["mark"] else amount


def _sentence(row: pd.Series) -> str:
    name, sign = row["parameter"], 1 if row["estimate"] > 0 else -1
    is_clear = row["lower"] > 0 or row["upper"] < 0
    chance = f"probability of this direction {probability(row['p_direction'])}"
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
    contrast = row["contrast"].replace(" - ", " − ").replace(") x (", ") × (")
    return (
        f"The effect of {first} on {name} {depends} on {second}: {contrast} is {_amount(row)}; "
        f"{chance}."
    )


def conclusion(contrasts: pd.DataFrame) -> list[str]:
    """The overall means, then each overall difference, slope and interaction."""
    overall = contrasts[(contrasts["within"] == "") & (contrasts["mark"] != "fixed")]
    overall = overall.dropna(subset="estimate")
    overall = overall[overall["parameter"].isin(main_quantities(overall["parameter"]))]
    is_mean = overall["kind"] == "mean"
    means = [f"{row['parameter']} is {_amount(row)}" for _, row in overall[is_mean].iterrows()]
    effects = [_sentence(row) for _, row in overall[~is_mean].iterrows()]
    if (more := len(effects) - _MOST_SENTENCES) > 0:
        effects[_MOST_SENTENCES:] = [f"The contrasts have {more:,} more."]
    lead = "Averaged over the conditions" if effects else "In the population"
    return [f"{lead}, {'; '.join(means)}.", *effects] if means else effects


def patient_sentences(patients: pd.DataFrame) -> Iterator[str]:
    main = patients[patients["parameter"].isin(main_quantities(patients["parameter"]))]
    for subject, rows in main.groupby("subject", sort=False):
        if not rows["converged"].all():
            yield f"NOT CONVERGED: do not use the placing of {subject}."
            continue
        extreme = rows[(rows["percentile"] < 2.5) | (rows["percentile"] > 97.5)]
        for _, row in extreme.iterrows():
            within = f" ({row['within']})" if row["within"] else ""
            yield (
                f"{subject}'s {row['parameter']}{within} is {'below' if row['z'] < 0 else 'above'} "
                f"the range of 95% of controls: z = "
                f"{interval(row['z'], row['z_lower'], row['z_upper'], 1)}, percentile "
                f"{number(row['percentile'], 1)}."
            )
        for _, row in rows[rows["mark"] != ""].drop_duplicates("parameter").iterrows():
            mark = row["mark"]
            yield f"{subject}'s {row['parameter']} is marked {mark}, since {MEANINGS[mark]}."
        for _, row in rows[rows["controls_mark"] != ""].drop_duplicates("parameter").iterrows():
            yield (
                f"The controls' {row['parameter']} is marked {row['controls_mark']}, so "
                f"{subject}'s place among them is rough."
            )
        if extreme.empty:
            yield f"None of {subject}'s estimates is outside the range of 95% of controls."
