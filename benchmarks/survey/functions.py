"""The constructors of graphs, and the plain functions."""

from functools import partial

import networkx as nx
import numpy as np
from scipy import sparse, spatial
from skimage import graph as region_graphs

import minergy as mg
from benchmarks.survey import inputs
from benchmarks.survey.clock import Case, Pair
from benchmarks.survey.solvers import one_cut, solving


def _points(n, ndim=3, k=None, clustered=False):
    points = inputs.rng().random((n, ndim)) ** (6 if clustered else 1)
    if k:
        return Pair(lambda: mg.point_graph(points, k), lambda: spatial.cKDTree(points).query(points, k + 1))
    radius = (2 / n) ** (1 / ndim)
    return Pair(
        lambda: mg.point_graph(points, radius=radius),
        lambda: spatial.cKDTree(points).query_pairs(radius, output_type="ndarray"),
    )


def _mesh(nodes, n):
    points, faces = inputs.triangles(n)
    vertices = np.column_stack([points, np.sin(points[:, 0])])
    sides = np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, axis=1).ravel())
    return Pair(lambda: mg.mesh_graph(vertices, faces, nodes=nodes), lambda: sparse.csr_array(sides))


def _superpixels(shape, size):
    labels = inputs.regions(shape, size)
    return Pair(lambda: mg.superpixel_graph(labels), lambda: region_graphs.rag_boundary(labels, np.ones(shape), 1))


def _matrix(n):
    edges = inputs.power_law(n)[0].edges
    matrix = sparse.csr_array((np.ones(len(edges)), edges.T), (n, n))
    return Pair(lambda: mg.sparse_graph(matrix), lambda: sparse.triu(matrix.maximum(matrix.T)))


def _networkx(n):
    graph = nx.Graph(inputs.power_law(n)[0].edges.tolist())
    return Pair(lambda: mg.networkx_graph(graph), lambda: nx.to_scipy_sparse_array(graph))


def graphs():
    yield Case("`point_graph`, 8 nearest", 30_000, "`cKDTree`", partial(_points, k=8))
    yield Case("`point_graph`, 30 nearest, clustered", 10_000, "`cKDTree`", partial(_points, k=30, clustered=True))
    yield Case("`point_graph`, radius", 30_000, "`cKDTree`", _points)
    for nodes in ("vertices", "faces"):
        yield Case(f"`mesh_graph`, {nodes}", 30_000, "SciPy, adjacency alone", partial(_mesh, nodes))
    yield Case("`superpixel_graph`", 50_000, "`rag_boundary`", lambda n: _superpixels(inputs.square(n), 100))
    yield Case("`superpixel_graph`, volume", 50_000, "`rag_boundary`", lambda n: _superpixels(inputs.cube(n), 500))
    yield Case("`sparse_graph`, power law", 100_000, "SciPy", _matrix)
    yield Case("`networkx_graph`, power law", 10_000, "`to_scipy_sparse_array`", _networkx)


def _beside_cut(prepare, n):
    cut = one_cut("square", n)
    call = prepare(n)
    return Pair(lambda: call() is None or None, lambda: cut() and None)


def _energy(sites, n):
    model = inputs.model(sites, n, 8, mg.Linear(3))
    return partial(model.energy, inputs.SITES[sites](n)[1](8))


def _on_tables(function, n):
    """Linear costs, written out for each edge, under labels that are shuffled at each site."""
    graph = inputs.shuffled_mesh(n)[0]
    order = np.argsort(inputs.rng().random((graph.n, 4)))
    tables = abs(order[graph.edges[:, 0], :, None] - order[graph.edges[:, 1], None, :])
    return lambda: function(mg.Model(graph, order, tables))


def _geometry(shape, connectivity):
    grid, image = mg.Grid(shape, connectivity), inputs.scan(shape)

    def call():
        edges = mg.Edges(grid, image)
        return mg.crofton_weights(grid, metric=edges.metric()), mg.flux_costs(grid, edges.field())

    return call


def _with_geometry(n):
    return partial(mg.with_geometry, inputs.model("square", n), inputs.scan(inputs.square(n)), flux=1)


def _real_labels(n):
    seen = inputs.blobs(inputs.square(n)).ravel() / 8 + 0.5

    def least(sites, start, end):
        return np.minimum((np.clip(seen[sites], start, end) - seen[sites]) ** 2, 0.1)

    return partial(mg.minimize_real_labels, mg.Grid(inputs.square(n)), least, 0, 1, mg.Linear(), 0.05, gap=n * 1e-3)


def _set_function(n):
    loads, prizes = inputs.rng().random((8, n)), inputs.rng(1).random(n) * 12 / n**0.5

    def prefixes(order):
        return np.r_[0, np.sqrt(loads[:, order].cumsum(axis=1)).sum(axis=0) - prizes[order].cumsum()]

    return partial(mg.minimize_submodular, prefixes, n, chained=True)


def _many(n):
    grid = mg.Grid((8, 8))
    models = [mg.Model(grid, unary, weights=20) for unary in inputs.costs(inputs.patches((n // 64, 8, 8), 3), 3)]
    return Pair(lambda: mg.minimize_many(models, threads=1), lambda: [solving(model, "auto")() for model in models])


def functions():
    for name, usual, prepare in (
        ("`Model.energy`, square", 100_000, partial(_energy, "square")),
        ("`Model.energy`, N x 3", 100_000, partial(_energy, "N x 3")),
        ("`Model.energy`, shuffled mesh", 100_000, partial(_energy, "shuffled mesh")),
        ("`applicable`", 30_000, lambda n: partial(mg.applicable, inputs.model("square", n, 8))),
        ("`submodular_order`", 10_000, partial(_on_tables, mg.submodular_order)),
        ("`recognise_codes`", 10_000, partial(_on_tables, mg.recognise_codes)),
        ("`canonical_form`", 10_000, partial(_on_tables, mg.canonical_form)),
        ("`Edges`, `crofton_weights`, `flux_costs`", 50_000, lambda n: _geometry(inputs.square(n), 2)),
        ("the same in a volume, 26 neighbours", 15_000, lambda n: _geometry(inputs.cube(n), 3)),
        ("`with_geometry`", 50_000, _with_geometry),
        ("`minimize_real_labels`", 500, _real_labels),
        ("`minimize_submodular`", 200, _set_function),
    ):
        yield Case(name, usual, "one cut", partial(_beside_cut, prepare))
    yield Case("`minimize_many`, 8 x 8", 6_400, "a loop", _many)


TABLES = {"Making graphs": graphs, "Plain functions": functions}
