"""The draws of a group fit's population, and new people from them."""

import numpy as np
import xarray as xr

from tva_bayes.errors import InputError
from tva_bayes.inference.fits import FitView
from tva_bayes.model.design import Design
from tva_bayes.model.draws import count_draws, new_subjects, only_subject
from tva_bayes.model.maths import Arrays


def group_view(fit: xr.DataTree) -> FitView:
    view = FitView(fit)
    if not view.is_group:
        raise InputError("This takes a fit from fit_group, not one subject's fit.")
    return view


def population_draws(view: FitView, count: int | None = None) -> Arrays:
    """At most `count`, and none twice."""
    total = view.tree["posterior"].sizes["chain"] * view.tree["posterior"].sizes["draw"]
    return view.draws(None if count is None or count >= total else count)


def new_subject_draws(design: Design, raw: Arrays, count: int, rng: np.random.Generator) -> Arrays:
    """`count` draws of one new person, who is subject 0, with the population's uncertainty."""
    chosen = rng.choice(count_draws(raw), count, replace=count > count_draws(raw))
    shared = {name: value[chosen] for name, value in only_subject(raw, 0).items()}
    return new_subjects(design, shared, 1, rng)
