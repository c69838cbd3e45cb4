"""Excesses IBFS: maximum pseudoflow on a general graph in O(m n^2).

The two forests of `forests.py` grow a level at a time. Where they meet, flow crosses the bridge and the forests are
repaired. Once a forest cannot grow, no residual path leads from an excess to a deficit.

Reference: Goldberg, Hed, Kaplan, Kohli, Tarjan and Werneck, "Faster and more dynamic maximum flow by incremental
breadth-first search", ESA 2015.
"""

from typing import Any

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed
from minergy.flow.graph.forests import (
    NONE,
    Arc,
    Forest,
    Node,
    State,
    attach,
    enqueue,
    look_ahead,
    orphan,
    repair,
    residual,
    send,
    set_free,
    strand,
    withdraw,
)

SOURCE, SINK, EITHER, IN_STEP = 0, 1, 2, 3
"""Which forest a search grows: one of the two, the one that has had fewer orphans, or each in turn.

The last is for the few small excesses that a nearly maximal flow leaves. A forest that grew alone would span a graph
with hubs in a few levels, and fall apart each time one of its roots ran dry. Forests in step meet while they are small.
"""
DONE, PAUSED, OUT_OF_BUCKETS = 0, 1, 2


@kernel
def plant(s: State, ends: Array) -> None:
    """Start afresh: every imbalance is a root, and only those that border on something else are queued."""
    for v in range(len(s.level)):
        s.level[v] = (s.excess[v] > 0) - (s.excess[v] < 0)
        s.flags[v] = 0
    for edge in range(len(s.flow)):
        tail, head = ends[2 * edge], ends[2 * edge + 1]
        if s.level[tail] != s.level[head]:
            s.flags[tail] = s.flags[head] = 1
    for i in range(len(s.buckets)):
        s.buckets[i].orphan = s.buckets[i].stranded = NONE
    for mirror in range(2):
        forest = s.forests[mirror]
        forest.sign, forest.mirror, forest.top = 1 - 2 * mirror, mirror, 2
        forest.front = forest.back = forest.resume = forest.orphans = forest.stranded = forest.effort = forest.work = 0
    for v in range(len(s.level)):
        if s.flags[v]:
            s.flags[v] = 0
            if s.level[v]:
                enqueue(s, s.forests[int(s.level[v] < 0)], np.uint32(v))
    for forest in s.forests:
        forest.level_end = forest.back


@inline
def _bottleneck(s: State, forest: Forest, v: Node) -> tuple[Any, bool]:
    """How much v's root can send it, and whether that root was there from the start."""
    least = np.int64(2**63 - 1)
    forest.work += forest.sign * s.level[v]
    while s.excess[v] == 0:
        least = min(least, residual(s, signed(s.nodes[v].arc)))
        v = s.nodes[v].parent
    return min(least, forest.sign * s.excess[v]), s.level[v] == forest.sign


@inline
def _augment(s: State, forest: Forest, v: Node, w: Node, arc: Arc) -> None:
    """Send flow over the bridge between v in this forest and w in the other."""
    other = s.forests[forest.mirror ^ 1]
    near, near_is_old = _bottleneck(s, forest, v)
    far, far_is_old = _bottleneck(s, other, w)
    amount = residual(s, arc)
    if not (near_is_old and far_is_old):
        amount = min(amount, near, far)
    if s.excess[v]:
        amount = min(amount, near)
    if s.excess[w]:
        amount = min(amount, far)
    send(s, arc, amount)
    for home, end in ((forest, v), (other, w)):
        if withdraw(s, home, end, amount):
            strand(s, home, end)


@inline
def _grow(s: State, forest: Forest) -> None:
    """Scan the node at the front of the queue, as far as the first bridge."""
    sign, mirror = forest.sign, forest.mirror
    v = look_ahead(s, mirror, forest.front, forest.back)
    level = sign * s.level[v]
    if level == forest.top - 1:
        start = max(forest.resume, s.first[v])
        for i in range(start, s.first[v + 1]):
            w, arc = s.neighbours[i].node, s.neighbours[i].arc ^ mirror
            if sign * s.level[w] <= 0 and residual(s, arc) > 0:
                if s.level[w]:
                    forest.resume = i
                    _augment(s, forest, v, w, arc)
                    return
                attach(s, forest, w, level + 1, v, arc)
        forest.work += s.first[v + 1] - start
    forest.front = forest.front + 1 if forest.front < len(s.level) else 0
    forest.resume = 0
    s.flags[v] ^= 1 + mirror
    if level == forest.top:
        enqueue(s, forest, v)


@kernel
def search(s: State, goal: int, budget: int) -> int:
    """Work until the forest `goal` cannot grow, or about `budget` arcs have been looked at."""
    source, sink = s.forests[SOURCE], s.forests[SINK]
    growing = source if goal != SINK else sink
    budget += source.work + sink.work
    while source.work + sink.work < budget:
        damaged = source if source.orphans or source.stranded else sink
        if damaged.orphans or damaged.stranded:
            repair(s, damaged)
        elif growing.front != growing.level_end:
            _grow(s, growing)
        elif growing.front == growing.back:
            return DONE
        elif 2 * growing.top + 4 > len(s.buckets):
            return OUT_OF_BUCKETS
        else:
            growing.top += 1
            growing.level_end = growing.back
            other = s.forests[growing.mirror ^ 1]
            if (goal == EITHER and other.effort <= growing.effort) or (goal == IN_STEP and other.top <= growing.top):
                growing = other
    return PAUSED


@inline
def _overreaches(s: State, forest: Forest, v: Node, w: Node) -> bool:
    """Whether the forest's invariants forbid a residual arc from v out to w."""
    near, far = forest.sign * s.level[v], forest.sign * s.level[w]
    return bool(near > 0 and not s.flags[v] & (1 + forest.mirror) and not 0 < far <= near + 1)


@kernel
def update(s: State, changed: Array) -> None:
    """Keep the forests after new values at the distinct nodes `changed` and on the edges between them."""
    source, sink = s.forests[SOURCE], s.forests[SINK]
    source.resume = sink.resume = 0
    for v in changed:
        for i in range(s.first[v], s.first[v + 1]):
            w, arc = s.neighbours[i].node, signed(s.neighbours[i].arc)
            if _overreaches(s, source, v, w) or _overreaches(s, sink, w, v):
                amount = residual(s, arc)
                send(s, arc, amount)
                s.excess[v] -= amount
                s.excess[w] += amount
    for v in changed:
        forest, node = s.forests[int(s.level[v] < 0)], s.nodes[v]
        node.current = 0
        if s.level[v] == 0:
            set_free(s, v)
        elif forest.sign * s.excess[v] > 0:
            node.parent = NONE
        elif s.level[v] == forest.sign or node.parent == NONE or residual(s, signed(node.arc)) == 0:
            orphan(s, forest, v)
        else:
            strand(s, forest, v)
