"""Sparing Numba the work on functions that only other compiled functions call.

Numba optimises each function and makes machine code of it, and does both again for the copy in
each caller. That is half the time of a first fit, and only the outermost function is ever run.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack


class _Helper(JITCodeLibrary):  # type: ignore[misc]
    """Code that can be linked into other code, and cannot be run by itself."""

    # A library that is loaded from the cache is never finalized, and keeps this value.
    _needs_machine_code = True

    def finalize(self) -> None:
        # One that calls back into Python finds its way there through its own machine code.
        names = (function.name for function in self._final_module.functions)
        self._needs_machine_code = "numba_gil_ensure" in names
        super().finalize()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        if self._needs_machine_code:
            super()._finalize_final_module()
        else:
            self._finalize_dynamic_globals()
            self._finalized = True

    def serialize_using_object_code(self) -> Any:
        """For a library's helper that Numba keeps on disk."""
        return self.serialize_using_bitcode()


@contextlib.contextmanager
def helpers_left_unfinished() -> Iterator[None]:
    """Other threads wait to compile meanwhile, so that their code is made as usual."""
    codegen = cpu_target.target_context.codegen()

    def create_library(name: str) -> Any:
        flags = ConfigStack.top_or_none()
        is_helper = flags and flags.no_cpython_wrapper and flags.no_cfunc_wrapper
        return _Helper(codegen, name) if is_helper else usual_library(name)

    def set_env(name: str, environment: Any) -> None:
        # An unfinished helper has the address 0, to which Numba would write.
        if codegen._engine.get_global_value_address(name):
            usual_set_env(name, environment)

    with global_compiler_lock:
        usual_library, usual_set_env = codegen.create_library, codegen.set_env
        codegen.create_library, codegen.set_env = create_library, set_env
        try:
            yield
        finally:
            codegen.create_library, codegen.set_env = usual_library, usual_set_env
