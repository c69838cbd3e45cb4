import numpy as np
import pytest

from minergy._finish import finish
from minergy.flow.graph.engine import GraphEngine
from minergy.solvers.qpbo import components
from minergy.topology import Graph


def plain_ranks(n, arcs, among):
    """From the transitive closure: each node's longest chain of components, and the lowest node of its own."""
    reaches = np.eye(n, dtype=bool)
    reaches[tuple(arcs.T)] = True
    reaches = reaches[np.ix_(among, among)]
    for k in range(len(among)):
        reaches |= reaches[:, k, None] & reaches[k]
    heights = np.zeros(len(among), np.int64)
    for _ in among:
        heights = np.where(reaches & ~reaches.T, heights + 1, 0).max(axis=1)
    return (heights << 32) - among[(reaches & reaches.T).argmax(axis=1)]


@pytest.mark.parametrize("budget", [3, 10**6])
def test_ranks_are_those_of_the_transitive_closure(budget, monkeypatch):
    monkeypatch.setattr(components, "BUDGET", budget)
    rng = np.random.default_rng(0)
    for _ in range(100):
        n = rng.integers(1, 30)
        graph = Graph(n, rng.integers(n, size=(rng.integers(3 * n), 2)))
        engine = GraphEngine(graph, np.dtype(np.int32), symmetric=True)
        capacity = engine.capacity[0] = rng.integers(3, size=len(graph.edges))
        flow = engine.flow[0] = rng.integers(-capacity, capacity + 1)
        arcs = np.r_[graph.edges[flow < capacity], graph.edges[-flow < capacity, ::-1]]
        among = np.union1d(np.flatnonzero(rng.random(n) < 0.8), [0])
        assert np.array_equal(finish(components.component_ranks(graph, engine, among)), plain_ranks(n, arcs, among))
