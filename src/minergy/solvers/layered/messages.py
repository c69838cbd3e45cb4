"""The coarse graph of a convex prior without its arcs, and message passing on its cells.

Between columns of m and n cells run m n arcs, but only the m + n sums of their flows matter. Those are kept as
*messages*: amounts that have moved from the edge's costs to the costs of its two sites. What is left of the edge's
cost at a pair of cells is its *slack*. Invariant: between sweeps no slack is negative, so the sum of the sites' least
costs is a lower bound. On the way, a site's costs estimate how far each cell is from being chosen.

Kolmogorov, "Convergent tree-reweighted message passing for energy minimization", 2006.
"""

from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed, unsigned
from minergy._jit.gather import gather
from minergy._jit.vector import LANES, Vector, least, like, load, most, ramp, store, where
from minergy.topology.accessors import Neighbours, degree, neighbour

BUDGET = 4_000_000  # edges and pairs of cells between two pauses

QUEUE = np.dtype([(name, np.int64) for name in ("front", "length", "level", "left_on_level")])


class Columns(NamedTuple):
    """The cells of all sites, and the flow between them. Arrays per cell or message end in sixteen spare entries.

    Attributes
    ----------
    first, start, end : as in `Cells`.
    costs, heights : per cell. The costs include the messages.
    weights, profile : an edge costs its weight times the profile at the distance of two cells. Weight 0 is no edge.
    power : 1 or 2 if the profile is that power of the distance, and else 0.
    offsets : per edge, where its `messages` and `partners` begin: one for each cell of its tail, then of its head.
    chosen : a cell of each site. Like partners, it is counted from the site's first.
    doubted : the cell of each site that is to be halved, or else the number of labels.
    ring, is_queued, queue : the sites that wait for a visit, and one record of `QUEUE`.
    """

    first: Array
    start: Array
    end: Array
    costs: Array
    heights: Array
    weights: Array
    profile: Array
    power: int
    offsets: Array
    messages: Array
    partners: Array
    chosen: Array
    doubted: Array
    ring: Array
    is_queued: Array
    queue: Any


class Doubt(NamedTuple):
    """A cell of several labels is in doubt if it is chosen, or nearly so while its site has fewer than `cells` cells.

    Nearly means within `margin` times the sum of the site's weights.
    """

    margin: float
    cells: int


class End(NamedTuple):
    """One end of an edge: the site's first cell, its number of cells, and its first message."""

    cell: int
    size: int
    message: int


@inline
def at(array: Array, index: int) -> int:
    return signed(array[unsigned(index)])


@inline
def joined(c: Columns, neighbours: Neighbours, site: int, way: int, k: int) -> tuple[int, int]:
    """A site's k-th edge that way, and its other end, which is -1 if there is no such edge."""
    edge, other = neighbour(neighbours, site, way, k)
    return edge, other if 0 <= other < len(c.chosen) and at(c.weights, edge) else -1


@inline
def ends_of(c: Columns, edge: int, site: int, other: int, way: int) -> tuple[End, End]:
    here, there, offset = at(c.first, site), at(c.first, other), at(c.offsets, edge)
    m, n = at(c.first, site + 1) - here, at(c.first, other + 1) - there
    return End(here, m, offset + (0 if way > 0 else n)), End(there, n, offset + (m if way > 0 else 0))


@inline
def _add(values: Array, start: int, count: int, amounts: Vector) -> None:
    """Add the first `count` lanes."""
    store(values, start, load(values, start) + where(ramp(values) < count, amounts, 0))


@inline
def _collect(c: Columns, weight: int, u: End, v: End) -> None:
    """Move the least slack of each of u's cells to its cost, sixteen cells at a time."""
    for a in range(0, u.size, LANES):
        start, end = like(load(c.start, u.cell + a), c.costs), like(load(c.end, u.cell + a), c.costs)
        best = like(0, c.costs)
        for b in range(v.size):
            gap = most(most(start - at(c.end, v.cell + b), at(c.start, v.cell + b) - end), 0)
            cost = gap * gap if c.power == 2 else gap
            if not c.power:
                cost = like(gather(c.profile, gap), c.costs)
            cost = cost * weight - at(c.messages, v.message + b)
            best = least(best, cost) if b else cost
        slack = best - load(c.messages, u.message + a)
        _add(c.messages, u.message + a, u.size - a, slack)
        _add(c.costs, u.cell + a, u.size - a, slack)


@inline
def _choose(c: Columns, site: int, margin: float) -> None:
    """Choose the lowest of the cheapest cells, and doubt the cheapest of several labels that is within the margin."""
    bottom, best, wide = at(c.first, site), at(c.first, site), -1
    for cell in range(bottom, at(c.first, site + 1)):
        best = cell if at(c.costs, cell) < at(c.costs, best) else best
        if at(c.start, cell) < at(c.end, cell) and (wide < 0 or at(c.costs, cell) < at(c.costs, wide)):
            wide = cell
    is_in_doubt = wide == best or (wide >= 0 and at(c.costs, wide) - at(c.costs, best) < margin)
    c.chosen[unsigned(site)] = best - bottom
    c.doubted[unsigned(site)] = wide - bottom if is_in_doubt else len(c.profile)


@inline
def _visit(c: Columns, neighbours: Neighbours, site: int, heading: int, doubt: Doubt, shares: Array) -> int:
    """Collect from the edges behind, choose a cell, and share out the costs among the edges ahead. Returns the work."""
    bottom, size = at(c.first, site), at(c.first, site + 1) - at(c.first, site)
    behind = ahead = stiffness = work = 0
    for way in (1, -1):
        for k in range(degree(neighbours, site, way)):
            edge, other = joined(c, neighbours, site, way, k)
            if other < 0:
                continue
            stiffness += at(c.weights, edge)
            if (other - site) * heading > 0:
                ahead += 1
            else:
                u, v = ends_of(c, edge, site, other, way)
                _collect(c, at(c.weights, edge), u, v)
                behind, work = behind + 1, work + u.size * v.size

    _choose(c, site, doubt.margin * stiffness if size < doubt.cells else 0.0)
    best = bottom + at(c.chosen, site)
    part = (1 - 2.0**-50) / max(behind, ahead, 1)  # rounding must not give away more than there is
    for a in range(size):
        shares[unsigned(a)] = int(part * (at(c.costs, bottom + a) - at(c.costs, best)))

    for way in (1, -1):
        for k in range(degree(neighbours, site, way)):
            edge, other = joined(c, neighbours, site, way, k)
            if other >= 0 and (other - site) * heading > 0:
                u = ends_of(c, edge, site, other, way)[0]
                # A constant that keeps the last message at 0 stops the numbers from drifting.
                constant = at(shares, size - 1) - at(c.messages, u.message + size - 1)
                for a in range(0, size, LANES):
                    _add(c.messages, u.message + a, size - a, constant - load(shares, a))
                    _add(c.costs, bottom + a, size - a, constant - load(shares, a))
    return work + size


@kernel
def sweep(c: Columns, neighbours: Neighbours, site: int, heading: int, doubt: Doubt, shares: Array) -> int:
    """Visit some sites from `site` on, in the direction `heading`, and return the next. `shares` is scratch space."""
    work = 0
    while 0 <= site < len(c.chosen) and work < BUDGET:
        work += _visit(c, neighbours, site, heading, doubt, shares)
        site += heading
    return site
