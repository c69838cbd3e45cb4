"""The relaxation with all faces of a pairwise energy in explicit tables, on which `face_sweep.py` raises a bound."""

from collections.abc import Generator
from itertools import islice

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.flow.fixed_point import finest_shift
from minergy.model.costs import BLOCK
from minergy.model.factor_graph.scopes import blocks
from minergy.model.factor_graph.tables import FactorGraph, Lists, group, join, owners, ragged, starts
from minergy.solvers.messages.face_sweep import GROUP, Complex, decode, extrapolate, sweep
from minergy.solvers.messages.frustrated_cycles import triangles_and_squares
from minergy.solvers.messages.momentum import Momentum

SLICE = 1 << 24
"""The work between two pauses."""
MOST_NEIGHBOURS, MOST_FACES = 16, 2
"""Only graphs with at most so many edges at a site, and so many faces for each edge, are taken."""
LIMIT, HEADROOM = 2**44, 16
"""The largest share, so that all those along one edge add up exactly, and its ratio to the largest cost."""


def find_faces(count: int, scopes: Lists) -> Generator[None, None, Lists | None]:
    """The sites around each triangle and square; None if the graph is dense, or has tables over more than two."""
    if (np.diff(scopes.first) != 2).any() or np.bincount(scopes.items, minlength=count).max() > MOST_NEIGHBOURS:
        return None
    cycles = triangles_and_squares(scopes.items.reshape(-1, 2))
    lengths: list[int] = []
    sites: list[int] = []
    while some := list(islice(cycles, 4096)):
        lengths += map(len, some)
        sites += [site for cycle in some for site in cycle]
        if len(lengths) > MOST_FACES * (len(scopes.first) - 1):
            return None
        yield
    return Lists(starts(np.array(lengths, np.int64)), np.array(sites, np.int64))


class Faces:
    """Tables of whole numbers from 0, or inf, over rising pairs of sites. Call `load` before anything else.

    Attributes
    ----------
    bound : the lower bound of the last iteration. It holds for the tables with each entry cut off at the ceiling.
    g, unit : the padded tables and their shares, and the power of two that they count in.
    effort : about how many entries of `srmp.py` take as long as an iteration.
    """

    def __init__(self, tables: FactorGraph, faces: Lists, run: Run) -> None:
        self.tables, self.faces, self.bound, self._momentum = tables, faces, 0.0, Momentum()
        self._memory, self._sizes = run.reserve(0, "message passing on faces"), np.diff(tables.unary.first)

    def load(self, ceiling: float) -> Generator[None, None, None]:
        """Pad the tables with labels that cost the ceiling, and link them."""
        pairs, count, (first, corners) = self.tables.scopes.items.reshape(-1, 2), len(self._sizes), self.faces
        keys, sizes = pairs[:, 0] * count + pairs[:, 1], -(-self._sizes // GROUP) * GROUP
        edges = np.argsort(keys, kind="stable")
        ends, areas = pairs[edges].ravel(), sizes[pairs[edges]].prod(axis=1)
        following, preceding = np.arange(len(corners)) + 1, np.arange(len(corners)) - 1
        following[first[1:] - 1], preceding[first[:-1]] = first[:-1], first[1:] - 1
        sides = np.sort([corners, corners[following]], axis=0)
        edge_of, is_rising = np.searchsorted(keys[edges], sides[0] * count + sides[1]), corners < corners[following]
        turns = np.where(is_rising, [preceding, following], [following, preceding]).T.copy()
        last = [extreme.reduceat(edge_of, first[:-1])[owners(first)] for extreme in (np.maximum, np.minimum)]
        places, room = starts(np.append(sizes[ends], areas[edge_of])), int(sizes.max()) ** 2
        self._memory.resize(16 * places[-1] + 8 * areas.sum() + 24 * room + 100 * (len(places) + sizes.sum()))
        limit = float(min(LIMIT, 2**60 // (len(places) + count)))
        self.unit = 2.0 ** max(-finest_shift(ceiling, int(limit) // HEADROOM), 0)
        yield
        self._own = ragged(starts(sizes)[:-1], self._sizes)
        unary = Lists(starts(sizes), np.full(sizes.sum(), ceiling // self.unit))
        unary.items[self._own] = np.minimum(self.tables.unary.items, ceiling) // self.unit
        tables = Lists(starts(areas), np.full(areas.sum(), ceiling // self.unit))
        yield from self._copy_tables(edges, sizes, ceiling, tables)
        self.g = Complex(
            unary,
            tables,
            ends,
            group(ends, count),
            group(edge_of, len(edges)),
            edge_of,
            turns,
            (edge_of != last).T.astype(np.int64, order="C"),
            np.zeros(places[-1]),
            places,
            limit,
            np.zeros(3 * room),
            room,
        )
        self._earlier, self._beliefs = np.zeros(places[-1]), np.zeros_like(unary.items)
        self._plan(areas * (2 + np.bincount(edge_of, minlength=len(edges)) * (2 + np.sqrt(areas) / 6)) + 50)

    def _copy_tables(self, edges: Array, sizes: Array, ceiling: float, out: Lists) -> Generator[None, None, None]:
        pairs, given = self.tables.scopes.items.reshape(-1, 2), self.tables.entries
        for start, stop in blocks(out.first, 4 * BLOCK):
            some = edges[start:stop]
            heights, widths = self._sizes[pairs[some]].T
            rows = ragged(np.zeros_like(heights), heights) * np.repeat(sizes[pairs[some, 1]], heights)
            places = ragged(np.repeat(out.first[start:stop], heights) + rows, np.repeat(widths, heights))
            costs = np.minimum(given.items[ragged(given.first[some], heights * widths)], ceiling)
            out.items[places] = np.floor(costs / self.unit)
            yield

    def _plan(self, work: Array) -> None:
        """Put each site before the edges to its later neighbours, and cut that order into slices."""
        sites = np.arange(len(self._sizes))
        order = np.argsort(np.append(sites, self.g.ends[::2]), kind="stable")
        items, first = np.append(-1 - sites, np.arange(len(work)))[order], starts(join([16 * self._sizes, work])[order])
        self._slices, self.effort = [items[start:stop] for start, stop in blocks(first, SLICE)], 2 * int(first[-1])

    def iterate(self) -> Generator[None, None, None]:
        """Extrapolate, and make a pass each way."""
        g, part, totals = self.g, self._momentum.share(self.bound), [0, 0]
        for start in range(0, len(g.shares), SLICE):
            if start:
                yield
            extrapolate(g.shares[start : start + SLICE], self._earlier[start:], part, g.limit)
        for backwards in range(2):
            for count, items in enumerate(self._slices[:: -1 if backwards else 1]):
                if count:
                    yield
                totals[backwards] += sweep(g, items, backwards, self._beliefs)
        self._halfway, self.bound = (max(total, -(2**52)) * self.unit for total in totals)

    def beliefs(self) -> Array:
        """For each label of each site, a lower bound on the labellings that use it."""
        bounds: Array = self._beliefs[self._own] * self.unit + self._halfway
        return bounds

    def choose(self) -> Generator[None, None, Array]:
        """For each site in turn, its best label given the earlier ones."""
        choices = np.zeros(len(self._sizes), np.int64)
        for items in self._slices:
            decode(self.g, items, choices)
            yield
        np.minimum(choices, self._sizes - 1, out=choices)
        return choices
