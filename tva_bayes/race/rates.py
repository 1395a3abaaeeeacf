"""The rate and weight equations of TVA."""

from typing import Any


def rates_from_evidence(evidence: Any, bias: Any, pertinence: Any) -> Any:
    """v(x, i), the rate at which item x is encoded as a member of category i (eqs. 1 and 2).

    `evidence` is η in Hz, with axes (…, item, category); `bias` (β) and `pertinence` (π) have axes
    (…, category). Each is a NumPy array or a PyTensor tensor. The result has the axes of
    `evidence`: sum over the last for the items' `rates`. Where nothing has weight, all rates are 0.
    """
    weight = (evidence * pertinence[..., None, :]).sum(axis=-1, keepdims=True)
    total = weight.sum(axis=-2, keepdims=True)
    return evidence * bias[..., None, :] * weight / (total + (total <= 0))
