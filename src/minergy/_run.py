"""Limits, progress and threads for one call of `solve` or `minimize`.

Long work is a generator that yields at least every few tenths of a second. Whoever drives it asks
`Run.interrupts` at each yield; Ctrl-C arrives there too, since kernels return to Python in between.
"""

import copy
import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Integral, Real
from threading import Lock
from typing import Any, Literal, TypeVar

from minergy._arrays import Number
from minergy._jit.cache import compile_seconds
from minergy._machine import usable_cores
from minergy._memory import Account, Reservation
from minergy.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
Status = Literal["optimal", "converged", "time_limit", "stopped", "no_solution"]


@dataclass(frozen=True)
class Progress:
    """What a callback receives, and what `Result.history` lists. A callback that returns True stops the run.

    Attributes
    ----------
    seconds : time since the start, compilation left out.
    energy : the lowest energy so far; inf before there is a labelling.
    bound : the highest lower bound so far; -inf while there is none.
    solver : the method at work.
    """

    seconds: float
    energy: Number
    bound: Number
    solver: str


Callback = Callable[[Progress], Any]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="minergy")  # it starts threads only on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # the parent's workers do not exist in a child


def _await(locks: Sequence[Lock]) -> None:
    """Wait until each lock has been free once. Ctrl-C is put off till then, as workers may be writing."""
    try:
        for lock in locks:
            with lock:
                pass
    except BaseException:
        _await(locks)
        raise


def in_background(function: Callable[[], R]) -> Generator[None, None, R]:
    """Pause while a library call that cannot do so runs in a thread. If the run ends first, the call ends unheeded."""
    try:
        future = _pool().submit(function)
    except RuntimeError:  # Python closes the pool when the main thread ends
        return function()
    try:
        while not wait([future], 0.1).done:
            yield
    finally:
        future.cancel()
    return future.result()


def check_amount(value: Any, name: str, unit: str) -> None:
    """Refuse anything but a number that is not negative."""
    if not (isinstance(value, Real) and float(value) >= 0):
        raise InputError(f"{name} is {value!r}; it must be {unit}, 0 or more")


class Run:
    """The limits of one call, and why it was cut short, if it was."""

    def __init__(
        self,
        threads: int | None = None,
        time_limit: float | None = None,
        memory_limit: float | None = None,
        callback: Callback | None = None,
    ) -> None:
        if threads is not None and not (isinstance(threads, (int, Integral)) and threads >= 1):
            raise InputError(f"threads is {threads!r}; it must be a whole number, 1 or more, or None for all cores")
        if time_limit is not None:
            check_amount(time_limit, "time_limit", "a number of seconds")
        if memory_limit is not None:
            check_amount(memory_limit, "memory_limit", "a number of bytes")
        if callback is not None and not callable(callback):
            raise InputError(f"callback is {callback!r}; it must be a function of one Progress")
        if threads is not None:
            self.threads = int(threads)
        self.time_limit, self.callback, self._account = time_limit, callback, Account(memory_limit)
        self.interruption: Status | None = None
        self._start = time.perf_counter() - compile_seconds()

    @cached_property
    def threads(self) -> int:
        """The most threads to use. The default is found on first use, which a small problem never makes."""
        return usable_cores()

    @property
    def seconds(self) -> float:
        """Time since the start, compilation left out."""
        return time.perf_counter() - compile_seconds() - self._start

    @property
    def time_left(self) -> float | None:
        """The time limit for a part of the work that starts now."""
        return None if self.time_limit is None else max(self.time_limit - self.seconds, 0)

    def interrupts(self, solver: str, energy: Number = math.inf, bound: Number = -math.inf) -> bool:
        """Report progress, and say whether the callback or the clock ends the run."""
        if self.callback is not None and self.callback(Progress(self.seconds, energy, bound, solver)):
            self.interruption = "stopped"
        elif self.time_limit is not None and self.seconds >= self.time_limit:
            self.interruption = "time_limit"
        return self.interruption is not None

    @property
    def memory_limit(self) -> float | None:
        """The caller's limit on all reservations together."""
        return self._account.limit

    @property
    def memory_left(self) -> float:
        """The bytes that `memory_limit` allows beside what is reserved; inf without a limit."""
        return self._account.left

    @property
    def was_short_of_memory(self) -> bool:
        """Whether any work has been told that it does not fit."""
        return self._account.has_refused

    def fits(self, size: float) -> bool:
        """Whether `reserve` would grant so many bytes."""
        return self._account.fits(size)

    def reserve(self, size: float, purpose: str) -> Reservation:
        """Reserve bytes before allocating them, or refuse `purpose` if they do not fit beside those reserved.

        Use the result in a `with` block, or keep it in the object that owns the arrays.
        """
        return Reservation(self._account, size, purpose)

    def on_one_thread(self) -> "Run":
        """The same clock and memory, for work that must not use threads."""
        serial = copy.copy(self)
        serial.threads = 1
        return serial

    def split(self, count: int, grain: int) -> list[tuple[int, int]]:
        """range(count) as one (start, stop) per thread, or fewer so that each holds at least `grain`."""
        parts = 1 if count < 2 * grain else min(self.threads, count // grain)
        return [(count * i // parts, count * (i + 1) // parts) for i in range(parts)]

    def map(self, function: Callable[[T], R], items: Sequence[T], entries: float = math.inf) -> list[R]:
        """Apply a function that releases the GIL to all items at once. It must not call `map` itself.

        For one light pass, give the `entries` of an item: too few are not worth waking a thread.
        """
        if len(items) <= 1 or entries < 2**16 or self.threads == 1:
            return list(map(function, items))
        results: list[Any] = [None] * len(items)

        # A worker may start long after the call has ended. It must not keep the work, and so its reservations, alive.
        waiting = deque((results, i, function, item) for i, item in enumerate(items))

        def work() -> None:
            while True:
                try:
                    into, i, apply, item = waiting.popleft()
                except IndexError:
                    return
                into[i] = apply(item)

        def assist(busy: Lock) -> None:
            with busy:
                try:
                    work()
                except BaseException as error:
                    errors.append(error)

        errors: list[BaseException] = []
        locks = [Lock() for _ in range(1, min(self.threads, len(items)))]
        try:
            with suppress(RuntimeError):  # Python closes the pool when the main thread ends; the caller then does all
                for lock in locks:
                    _pool().submit(assist, lock)
            work()
            _await(locks)  # a worker that starts later finds nothing left
            if errors:
                raise errors[0]
        except BaseException:
            waiting.clear()
            _await(locks)
            errors.clear()
            raise
        return results


SERIAL = Run(threads=1)
"""No threads and no limits."""
