"""Times a call in a forked process that dies at a limit on its processor time, so a blow-up is a cell, not a hang."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from minergy._jit.cache import compile_listeners, compile_seconds

LIMIT = float(os.environ.get("MINERGY_LIMIT", 2))
COMPILING = 60  # the seconds that one kernel may take to compile


class Pair(NamedTuple):
    """Two calls on one input. Each returns its energy, a result that holds it, or labels for `score`."""

    ours: Callable
    theirs: Callable | None = None
    score: Callable | None = None


class Case(NamedTuple):
    """A row. `make(n)` gives the `Pair` on about n sites. Where `exact`, both calls must reach the same energy."""

    name: str
    usual: int
    beside: str
    make: Callable
    exact: bool = False


class Timing(NamedTuple):
    """`seconds` is inf past the limit. A call that minergy refuses has `refused`, the reason."""

    seconds: float
    energy: float | None = None
    refused: str = ""


def _clocks():
    return time.perf_counter(), time.thread_time(), time.process_time() + sum(os.times()[2:4])


def _since(start):
    """Processor time, which leaves out other programs; but at most the wall's, for the sake of spinning threads."""
    wall, thread, process = (now - then for now, then in zip(_clocks(), start, strict=True))
    return min(wall, max(thread, process))  # under a timer, the process's clock moves in ticks


def _arm(seconds):
    signal.setitimer(signal.ITIMER_PROF, seconds)


def _energy(answer, score):
    answer = getattr(answer, "energy", getattr(answer, "value", answer))
    return answer if isinstance(answer, int | float) else score(answer) if score else None


def _measure(call, score, pipe):
    compile_listeners.append(lambda: _arm(LIMIT + COMPILING))
    best, spent, calls = math.inf, 0, 0
    # A first call also loads its kernels, so only a long one stands alone.
    while spent < 0.3 and (calls < 2 or spent < 0.03):
        _arm(LIMIT)
        compiled, start = compile_seconds(), _clocks()
        try:
            answer = call()
        except ValueError as error:
            return pipe.send(Timing(math.nan, refused=str(error)))
        seconds = _since(start)
        if compile_seconds() == compiled:
            best, spent, calls = min(best, seconds), spent + seconds, calls + 1
    _arm(0)
    return pipe.send(Timing(best, _energy(answer, score)))


def guarded(call, score=None):
    """The best `Timing` of a few calls."""
    context = multiprocessing.get_context("fork")
    here, there = context.Pipe(duplex=False)
    child = context.Process(target=_measure, args=(call, score, there))
    child.start()
    child.join()
    if child.exitcode == -signal.SIGPROF:
        return Timing(math.inf)
    assert child.exitcode == 0, f"the call ended with status {child.exitcode}"
    return here.recv()
