"""What the case studies have in common: their options, and how they write results."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import tva_bayes as tva

BLUE, ORANGE, GREY = "#4c8dc0", "#d55e00", "#999999"
MODELS = {
    "traditional": tva.Model(capacity="traditional", threshold="constant"),
    "generalized t0": tva.Model(capacity="traditional", threshold="gaussian"),
    "generalized K": tva.Model(capacity="free", threshold="constant", lapses=False, guessing=False),
    "both": tva.Model(capacity="free", threshold="gaussian", lapses=False, guessing=False),
}
"""The paper's four, by its names for them."""
NAME_OF_LABEL = {model.label: name for name, model in MODELS.items()}
MEASURES = ("bridge", "laplace_mcmc", "paper", "elpd_loo", "bic")


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m case_studies.{name}", description=description)
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    parser.add_argument("--out", type=Path, default=Path("results", name), help="where to write")
    parser.add_argument("--cores", type=int, help="by default, all")
    return parser


def group_options(options: argparse.Namespace) -> dict[str, Any]:
    """For `fit_group`. A quick run's chains are too short to converge, and its tables say so."""
    short = tva.Sampler(draws=100, tune=150, chains=2, retries=0)
    return {"cores": options.cores, "sampler": short if options.quick else None}


def winners(comparison: tva.Comparison) -> pd.DataFrame:
    """The paper's Table 1 by each measure: for how many subjects each model is the best."""
    counts = {measure: comparison.selection(measure)["best_for"] for measure in MEASURES}
    table = pd.DataFrame(counts).rename(NAME_OF_LABEL).T
    return table.rename_axis(index="measure", columns=None).reset_index()


def convergence(fits: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each group fit."""
    checks = ("converged", "attempts", "divergences", "r_hat", "ess_bulk", "ess_tail")
    return pd.DataFrame(
        {"fit": name}
        | {check: fit.attrs[check] for check in checks}
        | {"subject_rows_failed": (~tva.estimates(fit)["converged"]).sum()}
        for name, fit in fits.items()
    )


def panels(
    title: str, rows: int, columns: int, height: float = 3.3, share: bool = True
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, height), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, sharex=share, sharey=share, squeeze=False).ravel()


def write(out: Path, results: Mapping[str, pd.DataFrame | Figure]) -> None:
    """Figures as PNG, and tables as CSV. Short tables are printed too."""
    out.mkdir(parents=True, exist_ok=True)
    for name, result in results.items():
        if isinstance(result, Figure):
            result.savefig(out / f"{name}.png", dpi=90)
            continue
        result.to_csv(out / f"{name}.csv", index=False)
        if 0 < len(result) <= 50 and result.shape[1] <= 20:
            text = result.to_string(index=False, float_format="{:.3f}".format)
            print(f"\n{name}\n{text}", flush=True)
