"""Hints to the processor, for kernels. They never change a result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from minergy._jit.lowering import address


def prefetch(array: Any, index: Any) -> None:
    """Start to bring `array[index]` of a flat array into the cache. An index out of bounds does no harm."""


@type_callable(prefetch)
def _type(_: Any) -> Any:
    return lambda array, index: types.none


@lower_builtin(prefetch, types.Array, types.Integer)
def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    word = cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, into_all_levels, as_data = word(0), word(3), word(1)
    entry = builder.bitcast(address(context, builder, signature.args, *values), cgutils.voidptr_t)
    builder.call(function, [entry, for_reading, into_all_levels, as_data])
    return context.get_dummy_value()
