"""Where exact coarse-to-fine pays beside the layered cut, and where it does not. Under two minutes."""

import time
import tracemalloc

import numpy as np
from skimage import data

import minergy as mg
from benchmarks.harness import Table, duration
from benchmarks.suites.exact import SMALL, stereo

CROP = (63, 90, 21)


def restoration(side, count):
    """A noisy picture under a truncated square, with a quadratic prior."""
    clean = data.camera()[:: 512 // side, :: 512 // side] * (count / 256)
    noisy = np.random.default_rng(0).normal(clean, count / 12)
    unary = np.minimum((noisy[..., None] - np.arange(count)) ** 2, (count / 4) ** 2).astype(np.int32)
    return mg.Model(mg.Grid(noisy.shape), unary, mg.Quadratic())


def as_graph(model):
    graph = mg.Graph(model.topology.size, np.transpose(model.topology.edge_list()[1:]))
    return model.replace(topology=graph, unary=model.unary.reshape(graph.n, -1))


def models():
    crop = stereo(CROP, mg.Quadratic(), 4)
    yield "Stereo, 359 x 253 x 21, quadratic", stereo(SMALL, mg.Quadratic(), 4)
    yield "Stereo, 90 x 63 x 21, quadratic", crop
    yield "The same as a `Graph`", as_graph(crop)
    yield "Restoration, 32 x 32 x 64, quadratic", restoration(32, 64)
    for count in (64, 21, 8):
        yield f"Stereo, 180 x 126 x {count}, linear", stereo((126, 180, count), mg.Linear(), 4)
    yield "Stereo, 180 x 126 x 4, quadratic", stereo((126, 180, 4), mg.Quadratic(), 4)


def tables():
    table = Table("Peak of allocated memory, and processor time", ["Model", "`layered`", "`coarse-to-fine`"])
    sample = stereo((20, 20, 21), mg.Quadratic(), 4)
    for name, model in models():
        cells, labels = [], []
        for solver in ("layered", "coarse-to-fine"):
            for warm_up in (sample, as_graph(sample)):  # compiles
                mg.minimize(warm_up, solver)
            start = time.process_time()
            mg.minimize(model, solver, threads=1)
            seconds = time.process_time() - start
            tracemalloc.start()  # which slows the rounds, so they are timed apart
            result = mg.minimize(model, solver, threads=1)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert result.status == "optimal"
            labels.append(result.labels)
            cells.append(
                f"{peak / 1e6:.1f} MB, {duration(seconds)}" + f" (`{result.solver}`)" * (result.solver != solver)
            )
        assert np.array_equal(*labels)
        table.add(name, *cells)
    yield table
