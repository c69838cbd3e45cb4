"""Which tables exchange costs in SRMP, and in what order.

A table of three or more sites is the parent of the tables of the pairs that it holds, and of its other sites' own.
A table of two sites is the parent of both sites' own.
"""

import math
from collections.abc import Generator

import numpy as np

from minergy._arrays import Array
from minergy.model.costs import BLOCK
from minergy.model.factor_graph.scopes import Scopes, blocks, grouped
from minergy.model.factor_graph.tables import Lists, join, owners, ragged, sublists
from minergy.solvers.messages.srmp import Hierarchy

Scope = tuple[int, ...]
LONG_ROW = 6


def inner_pairs(scopes: Lists) -> tuple[Array, Array, Lists]:
    """The two places of each pair within a scope of three or more sites, and those pairs as scopes."""
    orders, places = np.diff(scopes.first), np.arange(len(scopes.items))
    later = np.maximum(np.repeat(np.where(orders > 2, scopes.first[1:], 0), orders) - places - 1, 0)
    left, right = np.repeat(places, later), ragged(places + 1, later)
    return left, right, Lists(2 * np.arange(len(left) + 1), scopes.items[np.stack([left, right], axis=1).ravel()])


def _row_length(shape: Scope, axes: Scope) -> int:
    """An entry of `Hierarchy.rows`, for a child on these two axes, which may be the same."""
    low, high = axes
    if high - low > 1:
        return 0
    length = math.prod(shape[low:]) if high == len(shape) - 1 else -math.prod(shape[high + 1 :]) * (low == 0)
    return length if abs(length) >= LONG_ROW else 0


class Links:
    """The links among a growing set of `scopes`, whose first ones are the sites' own. `sizes` counts their labels.

    Attributes
    ----------
    mapped : the entries of all projections, which links of one shape share.
    """

    def __init__(self, scopes: Scopes, sizes: Array) -> None:
        self.scopes, self.sizes, self._shapes = scopes, sizes, Scopes()
        self._links = [np.empty((4, 0), np.int64)]
        self._maps: list[Array] = [np.empty(0, np.uint32)]
        self._projections: dict[tuple[Scope, Scope], int] = {}
        self.mapped, self._linked = 0, len(sizes)

    def add_new_tables(self) -> Generator[None, None, None]:
        """Link the tables that have been added since the last call."""
        for start, stop in blocks(self.scopes.lists.first, BLOCK, self._linked):
            yield from self._link(start, stop)
            yield
        self._linked = len(self.scopes)

    def _link(self, start: int, stop: int) -> Generator[None, None, None]:
        """Note the child, parent, projection and rows of these tables' links. A child's parents come in order."""
        first, members = scopes = sublists(self.scopes.lists, start, stop)
        left, right, pairs = inner_pairs(scopes)
        below, alone = self.scopes.find(pairs), np.ones(len(members), bool)
        left, right, below = left[below >= 0], right[below >= 0], below[below >= 0]
        alone[left] = alone[right] = False
        # A site that is in none of those pairs is linked directly.
        left, right = np.append(left, places := np.flatnonzero(alone)), np.append(right, places)
        parents = owners(first)[left]
        shapes = yield from self._shapes.number(Lists(first, self.sizes[members]))
        # Links with the same shape and axes share a projection. No array has more than 64 axes.
        keys = (shapes[parents] * 64 + left - first[parents]) * 64 + right - first[parents]
        kinds, which = np.unique(keys, return_inverse=True)
        begins, sizes = self._shapes.lists
        layouts = [
            (tuple(sizes[begins[key // 4096] : begins[key // 4096 + 1]].tolist()), divmod(key % 4096, 64))
            for key in kinds.tolist()
        ]
        projections = np.array([self._projection(*layout) for layout in layouts], np.int64)
        rows = np.array([_row_length(*layout) for layout in layouts], np.int64)
        children = np.append(below, members[places])
        self._links.append(np.stack([children, start + parents, projections[which], rows[which]]))

    def _projection(self, shape: Scope, axes: Scope) -> int:
        """Where the map starts from the entries of a table of this shape to those of its child on these axes."""
        if (shape, axes) not in self._projections:
            kept = [n if axis in axes else 1 for axis, n in enumerate(shape)]
            below = np.arange(math.prod(kept), dtype=np.uint32).reshape(kept)
            self._maps.append(np.broadcast_to(below, shape).ravel())
            self._projections[shape, axes] = self.mapped
            self.mapped += math.prod(shape)
        return self._projections[shape, axes]

    def _visits(self) -> Generator[None, None, Array]:
        """The tables of one or two sites, by first and then last site."""
        first, members = self.scopes.lists
        order = np.flatnonzero(np.diff(first) <= 2)
        for last in (1, 0):
            order = order[(yield from grouped(members[first[order + last] - last], len(self.sizes))).items]
        return order

    def hierarchy(self, entries: Array, starts: Array, tally: Array) -> Generator[None, None, Hierarchy]:
        """Sort the links by child, and derive the weights of SRMP. Only children are visited."""
        count, lengths, order = len(self.scopes), np.diff(starts), (yield from self._visits())
        yield
        first, places = yield from grouped(join([links[0] for links in self._links]), count)
        yield
        parents = join([links[1] for links in self._links])[places]
        yield
        projections, children = join([links[2] for links in self._links])[places], owners(first)
        ahead, chains = np.zeros((2, len(parents)), np.int64), np.zeros((2, count), np.int64)
        for backwards in range(2):
            yield
            time = np.full(count, -1)
            time[order[::-1] if backwards else order] = np.arange(len(order))
            now, latest = time[children], time.copy()
            yield
            np.maximum.at(latest, parents, now)
            ahead[backwards] = is_ahead = latest[parents] > now
            yield
            onward = np.bincount(children[is_ahead], minlength=count)
            chains[backwards] = np.maximum(onward, np.diff(first) - onward)
            yield
            chains[backwards] += np.bincount(parents[now > time[parents]], minlength=count)
        yield
        maps, scratch = np.concatenate(self._maps), np.zeros(lengths[order].max(initial=0), np.int64)
        rows = join([links[3] for links in self._links])[places]
        return Hierarchy(entries, starts, order, first, parents, projections, maps, rows, ahead, chains, tally, scratch)
