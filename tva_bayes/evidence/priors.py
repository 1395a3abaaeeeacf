"""The normalised prior density of `raw` parameters."""

from collections.abc import Iterable

import numpy as np

from tva_bayes.model.design import Design
from tva_bayes.model.maths import Arrays
from tva_bayes.model.variables import effect_prior
from tva_bayes.race.rows import Floats


def log_prior(design: Design, raw: Arrays, keys: Iterable[str] | None = None) -> Floats:
    """The sum over `keys`, by default all of `raw`. It is not renormalised to any edge."""
    total = np.zeros(())
    for key in raw if keys is None else keys:
        if key in design.parameters:
            total = total + design.parameters[key].log_prior(raw[key])
        else:
            name = key.removesuffix("_effect")
            step = design.predictors[name].step[:, None]
            density = effect_prior(design, name).scipy.logpdf(raw[key] * step) + np.log(step)
            total = total + density.sum(axis=(-2, -1))
    return total
