"""Cuts on general graphs beside bkgco and OR-Tools, and the DIMACS reader beside numpy.loadtxt."""

import math
import tempfile
from pathlib import Path

import bkgco
import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow

import minergy as mg
from benchmarks.graph_problems import HELD_OUT
from benchmarks.harness import DATA, Table, duration, mean_times, race, times


def bkgco_solver(edges, capacity, source, sink):
    """A function that gives the peer's value and source side. It takes no integer above a limit, so seeds get that."""
    terminals, both_ways = np.column_stack([source, sink]), np.column_stack([capacity, capacity])
    terminals = np.minimum(terminals, bkgco.MAX_ENERGY_TERM)
    if capacity.dtype.kind == "f":  # it has no float32
        terminals, both_ways = terminals.astype(float), both_ways.astype(float)

    def solve():
        with bkgco.BKGraph(len(edges)) as graph:
            return graph.add_tweights(terminals).add_edges(edges, both_ways).maxflow(), graph.get_segments(1) == 0

    return solve


def _race_bkgco(problem):
    n, edges, capacity, source, sink = problem

    def ours():
        cut = mg.Network(mg.Graph(n, edges), capacity=capacity, source=source, sink=sink).solve(threads=1)
        return cut.value, cut.source_side

    theirs = bkgco_solver(edges, capacity, source, sink)
    (our_time, (value, side)), (their_time, (their_value, their_side)) = race(ours, theirs, seconds=0.5)
    assert math.isclose(value, their_value, rel_tol=1e-9)
    assert capacity.dtype.kind == "f" or np.array_equal(side, their_side)
    return our_time, their_time


def vision_table():
    columns = ["Graph", "Nodes", "Edges", "Terminals", "minergy", "bkgco", "Speed-up", "In float64"]
    table, whole, fractional = Table("General graphs in int32, from arrays to labels", columns), [], []
    for name, build in HELD_OUT.items():
        scene = build()
        for terminals in ("data terms", "seeds only"):
            floats = scene.problem(seeds_only=terminals == "seeds only")
            (ours, theirs), (our_floats, their_floats) = _race_bkgco(floats.integers()), _race_bkgco(floats)
            whole.append(theirs / ours)
            fractional.append(their_floats / our_floats)
            size, ratios = (f"{floats.n:,}", f"{len(floats.edges):,}"), (times(whole[-1]), times(fractional[-1]))
            table.add(name, *size, terminals, duration(ours), duration(theirs), *ratios)
    table.add("Geometric mean", *[""] * 5, mean_times(whole), mean_times(fractional))
    return table


def _race_ortools(path):
    """Each starts from the arrays that its own interface takes."""
    lines = [line.split() for line in path.read_text().splitlines() if line.strip()]
    s, t = (next(int(line[1]) - 1 for line in lines if line[0] == "n" and line[2] == role) for role in "st")
    tails, heads, values = (np.array([line[1:] for line in lines if line[0] == "a"], np.int64) - [1, 1, 0]).T.copy()
    given = mg.read(path)
    arrays = {name: getattr(given, name) for name in ("capacity", "reverse", "source", "sink")}

    def ours():
        cut = mg.Network(mg.Graph(given.topology.n, given.topology.edges), **arrays).solve(threads=1)
        return cut.value, cut.source_side

    def theirs():
        solver = SimpleMaxFlow()
        solver.add_arcs_with_capacity(tails, heads, values)
        solver.solve(s, t)
        return solver.optimal_flow(), solver.get_source_side_min_cut()

    (our_time, (value, side)), (their_time, (their_value, their_side)) = race(ours, theirs, seconds=0.3)
    assert (value, np.flatnonzero(side).tolist()) == (their_value, sorted(their_side))
    return len(values), our_time, their_time


def dimacs_table():
    table = Table("DIMACS files, from arrays to the cut", ["File", "Arcs", "minergy", "OR-Tools", "Speed-up"])
    ratios = []
    for path in sorted((DATA / "dimacs").glob("*.max")):
        arcs, ours, theirs = _race_ortools(path)
        ratios.append(theirs / ours)
        table.add(path.stem, f"{arcs:,}", duration(ours), duration(theirs), times(ratios[-1]))
    table.add("Geometric mean", "", "", "", mean_times(ratios))
    return table


def write_volume(path, side=113):
    """A 6-connected cube with random capacities: 10 million arcs."""
    rng, grid = np.random.default_rng(0), mg.Grid((side,) * 3)
    capacity, terminal = rng.integers(1, 1000, grid.edge_shape), rng.integers(-3000, 3000, grid.shape)
    mg.write(path, mg.Network(grid, capacity=capacity, source=terminal.clip(0), sink=(-terminal).clip(0)))


def reader_table():
    table = Table(
        "Reading a DIMACS file, on all cores", ["Arcs", "Size", "minergy, to a Network", "numpy.loadtxt", "Speed-up"]
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "volume.max")
        write_volume(path)
        (ours, network), (theirs, arcs) = race(
            lambda: mg.read(path), lambda: np.loadtxt(path, np.int64, comments=None, skiprows=3, usecols=(1, 2, 3))
        )
        ties = 2  # the terminal capacities that hold the source and the sink node on their sides
        total = sum(array.sum() for array in (network.capacity, network.reverse, network.source, network.sink))
        assert total - ties == arcs[:, 2].sum()
        size = f"{path.stat().st_size / 1e6:.0f} MB"
    table.add(f"{len(arcs):,}", size, duration(ours), duration(theirs), times(theirs / ours))
    return table


def tables():
    yield vision_table()
    yield dimacs_table()
    yield reader_table()
