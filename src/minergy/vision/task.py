"""What all tasks do around `minimize`: check their settings first, and translate the labels afterwards."""

import copy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from minergy._arrays import Array, integer_type
from minergy._run import Run
from minergy.errors import InputError
from minergy.model import Model
from minergy.solvers import Result
from minergy.solvers.base import Solver
from minergy.solvers.driver import minimize_within

_OPTIONS = ("solver", "tolerance", "time_limit", "memory_limit", "threads", "callback")
_LARGEST_SETTING = 1e12


def check_options(options: dict[str, Any]) -> Run:
    """Refuse keywords that a task does not pass on to `minimize`, and start the run, before the model is built."""
    for name in options:
        if name not in _OPTIONS:
            raise TypeError(f"unexpected keyword argument {name!r}; the solver's options are {', '.join(_OPTIONS)}")
    return Run(**{name: options.get(name) for name in ("threads", "time_limit", "memory_limit", "callback")})


def names_no_solver(options: dict[str, Any]) -> bool:
    """Whether the caller leaves the method to us."""
    solver = options.get("solver", "auto")
    return bool((solver.name if isinstance(solver, Solver) else solver) == "auto")


def wants_quick_answer(options: dict[str, Any]) -> bool:
    """Whether neither a solver nor a tolerance is given. A task then does a fixed amount of work of its own."""
    return names_no_solver(options) and "tolerance" not in options


def within_limits(model: Model, options: dict[str, Any], run: Run, init: Array | None = None) -> Result:
    """`minimize` in the time and memory that are left once the task has built its model, which is its own."""
    parts = model.unary, model.weights, model.pairs.given, model.fixed, init
    held = sum(part.nbytes for part in parts if isinstance(part, np.ndarray) and 0 not in part.strides)
    stage = copy.copy(run)  # it shares the clock and the memory, but a stage may do without the callback
    stage.callback = options.get("callback")
    with run.reserve(held, "the model"):
        method = {name: options[name] for name in ("solver", "tolerance") if name in options}
        return minimize_within(stage, model.trusted(), init=init, **method)


def require_room(run: Run, size: float, purpose: str) -> None:
    """Refuse, before it begins, to build a model whose peak of memory would not fit."""
    run.reserve(size, purpose).release()


def check_setting(value: Any, name: str) -> None:
    """Refuse anything but a number that is not negative, and that integer costs can hold."""
    if not (isinstance(value, Real) and 0 <= float(value) <= _LARGEST_SETTING):
        raise InputError(f"{name} is {value!r}; it must be a number from 0 to {_LARGEST_SETTING:g}")


def relabelled(result: Result, values: Array) -> Result:
    """The result with `values[i]` in place of label i. Sites outside the mask keep -1."""
    dtype = np.result_type(result.labels, integer_type(max(int(values.max()), -int(values.min()))))
    table = np.append(values.astype(dtype), np.array(-1, dtype))
    return replace(result, labels=table.take(result.labels))
