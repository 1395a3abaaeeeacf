"""Whether intervals mean what they say, and how often each measure picks the true model."""

import argparse

import pandas as pd
import xarray as xr

import tva_bayes as tva
from case_studies import shared
from case_studies.calibration import ranks
from case_studies.shared import MEASURES, MODELS, NAME_OF_LABEL

# Data sets for each model's ranks, for the group's, and for each model's recovery.
SIZES, QUICK_SIZES = (200, 60, 30), (2, 1, 1)


def choices(count: int, options: argparse.Namespace) -> pd.DataFrame:
    """For each data set, the model that made it and the one that each measure picks, if any."""
    parts = []
    for seed, (name, model) in enumerate(MODELS.items(), 10):
        people = tva.draw_prior("combitva", count, model, seed=seed)
        people = people.assign(subject=f"{name} " + people["subject"])
        parts.append(tva.simulate("combitva", people, model, seed=seed))
    trials, folder = xr.concat(parts, "trial"), options.out / "comparison"
    comparison = tva.compare(trials, replicates=0, cores=options.cores, folder=folder)
    picked = {m: comparison.scores(m).dropna().idxmax(axis=1).map(NAME_OF_LABEL) for m in MEASURES}
    return comparison.subjects.assign(
        true=comparison.subjects["subject"].str.rpartition(" ")[0],
        probability=comparison.wide("probability").max(axis=1),
        **picked,
    )


def recovery(found: pd.DataFrame) -> pd.DataFrame:
    """The share of right picks, among the data sets for which the measure was reliable."""
    rows = []
    for measure in MEASURES:
        own = found.dropna(subset=measure)
        is_right = own[measure] == own["true"]
        row = {"measure": measure, "data_sets": len(own), "all": is_right.mean()}
        rows.append(row | is_right.groupby(own["true"], sort=False).mean().to_dict())
    return pd.DataFrame(rows)


def main() -> None:
    options = shared.parser_for("calibration", __doc__).parse_args()
    single, group, each = QUICK_SIZES if options.quick else SIZES
    parts = [
        ranks.subject_ranks(model, single, seed, options.cores).assign(model=name)
        for seed, (name, model) in enumerate(MODELS.items())
    ]
    table = pd.concat([*parts, ranks.group_ranks(group, options.cores).assign(model="group")])
    results = {"ranks": table, "coverage": ranks.coverage(table)}
    shared.write(options.out, results | ranks.figures(table))
    found = choices(each, options)
    shared.write(options.out, {"choices": found, "recovery": recovery(found)})
    print(f"The bridge gave its pick a mean probability of {found['probability'].mean():.3f}.")


if __name__ == "__main__":
    main()
