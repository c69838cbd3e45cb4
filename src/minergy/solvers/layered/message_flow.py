"""Maximum flow in a layered graph that stores no arcs, only the messages of `messages.py`.

Invariant: no slack is negative, and each cell has a *partner* on every edge, the highest cell at the other end with
which it has no slack. The flow is maximal once each site can take a cheapest cell without slack on any edge.

Cells are *ruled out* from the bottom of each column up: one that is dearer than the cheapest, or whose partner is
ruled out. A cell's *height* counts the edges of that argument. A site whose cheapest cells are all ruled out has
excess, which it pushes towards lower heights. When no site has any, the lowest cells left are the lowest optimum.

Ajanthan, Hartley and Salzmann, "Memory efficient max flow for multi-label submodular MRFs", 2016, for flow as messages;
Goldberg and Tarjan, "A new approach to the maximum-flow problem", 1988.
"""

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy.solvers.layered.messages import BUDGET, Columns, End, at, ends_of, joined
from minergy.topology.accessors import Neighbours, degree

FAR, _HUGE = 2**31 - 1, 2**63 - 1


@inline
def _slack(c: Columns, weight: int, u: End, a: int, v: End, b: int) -> int:
    i, j = u.cell + a, v.cell + b
    gap = max(at(c.start, i) - at(c.end, j), at(c.start, j) - at(c.end, i), 0)
    return weight * at(c.profile, gap) - at(c.messages, u.message + a) - at(c.messages, v.message + b)


@inline
def _move_to_site(c: Columns, u: End, a: int, amount: int) -> None:
    c.messages[unsigned(u.message + a)] += amount
    c.costs[unsigned(u.cell + a)] += amount


@inline
def _tighten(c: Columns, weight: int, u: End, v: End) -> None:
    """Move the least slack of each of u's cells to its cost. By submodularity, where that lies never falls."""
    partner = 0
    for a in range(u.size):
        least = _slack(c, weight, u, a, v, partner)
        for b in range(partner + 1, v.size):
            here = _slack(c, weight, u, a, v, b)
            partner, least = b if here <= least else partner, min(least, here)
        _move_to_site(c, u, a, least)
        c.partners[unsigned(u.message + a)] = partner


@kernel
def find_partners(c: Columns, neighbours: Neighbours, site: int) -> int:
    """Establish the invariant on the edges that leave some sites from `site` on. Returns the next site."""
    work = 0
    while site < len(c.chosen) and work < BUDGET:
        for k in range(degree(neighbours, site, 1)):
            edge, other = joined(c, neighbours, site, 1, k)
            if other >= 0:
                u, v = ends_of(c, edge, site, other, 1)
                for turn in range(3):  # the second turn can give the first end higher partners
                    _tighten(c, at(c.weights, edge), v if turn == 1 else u, u if turn == 1 else v)
                work += 3 * u.size * v.size
        site += 1
    return site


@inline
def _enqueue(c: Columns, site: int) -> None:
    if not c.is_queued[unsigned(site)]:
        queue = c.queue[0]
        back = queue.front + queue.length
        c.ring[unsigned(back if back < len(c.ring) else back - len(c.ring))] = site
        c.is_queued[unsigned(site)] = True
        queue.length += 1


@inline
def _dequeue(c: Columns) -> int:
    queue = c.queue[0]
    site = at(c.ring, queue.front)
    queue.front = queue.front + 1 if queue.front + 1 < len(c.ring) else 0
    queue.length -= 1
    c.is_queued[unsigned(site)] = False
    return site


@inline
def _cheapest(c: Columns, site: int) -> int:
    """The highest of a site's cheapest cells, counted over all sites."""
    best, least = 0, _HUGE
    for cell in range(at(c.first, site), at(c.first, site + 1)):
        best, least = cell if at(c.costs, cell) <= least else best, min(least, at(c.costs, cell))
    return best


@inline
def _rule_out_dear(c: Columns, site: int, height: int) -> None:
    """Move a site's choice up to the next of its cheapest cells, or else to the top."""
    bottom, top, least = at(c.first, site), at(c.first, site + 1) - 1, at(c.costs, _cheapest(c, site))
    cell = bottom + at(c.chosen, site)
    while cell < top and at(c.costs, cell) > least:
        c.heights[unsigned(cell)] = height
        cell += 1
    c.chosen[unsigned(site)] = cell - bottom


@kernel
def begin_search(c: Columns) -> None:
    """Forget all heights, and queue the sites with a cell of height 0."""
    queue = c.queue[0]
    queue.front = queue.length = queue.level = 0
    c.heights[:] = FAR
    for site in range(len(c.chosen)):
        c.chosen[site], c.is_queued[site] = 0, False
        _rule_out_dear(c, site, 0)
        if c.chosen[site]:
            _enqueue(c, site)
    queue.left_on_level = queue.length


@kernel
def search(c: Columns, neighbours: Neighbours) -> bool:
    """Go on ruling out cells, breadth first, which gives their exact heights. Says whether that is finished."""
    queue, work = c.queue[0], 0
    while queue.length and work < BUDGET:
        if not queue.left_on_level:
            queue.level, queue.left_on_level = queue.level + 1, queue.length
        queue.left_on_level -= 1
        site, level = _dequeue(c), queue.level
        for way in (1, -1):
            for k in range(degree(neighbours, site, way)):
                edge, other = joined(c, neighbours, site, way, k)
                work += 1
                if other < 0:
                    continue
                u, v = ends_of(c, edge, site, other, way)
                while at(c.heights, u.cell + at(c.partners, v.message + at(c.chosen, other))) <= level:
                    c.heights[unsigned(v.cell + at(c.chosen, other))] = level + 1
                    c.chosen[unsigned(other)] += 1
                    _rule_out_dear(c, other, level + 1)
                    _enqueue(c, other)
        if at(c.heights, at(c.first, site) + at(c.chosen, site) - 1) > level:  # it lost more cells while it waited
            _enqueue(c, site)
    return bool(queue.length == 0)


