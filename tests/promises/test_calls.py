"""What every solver, task and plain function promises, whatever it computes."""

import gc
import multiprocessing
import pickle
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import minergy as mg
from benchmarks.calls import CALLS, answer, takes
from minergy import _run

SIDE = 10
THREADED = {
    **dict.fromkeys(["auto", "cut", "cut, table", "regions", "swap", "expansion", "expansion-shrink", "kovtun"], 400),
    **dict.fromkeys(["fusion", "trw", "bound", "pseudo-bound", "trust-region", "continuous", "layered"], 400),
    **dict.fromkeys(["windows", "Network.solve", "Network.thresholds", "stereo", "stitch", "denoise"], 400),
    **dict.fromkeys(["denoise_tv", "segment, strokes", "segment, box"], 400),
    **dict.fromkeys(["trws", "bp", "minimize_many"], 640),
    "qpbo, submodular": 400,
    **dict.fromkeys(["bit-codes", "edge_classes"], 264),
    "trws, random graph": 640,
}
"""Sides at which threads set to work."""
LIMITED = {
    "dag": 40,
    "auto, factors": 40,
    "semidefinite": 24,
    "edge_classes": 64,
    "minimize_many": 100,
    "deconvolve": 64,
    "coarse-to-fine": 128,
}
"""Sides for the test of memory_limit, where the usual one would take long."""
TO_THE_END = {
    **dict.fromkeys(["dag", "semidefinite", "edge_classes", "deconvolve", "auto, factors", "auto, spin glass"], 16),
    **dict.fromkeys(["auto, frustrated", "auto, frustrated graph of floats", "lns", "lns, factors"], 12),
    **dict.fromkeys(["cut, sparse mask", "auto, sparse mask"], 300),
}
"""The same for runs that are not stopped."""
PAUSING = {"Network.solve": 1500, "Network.solve, graph of floats": 200}
"""A smaller network is solved before it first pauses."""
every_call = pytest.mark.parametrize("name", CALLS)


def calls_with(option):
    return pytest.mark.parametrize("name", [name for name in CALLS if takes(CALLS[name](SIDE), option)])


def stop_after(polls):
    """A limit on work that does not depend on the clock."""
    left = iter(range(polls))
    return lambda _: next(left, None) is None


def brief(call, polls=12, **options):
    return answer(call(**options, **({"callback": stop_after(polls)} if takes(call, "callback") else {})))


def test_every_solver_has_a_call():
    assert set(mg.SOLVERS) <= set(CALLS)


@every_call
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_same_answer_in_threads_after_pickling_and_after_fork(name):
    call = CALLS[name](SIDE)
    with ThreadPoolExecutor(3) as pool:  # first, so that they race for whatever the input computes on demand
        together = list(pool.map(brief, [call] * 3))
    expected = brief(CALLS[name](SIDE))
    assert all(np.array_equal(found, expected) for found in together)
    if sys.platform != "linux":  # Windows cannot fork, and the system libraries of macOS do not survive it
        assert np.array_equal(brief(pickle.loads(pickle.dumps(call))), expected)
        return
    _run.Run(2).map(abs, [1, 2])  # the parent has workers
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(brief, [call]).get(timeout=600), expected)


@calls_with("callback")
def test_an_interrupt_passes_through_and_leaves_the_input_usable(name):
    def interrupt(_):
        raise KeyboardInterrupt

    call = CALLS[name](PAUSING.get(name, SIDE))
    expected = brief(call)
    with pytest.raises(KeyboardInterrupt):
        call(callback=interrupt)
    assert np.array_equal(brief(call), expected)
    result = call(time_limit=0)
    assert np.array_equal(answer(pickle.loads(pickle.dumps(result))), answer(result))


def shortened(name, side):
    """The call, with few iterations where it names a solver that counts them."""
    call = CALLS[name](side)
    if call.func is not mg.minimize:
        return call
    solver = mg.SOLVERS[call.args[1]]
    few = {"iterations": 2, "cycles": 1, "effort": 1e-9, "sweeps": 32, "proposals": range(2), "patience": 1}
    return partial(mg.minimize, call.args[0], solver(**{f.name: few[f.name] for f in fields(solver) if f.name in few}))


