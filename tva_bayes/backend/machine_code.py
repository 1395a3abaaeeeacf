"""PyTensor graphs as C functions, kept on disk so that a warm start needs no PyMC.

A function takes a vector and some named arrays, and gives a value and its gradient. Its C signature
is the one that nutpie calls, so one compile serves every subject, the sampler and the evidence.
"""

import contextlib
import functools
import hashlib
import itertools
import sys
import types
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.extending import overload

from tva_bayes.backend.head_start import head_start
from tva_bayes.backend.settings import pytensor_settings
from tva_bayes.common.arrays import Floats
from tva_bayes.common.cache import cache_entry
from tva_bayes.common.files import write_text
from tva_bayes.families.maths import Arrays
from tva_bayes.race.by_name import CALLED_BY_NAME
from tva_bayes.race.calling import DENSITY, NOT_FINITE, call, pointer
from tva_bayes.race.compiling import KERNEL_DIGEST, array, entry_point, source_digest
from tva_bayes.race.linking import helpers_left_unfinished

_SLOTS = 4  # For each array: its address and up to three lengths.

_SOURCE = """\
def function(dim, x_pointer, vector_pointer, number_pointer, table):
    arrays = (carray(x_pointer, np.int64(dim)),){arrays}
    try:
        number, vector = graph(*arrays)
    except Exception:
        return -1
    number_pointer[0] = check = number.item()
    for i in range(len(vector)):
        vector_pointer[i] = vector[i]
        check += 0.0 * vector[i]
    return 0 if isfinite(check) else {not_finite}
"""


type Translated = tuple[Any, list[Any]]
"""A graph as a Numba function of a vector and some shared variables, and those variables."""


@functools.cache
def _code_version() -> str:
    package = Path(__file__).parents[1]
    folders = [package / name for name in ("ops", "families", "tasks", "model", "backend")]
    sources = source_digest(
        *(path.parent for top in folders for path in sorted(top.rglob("__init__.py")))
    )
    libraries = map(version, ("numba", "numpy", "pytensor", "scipy"))
    return " ".join([KERNEL_DIGEST, sources, sys.version, *libraries])


class _Standalone(CompileResult):  # type: ignore[misc]
    """Machine code that is cached without the modules that it came from, if it can be.

    Numba would import those on loading it, and with them PyTensor and PyMC.
    Only code that calls back into Python needs them, as PyTensor's matrix products do.
    """

    def _find_referenced_environments(self) -> list[Any]:
        # Numba calls back into Python through a pickled function of this kind. The sign that
        # `race.linking` goes by would not do: every C function has it, to report errors.
        if "ObjMode" not in self.library.get_llvm_str():
            return []
        return list(super()._find_referenced_environments())


class _CFunction(CFunc):
    def _compile_uncached(self) -> _Standalone:
        return _Standalone(*super()._compile_uncached())  # type: ignore[misc]


class NativeFunction:
    """`build` is only called if nothing was compiled for `key` before."""

    def __init__(self, key: str, build: Callable[[], Translated]) -> None:
        name = "model_" + hashlib.sha256(f"{_code_version()} {key}".encode()).hexdigest()[:24]
        stack, afterwards = contextlib.ExitStack(), contextlib.ExitStack()

        @functools.cache
        def compiled() -> Translated:
            stack.enter_context(pytensor_settings())
            return build()

        with afterwards, cache_entry(name) as folder, warnings.catch_warnings(), stack:
            warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
            path = folder / f"{name}.py"
            if path.exists():
                for entry in CALLED_BY_NAME:
                    entry.load()
            else:
                afterwards.enter_context(head_start())
                write_text(_source(compiled()[1]), path)
            module = sys.modules[name] = types.ModuleType(name)

            def run_graph(*arguments: Any) -> Any:
                raise NotImplementedError("Only compiled code calls this.")

            @overload(run_graph, strict=False)  # type: ignore[untyped-decorator]
            def _resolve(*arguments: Any) -> Any:
                function = compiled()[0]  # Numba asks only if its cache has no machine code.
                return lambda *arguments: function(*arguments)

            tools = {"carray": numba.carray, "isfinite": np.isfinite, "np": np, "pointer": pointer}
            vars(module).update(tools, graph=run_graph)
            exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), vars(module))
            signature = DENSITY.args, DENSITY.return_type
            self._function: Any = _CFunction(module.function, signature, locals={}, options={})
            self._function.enable_caching()
            with helpers_left_unfinished():
                self._function.compile()
        self._inputs: list[tuple[str, str]] = module.INPUTS

    def bind(self, data: Arrays, size: int) -> BoundFunction:
        """For points that have `size` coordinates."""
        arrays = [np.ascontiguousarray(data[name], dtype) for name, dtype in self._inputs]
        table = np.zeros((len(arrays) + 1, _SLOTS), np.int64)
        for row, values in zip(table, arrays, strict=False):
            row[: 1 + values.ndim] = values.ctypes.data, *values.shape
        handle = [self._function.address, table.ctypes.data, size]
        return BoundFunction(np.array(handle), table, (self, arrays))


def _source(shared: list[Any]) -> str:
    arrays = []
    for i, variable in enumerate(shared):
        shape = "".join(f"table[{_SLOTS * i + 1 + axis}], " for axis in range(variable.ndim))
        arrays.append(f"carray(pointer(table[{_SLOTS * i}], np.{variable.dtype}), ({shape}))")
    inputs = [(variable.name, variable.dtype) for variable in shared]
    # Python builds a tuple of over 30 items by steps that Numba cannot always follow.
    joined = "".join(
        f" + ({', '.join(part)},)" for part in itertools.batched(arrays, 20, strict=False)
    )
    return f"INPUTS = {inputs!a}\n\n{_SOURCE.format(arrays=joined, not_finite=NOT_FINITE)}"


@entry_point(array(numba.int64, 1), array(numba.float64, 2), numba.boolean)
def _call_many(handle: Any, points: Floats, keep: bool) -> tuple[Floats, Floats]:
    values, gradients = np.empty(len(points)), np.empty((len(points) if keep else 1, handle[2]))
    for i in range(len(points)):
        values[i] = call(handle, points[i], gradients[i if keep else 0])
    return values, gradients


class BoundFunction(NamedTuple):
    """A `NativeFunction` with its data. `handle` is valid for as long as this object lives."""

    handle: Any
    table: Any
    owners: Any

    @property
    def size(self) -> int:
        return int(self.handle[2])

    def _run(self, points: Floats, keep: bool) -> tuple[Floats, Floats]:
        if np.shape(points)[-1] != self.size:
            raise ValueError(f"Points need {self.size} coordinates, not {np.shape(points)}.")
        flat = np.ascontiguousarray(points, dtype=float).reshape(-1, self.size)
        values, gradients = _call_many(self.handle, flat, keep)
        return values.reshape(np.shape(points)[:-1]), gradients

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The value and the gradient at each point. Coordinates lie on the last axis."""
        values, gradients = self._run(points, True)
        return values, gradients.reshape(*values.shape, -1)

    def values(self, points: Floats) -> Floats:
        return self._run(points, False)[0]
