"""SRMP: sequential reweighted message passing, which is TRW-S for tables of any order (Kolmogorov, 2015).

Problem: minimise a sum of tables over a few sites each, and bound it from below. `clusters.py` makes the tables.

Messages are not kept: costs move between a table and its parents, the larger tables whose sites include its own.
Entries are integers and never negative, so what has been taken off them is a true bound.
"""

from typing import NamedTuple

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned

FORBIDDEN = 2**61
TOTAL, CEILING = 0, 1


class Hierarchy(NamedTuple):
    """Tables in one array. The first ones are the sites' own.

    Attributes
    ----------
    entries, starts : table t is `entries[starts[t]:starts[t + 1]]`, in C order over its sites in rising order.
    order : the tables in the order of a forward pass.
    first, parents : table t's links are `first[t]:first[t + 1]`, each to one parent.
    projections, maps : entry x of a link's parent lies over entry `maps[projections[link] + x]` of its child.
    rows : where a link needs no map, the length of its parent's rows, and else 0. Each row lies over all of the child,
        or if the length is negative over one entry. Long rows are vectors, and several times as fast.
    ahead : per direction and link, whether the parent comes up again later in the pass.
    chains : per direction and table, how many ways its costs are split.
    tally : the TOTAL taken off, and a CEILING on the cost of the labellings that matter.
    scratch : space for any child.
    """

    entries: Array
    starts: Array
    order: Array
    first: Array
    parents: Array
    projections: Array
    maps: Array
    rows: Array
    ahead: Array
    chains: Array
    tally: Array
    scratch: Array


@inline
def size_of(g: Hierarchy, table: int) -> int:
    """The number of entries."""
    return int(g.starts[unsigned(table + 1)] - g.starts[unsigned(table)])


@inline
def _raise_within(g: Hierarchy, at: int, amount: int, room: int) -> None:
    value = g.entries[unsigned(at)] + amount
    g.entries[unsigned(at)] = FORBIDDEN if value > room else value


@inline
def raise_entry(g: Hierarchy, at: int, amount: int) -> None:
    """Add to an entry, which is forbidden once it alone passes the ceiling."""
    _raise_within(g, at, amount, g.tally[CEILING] - g.tally[TOTAL])


@inline
def _collect(g: Hierarchy, table: int, link: int) -> None:
    """Move a parent's min-marginal into its child."""
    parent, projection = g.parents[link], g.projections[link]
    start = g.starts[parent]
    for y in range(size_of(g, table)):
        g.scratch[unsigned(y)] = FORBIDDEN
    length, is_across = abs(g.rows[link]), g.rows[link] > 0
    rows = size_of(g, parent) // length if length else 0
    for row in range(rows if is_across else 0):
        for y in range(length):
            g.scratch[unsigned(y)] = min(g.scratch[unsigned(y)], g.entries[unsigned(start + row * length + y)])
    for row in range(rows):
        at, low = start + row * length, FORBIDDEN
        if is_across:
            for y in range(length):
                entry = g.entries[unsigned(at + y)]
                g.entries[unsigned(at + y)] = entry - g.scratch[unsigned(y)] * (entry < FORBIDDEN)
        else:
            for y in range(length):
                low = min(low, g.entries[unsigned(at + y)])
            g.scratch[unsigned(row)] = low
            for y in range(length):
                entry = g.entries[unsigned(at + y)]
                g.entries[unsigned(at + y)] = entry - (low if entry < FORBIDDEN else 0)
    for x in range(0 if length else size_of(g, parent)):
        below = g.maps[unsigned(projection + x)]
        g.scratch[below] = min(g.scratch[below], g.entries[unsigned(start + x)])
    for x in range(0 if length else size_of(g, parent)):
        entry = g.entries[unsigned(start + x)]
        g.entries[unsigned(start + x)] = entry - (
            g.scratch[g.maps[unsigned(projection + x)]] if entry < FORBIDDEN else 0
        )
    for y in range(size_of(g, table)):
        raise_entry(g, g.starts[table] + y, g.scratch[unsigned(y)])


