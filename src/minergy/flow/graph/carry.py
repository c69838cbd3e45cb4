"""Carrying every imbalance of a long graph towards the root of a spanning tree.

On a chain or a strip with heavy edges, push-relabel needs a round for each deficit that lies behind another. One pass
from the leaves to the root merges them all. On a tree the result is a maximum flow: whatever stays behind at a node is
cut off by the saturated edge to its parent.
"""

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed
from minergy.flow.graph.forests import NONE, State, residual, send

ORDER, UPWARD = 0, 1  # rows of `State.queues`: the nodes in breadth-first order, and the arc from each to its parent


@inline
def _span(s: State) -> int:
    """Find a breadth-first spanning forest, and return its depth."""
    depth, read, write, deepest = s.level, 0, 0, 0
    for v in range(len(depth)):
        depth[v] = 0
    for root in range(len(depth)):
        if not depth[root]:
            depth[root], s.queues[ORDER, write], s.queues[UPWARD, root] = 1, root, NONE
            write += 1
        while read < write:
            v, read = s.queues[ORDER, read], read + 1
            deepest = max(deepest, depth[v])
            for i in range(s.first[v], s.first[v + 1]):
                w = s.neighbours[i].node
                if not depth[w]:
                    depth[w], s.queues[ORDER, write], s.queues[UPWARD, w] = depth[v] + 1, w, s.neighbours[i].arc ^ 1
                    write += 1
    return deepest


@kernel
def carry_if_long(s: State, ends: Array, long: int) -> int:
    """Return the forest's depth. If that reaches `long`, pass each imbalance to the parent as far as it fits."""
    depth = _span(s)
    if depth < long:
        return depth
    for i in range(len(s.level) - 1, -1, -1):
        v = s.queues[ORDER, i]
        if s.queues[UPWARD, v] != NONE:
            arc = signed(s.queues[UPWARD, v])
            amount = max(min(s.excess[v], residual(s, arc)), -residual(s, arc ^ 1))
            send(s, arc, amount)
            s.excess[v] -= amount
            s.excess[ends[arc ^ 1]] += amount
    return depth
