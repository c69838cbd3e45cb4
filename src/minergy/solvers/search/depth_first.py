"""Depth-first branch and bound on tables over pairs, with soft arc consistency at every node.

It suits few variables with many labels, where tables over more of them would be too large. The next variable is the
one whose choice has just failed, or else the one with the fewest labels for the conflicts that its tables have caused.

Boussemart and others, "Boosting systematic search by weighting constraints", 2004; Lecoutre and others, "Reasoning
from last conflicts in constraint programming", 2009.
"""

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.model.factor_graph.tables import FactorGraph, group, owners, starts
from minergy.solvers.search.soft_consistency import ARC, DEAD, SHRUNK, TALLY, Network, count_at, make_consistent

PAUSED, FOUND, EXHAUSTED = range(3)
BUDGET = 1_000_000  # entries looked at between pauses
FEW_LABELS = 8
"""With more, a choice halves their range. Neighbouring labels often cost alike."""


@inline
def _next_variable(s: Network) -> int:
    """Returns -1 if each has one label left."""
    best, highest = s.tally[0].last, 0.0
    if best >= 0 and s.rows[count_at(s, best)] > 1:
        return int(best)
    best = s.tally[0].last = -1
    for v in range(len(s.news)):
        count, weight = s.rows[count_at(s, v)], 0.001
        for j in range(s.begins[v], s.begins[v + 1] if count > 1 else 0):
            k = s.holders[j]
            weight += s.arcs[k & -2].weight * (s.rows[count_at(s, s.arcs[k].other)] > 1)
        if count > 1 and weight / count > highest:
            best, highest = v, weight / count
    return int(best)


@inline
def _promising_range(s: Network, v: int) -> tuple[int, int]:
    """The lowest and highest label of the first branch."""
    start, best, count = s.first[v], s.supports[len(s.labels) + v], s.rows[count_at(s, v)]
    low = high = s.labels[start]
    for i in range(count):
        low, high = min(low, s.labels[start + i]), max(high, s.labels[start + i])
    best = best if s.rows[s.tally[0].row + start + best] < DEAD else low
    if count <= FEW_LABELS:
        return best, best
    middle = (low + high) // 2
    return (low, middle) if best <= middle else (middle + 1, high)


@kernel
def _search(s: Network, choices: Array, stop: int) -> int:
    """`choices` has the variable and the range of each first branch so far. It goes on from a node with news."""
    tally, width = s.tally[0], len(s.supports)
    while tally.work < stop:
        tally.work += len(s.holders)
        is_first = make_consistent(s)
        if is_first:
            v = _next_variable(s)
            if v < 0:
                return FOUND
            choices[tally.depth, 0] = v
            choices[tally.depth, 1], choices[tally.depth, 2] = _promising_range(s, v)
            for i in range(width):
                s.rows[tally.row + width + i] = s.rows[tally.row + i]
            tally.work += width // 4
        elif tally.depth == 0:
            return EXHAUSTED
        else:
            s.arcs[tally.culprit & -2].weight += 1
            tally.last = choices[tally.depth - 1, 0] if tally.last < 0 else tally.last
        choice = tally.depth - (not is_first)
        v, tally.depth = choices[choice, 0], choice + is_first
        tally.row = tally.depth * width
        for a in range(s.first[v + 1] - s.first[v]):
            if (choices[choice, 1] <= a <= choices[choice, 2]) != is_first:
                s.rows[tally.row + s.first[v] + a] = DEAD
        for u in range(len(s.news)):
            s.news[u] = 0  # the labels that have just died are noticed when the variable is settled
    return PAUSED


def footprint(tables: FactorGraph) -> int:
    """The bytes of a search."""
    sizes = np.diff(tables.unary.first)
    return 8 * (_depth(sizes) + 2) * int(sizes.sum() + len(sizes) + 1 + sizes[tables.scopes.items].sum())


def _depth(sizes: Array) -> int:
    return int((1 + np.ceil(np.log2(sizes)) * (sizes > FEW_LABELS)).sum())


class DepthFirst:
    """Searches that learn from each other. No two tables have the same pair, and all hold whole numbers from 0.

    Costs count as at most `ceiling`, and one entry of each table must then add up to less than 2**61.
    """

    def __init__(self, tables: FactorGraph, ceiling: float) -> None:
        first, members = tables.unary.first, tables.scopes.items
        sizes, partners, arcs = np.diff(first), np.arange(len(members)) ^ 1, np.zeros(len(members), ARC)
        moved = first[-1] + len(sizes) + 1 + starts(sizes[members])
        arcs["own"], arcs["other"], arcs["moved"], arcs["weight"] = members, members[partners], moved[:-1], 1
        arcs["table"], arcs["down"] = np.repeat(tables.entries.first[:-1], 2), 1
        arcs["down"][::2] = sizes[members[1::2]]
        arcs["across"] = arcs["down"][partners]
        self._root, self._choices = np.zeros(moved[-1], np.int64), np.empty((_depth(sizes), 3), np.int64)
        self._root[: first[-1] + len(sizes)] = np.append(np.minimum(tables.unary.items, ceiling), sizes)
        self._network = Network(
            first,
            np.arange(first[-1]) - first[owners(first)],
            *group(members, len(sizes)),
            arcs,
            np.minimum(tables.entries.items, ceiling).astype(np.int64),
            np.empty((len(self._choices) + 1) * moved[-1], np.int64),
            np.zeros(moved[-1], np.int64),
            np.zeros(len(sizes), np.int64),
            np.empty(sizes.max(), np.int64),
            np.zeros(1, TALLY),
        )

    @property
    def work(self) -> int:
        """About how many entries all searches have looked at."""
        return int(self._network.tally["work"][0])

    def restart(self) -> None:
        """Go back to the root."""
        s = self._network
        s.rows[: len(self._root)], s.news[:] = self._root, SHRUNK
        s.tally["row"], s.tally["depth"], s.tally["last"] = 0, 0, -1

    def advance(self, budget: int) -> int:
        """Go on looking for a labelling that costs less than `budget`, which may fall but not rise until a restart.

        Returns PAUSED, FOUND or EXHAUSTED. After FOUND, the budget must fall to that labelling's cost or below.
        """
        self._network.tally["budget"] = budget
        return _search(self._network, self._choices, self.work + BUDGET)

    def found(self) -> tuple[Array, int]:
        """The labelling that has just been found, and its cost."""
        s = self._network
        return s.labels[s.first[:-1]], int(s.rows[s.tally["row"][0] + len(s.labels) + len(s.news)])
