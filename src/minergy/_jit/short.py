"""Vectors of which only the first lanes count, and scratch space that the compiler can keep in registers.

The length of a tuple is part of its type, so a tuple stands for a count that is known when compiling.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from minergy._jit.lowering import address, lanes_of, operation
from minergy._jit.vector import LANES, Vector


def _indices(lanes: Any) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))


def _first(builder: Any, x: Any, count: int) -> Any:
    return builder.shuffle_vector(x, x, _indices(range(count)))


def _address(context: Any, builder: Any, sig: Any, array: Any, index: Any) -> tuple[Any, Any]:
    count = len(sig.args[-1])
    short = ir.VectorType(context.get_value_type(sig.args[0].dtype), count)
    return builder.bitcast(address(context, builder, sig.args, array, index, count), short.as_pointer()), short


def _load(context: Any, builder: Any, sig: Any, array: Any, index: Any, _: Any) -> Any:
    pointer, short = _address(context, builder, sig, array, index)
    lanes = _indices([min(lane, short.count) for lane in range(LANES)])
    return builder.shuffle_vector(builder.load(pointer, align=1, typ=short), short(None), lanes)


def _store(context: Any, builder: Any, sig: Any, array: Any, index: Any, x: Any, _: Any) -> Any:
    pointer, short = _address(context, builder, sig, array, index)
    builder.store(_first(builder, x, short.count), pointer, align=1)
    return context.get_dummy_value()


def _lowest(context: Any, builder: Any, sig: Any, x: Any, _: Any) -> Any:
    short = _first(builder, x, len(sig.args[1]))
    name = f"llvm.vector.reduce.umin.v{short.type.count}i{sig.return_type.bitwidth}"
    kind = ir.FunctionType(short.type.element, [short.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [short])


def _scratch(context: Any, builder: Any, sig: Any, spare: Any, _: Any) -> Any:
    if not isinstance(sig.args[1], types.BaseTuple):
        return spare
    lane, size = context.get_data_type(sig.return_type.dtype), LANES * len(sig.args[1])
    data = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(lane, size)), lane.as_pointer())
    width = context.get_abi_sizeof(lane)
    shape, strides = ([context.get_constant(types.intp, x)] for x in (size, width))
    array = context.make_array(sig.return_type)(context, builder)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=width, meminfo=None)
    return array._getvalue()


@operation(lanes_of, _load)
def load_short(array: Any, index: int, lanes: tuple[int, ...]) -> Vector:
    """`len(lanes)` consecutive entries from a flat index, and zeros after them."""


@operation(lambda array, i, x, _: types.none if array.mutable and lanes_of(array) == x else None, _store)
def store_short(array: Any, index: int, value: Vector, lanes: tuple[int, ...]) -> None:
    """Write the first `len(lanes)` lanes from a flat index."""


@operation(lambda x, _: x.dtype, _lowest)
def lowest_short(x: Vector, lanes: tuple[int, ...]) -> Any:
    """The minimum of the first `len(lanes)` lanes, which are integers and not negative: x86 has that in one step."""


@operation(lambda spare, _: spare, _scratch)
def scratch(spare: Any, vectors: Any) -> Any:
    """Room for `len(vectors)` vectors: on the calling kernel's stack if that is a tuple, else the array `spare`."""
