"""What all tasks do around `minimize`: check their settings first, and translate the labels afterwards."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, integer_type
from minergy._run import Run, check_amount, require_memory
from minergy.errors import InputError
from minergy.model import Model
from minergy.solvers import Result, minimize
from minergy.topology import Grid

_OPTIONS = ("solver", "tolerance", "time_limit", "memory_limit", "threads", "callback")
_LARGEST_SETTING = 1e12


def check_options(options: dict[str, Any]) -> Run:
    """Refuse keywords that a task does not pass on to `minimize`, and start the clock, before the model is built."""
    for name in options:
        if name not in _OPTIONS:
            raise TypeError(f"unexpected keyword argument {name!r}; the solver's options are {', '.join(_OPTIONS)}")
    return Run(time_limit=options.get("time_limit"))


def within_limits(model: Model, options: dict[str, Any], run: Run, init: Array | None = None) -> Result:
    """`minimize` in the time and memory that are left once the task has built its model."""
    held = sum(part.nbytes for part in (model.unary, model.weights, model.fixed, init) if isinstance(part, np.ndarray))
    left: dict[str, Any] = {"time_limit": run.time_left, "memory_limit": memory_left(options.get("memory_limit"), held)}
    return minimize(model, init=init, **options | left)


def check_setting(value: Any, name: str) -> None:
    """Refuse anything but a number that is not negative, and that integer costs can hold."""
    if not (isinstance(value, Real) and 0 <= float(value) <= _LARGEST_SETTING):
        raise InputError(f"{name} is {value!r}; it must be a number from 0 to {_LARGEST_SETTING:g}")


def check_count(value: Any, name: str, low: int, high: int) -> None:
    """Refuse anything but a whole number within low..high inclusive."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} is {value!r}; it must be a whole number from {low} to {high}")


def memory_left(limit: float | None, held: int, purpose: str = "the model") -> float | None:
    """What `memory_limit` leaves to the solver beside what the task holds, which is refused if it does not fit."""
    if limit is not None:
        check_amount(limit, "memory_limit", "a number of bytes")
    require_memory(held, purpose, limit)
    return None if limit is None else limit - held


def image_grid(
    shape: tuple[int, ...],
    name: str,
    bytes_per_site: int,
    connectivity: int | None,
    spacing: ArrayLike | None,
    mask: ArrayLike | None,
    memory_limit: float | None,
) -> Grid:
    """The grid under the argument `name`, by default with 8 neighbours in 2-D and 6 in 3-D, if a model on it fits."""
    if len(shape) not in (2, 3):
        raise InputError(f"{name} covers shape {shape}; it must cover a 2-D picture or a 3-D volume")
    default = 2 if len(shape) == 2 else 1
    grid = Grid(shape, default if connectivity is None else connectivity, spacing=spacing, mask=mask)
    blocks = min(80 * grid.size, 2**23)  # the costs that are in work at one time
    memory_left(memory_limit, grid.size * (bytes_per_site + grid.degree) * 5 // 4 + blocks, f"a model of shape {shape}")
    return grid


def relabelled(result: Result, values: Array) -> Result:
    """The result with `values[i]` in place of label i. Sites outside the mask keep -1."""
    dtype = np.result_type(result.labels, integer_type(max(int(values.max()), -int(values.min()))))
    table = np.append(values.astype(dtype), np.array(-1, dtype))
    return replace(result, labels=table.take(result.labels))
