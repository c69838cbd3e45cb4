"""Expansion and swap beside bkgco, from integer arrays to labels, each to convergence on one thread."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

import minergy as mg
from benchmarks import graph_problems, middlebury
from benchmarks.grid_problems import contrast
from benchmarks.harness import DATA, Table, duration, mean_times, peak_bytes, race, times
from minergy.solvers import Expansion, ExpansionShrink, Swap, minimize_many


class Problem(NamedTuple):
    """`edges` is None on a grid."""

    unary: np.ndarray
    pairwise: mg.Linear
    weights: np.ndarray
    edges: np.ndarray | None = None

    def model(self):
        shape = self.unary.shape[:-1]
        topology = mg.Grid(shape) if self.edges is None else mg.Graph(shape[0], self.edges)
        return mg.Model(topology, self.unary, self.pairwise, self.weights)

    def solve(self, solver, threads=1, init=None):
        return mg.minimize(self.model(), solver, threads=threads, init=init)

    def peer(self, method):
        """A function that runs bkgco. It knows only 2-D grids, so a volume's edges are listed for it beforehand."""
        import bkgco

        shape, count, edges, weights = self.unary.shape[:-1], self.unary.shape[-1], self.edges, self.weights
        table = self.pairwise.table(count).astype(np.int32)
        if len(shape) == 3:
            slots, *ends = mg.Grid(shape).edge_list()
            edges, weights = np.stack(ends, axis=1).astype(np.int32), weights.ravel()[slots]

        def run():
            with bkgco.GCO.grid(shape, count) if edges is None else bkgco.GCO(np.prod(shape), count) as peer:
                peer.set_data_cost(self.unary.reshape(-1, count))
                if edges is None:
                    peer.set_smooth_cost_vh(table, *weights)
                else:
                    peer.set_smooth_cost(table).set_neighbors(edges, weights)
                energy = getattr(peer, method)()
                peer.get_labeling()
                return energy

        return run


def stereo(name, window=np.s_[:, :]):
    model = middlebury.model(name)
    weights = np.ascontiguousarray(model.weights[:, *window])
    return Problem(np.ascontiguousarray(model.unary[window]), model.pairwise, weights)


def volume():
    """Five classes of intensity in the middle of an MRI scan."""
    import nrrd

    image = nrrd.read(str(DATA / "volumes/brain1_image.nrrd"), index_order="C")[0][:, 72:184, 72:184].astype(float)
    means = np.quantile(image, [0.05, 0.3, 0.55, 0.8, 0.97])
    unary = np.minimum(60 * np.abs(image[..., None] - means) / image.std(), 200)
    return Problem(unary.astype(np.int32), mg.Potts(), (3 + contrast(image[..., None], 1, 12)).astype(np.int32))


def on_graph(scene, count=8):
    """Forty patches of the graph, each with one of the labels, seen through noise."""
    rng, n = np.random.default_rng(0), len(scene.score)
    links = sparse.csr_array((np.ones(len(scene.edges)), scene.edges.T), (n, n))
    centres = sparse.csgraph.dijkstra(links, False, rng.choice(n, 40), True, min_only=True)[2]
    truth = rng.integers(count, size=n)[np.maximum(centres, 0)]
    unary = 60 * (truth[:, None] != np.arange(count)) + rng.normal(200, 50, (n, count)).clip(0)
    weights = np.rint(scene.weights * (120 * n / scene.weights.sum()))
    return Problem(unary.astype(np.int32), mg.Potts(), weights.astype(np.int32), scene.edges.astype(np.int32))


GRIDS = {
    "Tsukuba, 16 labels": lambda: stereo("tsukuba"),
    "Teddy (middle quarter), 60 labels": lambda: stereo("teddy", np.s_[94:282, 112:337]),
    "MRI, 25 x 112 x 112, 5 labels": volume,
}
GRAPHS = {
    "Mesh vertices, 8 labels": lambda: on_graph(graph_problems.mesh_vertices("spot", 2)),
    "Mesh faces, 8 labels": lambda: on_graph(graph_problems.mesh_faces("fandisk", 1)),
    "Point cloud, 8 labels": lambda: on_graph(graph_problems.point_cloud("spot", 50_000, 8)),
}


