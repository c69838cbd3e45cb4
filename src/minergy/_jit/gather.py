"""Vector access to entries that are not sixteen in a row: scattered ones, and the last few of an array."""

from typing import Any

from llvmlite import ir
from numba import types

from minergy._jit import inline, unsigned
from minergy._jit.lowering import VectorType, address, convert, lanes_of, operation
from minergy._jit.vector import LANES, Vector, like, load, ramp, store, total, where


def _gather(context: Any, builder: Any, sig: Any, array: Any, indices: Any) -> Any:
    result = ir.Constant(context.get_value_type(sig.return_type), None)
    kinds = sig.args[0], sig.args[1].dtype
    for lane in map(ir.IntType(32), range(LANES)):
        entry = address(context, builder, kinds, array, builder.extract_element(indices, lane), 1)
        result = builder.insert_element(result, builder.load(entry), lane)
    return result


@operation(lanes_of, _gather)
def gather(array: Any, indices: Vector) -> Vector:
    """The entries of a contiguous array at sixteen flat indices."""


@operation(lambda x: VectorType(types.int64), lambda c, b, s, x: convert(c, b, s, x, None))
def as_indices(x: Vector) -> Vector:
    """An integer vector in 64 bits, in which flat indices cannot overflow."""


@inline
def load_rest(array: Any, index: int) -> Vector:
    """`load`, with zeros past the end of the array."""
    if index + LANES <= array.size:
        return load(array, index)
    value = like(0, array)
    for lane in range(array.size - index):
        value = where(ramp(array) == lane, array[unsigned(index + lane)], value)
    return value


@inline
def store_rest(array: Any, index: int, value: Vector) -> None:
    """`store`, dropping the lanes past the end of the array."""
    if index + LANES <= array.size:
        store(array, index, value)
    else:
        for lane in range(array.size - index):
            array[unsigned(index + lane)] = total(where(ramp(array) == lane, value, 0))
