"""The best of two labellings, piece by piece (Möbius et al., 1999).

The variables on which they differ fall into groups that share no table, so each group can choose for itself.
"""

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.model.factor_graph.tables import FactorGraph
from minergy.topology.components import find_leader


@inline
def _unite(leader: Array, change: Array, a: int, b: int) -> int:
    if a >= 0 and a != b:
        leader[a] = b
        change[b] += change[a]
    return b


@kernel
def _cross(tables: FactorGraph, best: Array, other: Array, leader: Array, change: Array) -> float:
    unary, scopes, entries = tables.unary, tables.scopes, tables.entries
    for v in range(len(best)):
        leader[v], change[v] = v, unary.items[unary.first[v] + other[v]] - unary.items[unary.first[v] + best[v]]
    for table in range(len(scopes.first) - 1):
        old, new, root = 0, 0, -1
        for i in range(scopes.first[table], scopes.first[table + 1]):
            v = scopes.items[i]
            size = unary.first[v + 1] - unary.first[v]
            old, new = old * size + best[v], new * size + other[v]
            if best[v] != other[v]:
                root = _unite(leader, change, root, find_leader(leader, v))
        if root >= 0:
            change[root] += entries.items[entries.first[table] + new] - entries.items[entries.first[table] + old]
    saved = 0.0
    for v in range(len(best)):
        if change[find_leader(leader, v)] <= 0:
            best[v] = other[v]
            saved -= change[v] if leader[v] == v else 0
    return saved


def absorb(tables: FactorGraph, best: Array, other: Array) -> float:
    """Write into `best` every piece of `other` that is no worse, and return the energy saved."""
    return _cross(tables, best, other, np.empty(len(best), np.int64), np.empty(len(best)))