@inline
def _give(g: Hierarchy, link: int) -> None:
    """Add the scratch space to a parent."""
    parent, projection = g.parents[link], g.projections[link]
    start, room = g.starts[parent], g.tally[CEILING] - g.tally[TOTAL]
    length, is_across = abs(g.rows[link]), g.rows[link] > 0
    for row in range(size_of(g, parent) // length if length else 0):
        if is_across:
            for y in range(length):
                _raise_within(g, start + row * length + y, g.scratch[unsigned(y)], room)
        else:
            share = g.scratch[unsigned(row)]
            for y in range(length):
                _raise_within(g, start + row * length + y, share, room)
    for x in range(0 if length else size_of(g, parent)):
        _raise_within(g, start + x, g.scratch[g.maps[unsigned(projection + x)]], room)


@inline
def take_minimum(g: Hierarchy, table: int) -> None:
    """Move a table's least entry into the total, which stops at FORBIDDEN."""
    low = FORBIDDEN
    for at in range(g.starts[table], g.starts[table + 1]):
        low = min(low, g.entries[unsigned(at)])
    g.tally[TOTAL] = min(g.tally[TOTAL] + low, FORBIDDEN)
    for at in range(g.starts[table], g.starts[table + 1]):
        g.entries[unsigned(at)] -= low if g.entries[unsigned(at)] < FORBIDDEN else 0


@kernel
def sweep(g: Hierarchy, backwards: int, beliefs: Array, position: int, budget: int) -> int:
    """Go on with a pass from `position`, and return where it got to. Fills `beliefs` like `entries`, unless empty."""
    while position < len(g.order) and budget > 0:
        table = g.order[len(g.order) - 1 - position if backwards else position]
        start, size, given = g.starts[table], size_of(g, table), 0
        for link in range(g.first[table], g.first[table + 1]):
            budget -= size_of(g, g.parents[link])
            given += g.ahead[backwards, link]
            if g.ahead[1 - backwards, link]:
                _collect(g, table, link)
        take_minimum(g, table)
        for y in range(size if len(beliefs) else 0):
            beliefs[start + y] = g.entries[start + y]
        for y in range(size if given else 0):
            entry = g.entries[unsigned(start + y)]
            share = entry if entry == FORBIDDEN else int(unsigned(entry) // unsigned(g.chains[backwards, table]))
            g.scratch[unsigned(y)] = share
            g.entries[unsigned(start + y)] = entry if entry == FORBIDDEN else entry - given * g.scratch[unsigned(y)]
        for link in range(g.first[table], g.first[table + 1]):
            if g.ahead[backwards, link]:
                _give(g, link)
        position, budget = position + 1, budget - size
    return position


@kernel
def decode(
    g: Hierarchy, first: Array, tables: Array, lows: Array, highs: Array, choices: Array, site: int, budget: int
) -> int:
    """Give each site from `site` on its best label given the earlier ones, and return where it got to.

    Site p is in `tables[first[p]:first[p + 1]]`. The entries of a table that agree with the labels so far are
    consecutive: `lows` and `highs` enclose them, and start as the whole table.
    """
    while site < len(choices) and budget > 0:
        labels, best = size_of(g, site), 2 * FORBIDDEN
        for label in range(labels):
            cost = 0
            for k in range(first[site], first[site + 1]):
                table, low = tables[k], FORBIDDEN
                block = (highs[table] - lows[table]) // labels
                for at in range(lows[table] + label * block, lows[table] + (label + 1) * block):
                    low = min(low, g.entries[unsigned(at)])
                cost = min(cost + low, FORBIDDEN)
            if cost < best:
                best, choices[site] = cost, label
        for k in range(first[site], first[site + 1]):
            block = (highs[tables[k]] - lows[tables[k]]) // labels
            lows[tables[k]] += choices[site] * block
            highs[tables[k]] = lows[tables[k]] + block
            budget -= block * labels
        site += 1
    return site
