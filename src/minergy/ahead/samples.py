"""Calls that between them reach the kernels of common use.

A kernel is compiled anew for each type of input array and each width of integer inside, and message passing also for
small and large models and for several ranges of the number of labels. The samples vary these, and nothing else.
"""

import math
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from minergy._arrays import Array
from minergy._finish import finish
from minergy._run import Run
from minergy.compat import gco, maxflow, numpymaxflow, opencv, thinqpbo
from minergy.compat.pydensecrf.densecrf import DenseCRF
from minergy.flow import Network
from minergy.flow.conserve import conserve
from minergy.flow.problem import COARSE_FROM
from minergy.io import read, write
from minergy.io.models.opengm import compile_reader
from minergy.model import Candidates, Model
from minergy.solvers import Anneal, Expansion, Icm, Lns, Relaxation, Trws, min_marginals, minimize
from minergy.solvers.messages.momentum import extrapolate
from minergy.solvers.messages.rounded import LARGE
from minergy.solvers.messages.trws import TrwsMessages
from minergy.topology import Graph, Grid, Topology, sparse_graph
from minergy.vision import (
    Cutout,
    denoise,
    denoise_tv,
    dense_crf,
    disparity,
    edge_costs,
    instances,
    segment,
    segment_model,
    stereo,
    stitch,
    surfaces,
)

Steps = Iterator[tuple[str, Callable[[], Any]]]

_TYPES = "uint8", "int16", "int32", "int64", "float32", "float64"


def _topology(kind: str, sites: int) -> Topology:
    side = math.isqrt(sites) + 1
    grid = Grid((side, side))
    return grid if kind == "grid" else Graph(grid.size, np.column_stack(grid.edge_list()[1:]))


def _costs(shape: tuple[int, ...], dtype: str, highest: int = 50) -> Array:
    return (np.random.default_rng(len(shape)).random(shape) * highest).astype(dtype)


