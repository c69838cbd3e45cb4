"""Division and square roots for vectors of floats. Importing this module gives vectors the operator `/`."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from minergy._jit.lowering import PAIRS, binary, common, define, operation
from minergy._jit.vector import LANES, Vector

define(operator.truediv, common, binary(lambda builder, _, x, y: builder.fdiv(x, y)), *PAIRS)


def _root(context: Any, builder: Any, sig: Any, x: Any) -> Any:
    name = f"llvm.sqrt.v{LANES}f{sig.return_type.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name), [x])


@operation(common, _root)
def sqrt(x: Vector) -> Vector:
    """The correctly rounded square root of each lane."""
