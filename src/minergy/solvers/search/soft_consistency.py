"""Soft arc consistency (EDAC) for tables over pairs: a lower bound that is cheap to keep up during a search.

Costs move between tables and their variables until every label has a *support* in each table, an entry of 0. Towards
a later variable, the support's own cost is 0 too, and each variable has a label with such supports in all its tables.

Invariant: on the living labels no cost is negative, and the energy is the sum of all costs and the bound.

De Givry, Heras, Zytnicki and Larrosa, "Existential arc consistency", 2005.
"""

from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, unsigned

DEAD = 2**62
"""The cost of a label that has been ruled out."""
RAISED, SHRUNK, DOUBTED = 1, 2, 4
"""News about a variable: its costs have risen, it has lost labels, or it may lack a fully supported label."""

ARC = np.dtype([(name, np.int64) for name in ("own", "other", "table", "down", "across", "moved", "weight")])
"""A table as its variable `own` sees it, with entry (a, b) at `table + a * down + b * across`. What has gone from it to
that variable's labels lies at `moved` in a row. Arcs 2t and 2t + 1 belong to table t."""
TALLY = np.dtype([(name, np.int64) for name in ("budget", "row", "depth", "culprit", "last", "work")])
"""Labellings must cost less than the `budget`. The node in hand starts at `row`. The `culprit` is the arc that last
moved costs, and `last` is the variable whose choice last failed, or -1."""


class Network(NamedTuple):
    """`rows` has a row for each node of the present branch, so that going back undoes nothing.

    A row holds the labels' costs, the variables' counts of living labels, the bound, and the costs that have moved.

    Attributes
    ----------
    first, labels : variable v has `first[v]:first[v + 1]` of a row and of `labels`, where its living ones come first.
    begins, holders : its arcs are `holders[begins[v]:begins[v + 1]]`.
    supports : shaped like a row: the last support of each label in each arc, and each variable's best label.
    """

    first: Array
    labels: Array
    begins: Array
    holders: Array
    arcs: Any
    entries: Array
    rows: Array
    supports: Array
    news: Array
    scratch: Array
    tally: Any


@inline
def count_at(s: Network, v: int) -> int:
    """Where the present row has a variable's count. The bound comes after the last."""
    return unsigned(s.tally[0].row + len(s.labels) + v)


@inline
def _room(s: Network) -> int:
    return int(s.tally[0].budget - s.rows[count_at(s, len(s.news))])


@inline
def _least(s: Network, k: int, a: int, full: int) -> int:
    """The least entry of arc k with label a. If `full`, the other label's own cost counts too."""
    arc, back, row = s.arcs[k], s.arcs[k ^ 1], s.tally[0].row
    start, count, least, i = s.first[arc.other], s.rows[count_at(s, arc.other)], DEAD, 0
    b, moved = s.supports[unsigned(arc.moved + a)], s.rows[unsigned(row + arc.moved + a)]
    while True:
        cost = s.rows[unsigned(row + start + b)]
        entry = s.entries[unsigned(arc.table + a * arc.down + b * arc.across)] - s.rows[unsigned(row + back.moved + b)]
        if cost < DEAD and entry - moved + full * cost < least:
            least, s.supports[unsigned(arc.moved + a)] = entry - moved + full * cost, b
        if least == 0 or i == count:
            s.tally[0].work += 3 + i
            return least
        b, i = s.labels[unsigned(start + i)], i + 1


@inline
def _settle(s: Network, v: int) -> bool:
    """Move a variable's least cost to the bound, and drop the labels that are too dear. False if none is left."""
    start, row, least, count = s.first[v], s.tally[0].row, DEAD, s.rows[count_at(s, v)]
    for i in range(count):
        least = min(least, s.rows[unsigned(row + start + s.labels[unsigned(start + i)])])
    room = _room(s)
    if least >= room:
        return False
    s.rows[count_at(s, len(s.news))] += least
    for i in range(count - 1, -1, -1):
        a = s.labels[unsigned(start + i)]
        cost = s.rows[unsigned(row + start + a)]
        s.rows[unsigned(row + start + a)] = cost - least if cost < room else DEAD
        if cost >= room:
            count, s.news[v] = count - 1, s.news[v] | SHRUNK
            s.labels[start + i], s.labels[start + count] = s.labels[start + count], a
    s.rows[count_at(s, v)] = count
    s.tally[0].work += 3 + count
    return True