@pytest.fixture
def workers(monkeypatch):
    """A pool of eight, whatever the machine has, and the list of what it was given."""
    given = []
    with ThreadPoolExecutor(8) as pool:
        spy = SimpleNamespace(submit=lambda *work: given.append(pool.submit(*work)))
        monkeypatch.setattr(_run, "_pool", lambda: spy)
        yield given


@pytest.mark.parametrize("name", THREADED)
def test_the_same_answer_on_any_number_of_threads(name, workers):
    call = shortened(name, THREADED[name])
    expected = answer(call(threads=1))
    workers.clear()
    for threads in (2, 3, 8):
        assert np.array_equal(answer(call(threads=threads)), expected)
    assert workers


def peak_bytes(work):
    """The most that NumPy and Python hold at once while the work is done. Kernels allocate nothing."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_cut_that_must_widen_counts_the_wider_engine():
    grid = mg.Grid((300, 300))
    unary, weights = np.zeros((*grid.shape, 2), np.int32), np.full(grid.edge_shape, 10**7, np.float32)
    unary[:, 0, 0] = unary[:, -1, 1] = 10**9
    weights[:, 0, 0] = np.inf
    wide = mg.Model(grid, unary, weights=weights)
    assert mg.minimize(wide, "cut").energy == 300 * 10**7
    needed = peak_bytes(partial(mg.minimize, wide, "cut"))
    with pytest.raises(mg.TooLargeError, match="in 64 bits"):
        mg.minimize(wide, "cut", memory_limit=0.8 * needed)
    assert mg.minimize(wide, "cut", memory_limit=1.2 * needed).status == "optimal"


def lowest_limit(solve):
    """The memory_limit that a user arrives at by raising it, from nothing, to what each refusal names."""
    limit = 0
    for _ in range(12):
        try:
            solve(memory_limit=limit)
        except mg.TooLargeError as refusal:
            size, unit = re.search(r"needs about ([\d.e+-]+) ([MG]B)", str(refusal)).groups()
            named = round(float(size) * {"MB": 1e6, "GB": 1e9}[unit])
        else:
            return limit
        assert named > limit
        limit = named
    pytest.fail(f"still refused at {limit:,} bytes")


@calls_with("memory_limit")
def test_memory_limit_is_kept_or_refused_and_a_generous_one_is_not_refused(name):
    call, labels = shortened(name, side := LIMITED.get(name, 256)), 4 * side**2
    brief(call, 20, threads=1)
    unlimited = peak_bytes(partial(brief, call, 20, threads=1))
    brief(call, 20, threads=1, memory_limit=2**28)
    with suppress(mg.TooLargeError):
        brief(call, 20, threads=1, memory_limit=(limit := 0.8 * unlimited))  # it may compile another method
        assert peak_bytes(partial(brief, call, 20, threads=1, memory_limit=limit)) <= limit + labels


@calls_with("memory_limit")
def test_no_memory_limit_changes_the_labels_unless_it_changes_the_method(name):
    def methods(result):
        return [each.solver for each in result] if isinstance(result, list) else getattr(result, "solver", None)

    solve = partial(shortened(name, TO_THE_END.get(name, 96)), threads=1)
    expected, lowest = solve(), lowest_limit(solve)
    for limit in (lowest, 2 * lowest, 8 * lowest):
        result = solve(memory_limit=limit)
        assert methods(result) != methods(expected) or np.array_equal(answer(result), answer(expected))


@pytest.mark.parametrize("name", ["deconvolve", "edge_classes"])
def test_a_task_refuses_a_memory_limit_before_it_builds_its_model(name):
    def refused():
        with pytest.raises(mg.TooLargeError, match="memory_limit"):
            call(memory_limit=10**6)

    call = CALLS[name](400)
    refused()  # importing and compiling allocate too
    assert peak_bytes(refused) < 10**6


@every_call
def test_repeated_calls_hold_no_memory(name):
    call = shortened(name, SIDE)

    def held_after(count):
        for _ in range(count):
            brief(call, 4)
        gc.collect()
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()  # it keeps names that Numba looks up
        return tracemalloc.get_traced_memory()[0]

    brief(call, 4)
    gc.freeze()  # else each collection would search all of Numba
    tracemalloc.start()
    try:
        # A leak shows in both stretches. A single message to a worker of pytest-xdist is traced too, but in only one.
        first, second, third = held_after(2), held_after(4), held_after(4)
        assert min(second - first, third - second) < 4 * 1000
    finally:
        tracemalloc.stop()
        gc.unfreeze()
