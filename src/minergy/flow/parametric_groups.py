"""The bookkeeping of a parametric cut: groups of nodes whose thresholds are still open, and the edges inside them.

A group is connected, and all its thresholds lie in one interval. An edge between two groups is cut in a known
direction at every level that matters to either, so it lives on only in the balances of its ends.
"""

from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.topology.components import find_leader

EDGE = np.dtype([("slot", np.uint32), ("tail", np.uint32), ("head", np.uint32)], align=True)
SOURCE, SINK, BOTH = 1, 2, 3


class Groups(NamedTuple):
    """Per node, except for `capacity` and `reverse`, which are per slot. A group goes by its first node, the root.

    Attributes
    ----------
    level : where the node's group is cut next; its threshold once the group is closed.
    low, high : the interval that holds the threshold.
    total, weight, sides : at a root, the group's sum of balances, its sum of slopes, and the sides that it lies on.
    is_open : whether the threshold is still sought.
    """

    capacity: Array
    reverse: Array
    balance: Array
    slope: Array
    level: Array
    low: Array
    high: Array
    root: Array
    total: Array
    weight: Array
    sides: Array
    is_open: Array


@kernel
def list_edges(joined: Array, steps: Array, ends: Array, edges: Array) -> None:
    """The slots that are joined. A grid gives `steps`, and its edges go node by node; a graph gives `ends`."""
    count, rows = 0, max(len(steps), 1)
    width = len(joined) // rows
    for i in range(width):
        for k in range(rows):
            if joined[k * width + i]:
                edges[count].slot = k * width + i
                edges[count].tail = i if len(steps) else ends[2 * i]
                edges[count].head = i + steps[k] if len(steps) else ends[2 * i + 1]
                count += 1


@kernel
def close_whole(g: Groups, nodes: Array, side: Array, closing: int) -> int:
    """Narrow the intervals by a cut, and close the nodes on the side `closing`, or else the groups left whole.

    Moves the nodes that stay open to the front, each a group of its own, and returns their number.
    """
    for p in nodes:
        g.sides[g.root[p]] |= SOURCE if side[p] else SINK
    count = 0
    for p in nodes:
        if side[p]:
            g.low[p] = g.level[p]
        else:
            g.high[p] = g.level[p]
        g.is_open[p] = closing != (SOURCE if side[p] else SINK) if closing else g.sides[g.root[p]] == BOTH
        g.root[p], nodes[count] = p, p
        count += g.is_open[p]
    for i in range(count):
        g.sides[nodes[i]] = 0
    return count


@kernel
def sever(g: Groups, edges: Array, side: Array, severed: Array) -> tuple[int, int]:
    """Fold the cut edges into balances and list them in `severed`; join groups by the open ones that remain.

    Moves those to the front, and returns the numbers of both kinds.
    """
    kept = cut = 0
    for i in range(len(edges)):
        slot, tail, head = edges[i].slot, edges[i].tail, edges[i].head
        if side[tail] != side[head]:
            if g.is_open[tail] or g.is_open[head]:
                flow = g.capacity[slot] if side[tail] else -g.reverse[slot]
                g.balance[tail] -= flow
                g.balance[head] += flow
                severed[cut] = edges[i]
                cut += 1
        elif g.is_open[tail]:
            edges[kept] = edges[i]
            kept += 1
            if g.root[tail] != g.root[head]:
                a, b = find_leader(g.root, tail), find_leader(g.root, head)
                g.root[max(a, b)] = min(a, b)
    return kept, cut


@kernel
def choose_levels(g: Groups, nodes: Array) -> None:
    """Give each group the level at which all of it and none of it cost the same."""
    for p in nodes:
        root = g.root[p] = g.root[g.root[p]]  # a root comes before its group
        if root == p:
            g.total[p] = g.weight[p] = 0.0
        g.total[root] += g.balance[p]
        g.weight[root] += g.slope[p]
    for p in nodes:
        if g.root[p] == p:
            # Only rounding can leave the interval, or leave a group without slope.
            even = g.total[p] / g.weight[p] if g.weight[p] else np.inf if g.total[p] > 0 else -np.inf
            g.level[p] = min(max(even, g.low[p]), g.high[p])
        else:
            g.level[p] = g.level[g.root[p]]


@inline
def terminal(g: Groups, p: int) -> float:
    """source - sink at the node's level."""
    balance: float = g.balance[p]
    return balance if g.slope[p] == 0 or abs(balance) == np.inf else balance - g.level[p] * g.slope[p]


@kernel
def write_terminals(g: Groups, nodes: Array, out: Array) -> None:
    for p in nodes:
        out[p] = terminal(g, p)


@kernel
def move_terminals(
    g: Groups, nodes: Array, first: float, second: float, limit: float, loaded: Array, excess: Array
) -> None:
    """Book the change from the terminals that an engine was `loaded` with as excess. Closed nodes get none."""
    for p in nodes:
        if g.is_open[p]:
            units = int(min(max(terminal(g, p) * first * second, -limit), limit))
            if units == 0 and g.slope[p] == 0:  # no level will ever make up for a sign that is lost
                units = int(np.sign(g.balance[p]))
            excess[p] += units - loaded[p]
            loaded[p] = units
        else:
            excess[p] = 0


@kernel
def detach(severed: Array, capacity: Array, reverse: Array, flow: Array, loaded: Array) -> None:
    """Take saturated edges out of an engine. Their flow becomes part of the terminals, so no excess changes."""
    for i in range(len(severed)):
        k, place = divmod(severed[i].slot, np.uint32(flow.shape[1]))
        loaded[severed[i].tail] -= flow[k, place]
        loaded[severed[i].head] += flow[k, place]
        capacity[k, place] = reverse[k, place] = flow[k, place] = 0
