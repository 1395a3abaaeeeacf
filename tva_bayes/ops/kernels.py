"""The Numba kernels as PyTensor Ops, compiled natively."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from numba.extending import overload
from pytensor import config
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from tva_bayes.race.compiling import KERNEL_DIGEST, EntryPoint, source_digest
from tva_bayes.race.likelihood import log_likelihood, pull_back
from tva_bayes.race.rows import batch_rows

DIGEST = KERNEL_DIGEST + source_digest(Path(__file__).parent)


class KernelOp(Op):  # type: ignore[misc]
    """An Op whose inputs and outputs are those of a kernel."""

    __props__ = ()
    kernel: ClassVar[EntryPoint]
    output_types: ClassVar[tuple[tuple[str, int], ...]]

    def make_node(self, *inputs: Any) -> Apply:
        pairs = zip(inputs, self.kernel.arguments, strict=True)
        tensors = [pt.as_tensor(value).astype(str(kind.dtype)) for value, kind in pairs]
        for tensor, kind in zip(tensors, self.kernel.arguments, strict=True):
            if tensor.ndim != kind.ndim:
                raise TypeError(f"{self} needs {kind.ndim} dimensions in {tensor}.")
        outputs = [pt.tensor(dtype=dtype, shape=[None] * ndim) for dtype, ndim in self.output_types]
        return Apply(self, tensors, outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], storage: Sequence[list[Any]]) -> None:
        results = self.kernel(*(np.asarray(value, order="C") for value in inputs))
        for cell, result in zip(storage, results, strict=True):
            cell[0] = result


class BatchRows(KernelOp):
    """(roles, index, exposure, table sizes) → the fields of `Rows`. Constant inputs fold away."""

    kernel = batch_rows
    output_types = (("int64", 2), ("uint32", 3), ("float64", 2), ("int64", 1), ("int64", 1))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * len(node.outputs) for _ in node.inputs]


class ReportLogp(KernelOp):
    """([family], rates, m, mu0, spread, luck, *rows) → each trial's logp, and derivatives.

    The five tables are differentiable, once.
    """

    kernel = log_likelihood
    output_types = (("float64", 1), ("float64", 3))

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[9], shapes[7]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[1 <= position <= 5] * 2 for position in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        _, rates, m, mu0, _, _, counts, source, _, slot, sizes = inputs
        if isinstance(cotangents[1].type, DisconnectedType):
            rows = counts, source, slot, sizes
            tables = ReportGradient()(cotangents[0], outputs[1], rates, m, mu0, *rows)
        else:
            tables = [grad_not_implemented(self, i, inputs[i]) for i in range(1, 6)]
        return [DisconnectedType()(), *tables, *(DisconnectedType()() for _ in inputs[6:])]


class ReportGradient(KernelOp):
    """Combines `ReportLogp`'s derivatives into the gradient of a weighted sum over trials."""

    kernel = pull_back
    output_types = (*[("float64", 2)] * 2, *[("float64", 1)] * 3)

    def make_node(self, *inputs: Any) -> Apply:
        tensors = super().make_node(*inputs).inputs
        return Apply(self, tensors, [*(tensors[i].type() for i in (2, 3, 4, 4)), pt.dvector()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [*(shapes[i] for i in (2, 3, 4, 4)), (node.inputs[-1][3],)]


def _contiguous(arrays: Any) -> Any:
    raise NotImplementedError("Only compiled code calls this.")


@overload(_contiguous)  # type: ignore[untyped-decorator]
def _compile_contiguous(arrays: Any) -> Any:
    """Kernels take C-ordered arrays, which are usually what PyTensor already has."""

    def unchanged(arrays: Any) -> Any:
        return arrays

    def one_by_one(arrays: Any) -> Any:
        return (np.ascontiguousarray(arrays[0]),) + _contiguous(arrays[1:])  # noqa: RUF005

    return unchanged if all(array.layout == "C" for array in arrays) else one_by_one


@register_funcify_and_cache_key(KernelOp)  # type: ignore[untyped-decorator]
def _compile(op: KernelOp, node: Apply | None = None, **_: Any) -> tuple[Any, str]:
    kernel = op.kernel.linked
    if config.numba__cache:  # Code from PyTensor's own cache calls the kernel without asking.
        op.kernel.load()

    def run_kernel(*arrays: Any) -> Any:
        return kernel(_contiguous(arrays))

    return numba_njit(run_kernel), f"tva_bayes_{type(op).__name__}_{DIGEST}"
