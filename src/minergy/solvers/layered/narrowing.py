"""Narrowing every site's range of labels, one window at a time.

Invariant: low <= the lowest optimum <= high. By submodularity, the lowest optimum of a window whose halo is held at
`low` lies below it, and that of a window whose halo is held at `high` lies above it. So a window whose halo has closed
is finished by one cut. Nothing guarantees that all ranges close. A site is *open* while low < high.

Kovtun, "Sufficient condition for partial optimality for (max, +) labeling problems and its usage", 2011.
"""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from minergy._arrays import Array, Number, exact_sum
from minergy._run import Run
from minergy.errors import TooLargeError
from minergy.model import Model
from minergy.model.blocks import block_weights
from minergy.model.costs import BLOCK, add_up, read, weigh
from minergy.model.restrict import restrict
from minergy.model.structure import convex_profile
from minergy.model.terms.spread import Spread
from minergy.solvers.layered.base import whole_float_error
from minergy.solvers.layered.cells import label_ranges, site_windows
from minergy.solvers.layered.dividing import halves, slabs
from minergy.solvers.layered.ishikawa_graph import LayeredGraph, arcs_per_node, graph_bytes
from minergy.solvers.layered.ishikawa_grid import FIRST_BAND, LayeredGrid, grid_format
from minergy.solvers.layered.on_disk import LayeredGraphOnDisk, LayeredGridOnDisk
from minergy.solvers.layered.refinement import Refinement, expected_heights
from minergy.solvers.mincut.regions import Regions
from minergy.topology import Grid
from minergy.topology.base import Window
from minergy.topology.windows import shrunk, surroundings, whole

DEFAULT_MEMORY = 2**29
_PER_SITE = 12  # bytes for the ranges, and for the copy of them that is reported
_BLOCK_BYTES = 2**20  # for blocks of costs
_WASTED = 0.15  # the share of freed memory that the allocator does not hand to the next window
_ARC_LIST = 3  # a list of arcs takes no less than one part in so many of the memory of its layered graph
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread the borders of successive sweeps most evenly


