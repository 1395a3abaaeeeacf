"""Fits saved in format 1, by release 0.1.0. They are read as they are, and never rewritten."""

import math
from typing import Any

import numpy as np

from tva_bayes.errors import InputError
from tva_bayes.model.design import Design
from tva_bayes.model.specification import Model


def older_options(options: dict[str, Any], *, group: bool) -> dict[str, Any]:
    """In format 1, a blank for lapses or guessing meant none, and sigma0 had no upper bound."""
    priors = {name: prior for name, prior in options["priors"].items() if name != "kappa"}
    stated: dict[str, Any] = {option: bool(options[option]) for option in ("lapses", "guessing")}
    if group and "sigma0" in Model(threshold=options["threshold"]).parameter_names:
        stated["bounds"] = {"sigma0": (0, math.inf)} | options["bounds"]
    return options | stated | {"priors": priors}


def check_draws_are_usable(version: int, design: Design) -> None:
    """Refuse a group's draws if they are of a model that is retired."""
    if version == 1 and design.group and _has_changed(design):
        raise InputError(
            "This group fit was made by tva-bayes 0.1.0, whose group model is retired. Its draws, "
            "trials and estimates can be read, but this needs a new fit. To make one from the "
            "saved file: tva-bayes group OLD.nc --out NEW_FOLDER"
        )


def _has_changed(design: Design) -> bool:
    """Free capacity, guessing, random slopes and the priors of most factors have all changed."""
    if "m" in design.parameters or "guess" in design.parameters:
        return True
    return any(
        p.has_slopes or not np.array_equal(abs(p.to_reference), np.eye(len(p.names)))
        for p in design.predictors.values()
    )
