"""Orders of elimination: greedy by least fill, or following a sweep, on a graph that gains an edge for each fill.

Eliminating a variable joins its neighbours, which are then the scope of its message. Only variables whose table
fits the limit are looked at, so a hub costs nothing until its neighbours are gone.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed, unsigned
from minergy.solvers.search.scopes import grouped
from minergy.solvers.search.tables import Lists, owners, ragged, starts
from minergy.solvers.search.tournament import Tournament, enter, tournament

BUDGET = 2_000_000  # pairs looked at between yields
DONE, PAUSED, STUCK, OUT_OF_ROOM = range(4)
NEVER = np.inf
WORTH_A_SWEEP = 2**22
"""Below so many entries, a second order would take longer than it could save."""
SAMPLE = 4000
"""A graph of several times as many variables is refused at once if a ball of so many is too wide."""

VARIABLE = np.dtype(
    [("size", np.float64), ("bits", np.float64), ("around", np.float64), ("work", np.float64)]
    + [(name, np.int64) for name in ("head", "fill", "turn", "position")],
    align=True,
)
ARC = np.dtype([("to", np.int32), ("next", np.int32)], align=True)
TALLY = np.dtype(
    [("work", np.float64), *((name, np.int64) for name in ("arcs", "loaded", "scored", "done", "effort"))], align=True
)


class State(NamedTuple):
    """The graph as linked lists and a hash set of pairs, and a tournament among the variables' scores."""

    variables: Any
    arcs: Any
    pairs: Array
    ranking: Tournament
    near: Array  # scratch: two lists of neighbours
    tally: Any
    first: Array  # the scopes of the messages, in the order of elimination
    scopes: Array
    most_bits: float


class Order(NamedTuple):
    """Each variable's position, the scopes of the messages by position, and each variable's count of table entries."""

    position: Array
    scopes: Lists
    work: Array


@inline
def _slot(s: State, a: int, b: int) -> int:
    key = signed(min(a, b)) << 32 | signed(max(a, b))
    slot = (key * 0x2545F4914F6CDD1D >> 29) & (len(s.pairs) - 1)
    while s.pairs[unsigned(slot)] != 0 and s.pairs[unsigned(slot)] != key:
        slot = (slot + 1) & (len(s.pairs) - 1)
    return slot


@inline
def _adjacent(s: State, a: int, b: int) -> bool:
    return bool(s.pairs[_slot(s, a, b)] != 0)


@inline
def _connect(s: State, a: int, b: int) -> None:
    s.pairs[_slot(s, a, b)], tally = signed(min(a, b)) << 32 | signed(max(a, b)), s.tally[0]
    for v, w in ((a, b), (b, a)):
        s.arcs[tally.arcs].to, s.arcs[tally.arcs].next = w, s.variables[v].head
        s.variables[v].head = tally.arcs
        s.variables[v].around += s.variables[w].bits
        tally.arcs += 1


@inline
def _gather(s: State, v: int, row: int) -> int:
    """List the neighbours that remain, and unlink the others."""
    count, arc, last = 0, s.variables[v].head, -1
    while arc >= 0:
        following = signed(s.arcs[arc].next)
        if s.variables[s.arcs[arc].to].position < 0:
            s.near[row, count], count, last = s.arcs[arc].to, count + 1, arc
        elif last < 0:
            s.variables[v].head = following
        else:
            s.arcs[last].next = following
        arc = following
    s.tally[0].effort += 8 + count * count
    return count


@inline
def _fits(s: State, v: int) -> bool:
    return bool(s.variables[v].position < 0 and s.variables[v].bits + s.variables[v].around <= s.most_bits)


@inline
def _rank(s: State, v: int) -> None:
    """Least fill first and then the smallest table; in a sweep, whatever needs no fill and then the next in turn."""
    variable = s.variables[v]
    score = variable.fill * variable.turn if variable.turn == 1 or not variable.fill else variable.turn
    enter(s.ranking, v, score + variable.around / 64 if _fits(s, v) else NEVER)


