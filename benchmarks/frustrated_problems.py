"""Binary models that are not submodular, built from the reference pictures or drawn at random."""

import numpy as np
from PIL import Image

import minergy as mg
from benchmarks import middlebury
from benchmarks.harness import DATA

STENOSIS_BEST = {19: 53121.95, 20: 53769.5, 21: 54248.78, 22: 54633.33, 30: 58296.12}
"""The lowest energies known, by the weight of curvature."""


def _grey(name):
    return np.asarray(Image.open(DATA / "pseudo-bound" / name).convert("RGB"))[..., 0].astype(float)


def stenosis(strength):
    return curvature(_grey("Stenosis2_Cropped.bmp"), strength)


def curvature(image, strength):
    """Curvature: (c - h)(c - v) at each corner is half of [c != h] + [c != v] - [h != v]."""
    grid, corner = mg.Grid(image.shape, 2), strength * np.pi**2 / 8
    weights = np.multiply.outer([4 * corner, 4 * corner, -2 * corner, -2 * corner], np.ones(grid.shape))
    weights[0][:, [0, -1]] /= 2
    weights[1][[0, -1]] /= 2
    return mg.Model(grid, 0.01 * (image[..., None] - [0, 150]) ** 2, weights=weights)


def deconvolution(noise):
    """A 3 x 3 box blur undone, up to a constant: s_p s_q = (s_p + s_q - [s_p != s_q]) / 2."""
    image = _grey(f"ECCV_{noise}_blur.png") / 255
    grid = mg.Grid(image.shape, offsets=[(y, x) for y in range(3) for x in range(-2, 3) if (y, x) > (0, 0)])
    unary, weights = np.zeros((*grid.shape, 2)), np.zeros(grid.edge_shape)
    for corner in np.ndindex(3, 3):
        window = tuple(slice(c, c + n - 2) for c, n in zip(corner, grid.shape, strict=True))
        unary[..., 1][window] += (1 - 2 * image[1:-1, 1:-1]) / 9
        for plane, other in zip(weights, grid.offsets + corner, strict=True):
            plane[window] -= ((other >= 0) & (other < 3)).all() / 81
    return mg.Model(grid, unary, weights=weights)


def rounded(model, scale):
    """A Potts model in integers, with `scale` steps to the unit."""
    return model.replace(
        **{name: np.rint(scale * getattr(model, name)).astype(np.int32) for name in ("unary", "weights")}
    )


def stereo_fusion(name):
    """The choice between two disparity maps, from matching windows of two sizes."""
    from scipy.ndimage import uniform_filter

    model = middlebury.model(name)
    grid, table = model.topology, model.pairwise.table(model.n_labels)
    maps = np.stack([uniform_filter(model.unary.astype(np.float32), (n, n, 1)).argmin(-1) for n in (3, 11)], axis=-1)
    tables = np.zeros((*grid.edge_shape, 2, 2), np.int32)
    for k, weights in enumerate(np.broadcast_to(model.weights, grid.edge_shape)):
        here, there = grid.edge_windows(k)
        tables[k][here] = weights[here][..., None, None] * table[maps[here][..., None], maps[there][..., None, :]]
    return mg.Model(grid, np.take_along_axis(model.unary, maps, axis=-1), tables)


def spin_glass(shape, field, negative):
    """Random fields, and couplings of which this share is negative."""
    rng, grid = np.random.default_rng(0), mg.Grid(shape)
    weights = rng.integers(1, 100, grid.edge_shape) * np.where(rng.random(grid.edge_shape) < negative, -1, 1)
    return mg.Model(grid, rng.integers(0, field, (*shape, 2), np.int32), weights=weights.astype(np.int32))


def shuffled(model):
    """The same Potts model on a graph, with its nodes and edges in random order."""
    rng, graph = np.random.default_rng(0), model.topology
    nodes, edges = rng.permutation(graph.n), rng.permutation(len(graph.edges))
    graph = mg.Graph(graph.n, nodes[graph.edges[edges]])
    return mg.Model(graph, model.unary[np.argsort(nodes)], weights=model.weights[edges])


def as_graph(model):
    """The same Potts model on an edge list."""
    slots, tails, heads = model.topology.edge_list()
    graph = mg.Graph(model.topology.size, np.c_[tails, heads])
    return mg.Model(graph, model.unary.reshape(-1, 2), weights=model.weights.ravel()[slots])
