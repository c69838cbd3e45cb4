"""Operations on 64-bit words that Numba lacks. Each exists in compiled code alone."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from minergy._jit.lowering import address


def word_at(text: Any, index: Any) -> Any:
    """Eight bytes of a flat array from `index` on as one integer, the first byte lowest."""


def trailing_zeros(word: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""


type_callable(word_at)(lambda _: lambda text, index: types.int64)
type_callable(trailing_zeros)(lambda _: lambda word: types.int64)


@lower_builtin(word_at, types.Array, types.Integer)
def _word_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = address(context, builder, signature.args, values[0], values[1], 8)
    word = context.get_value_type(types.int64)
    return builder.load(builder.bitcast(start, word.as_pointer()), align=1, typ=word)


@lower_builtin(trailing_zeros, types.int64)
def _trailing_zeros(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.cttz(values[0], cgutils.false_bit)
