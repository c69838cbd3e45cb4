"""SRMP on sites, edges and *faces*, which are cycles of three or four edges (Kolmogorov, 2015).

Problem: bound a pairwise energy from below, by the relaxation in which each face agrees on a joint labelling.

A face has no table of its own, which would take K⁴ entries for K labels. It holds a *share* of each of its edges'
tables, and its min-marginal on one edge is the min-plus product of the others. A site likewise holds a share of each
of its edges. What is left of an edge is its given table less all shares, so the shares are the only state.

Invariant: costs are whole numbers in float64, and no share passes `limit`, so all sums are exact. Whatever the shares
are, the minima that one pass finds add up to a bound, and no step of a pass lowers any of them.
"""

from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy._jit.short import load_short, store_short
from minergy._jit.vector import LANES, least, like, load, lowest, most, store
from minergy.model.factor_graph.tables import Lists

GROUP = 4
"""Each site has a multiple of so many labels, so a table fills whole vectors."""
_GROUP = (0,) * GROUP
_ROUNDER = 1.5 * 2.0**52  # adding this leaves no bits for a fraction


class Complex(NamedTuple):
    """Sites, edges in the order of their earlier ends, and the *sides* of faces, each of which lies along one edge.

    Attributes
    ----------
    unary, tables : the given costs. The rows of an edge's table belong to its earlier end.
    ends : the sites of edge e are at 2e and 2e + 1.
    ends_at, sides_of : the places in `ends` that hold each site, and the sides along each edge.
    edge_of : the edge of each side.
    turns : (sides, 2), the next side of the face beyond each end.
    ahead : (sides, 2), whether the face comes up again later in a pass forwards, and in one backwards.
    shares, starts : the share of end i starts at `starts[i]`, and those of the sides follow.
    scratch : room for three tables, each of `room` entries.
    """

    unary: Lists
    tables: Lists
    ends: Array
    ends_at: Lists
    sides_of: Lists
    edge_of: Array
    turns: Array
    ahead: Array
    shares: Array
    starts: Array
    limit: float
    scratch: Array
    room: int


@inline
def _labels(g: Complex, site: int) -> int:
    return int(g.unary.first[unsigned(site + 1)] - g.unary.first[unsigned(site)])


@inline
def _cross(g: Complex, side: int, site: int) -> tuple[int, int, int, int, int]:
    """Go along a side from one end: the other end, the next side, and the start and the two strides of its share."""
    edge = g.edge_of[unsigned(side)]
    early, late, start = g.ends[unsigned(2 * edge)], g.ends[unsigned(2 * edge + 1)], g.starts[len(g.ends) + side]
    if site == early:
        return late, g.turns[unsigned(side), 1], start, _labels(g, late), 1
    return early, g.turns[unsigned(side), 0], start, 1, _labels(g, late)


@inline
def _path(g: Complex, side: int, early: int, late: int) -> int:
    """The least cost of a face's other sides, for each pair of labels on this one. Returns its place in the scratch."""
    work, shares, width, source, target = g.scratch, g.shares, _labels(g, late), g.room, 2 * g.room
    site, side, start, here, there = _cross(g, g.turns[unsigned(side), 1], late)
    for a in range(_labels(g, site)):
        for b in range(width):
            work[unsigned(source + a * width + b)] = shares[unsigned(start + a * there + b * here)]
    while site != early:
        inner = _labels(g, site)
        site, side, start, here, there = _cross(g, side, site)
        for at in range(0, _labels(g, site) * width, LANES):
            store(work, target + at, like(np.inf, work))
        for a in range(_labels(g, site)):
            for k in range(0, inner, GROUP):
                at, row, out = start + a * there + k * here, source + k * width, target + a * width
                first, second = shares[unsigned(at)], shares[unsigned(at + here)]
                third, fourth = shares[unsigned(at + 2 * here)], shares[unsigned(at + 3 * here)]
                for b in range(0, width, GROUP):
                    one = least(
                        load_short(work, row + b, _GROUP) + first, load_short(work, row + width + b, _GROUP) + second
                    )
                    other = least(
                        load_short(work, row + 2 * width + b, _GROUP) + third,
                        load_short(work, row + 3 * width + b, _GROUP) + fourth,
                    )
                    store_short(work, out + b, least(load_short(work, out + b, _GROUP), least(one, other)), _GROUP)
        source, target = target, source
    return source


@inline
def _collect(g: Complex, side: int, early: int, late: int, size: int) -> int:
    """Give a face's min-marginal back to one of its edges, and return the face's minimum."""
    path, start, lows = _path(g, side, early, late), g.starts[len(g.ends) + side], like(np.inf, g.shares)
    for at in range(0, size, LANES):
        lows = least(lows, load(g.shares, start + at) + load(g.scratch, path + at))
    low = lowest(lows)
    for at in range(0, size, LANES):
        store(g.shares, start + at, most(like(low, lows) - load(g.scratch, path + at), -g.limit))
    return int(low)


