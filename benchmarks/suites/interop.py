"""`minimum_cut` beside SciPy and NetworkX, from their own structures to the cut's value."""

from functools import partial

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

import minergy as mg
from benchmarks.harness import Table, duration, race, times


def pixels(side, rng):
    """A noisy disc on four neighbours, with the source and the sink as the last two nodes."""
    _, tails, heads = mg.Grid((side, side)).edge_list()
    n, inside = side * side, np.hypot(*(np.indices((side, side)) - side / 2)) < side / 3
    pull, sites = np.rint(rng.normal(40 * inside - 20, 40)).ravel(), np.arange(n)
    rows, columns = (
        np.r_[tails, heads, np.where(pull > 0, n, sites)],
        np.r_[heads, tails, np.where(pull > 0, sites, n + 1)],
    )
    return csr_array((np.r_[np.full(2 * len(tails), 25), abs(pull)].astype(np.int32), (rows, columns)), (n + 2, n + 2))


def scattered(n, rng):
    """Eight random arcs a node, between a source and a sink that have as few."""
    return csr_array((rng.integers(1, 100, 8 * n, np.int32), tuple(rng.integers(0, n, (2, 8 * n)))), (n, n))


def tables():
    rng, table = (
        np.random.default_rng(0),
        Table("Between two nodes", ["Graph", "Arcs", "Peer", "minergy", "Peer's", "Speed"]),
    )
    for name, make, sizes in ("Pixels", pixels, (400, 60)), ("Random", scattered, (100_000, 3000)):
        for peer, size in zip(("SciPy", "NetworkX"), sizes, strict=True):
            matrix = make(size, rng)
            ends = matrix.shape[0] - 2, matrix.shape[0] - 1
            graph = matrix if peer == "SciPy" else nx.from_scipy_sparse_array(matrix, False, nx.DiGraph, "capacity")
            rival = maximum_flow if peer == "SciPy" else nx.minimum_cut
            (ours, cut), (theirs, answer) = race(partial(mg.minimum_cut, graph, *ends), partial(rival, graph, *ends))
            assert cut.value == (answer.flow_value if peer == "SciPy" else answer[0])
            table.add(name, f"{matrix.nnz:,}", peer, duration(ours), duration(theirs), times(theirs / ours))
    yield table
