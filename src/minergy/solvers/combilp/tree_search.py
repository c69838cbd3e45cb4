"""A piece's relaxation as the start of mini-buckets, and those as the bound of an AND/OR search.

The search has a budget of cost that rises until some labelling is within it, so each failure raises the piece's bound
(Korf, "Depth-first iterative-deepening", 1985). Once it has taken longer than its mini-buckets, it gets larger ones.
"""

import math
from contextlib import suppress

import numpy as np

from minergy._arrays import Array
from minergy.errors import TooLargeError
from minergy.solvers.combilp.merging import restricted
from minergy.solvers.combilp.piece import CALL, PER_VARIABLE, Piece, Work
from minergy.solvers.messages.srmp import CEILING, FORBIDDEN
from minergy.solvers.search.and_or import ENTRY, AndOr, make_tree
from minergy.solvers.search.mini_buckets import Layout, lay_out, pass_messages

FIRST_BITS, MORE_BITS = 10, 2
"""The logarithm of the entries in a mini-bucket, at first and with each step."""
WHOLE_ENTRIES, PIECE_ENTRIES = 2**25, 2**20
"""The limits on all messages together. A piece of a confined search gives up there, since many are held at once."""
MOST_SLOTS = 2**22
SPEED = 5
"""So many of the additions that both methods count take as long as an entry of message passing."""
PATIENCE = 2
"""The search may take so many times as long as its mini-buckets."""


class TreeSearch:
    """The search on a piece that has been relaxed. It copies the piece's `clusters` before its first pause."""

    def __init__(self, piece: Piece, is_whole: bool) -> None:
        self.piece, self.is_whole = piece, is_whole
        self._alive = np.zeros_like(piece.alive)  # the labels that the tree has
        self._rng = np.random.default_rng(0)
        self._step = max(piece.gap, 1) / 32  # what the budget gains from one search to the next

    def steps(self) -> Work:
        """Search until the piece is finished, or there is no room to go on."""
        clusters, entries = self.piece.clusters, self.piece.clusters.g.entries
        size = 64 * len(entries) + 1000 * len(clusters.scopes.lists.items)
        with suppress(TooLargeError), self.piece.run.reserve(size, "AND/OR search"):
            self._relaxed = clusters.as_tables(np.where(entries < FORBIDDEN, entries, np.inf))
            self._total, self._ceiling = clusters.total, float(clusters.g.tally[CEILING])
            yield from self._widen()

    def _widen(self) -> Work:
        piece, bits = self.piece, FIRST_BITS
        while piece.counts(piece.alive).all():
            if not 0 < 0.95 * np.count_nonzero(self._alive) < np.count_nonzero(piece.alive):
                yield from self._restrict()
            tables = self._tree.tables
            layout = yield from lay_out(np.diff(tables.unary.first), tables.scopes, bits)
            is_last = layout.plan.stack << MORE_BITS > (WHOLE_ENTRIES if self.is_whole else PIECE_ENTRIES)
            piece.work += layout.work / SPEED + 5 * CALL
            yield from self._search(
                layout, math.inf if is_last and self.is_whole else PATIENCE * (layout.work + 40 * CALL)
            )
            if is_last or piece.finished:
                return
            bits += MORE_BITS
            yield from self._try_other_trees(PATIENCE * layout.work / SPEED)

    def _restrict(self) -> Work:
        piece, self._alive = self.piece, self.piece.alive.copy()
        tables, self._constant, self._variables = restricted(self._relaxed, self._alive)
        self._tables, self._tree = tables, (yield from make_tree(tables))
        piece.work += 5 * CALL + len(self._relaxed.entries.items) + self._work_of_a_tree

    @property
    def _work_of_a_tree(self) -> int:
        return 10 * CALL + 20 * PER_VARIABLE * len(self._variables)

    def _try_other_trees(self, work: float) -> Work:
        """Ties in the greedy order, broken in other ways, often narrow it by several variables."""
        for _ in range(int(work / self._work_of_a_tree)):
            tree = yield from make_tree(self._tables, self._rng)
            self._tree = min(self._tree, tree, key=lambda tree: tree.width)
            self.piece.work += self._work_of_a_tree

    def _search(self, layout: Layout, work: float) -> Work:
        """Compute the mini-buckets, and search on them for so much work."""
        piece, slots = self.piece, 1 << int(min(work / 1000, MOST_SLOTS / 2)).bit_length()
        yield
        with piece.run.reserve(8 * layout.plan.stack + ENTRY.itemsize * slots, "AND/OR search"):
            self._ceiling, constant = min(self._ceiling, piece.cost), self._total + self._constant
            bound, residuals = yield from pass_messages(layout, self._tree.tables, self._ceiling - constant)
            self._raise_bound(constant + bound)
            if piece.finished:
                return
            search, counted = AndOr(self._tree, residuals, slots, piece.spare // 2), 0
            for _ in self._deepen(search, constant + bound):
                piece.work, counted = piece.work + (search.work - counted) / SPEED + CALL / 4, search.work
                yield
                if search.work > work:
                    return

    def _deepen(self, search: AndOr, bound: float) -> Work:
        """Raise the budget in steps that each take about three times as long as the one before."""
        piece, previous = self.piece, 0
        self._offer((yield from search.guess()))
        reached = max(piece.bound - bound, 0)
        while not piece.finished:
            most, before = min(piece.enough, self._ceiling + 1) + search.loss - bound, search.work
            budget = most if reached + 1.5 * self._step >= most else math.floor(reached + self._step) + 1
            if (reached := (yield from search.least(budget))) < budget:
                self._offer((yield from search.choices(reached + search.loss + 1)))
            self._raise_bound(bound + reached - search.loss)
            spent = search.work - before
            self._step *= 1.5 if spent < max(2 * previous, CALL) else 0.7 if spent > 5 * previous > CALL else 1
            previous = spent
            yield

    def _raise_bound(self, bound: float) -> None:
        self.piece.raise_bound(bound if bound <= self._ceiling else math.inf)

    def _offer(self, ranks: Array) -> None:
        self.piece.offer_ranks(self._alive, self._variables, ranks)
