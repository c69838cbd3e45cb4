"""A value of sixteen lanes for kernels. LLVM lowers it to whatever registers the processor has.

Vectors take `+ - * & | ^ << >>`, unary `-` and comparisons, with another vector of the same lane type or with
a scalar. Lanes wrap on overflow and never widen, unlike Numba's scalars. Comparisons give a mask, which takes
`& | ^ ~` and serves vectors of any lane type. Indices are not wrapped: a negative one is out of bounds.

The Python bodies below are only signatures; each function exists in compiled code alone.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from minergy._jit.lowering import LANES as LANES
from minergy._jit.lowering import (
    MASK,
    PAIRS,
    VectorType,
    address,
    binary,
    common,
    convert,
    define,
    lanes_of,
    operands,
    operation,
    shuffle,
    spread,
)

Vector = Any
Mask = Any

_I32 = ir.IntType(32)
_BITS = ir.IntType(LANES)


def _compare(builder: Any, dtype: Any, symbol: str, x: Any, y: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, x, y)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, x, y)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, x, y: builder.select(_compare(builder, dtype, symbol, x, y), x, y)


def _instruction(name: str) -> Callable[..., Any]:
    def combine(builder: Any, dtype: Any, x: Any, y: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, f"f{name}")(x, y)
        return getattr(builder, "lshr" if name == "ashr" and not dtype.signed else name)(x, y)

    return combine


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, x, y: _compare(builder, dtype, symbol, x, y)


_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "lshift": "shl", "rshift": "ashr"}
for _name, _code in {**_ARITHMETIC, "and": "and_", "or": "or_", "xor": "xor"}.items():
    for _function in (getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")):
        define(_function, common, binary(_instruction(_code)), *PAIRS)
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    define(getattr(operator, _name), lambda *k: common(*k) and MASK, binary(_comparison(_code)), *PAIRS)
define(operator.invert, common, lambda c, b, s, x: b.xor(x, ir.Constant(x.type, [-1] * LANES)), (VectorType,))
define(
    operator.neg,
    common,
    lambda c, b, s, x: _instruction("sub")(b, s.return_type.dtype, ir.Constant(x.type, None), x),
    (VectorType,),
)


def _address(context: Any, builder: Any, sig: Any, array: Any, index: Any) -> Any:
    pointer = context.get_value_type(VectorType(sig.args[0].dtype)).as_pointer()
    return builder.bitcast(address(context, builder, sig.args, array, index, LANES), pointer)


def _load(context: Any, builder: Any, sig: Any, array: Any, index: Any) -> Any:
    pointer = _address(context, builder, sig, array, index)
    return builder.load(pointer, align=1, typ=context.get_value_type(sig.return_type))


def _store(context: Any, builder: Any, sig: Any, array: Any, index: Any, value: Any) -> Any:
    value = spread(context, builder, value, sig.args[2], VectorType(sig.args[0].dtype))
    builder.store(value, _address(context, builder, sig, array, index), align=1)
    return context.get_dummy_value()


def _like(value: Any, model: Any) -> Any:
    return VectorType(model if isinstance(model, types.Number) else model.dtype)


def _select(context: Any, builder: Any, sig: Any, mask: Any, *values: Any) -> Any:
    return builder.select(mask, *operands(context, builder, sig.args[1:], values)[1:])


def _slide(start: Callable[[int], int], reverse: bool) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, sig: Any, x: Any, y: Any, _: Any) -> Any:
        _, x, y = operands(context, builder, sig.args[:2], (x, y))
        lane = start(sig.args[2].literal_value)
        return shuffle(builder, y if reverse else x, x if reverse else y, range(lane, lane + LANES))

    return emit


def _slid(x: Any, y: Any, distance: Any) -> Any:
    return common(x, y) if isinstance(distance, types.IntegerLiteral) else None


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, sig: Any, x: Any) -> Any:
        for half in (8, 4, 2, 1):
            x = combine(builder, sig.return_type, x, shuffle(builder, x, x, [i ^ half for i in range(LANES)]))
        return builder.extract_element(x, _I32(0))

    return emit


def _floor(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    if not isinstance(sig.return_type.dtype, types.Float):
        return x
    name = f"llvm.floor.v{LANES}f{sig.return_type.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name), [x])


@operation(lanes_of, _load)
def load(array: Any, index: int) -> Vector:
    """Sixteen consecutive entries of a contiguous array, from a flat index."""


@operation(lambda a, i, x: types.none if a.mutable and common(lanes_of(a), x) else None, _store)
def store(array: Any, index: int, value: Vector) -> None:
    """Write a vector, or sixteen copies of a scalar, from a flat index."""


@operation(_like, convert)
def like(value: Any, model: Any) -> Vector:
    """A scalar, vector or mask (as 0 and 1) in the lane type of `model`, which is an array, a vector or a scalar."""


@operation(lambda mask, yes, no: common(yes, no), _select)
def where(mask: Mask, yes: Vector, no: Vector) -> Vector:
    """Choose lane by lane."""


@operation(common, binary(_pick("<")))
def least(x: Vector, y: Vector) -> Vector:
    """The lane-wise minimum."""


@operation(common, binary(_pick(">")))
def most(x: Vector, y: Vector) -> Vector:
    """The lane-wise maximum."""


@operation(lambda mask: types.int64, lambda c, b, s, mask: b.zext(b.bitcast(mask, _BITS), ir.IntType(64)))
def bits(mask: Mask) -> Any:
    """An integer whose bit i is lane i of the mask."""


@operation(lambda word: MASK, lambda c, b, s, x: b.bitcast(b.trunc(x, _BITS), c.get_value_type(MASK)))
def lanes(word: int) -> Mask:
    """The mask whose lane i is bit i of an integer."""


@operation(_slid, _slide(lambda distance: distance, reverse=False))
def from_right(x: Vector, following: Vector, distance: int) -> Vector:
    """Lane i takes lane i + distance (a constant), running on into the following vector."""


@operation(_slid, _slide(lambda distance: LANES - distance, reverse=True))
def from_left(x: Vector, preceding: Vector, distance: int) -> Vector:
    """Lane i takes lane i - distance (a constant), running back into the preceding vector."""


@operation(lambda x: x.dtype, _fold(_pick("<")))
def lowest(x: Vector) -> Any:
    """The minimum over the lanes."""


@operation(lambda x: x.dtype, _fold(_instruction("add")))
def total(x: Vector) -> Any:
    """The sum over the lanes, in the lane type."""


@operation(lambda x: x.dtype, _fold(_pick(">")))
def highest(x: Vector) -> Any:
    """The maximum over the lanes."""


@operation(common, _floor)
def floor(x: Vector) -> Vector:
    """Round down; integers stay as they are."""


@operation(lambda model: VectorType(model.dtype), lambda c, b, s, _: c.get_value_type(s.return_type)([*range(LANES)]))
def ramp(model: Any) -> Vector:
    """0 to 15, in the lane type of an array or a vector."""
