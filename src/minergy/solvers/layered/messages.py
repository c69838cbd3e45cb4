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
from minergy.topology.accessors import Neighbours, degree, neighbour

BUDGET = 4_000_000  # edges and pairs of cells between two pauses

QUEUE = np.dtype([(name, np.int64) for name in ("front", "length", "level", "left_on_level")])


class Columns(NamedTuple):
    """The cells of all sites, and the flow between them.

    Attributes
    ----------
    first, start, end : as in `Cells`.
    costs, heights : per cell. The costs include the messages.
    weights, profile : an edge costs its weight times the profile at the distance of two cells. Weight 0 is no edge.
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
def slack(c: Columns, weight: int, u: End, a: int, v: End, b: int) -> int:
    i, j = u.cell + a, v.cell + b
    gap = max(at(c.start, i) - at(c.end, j), at(c.start, j) - at(c.end, i), 0)
    return weight * at(c.profile, gap) - at(c.messages, u.message + a) - at(c.messages, v.message + b)


@inline
def move_to_site(c: Columns, u: End, a: int, amount: int) -> None:
    c.messages[unsigned(u.message + a)] += amount
    c.costs[unsigned(u.cell + a)] += amount


@inline
def collect(c: Columns, weight: int, u: End, v: End) -> None:
    """Move the least slack of each of u's cells to its cost. By submodularity, where that lies never falls."""
    partner = 0
    for a in range(u.size):
        least = slack(c, weight, u, a, v, partner)
        for b in range(partner + 1, v.size):
            here = slack(c, weight, u, a, v, b)
            partner, least = b if here <= least else partner, min(least, here)
        move_to_site(c, u, a, least)
        c.partners[unsigned(u.message + a)] = partner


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
                collect(c, at(c.weights, edge), u, v)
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
                for a in range(size):
                    move_to_site(c, u, a, constant - at(shares, a))
    return work + size


@kernel
def sweep(c: Columns, neighbours: Neighbours, site: int, heading: int, doubt: Doubt, shares: Array) -> int:
    """Visit some sites from `site` on, in the direction `heading`, and return the next. `shares` is scratch space."""
    work = 0
    while 0 <= site < len(c.chosen) and work < BUDGET:
        work += _visit(c, neighbours, site, heading, doubt, shares)
        site += heading
    return site
