"""Minimum cuts on grids beside PyMaxflow and bkgco, from arrays to labels. The engine was tuned on other pictures.

bkgco starts from a list of edges that is made beforehand.
"""

from functools import partial
from time import perf_counter

import numpy as np

from benchmarks.grid_problems import GridProblem, photograph, pymaxflow_labels, scan, stereo_step
from benchmarks.harness import Table, duration, mean_times, peak_bytes, race, times
from benchmarks.suites.graphs import bkgco_solver

FLAT = {
    "photograph, 4 neighbours": lambda: photograph("teddy", 1).rounded(10),
    "photograph, 4 neighbours, 32-bit weights": lambda: photograph("ceramic", 1).rounded(1000),
    "photograph, 8 neighbours": lambda: photograph("elefant", 2).rounded(10),
    "photograph, 4 neighbours, enlarged": lambda: photograph("person3", 1, size=(1632, 1224)).rounded(10),
    "photograph, 8 neighbours, enlarged": lambda: photograph("doll", 2, size=(1300, 1540)).rounded(10),
    "seeds only, 4 neighbours": lambda: photograph("grave", 1, data=False).rounded(10),
    "seeds only, 8 neighbours": lambda: photograph("227092", 2, data=False).rounded(10),
    "stereo step, 4 neighbours": lambda: stereo_step("venus", 10).rounded(1),
}
SOLID = {
    "MRI, 6 neighbours": lambda: scan("hippocampus_003", 1, zoom=3).rounded(100),
    "MRI, 26 neighbours": lambda: scan("hippocampus_003", 3, zoom=1.5).rounded(100),
    "MRI, seeds only, 6 neighbours": lambda: scan("hippocampus_001", 1, data=False, zoom=2).rounded(100),
    "MRI, 6 neighbours, enlarged": lambda: scan("brain", 1, zoom=(6, 1.75, 1.75)).rounded(100),
}
FLOAT = {
    "photograph, 4 neighbours": lambda: photograph("teddy", 1),
    "photograph, 8 neighbours": lambda: photograph("elefant", 2),
    "seeds only, 8 neighbours": lambda: photograph("227092", 2, data=False),
    "MRI, 6 neighbours": lambda: scan("hippocampus_003", 1, zoom=2),
    "MRI, 26 neighbours": lambda: scan("hippocampus_003", 3, zoom=1.5),
}
SINGLE = {name: lambda build=build: build().single() for name, build in FLOAT.items()}


def _solver(problem, threads):
    def solve():
        cut = problem.network(threads).solve(threads)
        return cut.value, cut.source_side

    return solve


def _speed(title, problems):
    table = Table(title, ["Problem", "Nodes", "minergy", "Beside PyMaxflow", "Beside bkgco", "Second thread"])
    ratios = []
    for name, build in problems.items():
        problem = build()
        peers = partial(pymaxflow_labels, problem), bkgco_solver(*problem.listed())
        (one, ours), (two, threaded), *theirs = race(_solver(problem, 1), _solver(problem, 2), *peers)
        assert all(abs(ours[0] - value) <= 1e-9 * ours[0] * isinstance(ours[0], float) for _, (value, _) in theirs)
        assert np.array_equal(ours[1], threaded[1])
        ratios.append([*(seconds / one for seconds, _ in theirs), one / two])
        table.add(name, f"{problem.source.size:,}", duration(one), *map(times, ratios[-1]))
    table.add("geometric mean", "", "", *map(mean_times, np.transpose(ratios)))
    return table


def _tiny():
    table = Table("Grids of 16 x 16", ["Problem", "minergy", "PyMaxflow", "Ratio"])
    rng, ratios = np.random.default_rng(0), []
    for connectivity in (1, 2):
        noise = GridProblem(
            connectivity, rng.integers(0, 30, (2 * connectivity, 16, 16)), *rng.integers(0, 60, (2, 16, 16))
        )
        for name, problem in (
            ("photograph", photograph("teddy", connectivity, size=(16, 16)).rounded(10)),
            ("noise", noise),
        ):
            (time, ours), (peer, theirs) = race(_solver(problem, 1), lambda p=problem: pymaxflow_labels(p), rounds=2000)
            assert ours[0] == theirs[0]
            table.add(f"{name}, {4 * connectivity} neighbours", duration(time), duration(peer), times(peer / time))
            ratios.append(peer / time)
    table.add("geometric mean", "", "", mean_times(ratios))
    return table


def _updates():
    """The median over twenty strokes of 10 x 10 pixels, each against the present label."""
    table = Table("Solving a megapixel again after a stroke", ["Problem", "First solve", "Update and solve", "Ratio"])
    for name, connectivity, swapped in (("elefant", 1, False), ("elefant", 2, False), ("elefant", 1, True)):
        problem = photograph(name, connectivity, size=(1000, 1000)).rounded(10)
        if swapped:
            problem = GridProblem(connectivity, problem.capacity, problem.sink, problem.source)
        ((first, (_, side)),) = race(_solver(problem, 1), seconds=0.3)
        network, spent = problem.network(1), []
        network.solve(1)
        for y, x in np.random.default_rng(0).integers(0, 990, (20, 2)):
            nodes, start = np.add.outer(1000 * np.r_[y : y + 10], np.r_[x : x + 10]).ravel(), perf_counter()
            network.update(nodes, source=0 if side[y, x] else 10**6, sink=10**6 if side[y, x] else 0)
            cut = network.solve(1)
            spent.append(perf_counter() - start)
        afresh = GridProblem(connectivity, problem.capacity, network.source, network.sink)
        assert np.array_equal(cut.source_side, _solver(afresh, 1)()[1])
        label = f"{4 * connectivity} neighbours{', object on the sink side' * swapped}"
        table.add(label, duration(first), duration(np.median(spent)), times(first / np.median(spent)))
    return table


def _memory():
    table = Table("Memory beyond the inputs, 256³ voxels with 6 neighbours", ["Capacities", "Bytes a voxel"])
    for name, edges, terminals in (("up to 1,000", 1000, 3000), ("up to 1,000,000", 10**6, 3 * 10**6)):
        setup = f"""import numpy as np, minergy as mg
def arrays(n):
    rng = np.random.default_rng(0)
    source, sink = rng.integers(0, {terminals}, (2, n, n, n), np.int32)
    capacity = rng.integers(0, {edges}, (3, n, n, n), np.int32)
    return mg.Grid((n, n, n)), dict(capacity=capacity, source=source, sink=sink)
def solve(grid, given):
    return mg.Network(grid, **given).solve()
solve(*arrays(48))
problem = arrays(256)"""
        table.add(name, f"{peak_bytes(setup, 'solve(*problem)') / 256**3:.1f}")
    return table


def tables():
    yield _speed("2-D grids, integers", FLAT)
    yield _speed("3-D grids, integers", SOLID)
    yield _speed("Grids, float64", FLOAT)
    yield _speed("Grids, float32", SINGLE)
    yield _tiny()
    yield _updates()
    yield _memory()
