"""How operations on vectors are declared to Numba, and the pieces of LLVM code that several of them share."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

LANES = 16

_I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


MASK = VectorType(types.boolean)
PAIRS = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)
"""The operands that an operator takes."""


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *overloads: tuple[Any, ...]) -> None:
    """Register an operation. Direct lowering compiles several times faster than `@overload` would."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, kinds: Any, _: Any) -> Any:
            result = typer(*kinds)
            return None if result is None else signature(result, *kinds)

    infer_global(function, types.Function(Template))
    for kinds in overloads or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *kinds)(lambda context, builder, sig, values: emit(context, builder, sig, *values))


def operation(typer: Callable[..., Any], emit: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """A decorator that gives a signature its types, from `typer`, and its code, from `emit`."""

    def register(function: Any) -> Any:
        define(function, typer, emit)
        return function

    return register


def common(*kinds: Any) -> Any:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in kinds if not isinstance(kind, (types.Number, types.Boolean))}
    return vectors.pop() if len(vectors) == 1 and isinstance(next(iter(vectors)), VectorType) else None


def shuffle(builder: Any, x: Any, y: Any, lanes: Any) -> Any:
    """The given lanes out of the 32 of two vectors."""
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(_I32, LANES), list(lanes)))


def spread(context: Any, builder: Any, value: Any, kind: Any, vector: Any) -> Any:
    """A value as a vector; a scalar goes into every lane."""
    if kind == vector:
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    lane = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _I32(0))
    return shuffle(builder, lane, empty, [0] * LANES)


def operands(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, ...]:
    """The lane type, and then each operand as a vector."""
    vector = common(*kinds)
    return vector.dtype, *(spread(context, builder, x, k, vector) for x, k in zip(values, kinds, strict=True))


def binary(combine: Callable[..., Any]) -> Callable[..., Any]:
    """The code of an operation that is `combine(builder, lane type, x, y)`."""
    return lambda context, builder, sig, *values: combine(builder, *operands(context, builder, sig.args, values))


def lanes_of(array: Any, *_: Any) -> Any:
    """The vector type that an array holds, if it can hold one."""
    return VectorType(array.dtype) if array.layout == "C" and array.dtype != types.boolean else None


def address(context: Any, builder: Any, kinds: Any, array: Any, index: Any, count: int = 0) -> Any:
    """Where a flat index lies in an array. If bounds are checked, `count` entries from there on must be inside."""
    model, index = context.data_model_manager.lookup(kinds[0]), context.cast(builder, index, kinds[1], types.intp)
    for offset in {0, count - 1} if count and context.enable_boundscheck else ():
        size = model.get(builder, array, "nitems")
        cgutils.do_boundscheck(context, builder, builder.add(index, index.type(offset)), size)
    return builder.gep(model.get(builder, array, "data"), [index])


def convert(context: Any, builder: Any, sig: Any, value: Any, _: Any) -> Any:
    """A scalar, vector or mask in the lane type of the result."""
    if not isinstance(sig.args[0], VectorType):
        return spread(context, builder, value, sig.args[0], sig.return_type)
    old, new, target = sig.args[0].dtype, sig.return_type.dtype, context.get_value_type(sig.return_type)
    was_float, is_float, signed = isinstance(old, types.Float), isinstance(new, types.Float), getattr(old, "signed", 0)
    if value.type == target:
        return value
    if was_float != is_float:
        return (builder.fptosi if was_float else builder.sitofp if signed else builder.uitofp)(value, target)
    if new.bitwidth < getattr(old, "bitwidth", 1):
        return (builder.fptrunc if is_float else builder.trunc)(value, target)
    return (builder.fpext if is_float else builder.sext if signed else builder.zext)(value, target)
