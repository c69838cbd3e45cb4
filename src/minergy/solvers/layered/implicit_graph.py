"""The coarse graph of a convex prior, in memory that grows with the number of cells and not with that of arcs.

This puts a model into the integers of `messages.py`, and runs the kernels that work on them. Invariant: costs are only
ever rounded down or clamped, so every bound holds for the model.
"""

import math
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import INT32, INT64, Array, Number, exact_sum
from minergy._jit.vector import LANES
from minergy._run import Run
from minergy.errors import TooLargeError
from minergy.flow.fixed_point import finest_shift
from minergy.model import Model
from minergy.model.blocks import real_weights
from minergy.model.costs import BLOCK, add_up, read
from minergy.model.structure import convex_profile
from minergy.solvers.common import largest_cost
from minergy.solvers.layered.halving import count_messages, halve_cells, halve_messages
from minergy.solvers.layered.message_flow import begin_search, find_partners, mirror, push_flow, queue_excesses, search
from minergy.solvers.layered.messages import QUEUE, Columns, Doubt, sweep
from minergy.topology import Grid
from minergy.topology.accessors import neighbours_of

_BLOCK = BLOCK // 32  # costs that are converted at once
_FRACTION_BITS = 4  # message passing stalls early if it cannot divide whole costs
_VISITS = 2  # of each site, on average, between two searches


class ImplicitFormat(NamedTuple):
    """The numbers in which a model becomes an implicit graph.

    Attributes
    ----------
    lane, label : the types of costs and of labels.
    shift : costs are multiplied by 2 to this power.
    span : unaries are clamped to this much above their least, which is more than the edges could ever repay.
    is_exact : whether nothing is rounded.
    """

    lane: np.dtype[Any]
    label: np.dtype[Any]
    shift: int
    span: Number
    is_exact: bool

    def bytes(self, model: Model, cells: float, messages: float) -> float:
        """The peak memory with so many cells and messages."""
        topology, lane, label = model.topology, self.lane.itemsize, self.label.itemsize
        per_site, per_edge = (32, 4) if isinstance(topology, Grid) else (40, 28)
        fixed = (per_site + 4 * label) * topology.size + (per_edge + lane) * math.prod(topology.edge_shape)
        block = 48 * min(topology.size * model.n_labels, max(_BLOCK, model.n_labels))
        return fixed + block + cells * (lane + 2 * label + 4) + messages * (lane + label)

    def in_units(self, costs: Array) -> Array:
        """Costs that are not negative, rounded down."""
        if self.is_exact:
            return np.asarray(costs.astype(self.lane) << self.shift)
        return np.asarray(np.ldexp(costs.astype(np.float64), self.shift), self.lane)


def implicit_format(model: Model) -> ImplicitFormat | None:
    """None unless the model has only a convex prior of whole numbers, under finite weights."""
    profile, pairs, degree = convex_profile(model), model.pairwise_extent, max(model.topology.degree, 1)
    if profile is None or model.terms or model.weights_extent.infinite or pairs.fractional or pairs.magnitude >= 2**40:
        return None
    label = np.dtype(np.uint8 if model.n_labels < 256 else np.int32)
    repaid = degree * model.weights_extent.high * max(int(profile[-1] - profile[0]), 1)
    room = 8 * (degree + 1)  # a message stays within a few spans, and a cost sums one for each edge
    if model.integral and repaid < 2**50:
        span = int(repaid) + 1
        for lane in (INT32, INT64):
            if (shift := 8 * lane.itemsize - 1 - (room * span).bit_length()) >= _FRACTION_BITS:
                return ImplicitFormat(lane, label, min(shift, 2 * _FRACTION_BITS), span, True)
    if isinstance(largest_cost(model), int) or not 0 < 2.0 * repaid * room < math.inf:
        return None
    return ImplicitFormat(INT64, label, finest_shift(2.0 * repaid * room, 2**62), 2.0 * repaid, False)