@inline
def _visit_edge(g: Complex, edge: int, backwards: int) -> int:
    """Collect from the faces behind, and divide among those ahead and the next site. Returns the minima found."""
    early, late, work, shares = g.ends[2 * edge], g.ends[2 * edge + 1], g.scratch, g.shares
    height, width, rows, columns = _labels(g, early), _labels(g, late), g.starts[2 * edge], g.starts[2 * edge + 1]
    size, first, stop, given, total = height * width, g.sides_of.first[edge], g.sides_of.first[edge + 1], 0, 0
    for a in range(height):
        for b in range(0, width, GROUP):
            costs = load_short(g.tables.items, g.tables.first[edge] + a * width + b, _GROUP)
            costs = costs - load_short(shares, columns + b, _GROUP) - shares[unsigned(rows + a)]
            store_short(work, a * width + b, costs, _GROUP)
    for k in range(first, stop):
        side = g.sides_of.items[k]
        given += g.ahead[side, backwards]
        if g.ahead[side, 1 - backwards]:
            total += _collect(g, side, early, late, size) * (1 - g.ahead[side, backwards])
        for at in range(0, size, LANES):
            store(work, at, load(work, at) - load(shares, g.starts[len(g.ends) + side] + at))
    lows = like(np.inf, work)
    for at in range(0, size, LANES):
        lows = least(lows, load(work, at))
    low, fraction = lowest(lows), 1 / (max(given, stop - first - given) + 1)
    for at in range(0, size, LANES):
        excess = load(work, at) - low
        share = (excess * fraction - 0.5 + _ROUNDER) - _ROUNDER
        store(work, at, excess - share * float(given))
        for k in range(first, stop):
            side = g.sides_of.items[unsigned(k)]
            if g.ahead[unsigned(side), backwards]:
                place = g.starts[unsigned(len(g.ends) + side)] + at
                store(shares, place, least(load(shares, place) + share, g.limit))
    start, count, others, own, apart = columns, width, height, 1, width
    if backwards:
        start, count, others, own, apart = rows, height, width, width, 1
    for a in range(count):
        rest = np.inf
        for b in range(others):
            rest = min(rest, work[unsigned(a * own + b * apart)])
        shares[unsigned(start + a)] = min(shares[unsigned(start + a)] + rest, g.limit)
    return total + int(low)


@inline
def _visit_site(g: Complex, site: int, backwards: int, beliefs: Array) -> int:
    """Note the site's belief above its minimum, and divide it among the edges ahead. Returns that minimum."""
    first, stop, start, count = g.ends_at.first[site], g.ends_at.first[site + 1], g.unary.first[site], _labels(g, site)
    given, low = 0, np.inf
    for a in range(count):
        belief = g.unary.items[start + a]
        for k in range(first, stop):
            belief += g.shares[g.starts[g.ends_at.items[k]] + a]
        beliefs[start + a], low = belief, min(low, belief)
    for k in range(first, stop):
        given += g.ends_at.items[k] % 2 == backwards
    for a in range(count):
        beliefs[start + a] -= low
        share = np.floor(beliefs[start + a] / max(given, stop - first - given, 1))
        for k in range(first, stop):
            end = g.ends_at.items[k]
            if end % 2 == backwards:
                g.shares[g.starts[end] + a] = max(g.shares[g.starts[end] + a] - share, -g.limit)
    return int(low)


@kernel
def sweep(g: Complex, order: Array, backwards: int, beliefs: Array) -> int:
    """Visit edges, and sites, which `order` holds as -1 - site. Returns the sum of the minima that they found."""
    total = 0
    for position in range(len(order)):
        item = order[len(order) - 1 - position if backwards else position]
        total += _visit_edge(g, item, backwards) if item >= 0 else _visit_site(g, -1 - item, backwards, beliefs)
    return total


@kernel
def extrapolate(shares: Array, earlier: Array, part: float, limit: float) -> None:
    """Move the shares on by a part of their change since `earlier`, and note them there."""
    for i in range(unsigned(len(shares))):
        now = shares[i]
        shares[i], earlier[i] = min(max(now + np.rint(part * (now - earlier[i])), -limit), limit), now


@inline
def _add_face(g: Complex, side: int, origin: int, goal: int, choices: Array) -> None:
    """Add what a face's other sides cost at least, from a site with a label round to each label of its neighbour."""
    work, site, source, target = g.scratch, origin, g.room, 2 * g.room
    side = g.turns[side, 0]
    work[source + choices[origin]] = 0
    while site != goal:
        tail = site
        site, side, start, here, there = _cross(g, side, tail)
        first, stop = (choices[tail], choices[tail] + 1) if tail < goal else (0, _labels(g, tail))
        for b in range(_labels(g, site)):
            cost = np.inf
            for a in range(first, stop):
                cost = min(cost, work[unsigned(source + a)] + g.shares[unsigned(start + a * here + b * there)])
            work[unsigned(target + b)] = cost
        source, target = target, source
    for b in range(_labels(g, goal)):
        work[b] += work[source + b]


@kernel
def decode(g: Complex, order: Array, choices: Array) -> None:
    """After a pass backwards, give each site in `order` its best label given the earlier ones."""
    work = g.scratch
    for item in order:
        if item >= 0:
            continue
        site, count = -1 - item, _labels(g, -1 - item)
        for b in range(count):
            work[b] = g.unary.items[g.unary.first[site] + b]
        for k in range(g.ends_at.first[site], g.ends_at.first[site + 1]):
            end = g.ends_at.items[k]
            edge, other = end // 2, g.ends[end ^ 1]
            if other > site:
                for b in range(count):
                    work[b] += g.shares[g.starts[end] + b]
                continue
            for b in range(count):
                work[b] += g.tables.items[g.tables.first[edge] + choices[other] * count + b]
            for j in range(g.sides_of.first[edge], g.sides_of.first[edge + 1]):
                side = g.sides_of.items[j]
                if _cross(g, g.turns[side, 1], site)[0] > other:  # a face counts once, at its lower neighbour
                    _add_face(g, side, other, site, choices)
                else:
                    for b in range(count):
                        work[b] -= g.shares[g.starts[len(g.ends) + side] + choices[other] * count + b]
        choices[site] = 0
        for b in range(count):
            choices[site] = b if work[b] < work[choices[site]] else choices[site]
