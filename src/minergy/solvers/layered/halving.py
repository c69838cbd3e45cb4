"""Halving the doubted cells of `messages.py` within their arrays, and keeping the flow.

Both halves inherit their cell's messages. A half costs no less than the whole did, so no slack turns negative, and
the bound does not fall. The arrays have been lengthened, and entries move up from the last to the first.
"""

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy._jit.vector import LANES
from minergy.solvers.layered.messages import BUDGET, Columns, at, ends_of, joined
from minergy.topology.accessors import Neighbours, degree


@inline
def _gain(c: Columns, site: int) -> int:
    """1 if the site has a doubted cell, and else 0."""
    return int(at(c.doubted, site) < len(c.profile))


@inline
def _spread(values: Array, old: int, new: int, size: int, doubled: int) -> None:
    """Move a site's values up from `old`, to be `size` at `new`, and repeat the one at `doubled`."""
    for a in range(size - 1, -1, -1):
        values[unsigned(new + a)] = values[unsigned(old + a - (a > doubled))]


@kernel
def count_messages(c: Columns, neighbours: Neighbours) -> int:
    """How many messages there will be after the halving."""
    count = 0
    for site in range(len(c.doubted)):
        for way in (1, -1):
            for k in range(degree(neighbours, site, way)):
                if joined(c, neighbours, site, way, k)[1] >= 0:
                    count += at(c.first, site + 1) - at(c.first, site) + _gain(c, site)
    return count


@kernel
def halve_cells(c: Columns) -> None:
    """Both halves get the cost of the whole, and `doubted` is then the lower one."""
    new = len(c.costs) - LANES
    for site in range(len(c.doubted) - 1, -1, -1):
        old, doubted = at(c.first, site), at(c.doubted, site)
        size = at(c.first, site + 1) - old + _gain(c, site)
        c.first[site + 1], new = new, new - size
        _spread(c.start, old, new, size, doubted)
        _spread(c.end, old, new, size, doubted)
        _spread(c.costs, old, new, size, doubted)
        if _gain(c, site):
            middle = (at(c.start, new + doubted) + at(c.end, new + doubted)) // 2
            c.end[new + doubted], c.start[new + doubted + 1] = middle, middle + 1


@kernel
def halve_messages(c: Columns, neighbours: Neighbours, site: int, stop: int) -> tuple[int, int]:
    """After `halve_cells`, put the messages of the edges that leave some sites below `site` before `stop`.

    Returns the values of those two with which to go on.
    """
    pause = stop - BUDGET
    while site > 0 and stop > pause:
        site -= 1
        for k in range(degree(neighbours, site, 1) - 1, -1, -1):
            edge, other = joined(c, neighbours, site, 1, k)
            if other >= 0:
                u, v = ends_of(c, edge, site, other, 1)
                stop -= u.size + v.size
                _spread(c.messages, v.message - _gain(c, site), stop + u.size, v.size, at(c.doubted, other))
                _spread(c.messages, u.message, stop, u.size, at(c.doubted, site))
                c.offsets[edge] = stop
    return site, stop
