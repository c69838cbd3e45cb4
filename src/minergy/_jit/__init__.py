"""Compiler options: the two decorators that all compiled code uses.

Neither kind of function may allocate or return an array. Reference counting is off, because in nested
helpers that take arrays it costs up to 10x. Division by zero gives inf, as in NumPy. They can hold
neither nested functions, comprehensions nor the walrus operator, and `min` and `max` take only scalars.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

from minergy._jit.cache import KernelCache, clocked
from minergy._jit.fingerprint import specialisations
from minergy._jit.pipeline import HelperCompiler, KernelCompiler
from minergy.errors import UnsupportedError

F = TypeVar("F", bound=Callable[..., Any])

signed = cast(Callable[[Any], int], np.int64)
"""In kernels `int` keeps an unsigned type, and mixing that with a signed one gives a float."""
unsigned = cast(Callable[[Any], int], np.uint64)
"""An index of this type skips the test for wrap-around."""

_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_INLINE = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}


def kernel(function: F) -> F:
    """Compile an entry point: callable from Python, cached on disk, and run without the GIL."""
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse)
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = clocked(dispatcher.compile)
    return cast(F, dispatcher)


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise UnsupportedError("NUMBA_DISABLE_JIT is set, but minergy's vector code runs only when compiled; unset it")


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it. Python still sees the plain function."""
    overload(function, jit_options=_INLINE, strict=False)(lambda *_: function)
    return function


def inlined(entry: F) -> F:
    """A kernel's body as a helper. Where Python never calls it with the same types, that saves compiling it twice."""
    return inline(cast(F, getattr(entry, "py_func", entry)))


def specialise(generic: Callable[..., Any], kind: type) -> Callable[[F], F]:
    """Make the decorated helper the body of `generic` wherever the first argument is the named tuple `kind`."""

    def register(function: F) -> F:
        def choose(state: Any, *_: Any) -> F | None:
            return function if getattr(state, "instance_class", None) is kind else None

        specialisations[generic][kind] = function
        overload(generic, jit_options=_INLINE, strict=False)(choose)
        return function

    return register
