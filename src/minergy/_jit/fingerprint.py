"""A hash of all that a kernel is compiled from, which names its entry in the cache.

It follows the names in the kernel's bytecode to the helpers, constants and named tuples that they stand for, so an
edit elsewhere in a module, or to a comment, compiles nothing again. The modules of `_jit` write LLVM code themselves
and are hashed as files.
"""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

specialisations: defaultdict[Callable[..., Any], dict[type, Callable[..., Any]]] = defaultdict(dict)
"""For each generic helper, its body for each kind of first argument."""

_COMPILER = "__init__", "contexts", "lowering", "pipeline", "real", "vector"  # the options, passes and operators


def fingerprint(function: Callable[..., Any], signature: Iterable[Any]) -> str:
    """The hash of a kernel for arguments of these Numba types."""
    reached: dict[int, Any] = {}
    waiting = [function, *(state for kind in signature for state in _states(kind))]
    descriptions = {_file_hash(name) for name in _COMPILER}
    while waiting:
        if id(thing := waiting.pop()) not in reached:
            reached[id(thing)] = thing
            descriptions.add(_describe(thing, waiting))
        if not waiting:
            waiting = [body for body in _chosen_bodies(reached) if id(body) not in reached]
    return hashlib.sha256(repr(sorted(descriptions)).encode()).hexdigest()


def _states(kind: Any) -> Iterator[type]:
    """The classes of the named tuples in a Numba type."""
    if hasattr(kind, "instance_class"):
        yield kind.instance_class
    for member in getattr(kind, "types", ()):
        yield from _states(member)


def _chosen_bodies(reached: dict[int, Any]) -> Iterator[Callable[..., Any]]:
    """Bodies for other kinds are left out, since which of them are known depends on what has been imported."""
    for generic, bodies in list(specialisations.items()):
        if id(generic) in reached:
            yield from (body for kind, body in list(bodies.items()) if id(kind) in reached)


def _describe(thing: Any, waiting: list[Any]) -> str:
    """What compiled code depends on in a function or a class. All that it names in turn is added to `waiting`."""
    name = _mention(thing, [])
    if thing.__module__.startswith("minergy._jit."):  # an intrinsic too, which is no plain function
        return name + _emitter_hash(thing.__module__)
    if not isinstance(thing, FunctionType):
        fields = getattr(thing, "_fields", None), tuple(getattr(thing, "_field_defaults", {}).items())
        return name + _mention(fields, waiting)
    code = thing.__code__
    constants = tuple(None if value is thing.__doc__ else value for value in code.co_consts)
    values = [(word, thing.__globals__[word]) for word in code.co_names if word in thing.__globals__]
    for _, module in list(values):
        if isinstance(module, ModuleType) and module.__name__.startswith("minergy"):
            values += [(word, vars(module)[word]) for word in code.co_names if word in vars(module)]
    cells = tuple(cell.cell_contents for cell in thing.__closure__ or ())
    parts = code.co_code, code.co_names, code.co_varnames, constants, thing.__defaults__, cells, tuple(values)
    return name + _mention(parts, waiting)


def _mention(value: Any, waiting: list[Any]) -> str:
    """A constant by its value; a function or a class by its name, with those of this project added to `waiting`."""
    if isinstance(value, tuple):
        waiting.append(type(value))
        return f"{type(value).__name__}({', '.join(_mention(member, waiting) for member in value)})"
    if isinstance(value, (np.ndarray, np.generic)):
        return repr((value.dtype.str, value.shape, value.tobytes()))
    if value is None or isinstance(value, (Number, str, bytes, slice, np.dtype)):  # Python 3.14 stores slices
        return repr(value)
    if isinstance(value, ModuleType):
        return value.__name__
    value = getattr(value, "py_func", value)
    named = value if hasattr(value, "__name__") else type(value)
    module = getattr(named, "__module__", "")
    if not module.startswith("minergy"):
        return str(named.__name__)  # a library's releases move their functions between private modules
    waiting.append(named)
    return f"{module}.{named.__qualname__}"


@cache
def _emitter_hash(module: str) -> str:
    """The hash of a module of `_jit`, and of those whose functions it imports."""
    homes = {getattr(value, "__module__", None) or "" for value in vars(sys.modules[module]).values()} - {module}
    imported = sorted(home for home in homes if home.startswith("minergy._jit."))
    return _file_hash(module.rpartition(".")[2]) + "".join(map(_emitter_hash, imported))


@cache
def _file_hash(name: str) -> str:
    return hashlib.sha256(Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8").encode()).hexdigest()
