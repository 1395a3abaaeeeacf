"""The data that partial pooling needs, beyond those of the likelihood."""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from tva_bayes.errors import InputError
from tva_bayes.model.design import Design
from tva_bayes.model.maths import Array, Arrays, Maths
from tva_bayes.model.observations import edges, observe
from tva_bayes.model.parameters import Parameter, normal
from tva_bayes.model.predictors import Effect
from tva_bayes.model.priors import Prior

CORRELATION_ETA = 2.0
MOST_SUBJECTS = 2000
RECENTRING = {
    "precision": ("subject", "coefficient"),
    "pull": ("subject", "coefficient"),
    "trade_off": ("subject", "coefficient", "other_coefficient"),
}
"""The data that choose the sampler's coordinates (see `population`), with their dimensions."""


def effect_label(effect: Effect) -> str:
    return f"{effect.parameter}: {effect.term}"


def deviation_names(design: Design) -> list[str]:
    """A name for each of a subject's deviations."""
    names = []
    for effect in design.effects:
        parameter = design.parameters[effect.parameter]
        labels = list(parameter.labels)
        if parameter.deviation_of:
            labels = [labels[parameter.deviation_of.index(i)] for i in range(parameter.deviations)]
        names += [f"{effect_label(effect)} [{label}]" for label in labels] or [effect_label(effect)]
    return names


def spread_parameter(design: Design, name: str) -> Parameter:
    """The standard deviations between subjects of a parameter's effects, each for its step."""
    text = design.model.priors.get(f"{name}.spread")
    prior = Prior.parse(text) if text else normal(0, design.parameters[name].scale)
    labels = tuple(effect.term for effect in design.predictors[name].effects)
    return Parameter(f"{name}_spread", prior, max(0, prior.support[0]), prior.support[1], labels)


def correlated_blocks(design: Design) -> list[list[int]]:
    """Sets of correlated effects, as positions in `design.effects`."""
    blocks: dict[str, list[int]] = {}
    for position, effect in enumerate(design.effects):
        blocks.setdefault(effect.block, []).append(position)
    return [members for block, members in blocks.items() if block and len(members) > 1]


def effect_of_column(design: Design) -> Array:
    """For each of a subject's deviations, its position in `design.effects`."""
    sizes = [design.parameters[effect.parameter].deviations for effect in design.effects]
    return np.repeat(np.arange(len(sizes)), sizes)


def spread_names(design: Design) -> dict[str, str]:
    """Each spread variable, and the parameter whose effects it belongs to."""
    return {f"{name}_spread": name for name, p in design.predictors.items() if p.effects}


def column_sd(design: Design, spreads: Array) -> Array:
    """The sd of each of a subject's deviations, from all the spread variables end to end."""
    steps = np.array([effect.step for effect in design.effects])
    return (spreads / steps)[..., effect_of_column(design)]


def population_coefficients(design: Design, raw: Arrays, data: Arrays, maths: Maths) -> list[Array]:
    """The pieces of the vector that `absorbed` multiplies: each base, then its fixed effects."""
    pieces = []
    for name, predictor in design.predictors.items():
        if predictor.effects:
            parameter = predictor.parameter
            if not parameter.is_offset:
                pieces.append(parameter.link(raw[name], maths))
            elif name == "K" and design.is_ordinal:
                # Trials tell where a person lies among the cutpoints.
                pieces.append(-(raw["cutpoints"] * data["cutpoint_weights"]).sum(keepdims=True))
            else:
                pieces.append(np.zeros(1))
            pieces += [raw[f"{name}_effect"].ravel()] if predictor.names else []
    return pieces


def _averager(parameter: Parameter) -> Array:
    """(deviation, label): the mean of the labels that share each deviation."""
    shares = np.eye(parameter.deviations)[:, list(parameter.deviation_of or range(parameter.size))]
    return shares / shares.sum(axis=1, keepdims=True)


def _cutpoint_weights(design: Design, subject: Array) -> Array:
    """They sum to 1, and are high for the cutpoints near most people's capacity.

    They change the sampler's coordinates only, never the model.
    """
    score = pd.Series(design.trials["reported"].values.sum(axis=1))
    good_score = score.groupby(subject).quantile(0.95, interpolation="lower").to_numpy()
    cutpoint = np.clip(good_score - 2, 0, design.max_k - 2).astype(int)
    return np.bincount(cutpoint, minlength=design.max_k - 1) / len(cutpoint)


def model_data(design: Design) -> Arrays:
    """All the `pm.Data` of a design's model."""
    data = observe(design)
    if not design.group:
        return data
    if len(design.subjects) < 2:
        raise InputError("A group fit needs at least two subjects. Use fit for one.")
    if len(design.subjects) > MOST_SUBJECTS:
        raise InputError(f"A group fit takes at most {MOST_SUBJECTS:,} subjects.")
    if not design.effects:
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    subject = design.subject_index(design.frame)
    blocks = [
        np.kron(predictor.absorbed(design.frame, subject), _averager(predictor.parameter)[None])
        for predictor in design.predictors.values()
        if predictor.effects
    ]
    data["absorbed"] = block_diag(*blocks)
    shape = data["absorbed"].shape[:2]
    data |= {name: np.zeros((*shape, shape[1])[: len(dims)]) for name, dims in RECENTRING.items()}
    if "m" in design.parameters:
        data["cutpoint_weights"] = _cutpoint_weights(design, subject)
    for name, edge in edges(design).items():
        row = data["trial_row"][:, 2 if edge.side > 0 else 1]
        own = list(pd.Series(row).groupby(subject).unique())
        data[f"{name}_rows"] = np.stack([np.resize(rows, max(map(len, own))) for rows in own])
    return data
