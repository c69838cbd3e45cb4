"""Find cycles around which the beliefs contradict each other (Sontag, Choe and Li, 2012).

A *question* asks whether a site has one particular label. An edge's belief prefers the answers at its ends to be
equal or to differ, by some strength. A cycle with an odd number of "differ" is frustrated, and making its edges
agree on a joint labelling raises the bound by about its least strength.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.model.factor_graph.scopes import as_lists
from minergy.solvers.messages.cluster_tables import ClusterTables
from minergy.solvers.messages.links import Scope
from minergy.solvers.messages.srmp import FORBIDDEN
from minergy.topology.components import find_leader

QUESTIONS = 3
"""Each site is asked about so many of its best labels."""
HORIZON = 1000
"""A search for one cycle gives up after so many questions."""


class Signed(NamedTuple):
    """Edges between questions, strongest first, and scratch space.

    A *state* is 2 * question + answer. Edge e has arcs 2e and 2e + 1; `heads` holds the state that each leads to
    from answer 0, and `following` links the arcs of one question, starting from `first`.
    """

    heads: Array
    first: Array
    following: Array
    leaders: Array
    came_from: Array
    queue: Array


@kernel
def _weigh(beliefs: Array, pairs: Array, asked: Array, strengths: Array) -> None:
    """How much dearer different answers are than equal ones. `pairs` holds a start, two sites and their sizes."""
    for pair in range(len(pairs)):
        start, p, q, rows, columns = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2], pairs[pair, 3], pairs[pair, 4]
        for a in range(1 if rows == 2 else min(rows, QUESTIONS)):
            for b in range(1 if columns == 2 else min(columns, QUESTIONS)):
                equal = different = FORBIDDEN
                for i in range(rows):
                    for j in range(columns):
                        if (i == asked[p, a]) == (j == asked[q, b]):
                            equal = min(equal, beliefs[start + i * columns + j])
                        else:
                            different = min(different, beliefs[start + i * columns + j])
                strengths[pair, a, b] = different - equal


@inline
def _shortest_path(g: Signed, start: int, goal: int, out: Array, used: int) -> int:
    """Append the questions on a shortest path between two states and then -1, and return the new length."""
    g.queue[0], g.came_from[start], done, queued = start, start, 0, 1
    while done < min(queued, HORIZON) and g.came_from[goal] < 0:
        state, done = g.queue[done], done + 1
        arc = g.first[state >> 1]
        while arc >= 0:
            reached = g.heads[arc] ^ (state & 1)
            if g.came_from[reached] < 0:
                g.queue[queued], g.came_from[reached], queued = reached, state, queued + 1
            arc = g.following[arc]
    if g.came_from[goal] >= 0:
        while goal != start:
            out[used], goal, used = goal >> 1, g.came_from[goal], used + 1
        out[used], out[used + 1], used = start >> 1, -1, used + 2
    for i in range(queued):
        g.came_from[g.queue[i]] = -1
    return used


@kernel
def _search(g: Signed, most: int, out: Array) -> int:
    """Join the edges one by one. One that contradicts the stronger ones closes a cycle, and is left out."""
    used = 0
    for arc in range(0, len(g.heads), 2):
        tail, head = g.heads[arc + 1] & ~1, g.heads[arc]
        if find_leader(g.leaders, tail) == find_leader(g.leaders, head ^ 1):
            used, most = _shortest_path(g, tail, head ^ 1, out, used), most - 1
            if most == 0 or used + HORIZON + 2 >= len(out):
                break
        else:
            for answer in range(2):
                g.leaders[find_leader(g.leaders, tail ^ answer)] = find_leader(g.leaders, head ^ answer)
            g.following[arc], g.first[tail >> 1] = g.first[tail >> 1], arc
            g.following[arc + 1], g.first[head >> 1] = g.first[head >> 1], arc + 1
    return used


def _open_pairs(clusters: ClusterTables) -> Array:
    """The start, the sites and their sizes of each table over two sites that both have a choice."""
    first, members = clusters.scopes.lists
    ends = members[first[tables := np.flatnonzero(np.diff(first) == 2), None] + np.arange(2)]
    pairs = np.column_stack([clusters.g.starts[tables], ends, clusters.sizes[ends]])
    return np.ascontiguousarray(pairs[pairs[:, 3:].min(axis=1) > 1])


def frustrated_cycles(clusters: ClusterTables, beliefs: Array, most: int, weakest: float) -> list[list[int]]:
    """The sites around up to `most` short frustrated cycles, strongest first, of strength above `weakest`."""
    pairs, count = _open_pairs(clusters), QUESTIONS * len(clusters.sizes)
    own = clusters.per_choice(beliefs)
    strengths = np.zeros((len(pairs), QUESTIONS, QUESTIONS), np.int64)
    _weigh(beliefs, pairs, np.argsort(own, axis=1, kind="stable"), strengths)
    strong = np.flatnonzero(np.abs(strengths) > weakest)
    strong = strong[np.argsort(-np.abs(strengths.flat[strong]), kind="stable")]
    pair, a, b = np.unravel_index(strong, strengths.shape)
    questions = np.stack([QUESTIONS * pairs[pair, 1] + a, QUESTIONS * pairs[pair, 2] + b], axis=1)
    heads = (2 * questions + (strengths.flat[strong] < 0)[:, None]).ravel()
    unseen, states = np.full(2 * count, -1), np.arange(2 * count)
    out = np.empty(32 * most + 2 * HORIZON, np.int64)
    used = _search(Signed(heads, unseen[:count].copy(), heads.copy(), states, unseen, states.copy()), most, out)
    return [(cycle[:-1] // QUESTIONS).tolist() for cycle in np.split(out[:used], np.flatnonzero(out[:used] < 0) + 1)]


def short_cycles(clusters: ClusterTables, beliefs: Array, slack: float) -> Iterator[list[int]]:
    """The triangles and squares, such as a grid's faces, of sites that have a second label within `slack`.

    These can be inconsistent in ways that no single questions show.
    """
    tied, pairs = (clusters.per_choice(beliefs) <= slack).sum(axis=1) > 1, _open_pairs(clusters)
    return triangles_and_squares(pairs[tied[pairs[:, 1:3]].all(axis=1), 1:3])


def triangles_and_squares(edges: Array) -> Iterator[list[int]]:
    """The sites around each cycle of three or four of these edges, from the lowest on."""
    neighbours: dict[int, set[int]] = defaultdict(set)
    for p, q in edges.tolist():
        neighbours[p].add(q)
        neighbours[q].add(p)
    for p in sorted(neighbours):
        for q, r in combinations(sorted(q for q in neighbours[p] if q > p), 2):
            if r in neighbours[q]:
                yield [p, q, r]
            else:
                yield from ([p, q, s, r] for s in sorted(neighbours[q] & neighbours[r]) if s > p)


def triangulate(cycle: list[int]) -> Iterator[Scope]:
    """Triangles that fill a cycle, each after its sides. Halving it in rounds keeps their paths short."""
    while len(cycle) > 2:
        for i in range(0, len(cycle) - 1, 2):
            corners = sorted({cycle[i], cycle[i + 1], cycle[(i + 2) % len(cycle)]})
            if len(corners) == 3:
                yield from combinations(corners, 2)
                yield tuple(corners)
        cycle = cycle[::2]


def new_triangles(clusters: ClusterTables, beliefs: Array, gap: float) -> list[Scope]:
    """The tables to add next, to close a gap that is given in the tables' units."""
    most = len(clusters.sizes) // 8 + 20
    found = _lacking(clusters, frustrated_cycles(clusters, beliefs, most, gap / most / 1000))
    return found or _lacking(clusters, islice(short_cycles(clusters, beliefs, gap / most), 64 * most))


def _lacking(clusters: ClusterTables, cycles: Iterable[list[int]]) -> list[Scope]:
    """The tables that these cycles need, as far as they do not make a round more than twice as long."""
    room, scopes = clusters.effort // 3 + 10**4, {}
    for cycle in cycles:
        needed = list(triangulate(cycle))
        for scope, table in zip(needed, clusters.scopes.find(as_lists(needed)).tolist(), strict=True):
            if table < 0 and scope not in scopes:
                scopes[scope] = True
                room -= math.prod(clusters.sizes.item(p) for p in scope)
        if room < 0:
            break
    return list(scopes)
