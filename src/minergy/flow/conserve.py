"""From a maximal pseudoflow to a maximum flow.

A surplus goes back the way it came, until it reaches nodes that send out more than they receive. Where those are
near, a few sweeps over the edges do it all. For the rest, a depth-first search upstream cancels the flow's cycles and
sorts the nodes, so that each is then visited once, with all that it has to pass on. A shortfall is the same with the
flow reversed.

Reference: Cherkassky and Goldberg, "On implementing the push-relabel method for the maximum flow problem", 1997.
"""

from typing import NamedTuple

import numpy as np

from minergy._arrays import Array, for_kernel
from minergy._jit import inline, kernel, unsigned

BUDGET = 2_000_000  # steps between returns to Python, where Ctrl-C arrives
SWEEPS = 20  # together about half as long as the search
UNSEEN, ON_PATH, SORTED = 0, 1, 2


class _State(NamedTuple):
    tails: Array
    heads: Array
    flow: Array
    surplus: Array  # negative where a node can take some back
    first: Array  # the edges that carry flow into a node are a linked list, which ends with -1
    following: Array
    current: Array  # the edge of that list by which the search leaves the node
    mark: Array
    path: Array
    order: Array  # upstream nodes first


class _Pseudoflow(NamedTuple):
    tails: Array
    heads: Array
    flow: Array
    excess: Array
    balance: Array
    is_off: Array  # whether a node has a surplus or a shortfall


@inline
def _surplus(p: _Pseudoflow, v: int) -> int:
    return int(p.excess[v] - max(p.balance[v], 0))


@inline
def _shortfall(p: _Pseudoflow, v: int) -> int:
    return int(min(p.balance[v], 0) - p.excess[v])


@kernel
def _sweep(p: _Pseudoflow, start: int, stop: int, backwards: bool) -> None:
    """Take back from each edge what its receiver has too much, or its sender too little."""
    for i in range(start, stop):
        edge = unsigned(len(p.flow) - 1 - i if backwards else i)
        tail, head = unsigned(p.tails[edge]), unsigned(p.heads[edge])
        if p.is_off[tail] | p.is_off[head]:
            along = max(_surplus(p, head), _shortfall(p, tail), 0)
            against = max(_surplus(p, tail), _shortfall(p, head), 0)
            amount = max(min(p.flow[edge], along), -against)
            p.flow[edge] -= amount
            p.excess[tail] += amount
            p.excess[head] -= amount
            for v in (tail, head):
                p.is_off[v] = max(_surplus(p, v), _shortfall(p, v)) > 0


@kernel
def _link(s: _State, start: int, stop: int) -> None:
    for edge in range(start, stop):
        if s.flow[edge]:
            receiver = s.heads[edge] if s.flow[edge] > 0 else s.tails[edge]
            s.following[edge] = s.first[receiver]
            s.first[receiver] = s.current[receiver] = edge


@inline
def _sender(s: _State, edge: int) -> int:
    return int(s.tails[edge] if s.flow[edge] > 0 else s.heads[edge])


@inline
def _shrink(s: _State, edge: int, amount: int) -> None:
    s.flow[edge] -= amount if s.flow[edge] > 0 else -amount


@inline
def _cancel_cycle(s: _State, depth: int, closing: int) -> tuple[int, int]:
    """Empty an edge of the cycle from `closing` to the path's end. Returns the depth that is left, and its length."""
    start = depth - 1
    amount = abs(s.flow[s.current[s.path[start]]])
    while s.path[start] != closing:
        start -= 1
        amount = min(amount, abs(s.flow[s.current[s.path[start]]]))
    kept = depth
    for i in range(start, depth):
        edge = s.current[s.path[i]]
        _shrink(s, edge, amount)
        if i >= kept:
            s.mark[s.path[i]] = UNSEEN
        elif s.flow[edge] == 0:
            kept = i + 1
    return kept, depth - start


@kernel
def _sort(s: _State, root: int, depth: int, count: int, budget: int) -> tuple[int, int, int]:
    """Search upstream from each surplus in turn. Takes and returns the next root, the path's and the order's length."""
    while budget > 0 and root < len(s.mark):
        budget -= 1
        if depth == 0:
            if s.surplus[root] > 0 and s.mark[root] == UNSEEN:
                s.path[0], s.mark[root], depth = root, ON_PATH, 1
            else:
                root += 1
            continue
        v = s.path[depth - 1]
        edge = s.current[v]
        if edge < 0:
            s.order[count], s.mark[v] = v, SORTED
            count, depth = count + 1, depth - 1
            continue
        sender = _sender(s, edge)
        if s.flow[edge] == 0 or s.mark[sender] == SORTED:
            s.current[v] = s.following[edge]
        elif s.mark[sender] == UNSEEN:
            s.path[depth], s.mark[sender] = sender, ON_PATH
            depth += 1
        else:
            depth, length = _cancel_cycle(s, depth, sender)
            budget -= length
    return root, depth, count


@kernel
def _send_back(s: _State, start: int, stop: int) -> None:
    for i in range(stop - 1, start - 1, -1):
        v = s.order[i]
        left, edge = s.surplus[v], s.first[v]
        while left > 0 and edge >= 0:
            amount = min(left, abs(s.flow[edge]))
            s.surplus[_sender(s, edge)] += amount
            _shrink(s, edge, amount)
            left, edge = left - amount, s.following[edge]


def _return_surplus(tails: Array, heads: Array, flow: Array, surplus: Array) -> None:
    if surplus.max(initial=0) <= 0:
        return
    n, m = len(surplus), len(flow)
    first, current = np.full((2, n), -1, np.int64)
    path, order = np.zeros((2, n), np.int64)
    following, mark = np.empty(m, np.int64), np.zeros(n, np.uint8)
    state = _State(tails, heads, flow, surplus, first, following, current, mark, path, order)
    for start in range(0, m, BUDGET):
        _link(state, start, min(start + BUDGET, m))
    root = depth = count = 0
    while root < n:
        root, depth, count = _sort(state, root, depth, count, BUDGET)
    for stop in range(count, 0, -BUDGET):
        _send_back(state, max(stop - BUDGET, 0), stop)


def conserve(tails: Array, heads: Array, flow: Array, excess: Array, balance: Array) -> None:
    """Shrink `flow` in place until each node's net outflow lies between 0 and its balance.

    Parameters
    ----------
    tails, heads, flow : one entry per edge. The flow is int64, and negative where it runs from head to tail.
    excess, balance : one entry per node, as the engine holds them after `solve`.
    """
    tails, heads, balance = (for_kernel(values, np.int64) for values in (tails, heads, balance))
    is_off = (excess > balance.clip(min=0)) | (excess < balance.clip(max=0))
    p = _Pseudoflow(tails, heads, flow, excess.astype(np.int64), balance, is_off)
    for sweep in range(SWEEPS):
        for start in range(0, len(flow), BUDGET):
            _sweep(p, start, min(start + BUDGET, len(flow)), sweep % 2 == 1)
        if not is_off.any():
            return
    _return_surplus(tails, heads, flow, p.excess - np.maximum(balance, 0))
    _return_surplus(heads, tails, flow, np.minimum(balance, 0) - p.excess)
