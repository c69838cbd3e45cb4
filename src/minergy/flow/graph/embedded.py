"""Excesses IBFS for kernels that build and cut many small graphs without returning to Python.

The arrays are allocated once, for the largest graph, and each graph uses their first entries. A kernel lists the
edges and calls `connect`. It then writes a pseudoflow as into any `Engine`, and calls `cut`, as often as it likes.
"""

from typing import NamedTuple

import numpy as np

from minergy._arrays import Array, frozen
from minergy._jit import inline, signed
from minergy._jit.vector import LANES
from minergy.flow.graph import eibfs
from minergy.flow.graph.forests import BUCKET, FOREST, NODE, State
from minergy.topology.graph import NEIGHBOUR, sort_arcs


class EmbeddedEngine(NamedTuple):
    """A pseudoflow in int64. Each array has sixteen spare entries, to which vectors may be written.

    Attributes
    ----------
    tails, heads : the ends of the edges.
    capacity, reverse, flow, excess : as in `Engine`, but flat.
    side : after `cut`, 1 on the smallest source side and 0 elsewhere.
    ends, first, neighbours : what `connect` writes. `fixed_ends` and `state` have read-only views of them, as a
        `GraphEngine` has, so that both share their compiled code.
    """

    tails: Array
    heads: Array
    capacity: Array
    reverse: Array
    flow: Array
    excess: Array
    side: Array
    ends: Array
    first: Array
    neighbours: Array
    counts: Array
    fixed_ends: Array
    state: State


def embedded_bytes(nodes: int, edges: int) -> int:
    """What `new_embedded` takes."""
    return (nodes + LANES) * (38 + NODE.itemsize + 2 * BUCKET.itemsize) + (edges + LANES) * (
        40 + 2 * NEIGHBOUR.itemsize
    )


def new_embedded(nodes: int, edges: int) -> EmbeddedEngine:
    """Room for graphs of up to so many nodes and edges."""
    n, m = nodes + LANES, edges + LANES
    limits, flow, excess = np.zeros(2 * m, np.int64), np.zeros(m, np.int64), np.zeros(n, np.int64)
    ends, first, neighbours = np.zeros(2 * m, np.uint32), np.zeros(n, np.uint32), np.zeros(2 * m, NEIGHBOUR)
    state = State(
        frozen(first),
        frozen(neighbours),
        limits=limits,
        against=np.uint32(m),
        flow=flow,
        excess=excess,
        level=np.zeros(n, np.int32),
        flags=np.zeros(n, np.uint8),
        nodes=np.zeros(n, NODE),
        forests=np.zeros(2, FOREST),
        buckets=np.zeros(2 * n, BUCKET),
        queues=np.zeros((4, n), np.uint32),
    )
    tails, heads = np.zeros((2, m), np.uint32)
    scratch = np.zeros(n, np.uint8), ends, first, neighbours, np.zeros(n, np.uint32), frozen(ends)
    return EmbeddedEngine(tails, heads, limits[:m], limits[m:], flow, excess, *scratch, state)


@inline
def connect(engine: EmbeddedEngine, nodes: int, edges: int) -> None:
    """Take note of the first `edges` tails and heads."""
    for node in range(nodes):
        engine.counts[node] = 0
    for edge in range(edges):
        tail, head = engine.tails[edge], engine.heads[edge]
        engine.ends[2 * edge], engine.ends[2 * edge + 1] = tail, head
        engine.counts[tail] += tail != head
        engine.counts[head] += tail != head
    sort_arcs(engine.fixed_ends[: 2 * edges], engine.counts[:nodes], engine.first, engine.neighbours)


@inline
def has_excess(engine: EmbeddedEngine, nodes: int) -> bool:
    """Whether the source side of a cut can hold any node."""
    highest = 0
    for node in range(nodes):
        highest = max(highest, engine.excess[node])
    return highest > 0


@inline
def cut(engine: EmbeddedEngine, nodes: int, edges: int) -> int:
    """Make the flow maximal, and fill `side`. Returns how many nodes it holds."""
    s, count = engine.state, 0
    # A search from fresh forests moves flow before it needs more levels than there are nodes.
    flow, level, buckets = s.flow[:edges], s.level[:nodes], s.buckets[: 2 * (nodes + LANES)]
    s = State(
        s.first,
        s.neighbours,
        s.limits,
        s.against,
        flow,
        s.excess,
        level,
        s.flags,
        s.nodes,
        s.forests,
        buckets,
        s.queues,
    )
    while True:
        eibfs.plant(s, engine.fixed_ends)
        if eibfs.search(s, signed(eibfs.SOURCE), signed(2**62)) == eibfs.DONE:
            break
    for node in range(nodes):
        engine.side[node] = level[node] > 0
        count += level[node] > 0
    return count