class Narrowing:
    """The ranges of a model, and the windows that narrow them.

    Parameters
    ----------
    coarse : solve each window coarse-to-fine.
    most_sites : the most open sites in a window, if memory allows as many.

    Attributes
    ----------
    low, high : the ranges.
    error : how far rounding can have lifted the optimum within them.
    solved : the sites of all windows so far.
    budget : the bytes for one window.
    """

    def __init__(self, model: Model, run: Run, coarse: bool, most_sites: int | None) -> None:
        self.model, self.coarse, self.most_sites = model, coarse, most_sites or math.inf
        self.error, self.solved = whole_float_error(model), 0
        self._site_bytes = model.n_labels * np.dtype(model.unary.dtype).itemsize
        self._arcs_per_node = arcs_per_node(model)
        resident = _PER_SITE * model.topology.size + _BLOCK_BYTES
        self.run = run if run.memory_limit is not None else Run(run.threads, memory_limit=resident + DEFAULT_MEMORY)
        self._memory = self.run.reserve(resident + _BLOCK_BYTES // 4, "even the smallest window")
        self._memory.resize(resident)
        self._memory.resize(resident + _WASTED * self.run.memory_left)
        self.budget = self.run.memory_left
        self.low, self.high = label_ranges(model)

    @property
    def width(self) -> int:
        """The sum of high - low."""
        return int((self.high - self.low).sum(dtype=np.int64))

    def release(self) -> None:
        """Give up the ranges and their memory."""
        del self.low, self.high
        self._memory.release()

    def sweep(self, number: int, labels: Array | None = None) -> Generator[None, None, None]:
        """Visit all open sites, with borders that depend on `number`.

        Given `labels` within the ranges, improve those and leave the ranges alone.
        """
        topology, shift = self.model.topology, number * _GOLDEN % 1
        in_boxes = isinstance(topology, Grid) and not self.model.terms
        if in_boxes:
            yield from self._visit_box(whole(topology.shape), shift, labels)
        # Thin open parts wind through any box, so they are followed as graphs once the list of their edges fits.
        few_are_open = np.count_nonzero(self.low < self.high) * (topology.degree + 1) * 100 < self.budget
        if not in_boxes or (few_are_open and number > 0 and labels is None):
            yield from self._visit_sites(np.flatnonzero(self.low < self.high), shift, labels)

    def finish(self, regions: Regions) -> Generator[None, None, bool]:
        """Close all ranges by one cut that works from disk. Says whether what that keeps in memory fitted."""
        form = grid_format(self.model, int(self.high.max() - self.low.min()), FIRST_BAND)
        # On disk each arc is halved, which is not exact for whole numbers that need floats.
        if form is not None and (form.lane or not self.model.integral):
            with suppress(TooLargeError):
                graph = LayeredGridOnDisk(self.model, self.low, self.high, self.run, regions)
                self.low = self.high = yield from graph.cut(self.low, self.high)
                self.error += graph.error
                return True
        if self._graph_bytes(self.high - self.low) > _ARC_LIST * self.budget:
            return False
        return (yield from self._solve(np.flatnonzero(self.low < self.high), None, regions))

    def bound(self) -> Number:
        """The sum of each term's least value within the ranges."""
        model, low, high, profile = self.model, self.low, self.high, convex_profile(self.model)
        labels, mask = np.arange(model.n_labels), model.topology.mask
        parts = [term.least(low.ravel(), high.ravel()) for term in model.terms if isinstance(term, Spread)]

        def clipped(index: Any) -> Array:
            return np.asarray(np.clip(labels, low[index][..., None], high[index][..., None]))

        for window in site_windows(model):
            least = np.take_along_axis(read(model.unary, window), clipped(window), axis=-1).min(axis=-1)
            parts.append(exact_sum(least if mask is None else least[mask[window]]))
        entries_per_edge = model.n_labels**2 if profile is None else 1
        for block in model.topology.edge_blocks(max(BLOCK // 16 // entries_per_edge, 1)):
            if profile is None:
                a, b = (np.moveaxis(clipped(ends), -1, 0) for ends in (block.tails, block.heads))
                parts.append(exact_sum(model.pair_costs(block, a[:, None], b[None]).min(axis=(0, 1))))
            else:
                gap = np.maximum(low[block.tails] - high[block.heads], low[block.heads] - high[block.tails])
                costs = weigh(block_weights(model, block), profile[gap.clip(0)])
                parts.append(exact_sum(costs if block.real is None else costs[block.real]))
        return add_up(parts)

    def _visit_box(self, box: Window, shift: float, labels: Array | None) -> Iterator[None]:
        """Solve the open part of a box in the smaller of the two forms, or divide it if that does not fit."""
        grid, heights = self.model.topology, self.high[box] - self.low[box]
        assert isinstance(grid, Grid)
        if not (open_sites := np.count_nonzero(heights)):
            return
        as_graph, box = self._graph_bytes(heights), shrunk(box, heights)
        del heights
        as_grid = math.inf if self.coarse else self._grid_bytes(surroundings(grid, box))
        excess = max(min(as_grid, as_graph) / self.budget, open_sites / self.most_sites)
        if excess <= 1 and (yield from self._solve(box if as_grid <= as_graph else self._open_sites(box), labels)):
            return
        for slab in slabs(box, excess, shift):
            yield from self._visit_box(slab, shift, labels)

    def _visit_sites(self, sites: Array, shift: float, labels: Array | None) -> Iterator[None]:
        """Solve those of the sites that are open, halving the set until it fits."""
        waiting = [sites]
        while waiting:
            sites = waiting.pop()
            heights = self.high.flat[sites] - self.low.flat[sites]
            if not (sites := sites[heights > 0]).size:
                continue
            may_fit = self._graph_bytes(heights) <= self.budget and len(sites) <= self.most_sites
            is_solved = may_fit and (yield from self._solve(sites, labels))
            if not is_solved and len(sites) > 1:
                waiting += halves(self.model, sites, shift)[::-1]
            yield

    def _solve(
        self, where: Window | Array, labels: Array | None, regions: Regions | None = None
    ) -> Generator[None, None, bool]:
        """Cut one window, in memory or else by `regions`. Says whether it fitted."""
        part, place, inner = restrict(self.model, where, halo=True)
        low, high = self.low[place].copy(), self.high[place].copy()
        ends = [low] if (low == high)[~inner].all() else [low, high]
        halos = ends if labels is None else [labels[place]]
        ranges = [(np.where(inner, low, halo), np.where(inner, high, halo)) for halo in halos]
        is_view = isinstance(part.topology, Grid) and isinstance(self.model.unary, np.ndarray)
        found = []
        try:
            with self.run.reserve(0 if is_view else inner.size * self._site_bytes, "a window's costs"):
                graph = self._graph(part, low, high, ranges[0], regions)
                for within in ranges:
                    found.append((yield from graph.cut(*within)))
                    self.error += graph.error
        except TooLargeError:  # the sizes that chose this window are only estimates
            return False
        if labels is not None:
            labels[place] = found[0]
        else:
            self.low[place] = np.where(inner, np.minimum(found[0], found[-1]), low)  # rounding could cross them
            self.high[place] = np.where(inner, found[-1], high)
        self.solved += inner.size
        return True

    def _graph(
        self, part: Model, low: Array, high: Array, first: tuple[Array, Array], regions: Regions | None
    ) -> LayeredGrid | Refinement:
        """A grid needs levels for all labels of the halo. A graph starts from the `first` ranges to be cut."""
        if isinstance(part.topology, Grid):
            return LayeredGrid(part, low, high, self.run)
        graph = LayeredGraph(part, self.run) if regions is None else LayeredGraphOnDisk(part, self.run, regions)
        return Refinement(graph, *first, self.coarse)

    def _open_sites(self, box: Window) -> Array:
        places = np.nonzero(self.low[box] < self.high[box])
        in_whole = [place + span.start for place, span in zip(places, box, strict=True)]
        return np.asarray(np.ravel_multi_index(in_whole, self.low.shape))

    def _grid_bytes(self, outer: Window) -> float:
        """The memory of a box with its halo as a layered grid, whose band has widened once."""
        levels, sites = int(self.high[outer].max() - self.low[outer].min()), self.low[outer].size
        if (form := grid_format(self.model, levels, 2 * FIRST_BAND)) is None:
            return math.inf
        copied = 0 if isinstance(self.model.unary, np.ndarray) else self._site_bytes
        return form.bytes(self.model.topology.degree // 2, sites * levels) + sites * (copied + 24)

    def _graph_bytes(self, heights: Array) -> float:
        """About the memory of sites with ranges of these heights as a layered graph, with a halo of half as many."""
        model, counts = self.model, np.zeros(self.model.n_labels)
        for start in range(0, heights.size, BLOCK // 8):
            counts += np.bincount(heights.flat[start : start + BLOCK // 8], minlength=len(counts))
        nodes = expected_heights(np.arange(len(counts))) if self.coarse else np.arange(len(counts))
        sites, edges_per_site = counts[1:].sum(), math.prod(model.topology.edge_shape) / model.topology.size
        # The cells of two columns end at different labels when they are coarse, which doubles a sparse table's arcs.
        arcs = edges_per_site * counts @ (nodes * np.minimum(nodes, self._arcs_per_node * (1 + self.coarse)))
        tables = edges_per_site * 24 * model.n_labels**2 * model.pairs.per_edge
        costs = 2 * sites * (self._site_bytes + tables + 40)
        return float(graph_bytes(1.5 * sites, 1.5 * edges_per_site * sites, float(counts @ nodes), float(arcs)) + costs)
