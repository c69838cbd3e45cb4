"""Orders of elimination: greedy by least fill, or following a sweep, on a graph that gains an edge for each fill.

Eliminating a variable joins its neighbours, which are then the scope of its message. Only variables whose table
fits the limit are looked at, so a hub costs nothing until its neighbours are gone.

Kjærulff, "Triangulation of graphs", 1990; Cuthill and McKee, "Reducing the bandwidth of sparse symmetric matrices",
1969.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed, unsigned
from minergy.model.factor_graph.tables import Lists, owners, starts
from minergy.solvers.search.tournament import Tournament, enter, tournament

BUDGET = 2_000_000  # pairs looked at between yields
DONE, PAUSED, OUT_OF_ROOM = range(3)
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
"""A variable's number of labels and its logarithm in `bits`; the sum of those logarithms `around` it; the entries of
its table once it is eliminated (`work`); its first arc (`head`); the pairs of its neighbours that are not adjacent
(`fill`); its `turn` in a sweep, or 1 without one; and its `position` in the order, or -1 while it remains."""
ARC = np.dtype([("to", np.int32), ("next", np.int32)], align=True)
TALLY = np.dtype(
    [("work", np.float64), ("most_bits", np.float64)]
    + [(name, np.int64) for name in ("arcs", "given", "lists", "end", "joined", "scored", "effort")],
    align=True,
)
"""The entries of all tables so far, and the logarithm of the most that one may have; the `arcs` in use; the `given`
scopes, all `lists` and their `end`; how many lists are `joined` and items `scored`; and the `effort` since a pause."""
NEAR = 128
"""The most neighbours that are ever listed."""


class State(NamedTuple):
    """The graph as linked lists and a hash set of pairs, and a tournament among the variables' scores.

    `first` and `items` list the given scopes, all variables, and then the scope of each message. They are also the
    agenda: the members of each scope are joined, and every item after the given scopes is scored.
    """

    variables: Any
    arcs: Any
    pairs: Array
    ranking: Tournament
    tally: Any
    first: Array
    items: Array


class Order(NamedTuple):
    """Each variable's position, the scopes of the messages by position, and each variable's count of table entries."""

    position: Array
    scopes: Lists
    work: Array


@inline
def _adjacent(pairs: Array, a: int, b: int, join: bool) -> bool:
    """Whether there was an edge. With `join`, there is one now."""
    key = a << 32 | b if a < b else b << 32 | a
    slot, mask = key * 0x2545F4914F6CDD1D >> 29, len(pairs) - 1
    while pairs[unsigned(slot & mask)]:
        if pairs[unsigned(slot & mask)] == key:
            return True
        slot += 1
    if join:
        pairs[unsigned(slot & mask)] = key
    return False


@inline
def _gather(variables: Any, arcs: Any, items: Array, tally: Any, variable: Any) -> int:
    """List the neighbours that remain after the agenda's end, and unlink the others. Returns where they stop."""
    stop, arc, last = tally.end, variable.head, -1
    while arc >= 0:
        link = arcs[unsigned(arc)]
        if variables[unsigned(link.to)].position < 0:
            items[unsigned(stop)], stop, last = link.to, stop + 1, arc
        elif last < 0:
            variable.head = link.next
        else:
            arcs[unsigned(last)].next = link.next
        arc = signed(link.next)
    tally.effort += 8 + (stop - tally.end) * (stop - tally.end)
    return int(stop)


@inline
def _fits(variable: Any, tally: Any) -> bool:
    return bool((variable.position < 0) & (variable.bits + variable.around <= tally.most_bits))


@inline
def _score(variable: Any) -> Any:
    """Least fill first and then the smallest table; in a sweep, whatever needs no fill and then the next in turn."""
    return (variable.fill if variable.turn == 1 else variable.turn * (variable.fill != 0)) + variable.around / 64


@inline
def _link(arc: Any, tally: Any, variable: Any, to: int, bits: float) -> None:
    arc.to, arc.next, variable.head = to, variable.head, tally.arcs
    variable.around += bits
    tally.arcs += 1