class ImplicitGraph:
    """A model within ranges of labels. Each range starts as one cell, and `halve` must be called first.

    Attributes
    ----------
    passes : how many pairs of sweeps, and searches of a cut, it has made.
    """

    def __init__(self, model: Model, form: ImplicitFormat, low: Array, high: Array, run: Run) -> None:
        self.model, self.form, self.passes = model, form, 0
        topology, profile = model.topology, np.asarray(convex_profile(model)).astype(np.int64)
        sites, edges, distances = topology.size, math.prod(topology.edge_shape), np.arange(model.n_labels)
        self._memory = run.reserve(form.bytes(model, sites, 2 * edges), "the coarse graph")
        self._neighbours = neighbours_of(topology)
        self.columns = Columns(
            first=np.arange(sites + 1, dtype=np.uint32),
            start=low.ravel().astype(form.label),
            end=high.ravel().astype(form.label),
            costs=np.zeros(sites, form.lane),
            heights=np.zeros(sites, np.int32),
            weights=np.zeros(edges, form.lane),
            profile=profile - profile[0],
            power=next((power for power in (1, 2) if np.array_equal(profile, distances**power)), 0),
            offsets=np.zeros(edges, np.uint32),  # the first halving gives each edge its place
            messages=np.zeros(0, form.lane),
            partners=np.zeros(0, form.label),
            chosen=np.zeros(sites, form.label),
            doubted=np.zeros(sites, form.label),
            ring=np.zeros(sites, np.uint32),
            is_queued=np.zeros(sites, bool),
            queue=np.zeros(1, QUEUE),
        )
        self._doubt_chosen()
        constants, weights = [], self.columns.weights.reshape(topology.edge_shape)
        for block in topology.edge_blocks(_BLOCK):
            given = np.broadcast_to(real_weights(model, block), weights[block.slots].shape)
            weights[block.slots] = form.in_units(given)
            constants.append(exact_sum(given) * int(profile[0]))
        for sites_here, costs in self._unaries(np.ones(sites, bool) if topology.mask is None else topology.mask):
            constants.append(exact_sum(_least(costs, low.flat[sites_here], high.flat[sites_here])))
        self._constant = add_up(constants)

    @property
    def labels(self) -> Array:
        """The label in the middle of each chosen cell."""
        start, end = self._at_chosen(self.columns.start), self._at_chosen(self.columns.end)
        return np.asarray(start + (end - start) // 2, np.int32).reshape(self.model.topology.shape)

    @property
    def doubts(self) -> int:
        """The number of sites with a cell that is to be halved."""
        return int(np.count_nonzero(self.columns.doubted < self.model.n_labels))

    @property
    def gain(self) -> int:
        """After a sweep or a cut, how far the bound is above the least unaries, in the graph's units."""
        return int(exact_sum(self._at_chosen(self.columns.costs)))

    def bound(self, gain: int) -> Number:
        """The lower bound that a `gain` gives, but for the rounding of floats."""
        shift = self.form.shift
        return add_up([self._constant, -(-gain >> shift) if self.form.is_exact else math.ldexp(gain, -shift)])

    def pass_messages(self, doubt: Doubt) -> Iterator[None]:
        """Sweep there and back, which chooses and doubts cells. The margin counts the prior's smallest steps."""
        c, sites = self.columns, self.model.topology.size
        shares, steps = np.zeros(self.model.n_labels + LANES, self.form.lane), c.profile[c.profile > 0]
        self.passes += 1
        doubt = Doubt(doubt.margin * float(steps[:1].sum()), doubt.cells)
        for site, heading in ((0, 1), (sites - 1, -1)):
            while 0 <= site < sites:
                site = sweep(c, self._neighbours, site, heading, doubt, shares)
                yield

    def cut(self) -> Iterator[None]:
        """Choose the lowest optimum of the cells. Those of several labels are then in doubt.

        Excess that has nowhere to go floods its surroundings. So the two sides take turns, which halves the time.
        """
        c, site, is_mirrored = self.columns, 0, False
        while site < len(c.chosen):
            site = find_partners(c, self._neighbours, site)
            yield
        while (excesses := (yield from self._search())) or is_mirrored:
            visits = excesses + _VISITS * len(c.chosen)
            while visits:
                visits = push_flow(c, self._neighbours, visits)
                yield
            yield from self._mirror()
            is_mirrored = not is_mirrored
        self._doubt_chosen()

    def halve(self) -> Iterator[None]:
        """Halve the cells that are in doubt."""
        c = self.columns
        cells, messages = int(c.first[-1]) + self.doubts, count_messages(c, self._neighbours)
        if max(cells, messages) >= 2**32:
            raise TooLargeError("the coarse graph has more cells than it can count; use solver 'windows'")
        self._memory.resize(self.form.bytes(self.model, cells, messages))
        # Nothing else refers to these arrays, and a copy would double the peak.
        for array in (c.start, c.end, c.costs, c.heights):
            array.resize(cells + LANES, refcheck=False)
        for array in (c.messages, c.partners):
            array.resize(messages + LANES, refcheck=False)
        halve_cells(c)
        site = len(c.chosen)
        while site:
            site, messages = halve_messages(c, self._neighbours, site, messages)
            yield
        for sites, costs in self._unaries(c.doubted < self.model.n_labels):
            lower = c.first[sites].astype(np.int64) + c.doubted[sites]
            least = _least(costs, c.start[c.first[sites]], c.end[c.first[sites + 1] - 1])
            halves = (_least(costs, c.start[half], c.end[half]) - least for half in (lower, lower + 1))
            below, above = (self.form.in_units(np.minimum(half, self.form.span)) for half in halves)
            c.costs[lower] += np.maximum(below - above, 0)
            c.costs[lower + 1] += np.maximum(above - below, 0)
            yield

    def _search(self) -> Generator[None, None, int]:
        """Find the exact heights, and return how many sites have excess."""
        self.passes += 1
        begin_search(self.columns)
        while not search(self.columns, self._neighbours):
            yield
        return int(queue_excesses(self.columns))

    def _mirror(self) -> Iterator[None]:
        site, scratch = 0, np.empty(2 * self.model.n_labels, self.form.label)
        while site < self.model.topology.size:
            site = mirror(self.columns, self._neighbours, site, scratch)
            yield

    def _at_chosen(self, values: Array) -> Array:
        return np.asarray(values[self.columns.first[:-1] + self.columns.chosen.astype(np.uint32)])

    def _doubt_chosen(self) -> None:
        c = self.columns
        c.doubted[:] = c.chosen
        c.doubted[self._at_chosen(c.start) == self._at_chosen(c.end)] = self.model.n_labels

    def _unaries(self, wanted: Array) -> Iterator[tuple[Array, Array]]:
        """The wanted sites in blocks, each with its rows of costs. Other blocks are not read."""
        count, stop = self.model.n_labels, 0
        for window in self.model.topology.site_blocks(max(_BLOCK // count, 1)):
            start, stop = stop, stop + math.prod(part.stop - part.start for part in window)
            if (rows := np.flatnonzero(wanted.flat[start:stop])).size:
                yield start + rows, read(self.model.unary, window).reshape(-1, count)[rows]


def _least(costs: Array, start: Array, end: Array) -> Array:
    """The least of each row from `start` to `end`, in 64 bits. Every second interval of `reduceat` is a gap."""
    rows = np.arange(0, costs.size, costs.shape[1])
    borders = np.stack([rows + start, rows + end + 1], axis=1).ravel()
    least = np.minimum.reduceat(costs.ravel(), borders[borders < costs.size])[::2]
    return np.asarray(least, np.float64 if costs.dtype.kind == "f" else np.int64)
