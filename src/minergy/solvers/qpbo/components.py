"""Strongly connected components of a residual graph, ranked so that no arc leads to a higher rank (Tarjan, 1972).

The rank is a component's longest path to a dead end, and then its lowest node. The components and the arcs between
them are the same for every maximum flow, and so is this rank, unlike the order in which the search finds them.

Most edges have room both ways. Union-find first merges their ends, in the order of memory, and the depth-first search,
which misses the cache at every step, sees only the arcs between the merged sets. Each set's lowest node stands for it.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed
from minergy.flow.engine import Engine
from minergy.topology import Graph
from minergy.topology.components import find_leader

BUDGET = 4_000_000  # steps between yields
NEW, CLOSED = 0, -1  # `visit` of nodes that are not on the stack
OUTSIDE = -1  # the leader of a node that takes no part
NODE = np.dtype([(name, np.int32) for name in ("visit", "low", "height", "arc", "parent", "below")], align=True)
ARC = np.dtype([("head", np.int32), ("next", np.int32)], align=True)
SEARCH = np.dtype(
    [(name, np.int64) for name in ("merged", "listed", "arcs", "root", "node", "top", "clock")], align=True
)


class Residual(NamedTuple):
    """A graph's edges, which of them have room along them and against them, and what merging makes of it.

    `arcs` holds linked lists, which start at a leader's `arc` and end in 0.
    """

    ends: Array
    along: Array
    against: Array
    leader: Array
    arcs: Any


@inline
def _leaders(graph: Residual, edge: int) -> tuple[int, int]:
    """Those of the tail and the head. They are equal if the edge does not count."""
    tail, head = signed(graph.ends[2 * edge]), signed(graph.ends[2 * edge + 1])
    if graph.leader[tail] == OUTSIDE or graph.leader[head] == OUTSIDE:
        return tail, tail
    return find_leader(graph.leader, tail), find_leader(graph.leader, head)


@inline
def _merge(graph: Residual, edge: int) -> None:
    if graph.along[edge] and graph.against[edge]:
        a, b = _leaders(graph, edge)
        if a != b:
            graph.leader[max(a, b)] = min(a, b)


@inline
def _list_arc(graph: Residual, nodes: Any, search: Any, edge: int) -> None:
    if graph.along[edge] != graph.against[edge]:
        a, b = _leaders(graph, edge)
        if a != b:
            search.arcs += 1
            arc, node = graph.arcs[search.arcs], nodes[a if graph.along[edge] else b]
            arc.head, arc.next, node.arc = b if graph.along[edge] else a, node.arc, search.arcs


@inline
def _enter(nodes: Any, search: Any, v: int) -> None:
    search.clock += 1
    node = nodes[v]
    node.visit = node.low = search.clock
    node.parent, node.below = search.node, search.top
    search.node = search.top = v


@inline
def _close(nodes: Any, search: Any, rank: Array, root: int) -> None:
    """Take the component of `root` off the stack."""
    height, lowest, v = 0, root, search.top
    while v != nodes[root].below:
        height, lowest, v = max(height, nodes[v].height), min(lowest, v), nodes[v].below
    while search.top != nodes[root].below:
        node, rank[search.top] = nodes[search.top], (height << 32) - lowest
        node.visit, node.height, search.top = CLOSED, height, node.below


@inline
def _advance(arcs: Any, nodes: Any, search: Any, rank: Array) -> None:
    """Follow the current node's next arc, or leave the node if it has no more."""
    node = nodes[search.node]
    if not node.arc:
        if node.low == node.visit:
            _close(nodes, search, rank, search.node)
        search.node = node.parent
        return
    arc = arcs[node.arc]
    other = nodes[arc.head]
    if other.visit == NEW:
        _enter(nodes, search, signed(arc.head))  # the arc is looked at again on the way back
        return
    if other.visit == CLOSED:
        node.height = max(node.height, other.height + 1)
    else:
        node.low = min(node.low, other.low)
    node.arc = arc.next


@kernel
def _search(graph: Residual, roots: Array, nodes: Any, searches: Any, rank: Array, budget: int) -> bool:
    """Go on merging, listing and searching for so many steps. Says whether all is done."""
    search = searches[0]
    for _ in range(budget):
        if search.merged < len(graph.along):
            _merge(graph, search.merged)
            search.merged += 1
        elif search.listed < len(graph.along):
            _list_arc(graph, nodes, search, search.listed)
            search.listed += 1
        elif search.node >= 0:
            _advance(graph.arcs, nodes, search, rank)
        elif search.root == len(roots):
            return True
        else:
            graph.leader[roots[search.root]] = v = find_leader(graph.leader, roots[search.root])
            if nodes[v].visit == NEW:
                _enter(nodes, search, v)
            search.root += 1
    return False


def component_ranks(graph: Graph, engine: Engine, among: Array) -> Generator[None, None, Array]:
    """The rank of each of the nodes `among`, in the part of a symmetric engine's residual graph that they span."""
    flow, capacity, leader = engine.flow[0], engine.capacity[0], np.full(graph.n, OUTSIDE, np.int32)
    leader[among] = among
    residual = Residual(graph.ends, flow < capacity, -flow < capacity, leader, np.empty(len(flow) + 1, ARC))
    nodes, rank, search = np.zeros(graph.n, NODE), np.empty(graph.n, np.int64), np.zeros(1, SEARCH)
    search["node"] = search["top"] = -1
    while not _search(residual, among, nodes, search, rank, BUDGET):
        yield
    ranks: Array = rank[leader[among]]
    return ranks