@inline
def _rescore(s: State, v: int) -> None:
    fill = 0
    for i in range(_gather(s, v, 1) if _fits(s, v) else 0):
        for j in range(i):
            fill += not _adjacent(s, s.near[1, i], s.near[1, j])
    s.variables[v].fill = fill
    _rank(s, v)


@inline
def _eliminate(s: State, v: int) -> None:
    tally, variable, count = s.tally[0], s.variables[v], _gather(s, v, 0)
    variable.position, variable.work = tally.done, variable.size
    _rank(s, v)
    for i in range(count):
        a = s.scopes[s.first[tally.done] + i] = s.near[0, i]
        s.variables[a].around -= variable.bits
        variable.work *= s.variables[a].size
    for i in range(count):
        for j in range(i):
            a, b = s.near[0, i], s.near[0, j]
            if not _adjacent(s, a, b):
                _credit_common_neighbours(s, a, b)
                _connect(s, a, b)
    for i in range(count):
        _rescore(s, s.near[0, i])
    s.first[tally.done + 1] = s.first[tally.done] + count
    tally.done, tally.work = tally.done + 1, tally.work + variable.work


@inline
def _credit_common_neighbours(s: State, a: int, b: int) -> None:
    """A new edge is one fill less for those next to both ends. Between two hubs that is not worth finding out."""
    if s.variables[a].around > s.variables[b].around:
        a, b = b, a
    for i in range(_gather(s, a, 1) if s.variables[a].around < s.near.shape[1] else 0):
        w = s.near[1, i]
        if _fits(s, w) and s.variables[w].fill and _adjacent(s, w, b):
            s.variables[w].fill -= 1
            _rank(s, w)


@kernel
def _search(s: State, first: Array, members: Array, most_work: float, budget: int) -> int:
    tally = s.tally[0]
    tally.effort = 0
    while tally.effort < budget:
        if tally.arcs + 64 * 64 > len(s.arcs):
            return OUT_OF_ROOM
        if tally.loaded < len(first) - 1:
            for i in range(first[tally.loaded], first[tally.loaded + 1]):
                for j in range(first[tally.loaded], i):
                    if not _adjacent(s, members[i], members[j]):
                        _connect(s, members[i], members[j])
            tally.loaded, tally.effort = tally.loaded + 1, tally.effort + 8
        elif tally.scored < len(s.variables):
            _rescore(s, tally.scored)
            tally.scored += 1
        elif tally.done == len(s.variables):
            return DONE
        elif s.ranking.score[s.ranking.winner[1]] == NEVER or tally.work > most_work:
            return STUCK
        else:
            _eliminate(s, s.ranking.winner[1])
    return PAUSED