@inline
def _support(s: Network, k: int, full: int) -> bool:
    """Give each label of an arc's variable a support. A full one first takes what it needs from the other variable."""
    arc, back, row, needy = s.arcs[k], s.arcs[k ^ 1], s.tally[0].row, 0
    start, other, room, has_moved = s.first[arc.own], s.first[arc.other], _room(s), False
    for i in range(s.rows[count_at(s, arc.own)]):
        a = s.labels[unsigned(start + i)]
        least = _least(s, k, a, full)
        if least >= room - s.rows[unsigned(row + start + a)]:
            s.rows[unsigned(row + start + a)], has_moved = DEAD, True
        elif least:
            s.rows[unsigned(row + start + a)] += least
            s.rows[unsigned(row + arc.moved + a)] += least
            s.scratch[unsigned(needy)], needy, has_moved = a, needy + 1, True
    for j in range(s.rows[count_at(s, arc.other)] if full and needy else 0):
        b = s.labels[unsigned(other + j)]
        lack, moved = 0, s.rows[unsigned(row + back.moved + b)]
        for i in range(needy if s.rows[unsigned(row + other + b)] else 0):
            a = s.scratch[unsigned(i)]
            entry = s.entries[unsigned(arc.table + a * arc.down + b * arc.across)]
            lack = max(lack, moved + s.rows[unsigned(row + arc.moved + a)] - entry)
        s.rows[unsigned(row + other + b)] -= lack
        s.rows[unsigned(row + back.moved + b)] -= lack
        s.tally[0].work += needy
    if not has_moved:
        return True
    s.news[arc.own], s.tally[0].culprit = s.news[arc.own] | RAISED, k
    return _settle(s, arc.own)


@inline
def _lacks_support(s: Network, v: int) -> bool:
    """Whether full supports in all its tables would raise the bound by 1% of the room. Notes its best label."""
    start, row, enough, best = s.first[v], s.tally[0].row, _room(s) // 100, len(s.labels) + v
    a, least = s.supports[best], DEAD
    for i in range(s.rows[count_at(s, v)] + 1):
        a = s.labels[unsigned(start + i - 1)] if i else a
        cost, j = s.rows[unsigned(row + start + a)], s.begins[v]
        while cost <= enough and j < s.begins[v + 1]:
            cost, j = cost + _least(s, s.holders[unsigned(j)], a, 1), j + 1
        if cost < least:
            least, s.supports[best] = cost, a
        if cost <= enough:
            return False
    return True


@inline
def make_consistent(s: Network) -> bool:
    """Work off the news; False if no labelling within the budget is left.

    A pass that finds other news leaves the doubts for later, since those are the dearest to settle.
    """
    is_quiet, room = False, DEAD
    while True:
        had_news, has_risen, room = False, _room(s) < room, _room(s)
        for v in range(len(s.news) - 1, -1, -1):
            if has_risen and not _settle(s, v):
                return False
            news, gathers = s.news[v], False
            if news & (RAISED | SHRUNK):
                s.news[v] = DOUBTED
            elif news and is_quiet and not had_news:
                s.news[v], gathers = 0, _lacks_support(s, v)
            for j in range(s.begins[v], s.begins[v + 1] if gathers or news & (RAISED | SHRUNK) else 0):
                k, had_news = s.holders[unsigned(j)], True
                u = s.arcs[k].other
                s.news[u] |= DOUBTED
                if (gathers or u < v or news & SHRUNK) and not _support(s, k ^ (not gathers), gathers or u < v):
                    return False
        if is_quiet and not had_news:
            return True
        is_quiet = not had_news
