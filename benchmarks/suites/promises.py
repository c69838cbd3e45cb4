"""How soon long work heeds Ctrl-C and the clock, and whether memory stays flat. Times are processor time, one thread.

Ctrl-C waits for the present call into compiled code, so its delay is the longest time for which a timer's signal goes
unhandled. A time limit waits for the next poll, which a callback sees, and then for the result to be put together.
"""

import gc
import signal
from collections import Counter
from itertools import pairwise
from time import process_time

import numpy as np
import psutil

import minergy as mg
from benchmarks.calls import CALLS, model, network, takes, worst
from benchmarks.harness import Table, duration
from minergy._jit.cache import compile_listeners

SIDE, WATCHED_SECONDS, SOLVES = 1450, 1.0, 10_000


class _Enough(BaseException):
    pass


class Watch:
    """Runs a call for about `seconds`, and notes (time, where) at each signal and the time of each poll."""

    def __init__(self, call, seconds):
        self.signals, self.polls, self.end = [(process_time(), "")], [process_time()], process_time() + seconds
        self.polled = takes(call, "callback")
        options = {name: x for name, x in (("threads", 1), ("callback", self._poll)) if takes(call, name)}
        signal.signal(signal.SIGPROF, self._signal)
        signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
        try:
            call(**options)
        except _Enough:
            pass
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        self.polls.append(process_time())

    def _poll(self, _):
        self.polls.append(process_time())
        return self.polls[-1] > self.end

    def _signal(self, _, frame):
        signal.signal(signal.SIGPROF, signal.SIG_IGN)
        places = []
        while frame:
            if (module := frame.f_globals.get("__name__", "")).startswith("minergy."):
                places.append(f"{module.rpartition('.')[2]}:{frame.f_lineno}")
            frame = frame.f_back
        self.signals.append((process_time(), " < ".join(places[:3])))
        if process_time() > self.end + 1.5 * self.polled:
            raise _Enough
        signal.signal(signal.SIGPROF, self._signal)

    def deaf(self):
        """The longest delay of a signal, and the line that caused it."""
        return max(((now - then, where) for (then, _), (now, where) in pairwise(self.signals)), default=(0, ""))

    def unpolled(self):
        """The longest stretch without a poll, and the lines that took most of it."""
        start, stop = max(pairwise(self.polls), key=lambda span: span[1] - span[0])
        lines = Counter()
        for (then, _), (now, where) in pairwise(self.signals):
            lines[where] += (now - then) * (start < now <= stop)
        return stop - start, lines


def watched(name, side=SIDE, seconds=WATCHED_SECONDS):
    """A watch of the call during which nothing was compiled."""
    call, compiled = CALLS[name](side), [True]
    compile_listeners.append(lambda: compiled.append(True))
    while compiled:
        compiled.clear()
        watch = Watch(call, seconds)
    compile_listeners.pop()
    return watch


def _latency():
    table = Table(f"The longest waits on {SIDE**2:,} sites", ["Call", "Ctrl-C", "Time limit"])
    waits = {}
    for name in CALLS:
        watch = watched(name)
        waits[name] = watch.deaf()[0], watch.unpolled()[0] if watch.polled else 0
    for name, seconds in worst(waits).items():
        table.add(name, *(duration(x) if x else "" for x in seconds))
    return table


def _growth(solve):
    def resident_after(count):
        for i in range(count):
            solve(i)
        gc.collect()
        return psutil.Process().memory_info().rss

    before = resident_after(SOLVES // 20)
    return resident_after(SOLVES) - before


def _memory():
    table = Table(f"Memory gained over {SOLVES:,} small solves", ["Call", "kB"])
    costs, binary, many = np.random.default_rng(0).integers(0, 60, 97), model(8), model(4, 3)
    on_grid, on_graph = network(8), network(8, graph=True)
    for name, solve in {
        "`Network`, made and solved": lambda _: network(8).solve(),
        "`Network.update`, grid": lambda i: (on_grid.update([i % 64], source=costs[i % 97]), on_grid.solve()),
        "`Network.update`, graph": lambda i: (on_graph.update([i % 64], source=costs[i % 97]), on_graph.solve()),
        "`cut`": lambda _: mg.minimize(binary),
        "`expansion`": lambda _: mg.minimize(many, "expansion"),
        "`trws`": lambda _: mg.minimize(many, mg.Trws(iterations=2)),
    }.items():
        table.add(name, round(_growth(solve) / 1000))
    return table


def tables():
    yield _latency()
    yield _memory()