@kernel
def queue_excesses(c: Columns) -> int:
    """After a search, queue the sites whose cheapest cells are all ruled out, and count them."""
    for site in range(len(c.chosen)):
        if at(c.heights, _cheapest(c, site)) < FAR:
            _enqueue(c, site)
    return int(c.queue[0].length)


@inline
def _push(c: Columns, weight: int, u: End, v: End, best: int) -> int:
    """Make v's cells up to the partner of u's cheapest cheaper, and u's cells with such partners dearer.

    That takes from the slacks between those cells of u and the higher ones of v, of which none is 0. It stops when one
    is, or when a higher cell of u is as cheap. Returns the work.
    """
    a, b = best, at(c.partners, u.message + best)
    while at(c.partners, u.message + a + 1) == b:
        a += 1
    room = excess = _HUGE
    for i in range(a + 1, u.size):
        excess = min(excess, at(c.costs, u.cell + i) - at(c.costs, u.cell + best))
    for i in range(a + 1):
        for j in range(b + 1, v.size):
            room = min(room, _slack(c, weight, u, i, v, j))
    amount = min(excess, room)
    for i in range(a + 1):
        _move_to_site(c, u, i, amount)
    for j in range(b + 1):
        _move_to_site(c, v, j, -amount)
        c.partners[unsigned(v.message + j)] = min(at(c.partners, v.message + j), a)
    if amount == room:
        for i in range(a + 1):
            for j in range(b + 1, v.size):
                if _slack(c, weight, u, i, v, j) == 0:
                    c.partners[unsigned(u.message + i)] = j
    return (a + 1) * (v.size - b)


@inline
def _discharge(c: Columns, neighbours: Neighbours, site: int) -> int:
    """Push along every edge that leads downhill, then lift the site above its lowest partner. Returns the work."""
    bottom, cell = at(c.first, site), _cheapest(c, site)
    before, lowest, work = cell, FAR, 1
    if at(c.heights, cell) == FAR:
        return work
    for way in (1, -1):
        for k in range(degree(neighbours, site, way)):
            edge, other = joined(c, neighbours, site, way, k)
            work += 1
            if other < 0:
                continue
            u, v = ends_of(c, edge, site, other, way)
            there = at(c.heights, v.cell + at(c.partners, u.message + cell - bottom))
            while there < at(c.heights, cell) < FAR:
                work += _push(c, at(c.weights, edge), u, v, cell - bottom)
                _enqueue(c, other)
                cell = _cheapest(c, site)
                there = at(c.heights, v.cell + at(c.partners, u.message + cell - bottom))
            lowest = min(lowest, there)
    if cell == before:
        for higher in range(cell, at(c.first, site + 1)):
            c.heights[unsigned(higher)] = max(at(c.heights, higher), min(lowest + 1, FAR))
    if at(c.heights, cell) < FAR:
        _enqueue(c, site)
    return work


@kernel
def push_flow(c: Columns, neighbours: Neighbours, visits: int) -> int:
    """Discharge some of the next so many sites in the queue. Returns how many visits are left, or 0 if it is empty."""
    work = 0
    while c.queue[0].length and visits and work < BUDGET:
        work += _discharge(c, neighbours, _dequeue(c))
        visits -= 1
    return visits if c.queue[0].length else 0


@inline
def _reverse(values: Array, start: int, size: int) -> None:
    for i in range(size // 2):
        low, high = unsigned(start + i), unsigned(start + size - 1 - i)
        values[low], values[high] = values[high], values[low]


@inline
def _mirror_partners(u: End, v: End, partners: Array, out: Array, start: int) -> None:
    """The lowest cell of v without slack at a cell of u is the first whose partner lies no lower than that."""
    b = 0
    for a in range(u.size):
        while at(partners, v.message + b) < a:
            b += 1
        out[unsigned(start + u.size - 1 - a)] = v.size - 1 - b


@kernel
def mirror(c: Columns, neighbours: Neighbours, site: int, scratch: Array) -> int:
    """Turn the labels upside down at some sites from `site` on, and on the edges that leave them. Returns the next."""
    top, work = len(c.profile) - 1, 0
    while site < len(c.chosen) and work < BUDGET:
        bottom, size = at(c.first, site), at(c.first, site + 1) - at(c.first, site)
        for cell in range(bottom, bottom + size):
            c.start[cell], c.end[cell] = top - at(c.end, cell), top - at(c.start, cell)
        _reverse(c.start, bottom, size)
        _reverse(c.end, bottom, size)
        _reverse(c.costs, bottom, size)
        for k in range(degree(neighbours, site, 1)):
            edge, other = joined(c, neighbours, site, 1, k)
            if other >= 0:
                u, v = ends_of(c, edge, site, other, 1)
                _reverse(c.messages, u.message, u.size)
                _reverse(c.messages, v.message, v.size)
                _mirror_partners(u, v, c.partners, scratch, 0)
                _mirror_partners(v, u, c.partners, scratch, u.size)
                for i in range(u.size + v.size):
                    c.partners[unsigned(u.message + i)] = scratch[unsigned(i)]
                work += u.size + v.size
        site, work = site + 1, work + size
    return site
