"""Depth-first search for a labelling that nothing forbids, with arc consistency after each choice.

The next variable is the one with the fewest labels for the conflicts that it has been in (Boussemart and others,
2004). It gets the label that looks cheapest, or the one that it last had: on ties, and after every other restart.
Restarts come ever more rarely, so the search is complete.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.solvers.search.consistency import BUDGET, CONSISTENT, PAUSED, Alive, cheapest, keep, propagate
from minergy.solvers.search.tournament import Tournament, enter, tournament

FOUND, EXHAUSTED = 0, 1
FIRST_PATIENCE, GROWTH = 50, 1.2
"""Conflicts before the first restart, and by what factor each later one waits longer."""
TALLY = np.dtype(
    [("patience", np.float64), *((name, np.int64) for name in ("depth", "ranked", "conflicts", "restarts"))]
)


class State(NamedTuple):
    """`marks` holds the length of the trail before each choice on the present branch."""

    alive: Alive
    weights: Array
    ranking: Tournament
    marks: Array
    last: Array
    tally: Any


@inline
def _rank(s: State, v: int) -> None:
    enter(s.ranking, v, s.alive.counts[v] / s.weights[v] if s.alive.counts[v] > 1 else np.inf)


@inline
def _best_position(s: State, v: int) -> int:
    a, start, best, least = s.alive, s.alive.tables.unary.first[v], 0, np.inf
    for position in range(a.counts[v]):
        label = a.labels[start + position]
        if label == s.last[v] and s.tally[0].restarts & 1:
            return position
        cost = a.tables.unary.items[start + label]
        for i in range(a.holders.first[v], a.holders.first[v + 1]):
            cost += cheapest(a, a.holders.items[i], v, position, 5e-324)  # no entry is below zero
        if cost < least or (cost == least and label == s.last[v]):
            best, least = position, cost
    return best


@inline
def _retreat(s: State, conflict: int) -> None:
    """Take back the latest choice and rule it out, or take back all."""
    a, tally, scopes = s.alive, s.tally[0], s.alive.tables.scopes
    for i in range(scopes.first[conflict], scopes.first[conflict + 1]):
        s.weights[scopes.items[i]] += 1
    tally.conflicts += 1
    restart = tally.conflicts >= tally.patience
    tally.depth = 0 if restart else tally.depth - 1
    mark = s.marks[tally.depth]
    for removal in range(a.tally[0].removals - 1, mark - 1, -1):
        v = a.trail[removal, 0]
        if a.counts[v] == 1:
            s.last[v] = a.labels[a.tables.unary.first[v]]
        a.counts[v] = a.trail[removal, 1]
        _rank(s, v)
    a.tally[0].removals = tally.ranked = mark
    if restart:
        tally.conflicts, tally.patience, tally.restarts = 0, tally.patience * GROWTH, tally.restarts + 1
    else:
        v = a.trail[mark, 0]
        keep(a, v, 0, a.counts[v] - 1, a.counts[v] - 1)


@kernel
def _search(s: State, stop: int) -> int:
    a, tally = s.alive, s.tally[0]
    while a.tally[0].work < stop:
        outcome = propagate(a, stop)
        if outcome == CONSISTENT:
            for removal in range(tally.ranked, a.tally[0].removals):
                _rank(s, a.trail[removal, 0])
            tally.ranked, v = a.tally[0].removals, s.ranking.winner[1]
            if s.ranking.score[v] == np.inf:
                return FOUND
            s.marks[tally.depth], tally.depth = tally.ranked, tally.depth + 1
            keep(a, v, _best_position(s, v), 0, 1)
        elif outcome != PAUSED:
            if not tally.depth:
                return EXHAUSTED
            _retreat(s, outcome)
    return PAUSED


def backtrack(alive: Alive, start: Array, weights: Array, work: float) -> Generator[None, None, int]:
    """FOUND, with one label alive for each variable; EXHAUSTED if none is feasible; PAUSED if the work ran out.

    No cost may be negative. Ties go to the labels in `start`. `weights` are positive, and rise with each conflict.
    """
    scores = np.where(alive.counts > 1, alive.counts / weights, np.inf)
    state = State(alive, weights, tournament(scores), np.empty(len(start), np.int64), start.copy(), np.zeros(1, TALLY))
    state.tally["patience"], done = FIRST_PATIENCE, alive.tally["work"]
    stop = done[0] + work
    while (outcome := _search(state, int(min(done[0] + BUDGET, stop)))) == PAUSED and done[0] < stop:
        yield
    return outcome