def against_peer(solver, kind, problems):
    """Each problem from the peer's start, which is all labels 0, and from minergy's default start."""
    columns = ["Problem", "Start", "What ran", "minergy", "bkgco", "Speed-up", "Energy / bkgco's"]
    table, ratios = Table(f"`{solver.name}` on {kind}", columns), {"labels 0": [], "default": []}
    for name, make in problems.items():
        problem = make()
        zeros = np.zeros(problem.unary.shape[:-1], np.int32)
        starts = (partial(problem.solve, solver, init=init) for init in (zeros, None))
        *runs, (theirs, expected) = race(*starts, problem.peer(solver.name))
        for start, (ours, result) in zip(ratios, runs, strict=True):
            assert result.energy <= expected * (1.005 if start == "default" else 1.05)
            ratios[start].append(theirs / ours)
            cells = duration(ours), duration(theirs), times(theirs / ours), f"{result.energy / expected:.4f}"
            table.add(name, start, result.solver, *cells)
    for start, found in ratios.items():
        table.add("Geometric mean", start, "", "", "", mean_times(found))
    return table


def cycles_and_memory():
    table = Table(
        "One cycle from the cheapest labels, and the memory of a default run",
        ["Problem", "expansion", "expansion-shrink", "Ratio", "Memory / unary"],
    )
    for name in ("tsukuba", "venus", "teddy"):
        model = middlebury.model(name)
        cheapest = model.cheapest_labels()
        (plain, _), (shrink, _) = race(
            *(partial(mg.minimize, model, s(cycles=1), init=cheapest, threads=1) for s in (Expansion, ExpansionShrink))
        )
        setup = f"""import ctypes, minergy as mg
from benchmarks.suites.moves import Expansion, middlebury, stereo
model = middlebury.model({name!r})
stereo("tsukuba", (slice(40), slice(40))).solve(Expansion())
ctypes.CDLL("libc.so.6").malloc_trim(0)"""
        memory = peak_bytes(setup, "mg.minimize(model, Expansion(), threads=1)") / model.unary.nbytes
        table.add(name.title(), duration(plain), duration(shrink), times(shrink / plain), times(memory))
    return table


def small_problems():
    rng = np.random.default_rng(0)
    truth = ndimage.gaussian_filter(rng.normal(size=(256, 32, 32, 3)), (0, 3, 3, 0)).argmax(axis=-1)
    return (40 * (truth[..., None] != np.arange(3)) + rng.normal(100, 25, (*truth.shape, 3)).clip(0)).astype(np.int32)


def many():
    import gco

    unaries, grid, potts = small_problems(), mg.Grid((32, 32)), 25 * mg.Potts().table(3).astype(np.int32)
    models = [mg.Model(grid, unary, weights=25) for unary in unaries]
    (whole, results), (solving, _), (theirs, labels) = race(
        lambda: minimize_many([mg.Model(grid, unary, weights=25) for unary in unaries], threads=1),
        lambda: minimize_many(models, threads=1),
        lambda: [gco.cut_grid_graph_simple(unary, potts) for unary in unaries],
    )
    ratio = sum(r.energy for r in results) / sum(
        m.energy(x.reshape(32, 32)) for m, x in zip(models, labels, strict=True)
    )
    assert ratio <= 1.001
    table = Table("256 problems of 32 x 32 with 3 labels", ["", "minimize_many", "gco-wrapper", "Speed-up", "Energy"])
    for name, ours in (("From arrays", whole), ("From models", solving)):
        table.add(name, duration(ours), duration(theirs), times(theirs / ours), f"{ratio:.4f}")
    return table


def tables():
    for solver in (Expansion(), Swap()):
        yield against_peer(solver, "grids", GRIDS)
        yield against_peer(solver, "graphs", GRAPHS)
    yield cycles_and_memory()
    yield many()
