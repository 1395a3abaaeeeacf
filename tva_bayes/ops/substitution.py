"""Forward substitution as a PyTensor Op."""

from typing import Any

from tva_bayes.ops.kernels import KernelOp
from tva_bayes.race.substitution import substitute, substitute_back


class Substitution(KernelOp):
    """(a, c, L) → each row's s = a − c × (L s), and its L s. Only s can be differentiated."""

    kernel = substitute
    output_types = (("float64", 2),) * 2

    def infer_shape(self, node: Any, shapes: Any) -> list[Any]:
        return [shapes[0]] * 2

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        (_, c, lower), (s, earlier) = inputs, outputs
        by_a, by_lower = _SubstitutionGradient()(cotangents[0], c, lower, s)
        return [by_a, -by_a * earlier, by_lower]


class _SubstitutionGradient(KernelOp):
    kernel = substitute_back
    output_types = (("float64", 2),) * 2

    def infer_shape(self, node: Any, shapes: Any) -> list[Any]:
        return [shapes[0], shapes[2]]
