"""`Network`, and every solver of the table."""

import tempfile
from functools import partial

import networkx as nx
import numpy as np
from scipy import sparse

import minergy as mg
from benchmarks.survey import inputs, peers
from benchmarks.survey.clock import Case, Pair

FOLDER = tempfile.TemporaryDirectory()
FLOATS = {"dtype": np.float64}


def solving(model, solver, **options):
    """A fresh model for each call, so that nothing which it remembers is spared."""
    return lambda: mg.minimize(model.replace(), solver, threads=1, **options)


def one_cut(sites, n):
    return solving(inputs.model(sites, n), "cut")


def _network(sites, n, seeds_only=False, **options):
    model = inputs.model(sites, n, **options)
    if seeds_only:
        unary = np.zeros_like(model.unary).reshape(-1, 2)
        inside = np.arange(len(unary)).reshape(model.topology.shape)
        inside = inside.ravel() if model.topology.mask is None else inside.T[model.topology.mask.T]
        unary[inside[: len(inside) // 20], 0] = unary[inside[-len(inside) // 20 :], 1] = 10**4
        model = model.replace(unary=unary.reshape(model.unary.shape))
    topology, (sink, source) = model.topology, np.moveaxis(model.unary, -1, 0).copy()

    def ours():
        fresh = mg.Graph(topology.n, topology.edges) if isinstance(topology, mg.Graph) else topology
        cut = mg.Network(fresh, capacity=model.weights, source=source, sink=sink, threads=1).solve(threads=1)
        return cut.source_side is not None and cut.value

    return Pair(ours, peers.bk_cut(model))


def _classic(kind, n):
    """Networks with one source and one sink, as in operations research."""
    rng, half, width = inputs.rng(), n // 2, round(n**0.5)
    if kind == "matching":
        edges = np.column_stack([np.arange(4 * half) // 4, half + rng.integers(half, size=4 * half)])
        first, last, capacity, ends = np.arange(half), np.arange(half, n), np.ones(len(edges), int), 1
    else:
        tails = np.arange(3 * (n - 2 * width)) // 3
        edges = np.column_stack([tails, (tails // width + 1) * width + rng.integers(width, size=len(tails))])
        first, last, ends = np.arange(width), np.arange(edges.max() - width, edges.max()), 30_000
        capacity = rng.integers(1, 10_000, len(edges))
    source, sink = np.zeros((2, n), int)
    source[first] = sink[last] = ends
    arcs = np.concatenate([edges, np.c_[np.full_like(first, n), first], np.c_[last, np.full_like(last, n + 1)]])
    return Pair(
        lambda: mg.Network(mg.Graph(n, edges), capacity=capacity, reverse=0, source=source, sink=sink).solve(1).value,
        peers.or_tools(n, arcs, np.r_[capacity, np.full(len(first) + len(last), ends)], n, n + 1),
    )


def _two_terminals(as_networkx, n):
    """A mesh whose left and right sides hang on a source and a sink."""
    points, faces = inputs.triangles(n)
    edges, count = mg.mesh_graph(points, faces).graph.edges, len(points)
    left, *_, right = np.array_split(np.argsort(points[:, 0]), 10)
    arcs = np.r_[
        edges, edges[:, ::-1], np.c_[np.full_like(left, count), left], np.c_[right, np.full_like(right, count + 1)]
    ]
    capacity = inputs.rng().integers(1, 1000, len(arcs), np.int32)
    matrix = sparse.csr_array((capacity, arcs.T.astype(np.int32)), (count + 2, count + 2))
    if as_networkx:
        graph = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph, edge_attribute="capacity")
        return Pair(lambda: mg.minimum_cut(graph, count, count + 1), lambda: nx.minimum_cut(graph, count, count + 1)[0])
    return Pair(
        lambda: mg.minimum_cut(matrix, count, count + 1), peers.or_tools(count, arcs, capacity, count, count + 1)
    )


def _afterwards(action, sites, n):
    model = inputs.model(sites, n)
    sink, source = np.moveaxis(model.unary, -1, 0)
    network = partial(mg.Network, model.topology, capacity=model.weights, source=source, sink=sink, threads=1)
    return Pair(lambda: action(network()), one_cut(sites, n))


def _hundred_updates(network):
    for step in range(100):
        network.update(inputs.rng(step).integers(network.topology.size, size=3), source=500 * (step % 2))
        network.solve(threads=1)


def networks():
    def row(name, sites, **options):
        usual = 20_000 if isinstance(inputs.SITES[sites](16)[0], mg.Graph) else 100_000
        return Case(name, usual, "bkgco", partial(_network, sites, **options), exact=True)

    for sites in inputs.SITES:
        yield row(sites, sites)
    for sites in ("square", "N x 3", "thin mask", "four hubs"):
        yield row(f"{sites}, floats", sites, **FLOATS)
    for sites in ("square", "1-D", "N x 3", "shuffled mesh", "four hubs"):
        yield row(f"{sites}, strong smoothing", sites, weight=400)
    yield row("square, weak smoothing", "square", weight=3)
    for sites in ("square", "1-D", "3 x N", "N x 3", "winding corridor", "hollow ball", "power law"):
        yield row(f"{sites}, seeds only", sites, seeds_only=True)
    for kind in ("matching", "random levels"):
        yield Case(kind, 20_000, "OR-Tools", partial(_classic, kind), exact=True)
    yield Case("`minimum_cut`, matrix", 20_000, "OR-Tools", partial(_two_terminals, False), exact=True)
    yield Case("`minimum_cut`, NetworkX", 1_000, "NetworkX", partial(_two_terminals, True), exact=True)
    for name, action in {
        "`flow`": lambda network: network.solve(threads=1).flow,
        "`largest_source_side`": lambda network: network.solve(threads=1).largest_source_side,
        "100 updates": _hundred_updates,
        "`thresholds`": lambda network: network.thresholds(),
    }.items():
        for sites in ("square", "four hubs"):
            yield Case(f"{name}, {sites}", 20_000, "one cut", partial(_afterwards, action, sites))


def _pair(solver, beside, sites, n, tolerance=0.01, **options):
    model = inputs.model(sites, n, **options)
    theirs = {
        "one cut": lambda: one_cut(sites, n),
        "bkgco cut": lambda: peers.bk_cut(model),
        "bkgco": lambda: peers.gco_moves(model),
        "bkgco swap": lambda: peers.gco_moves(model, "swap"),
        "thinqpbo": lambda: peers.thin_qpbo(model),
        "toulbar2": lambda: peers.toulbar2(model, FOLDER.name),
        "`layered`": lambda: solving(model, "layered"),
    }[beside]()
    ours = solving(model, solver, tolerance=tolerance)
    if beside == "one cut":
        return Pair(ours, lambda: theirs() and None)
    return Pair(ours, theirs, model.energy if beside == "toulbar2" else None)


def _row(solver, sites, usual, beside, note="", count=2, exact=False, **options):
    name = ", ".join(
        filter(None, [f"`{getattr(solver, 'name', solver)}`", sites, f"{count} labels" * (count > 2), note])
    )
    return Case(name, usual, beside, partial(_pair, solver, beside, sites, count=count, **options), exact)


def two_labels():
    for solver in ("auto", "regions"):
        for sites in ("square", "N x N x 3", "power law"):
            yield _row(solver, sites, 20_000 if sites == "power law" else 100_000, "bkgco cut", exact=True)
    yield _row("cut", "thin mask", 100_000, "bkgco cut", "floats", exact=True, **FLOATS)
    for sites in ("square", "N x 3", "thin mask", "shuffled mesh", "four hubs", "power law"):
        yield _row("qpbo", sites, 10_000, "thinqpbo", repelling=0.3)
    yield _row("qpbo", "8 neighbours", 10_000, "thinqpbo", "strong, floats", repelling=0.3, weight=60, **FLOATS)
    yield _row(mg.Qpbo(probe=1, improve=1), "square", 1_000, "one cut", "probing", repelling=0.3, weight=50)
    for solver in ("auto", "anneal", "bound", "pseudo-bound", "trust-region", "parallel-icm"):
        yield _row(solver, "square", 2_500, "one cut", "frustrated", repelling=0.3, weight=50)
    yield _row("auto", "four hubs", 2_500, "one cut", "frustrated", repelling=0.3, weight=50)
    yield _row("semidefinite", "power law", 250, "one cut", "frustrated", repelling=0.5, weight=100)


def _colouring(solver, sites, n):
    """Neighbours must differ."""
    model = inputs.model(sites, n, 6).replace(pairwise=np.where(np.eye(6), np.inf, 0))
    cut = one_cut(sites, n)
    return Pair(solving(model, solver), lambda: cut() and None)


def _candidates(solver, n):
    """Each site has 6 of 500 labels, most of which its neighbours have too."""
    shape = inputs.square(n)
    labels = (inputs.patches(shape, 490)[..., None] // 4 * 4 + np.arange(6)).astype(np.int32)
    model = mg.Model(mg.Grid(shape), mg.Candidates(labels, inputs.costs(inputs.patches(shape, 6), 6)), weights=20)
    cut = one_cut("square", n)
    return Pair(solving(model, solver), lambda: cut() and None)


def many_labels():
    for solver, beside in (("auto", "bkgco"), ("expansion", "bkgco"), ("trws", "bkgco")):
        for sites in ("square", "1-D", "N x 3", "N x N x 3", "thin mask", "shuffled mesh", "four hubs", "power law"):
            yield _row(solver, sites, 10_000, beside, count=5)
        yield _row(solver, "square", 10_000, beside, "floats", 5, **FLOATS)
        yield _row(solver, "square", 10_000, beside, "strong", 5, weight=200)
        yield _row(solver, "square", 10_000, beside, "weak", 5, weight=3)
        yield _row(solver, "square", 1_000, beside, "capped linear", 256, pairwise=mg.Linear(20), weight=3)
    yield _row("swap", "square", 20_000, "bkgco swap", count=5)
    yield _row("swap", "square", 1_000, "bkgco swap", count=64)
    for solver in ("expansion-shrink", "icm", "fusion", "kovtun", "trw", "bp", "diffusion"):
        for sites in ("square", "four hubs"):
            yield _row(solver, sites, 5_000, "bkgco", count=5)
    for solver in ("dag", "anneal", "lns"):
        yield _row(solver, "square", 2_000, "bkgco", count=5)
    for solver, sites in (("lns", "square"), ("lns", "shuffled mesh"), ("auto", "shuffled mesh")):
        yield Case(f"`{solver}`, {sites}, 6 colours", 1_000, "one cut", partial(_colouring, solver, sites))
    for solver in ("auto", "expansion", "trws"):
        yield Case(f"`{solver}`, `Candidates`", 10_000, "one cut", partial(_candidates, solver))
    yield _row("range", "square", 5_000, "bkgco", "capped linear", 32, pairwise=mg.Linear(6), weight=5)


def exact():
    linear = {"pairwise": mg.Linear(), "weight": 6}
    for sites in ("square", "1-D", "N x 3", "thin mask", "shuffled mesh", "four hubs"):
        yield _row("layered", sites, 4_000, "bkgco", "linear", 16, **linear)
    yield _row("layered", "square", 4_000, "bkgco", "linear, floats", 16, **linear, **FLOATS)
    yield _row("layered", "square", 10_000, "bkgco", "linear", 3, **linear)
    yield _row("layered", "square", 500, "bkgco", "linear", 256, pairwise=mg.Linear(), weight=2)
    yield _row("layered", "square", 2_000, "bkgco swap", "quadratic", 16, pairwise=mg.Quadratic(), weight=2)
    for solver in (mg.Windows(sites=2_000), "coarse-to-fine"):
        for sites in ("square", "shuffled mesh"):
            yield _row(solver, sites, 1_500, "`layered`", "linear", 16, exact=True, **linear)
    yield _row(mg.BitCodes(project=True), "square", 10_000, "bkgco", "projected", 8)
    for sites in ("1-D", "N x 3", "tree"):
        yield _row("elimination", sites, 3_000, "toulbar2", count=4, exact=True)
    yield _row("elimination", "1-D", 500, "bkgco", count=256)
    yield _row("auto", "tree", 3_000, "toulbar2", "tolerance 0", 4, exact=True, tolerance=0)
    for solver, sites in (("combilp", "square"), ("combilp", "shuffled mesh"), ("auto", "square")):
        yield _row(solver, sites, 5_000, "bkgco", "tolerance 0", 5, tolerance=0)


def _with_term(solver, term, n):
    model = inputs.model("square", n)
    bins = inputs.photo(model.topology.size, aspect=1) // 32 @ [64, 8, 1]
    target = np.bincount(bins[: len(bins) // 2].ravel(), minlength=512)
    made = {
        "Entropy": lambda: mg.Entropy(bins, 10),
        "KullbackLeibler": lambda: mg.KullbackLeibler(bins, target, 10 * n),
        "Bhattacharyya": lambda: mg.Bhattacharyya(bins, target, 10 * n),
        "Volume": lambda: mg.Volume(0.3 * n, 100 / n),
        "Convexity": lambda: mg.Convexity(0.1),
        "Perimeter": lambda: mg.Perimeter(model.topology, 20),
    }[term]()
    model = model.replace(terms=[made], weights=0 if term == "Perimeter" else model.weights)
    cut = one_cut("square", n)
    return Pair(solving(model, solver), lambda: cut() and None)


def _with_cliques(solver, kind, n):
    count = 2 if kind == "Factor" else 6
    model = inputs.model("square", n, count, None if kind == "Factor" else mg.Linear(), 6)
    sites = np.arange(model.topology.size // 4 * 4).reshape(-1, 4)
    tables = inputs.rng().integers(0, 30, (len(sites), 2, 2, 2, 2))

    def ours():
        terms = list(map(mg.Factor, sites, tables)) if kind == "Factor" else [getattr(mg, kind)(sites, 10)]
        return mg.minimize(model.replace(terms=terms), solver, threads=1)

    cut = one_cut("square", n)
    return Pair(ours, lambda: cut() and None)


def terms():
    for solver, term in (
        ("bound", "Entropy"),
        ("pseudo-bound", "Entropy"),
        ("auto", "KullbackLeibler"),
        ("auto", "Bhattacharyya"),
        ("auto", "Volume"),
        ("trust-region", "Convexity"),
        ("continuous", "Perimeter"),
    ):
        yield Case(f"`{solver}`, `{term}`", 5_000, "one cut", partial(_with_term, solver, term))
    for solver, kind in (
        ("auto", "Factor"),
        ("qpbo", "Factor"),
        ("trws", "Factor"),
        ("layered", "Spread"),
        ("expansion", "RobustPn"),
    ):
        yield Case(f"`{solver}`, `{kind}`s of 4 sites", 2_000, "one cut", partial(_with_cliques, solver, kind))


TABLES = {
    "`Network`": networks,
    "Two labels": two_labels,
    "Many labels": many_labels,
    "Exact methods": exact,
    "Higher-order terms": terms,
}
