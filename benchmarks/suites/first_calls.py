"""What the first call of each solver and task costs with an empty compilation cache, in processor time.

Each call runs in a forked process, and they share one cache. So a kernel is compiled and timed once, and a call is
charged for all that it compiles or loads. The suite takes as long as compiling all of minergy: some minutes.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from numba.core import config, registry

import minergy as mg
from benchmarks import calls
from benchmarks.harness import Table, duration
from minergy._jit.cache import KernelCache
from minergy.compat import gco, maxflow, numpymaxflow, opencv, thinqpbo
from minergy.compat.pydensecrf import densecrf

SMALL, USUAL = 24, 120


def _proof(side):
    mg.minimize(calls.model(side, 16, mg.Linear(3)), tolerance=0, time_limit=5)


def _uai_file(side):
    with tempfile.TemporaryDirectory() as folder:
        mg.write(path := Path(folder, "factors.uai"), calls.MODELS["auto, factors"](side // 4))
        mg.minimize(mg.read(path), time_limit=5)


def _candidates(side):
    plain = calls.model(side, 5)
    labels = np.random.default_rng(0).integers(0, 4, (side, side, 1)) + 4 * np.arange(5)
    mg.minimize(mg.Model(plain.topology, mg.Candidates(labels, plain.unary), mg.Linear(4), plain.weights))


def _disparity(side):
    image = calls.picture(side)[0]
    mg.disparity(image, np.roll(image, -3, axis=1), 9)


def _shaped(side, **shape):
    image, _, seeds = calls.picture(side)
    mg.segment(image, seeds=np.where(seeds == 2, 0, seeds) if "connected" in shape else seeds, **shape)


def _pymaxflow(side):
    graph, grey = maxflow.Graph[float](), calls.picture(side)[0][..., 0]
    graph.add_grid_edges(nodes := graph.add_grid_nodes(grey.shape), 20.5)
    graph.add_grid_tedges(nodes, grey, 255 - grey)
    graph.maxflow()


def _gco(side):
    gco.cut_grid_graph_simple(calls.model(side, 5).unary / 7, 2 - 2 * np.eye(5), n_iter=-1)


def _thinqpbo(side):
    graph = thinqpbo.QPBOInt()
    graph.add_node(side)
    for i, j, weight in np.random.default_rng(0).integers(0, side, (4 * side, 3)).tolist():
        graph.add_pairwise_term(i, j, weight, side // 2, side // 2, weight)
    graph.solve()
    graph.compute_weak_persistencies()
    graph.improve()


def _grabcut(side):
    rectangle = (side // 5, side // 5, side // 2, side // 2)
    opencv.grabCut(calls.picture(side)[0], None, rectangle, None, None, 5, opencv.GC_INIT_WITH_RECT)


def _numpymaxflow(side):
    numpymaxflow.maxflow(calls.picture(side)[0].T, (calls.model(side).unary.T + 1) / 80, 5, 10)


def _pydensecrf(side):
    field = densecrf.DenseCRF2D(side, side, 5)
    field.setUnaryEnergy(np.float32(calls.model(side, 5).unary.reshape(-1, 5).T / 20))
    field.addPairwiseGaussian(3, 3)
    field.addPairwiseBilateral(50, 13, calls.picture(side)[0], 10)
    field.inference(5)


PROGRAMS = {
    **{name: lambda side, make=make: make(side)() for name, make in calls.CALLS.items()},
    "auto, 16 labels and no tolerance": _proof,
    "auto, UAI file with factors": _uai_file,
    "auto, candidates": _candidates,
    "disparity": _disparity,
    "segment, nested": partial(_shaped, nested=0),
    "segment, connected": partial(_shaped, connected=[3]),
    "as PyMaxflow": _pymaxflow,
    "as gco": _gco,
    "as thinqpbo": _thinqpbo,
    "as grabCut": _grabcut,
    "as numpymaxflow": _numpymaxflow,
    "as pydensecrf": _pydensecrf,
}
"""Each makes an input of about side x side sites, and solves it."""


def _kernels_used(name, side):
    """The cache entries that the call uses; and for each that it compiles, its own seconds and its callees."""
    used, compiled, unfinished = set(), {}, []
    load, save = KernelCache.load_overload, KernelCache.save_overload

    def loading(cache, signature, context):
        found = load(cache, signature, context)
        used.add(entry := cache._entry(signature, context.codegen().magic_tuple()))
        if unfinished:
            unfinished[-1][1].add(entry)
        if not found:
            unfinished.append([process_time(), set()])
        return found

    def saving(cache, signature, result):
        save(cache, signature, result)
        start, called = unfinished.pop()
        compiled[cache._entry(signature, result.codegen.magic_tuple())] = (seconds := process_time() - start), called
        for caller in unfinished:
            caller[0] += seconds

    KernelCache.load_overload, KernelCache.save_overload = loading, saving
    PROGRAMS[name](side)
    return used, compiled


def measure(cases, compiled):
    """The seconds of compiling for each (name, side), while `compiled` gathers what each entry costs and calls."""

    def with_callees(entries):
        return entries.union(*(with_callees(compiled[entry][1]) for entry in entries))

    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for case in cases:
            used, new = pool.apply(_kernels_used, case)
            compiled.update(new)
            yield sum(compiled[entry][0] for entry in with_callees(used))


def start_compiler():
    """The seconds that Numba takes to get ready, once in a process that compiles."""
    start = process_time()
    registry.cpu_target.target_context.refresh()
    registry.cpu_target.typing_context.refresh()
    return process_time() - start


def _table():
    table = Table("Compiling in a first call", ["Call", f"{SMALL} x {SMALL}", f"{USUAL} x {USUAL}"])
    with tempfile.TemporaryDirectory() as config.CACHE_DIR:
        ready, compiled, costs = start_compiler(), {}, {}
        for name in PROGRAMS:
            costs[name] = [ready + seconds for seconds in measure([(name, SMALL), (name, USUAL)], compiled)]
    for name, spent in calls.worst(costs, 16).items():
        table.add(name, *map(duration, spent))
    table.add(f"All {len(compiled)} kernels together", "", duration(ready + sum(own for own, _ in compiled.values())))
    return table


def tables():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # earlier suites have loaded kernels
        yield fresh.submit(_table).result()
