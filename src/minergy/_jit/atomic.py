"""Sequentially consistent operations on the entries of an int64 vector that several threads share."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from minergy._jit.lowering import address


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return address(context, builder, signature.args, *values[:2])


@intrinsic
def peek(_: Any, counters: Any, index: Any) -> Any:
    """The present value."""
    return types.int64(counters, types.intp), lambda c, b, s, x: b.load_atomic(_pointer(c, b, s, x), "seq_cst", 8)


@intrinsic
def increase(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Add, and return the new value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old = builder.atomic_rmw("add", _pointer(context, builder, signature, values), values[2], "seq_cst")
        return builder.add(old, values[2])

    return types.int64(counters, types.intp, types.int64), emit


@intrinsic
def exchange(_: Any, counters: Any, index: Any, expected: Any, new: Any) -> Any:
    """Store `new` if the value is `expected`, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(_pointer(context, builder, signature, values), values[2], values[3], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.intp, types.int64, types.int64), emit