@inline
def _join(
    variables: Any, arcs: Any, pairs: Array, ranking: Tournament, items: Array, tally: Any, a: int, b: int
) -> None:
    """Add an edge, which lowers the fill of all common neighbours. Those of two hubs are too dear to find."""
    if _adjacent(pairs, a, b, True):
        return
    one, other = variables[unsigned(a)], variables[unsigned(b)]
    lesser, far = (other, a) if one.around > other.around else (one, b)
    if (tally.joined > tally.given) & (lesser.around < NEAR):
        for i in range(tally.end, _gather(variables, arcs, items, tally, lesser)):
            v = items[unsigned(i)]
            common = variables[unsigned(v)]
            if _fits(common, tally) & (common.fill != 0) and _adjacent(pairs, v, far, False):
                common.fill -= 1
                enter(ranking, v, _score(common))
    _link(arcs[unsigned(tally.arcs)], tally, one, b, other.bits)
    _link(arcs[unsigned(tally.arcs)], tally, other, a, one.bits)


@inline
def _rescore(variables: Any, arcs: Any, pairs: Array, ranking: Tournament, items: Array, tally: Any, v: int) -> None:
    variable, score = variables[unsigned(v)], NEVER
    variable.fill = 0
    if _fits(variable, tally):
        for i in range(tally.end, _gather(variables, arcs, items, tally, variable)):
            for j in range(tally.end, i):
                variable.fill += not _adjacent(pairs, items[unsigned(i)], items[unsigned(j)], False)
        score = _score(variable)
    enter(ranking, v, score)


@inline
def _eliminate(variables: Any, arcs: Any, ranking: Tournament, items: Array, tally: Any, v: int) -> None:
    """Take a variable out, and put its neighbours on the agenda."""
    variable = variables[unsigned(v)]
    variable.position, variable.work = tally.lists - tally.given - 1, variable.size
    enter(ranking, v, NEVER)
    start, tally.end = tally.end, _gather(variables, arcs, items, tally, variable)
    for i in range(start, tally.end):
        neighbour = variables[unsigned(items[unsigned(i)])]
        neighbour.around -= variable.bits
        variable.work *= neighbour.size
    tally.work += variable.work
    tally.lists += 1


@kernel
def _search(s: State, most_work: float, budget: int) -> int:
    """Work through the agenda, and whenever it is empty eliminate the variable of least score."""
    variables, arcs, pairs, ranking, tallies, first, items = s
    tally = tallies[0]
    tally.effort = 0
    while tally.effort < budget:
        if tally.arcs + 64 * 64 > len(arcs):
            return OUT_OF_ROOM
        tally.effort += 8
        if tally.joined < tally.lists:
            start = first[unsigned(tally.joined)]
            for i in range(start, start if tally.joined == tally.given else first[unsigned(tally.joined + 1)]):
                for j in range(start, i):
                    _join(variables, arcs, pairs, ranking, items, tally, items[unsigned(i)], items[unsigned(j)])
            tally.joined += 1
        elif tally.scored < tally.end:
            _rescore(variables, arcs, pairs, ranking, items, tally, items[unsigned(tally.scored)])
            tally.scored += 1
        elif (ranking.score[ranking.winner[1]] == NEVER) | (tally.work > most_work):
            return DONE
        else:
            _eliminate(variables, arcs, ranking, items, tally, ranking.winner[1])
            first[unsigned(tally.lists)] = tally.end
    return PAUSED