def _cut(kind: str, dtype: str, highest: int, sites: int = COARSE_FROM // 2) -> None:
    topology = _topology(kind, sites)
    capacity, (source, sink) = _costs(topology.edge_shape, dtype, highest), _costs((2, *topology.shape), dtype, highest)
    network = Network(topology, capacity=capacity, source=source, sink=sink)
    network.solve()
    network.update([0], source=source.flat[1:2])
    _ = network.solve().flow
    ends = np.zeros((2, *topology.shape), dtype)
    ends.flat[[0, -1]] = highest
    Network(topology, capacity=capacity, source=ends[0], sink=ends[1]).solve()  # long paths take other kernels
    Network(topology, capacity=capacity, reverse=0, source=ends[0], sink=ends[1]).solve()  # and so do one-way edges
    minimize(Model(topology, np.stack([source, sink], axis=-1), weights=capacity))


def _sparse_mask() -> None:
    Network(Grid((100, 100), mask=np.eye(100)), capacity=1).solve()


def _long_way_back() -> None:
    """A surplus at the end of a path, whose edges are in no order."""
    tails, nodes = np.arange(100) * 37 % 100, np.arange(101)
    conserve(tails, tails + 1, np.ones(100, np.int64), nodes == 100, nodes == 0)


def _networks() -> Steps:
    yield "flows along long paths", _long_way_back
    yield "cuts on a sparse mask", _sparse_mask
    for dtype in ("int64", "float64"):
        yield f"adjacency matrices of {dtype}", partial(sparse_graph, _costs((9, 9), dtype))
    for kind in ("grid", "graph"):
        for dtype in _TYPES:
            yield f"cuts on a {kind} of {dtype}", partial(_cut, kind, dtype, 50)
        for dtype in ("int32", "int64"):
            yield f"cuts on a {kind} of large {dtype}", partial(_cut, kind, dtype, 10**6)
        for dtype, highest in (("int64", 50), ("int64", 10**6), ("float64", 50)):
            yield f"small cuts on a {kind} of {dtype} up to {highest:,}", partial(_cut, kind, dtype, highest, 100)


def _all_stages(model: Model) -> None:
    """What `auto` begins with, even if this model needs less."""
    Relaxation(model).solve(2)
    minimize(model, Expansion(cycles=1))


def _label(kind: str, dtype: str, labels: int, costs: int) -> None:
    topology = _topology(kind, costs // labels)
    model = Model(topology, _costs((*topology.shape, labels), dtype), weights=_costs(topology.edge_shape, dtype, 20))
    _all_stages(model)
    minimize(model, Icm(cycles=1))
    minimize(model)
    minimize(model.replace(fixed=np.full(topology.shape, -1)), Expansion(cycles=1))  # this is never one compiled call


def _candidates(kind: str, dtype: str) -> None:
    topology = _topology(kind, LARGE // 8)
    shape = (*topology.shape, 8)
    model = Model(topology, Candidates(_costs(shape, "int32", 20), _costs(shape, dtype)[..., ::-1]), weights=9)
    minimize(model, Expansion(cycles=1))
    minimize(model)


def _proof() -> None:
    """A frustrated grid, whose pieces need every stage of the search."""
    grid = Grid((14, 14))
    model = Model(grid, _costs((14, 14, 4), "int32", 12), weights=_costs(grid.edge_shape, "int32", 12) - 2)
    minimize(model, "combilp", time_limit=2)


def _momentum() -> None:
    for lane in (np.int16, np.int32, np.int64):
        extrapolate(np.zeros(0, lane), np.zeros(0, lane), 0.5, 1)


def _models() -> Steps:
    yield "momentum", _momentum
    yield "proofs", _proof
    yield "small models on a graph with 8 labels", partial(_label, "graph", "int32", 8, 800)
    yield "chains and trees", lambda: minimize(Model(Grid(20), _costs((20, 3), "int32")))
    for kind in ("grid", "graph"):
        for dtype in _TYPES[2:]:
            yield f"small models on a {kind} of {dtype}", partial(_label, kind, dtype, 3, 100)
            yield f"candidates on a {kind} of {dtype}", partial(_candidates, kind, dtype)
            for labels in (4, 8, 16):
                yield f"{labels} labels on a {kind} of {dtype}", partial(_label, kind, dtype, labels, LARGE)


def _scene(shape: tuple[int, ...], classes: int, channels: tuple[int, ...]) -> tuple[Array, Array]:
    """A noisy image of stripes, and the class of each site."""
    stripes = np.broadcast_to(np.arange(shape[-1]) * classes // shape[-1], shape)
    return np.add(_costs((*shape, *channels), "uint8", 90).T, stripes.T * (160 // classes)).T.astype(np.uint8), stripes


def _segment(shape: tuple[int, ...], classes: int, channels: tuple[int, ...]) -> None:
    image, stripes = _scene(shape, classes, channels)
    seeds = np.where(_costs(shape, "uint8") == 0, stripes + 1, 0)
    odds = _costs((*shape, classes), "float32", 3) + (stripes[..., None] == np.arange(classes))
    for model in (
        segment_model(image, seeds=seeds),
        segment_model(image, probabilities=odds / odds.sum(axis=-1, keepdims=True)),
    ):
        minimize(model)
        if classes > 2:
            _all_stages(model)
    if classes == 2:
        segment(image, box=(*(side // 4 for side in shape), *shape))
        Cutout(image, seeds=seeds).stroke([(0,) * len(shape)], 2)


def _stereo(count: int) -> None:
    scene, noise = _costs((40, 160), "uint8", 128), _costs((2, 40, 160), "uint8", 9)
    scene[:20] = 0  # without texture there are patches to move
    for match in (stereo, disparity):
        match(scene + noise[0], np.roll(scene, -2, axis=1) + noise[1], count)
    scene = _costs((60, 160), "float32", 128)
    disparity(scene[:-1] + scene[1:], 0.5 * scene[:-1] + 1.5 * scene[1:], count)  # rows that lie apart


def _dense_crf(shape: tuple[int, ...], classes: int, channels: tuple[int, ...]) -> None:
    odds = _costs((*shape, classes), "float32") + 1
    dense_crf(_scene(shape, classes, channels)[0], odds / odds.sum(axis=-1, keepdims=True), iterations=1)


def _tasks() -> Steps:
    for classes in (2, 4, 9):
        yield f"a dense CRF on a picture with {classes} classes", partial(_dense_crf, (20, 20), classes, (3,))
        yield f"a dense CRF on a scan with {classes} classes", partial(_dense_crf, (8, 8, 8), classes, ())
    yield "min-marginals", lambda: min_marginals(Model(Grid((9, 9)), _costs((9, 9, 2), "int32")))
    for name, shape, channels in (("picture", (120, 120), (3,)), ("scan", (24, 24, 24), ())):
        for classes in (2, 3, 5):
            yield f"segmenting a {name} into {classes}", partial(_segment, shape, classes, channels)
    for count in (16, 32, 48, 64, 80):
        yield f"stereo with {count} disparities", partial(_stereo, count)
    image = _scene((64, 64), 3, (3,))[0]
    yield "instances", partial(instances, image[..., 0], tolerance=0)
    yield "denoising", partial(denoise, image[..., 0])
    yield "surfaces", partial(surfaces, edge_costs(image[..., 0], ["rising", "dark"]), step=1, smoothness=2)
    yield "a star", partial(segment, image, seeds=np.pad([[1, 0, 2]], ((30, 33), (20, 41))), star=True)
    yield "total variation", partial(denoise_tv, image[..., 0] / 255, 0.1)
    masks = [np.broadcast_to(abs(np.arange(64) - middle) < 24, (64, 64)) for middle in (8, 32, 56)]
    yield "stitching", partial(stitch, [image, image[::-1], image // 2], masks=masks)


def _read_back(name: str, dtype: str, labels: int) -> None:
    graph = _topology("graph", 200)
    unary, weights = _costs((graph.size, labels), dtype), _costs(graph.edge_shape, dtype, 20)
    is_network = name.endswith(".max")
    thing = Network(graph, capacity=weights, source=unary[:, 0], sink=unary[:, 1]) if is_network else None
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name), thing or Model(graph, unary, weights=weights))
        found = read(Path(folder, name))
    _ = found.solve() if isinstance(found, Network) else minimize(found)


def _files() -> Steps:
    yield "DIMACS files", partial(_read_back, "sample.max", "int64", 2)
    yield "UAI files of two labels", partial(_read_back, "sample.uai", "float64", 2)
    yield "UAI files of more labels", partial(_read_back, "sample.uai", "float64", 3)


def _with_one_weight(kind: str, dtype: str, labels: int, sites: int, weight: float) -> None:
    topology = _topology(kind, sites)
    model = Model(topology, _costs((*topology.shape, labels), dtype), weights=weight)
    if labels > 2:
        _all_stages(model)
    minimize(model)


def _dense_tables(labels: int, sites: int) -> None:
    """A frustrated graph with a table of floats for each edge, as model files hold them."""
    graph = _topology("graph", sites)
    tables = _costs((*graph.edge_shape, labels, labels), "float64", 9)
    model = Model(graph, _costs((graph.size, labels), "float64"), tables)
    _all_stages(model)
    for solver in (Anneal(effort=0.01), "auto"):
        minimize(model, solver, time_limit=1)


def _long_path(unit: int) -> None:
    """A path that narrows, so that pushing flow along it takes many rounds."""
    nodes = np.arange(3000)
    path, left = Graph(len(nodes), np.column_stack([nodes[:-1], nodes[1:]])), unit * (len(nodes) - nodes)
    Network(path, capacity=left[:-1], reverse=0, source=left * (nodes == 0), sink=9 * unit * (nodes % 8 == 7)).solve()


def _large_tables() -> None:
    """Messages on two threads, in the units that they start with and in the finer ones that they may come to need."""
    graph = _topology("graph", 400)
    model = Model(graph, _costs((graph.size, 81), "float64"), _costs((*graph.edge_shape, 81, 81), "float64"))
    for bits in (16, 32):
        messages = TrwsMessages(model.refreshed(), Run(threads=2))
        messages.bits = bits
        finish(messages.iterate())


def _searches() -> None:
    """What `auto` turns to on files with forbidden pairs, on max-cut and QUBO files, and for a proof."""
    graph = _topology("graph", 150)
    tables = _costs((*graph.edge_shape, 4, 4), "float64", 12)
    minimize(Model(graph, _costs((graph.size, 4), "float64"), np.where(tables < 1, np.inf, tables)), Lns(effort=0.01))
    weights = _costs(graph.edge_shape, "int64") - 25
    minimize(Model(graph, _costs((graph.size, 2), "int64", 9), weights=weights), "semidefinite")
    minimize(Model(graph, np.zeros((graph.size, 2), np.int64), weights=weights), Trws(50, tighten=True))


def _hard_proof(topology: Topology, labels: int) -> None:
    """Random tables leave the relaxation loose. Grids then tighten their faces, and dense graphs are searched."""
    tables = _costs((*topology.edge_shape, labels, labels), "int32", 20)
    minimize(Model(topology, _costs((*topology.shape, labels), "int32", 4), tables), tolerance=0)


def _variants() -> Steps:
    yield "a proof on a grid", partial(_hard_proof, Grid((14, 14)), 4)
    for sites, labels in ((28, 2), (9, 10)):
        complete = Graph(sites, np.column_stack(np.triu_indices(sites, 1)))
        yield f"a proof on a dense graph with {labels} labels", partial(_hard_proof, complete, labels)
    yield "a long path", partial(_long_path, 1000)
    yield "a long path of large capacities", partial(_long_path, 10**9)
    yield "large tables", _large_tables
    yield "searches", _searches
    yield "OpenGM files", compile_reader
    for dtype in _TYPES:
        for labels, sites in ((2, 4 * COARSE_FROM), (4, 3000), (8, 3000), (16, 1000)):
            for weight in (20, 20.5):
                yield f"{labels} labels of {dtype}", partial(_with_one_weight, "grid", dtype, labels, sites, weight)
    for kind in ("grid", "graph"):
        for labels in (32, 48, 64, 200):
            for dtype in ("int32", "float32"):
                yield f"{labels} labels on a {kind} of {dtype}", partial(_with_one_weight, kind, dtype, labels, 400, 20)
    for labels, sites in ((2, 100), (4, 100), (8, 100), (16, 30), (21, 200)):
        yield f"tables of {labels} labels", partial(_dense_tables, labels, sites)


def _as_pymaxflow(kind: type, dtype: str, side: int, highest: int) -> None:
    graph, (source, sink) = maxflow.Graph[kind](), _costs((2, side, side), dtype, highest)
    nodes = graph.add_grid_nodes((side, side))
    graph.add_grid_edges(nodes, 20 if dtype == "uint8" else source / 2)
    graph.add_grid_tedges(nodes, source, sink)
    graph.maxflow()
    graph.add_tedge(0, 5, 0)
    graph.maxflow()
    graph.add_edges(nodes[0], nodes[-1, ::-1], source[0], sink[0])  # it is no grid any more
    graph.maxflow()
    graph.get_grid_segments(nodes)


def _as_gco(dtype: str, side: int, labels: int) -> None:
    unary, grid = _costs((side, side, labels), dtype), Grid((side, side))
    edges, steps = np.column_stack(grid.edge_list()[1:]), np.subtract.outer(*[np.arange(labels)] * 2)
    for table in (9 * (steps != 0).astype(dtype), 3 * abs(steps).astype(dtype), _costs(steps.shape, dtype, 9)):
        for algorithm in ("expansion", "swap"):
            gco.cut_grid_graph_simple(unary, table, 2, algorithm=algorithm)
            gco.cut_grid_graph(unary, table, unary[1:, :, 0] // 9, unary[:, 1:, 0] // 9, n_iter=2, algorithm=algorithm)
            gco.cut_general_graph(
                edges, _costs((len(edges),), dtype, 4), unary.reshape(-1, labels), table, 2, algorithm
            )
        maxflow.fastmin.aexpansion_grid(unary, table, 2)
        maxflow.fastmin.abswap_grid(unary, table, 2)


def _as_thinqpbo(name: str) -> None:
    graph = getattr(thinqpbo, name)()
    graph.add_node(50)
    for i, j, weight in _costs((200, 3), "int64").tolist():
        graph.add_pairwise_term(i, j, weight, 25, 25, weight)
    graph.solve()
    graph.compute_weak_persistencies()
    graph.improve()
    graph.compute_twice_energy()


def _as_pydensecrf(classes: int) -> None:
    field = DenseCRF(100, classes)
    field.setUnaryEnergy(_costs((classes, 100), "float32"))
    for features in (2, 3, 4, 5):  # a place in a picture or a volume, alone or with a grey value or a colour
        field.addPairwiseEnergy(_costs((features, 100), "float32"), 3)
    field.inference(1)


def _on_pictures() -> None:
    image, stripes = _scene((120, 120), 2, (3,))
    opencv.grabCut(image, None, (60, 5, 55, 110), None, None, 1, opencv.GC_INIT_WITH_RECT)
    opencv.grabCut(image, np.triu(stripes) + opencv.GC_PR_BGD, None, None, None, 1, opencv.GC_INIT_WITH_MASK)
    opencv.grabCut(image, np.resize(np.repeat([0, 3, 1], 40), (120, 120)), None, None, None, 1)
    numpymaxflow.maxflow(image.T, _costs((2, 120, 120), "float32", 1), 5, 10)


def _drop_ins() -> Steps:
    for side in (12, 300):
        for kind, (dtype, highest) in product((int, float), (("uint8", 255), ("int64", 10**6), ("float64", 50))):
            yield f"PyMaxflow on {side} x {side} of {dtype}", partial(_as_pymaxflow, kind, dtype, side, highest)
    for dtype in ("int32", "int64", "float32", "float64"):
        for side, labels in ((6, 3), (100, 2), (100, 4), (60, 8), (60, 16)):
            yield f"gco on {side} x {side} x {labels} of {dtype}", partial(_as_gco, dtype, side, labels)
    for name in ("QPBOInt", "QPBODouble"):
        yield f"thinqpbo's {name}", partial(_as_thinqpbo, name)
    for classes in (2, 4, 8, 21):
        yield f"pydensecrf with {classes} classes", partial(_as_pydensecrf, classes)
    yield "grabCut and numpymaxflow", _on_pictures


GROUPS: dict[str, Callable[[], Steps]] = {
    "networks": _networks,
    "models": _models,
    "tasks": _tasks,
    "files": _files,
    "drop-ins": _drop_ins,
    "variants": _variants,
}
