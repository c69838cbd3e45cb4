"""Numba's contexts for types and for code, with short cuts for what kernels do on every line.

They save time in compiling. Other Numba code in the process keeps the usual contexts, and its options reach no kernel.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from types import SimpleNamespace
from typing import Any, ClassVar

from numba.core import cgutils, cpu, datamodel, types
from numba.extending import intrinsic, models, register_model
from numba.np.arrayobj import load_item, store_item


def _extreme(beats: Any) -> Any:
    """`min` or `max` of several scalars as plain instructions, where Numba compiles a function for each signature."""

    def emit(context: Any, builder: Any, sig: Any, arguments: Any) -> Any:
        kind, given = sig.return_type, zip(cgutils.unpack_tuple(builder, arguments[0]), sig.args[0], strict=True)
        compare = context.get_function(beats, types.boolean(kind, kind))
        values = [context.cast(builder, value, its_kind, kind) for value, its_kind in given]
        return reduce(lambda best, value: builder.select(compare(builder, (value, best)), value, best), values)

    def extreme(context: Any, *kinds: Any) -> Any:
        kind = context.unify_types(*map(types.unliteral, kinds))
        is_scalar = isinstance(kind, (types.Number, types.Boolean))
        return (kind(types.StarArgTuple.from_types(kinds)), emit) if is_scalar else None

    return intrinsic(extreme)


_MIN, _MAX = _extreme(operator.lt), _extreme(operator.gt)


class _Function(types.Function):
    """The type of a function or an operator within kernels, which keeps the code that it chose for each signature.

    Numba's own type chooses again whenever it writes a call. In between it holds the last choice that anyone made,
    which may be the code for someone else's `fastmath`.
    """

    def __init__(self, templates: Any, context: Any) -> None:
        super().__init__(templates)
        self._choose = cache(partial(super().get_call_type, context, kws={}))

    def get_call_type(self, context: Any, args: Sequence[Any], kws: Any) -> Any:
        return super().get_call_type(context, args, kws) if kws else self._choose(tuple(args))


register_model(_Function)(models.OpaqueModel)
_function = cache(_Function)


class KernelTyping:
    """A typing context that keeps its answers.

    Numba tries every overload of each operation again in every round of inference. It also compiles a helper once for
    kernels and once for other helpers, since their options differ.
    """

    _answers: ClassVar[dict[tuple[Any, ...], Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def _ask(self, resolve: Callable[..., Any], *question: Any, **rest: Any) -> Any:
        if (answer := self._answers.get(key := (resolve.__name__, *question))) is None:
            answer = self._answers[key] = resolve(*question, **rest)
        return answer

    def resolve_value_type(self, value: Any) -> Any:
        kind = self._context.resolve_value_type(_MIN if value is min else _MAX if value is max else value)
        return _function(kind.templates, self._context) if type(kind) is types.Function else kind

    def resolve_function_type(self, function: Any, kinds: Sequence[Any], keywords: Any) -> Any:
        if keywords or type(function) is types.Function:  # see `_Function`
            return self._context.resolve_function_type(function, kinds, keywords)
        return self._ask(self._context.resolve_function_type, function, tuple(kinds), kws={})

    def resolve_getattr(self, kind: Any, name: str) -> Any:
        return self._ask(self._context.resolve_getattr, kind, name)

    def resolve_setitem(self, kind: Any, index: Any, value: Any) -> Any:
        return self._ask(self._context.resolve_setitem, kind, index, value)


class KernelTarget(cpu.CPUContext):
    """A copy of a target context that writes less LLVM code for calls and for the entries of arrays."""

    _sizes: ClassVar[dict[str, int]] = {}
    _subroutines: ClassVar[dict[Any, Any]] = {}  # Numba shares its own among all callers, whatever their `fastmath`

    def __init__(self, context: Any, typing: KernelTyping) -> None:
        self.__dict__ = {**vars(context), "typing_context": typing, "cached_internal_func": self._subroutines}

    def get_abi_sizeof(self, kind: Any) -> int:
        """Numba asks for the size of every variable, and has LLVM parse a module each time."""
        if (size := self._sizes.get(str(kind))) is None:
            size = self._sizes[str(kind)] = super().get_abi_sizeof(kind)
        return size

    def get_arg_packer(self, kinds: Sequence[Any]) -> Any:
        """A named tuple is passed as one value, where Numba takes each of its arrays apart into seven.

        So a named tuple must not be handed to a function that Numba compiles by itself.
        """

        def lookup(kind: Any) -> Any:
            model = self.data_model_manager.lookup(kind)
            if not isinstance(kind, types.BaseNamedTuple):
                return model
            return datamodel.PrimitiveModel(self.data_model_manager, kind, model.get_value_type())

        return datamodel.ArgPacker(SimpleNamespace(lookup=lookup), kinds)

    def get_function(self, function: Any, sig: Any, *rest: Any, **options: Any) -> Any:
        """An entry is reached directly, where Numba first copies the array's description to the stack."""
        key = getattr(function, "typing_key", function)
        if key not in (operator.getitem, operator.setitem) or self.enable_boundscheck or not _is_entry(*sig.args[:2]):
            return super().get_function(function, sig, *rest, **options)

        def access(builder: Any, values: Any, loc: Any = None) -> Any:
            array, address = sig.args[0], self._address(builder, *sig.args[:2], *values[:2])
            if key is operator.getitem:
                return load_item(self, builder, array, address)
            store_item(self, builder, array, self.cast(builder, values[2], sig.args[2], array.dtype), address)
            return self.get_dummy_value()

        return access

    def _address(self, builder: Any, array_kind: Any, index_kind: Any, array: Any, index: Any) -> Any:
        model, position = self.data_model_manager.lookup(array_kind), None
        indices = cgutils.unpack_tuple(builder, index) if isinstance(index_kind, types.BaseTuple) else [index]
        for axis, (kind, given) in enumerate(zip(_members(index_kind), indices, strict=True)):
            step = self.cast(builder, given, kind, types.intp if kind.signed else types.uintp)
            length = builder.extract_value(array, [model.get_field_position("shape"), axis])
            if kind.signed:
                step = builder.select(builder.icmp_signed("<", step, step.type(0)), builder.add(step, length), step)
            position = step if position is None else builder.add(builder.mul(position, length), step)
        return builder.gep(model.get(builder, array, "data"), [position])


def _members(kind: Any) -> Sequence[Any]:
    return list(kind.types) if isinstance(kind, types.BaseTuple) else [kind]


def _is_entry(array: Any, index: Any) -> bool:
    """Whether an index names a single entry of an array in C order."""
    if not isinstance(array, types.Array) or array.layout != "C" or not array.ndim:
        return False
    return len(members := _members(index)) == array.ndim and all(isinstance(kind, types.Integer) for kind in members)
