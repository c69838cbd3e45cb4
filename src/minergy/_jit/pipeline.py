"""Numba's compiler, without the work that kernels and their helpers do not need.

Numba optimises each function and turns it into machine code, and does so again within each caller. A helper is only
ever inlined, so here it stays plain LLVM code. Nothing counts references, so the passes for that go too.
"""

import gc
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, typed_passes, untyped_passes

from minergy._jit.contexts import KernelTarget, KernelTyping

# These serve lists, array expressions and the release of references.
_NEEDLESS = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites, typed_passes.IRLegalization


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. In one of LLVM's callbacks it is lost, and the machine code with it."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pending: list[Any] = []
    signal.signal(signal.SIGINT, lambda _, frame: pending.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(signal.SIGINT, pending[0])


class _KernelLibrary(codegen.JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        """The wrapper that unpacks Python's arguments is long, and gains nothing from being optimised."""
        for function in module.functions:
            if module.name == "wrapper" and not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """As Numba's, which also builds a pipeline for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _finalize_specific(self) -> None:
        with uninterrupted():
            super()._finalize_specific()


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """The kernel's optimisation covers its helpers."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Without machine code there is no variable in which to note the function's environment."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class KernelCompiler(compiler.Compiler):
    """The pipeline of an entry point."""

    library = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [(step, text) for step, text in manager.passes if step not in _NEEDLESS]
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Any) -> Any:
        self.state.typingctx = KernelTyping(self.state.typingctx)
        self.state.targetctx = KernelTarget(self.state.targetctx, self.state.typingctx)
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # Numba makes millions of objects, and searching them takes a fifteenth of the time
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class HelperCompiler(KernelCompiler):
    """The pipeline of a function that only compiled code calls."""

    library = _HelperLibrary
