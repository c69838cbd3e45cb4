"""Two compiled searches that start from a piece's relaxation: one on an AND/OR tree, and one with soft consistency.

Each has a budget of cost that rises until some labelling is within it, so every failure raises the piece's bound.

Korf, "Depth-first iterative-deepening", 1985.
"""

import math
from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from minergy._arrays import Array
from minergy.errors import TooLargeError
from minergy.solvers.combilp.merging import restricted
from minergy.solvers.combilp.piece import CALL, PER_VARIABLE, Piece, Work
from minergy.solvers.messages.srmp import CEILING, FORBIDDEN
from minergy.solvers.search.and_or import ENTRY, AndOr, make_tree
from minergy.solvers.search.depth_first import EXHAUSTED, FOUND, DepthFirst, footprint
from minergy.solvers.search.mini_buckets import Layout, lay_out, pass_messages

FIRST_BITS, MORE_BITS = 10, 2
"""The logarithm of the entries in a mini-bucket, at first and with each step."""
WHOLE_ENTRIES, PIECE_ENTRIES = 2**25, 2**20
"""The limits on what a search stores. A piece of a confined search gives up there, since many are held at once."""
MOST_SLOTS = 2**22
PATIENCE = 2
"""AND/OR search may take so many times as long as its mini-buckets, and so may the choice of the next tree."""
SPEED = 5
"""So many of the additions that it counts take as long as an entry of message passing."""


class Deepening(ABC):
    """A search on a piece that has been relaxed. It copies the piece's `clusters` before its first pause."""

    def __init__(self, piece: Piece, is_whole: bool) -> None:
        self.piece, self.is_whole, self.most_entries = piece, is_whole, WHOLE_ENTRIES if is_whole else PIECE_ENTRIES
        self._alive = np.zeros_like(piece.alive)  # the labels that the search has
        self._step, self._last_work = max(piece.gap, 1) / 32, 0  # what the budget gains next, and the work before

    def steps(self) -> Work:
        """Search until the piece is finished, or there is no room to go on."""
        clusters, entries = self.piece.clusters, self.piece.clusters.g.entries
        size = 64 * len(entries) + 1000 * len(clusters.scopes.lists.items)
        with suppress(TooLargeError), self.piece.run.reserve(size, "branch and bound"):
            self._relaxed = clusters.as_tables(np.where(entries < FORBIDDEN, entries, np.inf))
            self._total, self._ceiling = clusters.total, float(clusters.g.tally[CEILING])
            yield
            yield from self._search()

    @abstractmethod
    def _search(self) -> Work: ...

    def _restrict(self) -> None:
        """Make `_tables` over the living labels, of which each variable must have one."""
        self._alive = self.piece.alive.copy()
        self._tables, constant, self._variables = restricted(self._relaxed, self._alive)
        self._constant = self._total + constant
        self.piece.work += 5 * CALL + len(self._relaxed.entries.items)

    @property
    def _enough(self) -> float:
        return min(self.piece.enough, self._ceiling + 1)

    def _next_budget(self, reached: float, most: float) -> float:
        return most if reached + 1.5 * self._step >= most else math.floor(reached + self._step) + 1

    def _adapt_step(self, work: int) -> None:
        """Each budget should take about three times the work of the one before."""
        before, self._last_work = self._last_work, work
        self._step *= 1.5 if work < max(2 * before, CALL) else 0.7 if work > 5 * before > CALL else 1

    def _raise_bound(self, bound: float) -> None:
        self.piece.raise_bound(bound if bound <= self._ceiling else math.inf)

    def _offer(self, ranks: Array) -> None:
        self.piece.offer_ranks(self._alive, self._variables, ranks)


