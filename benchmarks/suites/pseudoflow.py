"""The held-out cuts of the suites `grids` and `graphs` beside thinhpf, which runs Hochbaum's pseudoflow method.

thinhpf starts from lists of arcs that are made beforehand, and its time leaves out reading the labels, which it gives
only one node at a time.
"""

import numpy as np
import thinhpf

import minergy as mg
from benchmarks.graph_problems import HELD_OUT
from benchmarks.harness import Table, duration, mean_times, race, times
from benchmarks.suites.grids import FLAT, SOLID


def _arcs(edges, capacity, source, sink):
    """Tails, heads and capacities. The source and the sink are the last two nodes."""
    n = len(source)
    # thinhpf has only 32 bits. A terminal arc that outweighs its node's edges can be lowered without changing the flow.
    enough = 1 + np.bincount(edges.ravel(), capacity.repeat(2), n)
    excess = np.clip(source - sink, -enough, enough)
    fed, drained = np.flatnonzero(excess > 0), np.flatnonzero(excess < 0)
    tails = np.concatenate([edges[:, 0], edges[:, 1], np.full(len(fed), n), drained])
    heads = np.concatenate([edges[:, 1], edges[:, 0], fed, np.full(len(drained), n + 1)])
    values = np.concatenate([capacity, capacity, excess[fed], -excess[drained]])
    return tails.astype(np.uint32), heads.astype(np.uint32), values.astype(np.int32)


def _race(network, edges, capacity, source, sink):
    n, (tails, heads, values) = len(source), _arcs(edges, capacity, source, sink)

    def ours():
        cut = network().solve(threads=1)
        return cut.value, cut.source_side

    def theirs():
        solver = thinhpf.hpf(n + 2, len(values))
        solver.add_node(n + 2)
        solver.set_source(n)
        solver.set_sink(n + 1)
        solver.add_edges(tails, heads, values)
        solver.mincut()
        return solver

    (our_time, (value, _)), (their_time, solver) = race(ours, theirs, seconds=0.5)
    assert value == np.minimum(source, sink).sum() + solver.compute_maxflow()
    return n, our_time, their_time


def on_grid(problem):
    return _race(lambda: problem.network(1), *problem.listed())


def on_graph(problem):
    n, edges, capacity, source, sink = problem
    return _race(lambda: mg.Network(mg.Graph(n, edges), capacity=capacity, source=source, sink=sink), *problem[1:])


def _graph_rows():
    for name, build in HELD_OUT.items():
        scene = build()
        for terminals in ("data terms", "seeds only"):
            yield f"{name}, {terminals}", on_graph(scene.problem(seeds_only=terminals == "seeds only").integers())


def _table(title, rows):
    table, ratios = Table(title, ["Problem", "Nodes", "minergy", "thinhpf", "Speed-up"]), []
    for name, (n, ours, theirs) in rows:
        ratios.append(theirs / ours)
        table.add(name, f"{n:,}", duration(ours), duration(theirs), times(ratios[-1]))
    table.add("Geometric mean", "", "", "", mean_times(ratios))
    return table


def tables():
    for title, problems in (("2-D grids, integers", FLAT), ("3-D grids, integers", SOLID)):
        yield _table(title, ((name, on_grid(build())) for name, build in problems.items()))
    yield _table("General graphs, integers", _graph_rows())
