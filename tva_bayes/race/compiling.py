"""How kernels are compiled, cached and called from other compiled code."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding
from numba.core import cgutils
from numba.extending import intrinsic

from tva_bayes.common.cache import cache_entry, has_entry
from tva_bayes.race.lanes import WIDTH
from tva_bayes.race.linking import helpers_left_unfinished

# fastmath is set so that it is not inherited from PyTensor's wrapper.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "nogil": True}


def source_digest(*folders: Path) -> str:
    """A fingerprint of the Python files in `folders`, for keys of compile caches."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


# Code for one width of vectors would misread the arrays that are laid out for another.
KERNEL_DIGEST = f"{source_digest(Path(__file__).parent)}_{WIDTH}"


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other kernels call."""
    jit = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(F, jit(function))


def array(dtype: Any, ndim: int) -> Any:
    """The Numba type of a contiguous input array."""
    return numba.types.Array(dtype, ndim, "C", readonly=True)


def c_function(signature: Any, function: Callable[..., Any]) -> Any:
    """Compile a function for C code to call, and keep it on disk."""
    with cache_entry(f"{function.__qualname__}_{KERNEL_DIGEST}"):
        return numba.cfunc(signature, cache=True)(function)


class EntryPoint:
    """A kernel with one signature, compiled on first use and kept on disk."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        # Numba's cache misses edits to a callee in another file, but is keyed by this name.
        function.__qualname__ += f"_{KERNEL_DIGEST}"
        self._function = function
        self.arguments = arguments

    @functools.cached_property
    def _dispatcher(self) -> Any:
        jit = numba.njit([self.arguments], cache=True, no_cfunc_wrapper=True, **_OPTIONS)
        with cache_entry(self._function.__qualname__), helpers_left_unfinished():
            return jit(self._function)

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @property
    def is_on_disk(self) -> bool:
        return has_entry(self._function.__qualname__)

    def load(self) -> tuple[str, Any]:
        """Make its machine code known by a name. Gives that name, and its signature."""
        (compiled,) = self._dispatcher.overloads.values()
        symbol = f"tva_bayes_{self._function.__qualname__}"
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        binding.add_symbol(symbol, address)
        return symbol, compiled.signature

    @functools.cached_property
    def linked(self) -> Any:
        """The kernel for other Numba code, which calls its machine code by name.

        An ordinary call would copy the kernel into every caller and optimise it again there,
        which takes seconds for each of PyTensor's layers.
        """

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            symbol, own = self.load()
            convention, result, expected = context.call_conv, own.return_type, own.args
            function_type = convention.get_function_type(result, expected)
            function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
            given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
            arguments = [
                context.cast(builder, value, actual, wanted)
                for (value, actual), wanted in zip(given, expected, strict=True)
            ]
            status, value = convention.call_function(builder, function, result, expected, arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        def call(_context: Any, arguments: Any) -> Any:
            return self.load()[1].return_type(arguments), generate

        return intrinsic(call)


def entry_point(*arguments: Any) -> Callable[[Callable[..., Any]], EntryPoint]:
    """Declare an `EntryPoint` with the given Numba argument types."""
    return lambda function: EntryPoint(function, arguments)