def _start(sizes: Array, turns: Any, room: int, limit: float) -> State:
    variables = np.zeros(len(sizes), VARIABLE)
    variables["size"], variables["turn"], variables["work"] = sizes, turns, np.inf
    variables["bits"] = np.floor(np.log2(sizes) * 2**20) / 2**20  # sums of these are exact
    variables["head"] = variables["position"] = -1
    return State(
        variables,
        np.empty(room, ARC),
        np.zeros(room, np.int64),
        tournament(np.full(len(sizes), NEVER)),
        np.empty((2, 128), np.int64),
        np.zeros(1, TALLY),
        np.zeros(len(sizes) + 1, np.int64),
        np.empty(room // 2, np.int64),
        min(math.log2(max(limit, 1)), 62.0),
    )


def greedy_order(sizes: Array, scopes: Lists, turns: Any, limit: float) -> Generator[None, None, Order]:
    """An order, in which variables that could not be eliminated within the limit have infinite work and position -1."""
    room = 1 << (3 * len(scopes.items) + 2 * 64 * 64).bit_length()
    state = _start(sizes, turns, room, limit)
    yield
    while (status := _search(state, *scopes, float(limit), BUDGET)) not in (DONE, STUCK):
        if status == OUT_OF_ROOM:
            state = _start(sizes, turns, room := 4 * room, limit)
        yield
    return Order(
        state.variables["position"].copy(),
        Lists(state.first, state.scopes[: state.first.max()]),
        state.variables["work"].copy(),
    )


def choose_order(sizes: Array, scopes: Lists, limit: float) -> Generator[None, None, Order | None]:
    """An order with at most `limit` table entries, or None.

    Each connected component gets the better of least fill and a breadth-first sweep, which suits lattices.
    """
    if len(sizes) > 8 * SAMPLE:
        ball = yield from _ball(len(sizes), scopes)
        yield
        if (yield from choose_order(sizes[ball], _within(scopes, ball), limit)) is None:
            return None
        yield
    order = yield from _best_order(sizes, scopes, limit)
    return order if order.work.sum() <= limit else None


def _best_order(sizes: Array, scopes: Lists, limit: float) -> Generator[None, None, Order]:
    by_fill = yield from greedy_order(sizes, scopes, 1, limit)
    if by_fill.work.sum() <= WORTH_A_SWEEP:
        return by_fill
    component, turns = yield from sweep(len(sizes), scopes)
    yield
    swept = yield from greedy_order(sizes, scopes, turns, limit)
    better = (np.bincount(component, swept.work) < np.bincount(component, by_fill.work))[component]
    if better.all() or not better.any():
        return swept if better.any() else by_fill
    mixed = yield from greedy_order(sizes, scopes, np.where(better, turns, 1), limit)
    return min(by_fill, swept, mixed, key=lambda order: order.work.sum())


@kernel
def _breadth_first(links: Lists, seeds: Array, component: Array, order: Array) -> None:
    """Fill `order` with the variables as a search from each seed in turn reaches them, and mark their seed."""
    done = end = 0
    for i in range(len(seeds)):
        if component[seeds[i]] < 0 and end < len(order):
            order[end], component[seeds[i]], end = seeds[i], seeds[i], end + 1
        while done < end < len(order):
            for k in range(links.first[order[done]], links.first[order[done] + 1]):
                if component[links.items[k]] < 0 and end < len(order):
                    order[end], component[links.items[k]], end = links.items[k], seeds[i], end + 1
            done += 1


def _links(count: int, scopes: Lists) -> Generator[None, None, Lists]:
    """Each variable's neighbours, where a scope joins its first variable to its others."""
    leaders = np.repeat(scopes.items[scopes.first[:-1]], np.diff(scopes.first) - 1)
    others = np.delete(scopes.items, scopes.first[:-1])
    first, places = yield from grouped(np.append(others, leaders), count)
    return Lists(first, np.append(leaders, others)[places])


def sweep(count: int, scopes: Lists) -> Generator[None, None, tuple[Array, Array]]:
    """Each variable's component, and its turn from 2 on, in the order of Cuthill and McKee: fewest neighbours first."""
    first, neighbours = yield from _links(count, scopes)
    degrees = np.diff(first)
    seeds = (yield from grouped(degrees, 1)).items
    places = (yield from grouped(neighbours[ragged(first[seeds], degrees[seeds])], count)).items
    component, order, turns = np.full((3, count), -1)
    _breadth_first(Lists(first, np.repeat(seeds, degrees[seeds])[places]), seeds, component, order)
    turns[order] = np.arange(count) + 2
    return component, turns


def _ball(count: int, scopes: Lists) -> Generator[None, None, Array]:
    """True at the variables nearest to one that has the most neighbours."""
    links, component = (yield from _links(count, scopes)), np.full(count, -1)
    _breadth_first(links, np.diff(links.first).argmax(0, keepdims=True), component, np.empty(SAMPLE, np.int64))
    return component >= 0


def _within(scopes: Lists, kept: Array) -> Lists:
    """The scopes among the kept variables alone, renumbered."""
    inside = kept[scopes.items]
    counts = np.unique(owners(scopes.first)[inside], return_counts=True)[1]
    return Lists(starts(counts), np.cumsum(kept)[scopes.items[inside]] - 1)