class TreeSearch(Deepening):
    """AND/OR search. Once it has taken longer than its mini-buckets, it gets larger ones."""

    def _search(self) -> Work:
        piece, bits, rng = self.piece, FIRST_BITS, np.random.default_rng(0)
        while piece.counts(piece.alive).all():
            if not 0 < 0.95 * np.count_nonzero(self._alive) < np.count_nonzero(piece.alive):
                self._restrict()
                piece.work += self._work_of_a_tree
                yield  # work is counted beforehand, so that on a large piece the other searches come first
                self._tree = yield from make_tree(self._tables)
            layout = yield from lay_out(np.diff(self._tree.tables.unary.first), self._tree.tables.scopes, bits)
            is_last = layout.plan.stack << MORE_BITS > self.most_entries
            piece.work += layout.work / SPEED + 5 * CALL
            patience = math.inf if is_last and self.is_whole else PATIENCE
            yield from self._search_on(layout, patience * (layout.work + 40 * CALL))
            if is_last or piece.finished:
                return
            bits += MORE_BITS
            # Ties in the greedy order, broken in other ways, often narrow the tree by several variables.
            for _ in range(int(PATIENCE * layout.work / SPEED / self._work_of_a_tree)):
                tree = yield from make_tree(self._tables, rng)
                self._tree = min(self._tree, tree, key=lambda tree: tree.width)
                piece.work += self._work_of_a_tree

    @property
    def _work_of_a_tree(self) -> int:
        return 10 * CALL + 20 * PER_VARIABLE * len(self._variables)

    def _search_on(self, layout: Layout, work: float) -> Work:
        """Compute the mini-buckets, and search on them for so much work."""
        piece, slots = self.piece, 1 << int(min(work / 1000, MOST_SLOTS / 2)).bit_length()
        yield
        with piece.run.reserve(8 * layout.plan.stack + ENTRY.itemsize * slots, "AND/OR search"):
            self._ceiling = min(self._ceiling, piece.cost)
            bound, residuals = yield from pass_messages(layout, self._tree.tables, self._ceiling - self._constant)
            self._raise_bound(self._constant + bound)
            if piece.finished:
                return
            search, counted = AndOr(self._tree, residuals, slots, piece.spare // 2), 0
            for _ in self._deepen(search, self._constant + bound):
                piece.work, counted = piece.work + (search.work - counted) / SPEED + CALL / 4, search.work
                yield
                if search.work > work:
                    return

    def _deepen(self, search: AndOr, bound: float) -> Work:
        self._offer((yield from search.guess()))
        reached, self._last_work = max(self.piece.bound - bound, 0), 0
        while not self.piece.finished:
            budget, before = self._next_budget(reached, self._enough + search.loss - bound), search.work
            if (reached := (yield from search.least(budget))) < budget:
                self._offer((yield from search.choices(reached + search.loss + 1)))
            self._raise_bound(bound + reached - search.loss)
            self._adapt_step(search.work - before)
            yield


class PairSearch(Deepening):
    """Depth-first search with soft arc consistency. All of the piece's tables must be over pairs."""

    def _search(self) -> Work:
        piece, reached = self.piece, 0.0
        if not piece.counts(piece.alive).all():
            return
        self._restrict()
        tables, most = self._tables, self._enough - self._constant
        terms, size = len(tables.scopes.first) + len(self._variables), footprint(tables)
        if not (len(self._variables) and 0 < most * terms < 2**61 and size <= 8 * self.most_entries):
            return
        with piece.run.reserve(size, "branch and bound"):
            search = DepthFirst(tables, most)
            while not piece.finished:
                before, outcome = search.work, None
                budget = self._next_budget(max(reached, piece.bound - self._constant), most)
                search.restart()
                while outcome != EXHAUSTED:
                    budget, counted = min(budget, self._enough - self._constant), search.work
                    if (outcome := search.advance(int(budget))) == FOUND:
                        ranks, cost = search.found()
                        self._offer(ranks)
                        budget = min(budget, cost)
                    piece.work += search.work - counted + CALL / 4
                    yield
                self._raise_bound(self._constant + (reached := budget))
                self._adapt_step(search.work - before)
                if budget == most:
                    return