def _start(sizes: Array, scopes: Lists, turns: Any, room: int, limit: float) -> State:
    count, given, members = len(sizes), len(scopes.first) - 1, len(scopes.items)
    variables = np.zeros(count, VARIABLE)
    variables["size"], variables["turn"], variables["work"] = sizes, turns, np.inf
    variables["bits"] = np.floor(np.log2(sizes) * 2**20) / 2**20  # sums of these are exact
    variables["head"] = variables["position"] = -1
    end = members + count
    first, items = np.zeros(given + count + 2, np.int64), np.empty(end + room // 2 + NEAR, np.int64)
    first[: given + 1], first[given + 1] = scopes.first, end
    items[:members], items[members:end] = scopes.items, np.arange(count)
    tally = np.array([(0, min(math.log2(max(limit, 1)), 62), 0, given, given + 1, end, 0, members, 0)], TALLY)
    ranking = tournament(np.full(count, NEVER))
    return State(variables, np.empty(room, ARC), np.zeros(room, np.int64), ranking, tally, first, items)


def greedy_order(sizes: Array, scopes: Lists, turns: Any, limit: float) -> Generator[None, None, Order]:
    """An order, in which variables that could not be eliminated within the limit have infinite work and position -1."""
    room = 1 << (3 * len(scopes.items) + 2 * 64 * 64).bit_length()
    state = _start(sizes, scopes, turns, room, limit)
    yield
    while (status := _search(state, float(limit), BUDGET)) != DONE:
        if status == OUT_OF_ROOM:
            state = _start(sizes, scopes, turns, room := 4 * room, limit)
        yield
    first = state.first[len(scopes.first) :]
    messages = Lists(first - first[0], state.items[first[0] : first.max()])
    return Order(state.variables["position"].copy(), messages, state.variables["work"].copy())


def choose_order(sizes: Array, scopes: Lists, limit: float) -> Generator[None, None, Order | None]:
    """An order with at most `limit` table entries, or None."""
    if len(sizes) > 8 * SAMPLE:
        ball = yield from _ball(len(sizes), scopes)
        yield
        if (yield from choose_order(sizes[ball], _within(scopes, ball), limit)) is None:
            return None
        yield
    order = yield from best_order(sizes, scopes, limit)
    return order if order.work.sum() <= limit else None


def best_order(sizes: Array, scopes: Lists, limit: float) -> Generator[None, None, Order]:
    """Each connected component gets the better of least fill and a breadth-first sweep, which suits lattices."""
    by_fill = yield from greedy_order(sizes, scopes, 1, limit)
    if min(by_fill.work.sum(), 4 * limit) <= WORTH_A_SWEEP:
        return by_fill
    component, turns = yield from _sweep(len(sizes), scopes)
    yield
    swept = yield from greedy_order(sizes, scopes, turns, limit)
    better = (np.bincount(component, swept.work) < np.bincount(component, by_fill.work))[component]
    if better.all() or not better.any():
        return swept if better.any() else by_fill
    mixed = yield from greedy_order(sizes, scopes, np.where(better, turns, 1), limit)
    return min(by_fill, swept, mixed, key=lambda order: order.work.sum())


def _links(scopes: Lists) -> tuple[Array, Array]:
    """The two ends of arcs that join each scope's first variable to its others, in both directions."""
    leaders = np.repeat(scopes.items[scopes.first[:-1]], np.diff(scopes.first) - 1)
    others = np.delete(scopes.items, scopes.first[:-1])
    return np.append(others, leaders), np.append(leaders, others)


def _matrix(count: int, tails: Array, heads: Array) -> Any:
    """A graph for SciPy, whose searches visit the neighbours of a node by rising number."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(tails)), (tails.astype(np.int32), heads.astype(np.int32))), (count, count))


def _sweep(count: int, scopes: Lists) -> Generator[None, None, tuple[Array, Array]]:
    """Each variable's component, and its turn from 2 on, in the order of Cuthill and McKee: fewest neighbours first."""
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    tails, heads = _links(scopes)
    rank = np.argsort(np.argsort(np.bincount(tails, minlength=count), kind="stable"))
    tails, heads = rank[tails], rank[heads]
    yield
    component = connected_components(_matrix(count, tails, heads), directed=False)[1]
    yield
    # One search from an extra node, which is joined to the first variable of each component, sweeps them all.
    seeds = np.unique(component, return_index=True)[1]
    graph = _matrix(count + 1, np.append(tails, np.full(len(seeds), count)), np.append(heads, seeds))
    yield
    turns = np.empty(count + 1, np.int64)
    turns[breadth_first_order(graph, count, return_predecessors=False)] = np.arange(count + 1) + 1
    return component[rank], turns[rank]


def _ball(count: int, scopes: Lists) -> Generator[None, None, Array]:
    """True at the `SAMPLE` variables nearest to one that has the most neighbours."""
    from scipy.sparse.csgraph import breadth_first_order

    tails, heads = _links(scopes)
    centre = np.bincount(tails, minlength=count).argmax()
    yield
    graph = _matrix(count, tails, heads)
    yield
    ball = np.zeros(count, bool)
    ball[breadth_first_order(graph, centre, return_predecessors=False)[:SAMPLE]] = True
    return ball


def _within(scopes: Lists, kept: Array) -> Lists:
    """The scopes among the kept variables alone, renumbered."""
    inside = kept[scopes.items]
    counts = np.unique(owners(scopes.first)[inside], return_counts=True)[1]
    return Lists(starts(counts), np.cumsum(kept)[scopes.items[inside]] - 1)
